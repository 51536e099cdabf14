"""Fills a store with thousands of results in seconds, for the scripts that measure a large board.

The results are the shipped ones, over and over under new names. So they have real sizes, figures and predictions.
"""

import hashlib
import os
from collections.abc import Collection
from datetime import timedelta
from itertools import count, islice
from pathlib import Path

from leaderboard.shipped import SHIPPED_RESULTS
from submissions.records.ledger import Ledger
from submissions.records.schema import now
from submissions.stores import index, layout, open_store
from submissions.stores.layout import Files
from submissions.stores.results_table import ResultsTable, encode_card


def filled_files(size: int, benchmarks: Collection[str] = ()) -> Files:
    """Returns every file of a store with this many results, for `StandInHub.add_repo("dataset", name, files)`.

    Given the keys of some benchmarks, all the results are on those. Entries are named like "Copy 7 of WildGuard".
    """
    shipped = [
        each for each in open_store(SHIPPED_RESULTS).read().results if each.benchmark in benchmarks or not benchmarks
    ]
    predictions = {each.id: (SHIPPED_RESULTS / layout.predictions_path(each)).read_bytes() for each in shipped}
    start = now() - timedelta(days=2)
    results, records, files = [], {}, {}
    for number, (copy, original) in enumerate(islice(((copy, each) for copy in count(1) for each in shipped), size)):
        changes = {
            "id": hashlib.sha256(b"%d" % number).hexdigest()[:32],
            "created_at": start + timedelta(seconds=number),
            "entry": original.entry.model_copy(update={"name": f"Copy {copy} of {original.entry.name}"}),
            "owner": "local",
        }
        result = original.model_copy(update=changes)
        results.append(result)
        records[layout.path_of(result)] = layout.encode_record(result)
        files[layout.predictions_path(result)] = predictions[original.id]
    table, _ = ResultsTable().changes(Ledger(results), {})
    indexed = index.update([], records)
    summaries = indexed.files | {index.MANIFEST: index.encode_manifest(indexed.parts), layout.CARD: encode_card()}
    return files | records | table | summaries


def fill_folder(folder: Path, size: int, benchmarks: Collection[str] = ()) -> None:
    """Makes a folder store of `filled_files`. Equal files are hard links, which saves time and disk."""
    first_with: dict[bytes, Path] = {}
    for name, content in filled_files(size, benchmarks).items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if first_with.setdefault(content, path) is path:
            path.write_bytes(content)
        else:
            os.link(first_with[content], path)
