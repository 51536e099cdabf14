"""Reading the records at the head of a Hub repo, fetching only what has changed since the last read."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field

from huggingface_hub import HfApi, RepoFile, RepoFolder
from huggingface_hub.errors import RemoteEntryNotFoundError

from submissions.hub_client import fetch, single_attempts
from submissions.stores import index, layout
from submissions.stores.layout import Files

_FETCHES_AT_ONCE = 8
_POLL_SECONDS = 10


@dataclass(frozen=True)
class Head:
    """What is known of one commit."""

    sha: str = ""
    top_level: frozenset[str] = frozenset()
    """The names of the files and folders at the repo's root."""
    parts: Mapping[str, str] = field(default_factory=dict)
    """The checksum of each part of the index that was found intact."""
    records: Files = field(default_factory=dict)

    def holds(self, path: str, content: bytes) -> bool:
        """Returns whether the repo already has this very part of the index."""
        return path in self.parts and self.parts[path] == index.checksum(content)

    def after_writing(self, sha: str, records: Files, summaries: Files) -> "Head":
        """Returns the head that our own commit of these files has made."""
        top_level = (self.top_level | {index.FOLDER, layout.CARD}) - {index.FORMAT_1_INDEX}
        return Head(sha, top_level, index.read_manifest(summaries[index.MANIFEST]) or {}, self.records | records)


class HeadReader:
    """Reads a repo's head. The list of record files says which records exist, and the index only saves requests."""

    def __init__(self, api: HfApi, repo: str) -> None:
        self._api, self._repo = api, repo
        self._fetched: Files = {}
        """The records fetched singly by a read that has not finished, so that a failed one can carry on."""

    def read(self, last: Head) -> Head:
        """Returns the head as it is now. If it is still `last`, that takes one small request."""
        with single_attempts(within=_POLL_SECONDS):
            sha = self._api.dataset_info(self._repo, expand=["sha"]).sha
        if not sha:
            raise ValueError("The answer lacks the head.")
        if sha == last.sha:
            return last
        top_level = frozenset(entry.path.partition("/")[0] for entry in self._list(sha))
        manifest = index.read_manifest(self._fetch_or_empty(index.MANIFEST, sha)) if index.FOLDER in top_level else None
        parts, indexed = self._read_changed_parts(manifest or {}, last, sha)
        known = last.records | self._fetched | {path: content for path, content in indexed.items() if content}

        # If a board of this format made the change, its sound index names every new record, and no list is needed.
        is_index_enough = last.sha and indexed and parts == manifest and index.FORMAT_1_INDEX not in top_level
        if is_index_enough:
            paths = list(last.records | indexed)
        else:
            sizes = self._record_sizes(sha) if layout.RECORDS in top_level else {}
            if index.FORMAT_1_INDEX in top_level and sizes.keys() - known.keys():
                known = index.read_format_1_index(self._fetch_or_empty(index.FORMAT_1_INDEX, sha)) | known
            paths = list(sizes)
            known = {path: content for path, content in known.items() if len(content) == sizes.get(path)}
        known |= self._fetch_records([path for path in paths if path not in known], sha)
        self._fetched = {}
        return Head(sha, top_level, parts, {path: known[path] for path in paths})

    def _read_changed_parts(
        self, manifest: dict[str, str], last: Head, sha: str
    ) -> tuple[dict[str, str], dict[str, bytes | None]]:
        """Returns the checksums of the parts that are intact, and the records in those that have changed."""
        changed = [path for path, checksum in manifest.items() if last.parts.get(path) != checksum]
        intact = dict(manifest)
        indexed: dict[str, bytes | None] = {}
        with ThreadPoolExecutor(_FETCHES_AT_ONCE) as pool:
            contents = pool.map(lambda path: self._fetch_or_empty(path, sha), changed)
            for path, content in zip(changed, contents, strict=True):
                if index.checksum(content) == manifest[path]:
                    indexed |= index.read_part(content)
                else:
                    del intact[path]
        return intact, indexed

    def _fetch_records(self, paths: list[str], sha: str) -> Files:
        def fetch_record(path: str) -> bytes:
            self._fetched[path] = self._fetch_or_empty(path, sha)
            return self._fetched[path]

        with ThreadPoolExecutor(_FETCHES_AT_ONCE) as pool:
            return dict(zip(paths, pool.map(fetch_record, paths), strict=True))

    def _record_sizes(self, sha: str) -> dict[str, int]:
        """Returns the size of every record file. Unlike the list in a repo's details, this one is never cut short."""
        files = (entry for entry in self._list(sha, layout.RECORDS) if isinstance(entry, RepoFile))
        return {file.path: file.size for file in files if layout.RECORD_PATH.fullmatch(file.path)}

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
            return fetch(self._repo, path, revision=sha, repo_type="dataset")
        return b""
