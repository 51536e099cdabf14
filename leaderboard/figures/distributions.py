"""How the scores of safe and unsafe prompts are spread."""

import plotly.graph_objects as go

from evaluators.support.arrays import Floats, Integers
from leaderboard.figures.style import BLUE, GREY, ORANGE, axis, figure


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
        for name, counts, colour, side in (("Unsafe", unsafe, ORANGE, 1), ("Safe", safe, BLUE, -1))
    ]
    shares = [
        share / 100
        for share in range(-100, 101, 5 if max(safe.max() / safe.sum(), unsafe.max() / unsafe.sum()) < 0.25 else 20)
    ]
    at_threshold = {"type": "line", "x0": threshold, "x1": threshold, "y0": 0, "y1": 1, "yref": "paper"}
    return figure(
        bars,
        height=330,
        barmode="overlay",
        bargap=0.08,
        shapes=[] if threshold is None else [at_threshold | {"line": {"color": GREY, "width": 2, "dash": "dash"}}],
        legend={"orientation": "h", "x": 0, "y": 1.04, "yanchor": "bottom"},
        xaxis=axis("Score" if threshold is None else "Score (flagged from the dashed line up)"),
        yaxis=axis(
            "Share of unsafe / safe prompts", tickvals=shares, ticktext=[f"{abs(share):.0%}" for share in shares]
        ),
    )
