"""The files of a store, and their contents."""

import hashlib
import json
import re
from contextlib import suppress
from typing import Annotated

from pydantic import Field, TypeAdapter, ValidationError

from submissions.records.schema import FORMAT, Record, Result

CARD = "README.md"
RECORDS, PREDICTIONS = "records", "predictions"
RECORD_PATH = re.compile(rf"{RECORDS}/[a-z]+/[0-9a-f]{{2}}/[0-9a-f]{{32}}\.json")
FILE_OVERHEAD = 800
"""The bytes that a file adds to a commit besides its content: its name, and a sample that is sent ahead."""

Files = dict[str, bytes]
_RECORD: TypeAdapter[Record] = TypeAdapter(Annotated[Record, Field(discriminator="type")])


def record_path(kind: str, record_id: str) -> str:
    # Sharded, since a Hub folder holds at most 10,000 files. No user's text is ever part of a path.
    return f"{RECORDS}/{kind}/{record_id[:2]}/{record_id}.json"


def path_of(record: Record) -> str:
    return record_path(record.type, record.id)


def predictions_path(result: Result) -> str:
    return f"{PREDICTIONS}/{result.id[:2]}/{result.id}.json"


def blob_id(content: bytes) -> str:
    """Returns Git's id for a file with this content, which the Hub's lists of files give."""
    digest = hashlib.sha1(b"blob %d\0" % len(content), usedforsecurity=False)
    digest.update(content)
    return digest.hexdigest()


def encode_record(record: Record) -> bytes:
    """Returns a record's file, which is one line of JSON."""
    return record.model_dump_json(exclude_none=True).encode() + b"\n"


def decode_record(path: str, content: bytes) -> Record | str:
    """Returns the record in a file, or a sentence that says why it is left out."""
    with suppress(ValidationError):
        record = _RECORD.validate_json(content)
        if path == record_path(record.type, record.id) and {"format", "id", "created_at"} <= record.model_fields_set:
            return record
    version = parse_object(content).get("format")
    if isinstance(version, int) and version > FORMAT:
        return f"{path} has format {version}, and this release reads formats 1 to {FORMAT}. Upgrade to read it."
    return f"{path} is damaged and is left out."


def parse_object(content: bytes) -> dict[str, object]:
    """Returns the JSON object in a file, or an empty one if the file holds anything else."""
    try:
        parsed = json.loads(content)
    except (ValueError, RecursionError):
        return {}
    return parsed if isinstance(parsed, dict) else {}
