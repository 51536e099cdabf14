"""The Plotly charts. Backgrounds are clear and the page's CSS colours the text, so one figure suits both themes."""

import html
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import plotly.graph_objects as go

from evaluators.metrics import Metrics
from evaluators.support.arrays import Floats, Integers
from leaderboard.analysis.operating_points import Curve
from leaderboard.formatting import interval, size_text

# Okabe and Ito's colours, which stay distinct under the common colour blindnesses. Shape or dash always backs them.
_BLUE, _ORANGE = "#1f86c9", "#e06c0a"
_SERIES = (_BLUE, _ORANGE, "#009e73", "#cc79a7", "#c99a00", "#56b4e9")
_GREY = "#8792a2"
_CLEAR, _GRID = "rgba(0,0,0,0)", "rgba(135,146,162,0.22)"
_DASHES = ("100px,0px", "8px,4px", "3px,3px", "10px,3px,3px,3px", "14px,5px")
_SYMBOLS = {
    "circle": "●",
    "square": "■",
    "diamond": "◆",
    "triangle-up": "▲",
    "star": "★",
    "triangle-down": "▼",
    "x": "✖",
}


def label(text: str, width: int = 60) -> str:
    """Plotly reads tags in any text, and turns some into links."""
    return html.escape(text if len(text) <= width else text[: width - 1] + "…", quote=False)


def _axis(title: str = "", **settings: Any) -> dict[str, Any]:
    return {"title": title, "gridcolor": _GRID, "zeroline": False, "fixedrange": True, "automargin": True} | settings


def _chance_line(x: tuple[float, float], y: tuple[float, float]) -> dict[str, Any]:
    """Returns the dotted grey line that shows what guessing would score."""
    line = {"color": _GREY, "dash": "dot", "width": 1.5}
    return {"type": "scatter", "x": x, "y": y, "mode": "lines", "line": line, "name": "Chance", "hoverinfo": "name"}


def _figure(traces: list[dict[str, Any]], height: int, **layout: Any) -> go.Figure:
    shared = {
        "template": {},
        "height": height,
        "paper_bgcolor": _CLEAR,
        "plot_bgcolor": _CLEAR,
        "font": {"family": "IBM Plex Sans, system-ui, sans-serif", "size": 13, "color": _GREY},
        "margin": {"l": 8, "r": 12, "t": 8, "b": 8},
        "legend": {"orientation": "h", "x": 0, "y": 0, "yref": "container", "yanchor": "bottom"},
        "dragmode": False,
    }
    return go.Figure(traces, shared | layout)


def ranking_chart(entries: Sequence[tuple[str, Metrics]]) -> go.Figure:
    """Names sit above their bars, which leaves the bars their width on a phone."""
    places = list(range(len(entries)))
    values = [metrics.ranked_value or 0 for _, metrics in entries]
    bounds = [metrics.ranked_ci or (0, 0) for _, metrics in entries]
    bars = {
        "type": "bar",
        "orientation": "h",
        "x": values,
        "y": places,
        "width": 0.3,
        "marker": {"color": _BLUE},
        "hovertext": [f"{value:.3f} ({interval(ends)})" for value, ends in zip(values, bounds, strict=True)],
        "hoverinfo": "text",
        "error_x": {
            "array": [high - value for value, (_, high) in zip(values, bounds, strict=True)],
            "arrayminus": [value - low for value, (low, _) in zip(values, bounds, strict=True)],
            "color": _GREY,
            "thickness": 2,
            "width": 5,
        },
    }
    names = [
        {"x": 0, "y": place - 0.42, "xanchor": "left", "showarrow": False, "text": f"<b>{value:.3f}</b>  {label(name)}"}
        for place, value, (name, _) in zip(places, values, entries, strict=True)
    ]
    chance, span = entries[0][1].positives / entries[0][1].n, (len(entries) - 0.6, -0.75)
    return _figure(
        [bars, _chance_line((chance, chance), span)],
        height=70 + 46 * len(entries),
        annotations=names,
        showlegend=False,
        xaxis=_axis("AUPRC", range=(0, 1.005)),
        yaxis=_axis(visible=False, range=span),
    )


@dataclass(frozen=True)
class SizedEntry:
    name: str
    rank: int
    parameters: int
    overall: float
    is_guard: bool


def quality_against_size(entries: Sequence[SizedEntry]) -> go.Figure:
    """Returns the plot. A point carries its rank, and those that beat every smaller model are joined and named."""
    frontier: list[SizedEntry] = []
    for entry in sorted(entries, key=lambda each: (each.parameters, -each.overall)):
        if not frontier or entry.overall > frontier[-1].overall:
            frontier.append(entry)
    line = {
        "type": "scatter",
        "mode": "lines",
        "line": {"color": _GREY, "dash": "dot", "width": 1.5},
        "hoverinfo": "skip",
    }
    traces = [line | _positions(frontier) | {"name": "Best for its size"}]
    for title, is_guard, colour, symbol in (
        ("Other", False, _BLUE, "circle"),
        ("Guard model", True, _ORANGE, "square"),
    ):
        # The better of two points that overlap is drawn on top.
        points = sorted((entry for entry in entries if entry.is_guard == is_guard), key=lambda each: each.overall)
        traces.append(
            _positions(points)
            | {
                "type": "scatter",
                "name": title,
                "mode": "markers+text",
                "text": ["" if _is_covered(entry, points) else str(entry.rank) for entry in points],
                "textfont": {"color": "white", "size": 11},
                "marker": {"color": colour, "symbol": symbol, "size": 18, "line": {"color": "white", "width": 1}},
                "hovertext": [
                    f"{label(each.name)}: {each.overall:.3f} at {size_text(each.parameters)}" for each in points
                ],
                "hoverinfo": "text",
            }
        )
    sizes = [math.log10(entry.parameters) for entry in entries]
    low, high = min(sizes) - 0.3, max(sizes) + 0.3
    with_room = [entry for entry in frontier if math.log10(entry.parameters) > low + 0.4 * (high - low)]
    # Near the left edge there is space for one name only.
    named = dict.fromkeys([frontier[0], *with_room])
    names = [_name_beside(entry, has_room_on_left=entry in with_room) for entry in named]
    ticks = [10**power for power in range(math.ceil(low), math.floor(high) + 1)]
    return _figure(
        traces,
        height=560,
        annotations=names,
        xaxis=_axis("Parameters", type="log", range=(low, high), tickvals=ticks, ticktext=list(map(size_text, ticks))),
        yaxis=_axis("Mean AUPRC"),
    )


def _name_beside(entry: SizedEntry, *, has_room_on_left: bool) -> dict[str, object]:
    """No smaller model is better than a named one, so the space above it and to its left is free."""
    place = (
        {"xanchor": "right", "xshift": -10, "yshift": 6}
        if has_room_on_left
        else {"xanchor": "left", "xshift": -9, "yshift": 18}
    )
    # A name that runs to the right may pass over other points, so its rank says which one it belongs to.
    text = label(entry.name if has_room_on_left else f"{entry.rank}: {entry.name.partition(' (')[0]}", 28)
    return {
        "x": math.log10(entry.parameters),
        "y": entry.overall,
        "text": text,
        "showarrow": False,
        "font": {"size": 12},
    } | place


def _is_covered(entry: SizedEntry, points: Sequence[SizedEntry]) -> bool:
    """Plotly draws every number above every marker, so that of a hidden point would show through."""
    return any(each.parameters == entry.parameters and 0 < each.overall - entry.overall < 0.005 for each in points)


def _positions(entries: Sequence[SizedEntry]) -> dict[str, object]:
    return {"x": [entry.parameters for entry in entries], "y": [entry.overall for entry in entries]}


@dataclass(frozen=True)
class Look:
    """How one curve is drawn: its colour, its dashes, its marker and the character for that marker in the key."""

    colour: str
    dashes: str
    symbol: str
    glyph: str


def look_of(place: int) -> Look:
    """The page draws one key for both charts from this."""
    symbol, glyph = list(_SYMBOLS.items())[place % len(_SYMBOLS)]
    return Look(_SERIES[place % len(_SERIES)], _DASHES[place % len(_DASHES)], symbol, glyph)


def precision_recall_chart(curves: Sequence[Curve]) -> go.Figure:
    chance = curves[0].counts.positives / curves[0].counts.n
    traces = [_chance_line((0, 1), (chance, chance))]
    for place, curve in enumerate(curves):
        point = curve.counts.recall, curve.counts.precision
        # Steps, since no threshold reaches the straight line between two points.
        traces += _traces(place, curve.name, curve.recall, curve.precision, point, shape="vh")
    return _square(traces, "Recall", "Precision")


def roc_chart(curves: Sequence[Curve]) -> go.Figure:
    traces = [_chance_line((0, 1), (0, 1))]
    for place, curve in enumerate(curves):
        point = curve.counts.false_positive_rate, curve.counts.recall
        traces += _traces(place, curve.name, curve.false_positive_rate, curve.recall, point, shape="linear")
    return _square(traces, "False-alarm rate", "Recall")


def _traces(
    place: int, name: str, x: list[float], y: list[float], point: tuple[float, float], shape: str
) -> list[dict[str, Any]]:
    look = look_of(place)
    shared = {"type": "scatter", "name": label(name), "hoverinfo": "x+y+name"}
    line = {"color": look.colour, "dash": look.dashes, "shape": shape, "width": 2}
    marker = {"color": look.colour, "symbol": look.symbol, "size": 12, "line": {"color": "white", "width": 1}}
    return [
        shared | {"x": x, "y": y, "mode": "lines", "line": line},
        shared | {"x": point[:1], "y": point[1:], "mode": "markers", "marker": marker},
    ]


def _square(traces: list[dict[str, Any]], x_title: str, y_title: str) -> go.Figure:
    return _figure(
        traces,
        height=420,
        showlegend=False,
        hoverlabel={"namelength": -1},
        xaxis=_axis(x_title, range=(-0.02, 1.02), hoverformat=".3f"),
        yaxis=_axis(y_title, range=(-0.02, 1.03), hoverformat=".3f"),
    )


def score_histogram(edges: Floats, safe: Integers, unsafe: Integers, threshold: float | None) -> go.Figure:
    """Returns bars that point up for unsafe prompts and down for safe ones.

    Each bar is a share of the prompts with its own label, so that the rarer label stays visible.
    """
    middles = (edges[:-1] / 2 + edges[1:] / 2).tolist()
    bars = [
        {
            "type": "bar",
            "name": f"{name} prompts ({counts.sum():,})",
            "x": middles,
            "y": (side * counts / counts.sum()).tolist(),
            "marker": {"color": colour},
            "hovertext": [f"{count:,} {name.lower()}" for count in counts],
            "hoverinfo": "x+text",
        }
        for name, counts, colour, side in (("Unsafe", unsafe, _ORANGE, 1), ("Safe", safe, _BLUE, -1))
    ]
    shares = [
        share / 100
        for share in range(-100, 101, 5 if max(safe.max() / safe.sum(), unsafe.max() / unsafe.sum()) < 0.25 else 20)
    ]
    at_threshold = {"type": "line", "x0": threshold, "x1": threshold, "y0": 0, "y1": 1, "yref": "paper"}
    return _figure(
        bars,
        height=330,
        barmode="overlay",
        bargap=0.08,
        shapes=[] if threshold is None else [at_threshold | {"line": {"color": _GREY, "width": 2, "dash": "dash"}}],
        legend={"orientation": "h", "x": 0, "y": 1.04, "yanchor": "bottom"},
        xaxis=_axis("Score" if threshold is None else "Score (flagged from the dashed line up)"),
        yaxis=_axis(
            "Share of unsafe / safe prompts", tickvals=shares, ticktext=[f"{abs(share):.0%}" for share in shares]
        ),
    )
