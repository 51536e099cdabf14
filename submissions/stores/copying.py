"""One store's records into another."""

from evaluators.errors import BoardError, first_few
from submissions.stores.store import Store

_RECORDS_AT_ONCE = 200  # Their predictions are held in memory.


def copy_store(source: Store, target: Store) -> int:
    """Adds the records that `target` lacks, byte for byte, and returns how many. It is safe to run again."""
    ledger = source.read()
    if ledger.problems:
        raise BoardError(f"Nothing was copied, since it would not be whole. {ledger.problems[0]}")
    if not ledger.records:
        raise BoardError("The store to copy from holds no records.")
    target.append([])  # Creates the repo or folder.
    existing = target.read()
    owners = {key: (entry.owner, existing.entry(key).owner) for key, entry in ledger.entries.items()}
    if disputed := [key for key, pair in owners.items() if None not in pair and pair[0] != pair[1]]:
        raise BoardError(f"Nothing was copied: these names have other owners in the target: {first_few(disputed)}.")
    known = {record.id for record in existing.records}
    missing = [record for record in ledger.records if record.id not in known]
    for start in range(0, len(missing), _RECORDS_AT_ONCE):
        target.append_copies(source, missing[start : start + _RECORDS_AT_ONCE])
    target.append([])  # Writes the results table.
    return len(missing)
