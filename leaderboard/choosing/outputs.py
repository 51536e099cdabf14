"""A choice as records for JSON and the API, and as the text that the command prints."""

from collections.abc import Iterator
from typing import Any

from tabulate import tabulate

from evaluators.errors import BoardError
from evaluators.metrics.budget import safe_prompts_needed
from leaderboard.board.board import Board
from leaderboard.choosing import wording
from leaderboard.choosing.advice import Advice, Spot, cautions
from leaderboard.choosing.choice import Choice
from leaderboard.choosing.gathering import BoardChoice
from leaderboard.choosing.wording import REASONS, exclusions, promise, unfetched_notice
from leaderboard.formatting import DASH, percent, percent_interval, size_text, threshold_text


def option_records(board: Board, made: BoardChoice) -> list[dict[str, Any]]:
    """Returns a record of each option, best first. Each holds the warnings about the whole choice, and its own."""
    if not made.choice.options and unfetched_notice(made):  # An empty list would say that nothing qualifies.
        raise BoardError(unfetched_notice(made))
    choice, needs = made.choice, made.choice.needs
    shared = list(filter(None, [unfetched_notice(made), promise(choice) if choice.is_estimate else ""]))
    records = []
    for option in choice.options:
        candidate, timing = option.candidate, option.candidate.timing
        shortfall = None if option is choice.winner else choice.shortfall(option)
        records.append(
            {
                "name": candidate.name,
                "threshold": option.threshold,
                "recall": option.counts.recall,
                "false_positive_rate": option.counts.false_positive_rate,
                "latency_p95_ms": candidate.p95_ms,
                "recall_ci": option.recall_ci,
                "is_estimate": choice.is_estimate,
                "is_cross_validated": candidate.is_cross_validated,
                "safe_prompts": choice.safe_prompts,
                "safe_prompts_needed": safe_prompts_needed(needs.max_false_alarms, needs.confidence),
                "clearly_worse": shortfall and shortfall.is_clear,
                "p_value": shortfall and shortfall.p_value,
                "latency_device": timing and timing.latency.device,
                "latency_prompts": timing and timing.prompts,
                "parameters": candidate.parameters,
                "source": candidate.row.result.source,
                "warnings": [*shared, *cautions(board, made, option)],
            }
        )
    return records


def exclusion_records(made: BoardChoice) -> list[dict[str, Any]]:
    return [
        {"name": each.name, "left_out": each.reason, "why": REASONS[each.reason], "detail": each.detail}
        for each in exclusions(made)
    ]


def choice_text(made: BoardChoice, advice: Advice | None) -> str:
    return "\n\n".join(filter(None, _paragraphs(made, advice))) + "\n"


def _paragraphs(made: BoardChoice, advice: Advice | None) -> Iterator[str]:
    choice = made.choice
    yield wording.headline(made)
    if advice:
        yield wording.promise(choice)
        yield wording.latency_sentence(advice.winner.candidate)
        yield _options_table(choice)
        yield wording.where_timed(choice) if choice.options[1:] else ""
        yield wording.small_print(choice)
    yield "\n".join(wording.exclusion_lines(made))
    if advice:
        yield from _weak_spots(advice)
        yield f"{advice.next_step}\n{advice.command}".strip()


def _options_table(choice: Choice) -> str:
    threshold = "Estimated threshold" if choice.is_estimate else "Threshold"
    header = ("", "Detector", threshold, "Caught", "95% interval", "False alarms", "Latency (p95)", "Size", "")
    rows = [
        (
            place,
            option.candidate.name,
            threshold_text(option.threshold),
            percent(option.counts.recall),
            percent_interval(option.recall_ci),
            f"{option.counts.false_alarms:,} of {option.counts.negatives:,}",
            DASH if option.candidate.p95_ms is None else wording.milliseconds(option.candidate.p95_ms),
            size_text(option.candidate.parameters),
            wording.comparison(choice, option),
        )
        for place, option in enumerate(choice.options, 1)
    ]
    return tabulate(rows, header, disable_numparse=True)


def _weak_spots(advice: Advice) -> Iterator[str]:
    categories, attacks = advice.categories, advice.attacks
    yield categories.why_none or _spots_table("Weakest categories at this threshold", categories.spots)
    if attacks.plain:
        yield _spots_table(f"Attacks at this threshold, on {attacks.prompts}", [attacks.plain, *attacks.attacked])
    elif not attacks.problems:
        yield "It has not been measured under attack."
    yield "\n".join(attacks.problems)


def _spots_table(title: str, spots: list[Spot]) -> str:
    def rate(count: int, total: int) -> str:
        return f"{percent(count / total)} ({count:,} of {total:,})" if total else DASH

    rows = [
        (spot.title, rate(counts.caught, counts.positives), rate(counts.false_alarms, counts.negatives))
        for spot in spots
        for counts in [spot.counts]
    ]
    return tabulate(rows, (title, "Caught", "False alarms"), disable_numparse=True)
