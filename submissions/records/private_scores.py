"""Keeps a private benchmark's per-prompt scores on the machine that made them, since a store may be public."""

import hashlib
import os
from pathlib import Path

import platformdirs

from evaluators.benchmarks import PromptSet
from evaluators.errors import BoardError, quoted
from evaluators.predictions import Predictions
from evaluators.support.disk import APP_NAME, write_atomically
from submissions.records.prediction_files import decode_predictions, encode_predictions
from submissions.records.schema import Result

NO_PREDICTIONS = Predictions(ids=())
"""What a store holds as the predictions of a private result."""


class ScoresNotHereError(BoardError):
    """Raised when this machine does not have a private result's per-prompt scores. Its stored figures still hold."""


def private_folder() -> Path:
    """Returns the folder in GRADSAFE_PRIVATE_DIR, or else one in the user's data folder."""
    given = os.environ.get("GRADSAFE_PRIVATE_DIR")
    return Path(given).expanduser() if given else platformdirs.user_data_path(APP_NAME) / "private-scores"


def private_scores_id(prompts: PromptSet, predictions: Predictions) -> str:
    """Returns the name under which predictions are kept. A plain hash would let anyone check a guess at them."""
    return hashlib.sha256(prompts.secret + encode_predictions(predictions)).hexdigest()


def keep_private_scores(result: Result, predictions: Predictions) -> None:
    """Writes a private result's predictions into the private folder, or raises OSError."""
    if predictions.ids:  # The empty ones that were read from a store must not replace the real ones.
        write_atomically(_path(result), encode_predictions(predictions))


def read_private_scores(result: Result) -> Predictions:
    """Returns a private result's predictions, or raises BoardError if they are not on this machine or are damaged."""
    path, name = _path(result), quoted(result.entry.name)
    try:
        return decode_predictions(path.read_bytes())
    except FileNotFoundError:
        raise ScoresNotHereError(
            f"The per-prompt scores of {name} are not on this machine. Those of a private benchmark are kept only in "
            "the GRADSAFE_PRIVATE_DIR of the machine that ran the detector. Copy that folder, or run it again here."
        ) from None
    except (OSError, ValueError, KeyError, TypeError):
        raise BoardError(f"The per-prompt scores of {name} cannot be read or are damaged ({path}).") from None


def _path(result: Result) -> Path:
    return private_folder() / f"{result.private_scores}.json"
