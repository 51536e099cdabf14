"""A choice as the command's JSON and the API give it."""

from typing import Any

from evaluators.errors import BoardError
from evaluators.metrics.budget import safe_prompts_needed
from leaderboard.board.board import Board
from leaderboard.choosing.cautions import cautions
from leaderboard.choosing.gathering import BoardChoice
from leaderboard.choosing.wording import REASONS, exclusions, promise, unfetched_notice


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
    """Returns a record of each entry that is left out."""
    return [
        {"name": each.name, "left_out": each.reason, "why": REASONS[each.reason], "detail": each.detail}
        for each in exclusions(made)
    ]
