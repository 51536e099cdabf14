"""The built-in detectors that the queue runs on a user's own table, without being given a model."""

from dataclasses import dataclass

from evaluators.benchmarks import PromptSet
from evaluators.benchmarks.catalog import DEFAULT_BENCHMARK
from evaluators.errors import BoardError, quoted
from evaluators.execution.folds import split_into_folds
from submissions.records.schema import LOCAL_OWNER, EntryDetails, JudgeRequest


@dataclass(frozen=True)
class Baseline:
    """A kind of detector with its default options."""

    kind: str
    title: str
    is_cross_validated: bool = False
    """Whether it learns from the table that it is tested on."""

    def entry_name(self, table_name: str) -> str:
        """Returns its name on the board. One that learns from a table is another detector for each table."""
        return self.title.replace("your labels", table_name)


BASELINES = {
    "tfidf-own": Baseline("tfidf", "TF-IDF, trained on your labels", is_cross_validated=True),
    "embeddings-own": Baseline("embeddings", "Embeddings, trained on your labels", is_cross_validated=True),
    "tfidf": Baseline("tfidf", f"TF-IDF, trained on {DEFAULT_BENCHMARK.title}"),
    "embeddings": Baseline("embeddings", f"Embeddings, trained on {DEFAULT_BENCHMARK.title}"),
    "length": Baseline("length", "Length of the prompt"),
}


def baseline_request(key: str, table: PromptSet) -> JudgeRequest:
    """Returns the request to run a baseline on a table, or raises BoardError if the run could not succeed."""
    if key not in BASELINES:
        raise BoardError(f"There is no baseline {quoted(key)}. The baselines are: {', '.join(BASELINES)}.")
    baseline = BASELINES[key]
    if baseline.is_cross_validated:
        split_into_folds(table)
    return JudgeRequest(
        entry=EntryDetails(name=baseline.entry_name(table.benchmark.title)),
        owner=LOCAL_OWNER,
        benchmark=table.benchmark.key,
        detector={"kind": baseline.kind},
        cross_validated=baseline.is_cross_validated,
    )


def is_baseline(request: JudgeRequest) -> bool:
    """Returns whether a request names a baseline and no option, so that it loads no model of a visitor's choice."""
    return any(request.detector == {"kind": baseline.kind} for baseline in BASELINES.values())
