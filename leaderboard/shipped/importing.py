"""From a study's file of scores to imported results."""

from collections.abc import Iterator

import pandas as pd

from evaluators.detectors import Provenance
from evaluators.errors import BoardError
from evaluators.predictions import Predictions
from leaderboard.board.datasets import DatasetCache
from leaderboard.shipped.entries import FOLDER, StudiedModel, Study
from submissions.records.schema import SHIPPED_OWNER, Credit, EntryDetails, Result, parse_parameters
from submissions.scoring.evaluation import evaluate


def imported_results(study: Study, datasets: DatasetCache) -> Iterator[tuple[Result, Predictions]]:
    """Yields a result for each model and benchmark. Each must have exactly one score for every prompt of the slice."""
    models = {model.detector: model for model in study.models}
    scores = pd.read_csv(FOLDER / study.file, dtype={"id": str}, converters={"logit": float})
    for (detector, benchmark), rows in scores.groupby(["detector", "benchmark"], sort=False):
        prompts, model = datasets.prompts(benchmark, study.slice), models[detector]
        if sorted(rows["id"]) != sorted(prompts.ids):
            raise BoardError(f"The scores of {model.name} do not cover each prompt of {prompts.title} once.")
        predictions = Predictions(
            prompts.ids, rows.set_index("id").loc[list(prompts.ids), "logit"].to_numpy(), threshold=0.0
        )
        settings = study.settings | ({"system": study.system_message} if model.kind == "judge" else {})
        run = Provenance(
            model=model.model, revision=model.revision, settings=settings, truncated=rows["truncated"].sum()
        )
        result = evaluate(prompts, predictions).as_result(
            _details(model, study), source="imported", owner=SHIPPED_OWNER, provenance=run
        )
        credit = Credit(authors=study.authors, link=study.link, licence=study.licence, method=model.method)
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
