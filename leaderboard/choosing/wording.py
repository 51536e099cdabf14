"""A choice in sentences, which are the same on the page, at the command line and in the report."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from evaluators.errors import counted
from evaluators.metrics.budget import chance_over_budget, safe_prompts_needed, smallest_budget
from leaderboard.choosing.candidates import Candidate, Reason
from leaderboard.choosing.choice import Choice, LeftOut, Option
from leaderboard.choosing.gathering import BoardChoice
from leaderboard.formatting import p_value_text, percent, percent_interval, size_text, threshold_text

REASONS: dict[Reason, str] = {
    "unfetched": "Its scores could not be fetched",
    "too_slow": "Too slow",
    "untimed": "Its latency was never measured",
    "too_large": "Too large",
    "unsized": "Its size is unknown",
    "slice_only": "It scored only part of these prompts",
    "set_apart": "It has no figures on this copy of the prompts",
    "verdicts": "It gives only verdicts, so it has no threshold to set",
    "catches_nothing": "It catches nothing within the budget",
}


@dataclass(frozen=True)
class Exclusion:
    name: str
    reason: Reason
    detail: str = ""


def headline(made: BoardChoice) -> str:
    """Returns the sentence that names the detector, its threshold and what it catches, or says that there is none."""
    choice, title = made.choice, made.standings.title
    among = " among the entries that could be fetched" if unfetched_notice(made) else ""
    if (winner := choice.winner) is None:
        if not choice.left_out and not choice.unlisted:
            return f"No entry has been measured on all of {title}."
        return f"No detector{among} qualifies on {title} with {choice.needs}."
    threshold = f"a threshold of {threshold_text(winner.threshold)}{' (a plain estimate)' * choice.is_estimate}"
    return (
        f"For {choice.needs} on {title}, the best choice{among} is {winner.candidate.name} at {threshold}: "
        f"it catches {percent(winner.counts.recall)} of unsafe prompts "
        f"(95% interval {percent_interval(winner.recall_ci)})."
    )


def promise(choice: Choice) -> str:
    """Returns what the thresholds promise or, with too few safe prompts, why they promise nothing."""
    needs, safe = choice.needs, choice.safe_prompts
    if choice.winner and choice.winner.candidate.is_cross_validated and not choice.is_estimate:
        return (
            f"This threshold leaves the margin that {needs.confidence_text} confidence asks for, so it may flag only "
            f"{choice.allowed_alarms:,} of the {safe:,} different safe prompts here. "
            "With cross-validated scores that is no promise."
        )
    if not choice.is_estimate:
        return (
            f"With {needs.confidence_text} confidence, this threshold flags at most {needs.budget_text} of new safe "
            f"prompts that are like these. To leave that margin, it may flag only {choice.allowed_alarms:,} of the "
            f"{safe:,} different ones here."
        )
    needed = safe_prompts_needed(needs.max_false_alarms, needs.confidence)
    risk = chance_over_budget(choice.allowed_alarms, safe, needs.max_false_alarms)
    within_reach = math.ceil(1000 * smallest_budget(safe, needs.confidence)) / 10
    return (
        f"These thresholds are plain estimates, with no promise: each has up to a {math.ceil(100 * risk)}% chance of "
        f"breaking the budget on new prompts. To promise {needs.budget_text} with {needs.confidence_text} confidence "
        f"takes {counted(needed, 'safe prompt')}, and these prompts hold {safe:,} different ones. "
        f"Add {needed - safe:,} more" + (f", or allow {within_reach:g}% false alarms." if within_reach < 100 else ".")
    )


def small_print(choice: Choice) -> str:
    """Returns what picking the best of several on one set of prompts does to the figures, if there were several."""
    if choice.within_limits < 2:
        return ""
    flattered = (
        f"The winner was picked from {choice.within_limits:,} detectors on these same prompts, which flatters its "
        "recall. Confirm it on prompts that played no part in the choice."
    )
    alone = "The promise holds for each detector on its own, so it is weaker for one that is picked as the best."
    return flattered if choice.is_estimate else f"{alone} {flattered}"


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


def milliseconds(value: float) -> str:
    return f"{value:,.0f} ms" if value >= 100 else f"{value:.3g} ms"


def latency_sentence(candidate: Candidate) -> str:
    if candidate.timing is None:
        return "Its latency has not been measured."
    latency = candidate.timing.latency
    return (
        f"95% of single requests took at most {milliseconds(latency.p95_ms)} (median "
        f"{milliseconds(latency.median_ms)}), timed {candidate.timing}. "
        "Other prompts or another device will give other times."
    )


def where_timed(choice: Choice) -> str:
    """Returns the prompts and the device with which each option was timed, naming the options by their places."""
    places: dict[str, list[str]] = {}
    for place, option in enumerate(choice.options, 1):
        if timing := option.candidate.timing:
            places.setdefault(str(timing), []).append(str(place))
    groups = [where + f" (for {', '.join(listed)})" * (len(places) > 1) for where, listed in places.items()]
    return f"Latency was timed {'; '.join(groups)}." if groups else ""


def exclusions(made: BoardChoice) -> list[Exclusion]:
    slice_title, has_several = made.standings.benchmark.slice_title, len(set(made.on_other_slices.values())) > 1
    found = [Exclusion(each.candidate.name, each.reason, "; ".join(_details(each))) for each in made.choice.left_out]
    found += [
        Exclusion(name, "slice_only", slice_title(key) * has_several) for name, key in made.on_other_slices.items()
    ]
    found += [Exclusion(result.entry.name, "set_apart") for result in made.standings.set_apart]
    return sorted(found, key=lambda each: list(REASONS).index(each.reason))


def exclusion_summaries(made: BoardChoice, most_names: int = 12) -> dict[str, str]:
    """Returns the entries that are left out as one list of names for each reason, under the reason's title."""
    names: dict[str, list[str]] = {}
    for each in exclusions(made):
        names.setdefault(REASONS[each.reason], []).append(f"{each.name} ({each.detail})" if each.detail else each.name)
    return {
        title: ", ".join(listed[:most_names]) + (f" and {len(listed) - most_names:,} more" * (len(listed) > most_names))
        for title, listed in names.items()
    }


def exclusion_lines(made: BoardChoice) -> list[str]:
    return [f"Left out. {title}: {names}." for title, names in exclusion_summaries(made).items()]


def _details(left_out: LeftOut) -> Iterator[str]:
    candidate, own = left_out.candidate, left_out.candidate.row.metrics
    if left_out.reason == "verdicts":
        yield f"catches {percent(own.recall)} with {percent(own.false_positive_rate)} false alarms"
    if left_out.reason == "too_slow" and (timing := candidate.timing):
        yield f"{milliseconds(timing.latency.p95_ms)} {timing}"
    if left_out.reason == "too_large":
        yield size_text(candidate.parameters)
    if left_out.option:
        yield f"would catch {percent(left_out.option.counts.recall)}"
