"""A suite's overall figure against the size of each entry's model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import plotly.graph_objects as go

from leaderboard.figures.style import BLUE, GREY, ORANGE, axis, figure, label
from leaderboard.formatting import size_text


@dataclass(frozen=True)
class SizedEntry:
    """One point of the plot."""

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
        "line": {"color": GREY, "dash": "dot", "width": 1.5},
        "hoverinfo": "skip",
    }
    traces = [line | _positions(frontier) | {"name": "Best for its size"}]
    for title, is_guard, colour, symbol in (("Other", False, BLUE, "circle"), ("Guard model", True, ORANGE, "square")):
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
    return figure(
        traces,
        height=560,
        annotations=names,
        xaxis=axis("Parameters", type="log", range=(low, high), tickvals=ticks, ticktext=list(map(size_text, ticks))),
        yaxis=axis("Mean AUPRC"),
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
