"""Where each option stands in the plot of recall against latency.

A template draws it as SVG, which a report can hold and print without any script.
"""

import math
from dataclasses import dataclass

from leaderboard.choosing.choice import Choice, Option
from leaderboard.choosing.wording import milliseconds
from leaderboard.formatting import percent

_UNTIMED_FROM = 76
"""Where the strip for entries without latency starts, in percent of the width."""
_UNTIMED_COLUMNS = (81, 88, 95)
_MOST_TICKS = 4
_SHORTEST_MS, _LONGEST_MS = 1e-4, 1e8


@dataclass(frozen=True)
class Dot:
    """One entry, in percent of the plot's width and height from its top left corner."""

    x: float
    y: float
    place: int | None
    """Its place among the options. It is None if a limit leaves it out."""
    description: str


@dataclass(frozen=True)
class LatencyPlot:
    """The dots in the order in which they are drawn, and the marks on the logarithmic axis of time."""

    dots: list[Dot]
    ticks: list[tuple[float, str]]
    limit_at: float | None
    axis_width: float
    untimed: int
    """The number of dots that stand in a strip to the right of the axis, since they have no latency."""


def recall_against_latency(choice: Choice) -> LatencyPlot | None:
    """Returns the plot of the options and of those that a limit leaves out, or None if none of them was timed."""
    placed: list[tuple[int | None, Option]] = list(enumerate(choice.options, 1))
    placed += [(None, each.option) for each in choice.left_out if each.option]
    times = [option.candidate.p95_ms for _, option in placed if option.candidate.p95_ms is not None]
    if not times:
        return None
    limit, untimed = choice.needs.max_ms, len(placed) - len(times)
    powers = [_power(each) for each in (*times, *filter(None, [limit]))]
    low, high = math.floor(min(powers)), math.floor(max(powers)) + 1
    width = _UNTIMED_FROM if untimed else 100

    def along_axis(power: float) -> float:
        return round(width * (0.06 + 0.84 * (power - low) / (high - low)), 2)

    dots, strip = [], 0
    for place, option in placed:
        time, recall = option.candidate.p95_ms, option.counts.recall
        x = _UNTIMED_COLUMNS[strip % len(_UNTIMED_COLUMNS)] if time is None else along_axis(_power(time))
        strip += time is None
        speed = "not timed" if time is None else milliseconds(time)
        dots.append(Dot(x, round(100 * (1 - recall), 2), place, f"{option.candidate.name}: {percent(recall)}, {speed}"))
    step = math.ceil((high - low + 1) / _MOST_TICKS)
    ticks = [(along_axis(power), milliseconds(10**power)) for power in range(low, high + 1, step)]
    return LatencyPlot(dots[::-1], ticks, along_axis(_power(limit)) if limit else None, width, untimed)


def _power(time_ms: float) -> float:
    return math.log10(min(max(time_ms, _SHORTEST_MS), _LONGEST_MS))
