"""The index: every record again, in a few files of bounded size, so that a reader need not fetch them one by one.

A write adds to the last part and changes the manifest, which lists each part's checksum. The index is never the only
copy of a record, so a damaged part costs time and loses nothing.
"""

import hashlib
import json
import math
import re
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, count

from submissions.stores import layout
from submissions.stores.layout import Files

_FORMAT = 2
FOLDER = "index"
MANIFEST = f"{FOLDER}/manifest.json"
PART_PATH = re.compile(rf"{FOLDER}/\d{{5}}\.jsonl")
FORMAT_1_INDEX = "index.jsonl"
PART_BYTES = 150_000
_LINE = re.compile(rb'^\{"path":"(?P<path>[\w/.]+)"(?:,"record":(?P<record>.*))?\}\n', re.MULTILINE)


@dataclass(frozen=True)
class Part:
    """What one file of the index holds. Without arguments, it stands for a file that is still to be mended."""

    records: Mapping[str, bytes | None] = field(default_factory=dict)
    """By path. A record that must be read from its own file is None."""
    checksum: str = ""
    size: int = 0
    is_whole: bool = False
    """Whether every line could be read."""

    def agrees_with(self, records: Files) -> bool:
        """Returns whether the part is whole, and holds nothing but copies of these records."""
        return self.is_whole and all(
            path in records and (content is None or content == records[path]) for path, content in self.records.items()
        )


def part_path(number: int) -> str:
    return f"{FOLDER}/{number:05}.jsonl"


def read_part(content: bytes, known: Files) -> Part:
    """Returns what a part's file holds. A record that is among the `known` ones takes no memory again."""
    records: dict[str, bytes | None] = {}
    readable = 0
    for line in _LINE.finditer(content):
        path, record = line["path"].decode(), None if line["record"] is None else line["record"] + b"\n"
        records[path] = known.get(path) if known.get(path) == record else record
        readable += line.end() - line.start()
    return Part(records, hashlib.sha256(content).hexdigest()[:16], len(content), readable == len(content))


def encode_line(path: str, content: bytes | None) -> bytes:
    """Returns a record's line. It only points to a record that is very large, or that a line could not hold exactly."""
    if content and len(content) < PART_BYTES / 2 and content.find(b"\n") == len(content) - 1:
        return b'{"path":"%b","record":%b}\n' % (path.encode(), content[:-1])
    return b'{"path":"%b"}\n' % path.encode()


@dataclass(frozen=True)
class Update:
    """The index after a write."""

    parts: Sequence[Part]
    files: Files
    """The parts that have changed."""
    is_complete: bool


def update(stored: Sequence[Part], records: Files, new: Sequence[str] = (), room: float = math.inf) -> Update:
    """Returns the index with the records that it lacks added, and with its damaged parts mended.

    The changed files take at most `room` bytes, or what the `new` records need if that is more. Those come first.
    """
    parts = [part if part.agrees_with(records) else Part() for part in stored]
    lacking = records.keys() - chain.from_iterable(part.records for part in parts)
    waiting = deque(dict.fromkeys(path for path in chain(new, records) if path in lacking))
    needed = sum(len(encode_line(path, records[path])) for path in new)
    room = max(room, needed)
    numbers = [number for number, part in enumerate(parts) if not part.records]
    if parts and parts[-1].records and parts[-1].size + needed <= room:  # Otherwise, it is cheaper to start a new one.
        numbers.append(len(parts) - 1)

    files = {}
    for number in chain(numbers, count(len(parts))):
        part = parts[number] if number < len(parts) else None
        kept = b"".join(encode_line(*item) for item in part.records.items()) if part else b""
        content = kept + _take_lines(waiting, records, min(PART_BYTES, room) - len(kept))
        must_be_emptied = part and not part.is_whole and room > needed + layout.FILE_OVERHEAD
        if content != kept or must_be_emptied:
            files[part_path(number)] = content
            parts[number : number + 1] = [read_part(content, records)]
            room -= len(content) or layout.FILE_OVERHEAD
        elif part is None:
            break
    return Update(parts, files, not waiting and all(part.is_whole for part in parts))


def _take_lines(waiting: deque[str], records: Files, room: float) -> bytes:
    """Removes from `waiting` as many records as fit, and returns their lines."""
    lines = bytearray()
    while waiting and len(lines) + len(line := encode_line(waiting[0], records[waiting[0]])) <= room:
        lines += line
        waiting.popleft()
    return bytes(lines)


def encode_manifest(parts: Sequence[Part], parent: str = "") -> bytes:
    """Returns the manifest. It names its commit's parent so that it differs in every commit that a board makes."""
    return (
        json.dumps({"format": _FORMAT, "parent": parent, "parts": [part.checksum for part in parts]}).encode() + b"\n"
    )


def read_manifest(content: bytes) -> list[str] | None:
    """Returns each part's checksum, or None if the manifest is damaged or of another format."""
    manifest = layout.parse_object(content)
    parts = manifest.get("parts")
    return list(map(str, parts)) if manifest.get("format") == _FORMAT and isinstance(parts, list) else None


def read_format_1_index(content: bytes) -> Files:
    """Returns the lines of format 1's single index file by their records' paths. It has no checksums to go by."""
    lines = ((layout.parse_object(line), line) for line in content.splitlines(keepends=True))
    return {layout.record_path(str(fields.get("type")), str(fields.get("id"))): line for fields, line in lines}
