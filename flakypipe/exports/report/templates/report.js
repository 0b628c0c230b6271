"use strict";
// Users' text only ever reaches the page as text nodes.

const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const all = (selector) => [...document.querySelectorAll(selector)];
const count = (number) => number.toLocaleString("en");

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function svgElement(tag, attributes) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

// Each mark's bars as [top, height] out of 12, so that shape tells them apart as well as colour.
const SHAPES = {
  breakage: [[0, 12]],
  flake: [[3, 6]],
  unknown: [[0, 7], [9, 3]],
  infrastructure: [[0, 4.5], [7.5, 4.5]],
  blocked: [[9, 3]],
};

function drawStrip(svg, strip) {
  svg.setAttribute("viewBox", `0 0 ${strip.length} 12`);
  svg.setAttribute("preserveAspectRatio", "none");
  const paths = data.marks.map(() => "");
  const bar = (index, length, [top, height]) => `M${index} ${top}h${length}v${height}h${-length}z`;
  // The colour of a pass lies behind every verdict.
  for (const { 0: run, index } of strip.matchAll(/[^0]+/g)) paths[1] += bar(index, run.length, [0, 12]);
  for (const { 0: run, index } of strip.matchAll(/([2-9])\1*/g)) {
    for (const shape of SHAPES[data.marks[run[0]]]) paths[run[0]] += bar(index, run.length, shape);
  }
  svg.replaceChildren(...paths.flatMap((d, mark) => (d ? svgElement("path", { d, class: data.marks[mark] }) : [])));
}

function drawHistory(svg, test) {
  drawStrip(svg, test.strip);
  const tip = svg.appendChild(svgElement("title", {}));
  svg.onpointermove = (event) => {
    const box = svg.getBoundingClientRect();
    const column = Math.floor(((event.clientX - box.left) / box.width) * test.strip.length);
    if (!data.columns[column]) return;
    const [commit, day, commits] = data.columns[column];
    const more = commits > 1 ? ` and ${commits - 1} more` : "";
    tip.textContent = `${day}, ${commit}${more}: ${data.marks[test.strip[column]]}`;
  };
}

const badge = (word) => element("span", { className: `badge ${word}` }, word);

function eventItem(event) {
  const links = event.links.map(([kind, name, href]) => {
    const code = element("code", {}, name);
    return element("span", {}, `${kind} `, href ? element("a", { href }, code) : code);
  });
  return element(
    "li",
    {},
    element("p", {}, element("b", {}, event.day), " ", badge(event.cause), " ", event.reason),
    event.message && element("samp", {}, event.message),
    element("p", { className: "quiet links" }, ...links),
  );
}

function followAddress() {
  const dialog = byId("test");
  const test = data.tests.find((each) => location.hash === `#test=${each.anchor}`);
  if (!test) {
    dialog.close();
    const folded = byId(location.hash.slice(1))?.closest("details");
    if (folded) folded.open = true;
    return;
  }
  byId("test-name").replaceChildren(test.name, " ", test.variant && element("small", {}, test.variant));
  byId("test-status").replaceChildren(badge(test.status), " ", test.reason);
  drawHistory(byId("test-strip"), test);
  byId("test-facts").replaceChildren(...test.facts.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]));
  byId("test-events").replaceChildren(...(test.events.length ? test.events.map(eventItem) : [element("li", {}, "None.")]));
  if (!dialog.open) dialog.showModal();
}

function setUpTable() {
  const FIRST_ROWS = 12;
  const body = document.querySelector("#tests tbody");
  const [search, owner, filters] = [byId("search"), byId("owner"), all("[data-show]")];
  const rows = [...body.rows].map((row) => {
    const test = data.tests[row.dataset.test];
    const words = [test.name, test.variant, ...test.owners, ...test.events.map((event) => event.message)];
    return { row, test, text: words.join(" ").toLowerCase() };
  });
  const passes = (filter, { test }) =>
    ["all", test.status, test.isQuarantined && "quarantined"].includes(filter.dataset.show);
  let [ordered, room, chosen] = [rows, FIRST_ROWS, null];

  function show() {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const found = ordered.filter(
      ({ test, text }) => words.every((word) => text.includes(word)) && (!owner?.value || test.owners.includes(owner.value)),
    );
    // Until a status is chosen, a search looks at every test.
    const active = chosen ?? filters.at(words.length ? -1 : 0);
    for (const filter of filters) {
      filter.setAttribute("aria-pressed", filter === active);
      filter.querySelector("span").textContent = count(found.filter((each) => passes(filter, each)).length);
    }
    const matches = found.filter((each) => passes(active, each));
    const shown = matches.slice(0, room);
    for (const { row, test } of shown) drawHistory(row.querySelector("svg"), test);
    body.replaceChildren(...shown.map(({ row }) => row));
    byId("matches").textContent = matches.length ? `${count(shown.length)} of ${count(matches.length)} shown.` : "No listed test matches.";
    byId("more").hidden = shown.length === matches.length;
  }

  function sortBy(heading) {
    const turned = { ascending: "descending", descending: "ascending" }[heading.getAttribute("aria-sort")];
    const direction = turned ?? heading.dataset.first;
    for (const each of all("[aria-sort]")) each.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", direction);
    const names = new Intl.Collator("en", { numeric: true });
    const compare = (a, b) => (a.dataset.value ? a.dataset.value - b.dataset.value : names.compare(a.textContent, b.textContent));
    const cell = ({ row }) => row.cells[heading.cellIndex];
    ordered = [...rows].sort((a, b) => compare(cell(a), cell(b)) * (direction === "ascending" ? 1 : -1));
  }

  for (const heading of all("th[data-first]")) heading.onclick = () => (sortBy(heading), show());
  for (const filter of filters) filter.onclick = () => ((chosen = filter), show());
  for (const field of [search, owner]) field?.addEventListener("input", show);
  byId("more").onclick = () => ((room += 100), show());
  show();
}

// Told by the reader's clock: a pipeline that has stopped writes no new page to say so.
function warnIfStale() {
  const notice = byId("stale");
  const days = Math.floor((Date.now() - Date.parse(notice.dataset.asOf)) / 86400000);
  notice.querySelector("span").textContent = count(days);
  notice.hidden = days <= notice.dataset.afterDays;
}

for (const svg of all("[data-mark]")) drawStrip(svg, `${data.marks.indexOf(svg.dataset.mark)}`);
for (const row of all("#grid [data-test]")) drawHistory(row.querySelector("svg"), data.tests[row.dataset.test]);
if (byId("tests")) setUpTable();
warnIfStale();
addEventListener("hashchange", followAddress);
byId("test").onclick = (event) => event.target === byId("test") && byId("test").close();
byId("test").onclose = () => {
  if (!byId("test").open && location.hash.startsWith("#test=")) history.replaceState(null, "", location.href.split("#")[0]);
};
followAddress();
