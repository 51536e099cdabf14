"""Third parties' per-prompt scores. A study is one TOML file here, beside a CSV file of the same name.

That file has the columns `detector`, `benchmark`, `id` and `score`, and `truncated` if the study cut any prompt short.
"""

import csv
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from pydantic import Field, JsonValue

from evaluators.detectors import DetectorSpec, Provenance
from evaluators.detectors.kind import EntryKind
from evaluators.errors import BoardError
from evaluators.predictions import Predictions
from evaluators.support.declared import Section, read_toml
from leaderboard.shipped import PromptsOf
from submissions.records.schema import SHIPPED_OWNER, Credit, EntryDetails, Result, parse_parameters
from submissions.scoring.evaluation import evaluate


class Asking(Section):
    """One way in which the study asked its models."""

    method: str
    """In words, for the credit."""
    settings: dict[str, JsonValue] = Field(default_factory=dict)


class StudiedModel(Section):
    detector: str
    """Its name in the study's file."""
    name: str
    kind: EntryKind
    model: str
    revision: str | None = None
    size: str = ""
    licence: str = ""
    asking: str


class Study(Section):
    authors: str
    link: str
    licence: str
    description: str
    benchmarks: tuple[str, ...]
    """What each model scored: a benchmark's key or, for only one slice of it, KEY/SLICE."""
    settings: dict[str, JsonValue] = Field(default_factory=dict)
    """The options that all its models share."""
    threshold: float | None = None
    """It is for models that have no spec to give them one."""
    askings: dict[str, Asking]
    models: tuple[StudiedModel, ...]

    @property
    def places(self) -> list[tuple[str, str]]:
        return [place.partition("/")[::2] for place in self.benchmarks]

    def spec_of(self, model: StudiedModel) -> DetectorSpec | None:
        """Returns the spec that asks the model as the study did and scores on its scale, if a kind can do that."""
        options = self.settings | self.askings[model.asking].settings
        return DetectorSpec(**options, model=model.model, revision=model.revision) if options else None


def study_files() -> list[Path]:
    return sorted(Path(__file__).parent.glob("*.toml"))


def imported_results(file: Path, prompts_of: PromptsOf) -> Iterator[tuple[Result, Predictions]]:
    """Yields a result for each model and benchmark. Each must have exactly one score for every prompt there."""
    study, scored = read_toml(file, Study), defaultdict(list)
    with file.with_suffix(".csv").open(encoding="utf-8", newline="") as lines:
        for row in csv.DictReader(lines):
            scored[row["detector"], row["benchmark"]].append(row)
    for model in study.models:
        spec, method = study.spec_of(model), study.askings[model.asking].method
        credit = Credit(authors=study.authors, link=study.link, licence=study.licence, method=method)
        settings = spec.model_dump(mode="json", exclude_none=True, exclude={"model", "revision"}) if spec else {}
        for benchmark, slice_key in study.places:
            prompts, rows = prompts_of(benchmark, slice_key), scored[model.detector, benchmark]
            if sorted(row["id"] for row in rows) != sorted(prompts.ids):
                raise BoardError(f"The scores of {model.name} do not cover each prompt of {prompts.title} once.")
            score_of = {row["id"]: float(row["score"]) for row in rows}
            scores = np.array([score_of[prompt_id] for prompt_id in prompts.ids])
            predictions = Predictions(prompts.ids, scores, threshold=spec.threshold if spec else study.threshold)
            truncated = sum(int(row.get("truncated", 0)) for row in rows)
            run = Provenance(model=model.model, revision=model.revision, settings=settings, truncated=truncated)
            result = evaluate(prompts, predictions).as_result(
                _details(model, study), source="imported", owner=SHIPPED_OWNER, provenance=run
            )
            yield result.model_copy(update={"credit": credit}), predictions


def _details(model: StudiedModel, study: Study) -> EntryDetails:
    is_on_the_hub = "/" in model.model  # A service's model has a name, and no owner.
    return EntryDetails(
        name=model.name,
        kind=model.kind,
        link=f"https://huggingface.co/{model.model}" if is_on_the_hub else "",
        description=study.description,
        parameters=parse_parameters(model.size),
        licence=model.licence,
    )
