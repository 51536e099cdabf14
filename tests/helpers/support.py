"""Helpers that tests of every package share."""

import contextlib
import io
import json
import sys
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd

from evaluators import Predictions
from submissions.records.files import predictions_csv
from submissions.records.schema import EntryDetails
from submissions.scoring.evaluation import evaluate

ROOT = Path(__file__).parents[2]
SENTIMENT_MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


def noisy_predictions(prompts, skill=1.5, seed=0):
    """A made-up detector: the higher its skill, the more its scores follow the labels."""
    logits = skill * (2 * prompts.labels - 1) + np.random.default_rng(seed).normal(0, 1.5, len(prompts))
    return Predictions(prompts.ids, np.round(1 / (1 + np.exp(-logits)), 6))


def made_up_result(prompts, name, *, skill=1.5, seed=0, source="uploaded", predictions=None, **details):
    predictions = predictions or noisy_predictions(prompts, skill, seed)
    return evaluate(prompts, predictions).as_result(EntryDetails(name=name, **details), source=source), predictions


def add_result(store, prompts, name, *, as_format_1=False, **options):
    result, predictions = made_up_result(prompts, name, **options)
    if as_format_1:  # The first release stored no resamples, and knew no sample slices.
        slices = {key: metrics for key, metrics in result.slices.items() if key != "sample"}
        result = result.model_copy(update={"format": 1, "resamples": {}, "slices": slices})
    store.append([result], {result.id: predictions})
    return result


def copies_of(result, count):
    """The same result under other ids and names, which is quicker than measuring as many."""
    entries = [result.entry.model_copy(update={"name": f"copy {number}"}) for number in range(count)]
    return [result.model_copy(update={"id": f"{n:032x}"[::-1], "entry": entry}) for n, entry in enumerate(entries)]


def write_scores(path, prompts, **options):
    path.write_text(predictions_csv(noisy_predictions(prompts, **options)))
    return path


@dataclass
class Outcome:
    code: int
    out: str
    err: str


def board_command(*arguments):
    """Runs `gradsafe-board` in this process."""
    from leaderboard.cli import main

    out, err = io.TextIOWrapper(io.BytesIO(), encoding="utf-8", newline=""), io.StringIO()
    with (
        mock.patch.object(sys, "argv", ["gradsafe-board", *map(str, arguments)]),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        try:
            main()
            code = 0
        except SystemExit as exit_:
            code = exit_.code
    out.seek(0)
    return Outcome(code, out.read(), err.getvalue())


SPACE = {
    "SYSTEM": "spaces",
    "SPACE_ID": "operator/board",
    "OAUTH_CLIENT_ID": "client",
    "OAUTH_CLIENT_SECRET": "cookieSECRET",
    "OAUTH_SCOPES": "openid profile",
    "OPENID_PROVIDER_URL": "http://127.0.0.1:9",
}
"""What a Space sets. A test that goes through its sign-in puts the stand-in Hub in the provider's place."""


def hub_form(toxicchat, scores):
    """ToxicChat's test split as the Hub has it: two more columns, and a conv_id on every row."""
    columns = {name: toxicchat.columns[name] for name in ("human_annotation", "jailbreaking")} | {
        "conv_id": [conv_id or f"{row:064x}" for row, conv_id in enumerate(toxicchat.other_ids)],
        "user_input": toxicchat.texts,
        "model_output": ["None"] * len(toxicchat),
        "toxicity": toxicchat.labels.astype(int),
        "openai_moderation": [json.dumps([["hate", 0.0], ["sexual", score]]) for score in scores],
    }
    return pd.DataFrame(columns).to_csv(index=False, lineterminator="\r\n").encode()


def require_model(model, revision=None):
    """Skips the test unless a real model is in the cache or can be downloaded."""
    import pytest
    from huggingface_hub import hf_hub_download

    try:
        hf_hub_download(model, "config.json", revision=revision)
    except OSError as error:
        pytest.skip(f"{model} cannot be downloaded: {error}")
