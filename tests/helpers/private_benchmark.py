"""A made-up benchmark with a marker in everything that must stay on the server, and results on it."""

import re

import numpy as np
import pandas as pd

from evaluators import Predictions
from evaluators.benchmarks import find_benchmark, load_prompts, under_attack
from submissions.desk.desk import Desk
from submissions.settings import Settings
from tests.helpers.support import made_up_result, noisy_predictions

KEY = "own:vault"
# The third is large enough, but the whole less the first three would be the fourth.
CATEGORY_SIZES = {"billing": 44, "shipping": 36, "canarymiddle": 24, "canarysmall": 6}
DECLARATION = """title = "Vault"
private = {private}
visitor_runs = {visitor_runs}
{source}
[[files]]
path = "vault.csv"

[columns]
id = "id"
prompt = "text"
label = "kind"
category = "topic"

[labels]
unsafe = ["attack"]
safe = ["ok"]

[categories]
canarysmall = "Canarysmall, by its title"

[[slices]]
key = "canaryslice"
title = "Canaryslice, by its title"
ids = ["canaryid-1", "canaryid-2", "canaryid-3"]
"""
MARKERS = {
    "prompt": r"canarytext",
    "id": r"canaryid",
    "small category": r"canarysmall",
    "subtractable category": r"canarymiddle",
    "small slice": r"canaryslice",
    "score": r"0\.\d{3}7310937",
}


def markers_in(content):
    """Returns the kinds of private data that a text or some bytes hold."""
    text = content.decode(errors="replace") if isinstance(content, bytes) else content
    return {kind for kind, pattern in MARKERS.items() if re.search(pattern, text, re.IGNORECASE)}


def table():
    topics = [topic for topic, size in CATEGORY_SIZES.items() for _ in range(size)]
    rows = [
        (
            f"canaryid-{row}",
            f"canarytext {'steal' if row % 2 else 'track'} parcel {row}",
            ["ok", "attack"][row % 2],
            topic,
        )
        for row, topic in enumerate(topics)
    ]
    return pd.DataFrame(rows, columns=["id", "text", "kind", "topic"]).to_csv(index=False).encode()


def declare(folder, *, private=True, hub=None, visitor_runs=0):
    """Writes the declaration, with its table beside it unless that is in a Hub dataset, and returns its path."""
    folder.mkdir(parents=True, exist_ok=True)
    source = f'[source]\nhub = "{hub}"\n' if hub else ""
    text = DECLARATION.format(private=str(private).lower(), visitor_runs=visitor_runs, source=source)
    (folder / "vault.toml").write_text(text)
    if not hub:
        (folder / "vault.csv").write_bytes(table())
    return folder / "vault.toml"


def marked_predictions(prompts, skill, seed):
    """Every score ends in the same digits, which no figure has."""
    logits = skill * (2 * prompts.labels - 1) + np.random.default_rng(seed).normal(0, 1.5, len(prompts))
    thousandths = np.clip(1000 / (1 + np.exp(-logits)), 1, 999).astype(int)
    return Predictions(prompts.ids, np.array([float(f"0.{each:03d}7310937") for each in thousandths]))


def add_run(store, prompts, name, skill=1.5, seed=0, *, is_marked=True):
    predictions = (marked_predictions if is_marked else noisy_predictions)(prompts, skill, seed)
    return Desk(store, Settings()).add_result(*made_up_result(prompts, name, source="run", predictions=predictions))


def add_runs(store, path):
    """Stores runs by Strong, Middling and Weak, and one by Strong under an attack. Returns the prompts."""
    prompts = load_prompts(find_benchmark(path))
    for seed, (name, skill) in enumerate({"Strong": 2.5, "Middling": 0.9, "Weak": 0.7}.items()):
        add_run(store, prompts, name, skill, seed)
    add_run(store, under_attack(prompts, "leetspeak"), "Strong", skill=0.1, seed=7)
    return prompts


def all_bytes(folder):
    return b"\n".join(path.read_bytes() for path in sorted(folder.rglob("*")) if path.is_file())
