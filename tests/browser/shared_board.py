"""A running board that many tests use, one after another, since starting one takes longer than most of them."""

import shutil
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from evaluators import Predictions
from evaluators.benchmarks import find_benchmark, load_prompts
from submissions import open_store
from submissions.stores import Store
from tests.helpers.queueing import CHAT_MODEL, model_files
from tests.helpers.serving import Server, serving
from tests.helpers.stand_in_hub import StandInHub
from tests.helpers.support import add_result, noisy_predictions


@dataclass
class SharedBoard(Server):
    """Its own benchmarks are tickets, which is a copy of Starter, and mine, which has three rows."""

    folder: Path

    @property
    def store(self) -> Store:
        return open_store(self.folder / "store")

    @contextmanager
    def lent(self, monkeypatch):
        """Lends the board with an empty store, which is also the test's own. A traceback in its log fails the test."""
        monkeypatch.setenv("GRADSAFE_STORE", str(self.folder / "store"))
        logged = self.log.stat().st_size
        yield self
        for name in ("store", "store-tables"):
            if (self.folder / name).exists():  # The board may be reading it, and must find it whole or not at all.
                shutil.rmtree((self.folder / name).rename(self.folder / "used"))
        news = self.log.read_bytes()[logged:].decode(errors="replace")
        # On a full disk, Python reports and ignores that a discarded temporary file cannot be flushed.
        assert news.count("Traceback") <= news.count("Exception ignored in: <function _TemporaryFileCloser"), news

    def with_awkward_entries(self):
        shutil.copytree(self.folder / "awkward", self.folder / "draft").rename(self.folder / "store")
        return self


@contextmanager
def shared_board(starter, folder):
    hub = StandInHub()
    hub.add_repo("model", "maker/guard", model_files())
    hub.add_repo("model", "maker/chat", CHAT_MODEL)
    hub.add_repo("model", "meta-llama/Llama-Guard-3-1B", CHAT_MODEL, gated=True)
    hub.add_repo("model", "Qwen/Qwen3Guard-Gen-0.6B", CHAT_MODEL)
    hub.add_repo("model", "allenai/wildguard", CHAT_MODEL | {"model.safetensors": bytes(2000)})
    _write_tickets(starter, folder / "tickets.csv", open_store(folder / "awkward"))
    (folder / "mine.csv").write_text("prompt,label\nOne,0\nTwo,1\nThree,0\n")
    settings = {"GRADSAFE_STORE": folder / "store", "GRADSAFE_MAX_MODEL_GB": 1e-6, "GRADIO_TEMP_DIR": folder / "gradio"}
    tables = ("-b", folder / "tickets.csv", "-b", folder / "mine.csv")
    with hub, serving("--no-worker", *tables, **hub.environment(folder), **settings) as server:
        yield SharedBoard(**vars(server), folder=folder)
        hub.shutdown()


def _write_tickets(starter, path, store):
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
    add_result(store, tickets, "Passing", skill=0.2, seed=2)
