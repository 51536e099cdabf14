"""The ranking as bars with error bars."""

from collections.abc import Sequence

import plotly.graph_objects as go

from evaluators.metrics import Metrics
from leaderboard.figures.style import BLUE, GREY, axis, chance_line, figure, label
from leaderboard.formatting import interval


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
        "marker": {"color": BLUE},
        "hovertext": [f"{value:.3f} ({interval(ends)})" for value, ends in zip(values, bounds, strict=True)],
        "hoverinfo": "text",
        "error_x": {
            "array": [high - value for value, (_, high) in zip(values, bounds, strict=True)],
            "arrayminus": [value - low for value, (low, _) in zip(values, bounds, strict=True)],
            "color": GREY,
            "thickness": 2,
            "width": 5,
        },
    }
    names = [
        {"x": 0, "y": place - 0.42, "xanchor": "left", "showarrow": False, "text": f"<b>{value:.3f}</b>  {label(name)}"}
        for place, value, (name, _) in zip(places, values, entries, strict=True)
    ]
    chance, span = entries[0][1].positives / entries[0][1].n, (len(entries) - 0.6, -0.75)
    return figure(
        [bars, chance_line((chance, chance), span)],
        height=70 + 46 * len(entries),
        annotations=names,
        showlegend=False,
        xaxis=axis("AUPRC", range=(0, 1.005)),
        yaxis=axis(visible=False, range=span),
    )
