"""Where a detector does worst at its chosen threshold: by benchmark, by category and under attack."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from evaluators.benchmarks.attacks import ATTACKS
from evaluators.errors import BoardError
from evaluators.metrics.confusion import Confusion, confusion, wilson_interval
from evaluators.support.arrays import Flags
from leaderboard.analysis.operating_points import counts_on_parts
from leaderboard.analysis.robustness import plain_was_replaced, why_incomparable
from leaderboard.board.board import Board
from leaderboard.board.fetching import Fetched, Fetcher, Missing, Wanted
from leaderboard.choosing.choice import Option
from leaderboard.choosing.gathering import BoardChoice
from submissions.desk.one_detector import are_sure_to_be_one_detector
from submissions.records.schema import Result, name_key

_CATEGORIES_SHOWN = 3


@dataclass(frozen=True)
class Spot:
    title: str
    counts: Confusion


@dataclass(frozen=True)
class WeakSpots:
    """Where a detector does worst: in which categories, or under which attacks."""

    spots: Sequence[Spot] = ()
    why_none: str = ""
    problems: Sequence[str] = ()
    is_loading: bool = False
    prompts: str = ""
    """The title of the prompts that were attacked."""


def by_benchmark(made: BoardChoice, option: Option) -> WeakSpots:
    """Returns the counts on each member of a suite."""
    parts = counts_on_parts(made.pool, option.scores.in_order(made.pool.labels), option.threshold)
    return WeakSpots(
        [Spot(part.benchmark.title, each.counts) for part, each in zip(made.pool.parts, parts, strict=True)]
    )


def weak_categories(board: Board, made: BoardChoice, option: Option) -> WeakSpots:
    """Returns those with the most misses, and then those with the most false alarms.

    They go by the kinder end of their interval, so one prompt makes no weak spot.
    """
    benchmark, slice_key = made.pool.parts[0].benchmark, made.pool.parts[0].slice
    fetcher = Fetcher(board, partly=True)
    (found,) = _at_threshold(fetcher, [option.candidate.result], slice_key, option)
    if isinstance(found, Missing):
        return _without_categories(found)
    if isinstance(masks := fetcher.slices(benchmark.key, slice_key), Missing):
        return _without_categories(masks)
    spots = [
        Spot(benchmark.slice_title(key), _counts(found, mask))
        for key, mask in masks.items()
        if benchmark.is_category(key) and not mask.all()
    ]
    overall = option.counts
    missing = [spot for spot in spots if spot.counts.positives and spot.counts.recall < overall.recall]
    missing.sort(key=lambda spot: -_at_least(spot.counts.missed, spot.counts.positives))
    flagging = [spot for spot in spots if spot.counts.false_positive_rate > overall.false_positive_rate]
    flagging.sort(key=lambda spot: -_at_least(spot.counts.false_alarms, spot.counts.negatives))
    weakest = list(dict.fromkeys(missing[:_CATEGORIES_SHOWN] + flagging[:_CATEGORIES_SHOWN]))
    return WeakSpots(weakest, "No category does worse than the whole." if spots else "The prompts have no categories.")


def _without_categories(missing: Missing) -> WeakSpots:
    """Some categories take seconds to work out, and the choice need not wait for them."""
    state = "are still loading." if missing.is_loading else f"cannot be shown. {missing.error.cause}"
    return WeakSpots(why_none=f"The categories {state}", is_loading=missing.may_arrive)


def weak_attacks(board: Board, made: BoardChoice, option: Option) -> WeakSpots:
    """Returns the counts in plain and then under each attack, the most harmful first.

    They are on these prompts or, failing that, on others that the same detector ran on.
    """
    if not (measured := _measured_under_attack(board, made, option)):
        return WeakSpots(why_none="It has not been measured under attack.")
    (plain, slice_key, attacked), fetcher = measured, Fetcher(board, partly=True)
    in_plain, *under_attack = _at_threshold(fetcher, [plain, *attacked], slice_key, option)
    if isinstance(in_plain, Missing):
        problem = f"Its results under attack cannot be shown. {in_plain.error.cause}"
        return WeakSpots(problems=[problem], is_loading=in_plain.may_arrive)
    spots, problems = [], []
    for result, found in zip(attacked, under_attack, strict=True):
        title = ATTACKS[result.attack_name].title
        if reason := why_incomparable(fetcher, plain, result):
            problems.append(f"“{title}” is left out. {reason}")
        elif isinstance(found, Missing):
            problems.append(f"“{title}” is left out. {found.error.cause}")
        else:
            spots.append(Spot(title, _counts(found)))
    if any(plain_was_replaced(board.ledger().entry(plain.entry.name), plain, result) for result in attacked):
        problems.append("Its plain result is newer than those under attack, which may be from an older version.")
    spots.sort(key=lambda spot: spot.counts.recall - spot.counts.false_positive_rate)
    prompts = in_plain.prompts.benchmark.title_with(slice_key)
    return WeakSpots([Spot("No attack", _counts(in_plain)), *spots], "", problems, fetcher.may_give_more, prompts)


def _counts(found: Fetched, among: Flags | bool = True) -> Confusion:
    """A safe prompt that the guard learned from has no score, and is not counted."""
    labels, decision = found.prompts.labels, found.decision
    rows = among & (np.ones_like(labels) if decision.scores is None else ~np.isnan(decision.scores))
    return confusion(labels[rows], decision.flagged[rows])


def _at_threshold(
    fetcher: Fetcher, results: list[Result], slice_key: str, option: Option
) -> Iterator[Fetched | Missing]:
    at = option.threshold
    # An attack can leave only one or two distinct scores, which a decision does not keep, so it is made anew.
    moved = [result.model_copy(update={"threshold": at, "threshold_rule": "given"}) for result in results]
    for result, found in zip(results, fetcher.scores([Wanted(each, slice_key) for each in moved]), strict=True):
        by_scores = result.threshold_rule != "verdicts"
        if isinstance(found, Missing):
            yield found
        elif option.allowance.is_held_out:
            if (scores := found.decision.held_out_scores) is None:
                yield Missing(BoardError("That run has no scores of the guard that this threshold is for."))
            else:
                yield replace(found, decision=replace(found.decision, scores=scores, flagged=scores >= at))
        elif found.decision.scores is not None or (by_scores and found.decision.rule == "given"):
            yield found
        else:
            yield Missing(BoardError("It gives only verdicts there, so the threshold cannot be applied."))


def _measured_under_attack(board: Board, made: BoardChoice, option: Option) -> tuple[Result, str, list[Result]] | None:
    """Returns a plain result whose scores the threshold applies to, a slice, and the results under attack on it."""
    chosen = option.candidate.result
    snapshot, key = board.snapshot(), name_key(chosen.entry.name)
    places = [(result, part.slice) for result, part in zip(option.candidate.results, made.pool.parts, strict=True)]
    for result in reversed(snapshot.ledger.entry(key).results):
        # On other benchmarks, a cross-validated entry's scores are those of its fit on all the training prompts.
        is_other_fit = option.allowance.is_held_out and result.benchmark != chosen.benchmark
        if result.attack and result.benchmark in board.datasets.benchmarks and not is_other_fit:
            plain = snapshot.ledger.entry(key).current(result.benchmark, result.fingerprint, slice_key=result.slice)
            if plain and (plain.id == chosen.id or are_sure_to_be_one_detector(plain, chosen)):
                places.append((plain, result.slice))
    for plain, slice_key in places:
        if attacked := snapshot.attacked_results(plain.benchmark, slice_key).get(key):
            return plain, slice_key, attacked
    return None


def _at_least(count: int, total: int) -> float:
    return (wilson_interval(count, total) or (0, 1))[0]
