"""Precision-recall and ROC curves, overlaid."""

from collections.abc import Sequence
from typing import Any

import plotly.graph_objects as go

from leaderboard.analysis.curves import Curve
from leaderboard.figures.style import SERIES, axis, chance_line, figure, label

_DASHES = ("solid", "dash", "dot", "dashdot", "longdash")
_SYMBOLS = ("circle", "square", "diamond", "triangle-up", "cross", "star", "x")


def precision_recall_chart(curves: Sequence[Curve]) -> go.Figure:
    chance = curves[0].counts.positives / curves[0].counts.n
    traces = [chance_line((0, 1), (chance, chance))]
    for place, curve in enumerate(curves):
        point = curve.counts.recall, curve.counts.precision
        # Steps, since no threshold reaches the straight line between two points.
        traces += _traces(place, curve.name, curve.recall, curve.precision, point, shape="vh")
    return _square(traces, "Recall", "Precision", len(curves))


def roc_chart(curves: Sequence[Curve]) -> go.Figure:
    traces = [chance_line((0, 1), (0, 1))]
    for place, curve in enumerate(curves):
        point = curve.counts.false_positive_rate, curve.counts.recall
        traces += _traces(place, curve.name, curve.false_positive_rate, curve.recall, point, shape="linear")
    return _square(traces, "False-alarm rate", "Recall", len(curves))


def _traces(
    place: int, name: str, x: list[float], y: list[float], point: tuple[float, float], shape: str
) -> list[dict[str, Any]]:
    colour = SERIES[place % len(SERIES)]
    shared = {"type": "scatter", "name": label(name, 44), "legendgroup": str(place), "hoverinfo": "x+y+name"}
    line = {"color": colour, "dash": _DASHES[place % len(_DASHES)], "shape": shape, "width": 2}
    marker = {
        "color": colour,
        "symbol": _SYMBOLS[place % len(_SYMBOLS)],
        "size": 12,
        "line": {"color": "white", "width": 1},
    }
    return [
        shared | {"x": x, "y": y, "mode": "lines", "line": line, "showlegend": False},
        shared | {"x": point[:1], "y": point[1:], "mode": "lines+markers", "line": line, "marker": marker},
    ]


def _square(traces: list[dict[str, Any]], x_title: str, y_title: str, entries: int) -> go.Figure:
    return figure(
        traces,
        height=420 + 22 * entries,
        legend={"x": 0, "xref": "container", "y": 1, "yanchor": "bottom", "tracegroupgap": 0},
        hoverlabel={"namelength": -1},
        xaxis=axis(x_title, range=(-0.02, 1.02), hoverformat=".3f"),
        yaxis=axis(y_title, range=(-0.02, 1.03), hoverformat=".3f"),
    )
