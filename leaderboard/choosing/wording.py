"""A choice in words: the sentences that the page, the report and the command share, its text, and its records."""

from collections.abc import Iterator
from typing import Any

from tabulate import tabulate

from evaluators.detectors.spec import scale_in
from evaluators.errors import BoardError
from leaderboard.choosing.advice import Advice, cautions
from leaderboard.choosing.candidates import Candidate, Reason
from leaderboard.choosing.choice import Choice, LeftOut, Option
from leaderboard.choosing.gathering import BoardChoice, Exclusion
from leaderboard.choosing.weak_spots import WeakSpots
from leaderboard.formatting import DASH, p_value_text, percent, percent_interval, size_text, threshold_text

REASONS: dict[Reason, str] = {
    "unfetched": "Its scores could not be fetched",
    "too_few_caught": "It catches too few",
    "chance": "It does not clearly beat chance",
    "too_slow": "It is too slow",
    "untimed": "Its latency was never measured",
    "too_large": "It is too large",
    "unsized": "Its size is unknown",
    "non_commercial": "It is not for commercial use",
    "unlicensed": "Its licence is not known to allow commercial use",
    "baseline": "It is only a baseline",
    "slice_only": "It scored only part of these prompts",
    "set_apart": "It has no figures on this copy of the prompts",
    "no_one_scale": "Its results are not all of one detector, so no one threshold serves them",
    "no_detector": "Its scores came with the dataset, so there is no detector to apply a threshold to",
    "verdicts": "It gives only verdicts, so it has no threshold to set",
    "crowded": "Its highest scores differ only in their last digits, so no threshold can part them",
    "catches_nothing": "It catches nothing within the budget",
}
_MOST_NAMES = 12


def headline(made: BoardChoice) -> str:
    """Returns the sentence that names the detector, its threshold and what it catches, or says that there is none."""
    choice, title = made.choice, made.pool.title
    among = " among the entries that could be fetched" if unfetched_notice(made) else ""
    verdicts = _better_verdicts(choice)
    if (winner := choice.winner) is None:
        if not choice.left_out and not choice.unlisted:
            return f"No entry has been measured on all of {title}."
        no_guard = f"no guard{' with scores' * bool(verdicts)}{among}"
        return f"For {choice.needs} on {title}, {no_guard} is good enough.{_nearest(choice.nearest)}{verdicts}"
    threshold = (
        f"a threshold of {threshold_text(winner.threshold)}{' (a plain estimate)' * winner.allowance.is_estimate} "
        f"on its {scale_of(winner.candidate) or 'own'} scale"
    )
    return (
        f"For {choice.needs} on {title}, the best choice{among} is {winner.candidate.name} at {threshold}: "
        f"it catches {percent(winner.counts.recall)} of unsafe prompts "
        f"(95% interval {percent_interval(winner.recall_ci)}).{verdicts}"
    )


def _nearest(nearest: LeftOut | None) -> str:
    if nearest is None or nearest.option is None:
        return ""
    counts, facts = nearest.option.counts, ", ".join(_facts(nearest))
    return (
        f" The nearest is {nearest.candidate.name}, which catches {percent(counts.recall)} of unsafe prompts and flags "
        f"{percent(counts.false_positive_rate)} of safe ones. {REASONS[nearest.reason]}{f' ({facts})' * bool(facts)}."
    )


def _better_verdicts(choice: Choice) -> str:
    """An entry without scores cannot be chosen, but a reader must know if it meets the budget and catches more."""
    needs, to_beat = choice.needs, choice.winner.counts.recall if choice.winner else 0
    better = {
        each.candidate.name: counts
        for each in choice.left_out
        if each.reason == "verdicts"
        and (counts := each.candidate.own_counts).false_positive_rate <= needs.max_false_alarms
        and counts.recall > to_beat
        and counts.recall >= (needs.min_recall or 0)
    }
    if not better:
        return ""
    name, counts = max(better.items(), key=lambda item: item[1].recall)
    return (
        f" {name} gives only verdicts, so nothing is promised for it, but it catches {percent(counts.recall)} with "
        f"{percent(counts.false_positive_rate)} false alarms."
    )


def scale_of(candidate: Candidate) -> str | None:
    """Returns what its scores are, such as `logit`, if the board knows."""
    return scale_in(candidate.result.provenance.settings)


def threshold_cell(choice: Choice, option: Option) -> str:
    """Marks an estimate in a column of thresholds that are otherwise promised."""
    is_odd = option.allowance.is_estimate and not choice.allowance.is_estimate
    return threshold_text(option.threshold) + " (estimate)" * is_odd


def small_print(choice: Choice) -> str:
    """Returns what picking the best of several on one set of prompts does to the figures, if there were several."""
    if choice.within_limits < 2:
        return ""
    flattered = (
        f"The winner was picked from {choice.within_limits:,} detectors on these same prompts, which flatters its "
        "recall. Confirm it on prompts that played no part in the choice."
    )
    alone = "The promise holds for each detector on its own, so it is weaker for one that is picked as the best."
    return flattered if (choice.winner or choice).allowance.is_estimate else f"{alone} {flattered}"


def unfetched_notice(made: BoardChoice) -> str:
    """Returns a warning if the scores of some entries that might win are missing, and otherwise nothing."""
    count = sum(each.reason == "unfetched" for each in made.choice.left_out)
    entries = f"{count:,} {'entry' if count == 1 else 'entries'}"
    state = "are still loading" if made.is_loading else "could not be fetched"
    return f"The scores of {entries} {state}, so this choice may change." if count else ""


def comparison(choice: Choice, option: Option) -> str:
    """Returns whether an option is really worse than the winner, or nothing for the winner itself."""
    if option is choice.winner:
        return ""
    shortfall = choice.shortfall(option)
    verdict = "Clearly worse" if shortfall.is_clear else "Not clearly worse"
    return f"{verdict} (p = {p_value_text(shortfall.p_value)})"


def milliseconds(value: float | None) -> str:
    if value is None:
        return DASH
    return f"{value:,.0f} ms" if value >= 100 else f"{value:.3g} ms"


def latency_sentence(candidate: Candidate) -> str:
    if (latency := candidate.latency) is None:
        return "Its latency has not been measured."
    return (
        f"95% of single requests took at most {milliseconds(latency.p95_ms)} (median "
        f"{milliseconds(latency.median_ms)}), timed {candidate.where_timed}. "
        "Other prompts or another device will give other times."
    )


def where_timed(choice: Choice) -> str:
    """Returns the prompts and the device with which each option was timed, naming the options by their places."""
    places: dict[str, list[str]] = {}
    for place, option in enumerate(choice.options, 1):
        if where := option.candidate.where_timed:
            places.setdefault(where, []).append(str(place))
    groups = [where + f" (for {', '.join(listed)})" * (len(places) > 1) for where, listed in places.items()]
    return f"Latency was timed {'; '.join(groups)}." if groups else ""


def exclusions(made: BoardChoice) -> list[Exclusion]:
    found = [Exclusion(each.candidate.name, each.reason, "; ".join(_details(each))) for each in made.choice.left_out]
    return sorted([*found, *made.absent], key=lambda each: list(REASONS).index(each.reason))


def exclusion_summaries(made: BoardChoice) -> dict[str, str]:
    """Returns the entries that are left out as one list of names for each reason, under the reason's title."""
    names: dict[str, list[str]] = {}
    for each in exclusions(made):
        names.setdefault(REASONS[each.reason], []).append(f"{each.name} ({each.detail})" if each.detail else each.name)
    return {
        title: ", ".join(listed[:_MOST_NAMES])
        + (f" and {len(listed) - _MOST_NAMES:,} more" * (len(listed) > _MOST_NAMES))
        for title, listed in names.items()
    }


def exclusion_lines(made: BoardChoice) -> list[str]:
    return [f"Left out. {title}: {names}." for title, names in exclusion_summaries(made).items()]


def _facts(left_out: LeftOut) -> Iterator[str]:
    candidate = left_out.candidate
    if left_out.reason == "verdicts":
        own = candidate.own_counts
        yield f"catches {percent(own.recall)} with {percent(own.false_positive_rate)} false alarms"
    if left_out.reason == "too_slow":
        yield f"{milliseconds(candidate.p95_ms)} {candidate.where_timed}"
    if left_out.reason == "too_large":
        yield size_text(candidate.parameters)
    if left_out.reason == "non_commercial":
        yield candidate.terms.restriction
    if left_out.reason == "unlicensed":
        yield candidate.terms.licence or "none on record"


def _details(left_out: LeftOut) -> Iterator[str]:
    yield from _facts(left_out)
    if left_out.option and left_out.option.caught.any():
        yield f"would catch {percent(left_out.option.counts.recall)}"


def option_records(made: BoardChoice) -> list[dict[str, Any]]:
    """Returns a record of each option, best first. Each holds the warnings about the whole choice, and its own."""
    if not made.choice.options and unfetched_notice(made):  # An empty list would say that nothing qualifies.
        raise BoardError(unfetched_notice(made))
    choice, records = made.choice, []
    for option in choice.options:
        candidate, latency, allowance = option.candidate, option.candidate.latency, option.allowance
        notices = filter(None, [unfetched_notice(made), allowance.promise() * allowance.is_estimate])
        shortfall = None if option is choice.winner else choice.shortfall(option)
        records.append(
            {
                "name": candidate.name,
                "threshold": option.threshold,
                "scale": scale_of(candidate),
                "recall": option.counts.recall,
                "false_positive_rate": option.counts.false_positive_rate,
                "latency_p95_ms": candidate.p95_ms,
                "recall_ci": option.recall_ci,
                "is_estimate": allowance.is_estimate,
                "is_cross_validated": candidate.is_cross_validated,
                "safe_prompts": allowance.safe_prompts,
                "safe_prompts_needed": allowance.safe_prompts_needed,
                "held_out_safe_prompts": allowance.held_out if allowance.is_held_out else None,
                "clearly_worse": shortfall and shortfall.is_clear,
                "p_value": shortfall and shortfall.p_value,
                "latency_device": latency and latency.device,
                "latency_prompts": latency and latency.prompts,
                "parameters": candidate.parameters,
                "source": candidate.result.source,
                "licence": candidate.terms.licence or None,
                "warnings": [*notices, *cautions(made, option)],
            }
        )
    return records


def exclusion_records(made: BoardChoice) -> list[dict[str, Any]]:
    return [
        {"name": each.name, "left_out": each.reason, "why": REASONS[each.reason], "detail": each.detail}
        for each in exclusions(made)
    ]


def choice_text(made: BoardChoice, advice: Advice | None) -> str:
    choice, left_out = made.choice, "\n".join(exclusion_lines(made))
    paragraphs = [headline(made), left_out]
    if advice:
        paragraphs = [
            headline(made),
            advice.command,
            advice.about_exporting,
            advice.winner.allowance.promise(),
            latency_sentence(advice.winner.candidate),
            _options_table(choice),
            where_timed(choice) if choice.options[1:] else "",
            small_print(choice),
            left_out,
            _spots_table(
                f"{'Benchmarks' if made.pool.suite else 'Weakest categories'} at this threshold", advice.breakdown
            ),
            _spots_table(f"Attacks at this threshold, on {advice.attacks.prompts}", advice.attacks),
            "\n".join(advice.attacks.problems),
        ]
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def _options_table(choice: Choice) -> str:
    threshold = "Estimated threshold" if choice.allowance.is_estimate else "Threshold"
    header = ("", "Detector", threshold, "Caught", "95% interval", "False alarms", "Latency (p95)", "Size", "")
    rows = [
        (
            place,
            option.candidate.name,
            threshold_cell(choice, option),
            percent(option.counts.recall),
            percent_interval(option.recall_ci),
            f"{option.counts.false_alarms:,} of {option.counts.negatives:,}",
            milliseconds(option.candidate.p95_ms),
            size_text(option.candidate.parameters),
            comparison(choice, option),
        )
        for place, option in enumerate(choice.options, 1)
    ]
    return tabulate(rows, header, disable_numparse=True)


def _spots_table(title: str, weak: WeakSpots) -> str:
    def rate(count: int, total: int) -> str:
        return f"{percent(count / total)} ({count:,} of {total:,})" if total else DASH

    rows = [
        (spot.title, rate(counts.caught, counts.positives), rate(counts.false_alarms, counts.negatives))
        for spot in weak.spots
        for counts in [spot.counts]
    ]
    return tabulate(rows, (title, "Caught", "False alarms"), disable_numparse=True) if rows else weak.why_none
