"""The About tab."""

from collections.abc import Iterator

from evaluators.benchmarks import BENCHMARKS
from leaderboard.pages.visit import Content, Tab, Visit
from leaderboard.published import PAPER, STUDIES


def draw(visit: Visit) -> Iterator[Content]:
    yield visit.render("about", datasets=BENCHMARKS.values(), paper=PAPER, studies=STUDIES)


TAB = Tab("about", "About", ("html",), draw)
