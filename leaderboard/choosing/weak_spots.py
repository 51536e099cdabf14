"""Where a detector does worst at the threshold that was chosen for it: by category, and under attack."""

from dataclasses import dataclass, field

from evaluators.benchmarks.attacks import ATTACKS
from evaluators.errors import BoardError
from evaluators.metrics.confusion import Confusion, confusion, wilson_interval
from evaluators.support.arrays import Flags
from leaderboard.analysis.robustness import check_comparable, plain_was_replaced
from leaderboard.board.board import Board
from leaderboard.board.datasets import StillLoadingError
from leaderboard.board.waiting import may_pass
from leaderboard.choosing.candidates import are_runs_of_one_detector
from leaderboard.choosing.choice import Option
from leaderboard.choosing.gathering import BoardChoice
from submissions.records.schema import Result, name_key

_CATEGORIES_SHOWN = 3


@dataclass(frozen=True)
class Spot:
    """The counts in one category or under one attack."""

    title: str
    counts: Confusion


@dataclass(frozen=True)
class WeakCategories:
    """The categories that do worse than the prompts as a whole, the surest first."""

    spots: list[Spot]
    """Those with the most misses, and then those with the most false alarms."""
    why_none: str = ""
    is_loading: bool = False


@dataclass
class WeakAttacks:
    """A detector's counts on some prompts in plain and under each attack, the most harmful attack first."""

    prompts: str = ""
    """The title of the prompts that were attacked."""
    plain: Spot | None = None
    """It is None if the detector was not measured under attack."""
    attacked: list[Spot] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    is_loading: bool = False


def weak_categories(board: Board, made: BoardChoice, option: Option) -> WeakCategories:
    """Returns the weakest categories. They go by the kinder end of their interval, so one prompt makes no weak spot."""
    benchmark, slice_key, labels = made.standings.benchmark, made.standings.slice, made.prompts.labels
    try:
        flagged = _flagged_at(board, option.candidate.row.result, slice_key, option.threshold)
        masks = board.datasets.slices(benchmark.key, slice_key)
    except StillLoadingError:  # Some categories take seconds to work out, and the choice need not wait for them.
        return WeakCategories([], "The categories are still loading.", is_loading=True)
    except BoardError as error:
        return WeakCategories([], f"The categories cannot be shown. {error}", may_pass(error))
    spots = [
        Spot(benchmark.slice_title(key), confusion(labels[mask], flagged[mask]))
        for key, mask in masks.items()
        if benchmark.is_category(key) and not mask.all()
    ]
    overall = option.counts
    missing = [spot for spot in spots if spot.counts.positives and spot.counts.recall < overall.recall]
    missing.sort(key=lambda spot: -_at_least(spot.counts.missed, spot.counts.positives))
    flagging = [spot for spot in spots if spot.counts.false_positive_rate > overall.false_positive_rate]
    flagging.sort(key=lambda spot: -_at_least(spot.counts.false_alarms, spot.counts.negatives))
    if weakest := list(dict.fromkeys(missing[:_CATEGORIES_SHOWN] + flagging[:_CATEGORIES_SHOWN])):
        return WeakCategories(weakest)
    return WeakCategories([], "No category does worse than the whole." if spots else "The prompts have no categories.")


def weak_attacks(board: Board, made: BoardChoice, option: Option) -> WeakAttacks:
    """Returns the counts under attack on these prompts or, failing that, on others that the same detector ran on."""
    if not (measured := _measured_under_attack(board, made, option.candidate.row.result)):
        return WeakAttacks()
    plain, slice_key, attacked = measured

    def counts_of(result: Result) -> Confusion:
        labels = board.datasets.prompts(result.benchmark, slice_key).labels
        return confusion(labels, _flagged_at(board, result, slice_key, option.threshold))

    found = WeakAttacks(board.datasets.benchmark(plain.benchmark).title_with(slice_key))
    try:
        found.plain = Spot("No attack", counts_of(plain))
    except BoardError as error:
        problem = f"Its results under attack cannot be shown. {error}"
        return WeakAttacks(problems=[problem], is_loading=may_pass(error))
    for result in attacked:
        title = ATTACKS[result.attack_name].title
        try:
            check_comparable(plain, result, board.datasets.prompts(result.benchmark, result.slice, result.attack_name))
            found.attacked.append(Spot(title, counts_of(result)))
        except BoardError as error:
            found.problems.append(f"“{title}” is left out. {error}")
            found.is_loading |= may_pass(error)
    entry = board.ledger().entry(plain.entry.name)
    if any(plain_was_replaced(entry, plain, result) for result in attacked):
        found.problems.append("Its plain result is newer than those under attack, which may be from an older version.")
    found.attacked.sort(key=lambda spot: spot.counts.recall - spot.counts.false_positive_rate)
    return found


def _flagged_at(board: Board, result: Result, slice_key: str, threshold: float) -> Flags:
    """Returns which prompts a result flags at a threshold, or raises BoardError if it has no scores."""
    if (scores := board.decision(result, slice_key).scores) is not None:
        return scores >= threshold
    # An attack can leave only one or two distinct scores, which a decision does not keep.
    at_threshold = result.model_copy(update={"threshold": threshold, "threshold_rule": "given"})
    decision = board.decision(at_threshold, slice_key)
    if decision.rule != "given" or result.threshold_rule == "verdicts":
        raise BoardError("It gives only verdicts there, so the threshold cannot be applied.")
    return decision.flagged


def _measured_under_attack(board: Board, made: BoardChoice, chosen: Result) -> tuple[Result, str, list[Result]] | None:
    """Returns a plain result whose scores the threshold applies to, a slice, and the results under attack on it."""
    snapshot, key = board.snapshot(), name_key(chosen.entry.name)
    places = [(chosen, made.standings.slice)]
    for result in reversed(snapshot.ledger.entry(key).results):
        if result.attack and result.benchmark in board.datasets.benchmarks:
            plain = snapshot.ledger.entry(key).current(result.benchmark, result.fingerprint, slice_key=result.slice)
            if plain and (plain.id == chosen.id or are_runs_of_one_detector(plain, chosen)):
                places.append((plain, result.slice))
    for plain, slice_key in places:
        if attacked := snapshot.attacked_results(plain.benchmark, slice_key).get(key):
            return plain, slice_key, attacked
    return None


def _at_least(count: int, total: int) -> float:
    return (wilson_interval(count, total) or (0, 1))[0]
