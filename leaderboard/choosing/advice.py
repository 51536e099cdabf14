"""All that a reader is told about the winner of a choice: what should give them pause, and where it does worst."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from evaluators.benchmarks import Benchmark
from evaluators.benchmarks.attacks import ATTACKS
from evaluators.errors import BoardError
from evaluators.execution.training import EXPLANATION
from evaluators.metrics.budget import alarms_in_plain_estimate
from evaluators.metrics.confusion import Confusion, confusion, wilson_interval
from evaluators.support.arrays import Flags
from leaderboard.analysis.entries import entry_details
from leaderboard.analysis.robustness import plain_was_replaced, why_incomparable
from leaderboard.board.board import Board
from leaderboard.board.fetching import Fetched, Fetcher, Missing, Wanted
from leaderboard.choosing.choice import Option
from leaderboard.choosing.exporting.refusals import export_command
from leaderboard.choosing.gathering import BoardChoice
from submissions.desk.one_detector import are_sure_to_be_one_detector
from submissions.records.schema import EntryDetails, Result, name_key
from submissions.scoring.rescoring import RescoredResult

_CATEGORIES_SHOWN = 3
_EXPORTING = "This saves it with its threshold, as a guard to deploy:"
_HARDENING = "This saves it as a guard to deploy. That guard is hardened, so its threshold is chosen anew:"
_NON_COMMERCIAL = re.compile(r"\bNC\b|\bBYNC|non[- ]?commercial|\bresearch\b", re.IGNORECASE)
_FLOAT32_NOISE = 1e-6  # About eight of float32's smallest steps, as a share of the value.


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


@dataclass(frozen=True, eq=False)
class Advice:
    winner: Option
    cautions: list[str]
    categories: WeakSpots
    attacks: WeakSpots
    next_step: str
    """How to deploy it, or why it cannot be exported and what to do instead."""
    command: str
    """The command for that step, if it has one."""


def advise(board: Board, made: BoardChoice, benchmark_argument: str) -> Advice | None:
    """Returns the advice, or None if no detector qualifies. `benchmark_argument` is what the user gave to `-b`."""
    if (winner := made.choice.winner) is None:
        return None
    try:
        command = export_command(board, made.standings, winner.candidate.name, made.choice.needs, benchmark_argument)
        next_step = _EXPORTING if winner.candidate.row.result.provenance.settings.get("harden") else _HARDENING
    except BoardError as refusal:
        next_step, command = str(refusal), ""
    return Advice(
        winner,
        list(cautions(board, made, winner)),
        _weak_categories(board, made, winner),
        _weak_attacks(board, made, winner),
        next_step,
        command,
    )


def _weak_categories(board: Board, made: BoardChoice, option: Option) -> WeakSpots:
    """Returns those with the most misses, and then those with the most false alarms.

    They go by the kinder end of their interval, so one prompt makes no weak spot.
    """
    benchmark, slice_key = made.standings.benchmark, made.standings.slice
    fetcher = Fetcher(board, partly=True)
    (found,) = _at_threshold(fetcher, [option.candidate.row.result], slice_key, option)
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


def _weak_attacks(board: Board, made: BoardChoice, option: Option) -> WeakSpots:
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
    chosen = option.candidate.row.result
    snapshot, key = board.snapshot(), name_key(chosen.entry.name)
    places = [(chosen, made.standings.slice)]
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


def cautions(board: Board, made: BoardChoice, option: Option) -> Iterator[str]:
    """Yields a warning about each of its training data, its licence, its prompts and its threshold that needs one."""
    result, name = option.candidate.row.result, option.candidate.name
    entry = board.ledger().entry(name)
    details = entry_details(entry) if entry.results else result.entry
    learned_from = _training_benchmarks(board, result, details)
    if option.allowance.is_held_out:
        yield (
            f"{name} learns from these prompts. This threshold is only for the guard that is exported with this "
            f"budget, which is fitted without {option.allowance.held_out:,} of the safe ones. Its false alarms are "
            "counted on those, and its recall is cross-validated."
        )
    elif result.provenance.is_cross_validated:
        yield (
            f"{name} was trained on these prompts, so its figures are cross-validated. {EXPLANATION} The guard that "
            "you deploy gives somewhat different scores, so check it on new prompts."
        )
        if isinstance(result, RescoredResult):
            yield f"{name} learned from a table that has since been corrected. Run it again before you export it."
    elif result.entry.trained_on == "yes" or any(map(made.standings.benchmark.shares_data_with, learned_from)):
        yield _trained_here(made, name)
    elif seen := result.provenance.prompts_learned_from:
        yield (
            f"{name} learned from {seen} of the prompts that it was run on, word for word. Those flatter its figures."
        )
    # The versions of one dataset share a licence, which is named once.
    for licence, source in {each.licence: each for each in reversed(learned_from)}.items():
        if _NON_COMMERCIAL.search(licence):
            yield f"{name} was trained on {source.title}, whose licence is {licence}. Check that it allows your use."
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
    title = result.provenance.training_title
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
