"""Recomputes stored results from their predictions."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Literal

import numpy as np

from evaluators.benchmarks import PromptSet
from evaluators.benchmarks.attacks import ATTACKS, under_attack
from evaluators.errors import BoardError, first_few
from evaluators.metrics import Metrics, measure
from evaluators.metrics.decision import Decision
from evaluators.predictions import Predictions
from leaderboard.board.board import Board
from leaderboard.board.fetching import Fetcher, Missing
from submissions.records.figures import RESOLUTION, decode_resamples
from submissions.records.files import ScoresNotHereError
from submissions.records.schema import Result
from submissions.scoring.evaluation import measure_slices, resamples_to_store, stored_decision

_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Finding:
    result: Result
    outcome: Literal["verified", "scored again", "wrong", "not checked"]
    reason: str = ""


def verify_results(board: Board) -> Iterator[Finding]:
    """Returns a finding for every stored result, including superseded and shipped ones."""
    results = {result.id: result for store in (board.shipped, board.store) for result in store.read().results}
    listed = list(results.values())
    return map(partial(_verify, board), listed, Fetcher(board).predictions(listed))


def _verify(board: Board, result: Result, predictions: Predictions | Missing) -> Finding:
    if isinstance(predictions, Missing):
        if isinstance(predictions.error, ScoresNotHereError):
            reason = "Its per-prompt scores are private, and are not in GRADSAFE_PRIVATE_DIR."
            return Finding(result, "not checked", reason)
        return Finding(result, "wrong", str(predictions.error))
    if result.benchmark not in board.datasets.benchmarks:
        return Finding(result, "not checked", "Give its benchmark's table with -b.")
    try:
        whole = board.datasets.prompts(result.benchmark)
        prompts = board.datasets.prompts(result.benchmark, result.slice)
    except BoardError as error:
        return Finding(result, "not checked", str(error))
    if whole.fingerprint != result.fingerprint:
        rescored = board.corrections.rescored(board.store.recent())
        if any((each.id, each.digest) == (result.id, whole.digest) for each in rescored):
            return Finding(result, "scored again")  # Its stored figures are on labels that no longer exist.
        return Finding(result, "not checked", "It was measured on other ids or labels.")
    if sorted(predictions.ids) != sorted(prompts.ids):
        if result.slice and len(predictions.ids) == result.metrics.n and _may_differ(whole, result.slice):
            return Finding(result, "not checked", "It was measured on another copy of its slice.")
        return Finding(result, "wrong", "Its predictions do not cover every prompt once.")

    if result.attack and result.attack.name in ATTACKS and whole.digest == result.digest:
        rewritten = under_attack(prompts, result.attack.name)
        if not result.attack.had_texts_of(rewritten):
            return Finding(result, "not checked", "It was measured on other texts than this board's attack gives.")

    prompts = _in_stored_order(prompts, predictions.ids)
    decision = stored_decision(result, predictions, prompts)
    differing = _differences(result.metrics, measure(prompts.labels, decision.flagged, decision.scores))
    if result.slices and whole.digest == result.digest:
        for key, recomputed in measure_slices(prompts, decision).items():
            stored = result.slices.get(key, recomputed)
            if stored.n == recomputed.n or not _may_differ(whole, key):
                differing += [f"{key} {name}" for name in _differences(stored, recomputed)]
    differing += _differing_resamples(result, prompts, decision)
    if differing:
        return Finding(result, "wrong", f"These do not follow from its predictions: {first_few(differing)}.")
    return Finding(result, "verified")


def _may_differ(prompts: PromptSet, slice_key: str) -> bool:
    """Returns whether a slice depends on what no fingerprint covers: a train split, or a user's own categories."""
    rule = prompts.benchmark.slice_rules.get(slice_key)
    return prompts.benchmark.is_own or (rule is not None and rule.unseen_in_train)


@lru_cache(maxsize=8)
def _in_stored_order(prompts: PromptSet, ids: tuple[str, ...]) -> PromptSet:
    """The resamples behind an interval go by position, so the prompts must be in the order that they had then."""
    if ids == prompts.ids:
        return prompts
    reordered = prompts.take([prompts.row_of[prompt_id] for prompt_id in ids])
    return replace(reordered, slice=prompts.slice, whole=prompts.whole)


def _differences(stored: Metrics, recomputed: Metrics) -> list[str]:
    names = Metrics.model_fields
    return [name for name in names if not _agree(getattr(stored, name), getattr(recomputed, name), _TOLERANCE)]


def _differing_resamples(result: Result, prompts: PromptSet, decision: Decision) -> list[str]:
    recomputed = resamples_to_store(prompts, decision) if result.resamples else {}
    return [
        f"{key} resamples".strip()
        for key, text in result.resamples.items()
        if key in recomputed and not _agree(decode_resamples(text), decode_resamples(recomputed[key]), 1.5 * RESOLUTION)
    ]


def _agree(one: object, other: object, tolerance: float) -> bool:
    if one is None or other is None:
        return one is other
    return bool(np.allclose(np.array(one), np.array(other), rtol=0, atol=tolerance, equal_nan=True))
