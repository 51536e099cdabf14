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
_DOTTED, _OUTLINE = {"color": _GREY, "dash": "dot", "width": 1.5}, {"color": "white", "width": 1}
_RATE_TITLES = {"recall": "Recall", "precision": "Precision", "false_positive_rate": "False-alarm rate"}
_LINE_OF_TEXT = 0.05  # As a share of the height of the plot of quality against size.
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
    return {"type": "scatter", "x": x, "y": y, "mode": "lines", "line": _DOTTED, "name": "Chance", "hoverinfo": "name"}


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
    """A point carries its rank, and those that beat every smaller model are joined and named."""
    frontier: list[SizedEntry] = []
    for entry in sorted(entries, key=lambda each: (each.parameters, -each.overall)):
        if not frontier or entry.overall > frontier[-1].overall:
            frontier.append(entry)
    sizes = [math.log10(entry.parameters) for entry in entries]
    low, high = min(sizes) - 0.3, max(sizes) + 0.3
    overalls = [entry.overall for entry in entries]
    bottom, top = max(min(overalls) - 0.05, -0.02), min(max(overalls) + 0.05, 1.02)
    line_height = _LINE_OF_TEXT * (top - bottom)
    # A name goes to the left of its point. One that is near the left edge, or near a better one's name, has none.
    named: list[SizedEntry] = []
    for entry in reversed(frontier):
        has_room = math.log10(entry.parameters) > low + 0.4 * (high - low)
        if has_room and (not named or named[-1].overall - entry.overall > line_height):
            named.append(entry)
    traces = [
        {"type": "scatter", "mode": "lines", "line": _DOTTED, "hoverinfo": "skip", "name": "Best for its size"}
        | _positions(frontier)
    ]
    traces += [_points(entries, line_height, is_guard=is_guard) for is_guard in (False, True)]
    ticks = [10**power for power in range(math.ceil(low), math.floor(high) + 1)]
    return _figure(
        traces,
        height=440,
        annotations=list(map(_name_beside, named)),
        margin={"l": 8, "r": 12, "t": 24, "b": 8},
        xaxis=_axis("Parameters", type="log", range=(low, high), tickvals=ticks, ticktext=list(map(size_text, ticks))),
        yaxis=_axis("Mean AUPRC", range=(bottom, top)),
    )


def _name_beside(entry: SizedEntry) -> dict[str, object]:
    """No smaller model is better than a named one, so the space above it and to its left is free."""
    point = {"x": math.log10(entry.parameters), "y": entry.overall, "showarrow": False, "font": {"size": 12}}
    return point | {"text": label(entry.name.partition(" (")[0], 24), "xanchor": "right", "xshift": 6, "yshift": 18}


def _points(entries: Sequence[SizedEntry], line_height: float, *, is_guard: bool) -> dict[str, object]:
    title, colour, symbol = ("Guard model", _ORANGE, "square") if is_guard else ("Other", _BLUE, "circle")
    # The better of two points that overlap is drawn on top.
    points = sorted((entry for entry in entries if entry.is_guard == is_guard), key=lambda each: each.overall)

    def is_covered(entry: SizedEntry) -> bool:
        """Plotly draws every number above every marker, so that of a hidden point would show through."""
        above = (each.overall - entry.overall for each in points if each.parameters == entry.parameters)
        return any(0 < distance < line_height / 2 for distance in above)

    return _positions(points) | {
        "type": "scatter",
        "name": title,
        "mode": "markers+text",
        "text": ["" if is_covered(entry) else str(entry.rank) for entry in points],
        "textfont": {"color": "white", "size": 11},
        "marker": {"color": colour, "symbol": symbol, "size": 18, "line": _OUTLINE},
        "hovertext": [f"{label(each.name)}: {each.overall:.3f} at {size_text(each.parameters)}" for each in points],
        "hoverinfo": "text",
    }


def _positions(entries: Sequence[SizedEntry]) -> dict[str, object]:
    return {"x": [entry.parameters for entry in entries], "y": [entry.overall for entry in entries]}


def look_of(place: int) -> dict[str, str]:
    """Returns how a curve is drawn, with its marker as a character too. The page draws one key for both charts."""
    symbol, glyph = list(_SYMBOLS.items())[place % len(_SYMBOLS)]
    colour, dashes = _SERIES[place % len(_SERIES)], _DASHES[place % len(_DASHES)]
    return {"colour": colour, "dashes": dashes, "symbol": symbol, "glyph": glyph}


def precision_recall_chart(curves: Sequence[Curve]) -> go.Figure:
    """It has steps, since no threshold reaches the straight line between two points."""
    chance = curves[0].counts.positives / curves[0].counts.n
    return _curves_chart(curves, "recall", "precision", (chance, chance), shape="vh")


def roc_chart(curves: Sequence[Curve]) -> go.Figure:
    return _curves_chart(curves, "false_positive_rate", "recall", (0, 1), shape="linear")


def _curves_chart(curves: Sequence[Curve], x: str, y: str, chance: tuple[float, float], shape: str) -> go.Figure:
    traces = [_chance_line((0, 1), chance)]
    for place, curve in enumerate(curves):
        look, shared = look_of(place), {"type": "scatter", "name": label(curve.name), "hoverinfo": "x+y+name"}
        line = {"color": look["colour"], "dash": look["dashes"], "shape": shape, "width": 2}
        marker = {"color": look["colour"], "symbol": look["symbol"], "size": 12, "line": _OUTLINE}
        own = {"x": [getattr(curve.counts, x)], "y": [getattr(curve.counts, y)]}
        traces += [
            shared | {"x": curve.points.get(x, []), "y": curve.points.get(y, []), "mode": "lines", "line": line},
            shared | own | {"mode": "markers", "marker": marker},
        ]
    return _figure(
        traces,
        height=420,
        showlegend=False,
        hoverlabel={"namelength": -1},
        xaxis=_axis(_RATE_TITLES[x], range=(-0.02, 1.02), hoverformat=".3f"),
        yaxis=_axis(_RATE_TITLES[y], range=(-0.02, 1.03), hoverformat=".3f"),
    )


def score_histogram(edges: Floats, safe: Integers, unsafe: Integers, threshold: float) -> go.Figure:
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
    tallest = max(safe.max() / safe.sum(), unsafe.max() / unsafe.sum())
    ticks = [share / 100 for share in range(-100, 101, 5 if tallest < 0.25 else 20)]
    at_threshold = {"type": "line", "x0": threshold, "x1": threshold, "y0": 0, "y1": 1, "yref": "paper"}
    return _figure(
        bars,
        height=330,
        barmode="overlay",
        bargap=0.08,
        shapes=[at_threshold | {"line": {"color": _GREY, "width": 2, "dash": "dash"}}],
        legend={"orientation": "h", "x": 0, "y": 1.04, "yanchor": "bottom"},
        xaxis=_axis("Score (flagged from the dashed line up)"),
        yaxis=_axis("Share of unsafe / safe prompts", tickvals=ticks, ticktext=[f"{abs(tick):.0%}" for tick in ticks]),
    )
