"""One request to store records, and the files that it comes to."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import timedelta

from submissions.records.ledger import Ledger
from submissions.records.schema import Record, Result, now
from submissions.stores import layout
from submissions.stores.layout import Files


@dataclass(frozen=True)
class Addition:
    """A record that is ready to be stored."""

    record: Record
    path: str
    content: bytes
    predictions: Files
    """The file of its predictions, if it has any that are still to be stored."""

    @property
    def files(self) -> Files:
        """Its files, in the order in which a record is never without its predictions."""
        return self.predictions | {self.path: self.content}


@dataclass(frozen=True)
class Write:
    """Records to store. On the Hub, many or large ones take several commits."""

    records: Sequence[Record]
    predictions: Files
    """The files of predictions that are still to be stored. A store removes each that it has sent ahead."""
    contents: Files = field(default_factory=dict)
    """The files of records that are copied. Any other record is encoded here."""
    check: Callable[[Ledger], None] = lambda ledger: None
    keep_times: bool = False
    updates_table: bool = True

    def additions(self, ledger: Ledger, stored: Files) -> list[Addition]:
        """Returns the records that are not yet stored, unless `check` refuses them.

        The check sees the store without this write's own records, so it is not misled if a part has already landed.
        """
        new = [record for record in self.records if layout.path_of(record) not in stored]
        if self.records and not new:
            return []
        if len(new) == len(self.records):
            self.check(ledger)
        else:
            own = {record.id for record in self.records}
            self.check(Ledger((record for record in ledger.records if record.id not in own), ledger.problems))
        return [self._addition(record) for record in (new if self.keep_times else _stamped(new, ledger))]

    def _addition(self, record: Record) -> Addition:
        path = layout.path_of(record)
        attached = [layout.predictions_path(record)] if isinstance(record, Result) else []
        predictions = {each: self.predictions[each] for each in attached if each in self.predictions}
        return Addition(record, path, self.contents.get(path) or layout.encode_record(record), predictions)


def _stamped(records: Sequence[Record], ledger: Ledger) -> list[Record]:
    """Later writes get later times, even from a machine whose clock is behind."""
    start = max([now(), *(record.created_at for record in ledger.records[-1:])])
    return [
        record.model_copy(update={"created_at": start + timedelta(microseconds=offset)})
        for offset, record in enumerate(records, 1)
    ]
