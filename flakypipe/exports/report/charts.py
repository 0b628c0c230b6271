"""Draw Vega-Lite charts as SVG, so that the page needs no script for them."""

from collections import Counter
from datetime import date, timedelta
from typing import Any

import vl_convert
from lxml import etree
from markupsafe import Markup

from flakypipe.core.text import counted
from flakypipe.exports.backtest.result import Backtest
from flakypipe.exports.report.formatting import percent, shown
from flakypipe.exports.report.trends import RETRIED
from flakypipe.tables.declaration import Row
from flakypipe.warehouse.release import Release

# The first three colours are from Okabe and Ito's palette for colour-blind readers. The page's styles use them too.
VERMILION, BLUE, ORANGE, GREY, PURPLE = "#D55E00", "#0072B2", "#E69F00", "#8D96A3", "#7048B8"
CAUSE_COLOURS = {"breakage": VERMILION, "unknown": ORANGE, "flake": BLUE, "infrastructure": GREY}

_FAILURE_COLOURS = {"breakage": VERMILION, "unknown": ORANGE, "infrastructure": GREY, "flake": BLUE, RETRIED: "#56B4E9"}
_OWNER_COLOURS = {"development": PURPLE, "infrastructure": GREY}
_STRATEGY_COLOURS = {"flakypipe": BLUE, "most recently failed": ORANGE, "most often failed": VERMILION, "random": GREY}
_LINE, _POINT = {"type": "line", "aria": False}, {"type": "point", "filled": True, "size": 70, "opacity": 1}
# A file extension may hold a character that XML forbids.
_LENIENT = etree.XMLParser(recover=True)
_AS_TEXT = Markup('<details class="as-text quiet"><summary>Show the chart as text</summary><ul>{}</ul></details>')
_STYLE = {
    "background": None,
    "font": "Helvetica, Arial, sans-serif",
    "view": {"stroke": None},
    "axis": {"labelFontSize": 12, "titleFontSize": 12, "titleFontWeight": "normal", "titlePadding": 10},
    "axisX": {"grid": False, "labelAngle": 0, "labelOverlap": True, "labelSeparation": 12},
    "axisY": {"domain": False, "ticks": False, "labelPadding": 8, "tickCount": 4},
    "legend": {"orient": "top", "title": None, "labelFontSize": 12, "columnPadding": 18},
}


def outcomes_chart(counts: Counter[tuple[date, str]], release: Release) -> Markup:
    days = [f"{release.window_start + timedelta(days=number)}" for number in range(release.window_days)]
    rows = [
        {"day": f"{day}", "owner": owner, "n": n, "tip": f"{day}: {counted(n, 'result')} for {owner}"}
        for (day, owner), n in sorted(counts.items())
    ]
    labels = {"labelExpr": "utcFormat(toDate(datum.value), '%b %-d')", "ticks": False, "labelPadding": 6}
    encoding = {
        "x": {"field": "day", "type": "ordinal", "title": None, "scale": {"domain": days}, "axis": labels},
        "y": {"field": "n", "type": "quantitative", "title": "Results", "axis": {"tickMinStep": 1}},
        "color": _colours("owner", _OWNER_COLOURS),
    }
    return _drawn(rows, mark="bar", encoding=encoding)


def failures_chart(rows: list[Row], months: list[str]) -> Markup:
    encoding = {
        "x": _months(months),
        "y": {
            "field": "failures",
            "type": "quantitative",
            "title": "Failures and retried flakes",
            "axis": {"tickMinStep": 1},
        },
        "color": _colours("cause", _FAILURE_COLOURS),
        "order": {"field": "order"},
    }
    ordered = [
        row
        | {"order": list(_FAILURE_COLOURS).index(row["cause"]), "tip": "{month}, {cause}: {failures:,}".format(**row)}
        for row in sorted(rows, key=lambda row: (row["month"], row["cause"]))
    ]
    return _drawn(ordered, mark={"type": "bar", "size": min(56, 360 / max(1, len(months)))}, encoding=encoding)


def rates_chart(rates: list[Row], months: list[str]) -> Markup:
    tip = "{month}, {series}: {count:,} in {steps:,} steps, {rate:,.2f} per 1,000"
    rows = [row | {"rate": 1000 * row["count"] / row["steps"]} for row in rates]
    rows = [row | {"tip": tip.format(**row)} for row in rows]
    encoding = {
        "x": _months(months),
        "y": {"field": "rate", "type": "quantitative", "title": "Per 1,000 steps"},
        "color": _colours("series", {"flakes": BLUE, "transitions": GREY}),
    }
    return _drawn(rows, layer=[{"mark": _LINE}, {"mark": _POINT}], encoding=encoding)


def extensions_chart(rates: list[Row]) -> Markup:
    rows = [
        {
            "label": f"{shown(row['extension'])} ({row['commits']:,})",
            "tip": f"{shown(row['extension'])}: {100 * row['rate']:.1f} breakages per 100 commits "
            f"({100 * row['low']:.1f} to {100 * row['high']:.1f}), from {counted(row['commits'], 'commit')}",
            **{name: 100 * row[name] for name in ("rate", "low", "high")},
        }
        for row in sorted(rates, key=lambda row: -row["low"])
    ]
    rate = {"type": "quantitative", "title": "Breakages per 100 commits", "axis": {"grid": True, "tickCount": 6}}
    layers = [
        {
            "mark": {"type": "rule", "color": VERMILION, "size": 2, "opacity": 0.55},
            "encoding": {"x": {"field": "low", **rate}, "x2": {"field": "high"}},
        },
        {
            "mark": {"type": "circle", "color": VERMILION, "size": 80, "opacity": 1},
            "encoding": {"x": {"field": "rate", **rate}},
        },
    ]
    names = {"field": "label", "type": "nominal", "sort": None, "title": None}
    return _drawn(rows, layer=layers, encoding={"y": names}, height=max(240, 60 + 22 * len(rows)))


def backtest_chart(backtest: Backtest) -> Markup:
    """Plot recall against the time really spent, since tests that must run can take a commit far over its budget."""
    rows = [
        {
            "strategy": (strategy := score.strategy.replace("_", " ")),
            "spent": 1 - score.time_saved.value,
            "tip": f"{strategy}, budget {percent(score.budget)}: saves {percent(score.time_saved.value)} of the "
            f"{backtest.cost_name}, catches {score.breaking_commits_caught:,} "
            f"of {counted(backtest.breaking_commits, 'breaking commit')}",
            **score.commit_recall.model_dump(),
        }
        for score in backtest.scores
        if score.commit_recall and score.time_saved
    ]
    share = {"type": "quantitative", "axis": {"format": ".0%", "tickCount": 5}}
    caught = {**share, "title": "Breaking commits caught", "scale": {"domain": [0, 1]}}
    colours = _colours("strategy", _STRATEGY_COLOURS)
    shapes = {"field": "strategy", "type": "nominal", "scale": {"domain": list(_STRATEGY_COLOURS)}}
    layers = [
        {
            "transform": [{"filter": {"field": "strategy", "equal": "flakypipe"}}],
            "mark": {"type": "area", "color": BLUE, "opacity": 0.15, "aria": False},
            "encoding": {"y": {"field": "low", **caught}, "y2": {"field": "high"}},
        },
        {"mark": _LINE, "encoding": {"y": {"field": "value", **caught}, "color": colours}},
        {
            "mark": _POINT,
            "encoding": {"y": {"field": "value", **caught}, "color": colours, "shape": shapes},
        },
    ]
    spent = {
        "field": "spent",
        "title": f"Share of {backtest.cost_name} really run",
        "scale": {"domain": [0, 1]},
        **share,
    }
    return _drawn(rows, layer=layers, encoding={"x": spent})


def _months(months: list[str]) -> Row:
    labels = {"labelExpr": "utcFormat(toDate(datum.value), '%b %Y')"}
    return {"field": "month", "type": "ordinal", "title": None, "scale": {"domain": months}, "axis": labels}


def _colours(field: str, colours: dict[str, str]) -> Row:
    return {"field": field, "type": "nominal", "scale": {"domain": list(colours), "range": list(colours.values())}}


def _drawn(rows: list[Row], encoding: Row, **specification: Any) -> Markup:
    """Draw the chart, or nothing if there are no rows. Each row's `tip` becomes a tooltip. Vega escapes the text."""
    if not rows:
        return Markup()
    frame = {"width": 540, "height": 240, "autosize": {"type": "fit", "contains": "padding"}, "config": _STYLE}
    chart = {**frame, "data": {"values": rows}, "encoding": {**encoding, "description": {"field": "tip"}}}
    svg = etree.fromstring(vl_convert.vegalite_to_svg(chart | specification, allowed_base_urls=[]), _LENIENT)
    for mark in svg.iterfind(".//*[@aria-label]"):
        if "role-mark" in next(mark.iterancestors()).get("class", ""):
            etree.SubElement(mark, "{http://www.w3.org/2000/svg}title").text = mark.get("aria-label")
    as_text = Markup().join(Markup("<li>{}</li>").format(row["tip"]) for row in rows)
    return Markup(etree.tostring(svg, encoding="unicode")) + _AS_TEXT.format(as_text)
