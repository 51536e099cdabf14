"""The About tab."""

from collections.abc import Iterator

from evaluators.benchmarks import BENCHMARKS
from leaderboard.pages.visit import Content, Tab, Visit
from leaderboard.shipped.published import PAPER


def draw(visit: Visit) -> Iterator[Content]:
    yield visit.render("about", datasets=BENCHMARKS.values(), paper=PAPER.publications["paper"], studies=PAPER.studies)


TAB = Tab("about", "About", ("html",), draw, is_about_a_benchmark=False, shows_results=False)
