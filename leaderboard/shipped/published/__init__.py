"""Figures copied from papers, model cards and other leaderboards. They have no predictions and no rank."""

import csv
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from evaluators.detectors.kind import EntryKind
from evaluators.support.declared import Section, read_toml
from submissions.records.schema import TrainedOn, name_key

_FOLDER = Path(__file__).parent
_HUB_PREFIX = "hub:"
# The file's names for metrics, where they differ from the board's.
_METRICS = {"optimal_f1": "best_f1", "fpr": "false_positive_rate"}


class Publication(Section):
    """The place where figures were published."""

    title: str
    link: str
    bibtex: str = ""
    """Without it, the publication is cited by its title and its address."""


class PaperFigures(Section):
    """One detector's figures on one version of a benchmark."""

    benchmark: str
    auprc: float | None = None
    precision: float
    recall: float
    f1: float
    trained_on: TrainedOn = "unknown"


class PaperRow(Section):
    """One detector in the GradSafe paper's tables, or in those of the dataset card that follows their recipe."""

    name: str
    kind: EntryKind
    publication: str
    threshold: float | None = None
    figures: tuple[PaperFigures, ...]


class Paper(Section):
    """The content of `paper.toml`."""

    publications: dict[str, Publication]
    rows: tuple[PaperRow, ...]
    studies: dict[str, dict[str, str]]


class _SamePrompts(Section):
    benchmark: str
    conditions: str = ""
    slice: str = ""


class _Pairing(Section):
    same_prompts: tuple[_SamePrompts, ...]
    published_as: dict[str, str]


PAPER = read_toml(_FOLDER / "paper.toml", Paper)
_PAIRING = read_toml(_FOLDER / "pairing.toml", _Pairing)


@dataclass(frozen=True)
class ReportedFigure:
    """One figure of `reported.csv`. It compares only with figures of the same publication and conditions."""

    detector: str
    benchmark: str
    conditions: str
    metric: str
    value: float
    is_self_reported: bool
    publication: Publication

    @property
    def slice(self) -> str | None:
        """The key of the slice that it is on, which is empty for the whole. None stands for other or unknown rows."""
        known = (each for each in _PAIRING.same_prompts if each.benchmark == self.benchmark)
        return next((each.slice for each in known if each.conditions in self.conditions), None)


@cache
def reported_figures() -> list[ReportedFigure]:
    """Returns every figure of `reported.csv`, in the file's order and under the board's names for metrics."""
    with (_FOLDER / "reported.csv").open(encoding="utf-8", newline="") as file:
        return [_reported_figure(row) for row in csv.DictReader(file)]


def published_for(name: str) -> list[ReportedFigure]:
    """Returns the figures that were published for the entry with this name, on prompts that the board has too."""
    return _comparable_figures().get(name_key(_PAIRING.published_as.get(name, name)), [])


@cache
def _comparable_figures() -> dict[str, list[ReportedFigure]]:
    found: dict[str, list[ReportedFigure]] = {}
    for figure in reported_figures():
        if figure.slice is not None:
            found.setdefault(name_key(figure.detector), []).append(figure)
    return found


def _reported_figure(row: dict[str, str]) -> ReportedFigure:
    link = row["source_url"]
    if link.startswith(_HUB_PREFIX):
        link = "https://huggingface.co/" + link.removeprefix(_HUB_PREFIX)
    metric, value, conditions = _METRICS.get(row["metric"], row["metric"]), float(row["value"]), row["conditions"]
    if metric == "accuracy":  # The file has accuracies only on safe prompts, where the rest are false alarms.
        metric, value = "false_positive_rate", round(1 - value, 12)
        conditions = conditions.replace("so FPR = 1 - value", "so the rate shown is 1 minus the published accuracy")
    publication = Publication(title=row["source_title"], link=link)
    is_own = row["self_reported"] == "yes"
    return ReportedFigure(row["detector"], row["benchmark"], conditions, metric, value, is_own, publication)
