"""Predictions as files: the JSON that a store keeps, and the CSV that people take away."""

import csv
import io
import json
from collections.abc import Iterable, Sequence

import numpy as np

from evaluators.benchmarks.prompts import text_hash
from evaluators.metrics.decision import DEFAULT_THRESHOLD
from evaluators.predictions import Predictions
from evaluators.support.caching import MEGABYTE, SizedCache
from evaluators.tables.cells import protect_from_formula
from evaluators.tables.vocabulary import TEXT_HASH

_SHARED_IDS = SizedCache[tuple[str, ...]](32 * MEGABYTE, lambda ids: 64 * len(ids))


def encode_predictions(predictions: Predictions) -> bytes:
    """Returns the ids, scores and verdicts as the JSON that a store keeps, without the threshold."""
    columns: dict[str, object] = {"ids": predictions.ids}
    if predictions.scores is not None:
        columns["scores"] = predictions.scores.tolist()
    if predictions.verdicts is not None:
        columns["verdicts"] = predictions.verdicts.astype(int).tolist()
    return json.dumps(columns, separators=(",", ":"), allow_nan=False).encode() + b"\n"


def decode_predictions(content: bytes) -> Predictions:
    """Returns the predictions in JSON that `encode_predictions` wrote."""
    columns = json.loads(content)
    ids = tuple(columns["ids"])
    return Predictions(
        ids=_SHARED_IDS.get_or_make(ids, lambda: ids),  # All results on the same prompts then share one copy.
        scores=np.array(columns["scores"], float) if "scores" in columns else None,
        verdicts=np.array(columns["verdicts"], bool) if "verdicts" in columns else None,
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
