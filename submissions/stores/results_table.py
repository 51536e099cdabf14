"""The flat table of current results that `datasets.load_dataset` reads, and the card that declares it."""

import json

from submissions.figures import COUNT_FIELDS, INTERVAL_FIELDS, RATE_FIELDS, flat_figures
from submissions.ledger import Ledger
from submissions.records import Result
from submissions.stores.layout import RESULTS_TABLE, predictions_path

_ENTRY_FIELDS = ("name", "kind", "trained_on", "link")
_RESULT_FIELDS = ("id", "owner", "source", "benchmark", "benchmark_version", "fingerprint")
_CARD_TEXT = """# Results of a GradSafe leaderboard

`results.jsonl` has one row for each detector's current result on each benchmark. Rows are comparable only if their
`fingerprint` is equal. `source` is `run` if the board ran the detector, and `uploaded` if it scored someone's file.

`records/` holds the full history, `index.jsonl` the same records in one file, and `predictions/` each result's ids and
scores. No prompt is stored here. Write with `gradsafe-board`, which keeps these files in step.
"""


def encode_results_table(ledger: Ledger) -> bytes:
    current = {
        (key, result.benchmark, result.fingerprint): result
        for key, entry in ledger.entries.items()
        if not entry.hidden
        for result in entry.results
    }
    return "".join(json.dumps(_row(result)) + "\n" for result in current.values()).encode()


def encode_card(existing: str | None = None) -> bytes:
    """Declares the columns' types, or a column that starts with nulls would fail to load. Keeps a card's own text."""
    from huggingface_hub import DatasetCard

    card = DatasetCard(existing or f"---\npretty_name: GradSafe leaderboard results\n---\n{_CARD_TEXT}")
    card.data["configs"] = [{"config_name": "default", "data_files": [{"split": "train", "path": RESULTS_TABLE}]}]
    texts = (*_ENTRY_FIELDS, *_RESULT_FIELDS, "created_at", "predictions")
    card.data["dataset_info"] = {
        "features": [
            *({"name": name, "dtype": "string"} for name in texts),
            *({"name": name, "dtype": "int64"} for name in COUNT_FIELDS),
            *({"name": name, "dtype": "float64"} for name in (*RATE_FIELDS, "threshold")),
            *({"name": name, "list": "float64"} for name in INTERVAL_FIELDS),
        ]
    }
    return str(card).encode()


def _row(result: Result) -> dict[str, object]:
    return {
        **{name: getattr(result.entry, name) for name in _ENTRY_FIELDS},
        **{name: getattr(result, name) for name in _RESULT_FIELDS},
        "created_at": result.created_at.isoformat(timespec="microseconds"),
        "predictions": predictions_path(result),
        **flat_figures(result.metrics, result.threshold),
    }
