"""Cuts a write into commits that each send at most 500 kB.

New records come first, with their predictions and their lines of the index. Then comes the results table, and last
whatever else the index lacks. An ordinary write is all in one commit.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Literal

from submissions.records.ledger import Ledger
from submissions.stores import index, layout, results_table
from submissions.stores.hub_head import Head, StoredTable
from submissions.stores.layout import FILE_OVERHEAD, Files
from submissions.stores.results_table import ResultsTable
from submissions.stores.store import Addition

COMMIT_BYTES = 500_000
_CONTENT_BYTES = COMMIT_BYTES * 3 // 4 - 10_000  # Files are sent as Base64. The rest is for headers and the like.
_RECORDS_PER_COMMIT = 40  # With their predictions, this stays under the Hub's advised 100 files.
_DELETION_BYTES = 100


@dataclass(frozen=True)
class Commit:
    files: Files
    deleted: Sequence[str]
    records: Files
    """Every record file once the commit has landed. `parts` is the index as it is then."""
    parts: Sequence[index.Part]
    remains: Literal["records", "table", "index", ""]
    """What the write's next commit is for, if it needs one."""

    def outcome(self, parent: Head, sha: str) -> Head:
        """Returns the head that this commit has made, which saves reading it back."""
        top_level = parent.top_level.difference(self.deleted) | {path.partition("/")[0] for path in self.files}
        stored = parent.table or StoredTable()
        blob_ids = {path: blob_id for path, blob_id in stored.blob_ids.items() if path not in self.deleted}
        blob_ids |= {
            path: layout.blob_id(self.files[path]) for path in filter(results_table.FILE_PATH.fullmatch, self.files)
        }
        table = replace(stored, blob_ids=blob_ids, card=self.files.get(layout.CARD, stored.card))
        return Head(sha, top_level, self.files[index.MANIFEST], self.parts, self.records, table)


def plan_commit(head: Head, ledger: Ledger, additions: Sequence[Addition], table: ResultsTable | None) -> Commit | None:
    """Returns the next commit, or None if the repo needs none. Without a `table`, the one in the repo is left alone."""
    room = _CONTENT_BYTES - len(index.encode_manifest(head.parts, head.sha))
    # A part of the index that is under half full is always added to, or small parts would pile up.
    free = room - (min(head.parts[-1].size, index.PART_BYTES // 2) if head.parts else 0)
    sizes = [_size(each.files) + len(index.encode_line(each.path, each.content)) for each in additions]
    if additions and sizes[0] > free and additions[0].predictions:  # Large predictions go ahead of their record.
        manifest = {index.MANIFEST: index.encode_manifest(head.parts, head.sha)}
        return Commit(additions[0].predictions | manifest, [], head.records, head.parts, "records")

    batch = additions[: min(_count_within(sizes, free), _RECORDS_PER_COMMIT)]
    files = {path: content for each in batch for path, content in each.files.items()}
    step = _TableStep(is_last=table is None)
    if table and len(batch) == len(additions):
        after = ledger.with_records([each.record for each in batch])
        step = _table_step(head, table, after, free - sum(sizes), may_be_partial=not batch)
    files |= step.files

    new = {each.path: each.content for each in batch}
    records = head.records | new
    update = index.update(head.parts, records, list(new), room - _size(files) - _DELETION_BYTES * len(step.deleted))
    deleted = [*step.deleted, *(head.top_level & {index.FORMAT_1_INDEX} if update.is_complete else ())]
    is_manifest_right = index.read_manifest(head.manifest) == [part.checksum for part in update.parts]
    if is_manifest_right and not (files or deleted or update.files):
        return None
    files |= update.files | {index.MANIFEST: index.encode_manifest(update.parts, head.sha)}
    commit = Commit(files, deleted, records, update.parts, "" if update.is_complete else "index")
    if len(batch) < len(additions):
        return replace(commit, remains="records")
    return commit if step.is_last else replace(commit, remains="table")


@dataclass(frozen=True)
class _TableStep:
    files: Files = field(default_factory=dict)
    deleted: Sequence[str] = ()
    is_last: bool = False


def _table_step(head: Head, table: ResultsTable, ledger: Ledger, room: int, *, may_be_partial: bool) -> _TableStep:
    """Returns all of the table's changes if they fit. Otherwise it returns some of them, or none."""
    changed, stale = table.changes(ledger, head.table.blob_ids if head.table else {})
    card, former = _changed_card(head), head.top_level & {results_table.FORMER_FILE}
    room -= _DELETION_BYTES * (len(stale) + len(former)) + _size(card)
    # The card changes last, so a reader who goes by it never finds half of a new table.
    if _size(changed) <= room or (may_be_partial and not changed):
        return _TableStep(changed | card, [*stale, *former], is_last=True)
    if not may_be_partial:
        return _TableStep()
    count = _count_within([FILE_OVERHEAD + len(content) for content in changed.values()], room)
    return _TableStep(dict(list(changed.items())[:count]), stale)


def _changed_card(head: Head) -> Files:
    """Returns the card if it has yet to declare the table. A release of format 1 sets it back when it writes."""
    existing = head.table.card if head.table else b""
    if results_table.declares(existing, results_table.FILE_PATTERN):
        return {}
    card = results_table.encode_card(existing)
    return {} if card == existing else {layout.CARD: card}


def _size(files: Files) -> int:
    # The card is sent twice, as the Hub checks it first.
    return sum(FILE_OVERHEAD + len(content) for content in files.values()) + len(files.get(layout.CARD, b""))


def _count_within(sizes: Sequence[int], room: int) -> int:
    """Returns how many of the first items fit. It is at least one, since a file cannot be split."""
    return max(1, sum(total <= room for total in accumulate(sizes)))
