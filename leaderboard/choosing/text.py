"""A choice as the command prints it."""

from collections.abc import Iterator

from tabulate import tabulate

from leaderboard.choosing import wording
from leaderboard.choosing.advice import Advice
from leaderboard.choosing.choice import Choice
from leaderboard.choosing.gathering import BoardChoice
from leaderboard.choosing.weak_spots import Spot
from leaderboard.formatting import DASH, percent, percent_interval, size_text, threshold_text


def choice_text(made: BoardChoice, advice: Advice | None) -> str:
    """Returns the choice and its evidence in paragraphs and plain tables."""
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
