"""What should give someone pause before they deploy an option."""

import re
from collections.abc import Iterator

from evaluators.benchmarks import Benchmark
from evaluators.execution.folds import EXPLANATION
from evaluators.metrics.budget import alarms_in_plain_estimate
from leaderboard.analysis.entries import entry_details
from leaderboard.board.board import Board
from leaderboard.choosing.choice import Option
from leaderboard.choosing.gathering import BoardChoice
from submissions.records.schema import EntryDetails, Result
from submissions.scoring.rescoring import RescoredResult

_NON_COMMERCIAL = re.compile(r"\bNC\b|\bBYNC|non[- ]?commercial|\bresearch\b", re.IGNORECASE)
_FLOAT32_NOISE = 1e-6  # About eight of float32's smallest steps, as a share of the value.


def cautions(board: Board, made: BoardChoice, option: Option) -> Iterator[str]:
    """Yields a warning about each of its training data, its licence, its prompts and its threshold that needs one."""
    result, name = option.candidate.row.result, option.candidate.name
    entry = board.ledger().entry(name)
    details = entry_details(entry) if entry.results else result.entry
    learned_from = _training_benchmarks(board, result, details)
    if result.provenance.is_cross_validated:
        yield (
            f"{name} was trained on these prompts, so its figures are cross-validated. {EXPLANATION} The detector "
            "that you deploy is trained on all of them and gives somewhat different scores, so neither the recall "
            "nor the budget is promised for it. Check both on new prompts."
        )
        if isinstance(result, RescoredResult):
            yield f"{name} learned from a table that has since been corrected. Run it again before you export it."
    elif result.entry.trained_on == "yes" or any(map(made.standings.benchmark.shares_data_with, learned_from)):
        yield _trained_here(made, name)
    elif seen := result.provenance.prompts_learned_from:
        yield (
            f"{name} learned from {seen} of the prompts that it was run on, word for word. "
            "Those flatter its figures, and the budget may not hold."
        )
    # The versions of one dataset share a licence, which is named once.
    for licence, benchmark in {each.licence: each for each in reversed(learned_from)}.items():
        if _NON_COMMERCIAL.search(licence):
            yield (
                f"{name} was trained on {benchmark.title}, whose licence is {licence}. Check that it allows your use."
            )
    if _NON_COMMERCIAL.search(licence := result.entry.licence or details.licence):
        yield f"The licence of {name} is {licence}, which may rule out commercial use."
    if made.standings.has_other_wording(result):
        yield f"Some prompts have been edited since {name} was measured, so its scores for those are for the old words."
    if result.digest != (made.prompts.whole or made.prompts).digest:
        yield f"{name} was measured on prompts whose wording may differ from these, so nothing is promised for it."
    counts, needs = option.counts, made.choice.needs
    if counts.false_alarms > alarms_in_plain_estimate(counts.negatives, needs.max_false_alarms):
        yield (
            f"The budget counts a repeated prompt once, and {name} flags some that are repeated: with their copies, "
            f"{counts.false_alarms:,} of {counts.negatives:,} safe rows. If your traffic repeats them as often, its "
            f"false alarms will be over {needs.budget_text}."
        )
    passed, flagged = option.gap
    if flagged - passed < _FLOAT32_NOISE * abs(passed):
        yield (
            f"The scores on either side of the threshold of {name} differ only in their last digits, so another "
            "batch size or device may flag other prompts. Check its false alarms where you deploy it."
        )


def _training_benchmarks(board: Board, result: Result, details: EntryDetails) -> list[Benchmark]:
    """A run that the board trained names its own data, which may differ from that of the entry's other runs."""
    title = result.provenance.settings.get("training_data")
    keys = (result.entry if title else details).trained_on_benchmarks
    return [each for key, each in board.datasets.benchmarks.items() if key in keys or each.title == title]


def _trained_here(made: BoardChoice, name: str) -> str:
    benchmark = made.standings.benchmark
    unseen = next((rule for rule in benchmark.slice_rules.values() if rule.unseen_in_train), None)
    opening = f"{name} was trained on data from {benchmark.title}"
    if unseen and unseen.key == made.standings.slice:
        return f"{opening}. These prompts are not in the train split, but it may do worse on prompts from elsewhere."
    advice = f" The slice “{unseen.title}” leaves out the prompts that are in the train split." if unseen else ""
    return f"{opening}. If it saw any of these prompts, its recall is flattered and the budget may not hold.{advice}"
