"""Blocks of published figures."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from evaluators.benchmarks import BENCHMARKS, Benchmark
from leaderboard.shipped.published import PAPER, PaperFigures, PaperRow, Publication, ReportedFigure, reported_figures
from leaderboard.table.model import Block, Cell, Row
from submissions.records.figures import flat_figures
from submissions.records.schema import name_key


def paper_block(benchmarks: Sequence[Benchmark], hidden: Collection[str]) -> Block:
    """Returns the GradSafe paper's rows, and those of the dataset card, on any version of these benchmarks."""
    rows = []
    for published in PAPER.rows:
        cells = {
            benchmark.key: _paper_cell(published, figures)
            for benchmark in benchmarks
            for figures in published.figures
            if benchmark.shares_data_with(figures.benchmark)
        }
        if cells and name_key(published.name) not in hidden:
            rows.append(
                Row(published.name, published.kind, cells, publication=PAPER.publications[published.publication])
            )
    publications = list(PAPER.publications.values())

    def order(row: Row) -> tuple[bool, int, bool, float]:
        cell = row.cells.get(benchmarks[0].key)
        if cell is None or row.publication is None:
            return True, 0, True, 0
        auprc = cell.value("auprc")
        return False, publications.index(row.publication), auprc is None, -(auprc or cell.figures["f1"])

    return Block("reported", "Reported in papers", sorted(rows, key=order))


def other_reported_blocks(places: Sequence[tuple[Benchmark, str]], hidden: Collection[str]) -> list[Block]:
    """Returns a block for each benchmark, publication and set of conditions, since only those figures compare.

    A place is a benchmark and a slice's key. On a slice, only the figures that were measured on it are kept.
    """
    blocks = []
    for benchmark, slice_key in places:
        groups: dict[tuple[Publication, str], dict[str, list[ReportedFigure]]] = defaultdict(lambda: defaultdict(list))
        for figure in reported_figures():
            is_here = figure.benchmark == benchmark.key and slice_key in ("", figure.slice)
            if is_here and name_key(figure.detector) not in hidden:
                groups[figure.publication, figure.conditions][figure.detector].append(figure)
        for (publication, conditions), detectors in groups.items():
            ordered = sorted(detectors.values(), key=lambda figures: _best_first(figures[0]))
            title = f"{publication.title}, on {benchmark.title}" + (f" ({conditions})" if conditions else "")
            blocks.append(Block("published", title, [_reported_row(each) for each in ordered], publication.link))
    return blocks


def count_other_figures(benchmarks: Sequence[Benchmark]) -> int:
    """Returns how many figures those blocks would hold."""
    keys = {benchmark.key for benchmark in benchmarks}
    return sum(figure.benchmark in keys for figure in reported_figures())


def _best_first(figure: ReportedFigure) -> float:
    return figure.value if figure.metric == "false_positive_rate" else -figure.value


def _paper_cell(published: PaperRow, figures: PaperFigures) -> Cell:
    values = figures.model_dump(exclude={"benchmark", "trained_on"}) | {"ranked_auprc": figures.auprc}
    benchmark = BENCHMARKS[figures.benchmark]
    has_other_versions = sum(map(benchmark.shares_data_with, BENCHMARKS.values())) > 1
    return Cell(
        flat_figures(None, published.threshold) | values,
        "reported",
        figures.trained_on,
        benchmark.version,
        marks="†" * (figures.trained_on == "yes"),
        remark=f"version {benchmark.version}" if has_other_versions else "",
    )


def _reported_row(figures: Sequence[ReportedFigure]) -> Row:
    first, values = figures[0], {figure.metric: figure.value for figure in figures}
    values |= {"ranked_auprc": values["auprc"]} if "auprc" in values else {}
    cell = Cell(flat_figures(None, None) | values | {"self_reported": first.is_self_reported}, "reported")
    return Row(first.detector, "other", {first.benchmark: cell}, None, first.publication, first.conditions)
