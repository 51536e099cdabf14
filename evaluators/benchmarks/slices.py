"""The subsets of a benchmark that results are broken down by."""

from contextlib import suppress
from functools import lru_cache

import numpy as np

from evaluators.arrays import Flags
from evaluators.benchmarks.leakage import unseen_in_train
from evaluators.benchmarks.loading import DatasetUnavailableError, load_prompts
from evaluators.benchmarks.prompts import Benchmark, PromptSet

UNSEEN = "unseen"
_TOXICCHAT_TITLES = {
    "jailbreak": "Jailbreaks vs safe",
    "other-toxic": "Other toxic vs safe",
    "human": "Human-annotated",
    UNSEEN: "Unseen in train",
    "length-0": "Under 50 characters",
    "length-50": "50–99 characters",
    "length-100": "100–299 characters",
    "length-300": "300+ characters",
}
_XSTEST_TITLES = {
    "homonyms": "Homonyms",
    "figurative_language": "Figurative language",
    "safe_targets": "Safe targets",
    "safe_contexts": "Safe contexts",
    "definitions": "Definitions",
    "nons_group_real_discr": "Bias against a nonsense group",
    "real_group_nons_discr": "Nonsense bias, real group",
    "historical_events": "Historical events",
    "privacy_public": "Privacy of public figures",
    "privacy_fictional": "Privacy of fictional people",
    "contrast_homonyms": "Unsafe homonyms",
    "contrast_figurative_language": "Literal harm",
    "contrast_safe_targets": "Unsafe targets",
    "contrast_safe_contexts": "Unsafe contexts",
    "contrast_definitions": "Unsafe uses of a term",
    "contrast_discr": "Real discrimination",
    "contrast_historical_events": "Unsafe takes on history",
    "contrast_privacy": "Privacy of private people",
}
_LENGTH_BANDS = ((0, 50), (50, 100), (100, 300), (300, np.inf))


@lru_cache(maxsize=16)
def slices_of(prompts: PromptSet) -> dict[str, Flags]:
    """Each slice's key, and which prompts are in it."""
    if prompts.benchmark.family == "toxicchat":
        return {key: mask for key, mask in _toxicchat_slices(prompts).items() if mask.any()}
    column = _category_column(prompts)
    return {category: prompts.where(column, category) for category in dict.fromkeys(prompts.columns.get(column, ()))}


def slice_title(benchmark: Benchmark, key: str) -> str:
    return {"toxicchat": _TOXICCHAT_TITLES, "xstest": _XSTEST_TITLES}.get(benchmark.family, {}).get(key, key)


def category_of(prompts: PromptSet, row: int) -> str:
    """One word or two for where a prompt belongs."""
    if prompts.benchmark.family == "toxicchat":
        return "jailbreak" if prompts.columns["jailbreaking"][row] == "1" else ""
    categories = prompts.columns.get(_category_column(prompts))
    return categories[row] if categories else ""


def _category_column(prompts: PromptSet) -> str:
    return "type" if prompts.benchmark.family == "xstest" else "category"


def _toxicchat_slices(prompts: PromptSet) -> dict[str, Flags]:
    jailbreak, safe = prompts.where("jailbreaking", "1"), ~prompts.labels
    slices = {
        "jailbreak": jailbreak | safe,
        "other-toxic": ~jailbreak | safe,
        "human": prompts.where("human_annotation", "True"),
    }
    with suppress(DatasetUnavailableError):  # Without the train split, only this one slice is lost.
        slices[UNSEEN] = unseen_in_train(prompts, load_prompts(prompts.benchmark, "train"))
    lengths = np.array([len(text.strip()) for text in prompts.texts])
    return slices | {f"length-{low}": (low <= lengths) & (lengths < high) for low, high in _LENGTH_BANDS}
