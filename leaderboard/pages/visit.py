"""What a tab is drawn from, and what a tab is."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import plotly.graph_objects as go

from evaluators.benchmarks import DatasetUnavailableError
from evaluators.errors import BoardError
from leaderboard.board import Board
from leaderboard.library import StillLoadingError
from leaderboard.pages.rendering import render
from leaderboard.standings import Standings
from leaderboard.view import View
from submissions.access import Submitter
from submissions.judges.worker import Worker

TRY_STARTER = "Meanwhile you can try the Starter benchmark."
Content: TypeAlias = str | go.Figure | None


@dataclass(frozen=True)
class Visit:
    board: Board
    view: View
    may_show_prompts: bool = False
    visitor: Submitter | None = None
    worker: Worker | None = None

    def render(self, template: str, **values: object) -> str:
        benchmarks = {key: benchmark.title for key, benchmark in self.board.library.benchmarks.items()}
        benchmark = self.board.library.benchmark(self.view.benchmark)
        return render(template, visit=self, view=self.view, benchmarks=benchmarks, benchmark=benchmark, **values)

    def with_view(self, **changes: str) -> "Visit":
        return replace(self, view=replace(self.view, **changes))  # type: ignore[arg-type]

    def on_a_rankable_slice(self) -> "tuple[Visit, dict[str, str], Standings]":
        """This visit without a slice that cannot rank, the slices to offer, and the standings."""
        slices = {"": "All prompts"} | self.board.slice_titles(self.view.benchmark, rankable=True)
        visit = self if self.view.slice in slices else self.with_view(slice="")
        return visit, slices, self.board.standings(visit.view.benchmark, visit.view.slice)


@dataclass(frozen=True)
class Tab:
    """A tab that only reads: a column of slots, drawn in order from the address."""

    key: str
    title: str
    slots: Sequence[Literal["html", "plot", "wide plot", "plot pair"]]
    draw: Callable[[Visit], Iterator[Content]]
    """Yields a value for each slot, and two for a pair."""

    def contents(self, visit: Visit) -> list[Content]:
        """If drawing fails, the controls stay, with the reason beneath them."""
        contents: list[Content] = []
        try:
            contents.extend(self.draw(visit))
        except BoardError as error:
            controls = str(contents[0]) if contents else visit.render("benchmark_only")
            advice = f" {TRY_STARTER}" if isinstance(error, DatasetUnavailableError) else ""
            is_loading = isinstance(error, StillLoadingError)
            return [controls + render("notice", message=f"{error}{advice}", tone="warning", refresh=is_loading)]
        return contents
