"""Exports one entry: its detector, hardened, with a threshold and the evidence for that threshold."""

from contextlib import closing
from pathlib import Path

import numpy as np

from evaluators.detectors.models.spec import ModelSpec
from evaluators.errors import BoardError, Remedy, quoted
from evaluators.guards.manifest import Manifest, write_manifest
from evaluators.guards.saving import drafting, write_documents
from evaluators.metrics.decision import DEFAULT_THRESHOLD
from evaluators.support.arrays import Floats
from leaderboard.board.board import Board
from leaderboard.choosing.candidates import timed_result
from leaderboard.choosing.exporting import evidence
from leaderboard.choosing.exporting.draft import Draft, ExportOptions
from leaderboard.choosing.exporting.readme import readme_of
from leaderboard.choosing.exporting.scores import Measured
from leaderboard.choosing.exporting.sources import spec_of
from leaderboard.choosing.licences import terms_of
from leaderboard.choosing.thresholds import Allowance, Cutoff, LabelledScores, number_safe_prompts
from submissions.scoring.evaluation import check_threshold


def export_guard(board: Board, measured: Measured, out: Path, options: ExportOptions) -> Manifest:
    """Writes the detector to `out`, with its figures on the measured prompts. If it fails, `out` stays as it was."""
    _check_threshold_can_be_had(measured, options)
    measured, allowance = measured.for_budget(options.budget) if options.budget else (measured, None)
    ran = spec_of(measured.results[0], options.locations, options.device)
    entry, licence = measured.results[0].entry, terms_of(board, measured.results[0]).licence
    with drafting(out) as folder:
        if isinstance(ran, ModelSpec):
            from evaluators.detectors.models.hub import what_it_needs

            if needs := what_it_needs(ran.model, ran.revision, parameters=entry.parameters, licence=licence):
                options.announce(needs)
            ran = ran if ran.revision else ran.pinned()  # A study may name no revision, and a guard must.
        with closing(Draft(measured, ran, folder, options)) as draft:
            score = draft.cross_validated_scores if measured.run.is_cross_validated else draft.scores
            scores, notes = score(_threshold(measured, measured.scores, options.threshold, allowance, roughly=True))
            threshold = _threshold(measured, scores, options.threshold, allowance)
            timed = timed_result(measured.results[0], board.ledger().entry(entry.name).results)
            manifest, latency = draft.manifest, draft.latency(timed.latency if timed else None)
        notes += [allowance.promise()] if allowance else []
        notes += evidence.notes_on_figures(measured, scores, threshold)
        terms = list(evidence.notes_on_folder(manifest, ran, draft.training, licence))
        facts: dict[str, object] = {
            "latency": latency and latency.model_dump(),
            "cross_validated": measured.run.is_cross_validated,
            "training_digest": draft.training and draft.training.digest,
            "training_part_digests": draft.training and draft.training.part_digests,
        }
        if measured.is_held_out and draft.training:
            # The table's held-out prompts chose the threshold, so all of it would flatter a check.
            digests = [*draft.training.part_digests, measured.results[0].digest]
            unseen = number_safe_prompts(measured.texts, measured.labels)[~np.isnan(scores[~measured.labels])]
            facts |= {"held_out_safe_prompts": len(set(unseen)), "training_part_digests": digests}
        details = {
            "threshold": threshold,
            "notes": (*notes, *terms),
            "evidence": evidence.sources(measured, options.suite)
            | evidence.figures(measured, scores, threshold)
            | facts,
            "libraries": draft.libraries,
        }
        manifest = manifest.model_copy(update=details)
        manifest = write_documents(folder, manifest, readme_of(manifest, measured, latency, notes, terms))
        write_manifest(folder, manifest)
    return manifest


def _check_threshold_can_be_had(measured: Measured, options: ExportOptions) -> None:
    check_threshold(options.threshold)
    name = quoted(measured.results[0].entry.name)
    if options.budget is None:
        own = {result.threshold for result in measured.results}
        if options.threshold is None and measured.has_scores and (None in own or len(own) > 1):
            raise BoardError(
                f"{name} has no {'one ' if len(own) > 1 else ''}threshold of its own.",
                Remedy("Give {max_false_alarms} or {threshold}."),
            )
    elif options.threshold is not None:
        raise BoardError("A budget chooses the threshold.", Remedy("Give {max_false_alarms} or {threshold}, not both."))
    elif not measured.has_scores:
        raise BoardError(f"{name} gives only verdicts, so it has no threshold to choose.")
    elif measured.labels.all() or not measured.labels.any():
        raise BoardError("These prompts all have one label. Choose the threshold on prompts with both.")


def _threshold(
    measured: Measured, scores: Floats, given: float | None, allowance: Allowance | None, *, roughly: bool = False
) -> float:
    """`roughly` is for scores that are not final, and never raises."""
    if allowance is None:
        own = measured.results[0].threshold if measured.has_scores else DEFAULT_THRESHOLD
        return next(each for each in (given, own) if each is not None)
    safe_numbers = number_safe_prompts(measured.texts, measured.labels)
    highest = scores.max(where=np.isfinite(scores), initial=0)
    cutoff = Cutoff(LabelledScores.of(measured.labels, np.minimum(scores, highest + 1), safe_numbers), allowance.alarms)
    if cutoff.caught.any():
        return cutoff.threshold
    if roughly:
        return highest
    raise BoardError(
        f"With at most {allowance.needs.budget_text} false alarms, the guard catches nothing. Nothing was written.",
        Remedy("Raise {max_false_alarms}, or choose another detector."),
    )
