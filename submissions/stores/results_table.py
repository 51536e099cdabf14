"""The flat table of current results that `datasets.load_dataset` reads, and the card that declares it.

The table is cut into files of bounded size, in such a way that one result, or all of one entry's, changes few of them.
Each row has a place: a hash of its entry, followed by a hash of what it measures. A file holds the rows whose places
start with the bits in its name, and one that grows too large is split by the next bit.
"""

import hashlib
import json
import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import accumulate
from operator import attrgetter

from submissions.records.figures import COUNT_FIELDS, INTERVAL_FIELDS, RATE_FIELDS, flat_figures
from submissions.records.ledger import Ledger
from submissions.records.schema import Result
from submissions.stores.layout import Files, blob_id, predictions_path

FOLDER = "results"
FILE_PATH = re.compile(rf"{FOLDER}/rows(-[01]+)?\.jsonl")
FILE_PATTERN = f"{FOLDER}/rows*.jsonl"
FORMER_FILE = "results.jsonl"
"""Where earlier releases wrote the table. A write removes it, so that nobody takes its old rows for current."""
FILE_BYTES = 100_000
_ENTRY_BITS, _MEASURE_BITS = 32, 64

_ENTRY_FIELDS = ("name", "kind", "trained_on", "link")
_RESULT_FIELDS = ("id", "owner", "source", "benchmark", "benchmark_version", "fingerprint", "slice")
_NEW_CARD = """---
pretty_name: GradSafe leaderboard results
---
# Results of a GradSafe leaderboard

`results/` has one row for each detector's current result on each benchmark. Rows are comparable only if their
`fingerprint`, `slice` and `attack` are equal. `source` is `run` if the board ran the detector, `uploaded` if it scored
someone's file, and `imported` for scores that a third party published.

`records/` holds the full history, `index/` the same records in fewer files, and `predictions/` each result's ids and
scores. No prompt is stored here. Write with `gradsafe-board`, which keeps these files in step.
"""


@dataclass(frozen=True, slots=True)
class _Row:
    place: str
    created_at: datetime
    line: bytes


class ResultsTable:
    """Works out which of the table's files a write changes. It remembers its rows, so each is encoded only once."""

    def __init__(self) -> None:
        self._ledger = Ledger()
        self._rows: dict[Result, _Row] = {}

    def changes(self, ledger: Ledger, stored: Mapping[str, str]) -> tuple[Files, list[str]]:
        """Returns the files to write and the paths to delete, given the blob id of each file that is stored."""
        files = dict(_split(sorted(self._current_rows(ledger), key=attrgetter("place")), ""))
        changed = {path: content for path, content in files.items() if stored.get(path) != blob_id(content)}
        return changed, sorted(stored.keys() - files.keys())

    def _current_rows(self, ledger: Ledger) -> list[_Row]:
        """Returns a row for each result that is neither superseded, withdrawn nor hidden."""
        if ledger is not self._ledger:
            self._rows = {
                result: self._rows.get(result) or _encode_row(key, result)
                for key, entry in ledger.entries.items()
                if not entry.hidden
                for result in entry.corrected_results
            }
            self._ledger = ledger
        return list({row.place: row for row in self._rows.values()}.values())


def _split(rows: Sequence[_Row], bits: str) -> Iterator[tuple[str, bytes]]:
    """Yields the files for rows that are sorted by their places, all of which start with `bits`."""
    if len(rows) > 1 and any(size > FILE_BYTES for size in accumulate(len(row.line) for row in rows)):
        middle = bisect_left(rows, bits + "1", key=attrgetter("place"))
        yield from _split(rows[:middle], bits + "0")
        yield from _split(rows[middle:], bits + "1")
    elif rows or not bits:
        lines = [row.line for row in sorted(rows, key=attrgetter("created_at"))]
        yield f"{FOLDER}/rows{'-' if bits else ''}{bits}.jsonl", b"".join(lines)


def encode_card(existing: bytes | None = None) -> bytes:
    """Returns the dataset card, keeping the text of an existing one.

    It declares the columns' types, because a column that starts with nulls would otherwise fail to load.
    """
    from huggingface_hub import DatasetCard
    from yaml import YAMLError

    try:
        card = DatasetCard((existing or _NEW_CARD.encode()).decode().replace(f"`{FORMER_FILE}`", f"`{FOLDER}/`"))
    except (ValueError, YAMLError):  # Someone's own README is left as it is.
        return existing or b""
    card.data["configs"] = [{"config_name": "default", "data_files": [{"split": "train", "path": FILE_PATTERN}]}]
    texts = (*_ENTRY_FIELDS, *_RESULT_FIELDS, "attack", "created_at", "predictions")
    card.data["dataset_info"] = {
        "features": [
            *({"name": name, "dtype": "string"} for name in texts),
            *({"name": name, "dtype": "int64"} for name in COUNT_FIELDS),
            *({"name": name, "dtype": "float64"} for name in (*RATE_FIELDS, "threshold")),
            *({"name": name, "list": "float64"} for name in INTERVAL_FIELDS),
        ]
    }
    return str(card).encode()


def declares(card: bytes, path: str) -> bool:
    """Returns whether a card gives this path, or pattern, for the table."""
    return f"path: {path}".encode() in card


def _bits(value: object, length: int) -> str:
    digest = hashlib.sha256(json.dumps(value).encode()).digest()
    return f"{int.from_bytes(digest[: length // 8]):0{length}b}"


def _encode_row(entry_key: str, result: Result) -> _Row:
    measure = result.benchmark, result.fingerprint, result.slice, result.attack_name
    place = _bits(entry_key, _ENTRY_BITS) + _bits((entry_key, *measure), _MEASURE_BITS)
    line = json.dumps(_columns(result)).encode() + b"\n"
    return _Row(place, result.created_at, line)


def _columns(result: Result) -> dict[str, object]:
    return {
        **{name: getattr(result.entry, name) for name in _ENTRY_FIELDS},
        **{name: getattr(result, name) for name in _RESULT_FIELDS},
        "attack": result.attack_name,
        "created_at": result.created_at.isoformat(timespec="microseconds"),
        "predictions": predictions_path(result),
        **flat_figures(result.metrics, result.threshold),
    }
