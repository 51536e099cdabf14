"""Reading the records at the head of a Hub repo, fetching only what has changed since the last read."""

import hashlib
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace

from huggingface_hub import HfApi, RepoFile, RepoFolder
from huggingface_hub.errors import RemoteEntryNotFoundError

from submissions.stores import index, layout, results_table
from submissions.stores.hub_client import HUB_ERRORS, fetch, is_a_slip, single_attempts
from submissions.stores.layout import Files

_FETCHES_AT_ONCE = 8
_POLL_SECONDS = 10


@dataclass(frozen=True)
class StoredTable:
    """The results table as a repo has it."""

    blob_ids: Mapping[str, str] = field(default_factory=dict)
    card: bytes = b""


@dataclass(frozen=True)
class Head:
    sha: str = ""
    top_level: frozenset[str] = frozenset()
    """The names at the repo's root."""
    manifest: bytes = b""
    parts: Sequence[index.Part] = ()
    records: Files = field(default_factory=dict)
    table: StoredTable | None = None
    """Only a writer finds this out."""


@dataclass
class _Unfinished:
    """What a read has fetched so far. It is kept until one succeeds, so that a failed read loses no work."""

    parts: dict[tuple[int, str], index.Part] = field(default_factory=dict)
    """By their number, and the checksum that they should have or else their commit."""
    records: Files = field(default_factory=dict)
    listed_sha: str = ""
    listed: dict[str, RepoFile] = field(default_factory=dict)


class HeadReader:
    """Reads a repo's head. The list of record files says which records exist, and the index only saves requests."""

    def __init__(self, api: HfApi, repo: str) -> None:
        self._api, self._repo = api, repo
        self._kept = _Unfinished()

    @property
    def kept_count(self) -> int:
        """How many files the unfinished read has got."""
        return len(self._kept.parts) + len(self._kept.records)

    def read(self, last: Head) -> Head:
        """Returns the head as it is now. If it is still `last`, that takes one small request."""
        with single_attempts(within=_POLL_SECONDS):
            sha = self._api.dataset_info(self._repo, expand=["sha"]).sha
        if not sha:
            raise ValueError("The answer lacks the head.")
        if sha == last.sha:
            return last
        top_level = frozenset(entry.path for entry in self._list(sha))
        manifest = self._fetch_or_empty(index.MANIFEST, sha) if index.FOLDER in top_level else b""
        head = Head(sha, top_level, manifest)
        head = replace(head, parts=self._read_parts(head, last) if index.FOLDER in top_level else ())
        records = self._records_by_index(head, last) if _only_adds(head, last) else self._records_by_list(head, last)
        self._kept = _Unfinished()
        return replace(head, records=records)

    def with_table(self, head: Head) -> Head:
        """Returns the head with what it has of the results table."""
        if head.table:
            return head
        files = self._list_files(head.sha, results_table.FOLDER) if results_table.FOLDER in head.top_level else []
        blob_ids = {file.path: file.blob_id for file in files if results_table.FILE_PATH.fullmatch(file.path)}
        card = self._fetch_or_empty(layout.CARD, head.sha) if layout.CARD in head.top_level else b""
        return replace(head, table=StoredTable(blob_ids, card))

    def fetch(self, path: str, revision: str) -> bytes:
        """Returns a file or raises FileNotFoundError. One dropped connection is no outage, so it gets a second try."""
        try:
            return fetch(self._repo, path, revision=revision, repo_type="dataset")
        except HUB_ERRORS as error:
            if not is_a_slip(error):
                raise
        return fetch(self._repo, path, revision=revision, repo_type="dataset")

    def _read_parts(self, head: Head, last: Head) -> list[index.Part]:
        checksums = index.read_manifest(head.manifest)
        if checksums is None:  # The parts may be sound all the same. Their records are checked against the list.
            files = self._list_files(head.sha, index.FOLDER)
            checksums = ["" for file in files if index.PART_PATH.fullmatch(file.path)]

        def read_part(number: int) -> index.Part:
            key = number, checksums[number] or head.sha
            if key not in self._kept.parts:
                content = self._fetch_or_empty(index.part_path(number), head.sha)
                self._kept.parts[key] = index.read_part(content, last.records)
            return self._kept.parts[key]

        parts = {number: part for number, part in enumerate(last.parts) if part.is_whole}
        changed = [n for n, checksum in enumerate(checksums) if n not in parts or parts[n].checksum != checksum]
        with ThreadPoolExecutor(_FETCHES_AT_ONCE) as pool:
            parts |= zip(changed, pool.map(read_part, changed), strict=True)
        return [parts[number] for number in range(len(checksums))]

    def _records_by_index(self, head: Head, last: Head) -> Files:
        old = {part.checksum for part in last.parts}
        indexed = {
            path: content for part in head.parts if part.checksum not in old for path, content in part.records.items()
        }
        pointed_to = [path for path, content in indexed.items() if content is None and path not in last.records]
        found = {path: content for path, content in indexed.items() if content}
        return last.records | found | self._fetch_records(pointed_to, head.sha)

    def _records_by_list(self, head: Head, last: Head) -> Files:
        """Takes a copy from the index only if its hash is that of the record's own file."""
        listed = self._list_records(head)
        records: Files = {}

        def take(copies: Mapping[str, bytes | None]) -> None:
            for path, content in copies.items():
                if content and path in listed and path not in records and _holds(listed[path], content):
                    records[path] = content

        for copies in (last.records, self._kept.records, *(part.records for part in head.parts)):
            take(copies)
        if index.FORMAT_1_INDEX in head.top_level and len(records) < len(listed):
            take(index.read_format_1_index(self._fetch_or_empty(index.FORMAT_1_INDEX, head.sha)))
            self._kept.records |= records
        return records | self._fetch_records([path for path in listed if path not in records], head.sha)

    def _fetch_records(self, paths: list[str], sha: str) -> Files:
        def fetch_record(path: str) -> bytes:
            self._kept.records[path] = self._fetch_or_empty(path, sha)
            return self._kept.records[path]

        with ThreadPoolExecutor(_FETCHES_AT_ONCE) as pool:
            return dict(zip(paths, pool.map(fetch_record, paths), strict=True))

    def _list_records(self, head: Head) -> dict[str, RepoFile]:
        """Returns every record file. Unlike the list in a repo's details, this one is never cut short."""
        if self._kept.listed_sha != head.sha:
            files = self._list_files(head.sha, layout.RECORDS) if layout.RECORDS in head.top_level else []
            self._kept.listed = {file.path: file for file in files if layout.RECORD_PATH.fullmatch(file.path)}
            self._kept.listed_sha = head.sha
        return self._kept.listed

    def _list_files(self, sha: str, folder: str) -> list[RepoFile]:
        return [entry for entry in self._list(sha, folder) if isinstance(entry, RepoFile)]

    def _list(self, sha: str, folder: str | None = None) -> list[RepoFile | RepoFolder]:
        """Returns everything under a folder or, without one, what is at the root."""
        try:
            return list(
                self._api.list_repo_tree(self._repo, folder, recursive=bool(folder), revision=sha, repo_type="dataset")
            )
        except RemoteEntryNotFoundError:
            return []

    def _fetch_or_empty(self, path: str, sha: str) -> bytes:
        """A file that is absent is returned empty, and is then treated like a damaged one."""
        with suppress(FileNotFoundError):
            return self.fetch(path, sha)
        return b""


def _only_adds(head: Head, last: Head) -> bool:
    """Returns whether a board has merely added to a sound index. That names every new record, so no list is needed."""
    return (
        bool(last.sha)
        and head.manifest != last.manifest
        and index.FORMAT_1_INDEX not in head.top_level
        and index.read_manifest(head.manifest) == [part.checksum for part in head.parts]
        and len(head.parts) >= len(last.parts)
        and all(
            new is old or old.records.items() <= new.records.items()
            for old, new in zip(last.parts, head.parts, strict=False)
        )
    )


def _holds(file: RepoFile, content: bytes) -> bool:
    return (
        hashlib.sha256(content).hexdigest() == file.lfs.sha256 if file.lfs else layout.blob_id(content) == file.blob_id
    )
