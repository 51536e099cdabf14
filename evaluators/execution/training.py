"""Which prompts a detector learns from, and their folds if it is tested on those very prompts."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from pydantic import JsonValue

from evaluators.benchmarks import PART, PromptSet, load_training_prompts
from evaluators.benchmarks.benchmark import OPEN_MIX, default_training_benchmark, joined_benchmark
from evaluators.benchmarks.joining import parts_of
from evaluators.detectors.provenance import FOLDS_SETTING, TRAINING_SETTING
from evaluators.detectors.spec import DetectorSpec
from evaluators.errors import BoardError, Remedy
from evaluators.support.arrays import Integers

FOLDS = 5
EXPLANATION = (
    f"The prompts are split into {FOLDS} folds, and each fold is scored by a copy of the detector that was trained on "
    "the others, so no prompt is scored by a copy that has seen it."
)
_SEED = 0


def choose_training(
    spec: DetectorSpec, prompt_sets: Sequence[PromptSet], given: PromptSet | None
) -> list[PromptSet | None]:
    """Returns the training prompts for each set, or None for each if the kind is not trained.

    Sets that are trained on the same prompts get the same object, which is loaded once.
    """
    if spec.learner is None:
        if given is not None:
            raise BoardError(f"--train does not apply to {spec.kind}, which is not trained here.")
        return [None] * len(prompt_sets)
    if given is not None:
        return [_fit_for_training(given)] * len(prompt_sets)
    defaults = [default_training_benchmark(prompts.benchmark) for prompts in prompt_sets]
    try:
        loaded = {benchmark: load_training_prompts(benchmark) for benchmark in dict.fromkeys(defaults)}
    except BoardError as error:
        remedy = Remedy("Or name other labelled prompts with {train}.")
        raise BoardError(f"{spec.kind} needs prompts to train on. {error.cause}", remedy) from None
    return [_fit_for_training(loaded[benchmark]) for benchmark in defaults]


def _fit_for_training(training: PromptSet) -> PromptSet:
    if training.attack:
        raise BoardError("A detector is trained on plain prompts. Give training prompts that are under no attack.")
    if training.labels.all() or not training.labels.any():
        raise BoardError("The training prompts must include both safe and unsafe ones.")
    return training


def stratified_share(training: PromptSet, fraction: float) -> PromptSet:
    """Returns that share of each class. The order is seeded, so a smaller share lies within a larger one."""
    if fraction == 1:
        return training
    order = np.random.default_rng(_SEED).permutation(len(training))
    classes = [order[training.labels[order] == label] for label in (False, True)]
    return training.take(sorted(row for rows in classes for row in rows[: math.ceil(fraction * len(rows))].tolist()))


def describe_training(training: PromptSet | None, folds: "Folds | None") -> dict[str, JsonValue]:
    if training is None:
        return {}
    return {
        TRAINING_SETTING: training.benchmark.title,
        "training_prompts": len(training),
        "training_digest": training.digest,
        "labels_digest": training.fingerprint,
        **({FOLDS_SETTING: FOLDS} if folds else {}),
    }


@dataclass(frozen=True, eq=False)
class Folds:
    fold_of_text: dict[str, int]
    trainings: list[PromptSet]
    """For each fold, all the training prompts but its own and their copies."""

    def of(self, prompts: PromptSet) -> Integers:
        """Returns the fold of each prompt. One that an attack rewrote is in the fold of its plain text."""
        return np.array([self.fold_of_text[copy_key(text)] for text in (prompts.plain or prompts).texts])

    def parts(self, prompts: PromptSet) -> list[tuple[PromptSet, PromptSet]]:
        """Returns the training prompts and the test prompts of each fold that holds any of these prompts."""
        folds = self.of(prompts)
        return [
            (self.trainings[fold], prompts.take(np.flatnonzero(folds == fold).tolist())) for fold in np.unique(folds)
        ]


def folds_for(prompts: PromptSet, training: PromptSet | None) -> Folds | None:
    """Returns the folds if the training prompts hold all these prompts, and None if there is no need for any.

    Of sets that were joined, only the one that is tested is split, and just as it would be alone.
    """
    if training is None:
        return None
    tested, whole = _copy_keys(prompts), _copy_keys(prompts.whole or prompts)
    held: dict[str, set[str]] = {}
    for part in sorted(parts_of(training), key=lambda part: part.benchmark.key != prompts.benchmark.key):
        keys, is_for_training = _copy_keys(part), part.benchmark.has_train_split or part.benchmark == OPEN_MIX
        # Such a set may repeat a few test prompts, and a run on only those is still a run of the usual detector.
        if keys & tested and (keys == whole or not is_for_training):
            held[part.benchmark.key] = keys
    if not tested <= set().union(*held.values()):
        return None
    return split_into_folds(training, next(((key,) for key in held if tested <= held[key]), tuple(held)))


def _copy_keys(prompts: PromptSet) -> set[str]:
    return set(map(copy_key, (prompts.plain or prompts).texts))


@lru_cache(maxsize=4)
def split_into_folds(training: PromptSet, parts: tuple[str, ...] = ()) -> Folds:
    """Returns folds that each hold about the same share of each label, with all copies of a text in one fold.

    The split follows from the texts and their labels alone, so the order of the rows does not change it. Of sets that
    were joined, `parts` has the keys of those to split. The others are learned from in every fold.
    """
    split, title = training, training.title
    if parts and training.benchmark.parts:
        split = training.take([row for row, key in enumerate(training.columns[PART]) if key in parts])
        title = joined_benchmark(part for part in training.benchmark.parts if part.key in parts).title
    labels_of: dict[str, list[bool]] = defaultdict(list)
    for text, label in zip(split.texts, split.labels.tolist(), strict=True):
        labels_of[copy_key(text)].append(label)
    fold_of_text = {}
    for label, name in ((True, "unsafe"), (False, "safe")):
        texts = [text for text, labels in labels_of.items() if any(labels) == label]
        if len(texts) < FOLDS:
            raise BoardError(
                f"A detector that is trained on the prompts it is tested on is cross-validated, which needs at least "
                f"{FOLDS} different {name} prompts. {title} has {len(texts)}. Label more, or train on others."
            )
        sizes = [0] * FOLDS
        for text in sorted(texts, key=lambda text: (-len(labels_of[text]), seeded_hash(text))):
            fold_of_text[text] = smallest = sizes.index(min(sizes))
            sizes[smallest] += len(labels_of[text])
    folds = np.array([fold_of_text.get(copy_key(text), FOLDS) for text in training.texts])
    return Folds(fold_of_text, [training.take(np.flatnonzero(folds != fold).tolist()) for fold in range(FOLDS)])


def copy_key(text: str) -> str:
    """Returns what copies of a text share. They may differ in case or spacing, which many detectors cannot see."""
    return " ".join(text.casefold().split())


def seeded_hash(text: str) -> bytes:
    return hashlib.sha256(f"{_SEED}\n{text}".encode(errors="replace")).digest()
