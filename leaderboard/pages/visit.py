"""What a view is drawn from, and what a view is."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, TypeAlias

import plotly.graph_objects as go

from evaluators.benchmarks import Benchmark, DatasetUnavailableError
from evaluators.benchmarks.benchmark import PACKAGED_BENCHMARK
from evaluators.benchmarks.privacy import SMALLEST_GROUP, PrivateBenchmarkError
from evaluators.benchmarks.suite import SUITES
from evaluators.errors import BoardError, counted, quoted
from leaderboard.analysis.entries import slice_covered_by, why_absent
from leaderboard.analysis.table_notes import table_notes
from leaderboard.board.board import Board
from leaderboard.board.waiting import PAGES, Request, answering, describe_gaps, may_pass
from leaderboard.pages.rendering import render
from leaderboard.ranking.standings import Standing, Standings
from leaderboard.view import View
from submissions.desk.access import Submitter
from submissions.queue.worker import Worker
from submissions.records.schema import name_key
from submissions.stores.saved_tables import can_be_corrected

TRY_STARTER = f"Meanwhile you can try the benchmark “{PACKAGED_BENCHMARK.title}”, which needs no download."
Content: TypeAlias = str | go.Figure | None


@dataclass(frozen=True)
class Visit:
    """One request to draw a view: the address, and who is asking."""

    board: Board
    view: View
    has_accepted_prompts: bool = False
    """Whether the visitor has agreed to see offensive text."""
    visitor: Submitter | None = None
    worker: Worker | None = None
    swaps: tuple[str, ...] = ()
    """A sentence for each thing that the address asks for and that the page cannot show."""

    @property
    def benchmark(self) -> Benchmark:
        return self.board.datasets.benchmark(self.view.benchmark)

    @property
    def may_show_prompts(self) -> bool:
        """Whether prompts may be shown without a warning first. People know what their own prompts hold."""
        return self.has_accepted_prompts or self.benchmark.is_own

    @property
    def is_on_an_own_board(self) -> bool:
        return self.board.datasets.benchmark(self.board.datasets.default).is_own

    @cached_property
    def partial_entries(self) -> dict[str, int]:
        """For each slice, how many entries scored only that. It is empty if a slice is already chosen."""
        return {} if self.view.slice else self.board.snapshot().partial_entries(self.view.benchmark)

    @cached_property
    def slices(self) -> dict[str, str]:
        return {"": "All prompts"} | self.board.slice_titles(self.view.benchmark)

    @cached_property
    def standings(self) -> Standings:
        return self.board.standings(self.view.benchmark, self.view.slice)

    def notes_on_own_table(self) -> list[str]:
        """Returns what to say beside any figure on the benchmark in the address, if it is a user's own table."""
        try:
            if not can_be_corrected(self.benchmark):
                return []
            unlabelled = self.board.datasets.prompts(self.view.benchmark).unlabelled_count
            left_out = [f"The figures leave out {counted(unlabelled, 'row')} with no label."] if unlabelled else []
            return left_out + table_notes(self.board, self.view.benchmark)
        except BoardError:  # The view itself says what is wrong.
            return []

    def render(self, template: str, **values: object) -> str:
        benchmarks = self.board.datasets.titles()
        return render(template, visit=self, view=self.view, benchmarks=benchmarks, benchmark=self.benchmark, **values)

    def with_view(self, **changes: str) -> "Visit":
        return replace(self, view=self.view.changed(**changes))

    def implying(self, benchmark: str, slice_key: str = "") -> "Visit":
        """Returns this visit on these prompts, unless the visitor has picked some."""
        view = self.view
        return (
            replace(self, view=replace(view, benchmark=benchmark, slice=slice_key))
            if view.is_benchmark_implied
            else self
        )

    def in_the_picked_suite(self) -> "Visit":
        """A view of one benchmark follows a picked suite by opening on its first member."""
        suite = SUITES.get(self.view.suite)
        return self.implying(suite.members[0].benchmark, suite.members[0].slice) if suite else self

    @property
    def shown_place(self) -> dict[str, str]:
        """What the address must name, once the visitor changes something, for the view to stay on these prompts."""
        is_default = self.view.benchmark == self.board.datasets.default and not self.view.suite
        return {"benchmark": "" if is_default else self.view.benchmark, "slice": self.view.slice}

    def missing_guard(self, shown: Iterable[str]) -> str:
        """Returns the name of a guard model of the first page, unless one of them is among those shown."""
        first = next(iter(SUITES.values())).members[0].benchmark
        shipped = (each.entry for each in self.board.shipped_results if each.credit and each.benchmark == first)
        names = sorted({entry.name for entry in shipped if entry.kind == "guard"}, reverse=True)
        guards = [name for name in names if not self.board.ledger().entry(name).hidden]
        return guards[0] if guards and set(guards).isdisjoint(shown) else ""

    def swapping(self, reason: str, **changes: str) -> "Visit":
        """Returns this visit with some parameters changed, and with a sentence that tells the visitor so."""
        return replace(self.with_view(**changes), swaps=(*self.swaps, reason))

    def with_known(self, parameter: str, known: Collection[str]) -> "Visit":
        """Returns this visit without a parameter whose value is not among the known ones."""
        value = getattr(self.view, parameter)
        if not value or value in known:
            return self
        reason = f"The address sets “{parameter}” to {quoted(value)}, which is not a choice here, so that is ignored."
        return self.swapping(reason, **{parameter: ""})

    def on_a_known_slice(self, *names: str) -> "Visit":
        """Returns this visit on a slice that the benchmark has and, if there is one, that these entries cover."""
        visit = self.with_known("slice", self.slices)
        if self.benchmark.is_private:
            visit = visit.swapping(
                f"{self.benchmark.title} is a private benchmark. Only detectors that this board ran itself are "
                f"ranked. Figures are shown for the whole and for categories of at least {SMALLEST_GROUP} prompts, "
                "except those that would give away a smaller one by subtraction."
            )
        covered = slice_covered_by(self.board, visit.view.benchmark, names, visit.view.slice)
        if covered == visit.view.slice:
            return visit
        lacking = [name for name in dict.fromkeys(names) if name and name_key(name) not in visit.standings.by_name]
        title, who = self.benchmark.slice_title(covered), " and ".join(lacking) or "a chosen detector"
        visit = visit.swapping(f"Showing “{title}”, because {who} did not score the other prompts.")
        return replace(visit, view=replace(visit.view, slice=covered))  # The visitor did not pick it.

    def named_row(self) -> Standing | None:
        """Returns the row of the entry that the address names, if it has one here."""
        return self.standings.by_name.get(name_key(self.view.entry))

    def showing(self, row: Standing | None) -> "Visit":
        """Returns this visit with this row as its entry, saying so if the address named another."""
        asked, shown = self.view.entry, row.name if row else ""
        if not asked or name_key(asked) == name_key(shown):
            return self.with_view(entry=shown)
        reason = why_absent(self.board, self.standings, asked) + (f" This shows {shown} instead." if shown else "")
        # A threshold belongs to the detector that it was chosen for.
        return self.swapping(reason, entry=shown, threshold="")


@dataclass(frozen=True)
class Tab:
    """A view that only reads: a column of slots, drawn in order from the address."""

    key: str
    title: str
    slots: Sequence[Literal["html", "plot", "plot pair"]]
    draw: Callable[[Visit], Iterator[Content]]
    """It yields a value for each slot, and two for a slot that holds two things."""
    is_about_a_benchmark: bool = True
    shows_results: bool = True
    places_table_notes: bool = False
    """Whether it shows `Visit.notes_on_own_table` itself. Otherwise they go under its controls."""

    def contents(self, visit: Visit) -> list[Content]:
        """Returns what each slot shows. If drawing fails, the controls stay, with the reason beneath them."""
        if (asked := visit.view.benchmark) not in visit.board.datasets.benchmarks:
            visit = visit.with_view(benchmark=visit.board.datasets.default, slice="")
            if self.is_about_a_benchmark:
                return [visit.render("frame.unknown_benchmark", asked=asked)]
        contents: list[Content] = []
        try:
            with answering(PAGES) as request:
                if self.shows_results:
                    visit.board.check_store_was_read()
                for content in self.draw(visit):
                    if isinstance(content, str) and content:
                        # The first slot holds the controls, which must not move while someone types in them.
                        gaps = _tell_of_gaps(request)
                        content = gaps + content if contents else content + gaps
                    contents.append(content)
        except PrivateBenchmarkError:
            return [visit.render("frame.private")]
        except BoardError as error:
            controls = str(contents[0]) if contents else visit.render("frame.benchmark_only")
            advice = f" {TRY_STARTER}" if isinstance(error, DatasetUnavailableError) else ""
            return [controls + trouble_notice(error, advice)]
        return contents


def suite_in(board: Board, view: View) -> str:
    """Returns the suite that a view is about, or nothing if it is the view's benchmark.

    Picking a suite takes the benchmark out of the address, so one that is there was picked later.
    """
    if not view.is_benchmark_implied:
        return ""
    default = board.datasets.benchmark(view.benchmark)
    return view.suite or ("" if default.is_own and not default.is_private else next(iter(SUITES)))


def trouble_notice(error: BoardError, advice: str = "") -> str:
    """Returns why a view cannot be drawn. If that may pass, the page asks again by itself."""
    return render("notice", message=error.with_controls({}) + advice, tone="warning", refresh=may_pass(error))


def _tell_of_gaps(request: Request) -> str:
    """Returns a notice of what the view has gone without since the last such notice, or nothing."""
    gaps, request.gaps = request.gaps, {}
    if not gaps:
        return ""
    message = describe_gaps("This view", gaps)
    return render("notice", message=message, tone="warning", refresh=any(map(may_pass, gaps.values())))
