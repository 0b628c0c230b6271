"use strict";
// Users' text only ever reaches the page as text nodes. What is shown follows from the address alone.

const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const all = (selector) => [...document.querySelectorAll(selector)];
const count = (number) => number.toLocaleString("en");
const dialog = byId("test");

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

// The address: #show=flaky&owner=@team&q=words&sort=-rate&rows=112&test=ID&at=section, or just #section.

function stateOf(hash) {
  const fragment = hash.slice(1);
  return Object.fromEntries(new URLSearchParams(fragment.includes("=") || !fragment ? fragment : `at=${fragment}`));
}

function go(changes, { replace = false } = {}) {
  const state = Object.entries({ ...stateOf(location.hash), at: "", ...changes }).filter(([, value]) => value);
  const fragment = state.length ? `#${new URLSearchParams(state)}` : "";
  rememberPlace();
  history[replace || fragment === location.hash ? "replaceState" : "pushState"](null, "", location.href.split("#")[0] + fragment);
  render();
}

function followLink(event) {
  const link = event.target.closest('a[href^="#"]');
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const changes = stateOf(link.getAttribute("href"));
  const isNewList = "owner" in changes || "show" in changes;
  go({ test: "", ...(isNewList && { show: "", q: "", rows: "" }), ...changes });
  if ("owner" in changes) moveTo(document.querySelector(".news:not([hidden])"));
  if ("owner" in changes) scrollTo(0, 0);
  scrollToSection();
}

// The keyboard goes on from where a link has led.
function moveTo(target) {
  if (!target || dialog.open) return;
  target.tabIndex = -1;
  target.focus({ preventScroll: true });
  target.scrollIntoView();
}

const scrollToSection = () => moveTo(byId(stateOf(location.hash).at));

// An entry of the history remembers where the reader was when they left it.
const rememberPlace = () => history.replaceState({ top: scrollY }, "");

function returnToPlace() {
  render();
  if (history.state) scrollTo(0, history.state.top);
  else scrollToSection();
}

// Strips. Each cell's bars are [top, height] out of 12, so that shape tells them apart as well as colour.

const CELLS = {
  absent: ["not run"],
  passed: ["passed"],
  breakage: ["real breakage", [0, 12]],
  edge: ["edge of a breakage", [0, 4]],
  flake: ["flake", [3, 6]],
  unknown: ["cause unknown", [0, 7], [9, 3]],
  infrastructure: ["infrastructure", [0, 4.5], [7.5, 4.5]],
  blocked: ["no verdict", [9, 3]],
};
const strips = new WeakMap();

function drawStrip(svg, strip) {
  strips.set(svg, strip);
  svg.setAttribute("viewBox", `0 0 ${strip.length} 12`);
  svg.setAttribute("preserveAspectRatio", "none");
  const paths = data.cells.map(() => "");
  const bar = (index, length, [top, height]) => `M${index} ${top}h${length}v${height}h${-length}z`;
  // The colour of a pass lies behind every verdict.
  for (const { 0: run, index } of strip.matchAll(/[^0]+/g)) paths[1] += bar(index, run.length, [0, 12]);
  for (const { 0: run, index } of strip.matchAll(/([2-9])\1*/g)) {
    for (const shape of CELLS[data.cells[run[0]]].slice(1)) paths[run[0]] += bar(index, run.length, shape);
  }
  svg.replaceChildren(...paths.flatMap((d, cell) => (d ? svgElement("path", { d, class: data.cells[cell] }) : [])));
  return svg;
}

function tipAt(event) {
  const svg = event.target.closest(".strip:not([data-cell])");
  if (!svg) return event.target.closest("[data-tip]")?.dataset.tip;
  const [box, strip] = [svg.getBoundingClientRect(), strips.get(svg)];
  const column = Math.floor(((event.clientX - box.left) / box.width) * strip.length);
  if (!data.columns[column]) return undefined;
  const [commit, day, commits] = data.columns[column];
  return `${day}, ${commit}${commits > 1 ? ` and the next ${commits - 1}` : ""}: ${CELLS[data.cells[strip[column]]][0]}`;
}

function showTip(event) {
  const [tip, text] = [byId("tip"), tipAt(event)];
  tip.hidden = !text;
  if (!text) return;
  (dialog.open ? dialog : document.body).append(tip); // Nothing outside an open dialog is drawn over it.
  tip.textContent = text;
  tip.style.left = `${Math.max(4, Math.min(event.clientX + 12, document.documentElement.clientWidth - tip.offsetWidth - 4))}px`;
  tip.style.top = `${Math.max(4, event.clientY - tip.offsetHeight - 10)}px`;
}

// A test's dialog.

const badge = (word) => element("span", { className: `badge ${word}` }, { stopped: "no longer run", edge: "edge of a breakage" }[word] ?? word);
const terms = (facts) => facts.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]);

function eventItem(event) {
  const links = event.links.map(([kind, name, href]) => {
    const code = element("code", {}, name);
    return element("span", {}, `${kind} `, href ? element("a", { href }, code) : code);
  });
  const [message, variant] = [data.messages[event.message], event.variant && element("small", {}, event.variant, " ")];
  return element(
    "li",
    {},
    element("p", {}, element("b", {}, event.day), " ", badge(event.cause), " ", variant, event.reason),
    message && element("samp", { tabIndex: 0 }, message),
    element("p", { className: "quiet links" }, ...links),
  );
}

function variantItem(test, variant) {
  const name = variant.name || (test.variantCount > 1 ? "(no variant)" : "");
  return element(
    "section",
    { className: "variant" },
    element("p", {}, name && element("b", {}, name, " "), badge(variant.status), " ", variant.reason),
    drawStrip(svgElement("svg", { class: "strip", role: "img", "aria-label": "Its verdicts, oldest first" }), variant.strip ?? test.strip),
    element("dl", {}, ...terms(variant.facts)),
  );
}

function showTest(name) {
  if (!name) return dialog.close();
  const test = data.tests.find((each) => each.name === name);
  byId("test-name").textContent = test?.name ?? name;
  [byId("test-listed").hidden, byId("test-unlisted").hidden] = [!test, Boolean(test)];
  if (test) {
    const more = test.variantCount - test.variants.length;
    const rest = more ? element("p", { className: "quiet" }, `and ${count(more)} more variants, none worse than these`) : "";
    const latest = test.events.find(({ message }) => data.messages[message]) ?? test.events[0];
    byId("test-latest").replaceChildren(latest ? eventItem(latest) : "");
    byId("test-facts").replaceChildren(...terms(test.facts));
    byId("test-variants").replaceChildren(...test.variants.map((each) => variantItem(test, each)), rest);
    byId("test-events").replaceChildren(...(test.events.length ? test.events.map(eventItem) : [element("li", {}, "None.")]));
  }
  if (!dialog.open) dialog.showModal();
}

// The table of tests.

const FIRST_ROWS = 12;
const rows = all("#tests tbody tr").map((row) => {
  const test = data.tests[row.dataset.test];
  const words = [test.name, ...test.variants.map(({ name }) => name), ...test.owners, ...test.events.map(({ message }) => data.messages[message])];
  return { row, test, text: words.join(" ").toLowerCase() };
});

function sorted(found, sort = "") {
  const heading = all("[data-sort]").find((each) => each.dataset.sort === sort.replace(/^-/, ""));
  for (const each of all("[aria-sort]")) each.removeAttribute("aria-sort");
  if (!heading) return found;
  const sign = sort.startsWith("-") ? -1 : 1;
  heading.setAttribute("aria-sort", sign < 0 ? "descending" : "ascending");
  const names = new Intl.Collator("en", { numeric: true });
  const compare = (a, b) => (a.dataset.value ? a.dataset.value - b.dataset.value : names.compare(a.textContent.trim(), b.textContent.trim()));
  return found.sort((a, b) => sign * compare(a.row.cells[heading.cellIndex], b.row.cells[heading.cellIndex]));
}

function showTable({ show, q = "", sort, rows: room }, owner) {
  const words = q.toLowerCase().split(/\s+/).filter(Boolean);
  const found = rows.filter(({ test, text }) => words.every((word) => text.includes(word)) && (!owner || test.owners.includes(owner)));
  const having = (status) => found.filter(({ test }) => test.filters.includes(status));
  // A search sees only the listed tests. Every other count is of all tests.
  const total = (status) => (words.length ? having(status).length : data.totals[owner][status]);
  const filters = all("[data-show]");
  const usual = (!words.length && filters.find((each) => total(each.dataset.show))) || filters.at(-1);
  const active = filters.find((each) => each.dataset.show === show) ?? usual;
  for (const filter of filters) {
    filter.setAttribute("aria-pressed", filter === active);
    filter.querySelector("span").textContent = count(total(filter.dataset.show));
  }
  const matches = sorted(having(active.dataset.show), sort);
  const shown = matches.slice(0, Number(room) > 0 ? Number(room) : FIRST_ROWS);
  for (const { row, test } of shown) drawStrip(row.querySelector("svg"), test.strip);
  const body = document.querySelector("#tests tbody");
  // Rows that stay in place keep the focus, to which a dialog returns.
  if (shown.length !== body.rows.length || shown.some(({ row }, index) => row !== body.rows[index])) body.replaceChildren(...shown.map(({ row }) => row));
  const [whole, unlisted] = [total(active.dataset.show), total(active.dataset.show) - matches.length];
  const status = whole ? `${count(shown.length)} of ${count(whole)} shown.` : "No listed test matches.";
  byId("matches").textContent = status + (unlisted ? ` This page has no room for ${count(unlisted)} of them.` : "");
  byId("more").hidden = shown.length === matches.length;
  if (byId("search").value !== q) byId("search").value = q;
  if (byId("owner")) byId("owner").value = owner;
}

function setUpTable() {
  for (const heading of all("[data-sort]")) {
    heading.addEventListener("click", () => {
      const now = heading.getAttribute("aria-sort");
      const descends = now ? now === "ascending" : heading.classList.contains("amount");
      go({ sort: (descends ? "-" : "") + heading.dataset.sort });
    });
  }
  for (const filter of all("[data-show]")) filter.addEventListener("click", () => go({ show: filter.dataset.show, rows: "" }));
  // One search is one step back, however many letters it has.
  byId("search").addEventListener("input", ({ target }) => go({ q: target.value, rows: "" }, { replace: Boolean(stateOf(location.hash).q) }));
  byId("owner")?.addEventListener("change", ({ target }) => go({ owner: target.value, rows: "" }));
  byId("more").addEventListener("click", () => go({ rows: all("#tests tbody tr").length + 100 }, { replace: true }));
}

// The page as a whole.

const FIRST_BREAKAGES = 5;

function showOwner(owner, { at, breakages }) {
  for (const part of all("[data-everyone]")) part.hidden = Boolean(owner);
  for (const part of all("[data-owner]")) part.hidden = part.dataset.owner !== owner;
  for (const part of all("[data-owners]")) part.hidden = Boolean(owner) && !JSON.parse(part.dataset.owners).includes(owner);
  if (!byId("breakages")) return;
  const own = all(".breakage-row:not([hidden])");
  const folded = breakages || own.findIndex(({ id }) => id === at) >= FIRST_BREAKAGES ? [] : own.slice(FIRST_BREAKAGES);
  for (const part of own) part.hidden = folded.includes(part);
  for (const part of all(".breakage-row")) part.classList.toggle("chosen", part.id === at);
  byId("no-breakage").hidden = !owner || own.length > 0;
  Object.assign(byId("more-breakages"), { hidden: !folded.length, textContent: `Show ${count(folded.length)} more` });
}

function render() {
  const state = stateOf(location.hash);
  const owner = Object.hasOwn(data.totals, state.owner ?? "") ? (state.owner ?? "") : "";
  Object.assign(byId("no-owner"), { hidden: owner === (state.owner ?? ""), textContent: `No test on this page belongs to ${state.owner}, so all are shown.` });
  byId("no-section").hidden = !state.at?.startsWith("breakage-") || Boolean(byId(state.at));
  showOwner(owner, state);
  if (byId("tests")) showTable(state, owner);
  showTest(state.test);
}

// Told by the reader's clock: a pipeline that has stopped writes no new page to say so.
function warnIfStale() {
  const notice = byId("stale");
  const days = Math.floor((Date.now() - Date.parse(notice.dataset.asOf)) / 86400000);
  notice.querySelector("span").textContent = count(days);
  notice.hidden = days <= notice.dataset.afterDays;
}

for (const svg of all("[data-cell]")) drawStrip(svg, `${data.cells.indexOf(svg.dataset.cell)}`).after(CELLS[svg.dataset.cell][0]);
for (const row of all("#grid [data-test]")) drawStrip(row.querySelector("svg"), data.tests[row.dataset.test].strip);
// A browser's own tooltips are slow, and never show on a touch.
for (const title of all("svg.marks title")) {
  title.parentNode.dataset.tip = title.textContent;
  title.remove();
}
if (byId("tests")) setUpTable();
byId("more-breakages")?.addEventListener("click", () => go({ breakages: "all" }, { replace: true }));
for (const name of ["pointermove", "pointerdown"]) addEventListener(name, showTip);
addEventListener("scroll", () => (byId("tip").hidden = true), true);
addEventListener("click", followLink);
addEventListener("pagehide", rememberPlace);
addEventListener("hashchange", returnToPlace);
dialog.addEventListener("pointerdown", ({ target, clientX, clientY }) => {
  const { left, right, top, bottom } = dialog.getBoundingClientRect();
  if (target === dialog && (clientX < left || clientX > right || clientY < top || clientY > bottom)) dialog.close();
});
dialog.addEventListener("close", () => {
  if (!dialog.open && stateOf(location.hash).test) go({ test: "" }, { replace: true });
});
warnIfStale();
returnToPlace();
