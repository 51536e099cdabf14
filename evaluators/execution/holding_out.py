"""The guard that can promise a false-alarm budget although it learns from the prompts that it is tested on.

A promise needs one guard's scores of safe prompts that it never saw. Cross-validated scores come from several fits, and
a fit on the whole table has seen them all. So a cross-validated run also fits a guard without most of the safe prompts.
The share does not depend on the budget, so that one run serves every budget, and choosing needs no detector.
"""

import math
from collections.abc import Callable, Set
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from itertools import compress

import numpy as np

from evaluators.benchmarks import PromptSet
from evaluators.execution.training import Folds, copy_key, seeded_hash
from evaluators.support.arrays import Flags, Floats

HELD_OUT_SHARE = Fraction(5, 6)
"""Of the different safe prompts. On a few hundred, a surer threshold gains about what the fit loses."""


@dataclass(frozen=True, eq=False)
class HeldOut:
    keys: frozenset[str]
    """The `copy_key` of each safe prompt that no fit here sees."""
    training: PromptSet
    """What the guard is fitted on."""
    fold_trainings: dict[int, PromptSet]
    """The same, less each fold's unsafe prompts."""
    folds: Folds

    def scores(self, prompts: PromptSet, score: Callable[[PromptSet], Floats]) -> Floats:
        """Returns the guard's score of each safe prompt. `of_unseen_prompts` keeps those that can bear a promise.

        It learned from the unsafe prompts too, so those are scored by their fold's fit, and moved to the guard's scale.
        `score` fits on the training prompts that it is given, and scores all of `prompts`.
        """
        keys = [copy_key(text) for text in (prompts.plain or prompts).texts]
        is_held_out = np.array([key in self.keys for key in keys])
        landmarks = list({key: row for row, key in enumerate(keys) if key in self.keys}.values())
        own, folds = score(self.training), self.folds.of(prompts)
        scores = own.copy()
        for fold, training in self.fold_trainings.items():
            if (rows := prompts.labels & ~is_held_out & (folds == fold)).any():
                scores[rows] = _on_scale_of(own, score(training), landmarks)[rows]
        return scores


def hold_out(prompts: PromptSet, training: PromptSet, folds: Folds) -> HeldOut | None:
    """Returns None if too little would be left to learn from. Slices and attacks share the guard of their benchmark."""
    plain = prompts.plain or prompts
    return _hold_out(plain.whole or plain, training, folds)


def held_out_training(prompts: PromptSet, training: PromptSet) -> PromptSet:
    """Returns what the guard for these plain prompts is fitted on."""
    return _without(training, _keys_to_hold_out(prompts.whole or prompts))


def of_unseen_prompts(prompts: PromptSet, scores: Floats) -> Floats:
    """Puts NaN for each safe prompt that the guard learned from. A store has no such gaps, which would tell labels."""
    return np.where(_is_safe_and_learned(prompts.plain or prompts), np.nan, scores)


def safe_prompts_to_hold_out(held_out: int) -> int:
    """Returns how many different safe prompts a table needs for so many to be held out."""
    return math.ceil(held_out / HELD_OUT_SHARE)


@lru_cache(maxsize=4)  # A runner knows a fit by its training prompts' identity.
def _hold_out(tested: PromptSet, training: PromptSet, folds: Folds) -> HeldOut | None:
    keys, unsafe = _keys_to_hold_out(tested), set(map(copy_key, compress(tested.texts, tested.labels)))
    kept = _without(training, keys)
    fold_trainings = {
        fold: _without(kept, {key for key in unsafe if folds.fold_of_text.get(key) == fold})
        for fold in range(len(folds.trainings))
    }
    if not keys or any(each.labels.all() or not each.labels.any() for each in fold_trainings.values()):
        return None
    return HeldOut(keys, kept, fold_trainings, folds)


@lru_cache(maxsize=4)
def _is_safe_and_learned(prompts: PromptSet) -> Flags:
    keys = _keys_to_hold_out(prompts.whole or prompts)
    return ~prompts.labels & np.array([copy_key(text) not in keys for text in prompts.texts])


def _keys_to_hold_out(tested: PromptSet) -> frozenset[str]:
    """They go by a hash, since a prompt's place in the table or its number of copies may be related to its score."""
    safe = set(map(copy_key, compress(tested.texts, ~tested.labels)))
    return frozenset(sorted(safe, key=seeded_hash)[: math.floor(HELD_OUT_SHARE * len(safe))])


def _without(prompts: PromptSet, keys: Set[str]) -> PromptSet:
    return prompts.take([row for row, text in enumerate(prompts.texts) if copy_key(text) not in keys])


def _on_scale_of(own: Floats, other: Floats, landmarks: list[int]) -> Floats:
    """Returns the other fit's scores, each placed among the guard's scores of the landmarks as it is among its own.

    A fit on fewer unsafe prompts scores everything lower. After this, a prompt passes the guard's threshold for a
    budget where it passes the other fit's own threshold for that budget.
    """
    source, target = (np.sort([each.min(), *each[landmarks], each.max()]) for each in (other, own))
    above = np.searchsorted(source, other).clip(1)
    gaps = source[above] - source[above - 1]
    short_by = np.divide(source[above] - other, gaps, out=np.zeros(len(other)), where=gaps > 0)
    return target[above] - short_by * (target[above] - target[above - 1])
