"""Vega-Lite charts, drawn as SVG here so that the page needs no script for them."""

from datetime import timedelta
from typing import Any

import vl_convert
from markupsafe import Markup

from flakypipe.exports.backtest.result import Backtest
from flakypipe.exports.report.scan import Row
from flakypipe.exports.report.wording import shown
from flakypipe.warehouse.release import Release

# The first three are from Okabe and Ito's palette for colour-blind readers. The page's styles use them too.
VERMILION, BLUE, ORANGE, GREY, PURPLE = "#D55E00", "#0072B2", "#E69F00", "#8D96A3", "#7048B8"
CAUSE_COLOURS = {"breakage": VERMILION, "unknown": ORANGE, "flake": BLUE, "infrastructure": GREY}

_OWNER_COLOURS = {"development": PURPLE, "infrastructure": GREY}
_STRATEGY_COLOURS = {"flakypipe": BLUE, "most recently failed": ORANGE, "most often failed": VERMILION, "random": GREY}
_STYLE = {
    "background": None,
    "font": "Helvetica, Arial, sans-serif",
    "view": {"stroke": None},
    "axis": {"labelFontSize": 12, "titleFontSize": 12, "titleFontWeight": "normal", "titlePadding": 10},
    "axisX": {"grid": False, "labelAngle": 0, "labelOverlap": True, "labelSeparation": 12},
    "axisY": {"domain": False, "ticks": False, "labelPadding": 8, "tickCount": 4},
    "legend": {"orient": "top", "title": None, "labelFontSize": 12},
}


def outcomes_chart(daily: list[Row], release: Release) -> Markup:
    days = [f"{release.window_start + timedelta(days=number)}" for number in range(release.window_days)]
    rows = [{"day": f"{row['day']}", "owner": row["owner"], "n": row["results"]} for row in daily if row["owner"]]
    labels = {"labelExpr": "utcFormat(toDate(datum.value), '%b %-d')", "ticks": False, "labelPadding": 6}
    encoding = {
        "x": {"field": "day", "type": "ordinal", "title": None, "scale": {"domain": days}, "axis": labels},
        "y": {"field": "n", "aggregate": "sum", "title": "Results", "axis": {"tickMinStep": 1}},
        "color": _colours("owner", _OWNER_COLOURS),
    }
    return _drawn(rows, mark={"type": "bar", "aria": False}, encoding=encoding)


def failures_chart(rows: list[Row], months: list[str]) -> Markup:
    encoding = {
        "x": _months(months),
        "y": {"field": "failures", "type": "quantitative", "title": "Failures", "axis": {"tickMinStep": 1}},
        "color": _colours("cause", CAUSE_COLOURS),
        "order": {"field": "place"},
    }
    placed = [row | {"place": list(CAUSE_COLOURS).index(row["cause"])} for row in rows]
    return _drawn(placed, mark={"type": "bar", "size": min(56, 360 / max(1, len(months)))}, encoding=encoding)


def transitions_chart(rows: list[Row], months: list[str]) -> Markup:
    rate = {"field": "per_thousand", "type": "quantitative", "title": "Transitions per 1,000 steps"}
    mark = {"type": "line", "color": BLUE, "point": {"color": BLUE, "size": 45}}
    return _drawn(rows, mark=mark, encoding={"x": _months(months), "y": rate})


def extensions_chart(rates: list[Row]) -> Markup:
    rows = [
        {
            "label": f"{shown(row['extension'], 16)} ({row['commits']:,})",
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
    rows = [
        {"strategy": score.strategy.replace("_", " "), "budget": score.budget, **score.commit_recall.model_dump()}
        for score in backtest.scores
        if score.commit_recall
    ]
    share = {"type": "quantitative", "axis": {"format": ".0%", "tickCount": 5}}
    caught = {**share, "title": "Breaking commits caught", "scale": {"domain": [0, 1]}}
    colours = _colours("strategy", _STRATEGY_COLOURS)
    shapes = {"field": "strategy", "type": "nominal", "scale": {"domain": list(_STRATEGY_COLOURS)}}
    layers = [
        {
            "transform": [{"filter": {"field": "strategy", "equal": "flakypipe"}}],
            "mark": {"type": "area", "color": BLUE, "opacity": 0.15},
            "encoding": {"y": {"field": "low", **caught}, "y2": {"field": "high"}},
        },
        {"mark": "line", "encoding": {"y": {"field": "value", **caught}, "color": colours}},
        {
            "mark": {"type": "point", "filled": True, "size": 55, "opacity": 1},
            "encoding": {"y": {"field": "value", **caught}, "color": colours, "shape": shapes},
        },
    ]
    return _drawn(rows, layer=layers, encoding={"x": {"field": "budget", "title": "Share of test time", **share}})


def _months(months: list[str]) -> Row:
    labels = {"labelExpr": "utcFormat(toDate(datum.value), '%b %Y')"}
    return {"field": "month", "type": "ordinal", "title": None, "scale": {"domain": months}, "axis": labels}


def _colours(field: str, colours: dict[str, str]) -> Row:
    return {"field": field, "type": "nominal", "scale": {"domain": list(colours), "range": list(colours.values())}}


def _drawn(rows: list[Row], **specification: Any) -> Markup:
    """Empty where there is nothing to draw. Vega escapes the text that it writes."""
    if not rows:
        return Markup()
    frame = {"width": 540, "height": 240, "autosize": {"type": "fit", "contains": "padding"}, "config": _STYLE}
    return Markup(
        vl_convert.vegalite_to_svg({**frame, "data": {"values": rows}, **specification}, allowed_base_urls=[])
    )
