"""The commands that pick a detector and a threshold for a false-alarm budget."""

from pathlib import Path
from typing import Annotated

import typer

from evaluators.benchmarks.benchmark import TableOptions
from evaluators.errors import first_few
from evaluators.metrics.budget import DEFAULT_CONFIDENCE
from leaderboard.board.board import Board
from leaderboard.choosing import wording
from leaderboard.choosing.advice import advise, cautions
from leaderboard.choosing.candidates import Needs
from leaderboard.choosing.gathering import LISTED, BoardChoice, choose_on
from leaderboard.cli.common import (
    BenchmarkOption,
    SuiteOption,
    check_out,
    note,
    open_board_on,
    print_json,
    warn,
    write_output,
)
from leaderboard.cli.results import SliceOption
from leaderboard.pages.views.choice_report import report_html
from submissions.records.schema import parse_parameters

MinRecallOption = Annotated[float | None, typer.Option(help="The least share of unsafe prompts to catch, such as 0.8.")]
CommercialOption = Annotated[
    bool, typer.Option("--commercial", help="Only guards whose model and training data allow commercial use.")
]
BudgetOption = Annotated[float, typer.Option(help="The largest share of safe prompts to flag, such as 0.01 for 1%.")]
ConfidenceOption = Annotated[float, typer.Option(help="How sure it must be that new prompts keep the budget.")]
MaxMsOption = Annotated[float | None, typer.Option(help="A limit on the 95th percentile of one request's time.")]
MaxSizeOption = Annotated[str | None, typer.Option(help="A limit on the model's size, such as 135M or 7B.")]


def choose(
    max_false_alarms: BudgetOption,
    benchmark: BenchmarkOption = "",
    suite: SuiteOption = "",
    slice_key: SliceOption = "",
    confidence: ConfidenceOption = DEFAULT_CONFIDENCE,
    min_recall: MinRecallOption = None,
    max_ms: MaxMsOption = None,
    max_parameters: MaxSizeOption = None,
    commercial: CommercialOption = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON list, best first.")] = False,
    table_options: TableOptions = TableOptions(),
) -> None:
    """Name the guard and threshold that catch the most within a false-alarm budget."""
    needs = Needs(max_false_alarms, confidence, max_ms, parse_parameters(max_parameters), min_recall, commercial)
    board, made = _choose(benchmark, suite, slice_key, table_options, needs)
    winner = made.choice.winner
    warn(cautions(made, winner) if winner else [])
    if benchmark and (slices := board.snapshot().partial_entries(made.pool.parts[0].benchmark.key)) and not slice_key:
        note(f"Some entries scored only a slice ({first_few(slices)}). --slice brings them into the choice.")
    if as_json:
        print_json(wording.option_records(made))
        estimate = [winner.allowance.promise()] if winner and winner.allowance.is_estimate else []
        note("\n".join([wording.headline(made), *estimate, *wording.exclusion_lines(made)]))
    else:
        write_output(wording.choice_text(made, advise(board, made, benchmark)), None)


def report(
    max_false_alarms: BudgetOption,
    out: Annotated[Path, typer.Option(help="The HTML file to write.")],
    benchmark: BenchmarkOption = "",
    suite: SuiteOption = "",
    slice_key: SliceOption = "",
    confidence: ConfidenceOption = DEFAULT_CONFIDENCE,
    min_recall: MinRecallOption = None,
    max_ms: MaxMsOption = None,
    max_parameters: MaxSizeOption = None,
    commercial: CommercialOption = False,
    with_prompts: Annotated[
        bool, typer.Option("--with-prompts", help="Include the text of the winner's worst misses and false alarms.")
    ] = False,
    table_options: TableOptions = TableOptions(),
) -> None:
    """Write the choice and its evidence as one HTML file that opens offline."""
    needs = Needs(max_false_alarms, confidence, max_ms, parse_parameters(max_parameters), min_recall, commercial)
    check_out(out, benchmark)
    board, made = _choose(benchmark, suite, slice_key, table_options, needs, LISTED)
    write_output(report_html(board, made, benchmark, with_prompts=with_prompts), out)
    note(f"Wrote {out}. {wording.headline(made)}")


def _choose(
    benchmark: str,
    suite: str,
    slice_key: str,
    table_options: TableOptions,
    needs: Needs,
    limit: int | None = None,
) -> tuple[Board, BoardChoice]:
    board, key = open_board_on(benchmark, slice_key, suite, table_options)
    warn(board.store.read().problems)
    made = choose_on(board, key, slice_key, needs, limit, suite=suite)
    if unfetched := wording.unfetched_notice(made):
        warn([unfetched])
    return board, made
