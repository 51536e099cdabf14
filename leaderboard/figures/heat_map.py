"""Detectors by category."""

from collections.abc import Sequence

import plotly.graph_objects as go

from leaderboard.analysis.categories import Breakdown
from leaderboard.figures.style import axis, figure, label, wrapped

# One hue, from light to dark, so that it reads without colour vision. Dark text is legible on all of it.
_SCALE = ((0, "#fffaf2"), (0.5, "#fbbd80"), (1, "#e2641c"))


def heat_map(breakdowns: Sequence[Breakdown]) -> go.Figure:
    """A panel for each breakdown. Darker is worse in all of them."""
    names = [name for name, _ in breakdowns[0].rows]
    is_crowded = sum(len(breakdown.categories) for breakdown in breakdowns) > 8
    traces, titles, ticks, tick_texts, start = [], [], [], [], 0.0
    for breakdown in breakdowns:
        columns = [start + column for column in range(len(breakdown.categories))]
        readings = [readings for _, readings in breakdown.rows]
        traces.append(
            {
                "type": "heatmap",
                "x": [column - 0.5 for column in (*columns, columns[-1] + 1)],
                "z": [[breakdown.trouble(reading) for reading in row] for row in readings],
                "text": [
                    [item.text.replace(".0%", "%") + item.marks if item else "" for item in row] for row in readings
                ],
                "hovertext": [[item.counts if item else "" for item in row] for row in readings],
                "texttemplate": "%{text}",
                "textfont": {"size": 12, "color": "#111"},
                "hoverinfo": "text",
                "colorscale": _SCALE,
                "showscale": False,
                **{"zmin": 0, "zmax": 1, "xgap": 2, "ygap": 2},
            }
        )
        heading = {"text": f"<b>{breakdown.title}</b>", "showarrow": False, "xanchor": "left", "yanchor": "bottom"}
        titles.append(heading | {"x": start - 0.5, "y": 1, "yref": "paper"})
        ticks += columns
        tick_texts += [
            label(item.title, 30) if is_crowded else wrapped(item.title, 13) for item in breakdown.categories
        ]
        start = columns[-1] + 1.4
    return figure(
        traces,
        height=(170 if is_crowded else 90) + 38 * len(names),
        annotations=titles,
        margin={"l": 8, "r": 8, "t": 28, "b": 8},
        xaxis=axis(tickvals=ticks, ticktext=tick_texts, showgrid=False, ticks="", tickangle=-35 if is_crowded else 0),
        yaxis=axis(
            tickvals=list(range(len(names))),
            ticktext=[wrapped(name[:64], 34) for name in names],
            autorange="reversed",
            showgrid=False,
            ticks="",
            ticklabelstandoff=8,
        ),
    )
