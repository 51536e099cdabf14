"""Scores a stored result again after a user's own table has been corrected, cut or sorted."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from pydantic import Field, InstanceOf

from evaluators.benchmarks import PromptSet, under_attack
from evaluators.benchmarks.prompts import text_hash
from evaluators.benchmarks.slices import take_slice
from evaluators.errors import BoardError, counted
from evaluators.metrics import measure
from evaluators.predictions import Predictions
from submissions.records.schema import Attack, Result
from submissions.scoring.evaluation import decision_as_stored, resamples_to_store


class RescoredResult(Result):
    """A result with the figures that its predictions give on today's labels. It is never stored."""

    stored: Result = Field(exclude=True, repr=False)
    """The record as the store holds it."""
    predictions: InstanceOf[Predictions] = Field(exclude=True, repr=False)
    """The stored predictions of the prompts that remain, under the ids that those have today."""


def as_stored(result: Result) -> Result:
    """Returns the record behind a result, with the figures that it had when it was made."""
    return result.stored if isinstance(result, RescoredResult) else result


def rescore(
    result: Result, predictions: Predictions, table: PromptSet, hashes: Mapping[str, str] | None
) -> RescoredResult:
    """Returns the result on the table as it is now, at its own threshold. `hashes` are those of `ScoredTexts`.

    Raises BoardError, with the reason in words that follow the entry's name, unless it scored every labelled prompt.
    """
    prompts, scored = take_slice(table, result.slice), _prompts_as_scored(result, predictions, table)
    by_id = {prompt_id: row for row, prompt_id in enumerate(predictions.ids)}
    if scored is not None:
        rows, is_confirmed = [by_id.get(prompt_id) for prompt_id in prompts.ids], True
    elif hashes is not None:
        rows, is_confirmed = _rows_by_text(prompts, by_id, hashes), True
    elif result.attack is None and _has_lost_rows_and_kept_ids(predictions.ids, table):
        rows, is_confirmed = [by_id.get(prompt_id) for prompt_id in prompts.ids], False
    else:
        raise BoardError("was measured on other prompts, or on other wordings of them")
    if unscored := rows.count(None):
        raise BoardError(
            f"has no score for the {counted(unscored, 'prompt')} labelled or reworded since it was measured"
        )

    attack = None
    if result.attack:
        name = result.attack.name
        if scored is not None and not result.attack.had_texts_of(under_attack(take_slice(scored, result.slice), name)):
            raise BoardError("was measured on other texts than this board's attack gives")
        attack = Attack(name=name, texts_sha256=under_attack(prompts, name).texts_sha256)
    kept = [row for row in rows if row is not None]
    decision = decision_as_stored(result, predictions).take(kept)
    scores = None if predictions.scores is None else predictions.scores[kept]
    verdicts = None if predictions.verdicts is None else predictions.verdicts[kept]
    remaining = Predictions(prompts.ids, scores, verdicts, predictions.threshold)
    if (decision_as_stored(result, remaining).flagged != decision.flagged).any():  # One of two scores may be gone.
        remaining = replace(remaining, verdicts=decision.flagged)
    decision = decision_as_stored(result, remaining)
    changes = {
        "fingerprint": table.fingerprint,
        "benchmark_version": table.benchmark.version,
        "digest": table.digest if is_confirmed else result.digest,  # A result with another digest is marked.
        "metrics": measure(prompts.labels, decision.flagged, decision.scores),
        "resamples": {} if attack else resamples_to_store(prompts, decision),
        "attack": attack,
    }
    return RescoredResult(**dict(result) | changes, stored=result, predictions=remaining)


def _prompts_as_scored(result: Result, predictions: Predictions, table: PromptSet) -> PromptSet | None:
    """Returns the rows that the result scored, if its digest shows that they are all there and read the same."""
    if result.digest == table.digest:
        return table
    every_row = table.with_unlabelled or table
    scored = every_row.take([every_row.row_of[each] for each in predictions.ids if each in every_row.row_of])
    return scored if scored.digest == result.digest else None


def _rows_by_text(prompts: PromptSet, row_of: Mapping[str, int], hashes: Mapping[str, str]) -> list[int | None]:
    """Returns the stored row of each prompt's text. Copies of a text keep their own rows by id, or else in order."""
    now = dict(zip(prompts.ids, map(text_hash, prompts.texts), strict=True))
    unmoved = {prompt_id: row for prompt_id, row in row_of.items() if hashes.get(prompt_id) == now.get(prompt_id, "")}
    moved, any_row = defaultdict(list), {hashes.get(prompt_id): row for prompt_id, row in row_of.items()}
    for prompt_id in reversed([each for each in row_of if each not in unmoved]):
        moved[hashes.get(prompt_id)].append(row_of[prompt_id])

    def row_for(prompt_id: str, text: str) -> int | None:
        if prompt_id in unmoved:
            return unmoved[prompt_id]
        return moved[text].pop() if moved[text] else any_row.get(text)

    return [row_for(*pair) for pair in now.items()]


def has_moved_rows(table: PromptSet, hashes: Mapping[str, str] | None) -> bool:
    """Returns whether any id now names a text that another id named when the hashes were taken."""
    scored, now = set((hashes or {}).values()), zip(table.ids, map(text_hash, table.texts), strict=True)
    return any(text in scored and (hashes or {}).get(prompt_id) != text for prompt_id, text in now)


def _has_lost_rows_and_kept_ids(scored_ids: Sequence[str], table: PromptSet) -> bool:
    """Ids that still count up without a gap may have been given anew, so that they now name other prompts."""
    ids = (table.with_unlabelled or table).ids
    numbers = sorted(int(found[0]) for each in ids if (found := re.search(r"\d{1,18}$", each, re.ASCII)))
    counts_up = len(numbers) == len(ids) and numbers == list(range(numbers[0], numbers[0] + len(ids)))
    return not counts_up and not set(scored_ids) <= set(ids)
