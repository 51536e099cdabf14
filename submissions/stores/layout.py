"""The files of a store, and their contents."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Annotated

from pydantic import Field, TypeAdapter, ValidationError

from submissions.records import FORMAT, Record, Result

INDEX = "index.jsonl"
RESULTS_TABLE = "results.jsonl"
CARD = "README.md"
RECORDS = "records"
RECORD_PATH = re.compile(rf"{RECORDS}/[a-z]+/[0-9a-f]{{2}}/[0-9a-f]{{32}}\.json")

Files = dict[str, bytes]
_RECORD: TypeAdapter[Record] = TypeAdapter(Annotated[Record, Field(discriminator="type")])


def record_path(kind: str, record_id: str) -> str:
    # Sharded, since a Hub folder holds at most 10,000 files. No user's text is ever part of a path.
    return f"{RECORDS}/{kind}/{record_id[:2]}/{record_id}.json"


def predictions_path(result: Result) -> str:
    return f"predictions/{result.id[:2]}/{result.id}.json"


def encode_record(record: Record) -> bytes:
    return record.model_dump_json(exclude_none=True).encode() + b"\n"


def decode_record(path: str, content: bytes) -> Record | str:
    """The record, or a sentence that says why it is left out."""
    with suppress(ValidationError):
        record = _RECORD.validate_json(content)
        if path == record_path(record.type, record.id) and {"format", "id", "created_at"} <= record.model_fields_set:
            return record
    version = _envelope(content).get("format")
    if isinstance(version, int) and version > FORMAT:
        return f"{path} has format {version}, and this release reads format {FORMAT}. Upgrade gradsafe-leaderboard."
    return f"{path} is damaged and is left out."


def encode_index(records: Iterable[bytes]) -> bytes:
    """One record a line. A JSON text's own line breaks are only white space."""
    return b"".join(b" ".join(content.strip().splitlines()) + b"\n" for content in records)


def decode_index(content: bytes) -> Files:
    """Skips damaged lines: their records are then read from their own files."""
    envelopes = ((_envelope(line), line) for line in content.splitlines(keepends=True))
    return {record_path(str(head.get("type")), str(head.get("id"))): line for head, line in envelopes if head}


def _envelope(content: bytes) -> dict[str, object]:
    try:
        parsed = json.loads(content)
    except (ValueError, RecursionError):
        return {}
    return parsed if isinstance(parsed, dict) else {}
