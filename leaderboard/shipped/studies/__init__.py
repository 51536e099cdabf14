"""Third parties' per-prompt scores. A study is one TOML file here, beside a CSV file and a licence of the same name."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from pydantic import JsonValue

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
    settings: dict[str, JsonValue]


class StudiedModel(Section):
    detector: str
    """Its name in the study's file."""
    name: str
    kind: EntryKind
    model: str
    revision: str
    size: str
    licence: str
    asking: str


class Study(Section):
    slice: str
    authors: str
    link: str
    licence: str
    description: str
    settings: dict[str, JsonValue]
    """The options that all its models share."""
    askings: dict[str, Asking]
    models: tuple[StudiedModel, ...]

    def spec_of(self, model: StudiedModel) -> DetectorSpec:
        """Returns the spec that asks the model as the study did, and scores on the study's scale."""
        options = self.settings | self.askings[model.asking].settings
        return DetectorSpec(**options, model=model.model, revision=model.revision)


def study_files() -> list[Path]:
    return sorted(Path(__file__).parent.glob("*.toml"))


def imported_results(file: Path, prompts_of: PromptsOf) -> Iterator[tuple[Result, Predictions]]:
    """Yields a result for each model and benchmark. Each must have exactly one score for every prompt of the slice."""
    study = read_toml(file, Study)
    models = {model.detector: model for model in study.models}
    scores = pd.read_csv(file.with_suffix(".csv"), dtype={"id": str}, converters={"logit": float})
    for (detector, benchmark), rows in scores.groupby(["detector", "benchmark"], sort=False):
        prompts, model = prompts_of(benchmark, study.slice), models[detector]
        if sorted(rows["id"]) != sorted(prompts.ids):
            raise BoardError(f"The scores of {model.name} do not cover each prompt of {prompts.title} once.")
        spec, logits = study.spec_of(model), rows.set_index("id").loc[list(prompts.ids), "logit"].to_numpy()
        predictions = Predictions(prompts.ids, logits, threshold=spec.threshold)
        settings = {name: value for name, value in spec.settings().items() if name not in ("model", "revision")}
        run = Provenance(
            model=model.model, revision=model.revision, settings=settings, truncated=rows["truncated"].sum()
        )
        result = evaluate(prompts, predictions).as_result(
            _details(model, study), source="imported", owner=SHIPPED_OWNER, provenance=run
        )
        method = study.askings[model.asking].method
        credit = Credit(authors=study.authors, link=study.link, licence=study.licence, method=method)
        yield result.model_copy(update={"credit": credit}), predictions


def _details(model: StudiedModel, study: Study) -> EntryDetails:
    return EntryDetails(
        name=model.name,
        kind=model.kind,
        link=f"https://huggingface.co/{model.model}",
        description=study.description,
        parameters=parse_parameters(model.size),
        licence=model.licence,
    )
