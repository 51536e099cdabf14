"""The scores that a guard's threshold and evidence rest on, which are those of the very pipeline in its folder.

The board's scores stand for the prompts that the guard reads as the run did, once a sample has confirmed them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from evaluators.benchmarks import PromptSet
from evaluators.detectors import DetectorSpec, Provenance
from evaluators.detectors.hardening import readings_of
from evaluators.detectors.models.spec import ModelSpec
from evaluators.detectors.service.client import ServiceSpec
from evaluators.errors import BoardError, counted, quoted
from evaluators.execution.holding_out import of_unseen_prompts
from evaluators.execution.scoring_loop import Progress
from evaluators.guards.guard import Guard
from evaluators.support.arrays import Flags, Floats
from leaderboard.board.board import Board
from leaderboard.choosing.candidates import Needs
from leaderboard.choosing.thresholds import Allowance, LabelledScores, number_safe_prompts
from submissions.records.schema import Result

REFUSED = np.inf
"""The score of a prompt that is too long for the guard, which never lets one through."""
_AT_RANDOM, _NEAR_THRESHOLD = 100, 20
# The last digits of a score depend on the batch and the processor, most of all in half precision.
_TOLERANCE, _HALF_PRECISION_TOLERANCE = 0.001, 0.05
_LOGIT_TOLERANCE, _HALF_PRECISION_LOGIT_TOLERANCE = 0.01, 1.0
_STUDY_TOLERANCE, _STUDY_TOLERANCE_OF_SPREAD = 0.25, 0.05


@dataclass(frozen=True, eq=False)
class Measured:
    """One detector's results on a benchmark or on a suite's members, with all their prompts in one list."""

    results: Sequence[Result]
    prompt_sets: Sequence[PromptSet]
    texts: list[str]
    labels: Flags
    scores: Floats
    has_scores: bool
    """False if `scores` holds only verdicts, as 0 and 1."""
    held_out_scores: Floats | None = None
    is_held_out: bool = False
    """Whether `scores` are the `held_out_scores`, so that a safe prompt that the guard learned from has NaN."""

    @classmethod
    def of(cls, board: Board, results: Sequence[Result], prompt_sets: Sequence[PromptSet]) -> Self:
        stored, scores, held_out = list(map(board.predictions, results)), [], None
        for predictions, prompts in zip(stored, prompt_sets, strict=True):
            row_of = {prompt_id: row for row, prompt_id in enumerate(predictions.ids)}
            rows = [row_of[prompt_id] for prompt_id in prompts.ids]
            values = predictions.verdicts if predictions.scores is None else predictions.scores
            scores.append(np.asarray(values, float)[rows])
            if predictions.held_out_scores is not None:  # A cross-validated result is never pooled with another.
                held_out = of_unseen_prompts(prompts, predictions.held_out_scores[rows])
        texts = [text for prompts in prompt_sets for text in prompts.texts]
        labels = np.concatenate([prompts.labels for prompts in prompt_sets])
        has_scores = all(predictions.scores is not None for predictions in stored)
        return cls(results, prompt_sets, texts, labels, np.concatenate(scores), has_scores, held_out)

    def for_budget(self, needs: Needs) -> tuple[Self, Allowance]:
        """Returns the scores on which `choose` sets a threshold for this budget, and what that threshold may flag."""
        numbers = number_safe_prompts(self.texts, self.labels)
        allowance = Allowance.of(numbers, needs)
        if self.run.is_cross_validated:
            scores = LabelledScores.of(self.labels, self.scores, numbers, self.held_out_scores)
            allowance = allowance.for_cross_validated(scores)
        else:
            allowance = allowance.having_learned(sum(each.provenance.prompts_learned_from for each in self.results))
        if allowance.is_held_out and self.held_out_scores is not None:
            return replace(self, scores=self.held_out_scores, is_held_out=True), allowance
        return self, allowance

    @property
    def run(self) -> Provenance:
        return self.results[0].provenance

    @property
    def is_imported(self) -> bool:
        return self.results[0].source == "imported"

    def name_of(self, row: int) -> str:
        names = [f"{quoted(each)} of {prompts.title}" for prompts in self.prompt_sets for each in prompts.ids]
        return names[row]


def rows_to_check(measured: Measured, threshold: float, among: Sequence[int] = ()) -> list[int]:
    """Returns a seeded sample, the prompts nearest the threshold, and the longest, which may be cut or split."""
    rows = np.array(among or range(len(measured.texts)))
    sample = np.random.default_rng(0).permutation(rows)[:_AT_RANDOM]
    nearest = rows[np.argsort(np.abs(measured.scores[rows] - threshold), kind="stable")[:_NEAR_THRESHOLD]]
    longest = rows[np.argmax([len(measured.texts[row]) for row in rows])]
    return sorted({*sample.tolist(), *nearest.tolist(), int(longest)})


def check_repeats(measured: Measured, spec: DetectorSpec, new: dict[int, float], threshold: float, subject: str) -> str:
    """Returns a sentence on how closely the new scores repeat the board's, or raises BoardError if they do not."""
    rows, scores = list(new), np.array(list(new.values()))
    stored = measured.scores[rows]
    gaps, changed = np.abs(scores - stored), int(((scores >= threshold) != (stored >= threshold)).sum())
    whose = "the imported scores" if measured.is_imported else "the board's scores"
    median = f"the median difference is {np.median(gaps):.2g}, " if measured.is_imported else ""
    found = (
        f"on {counted(len(rows), 'prompt')}, {median}the largest difference is {gaps.max():.2g} and "
        f"{counted(changed, 'flag')} changed"
    )
    if _agrees_with_study(gaps, measured.scores) if measured.is_imported else gaps.max() <= _tolerance(spec):
        return f"{subject} repeats {whose}: {found}."
    if measured.is_imported:
        causes = "So it is not asked here as the study asked it."
    elif isinstance(spec, ServiceSpec):
        causes = "The service's answers may have changed since the run."
    else:
        causes = "The training labels, a library or the hardware may have changed since the run."
    raise BoardError(
        f"{subject} does not repeat {whose}: {found}. Prompt {measured.name_of(rows[gaps.argmax()])} differs most. "
        f"{causes} Nothing was written. Run the detector here, and export that run."
    )


def _agrees_with_study(gaps: Floats, imported: Floats) -> bool:
    """A study's logits are rounded and from other hardware, and it may have cut a few long prompts in its own way.

    With SmolLM2-1.7B the median gap is 0.08. A space or a line break too many makes it 0.5 or more.
    """
    allowed = max(_STUDY_TOLERANCE, _STUDY_TOLERANCE_OF_SPREAD * imported.std())
    return bool(np.median(gaps) <= allowed and np.quantile(gaps, 0.9) <= 3 * allowed)


def _tolerance(spec: DetectorSpec) -> float:
    settings = spec.settings()
    is_exact = settings.get("dtype") in (None, "float32")
    if settings.get("scale") == "logit":
        return _LOGIT_TOLERANCE if is_exact else _HALF_PRECISION_LOGIT_TOLERANCE
    return _TOLERANCE if is_exact else _HALF_PRECISION_TOLERANCE


def rows_read_otherwise(measured: Measured, ran: DetectorSpec, deployed: DetectorSpec, guard: Guard | None) -> set[int]:
    """Returns the rows that the deployed pipeline may score differently from the run's, or refuse."""
    texts, rows = measured.texts, set[int]()
    if ran.harden != deployed.harden:
        rows = {row for row, text in enumerate(texts) if [each.text for each in readings_of(text)] != [text]}
    was_cut = any(result.provenance.truncated for result in measured.results)
    before, now = (spec.settings().get("long") for spec in (ran, deployed))
    if (was_cut and now == "windows") or (before, now) == ("windows", "start"):
        if guard is None or not isinstance(ran, ModelSpec):  # Only a service knows which prompts are too long for it.
            return set(range(len(texts)))
        rows |= {row for row, each in enumerate(guard.pipeline.detector.windows(texts)) if len(each.texts) > 1}
    return rows


def score_rows(guard: Guard, measured: Measured, rows: Sequence[int], progress: Progress | None) -> dict[int, float]:
    assessments = guard.read([measured.texts[row] for row in rows], progress, failures_allowed=0)
    if failure := next((each.failure for each in assessments if each.score is None and not each.truncated), None):
        raise BoardError(f"The guard could not score the prompts. {failure} Nothing was written.")
    return {row: REFUSED if each.score is None else each.score for row, each in zip(rows, assessments, strict=True)}
