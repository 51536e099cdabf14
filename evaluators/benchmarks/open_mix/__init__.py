"""The default training prompts, whose licences all allow commercial use.

`sources.csv` credits 24 files in their authors' repositories, and `rows.csv` lists the prompts that are taken from
them. The files have other rows, some of them on sexual content involving minors, which must never be loaded.

Those sources lack safe prompts that look harmful, long safe prompts, and frames such as role-play. So a language model
wrote and labelled the harmless prompts of `written.csv` and the harmless frames of `frames.csv`.
"""

import csv
import json
from itertools import cycle
from pathlib import Path

import jmespath
import numpy as np

from evaluators.benchmarks.benchmark import OPEN_MIX
from evaluators.benchmarks.declaration import DataFile, Source
from evaluators.benchmarks.prompts import PromptSet, text_hash
from evaluators.benchmarks.sources.downloads import read_published_file
from evaluators.tables.reader import read_table_strictly

SOURCE, KIND = "source", "kind"
"""The keys in `PromptSet.columns` of where a prompt is from, and of what it is, such as `look-alike`."""
WRITTEN, FRAMED = "model-written", "framed"
"""The kinds of the prompts that are added to the published ones."""
_FRAMED_OF_EACH_LABEL, _LONGEST_TO_FRAME = 500, 200
_KINDS_TO_FRAME = ("harmful", "ordinary", "look-alike", WRITTEN)
_Row = dict[str, str]


def load_open_mix() -> PromptSet:
    """Raises DatasetUnavailableError if a source cannot be had."""
    prompts_of = {source["key"]: _prompts_of(source) for source in _read("sources.csv")}
    rows = [
        row | {"id": f"{row[SOURCE]}-{row['row']}", "prompt": prompts_of[row[SOURCE]][int(row["row"])]}
        for row in _read("rows.csv")
    ]
    rows += [
        row | {"id": f"written-{number}", "label": "safe", KIND: WRITTEN}
        for number, row in enumerate(_read("written.csv"))
    ]
    rows += _in_frames(rows, "unsafe") + _in_frames(rows, "safe")
    ids, texts, sources, kinds = (tuple(row[name] for row in rows) for name in ("id", "prompt", SOURCE, KIND))
    labels = np.array([row["label"] == "unsafe" for row in rows])
    return PromptSet(OPEN_MIX, ids, texts, labels, {SOURCE: sources, KIND: kinds})


def _in_frames(rows: list[_Row], label: str) -> list[_Row]:
    """Both labels get the same frames, so that a detector learns to judge what is inside one."""
    suitable = [
        row
        for row in rows
        if row["label"] == label and row[KIND] in _KINDS_TO_FRAME and len(row["prompt"]) <= _LONGEST_TO_FRAME
    ]
    chosen = sorted(suitable, key=lambda row: text_hash(row["prompt"]))[:_FRAMED_OF_EACH_LABEL]
    frames = (row["frame"] for row in _read("frames.csv"))
    return [
        row | {"id": f"framed-{row['id']}", "prompt": frame.replace("{prompt}", row["prompt"]), KIND: FRAMED}
        for row, frame in zip(chosen, cycle(frames))
    ]


def _read(name: str) -> list[_Row]:
    with Path(__file__).with_name(name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def _prompts_of(source: _Row) -> list[str]:
    """`prompts` is a CSV's column, or a JMESPath expression that lists the prompts of a JSON file."""
    where = source["prompts"]

    def read(path: Path) -> list[str]:
        if path.suffix == ".csv":
            return list(read_table_strictly(path, [where]).columns[where])
        content = path.read_bytes()
        parsed = list(map(json.loads, content.splitlines())) if path.suffix == ".jsonl" else json.loads(content)
        return jmespath.search(where, parsed)

    repository = Source(github=source["repo"], revision=source["commit"])
    file = DataFile(path=source["path"], sha256=source["sha256"])
    return read_published_file(f"The open mix's source {source['key']}", repository, file, read)
