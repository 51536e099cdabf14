"""A running board with the shipped results, and with awkward entries on an own benchmark called tickets."""

from contextlib import contextmanager
from pathlib import Path

import numpy as np

from evaluators import Predictions
from evaluators.benchmarks import find_benchmark, load_prompts
from submissions import open_store
from tests.helpers.serving import serving
from tests.helpers.support import add_result, noisy_predictions


@contextmanager
def serving_tickets(starter, folder):
    path, store = folder / "tickets.csv", open_store(folder / "store")
    table = Path(starter.benchmark.source).read_text(encoding="utf-8")
    path.write_text(table.replace("weed", "plant"), encoding="utf-8")
    add_result(store, load_prompts(find_benchmark(path)), "Before the edit", skill=0.5, seed=1)

    path.write_text(table, encoding="utf-8")
    tickets = load_prompts(find_benchmark(path))
    scores = noisy_predictions(tickets).scores
    for name in ("Leader", "Twin"):
        add_result(store, tickets, name, skill=3)
    add_result(store, tickets, "With verdicts", predictions=Predictions(tickets.ids, scores, scores > 0.8))
    coarse = np.arange(len(tickets)) % 3 / 10
    add_result(store, tickets, "Coarse", predictions=Predictions(tickets.ids, coarse))
    for delay in (0, 700):
        add_result(store, tickets, f"Passing {delay}", skill=0.2, seed=2)
    with serving("--no-worker", "-b", path, GRADSAFE_STORE=folder / "store") as server:
        yield server
