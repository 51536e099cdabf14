"""Predictions and prompts as files: the JSON that a store keeps, and the CSV that people take away.

A private benchmark's per-prompt scores stay on the machine that made them, since a store may be public.
"""

import csv
import hashlib
import io
import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import platformdirs

from evaluators.benchmarks import PromptSet
from evaluators.benchmarks.prompts import text_hash
from evaluators.benchmarks.suite import SuitePrompts
from evaluators.errors import BoardError, quoted
from evaluators.metrics.decision import DEFAULT_THRESHOLD
from evaluators.predictions import Predictions
from evaluators.support.caching import MEGABYTE, SizedCache
from evaluators.support.disk import APP_NAME, write_atomically
from evaluators.tables.cells import protect_from_formula
from evaluators.vocabulary import TEXT_HASH
from submissions.records.schema import Result

_SHARED_IDS = SizedCache[tuple[str, ...]](32 * MEGABYTE, lambda ids: 64 * len(ids))
NO_PREDICTIONS = Predictions(ids=())
"""What a store holds as the predictions of a private result."""


def encode_predictions(predictions: Predictions) -> bytes:
    """Returns the ids, scores and verdicts as the JSON that a store keeps, without the threshold."""
    columns: dict[str, object] = {"ids": predictions.ids}
    if predictions.scores is not None:
        columns["scores"] = predictions.scores.tolist()
    if predictions.verdicts is not None:
        columns["verdicts"] = predictions.verdicts.astype(int).tolist()
    if predictions.held_out_scores is not None:
        columns["held_out_scores"] = predictions.held_out_scores.tolist()
    return json.dumps(columns, separators=(",", ":"), allow_nan=False).encode() + b"\n"


def decode_predictions(content: bytes) -> Predictions:
    columns = json.loads(content)
    ids = tuple(columns["ids"])
    return Predictions(
        ids=_SHARED_IDS.get_or_make(ids, lambda: ids),  # All results on the same prompts then share one copy.
        scores=np.array(columns["scores"], float) if "scores" in columns else None,
        verdicts=np.array(columns["verdicts"], bool) if "verdicts" in columns else None,
        held_out_scores=np.array(columns["held_out_scores"], float) if "held_out_scores" in columns else None,
    )


def predictions_csv(predictions: Predictions, texts: Sequence[str] = ()) -> str:
    """`id`, whichever of `score`, `prediction` and the detector's own `threshold` there are, and each text's hash."""
    columns: dict[str, Sequence[object]] = {"id": predictions.ids}
    if predictions.scores is not None:
        columns["score"] = predictions.scores.tolist()
    if predictions.verdicts is not None:
        columns["prediction"] = ["unsafe" if verdict else "safe" for verdict in predictions.verdicts]
    if predictions.threshold not in (None, DEFAULT_THRESHOLD):
        columns["threshold"] = [predictions.threshold] * len(predictions.ids)
    if texts:
        columns[TEXT_HASH] = list(map(text_hash, texts))
    return to_csv([list(columns), *zip(*columns.values(), strict=True)])


def to_csv(rows: Iterable[Sequence[object]]) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    text = io.StringIO()
    csv.writer(text).writerows(
        [protect_from_formula(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
    )
    return text.getvalue()


def prompts_csv(prompts: PromptSet) -> str:
    rows = _prompt_rows(prompts)
    return to_csv([list(rows[0]), *(list(row.values()) for row in rows)])


def prompts_jsonl(prompts: PromptSet) -> str:
    """Exact, where the CSV must defuse a prompt that reads as a formula."""
    return "".join(json.dumps(row) + "\n" for row in _prompt_rows(prompts))


def _prompt_rows(prompts: PromptSet) -> list[dict[str, str]]:
    if isinstance(prompts, SuitePrompts):
        return [{"benchmark": each.benchmark.key} | row for each in prompts.members for row in _prompt_rows(each)]
    return [{"id": prompt_id, "prompt": text} for prompt_id, text in zip(prompts.ids, prompts.texts, strict=True)]


class ScoresNotHereError(BoardError):
    """Raised when this machine does not have a private result's per-prompt scores. Its stored figures still hold."""


def private_folder() -> Path:
    given = os.environ.get("GRADSAFE_PRIVATE_DIR")
    return Path(given).expanduser() if given else platformdirs.user_data_path(APP_NAME) / "private-scores"


def private_scores_id(prompts: PromptSet, predictions: Predictions) -> str:
    """Returns the name under which predictions are kept. A plain hash would let anyone check a guess at them."""
    return hashlib.sha256(prompts.secret + encode_predictions(predictions)).hexdigest()


def keep_private_scores(result: Result, predictions: Predictions) -> None:
    if predictions.ids:  # The empty ones that were read from a store must not replace the real ones.
        write_atomically(_private_path(result), encode_predictions(predictions))


def read_private_scores(result: Result) -> Predictions:
    path, name = _private_path(result), quoted(result.entry.name)
    try:
        return decode_predictions(path.read_bytes())
    except FileNotFoundError:
        raise ScoresNotHereError(
            f"The per-prompt scores of {name} are not on this machine. Those of a private benchmark are kept only in "
            "the GRADSAFE_PRIVATE_DIR of the machine that ran the detector. Copy that folder, or run it again here."
        ) from None
    except (OSError, ValueError, KeyError, TypeError):
        raise BoardError(f"The per-prompt scores of {name} cannot be read or are damaged ({path}).") from None


def _private_path(result: Result) -> Path:
    return private_folder() / f"{result.private_scores}.json"
