"""The subsets of a benchmark: the slices that it declares, and one for each category in its data."""

import json
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

import numpy as np
from cachetools.func import ttl_cache

from evaluators.benchmarks.attacks import under_attack
from evaluators.benchmarks.declaration import SliceRule
from evaluators.benchmarks.loading import load_prompts
from evaluators.benchmarks.prompts import CATEGORY, PromptSet
from evaluators.benchmarks.sources.declared import CATEGORY_JOINER, select_prompts
from evaluators.benchmarks.sources.downloads import DatasetUnavailableError
from evaluators.errors import BoardError, first_few, quoted
from evaluators.support.arrays import Flags
from evaluators.support.disk import cache_folder, write_atomically
from evaluators.support.similarity import RougeIndex

_REMEMBERED_SETS = 32
NEAR_COPY = 0.9


def slice_titles(prompts: PromptSet) -> dict[str, str]:
    """Returns the title of each slice by its key, without working out which prompts are in it."""
    benchmark = prompts.benchmark
    return {key: benchmark.slice_title(key) for key in (*_category_masks(prompts), *benchmark.slice_rules)}


def slice_mask(prompts: PromptSet, key: str) -> Flags:
    """Returns which prompts are in a slice. The empty key stands for all of them."""
    if not key:
        return np.ones(len(prompts), bool)
    if key in prompts.benchmark.slice_rules:
        return _declared_mask(prompts, key)
    if key not in (categories := _category_masks(prompts)):
        known = first_few(slice_titles(prompts), 30) or "none"
        raise BoardError(f"{prompts.benchmark.title} has no slice {quoted(key)}. Its slices are: {known}.")
    return categories[key]


@ttl_cache(maxsize=_REMEMBERED_SETS, ttl=60)  # Not for ever, since a train split that was missing may be there later.
def slices_of(prompts: PromptSet) -> dict[str, Flags]:
    """Returns the mask of every slice that holds a prompt. One that needs a train split is left out without it."""
    masks = {}
    for key in slice_titles(prompts):
        with suppress(DatasetUnavailableError):
            masks[key] = slice_mask(prompts, key)
    return {key: mask for key, mask in masks.items() if mask.any()}


def take_slice(prompts: PromptSet, key: str) -> PromptSet:
    """Returns a slice's prompts, which remember the whole set. A slice that holds every prompt is the whole set."""
    if prompts.plain is not None:
        return under_attack(take_slice(prompts.plain, key), prompts.attack)
    mask = slice_mask(prompts, key)
    if mask.all():
        return prompts
    if not mask.any():
        raise BoardError(f"The slice {quoted(key)} of {prompts.benchmark.title} holds no prompts.")
    return replace(prompts.take(np.flatnonzero(mask).tolist()), warnings=prompts.warnings, slice=key, whole=prompts)


def category_of(prompts: PromptSet, row: int) -> str:
    """Returns the category of one prompt, or its categories with commas between them. It may have none."""
    if categories := prompts.columns.get(CATEGORY):
        return categories[row].replace(CATEGORY_JOINER, ", ")
    tagged = [rule for rule in prompts.benchmark.slice_rules.values() if rule.tag]
    return ", ".join(rule.tag for rule in tagged if _meets_conditions(prompts.take([row]), rule)[0])


@lru_cache(maxsize=_REMEMBERED_SETS)
def _category_masks(prompts: PromptSet) -> dict[str, Flags]:
    masks: dict[str, Flags] = defaultdict(lambda: np.zeros(len(prompts), bool))
    for row, categories in enumerate(prompts.columns.get(CATEGORY, ())):
        for category in categories.split(CATEGORY_JOINER):
            masks[category][row] = True
    return dict(masks)


@lru_cache(maxsize=4 * _REMEMBERED_SETS)
def _declared_mask(prompts: PromptSet, key: str) -> Flags:
    if prompts.plain is not None:  # A rule may go by the text, and an attack moves no prompt to another slice.
        return _declared_mask(prompts.plain, key)
    if prompts.whole is not None:
        return _declared_mask(prompts.whole, key)[[prompts.whole.row_of[prompt_id] for prompt_id in prompts.ids]]
    rule = prompts.benchmark.slice_rules[key]
    mask = _meets_conditions(prompts, rule)
    return mask | ~prompts.labels if rule.add_safe else mask


def _meets_conditions(prompts: PromptSet, rule: SliceRule) -> Flags:
    mask = select_prompts(prompts, rule.keep, rule.drop)
    if rule.ids:
        listed = set(rule.ids)
        mask &= [prompt_id in listed for prompt_id in prompts.ids]
    if rule.min_length or rule.max_length is not None:
        lengths = np.array([len(text.strip()) for text in prompts.texts])
        mask &= (rule.min_length <= lengths) & (lengths <= (np.inf if rule.max_length is None else rule.max_length))
    if rule.unseen_in_train:
        mask &= unseen_in_train(prompts, load_prompts(prompts.benchmark, "train"))
    return mask


def unseen_in_train(test: PromptSet, train: PromptSet) -> Flags:
    """Returns which test prompts are not in `train` word for word, and have no near copy (by ROUGE-L) there."""
    cached = cache_folder("unseen") / f"{test.digest}-{train.digest}-{NEAR_COPY}.json"
    try:
        seen = json.loads(cached.read_bytes())
    except (OSError, ValueError):
        seen = _seen_ids(test, train)
        with suppress(OSError):
            write_atomically(cached, json.dumps(seen).encode())
    return ~np.isin(test.ids, seen)


def _seen_ids(test: PromptSet, train: PromptSet) -> list[str]:
    known = set(train.texts)
    near_copies = RougeIndex(train.texts).nearest(test.texts, shortlist=len(train), at_least=NEAR_COPY)
    return [
        prompt_id
        for prompt_id, text, matches in zip(test.ids, test.texts, near_copies, strict=True)
        if matches or text in known
    ]
