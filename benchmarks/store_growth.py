"""Measures what a store's writes and reads cost as it grows: bytes and requests on a Hub, and CPU time in both kinds.

The Hub is the loopback stand-in, in this process. Bytes are the bodies of requests and answers. CPU time is that of the
calling thread, which leaves out the stand-in's, and that of the threads that fetch the index.
"""

import argparse
import os
import statistics
import tempfile
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tests.helpers.stand_in_hub import StandInHub

REPO = "operator/results"
WRITES = 15
SUITE_RESULTS = 108  # Twelve benchmarks, plain and under eight attacks.


@dataclass(frozen=True)
class Cost:
    """What one action took."""

    sent: float
    largest_commit: float
    commits: float
    received: float
    requests: float
    cpu: float


def cost_of(hub: StandInHub, action: Callable[[], object]) -> Cost:
    """Runs the action and returns what it took."""
    hub.requests.clear()
    hub.commit_sizes.clear()
    hub.bytes_received = hub.bytes_sent = 0
    started = time.thread_time()
    action()
    cpu, sizes = time.thread_time() - started, hub.commit_sizes
    return Cost(hub.bytes_received, max(sizes, default=0), len(sizes), hub.bytes_sent, len(hub.requests), cpu)


def measure(hub: StandInHub, address: str) -> dict[str, list[Cost]]:
    """Returns the costs of each kind of action on a filled store."""
    from leaderboard.shipped import SHIPPED_RESULTS
    from submissions.records.schema import Attack, EntryDetails, Result, Withdrawal
    from submissions.stores import open_store

    shipped = open_store(SHIPPED_RESULTS)
    originals = shipped.read().results
    largest = max(originals, key=lambda each: (each.metrics.n, len(each.model_dump_json())))
    reader, writer = open_store(address), open_store(address)

    def write(name: str, sources: list[Result]) -> Cost:
        changes = [
            {"id": uuid.uuid4().hex, "attack": Attack(name=str(n), texts_sha256="")} for n in range(len(sources))
        ]
        entry = {"entry": EntryDetails(name=name)}
        results = [each.model_copy(update=entry | change) for each, change in zip(sources, changes, strict=True)]
        predictions = {new.id: shipped.predictions(each) for new, each in zip(results, sources, strict=True)}
        return cost_of(hub, lambda: writer.append(results, predictions))

    costs = {"cold start": [cost_of(hub, reader.read)], "idle poll": [cost_of(hub, reader.read) for _ in range(5)]}
    writer.append([])
    costs |= {"write": [], "refresh": []}
    for number in range(WRITES):
        costs["write"].append(write(f"New {number}", [largest]))
        costs["refresh"].append(cost_of(hub, reader.read))
    costs["suite"] = [write("Suite", originals[:SUITE_RESULTS])]
    costs["withdrawal"] = [cost_of(hub, lambda: writer.append([Withdrawal(name="suite", by="local")]))]
    return costs


def report(title: str, costs: dict[str, list[Cost]], smallest: dict[str, list[Cost]]) -> None:
    """Prints the worst counts of each action, and its median CPU time beside that in the smallest store."""
    print(title)
    for action, each in costs.items():
        worst = Cost(*map(max, zip(*(vars(cost).values() for cost in each), strict=True)))
        cpu, baseline = (statistics.median(cost.cpu for cost in found) for found in (each, smallest[action]))
        traffic = (
            f"sent {worst.sent / 1000:,.0f} kB in {worst.commits} commits, "
            f"the largest of {worst.largest_commit / 1000:,.0f} kB, "
            f"received {worst.received / 1000:,.1f} kB, {worst.requests} requests, "
        )
        print(f"  {action}: {traffic if worst.requests else ''}CPU {cpu * 1000:,.1f} ms ({cpu / baseline:.1f} times)")


def main() -> None:
    """Fills a store of each kind and size, and prints what it costs."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[20, 2000, 20000])
    sizes, hub = parser.parse_args().sizes, StandInHub()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(hub.environment(Path(scratch, "home")))  # The Hub's client reads this when it is imported.
        from benchmarks.filled_store import fill_folder, filled_files

        smallest: dict[str, dict[str, list[Cost]]] = {}
        for size in sizes:
            hub.add_repo("dataset", REPO, filled_files(size))
            fill_folder(Path(scratch, str(size)), size)
            time.sleep(3)  # A reader looks again into folders that have only just changed.
            for kind, address in {"Hub": f"hf://datasets/{REPO}", "folder": f"{scratch}/{size}"}.items():
                costs = measure(hub, address)
                report(f"{size:,} results, {kind}", costs, smallest.setdefault(kind, costs))


if __name__ == "__main__":
    main()
