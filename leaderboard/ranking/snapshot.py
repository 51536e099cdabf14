"""Everything on a board at one moment."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import cast

from evaluators.benchmarks import Benchmark
from evaluators.benchmarks.attacks import ATTACKS
from evaluators.errors import counted
from evaluators.support.caching import SizedCache
from submissions.desk.shipped_names import names_on_board
from submissions.records.details import with_details
from submissions.records.ledger import Entry, Ledger
from submissions.records.schema import JudgeRequest, Record, Result, name_key

_REMEMBERED_RESULTS = 200_000


@dataclass(frozen=True)
class DataVersion:
    """Identifies the copy of a benchmark that results must have been measured on to be ranked together."""

    fingerprint: str | None
    digest: str | None


class Snapshot:
    """Holds the stored records on top of the shipped ones. It never changes, so its ranks can be remembered."""

    def __init__(self, shipped: Ledger, stored: Ledger, bundled: Iterable[Result] = ()) -> None:
        """`bundled` are the results made from scores that datasets themselves hold."""
        names = names_on_board(shipped, stored)
        renamed = (with_details(result, name=names[name_key(result.entry.name)]) for result in shipped.results)
        records = {record.id: record for record in (*stored.records, *renamed, *bundled)}
        for entry in stored.entries.values():
            for key, details in entry.corrections.items():
                records[key] = with_details(cast(Result, records[key]), **details)
        self.ledger = Ledger(records.values())
        self._entries: dict[str, dict[str, Entry]] = defaultdict(dict)
        self._results: dict[str, list[Result]] = defaultdict(list)
        self._attacked: dict[str, dict[str, list[Result]]] = defaultdict(lambda: defaultdict(list))
        self._versions: dict[str, set[tuple[str, str]]] = defaultdict(set)
        self._current = SizedCache[list[Result]](_REMEMBERED_RESULTS, lambda results: 50 + len(results))
        for key, entry in self.ledger.entries.items():
            for result in () if entry.hidden else entry.results:
                if result.attack is None:
                    self._entries[result.benchmark][key] = entry
                    self._results[result.benchmark].append(result)
                    self._versions[result.benchmark].add((result.fingerprint, result.digest))
                elif result.attack.name in ATTACKS:
                    self._attacked[result.benchmark][key].append(result)

    def results_on(self, benchmark: str) -> list[Result]:
        """Returns the visible entries' results on a benchmark's plain prompts, superseded ones included."""
        return self._results.get(benchmark, [])

    def current_results(self, benchmark: str, slice_key: str, version: DataVersion) -> list[Result]:
        """Returns each visible entry's latest result that covers a slice, preferring one on this version."""
        entries = self._entries.get(benchmark, {}).values()
        found = (entry.current(benchmark, version.fingerprint, slice_key=slice_key) for entry in entries)
        return self._current.get_or_make((benchmark, slice_key, version), lambda: list(filter(None, found)))

    def attacked_results(self, benchmark: str, slice_key: str | None = None) -> dict[str, list[Result]]:
        """Returns, by the key of each visible entry's name, its latest result under each attack that covers a slice.

        Without a slice, it returns all its results under attack, superseded ones included.
        """
        found: dict[str, list[Result]] = {}
        for key, results in self._attacked.get(benchmark, {}).items():
            if slice_key is None:
                found[key] = results
            elif latest := {result.attack_name: result for result in results if result.covers(slice_key)}:
                found[key] = [latest[attack] for attack in ATTACKS if attack in latest]
        return found

    def partial_entries(self, benchmark: str) -> dict[str, int]:
        """Returns, for each slice, how many entries scored it without scoring the whole benchmark."""
        names: dict[str, set[str]] = defaultdict(set)
        for result in self.results_on(benchmark):
            names[result.slice].add(name_key(result.entry.name))
        whole = names.pop("", set())
        return {key: len(found - whole) for key, found in names.items() if found - whole}

    def declared_version(self, benchmark: Benchmark) -> DataVersion | None:
        """Returns the declared version if every result was measured on it. Otherwise only the dataset can tell."""
        declared = DataVersion(benchmark.fingerprint, benchmark.digest)
        measured_on = self._versions.get(benchmark.key, set())
        return declared if measured_on <= {(declared.fingerprint, declared.digest)} else None

    def version_without_dataset(self, benchmark: Benchmark) -> DataVersion:
        """Returns the version to go by when the dataset cannot be had: the declared one, or the latest result's."""
        latest = max(self.results_on(benchmark.key), key=lambda result: result.created_at, default=None)
        source = benchmark if benchmark.fingerprint or latest is None else latest
        return DataVersion(source.fingerprint, source.digest)


def without_public_past(stored: Ledger, private_keys: Collection[str]) -> Ledger:
    """Returns the ledger without what was measured on these benchmarks while their prompts could be read.

    Such a result proves nothing and may be about a small slice, and the failure of such a job may quote a row.
    """

    def is_past(record: Record) -> bool:
        if not isinstance(record, Result | JudgeRequest) or record.benchmark not in private_keys:
            return False
        if isinstance(record, Result):
            return not record.is_private or record.source != "run"
        job = stored.jobs[record.id]
        return is_past(job.result) if job.result else not record.private and not job.is_open

    kept = [record for record in stored.records if not is_past(record)] if private_keys else stored.records
    return stored if len(kept) == len(stored.records) else Ledger(kept, stored.problems)


def public_past_warnings(stored: Ledger, benchmark: Benchmark) -> list[str]:
    """Returns a warning for the operator if the store has per-prompt scores from before a benchmark was private."""
    count = sum(result.benchmark == benchmark.key and not result.is_private for result in stored.results)
    warning = (
        f"The store holds {counted(count, 'result')} from before {benchmark.title} was private. The pages leave those "
        "out, but their ids and per-prompt scores are still in the store. If others can read it, start a new one."
    )
    return [warning] if count else []
