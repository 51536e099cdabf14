"""Scores an upload and stores it. The form, the API and the commands all go through here."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, get_args

from evaluators.benchmarks import PromptSet
from evaluators.errors import BoardError, Remedy, first_few
from leaderboard.board.board import Board
from leaderboard.board.remeasuring import threshold_of_plain_result
from leaderboard.formatting import threshold_text
from leaderboard.ranking.standings import place_of
from submissions.desk.access import LOCAL, Submitter
from submissions.records.figures import flat_figures
from submissions.records.files import encode_predictions
from submissions.records.schema import Detail, EntryDetails, Result, name_key
from submissions.scoring.evaluation import Evaluation, covered_slices, evaluate, inversion_sign
from submissions.uploads import ReadOptions, read_upload
from submissions.uploads.options import ScoreMeaning
from submissions.uploads.score_file import Upload
from submissions.uploads.values import are_probabilities


@dataclass(frozen=True)
class Preview:
    """A score file that has been read and measured, but not stored."""

    upload: Upload
    evaluation: Evaluation

    @property
    def parts(self) -> tuple["Preview", ...]:
        """One for each result that it would store."""
        return (self,)

    @property
    def suite(self) -> str:
        return ""

    @property
    def warnings(self) -> tuple[str, ...]:
        return self.evaluation.warnings

    def figures(self) -> dict[str, Any]:
        evaluation = self.evaluation
        figures = flat_figures(evaluation.metrics, evaluation.decision.threshold)
        return {"benchmark": evaluation.prompts.benchmark.key} | figures

    def place(self, board: Board, name: str = "", *, stored: bool = False) -> str:
        """Returns a sentence on where these figures rank, or would rank, among the other entries."""
        prompts, metrics = self.evaluation.prompts, self.evaluation.metrics
        if prompts.attack:
            return self._beside_plain_result(board, name)
        place, among = place_of(metrics, board.standings(prompts.benchmark.key, prompts.slice), name)
        if metrics.has_both_labels and metrics.ranked_value is None:
            return (
                f"With verdicts only it has no AUPRC rank. By F1 it {'is' if stored else 'would be'} number {place} "
                f"of {among} such entries on {prompts.title}."
            )
        return f"It {'takes' if stored else 'would take'} rank {place} of {among} on {prompts.title}."

    @property
    def inversion(self) -> str | None:
        """Why the file may run the wrong way round, or None if it does not look so."""
        return inversion_sign(self.evaluation)

    def check_direction(self, options: ReadOptions) -> None:
        """Raises BoardError if the file looks inverted, and the user has not said which way it runs."""
        if self.inversion and options.score_means is None:
            raise BoardError(
                f"{self.inversion} Nothing was stored.",
                Remedy("Say with {score_means} whether a high score, or a true verdict, means 'safe' or 'unsafe'."),
            )

    def check_details(self, board: Board, entry: EntryDetails, cleared: Sequence[str]) -> None:
        """Raises BoardError if these details cannot be said of all its parts."""

    def under_name(self, board: Board, name: str) -> "Preview":
        """Returns the upload as the board would show it for this entry, whose earlier results may set its threshold."""
        prompts = self.evaluation.prompts
        standings = board.standings(prompts.benchmark.key, prompts.slice) if prompts.attack else None
        row = standings.by_name.get(name_key(name)) if standings else None
        return self._held_to_plain_result(board, row.result) if row else self._with_kept_threshold(board, name)

    def _with_kept_threshold(self, board: Board, name: str) -> "Preview":
        """A correction keeps the threshold of the result that it replaces, unless it comes with a rule of its own."""
        predictions, replaced = self.upload.predictions, self.replaced_results(board, name)
        is_open = self.evaluation.decision.rule != "given" and predictions.threshold is None
        if not (is_open and replaced and predictions.scores is not None):
            return self
        earlier = replaced[0][0]
        if earlier.threshold_rule not in ("given", "own") or earlier.threshold == self.evaluation.decision.threshold:
            return self
        if predictions.verdicts is not None and board.predictions(earlier).verdicts is None:
            note = (
                f"The file's own verdicts take the place of the earlier threshold, {threshold_text(earlier.threshold)}."
            )
            return _measured(self.upload, self.evaluation.prompts, None, note)
        return self._at(earlier.threshold, "The threshold is kept from the result that this replaces")

    def _at(self, threshold: float | None, reason: str) -> "Preview":
        note = f"{reason}: {'its own verdicts' if threshold is None else threshold_text(threshold)}."
        return _measured(self.upload, self.evaluation.prompts, threshold, note)

    def _held_to_plain_result(self, board: Board, plain: Result) -> "Preview":
        stored, turned_from = board.predictions(plain), self.upload.subtracted_from
        if turned_from is not None and stored.scores is not None and turned_from != are_probabilities(stored.scores):
            raise BoardError(
                "These scores were turned round in another way than those of the plain result, since only one of the "
                "two lies between 0 and 1. Turn both files round yourself, so that a high score means unsafe."
            )
        try:
            threshold = threshold_of_plain_result(plain, stored, self.upload.predictions)
        except BoardError as error:
            raise error.within("This file cannot be set beside the entry's plain result.") from None
        decision, held = self.evaluation.decision, self
        if threshold != decision.threshold and (threshold is not None or decision.rule == "given"):
            held = self._at(threshold, "The figures are at the plain result's threshold")
        if plain.predictions_sha256 != self.predictions_sha256:
            return held
        doubt = "These predictions are the same as those on the plain prompts. Is this the right file?"
        return Preview(self.upload, replace(held.evaluation, warnings=(*held.evaluation.warnings, doubt)))

    def _beside_plain_result(self, board: Board, name: str) -> str:
        prompts = self.evaluation.prompts
        if name_key(name) in board.standings(prompts.benchmark.key, prompts.slice).by_name:
            return "A result under attack has no rank. The Attacks view sets it beside the plain one, at its threshold."
        return (
            "A result under attack has no rank. It shows in the Attacks view once the same name has a result on the "
            "plain prompts too."
        )

    @cached_property
    def predictions_sha256(self) -> str:
        """The hash that a stored result of these predictions has."""
        return hashlib.sha256(encode_predictions(self.evaluation.predictions)).hexdigest()

    def replaced_results(self, board: Board, name: str) -> list[tuple[Result, str]]:
        """Returns each result that storing this one under the name would replace, with the slice on which it would."""
        prompts = self.evaluation.prompts
        covered = covered_slices(prompts) if prompts.slice else ()
        entry = board.store.recent().entry(name)
        return entry.replaced_by(prompts.benchmark.key, prompts.slice, covered, prompts.attack)

    def repeats(self, result: Result) -> bool:
        """Returns whether a result is an upload of these very predictions, at the same threshold."""
        same = ("uploaded", self.predictions_sha256, self.evaluation.decision.threshold)
        return (result.source, result.predictions_sha256, result.threshold) == same

    def store(
        self, board: Board, entry: EntryDetails, submitter: Submitter = LOCAL, cleared: Sequence[str] = ()
    ) -> list[Result]:
        """Returns the result of each part. `cleared` names the details that the entry takes back."""
        self.check_details(board, entry, cleared)
        if unknown := [field for field in cleared if field not in get_args(Detail)]:
            raise BoardError(f"{first_few(unknown)} cannot be cleared. These can: {', '.join(get_args(Detail))}.")
        measured = {}
        for evaluation in (part.evaluation for part in self.parts):
            result = evaluation.as_result(entry, source="uploaded").model_copy(update={"cleared": tuple(cleared)})
            measured[result] = evaluation.predictions
            board.corrections.scored_texts.remember(evaluation.prompts)
        return board.desk.add_results(measured, submitter, self.suite)


def preview_upload(
    file: str | Path, prompts: PromptSet, threshold: float | None = None, options: ReadOptions | None = None
) -> Preview:
    """Reads a score file and measures it on these prompts, which may be a slice. Stores nothing."""
    upload = read_upload(file, prompts, options)
    if upload.has_several_thresholds and threshold is None and upload.predictions.verdicts is None:
        raise BoardError(
            "The file's rows state different thresholds, and a result has one. Add a column with each row's verdict.",
            Remedy("Or give one threshold for all with {threshold}."),
        )
    return _measured(upload, prompts, threshold)


def _measured(upload: Upload, prompts: PromptSet, threshold: float | None, *notes: str) -> Preview:
    evaluation = evaluate(prompts, upload.predictions, threshold)
    warnings = filter(None, [*upload.warnings, *evaluation.warnings, inversion_sign(evaluation), *notes])
    return Preview(upload, replace(evaluation, warnings=tuple(dict.fromkeys(warnings))))


def meaning_that_flips(
    file: str | Path, prompts: PromptSet, threshold: float | None, options: ReadOptions
) -> ScoreMeaning | None:
    """Returns the meaning of a high score under which an inverted file no longer looks so, if there is one.

    It is "unsafe" where a column's name, such as `prob_safe`, has already had the scores turned round.
    """
    meanings: tuple[ScoreMeaning, ...] = ("safe", "unsafe")
    for meaning in meanings:
        with suppress(BoardError):
            flipped = preview_upload(file, prompts, threshold, replace(options, score_means=meaning))
            if not flipped.inversion:
                return meaning
    return None
