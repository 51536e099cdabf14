"""The board that visitors get. It lacks the owner's tables and cannot write, so no view needs a check of its own."""

from collections.abc import Callable, Collection
from functools import lru_cache, partial

from evaluators.benchmarks.benchmark import OWN_PREFIX
from evaluators.detectors.kinds.gradsafe import PAIRS, PAPER
from evaluators.errors import BoardError
from leaderboard.board.board import Board
from leaderboard.hosting.gate import READ_ONLY
from submissions.records.ledger import Ledger
from submissions.records.schema import SHIPPED_OWNER, Claim, Failure, JudgeRequest, Record, Result, Withdrawal
from submissions.stores import Store
from submissions.stores.store import Write

_SETTINGS_THAT_NAME_A_TABLE = ("training_data", "references")


def board_for_visitors(board: Board) -> Board:
    """Returns a board with the same public results and data. Of its own benchmarks it keeps only the private ones."""
    shown = [each for each in board.datasets.given if each.is_private or not each.is_own]
    store = _PartOfStore(board.store, partial(without_own_tables, shown={each.key for each in shown}))
    visitors = Board(store, own_benchmarks=shown, settings=board.settings, read_only_because=READ_ONLY)
    visitors.share_caches_with(board)
    return visitors


def without_own_tables(stored: Ledger, shown: Collection[str]) -> Ledger:
    """Returns the ledger as if nothing had been run on an own table, other than those whose keys are `shown`."""

    def is_shown(key: str) -> bool:
        return not key.startswith(OWN_PREFIX) or key in shown

    def is_kept(record: Record) -> bool:
        if isinstance(record, Claim | Failure):
            return record.request_id in stored.jobs and is_kept(stored.jobs[record.request_id].request)
        if not isinstance(record, Withdrawal):
            return is_shown(record.benchmark)
        entry = stored.entry(record.name)
        made: list[Record] = [
            *(each for each in entry.history if isinstance(each, Result)),
            *(job.request for job in entry.jobs),
        ]
        return not made or entry.owner == SHIPPED_OWNER or any(map(is_kept, made))

    return Ledger((_without_names(each, is_shown) for each in stored.records if is_kept(each)), stored.problems)


def _without_names(record: Record, is_shown: Callable[[str], bool]) -> Record:
    """Returns a record on a public benchmark without the name of an own table that its detector learned from."""
    if not isinstance(record, Result | JudgeRequest):
        return record
    listed = record.entry.trained_on_benchmarks
    kept = tuple(filter(is_shown, listed))
    changes: dict[str, object] = {}
    if kept != listed:
        changes["entry"] = record.entry.model_copy(update={"trained_on_benchmarks": kept})
    if isinstance(record, Result) and (
        changes or record.provenance.settings.get("references") not in (None, PAPER, PAIRS)
    ):
        settings = {
            key: each for key, each in record.provenance.settings.items() if key not in _SETTINGS_THAT_NAME_A_TABLE
        }
        changes["provenance"] = record.provenance.model_copy(update={"settings": settings, "command": None})
    return record.model_copy(update=changes) if changes else record


class _PartOfStore(Store):
    """Gives a part of another store's records, and takes none."""

    def __init__(self, whole: Store, part_of: Callable[[Ledger], Ledger]) -> None:
        super().__init__()
        self._whole, self._part_of = whole, lru_cache(maxsize=1)(part_of)
        self.outlives_a_space = whole.outlives_a_space

    def recent(self) -> Ledger:
        ledger = self._part_of(self._whole.recent())
        self.outage = self._whole.outage
        return ledger

    @property
    def is_loading(self) -> bool:
        return self._whole.is_loading

    @property
    def write_trouble(self) -> str | None:
        return self._whole.write_trouble

    def _read_records(self) -> None:
        self._ledger = self._part_of(self._whole.read())

    def _read_file(self, path: str, patiently: bool) -> bytes:
        return self._whole._read_file(path, patiently)

    def _commit(self, write: Write) -> None:
        raise BoardError(READ_ONLY)
