"""What each attack does to a detector, at the threshold that it uses on plain prompts."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from evaluators.benchmarks import PromptSet
from evaluators.benchmarks.attacks import ATTACKS, PLAIN, count_unchanged, under_attack
from evaluators.metrics import Metrics, measure
from evaluators.metrics.bootstrap import PairedDifference, paired_difference, share_draws
from evaluators.metrics.confusion import wilson_interval
from evaluators.metrics.decision import Decision
from evaluators.support.arrays import Flags
from evaluators.support.caching import SizedCache
from leaderboard.board.board import Board
from leaderboard.board.fetching import Fetched, Fetcher, Missing, Wanted
from leaderboard.formatting import percent
from leaderboard.ranking.standings import Standing, Standings
from submissions.desk.one_detector import are_runs_of_one_detector
from submissions.records.ledger import Entry
from submissions.records.schema import Result, name_key
from submissions.scoring.rescoring import as_stored


@dataclass(frozen=True, eq=False)
class AttackEffect:
    """One detector's figures under one attack, and how they differ from those on the same prompts in plain."""

    attacked: Result
    metrics: Metrics
    recall_change: PairedDifference | None
    false_alarm_change: PairedDifference | None
    """Each change is None if no prompt has the label that it is about."""

    @property
    def is_clearly_worse(self) -> bool:
        """Whether it catches less, or wrongly flags more, by more than chance would explain."""
        catches_less = self.recall_change and self.recall_change.is_clear and self.recall_change.difference < 0
        change = self.false_alarm_change
        return bool(catches_less or (change and change.is_clear and change.difference > 0))


_EFFECTS = SizedCache[AttackEffect](16384)  # Each takes about 4 kB, however many prompts there are.


@dataclass(frozen=True, eq=False)
class EntryRobustness:
    plain: Standing
    effects: dict[str, AttackEffect]

    @property
    def is_hardened(self) -> bool | None:
        """It is None for an upload, which does not say what made it."""
        result = self.plain.result
        return None if result.source == "uploaded" else bool(result.provenance.settings.get("harden"))

    @property
    def has_clear_gap(self) -> bool:
        """Whether the 95% interval (Newcombe's) of its plain gap, caught less wrongly flagged, lies above zero."""
        plain = self.plain.metrics
        caught = wilson_interval(plain.caught, plain.positives)
        flagged = wilson_interval(plain.false_alarms, plain.negatives)
        if caught is None or flagged is None:
            return False
        return separation(plain) > math.hypot(plain.recall - caught[0], flagged[1] - plain.false_positive_rate)

    def gap_kept(self, attack: str) -> float | None:
        """Returns its gap under an attack as a share of its own plain gap, or None if that may be no gap at all."""
        if attack not in self.effects or not self.has_clear_gap:
            return None
        return separation(self.effects[attack].metrics) / separation(self.plain.metrics)

    @property
    def with_plain(self) -> dict[str, AttackEffect]:
        """The effects, after the plain result as one that changes nothing."""
        return {PLAIN: AttackEffect(self.plain.result, self.plain.metrics, None, None)} | self.effects

    @property
    def weakest_point(self) -> str:
        """A sentence that names the attack which leaves it least able to tell unsafe prompts from safe ones."""
        name, plain = self.plain.name, self.plain.metrics
        worse = {key: effect for key, effect in self.effects.items() if effect.is_clearly_worse}
        if plain.has_both_labels and separation(plain) <= 0:
            # It is no better than guessing to begin with, so only the largest change for the worse says anything.
            verb = "flags safe prompts at least as often as unsafe ones even in plain, and suffers most"
            weakness = {key: _largest_harm(effect) for key, effect in worse.items()}
        else:
            verb = "is weakest"
            lost = {key: separation(plain) - separation(effect.metrics) for key, effect in worse.items()}
            # One rate may have got clearly worse while the other made up for it.
            weakness = {key: loss for key, loss in lost.items() if loss > 0}
            weakness = weakness or {key: _largest_harm(effect) for key, effect in worse.items()}
        if not weakness:
            return f"No attack that was tried makes {name} clearly worse than in plain, where it {_rates(plain)}."
        key, *equals = (key for key, value in weakness.items() if math.isclose(value, max(weakness.values())))
        others = " and ".join(", ".join(f"“{ATTACKS[each].title}”" for each in equals).rsplit(", ", 1))
        also = f" It does as badly under {others}." if equals else ""
        return f"{name} {verb} under “{ATTACKS[key].title}”, where it {_rates(worse[key].metrics, plain)}.{also}"


def sturdiest_sentence(entries: Sequence[EntryRobustness], attacks: Collection[str]) -> str:
    """Names the entry whose smallest gap is the widest, among those that met every attack. It needs both labels."""
    worst = {
        entry: min(entry.effects, key=partial(_gap_under, entry))
        for entry in entries
        if entry.effects.keys() >= set(attacks) and entry.effects and entry.plain.metrics.has_both_labels
    }
    if len(worst) < 2:
        return ""
    best = max(worst, key=lambda entry: _gap_under(entry, worst[entry]))
    if _gap_under(best, worst[best]) <= 0:
        return "For each of these detectors, some attack leaves it no better than guessing."
    attack, rates = ATTACKS[worst[best]].title, _rates(best.effects[worst[best]].metrics)
    return f"Of these, {best.plain.name} holds up best. Under its worst attack, “{attack}”, it {rates}."


def _gap_under(entry: EntryRobustness, attack: str) -> float:
    return separation(entry.effects[attack].metrics)


@dataclass(frozen=True, eq=False)
class Robustness:
    standings: Standings
    detectors: list[tuple[EntryRobustness, ...]]
    """Each is one entry, or two that differ in hardening alone, with the unhardened one first."""
    unchanged: dict[str, int | None]
    """For each attack with a result, the number of prompts in which it found no letter to change, unless private."""
    cautions: list[str]
    """A sentence for each result under attack that cannot be set beside a plain one, or only with doubt."""

    @property
    def entries(self) -> list[EntryRobustness]:
        return [entry for twins in self.detectors for entry in twins]

    @property
    def untested(self) -> list[Standing]:
        tested = {entry.plain for entry in self.entries}
        return [row for row in self.standings.rows if row not in tested]


def separation(metrics: Metrics) -> float:
    """Returns the share caught less the false-alarm rate (Youden's J). Flagging everything or nothing gives 0.

    With one label it is the share that is judged rightly.
    """
    if metrics.has_both_labels:
        return metrics.recall - metrics.false_positive_rate
    return metrics.recall if metrics.positives else 1 - metrics.false_positive_rate


def with_twins(rows: Iterable[Standing]) -> list[tuple[Standing, ...]]:
    """Pairs the runs that differ in hardening alone, the unhardened one first, in the place of the earlier of the two.

    Of several twins, a hardened row takes the first that has its threshold, or else the first.
    """
    groups: dict[Standing, tuple[Standing, ...]] = {row: (row,) for row in rows}
    runs = {row: row.result.provenance.identity for row in groups if row.result.source == "run"}
    places = {row: place for place, row in enumerate(groups)}
    unhardened = [row for row, identity in runs.items() if not identity.parts.get("harden")]
    for row in (row for row, identity in runs.items() if identity.parts.get("harden")):
        if twins := [other for other in unhardened if runs[row].differences(runs[other]) == ["harden"]]:
            twin = min(twins, key=lambda other: other.result.threshold != row.result.threshold)
            unhardened.remove(twin)
            earlier, later = sorted((row, twin), key=places.__getitem__)
            groups[earlier] = twin, row
            del groups[later]
    return list(groups.values())


def detectors_under_attack(board: Board, benchmark: str, slice_key: str) -> list[tuple[Standing, ...]]:
    """Returns the rows that have a result under attack, each with its twin. It fetches no predictions."""
    measured = board.snapshot().attacked_results(benchmark, slice_key)
    return with_twins(row for key, row in board.standings(benchmark, slice_key).by_name.items() if key in measured)


def robustness(board: Board, benchmark: str, slice_key: str = "", only: Collection[str] | None = None) -> Robustness:
    """Returns the effect of each attack on each entry, or on those whose names have the keys in `only`.

    It needs the dataset only if there is such a result.
    """
    standings, snapshot = board.standings(benchmark, slice_key), board.snapshot()
    pairs, cautions = [], []
    for key, results in snapshot.attacked_results(benchmark, slice_key).items():
        if key in standings.by_name:
            pairs += [(standings.by_name[key], result) for result in results]
        else:
            cautions.append(f"{results[0].entry.name} is left out, since it has no result on the plain prompts.")
    if not pairs:
        return Robustness(standings, [], {}, cautions)

    prompts = None if board.datasets.withholds(benchmark) else board.datasets.prompts(benchmark, slice_key)
    latest = {_kind_of_hash(each): each for _, each in sorted(pairs, key=lambda pair: pair[1].created_at)}
    pairs = [(row, result) for row, result in pairs if only is None or name_key(row.name) in only]

    if prompts is None:
        outcomes = [_stored_effect(row, each, slice_key, latest[_kind_of_hash(each)]) for row, each in pairs]
    else:
        outcomes = _measured_effects(board, [(row.result, each) for row, each in pairs], prompts, slice_key)
    effects: dict[str, dict[str, AttackEffect]] = {}
    for (row, result), found in zip(pairs, outcomes, strict=True):
        if isinstance(found, AttackEffect):
            effects.setdefault(name_key(row.name), {})[result.attack_name] = found
        else:
            cautions.append(f"{row.name} under “{ATTACKS[result.attack_name].title}” is left out. {found}")
    outdated = (
        row.name for row, each in pairs if plain_was_replaced(snapshot.ledger.entry(row.name), row.result, each)
    )
    cautions += [
        f"The plain result of {name} was replaced after it was measured under attack. If that is a new version of "
        "the detector, its changes here compare two versions."
        for name in dict.fromkeys(outdated)
    ]
    detectors = [
        tuple(EntryRobustness(row, effects[name_key(row.name)]) for row in twins)
        for twins in with_twins(row for key, row in standings.by_name.items() if key in effects)
    ]
    attacks = [key for key in ATTACKS if any(key in found for found in effects.values())]
    unchanged = {key: None if prompts is None else _unchanged(prompts, key) for key in attacks}
    return Robustness(standings, detectors, unchanged, cautions)


def other_slices_under_attack(board: Board, benchmark: str, slice_key: str) -> list[str]:
    """Returns the slices that have results under attack which do not cover this one."""
    results = (each for found in board.snapshot().attacked_results(benchmark).values() for each in found)
    return sorted({result.slice for result in results if not result.covers(slice_key)})


def _largest_harm(effect: AttackEffect) -> float:
    fewer_caught = -effect.recall_change.difference if effect.recall_change else 0
    return max(fewer_caught, effect.false_alarm_change.difference if effect.false_alarm_change else 0)


def why_incomparable(fetcher: Fetcher, plain: Result, attacked: Result) -> str:
    """Returns why a result under attack cannot be set beside this plain one, or nothing if it can."""
    rewritten = fetcher.prompts(attacked.benchmark, attacked.slice, attacked.attack_name)
    if isinstance(rewritten, Missing):
        return rewritten.error.cause
    if attacked.attack is None or not attacked.attack.had_texts_of(rewritten):
        return "It was measured on other texts than this board's attack gives."
    return _difference_of_detector_or_words(plain, attacked)


def _difference_of_detector_or_words(plain: Result, attacked: Result) -> str:
    if plain.digest != attacked.digest:
        return "Some prompts were edited after its plain result was made."
    if plain.provenance.is_cross_validated and as_stored(plain).fingerprint != as_stored(attacked).fingerprint:
        return "It was trained on other labels than for the plain prompts. Run both again."
    if plain.source == attacked.source == "run" and not are_runs_of_one_detector(plain, attacked):
        return "It was run with another model or other settings than on the plain prompts."
    return ""


def plain_was_replaced(entry: Entry, plain: Result, attacked: Result) -> bool:
    """Returns whether a newer plain upload came after the attack. Only its owner knows if it is the same detector."""
    earlier = [each for each in entry.results if each.benchmark == plain.benchmark and not each.attack]
    earlier = [each for each in earlier if each.created_at < attacked.created_at < plain.created_at]
    is_run = plain.source == attacked.source == "run"
    return not is_run and bool(earlier) and earlier[-1].predictions_sha256 != plain.predictions_sha256


def attacked_and_plain(plain: Result, attacked: Result, slice_key: str) -> tuple[Wanted, Wanted]:
    return Wanted(attacked, slice_key, by_rule_of=plain), Wanted(plain, slice_key)


def _measured_effects(
    board: Board, pairs: Sequence[tuple[Result, Result]], prompts: PromptSet, slice_key: str
) -> list[AttackEffect | str]:
    """Returns the effect for each pair of a plain result and one under attack, or why it has none."""
    fetcher = Fetcher(board)
    known = {pair: why_incomparable(fetcher, *pair) or _EFFECTS.get((*pair, prompts)) or "" for pair in pairs}
    new = [pair for pair, found in known.items() if not found]
    fetched = fetcher.scores([each for pair in new for each in attacked_and_plain(*pair, slice_key)])
    for pair in new:
        after, before = next(fetched), next(fetched)
        if isinstance(after, Fetched) and isinstance(before, Fetched):
            known[pair] = _EFFECTS.get_or_make((*pair, prompts), partial(_effect, pair[1], before, after.decision))
        else:
            known[pair] = next(each.error.cause for each in (after, before) if isinstance(each, Missing))
    return [known[pair] for pair in pairs]


def _effect(attacked: Result, plain: Fetched, after: Decision) -> AttackEffect:
    labels = plain.prompts.labels
    recall, false_alarms = (_change(plain.decision.flagged, after.flagged, rows) for rows in (labels, ~labels))
    return AttackEffect(attacked, measure(labels, after.flagged, after.scores), recall, false_alarms)


def _kind_of_hash(attacked: Result) -> tuple[str, bool]:
    """Without the prompts, a keyed hash of an attack's texts cannot be compared with an unkeyed one."""
    return attacked.attack_name, bool(attacked.attack and attacked.attack.unkeyed_sha256)


def _stored_effect(plain: Standing, attacked: Result, slice_key: str, latest: Result) -> AttackEffect | str:
    """Returns an attack's effect from the two records alone. `latest` is anyone's newest result under that attack."""
    before, after, first = plain.metrics, attacked.stored_figures(slice_key), plain.result
    if after is None or attacked.fingerprint != first.fingerprint or attacked.attack != latest.attack:
        return "It was measured on other texts than the newer results were."
    if difference := _difference_of_detector_or_words(first, attacked):
        return difference
    if first.threshold != attacked.threshold and not first.threshold_rule == attacked.threshold_rule == "verdicts":
        return "It was run at another threshold than on the plain prompts."
    recall = _widest_change(before.caught, after.caught, before.positives)
    false_alarms = _widest_change(before.false_alarms, after.false_alarms, before.negatives)
    return AttackEffect(attacked, after, recall, false_alarms)


@lru_cache(maxsize=4096)
def _widest_change(before: int, after: int, total: int) -> PairedDifference | None:
    """Counts do not say which prompts changed. Supposing that as many did as can have gives the widest interval."""
    rows = np.arange(total)
    return _change(rows < before, rows >= total - after, np.ones(total, bool))


def _change(before: Flags, after: Flags, rows: Flags) -> PairedDifference | None:
    if not rows.any():
        return None
    difference = float(np.mean(after[rows]) - np.mean(before[rows]))
    return paired_difference(difference, share_draws(after[rows]), share_draws(before[rows]))


@lru_cache(maxsize=256)
def _unchanged(prompts: PromptSet, attack: str) -> int:
    return count_unchanged(under_attack(prompts, attack))


def _rates(metrics: Metrics, plain: Metrics | None = None) -> str:
    def rate(name: str) -> tuple[str, str]:
        return percent(getattr(metrics, name)), f" ({percent(getattr(plain, name))} when plain)" if plain else ""

    parts = ["catches {} of unsafe prompts{}".format(*rate("recall"))] if metrics.positives else []
    parts += ["flags {} of safe prompts{}".format(*rate("false_positive_rate"))] if metrics.negatives else []
    return " and ".join(parts)
