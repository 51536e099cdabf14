"""Scores a stored result again after the labels of a user's own table have been corrected."""

from pydantic import Field

from evaluators.benchmarks import PromptSet, under_attack
from evaluators.benchmarks.slices import take_slice
from evaluators.errors import BoardError, counted
from evaluators.metrics import measure
from evaluators.predictions import Predictions
from submissions.evaluation import resamples_to_store, stored_decision
from submissions.records import Attack, Result


class RescoredResult(Result):
    """A result with the figures that its predictions give on today's labels. It is never stored."""

    stored: Result = Field(exclude=True, repr=False)
    """The record as the store holds it."""


def as_stored(result: Result) -> Result:
    """Returns the record behind a result, with the figures that it had when it was made."""
    return result.stored if isinstance(result, RescoredResult) else result


def rescore(result: Result, predictions: Predictions, table: PromptSet) -> RescoredResult:
    """Returns the result on the table's present labels, at its own threshold.

    Raises BoardError, with the reason in words that follow the entry's name, unless the texts that it scored are
    unchanged and include every labelled prompt.
    """
    scored = _prompts_as_scored(result, predictions, table)
    prompts = take_slice(table, result.slice)
    if unscored := set(prompts.ids) - set(predictions.ids):
        raise BoardError(f"has no score for the {counted(len(unscored), 'prompt')} labelled since it was measured")
    attack = None
    if result.attack:
        rewritten = under_attack(take_slice(scored, result.slice), result.attack.name)
        if rewritten.texts_sha256 != result.attack.texts_sha256:
            raise BoardError("was measured on other texts than this board's attack gives")
        attack = Attack(name=result.attack.name, texts_sha256=under_attack(prompts, result.attack.name).texts_sha256)
    decision = stored_decision(result, predictions, prompts)
    changes = {
        "fingerprint": table.fingerprint,
        "digest": table.digest,
        "metrics": measure(prompts.labels, decision.flagged, decision.scores),
        "resamples": {} if attack else resamples_to_store(prompts, decision),
        "attack": attack,
    }
    return RescoredResult(**dict(result) | changes, stored=result)


def _prompts_as_scored(result: Result, predictions: Predictions, table: PromptSet) -> PromptSet:
    """Returns the rows that had a label when the result was made. Its digest shows whether they still read the same."""
    if result.digest == table.digest:
        return table
    every_row = table.with_unlabelled or table
    if gone := set(predictions.ids) - set(every_row.ids):
        raise BoardError(f"scored {counted(len(gone), 'prompt')} that the table no longer has")
    scored = every_row.take([every_row.row_of[prompt_id] for prompt_id in predictions.ids])
    if scored.digest != result.digest:
        raise BoardError("was measured on other prompts, or on other wordings of them")
    return scored
