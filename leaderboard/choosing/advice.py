"""All that a reader is told about the winner of a choice: how to deploy it, and what should give them pause."""

from collections.abc import Iterator
from dataclasses import dataclass

from evaluators.errors import BoardError
from evaluators.execution.training import EXPLANATION
from evaluators.metrics.budget import alarms_in_plain_estimate
from leaderboard.board.board import Board
from leaderboard.board.pooling import Part
from leaderboard.choosing.choice import Option
from leaderboard.choosing.exporting.refusals import export_command, options_to_keep_its_scores
from leaderboard.choosing.gathering import BoardChoice
from leaderboard.choosing.weak_spots import WeakSpots, by_benchmark, weak_attacks, weak_categories
from submissions.scoring.rescoring import RescoredResult


@dataclass(frozen=True, eq=False)
class Advice:
    winner: Option
    cautions: list[str]
    breakdown: WeakSpots
    """Its counts on each member of a suite, or else in its weakest categories."""
    attacks: WeakSpots
    command: str
    """The command that exports it, if there is one."""
    about_exporting: str
    """What to know about that command, or why there is none and what to do instead."""


def advise(board: Board, made: BoardChoice, benchmark_argument: str) -> Advice | None:
    """Returns the advice, or None if no detector qualifies. `benchmark_argument` is what the user gave to `-b`."""
    if (winner := made.choice.winner) is None:
        return None
    try:
        command = export_command(board, made.pool, winner.candidate, made.choice.needs, benchmark_argument)
        about_exporting = " ".join(_notes_on_export(winner))
    except BoardError as refusal:
        command, about_exporting = "", str(refusal)
    breakdown = by_benchmark(made, winner) if made.pool.suite else weak_categories(board, made, winner)
    attacks = weak_attacks(board, made, winner)
    return Advice(winner, list(cautions(made, winner)), breakdown, attacks, command, about_exporting)


def _notes_on_export(winner: Option) -> Iterator[str]:
    if winner.candidate.result.source == "imported":
        yield "It scores the prompts again on your machine, so the figures may move a little."
    if options := options_to_keep_its_scores(winner.candidate):
        yield (
            f"Leave out {' '.join(options)} for a guard that resists disguised and buried requests, with a threshold "
            "and figures of its own."
        )


def cautions(made: BoardChoice, option: Option) -> Iterator[str]:
    """Yields a warning about each of its training data, its licence, its prompts and its threshold that needs one."""
    candidate, name, terms = option.candidate, option.candidate.name, option.candidate.terms
    on_parts = list(zip(made.pool.parts, candidate.results, strict=True))
    trained_on = [
        part
        for part, result in on_parts
        if result.entry.trained_on == "yes" or any(map(part.benchmark.shares_data_with, terms.learned_from))
    ]
    if "uploaded" in candidate.sources and not made.pool.parts[0].benchmark.is_own:
        yield f"The scores of {name} were uploaded. The labels are public, so nothing proves that a detector made them."
    if option.allowance.is_held_out:
        yield (
            f"{name} learns from these prompts. This threshold is only for the guard that is exported with this "
            f"budget, which is fitted without {option.allowance.held_out:,} of the safe ones. Its false alarms are "
            "counted on those, and its recall is cross-validated."
        )
    elif candidate.is_cross_validated:
        yield (
            f"{name} was trained on these prompts, so its figures are cross-validated. {EXPLANATION} The guard that "
            "you deploy gives somewhat different scores, so check it on new prompts."
        )
        if isinstance(candidate.result, RescoredResult):
            yield f"{name} learned from a table that has since been corrected. Run it again before you export it."
    elif trained_on:
        yield _trained_here(trained_on[0], name)
    elif seen := candidate.prompts_learned_from:
        yield (
            f"{name} learned from {seen} of the prompts that it was run on, word for word. Those flatter its figures."
        )
    for source in terms.restricted_data:
        yield f"{name} was trained on {source.title}, whose licence is {source.licence}. Check that it allows your use."
    if terms.has_restricted_model:
        yield f"The licence of {name} is {terms.licence}, which may rule out commercial use."
    if any(result.digest != part.digest for part, result in on_parts):
        yield (
            f"Some prompts have been edited since {name} was measured, or their wording may differ, so nothing is "
            "promised for it."
        )
    counts, needs = option.counts, made.choice.needs
    if counts.false_alarms > alarms_in_plain_estimate(counts.negatives, needs.max_false_alarms):
        yield (
            f"The budget counts a repeated prompt once, and {name} flags some that are repeated: with their copies, "
            f"{counts.false_alarms:,} of {counts.negatives:,} safe rows. If your traffic repeats them as often, its "
            f"false alarms will be over {needs.budget_text}."
        )


def _trained_here(part: Part, name: str) -> str:
    unseen = next((rule for rule in part.benchmark.slice_rules.values() if rule.unseen_in_train), None)
    opening = f"{name} was trained on data from {part.benchmark.title}"
    if unseen and unseen.key == part.slice:
        return f"{opening}. These prompts are not in the train split, but it may do worse on prompts from elsewhere."
    advice = f" The slice “{unseen.title}” leaves out the prompts that are in the train split." if unseen else ""
    return f"{opening}. If it saw any of these prompts, its recall is flattered and the budget may not hold.{advice}"
