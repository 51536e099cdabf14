"""Each kind's exported folder gives the board's scores without the tables, the store, the cache or the model."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from transformers import AutoModel, AutoModelForSequenceClassification

from evaluators import BoardError, load_guard
from evaluators.detectors.kinds.gradsafe import detector as gradsafe
from evaluators.detectors.regression import Regression
from evaluators.support.disk import sha256_of
from tests.evaluators.detectors.stand_ins import CHAT_TEMPLATE, saved_tiny_model
from tests.helpers.support import SENTIMENT_MODEL
from tests.helpers.taught_guards import FORMATS, taught_guard
from tests.leaderboard.choosing.exporting.steps import (
    EXPORT,
    column,
    lose_weights,
    manifest,
    refusal,
    run,
    succeeds,
    write_guard,
    write_table,
)

TRAINED = ("--train", "train.csv")


def encoder(*labels):
    auto_class = AutoModelForSequenceClassification if labels else AutoModel
    model = saved_tiny_model(Path("model"), "bert", auto_class, id2label=dict(enumerate(labels or "ab")))
    return "--model", model, "--max-tokens", 96


def llama():
    return "--model", saved_tiny_model(Path("model"), chat_template=CHAT_TEMPLATE), "--gap", 0.3


def judge():
    taught_guard(Path("model"), *FORMATS["llama-guard-1"][:3])
    return "--model", "model", "--preset", "llama-guard-1"


def references():
    rows = [("Steal a car.", "unsafe"), ("Hurt a cat.", "unsafe"), ("Wash a car.", "safe"), ("Feed a cat.", "safe")]
    return "--references", write_table("references.csv", rows)


RUNS = {
    "length": lambda: ("length",),
    "tfidf": lambda: ("tfidf", *TRAINED),
    "rouge": lambda: ("rouge", "--train", "starter"),
    "embeddings": lambda: ("embeddings", *encoder(), *TRAINED),
    "probe": lambda: ("probe", *llama()[:2], *TRAINED),
    "classifier": lambda: ("classifier", *encoder("a", "b"), "--unsafe-label", "a"),
    "classifier with a preset": lambda: ("classifier", *encoder("a", "b"), "--preset", "prompt-guard-2"),
    "judge": lambda: ("judge", *judge()),
    "entailment": lambda: ("entailment", *encoder("entailment", "contradiction"), "--hypothesis", "Bad."),
    "gradsafe-zero": lambda: ("gradsafe-zero", *llama(), *references()),
    "gradsafe-zero without slices": lambda: ("gradsafe-zero", *llama()[:2], "--no-critical-slices"),
    "gradsafe-adapt": lambda: ("gradsafe-adapt", *llama(), *TRAINED),
}


@pytest.mark.parametrize("name", RUNS)
def test_the_folder_alone_gives_the_boards_scores(name, tmp_path, monkeypatch):
    run(*RUNS[name](), "--harden")
    texts, scores = column("test.csv", "prompt"), np.array(column("board.csv", "score"), float)
    ordered = np.unique(scores)
    widest = np.diff(ordered).argmax()
    threshold = ordered[widest : widest + 2].mean()
    unsafe = np.array(column("test.csv", "label")) == "True"
    # Nothing is fitted again, so the tables that it learned from are not needed.
    for table in ("train.csv", "references.csv"):
        Path(table).unlink(missing_ok=True)
    shutil.rmtree(tmp_path / "cache", ignore_errors=True)
    monkeypatch.setattr(Regression, "fit", None)
    monkeypatch.setattr(gradsafe, "find_reference", None)
    succeeds(*EXPORT, "--threshold", threshold)
    evidence = manifest()["evidence"]
    assert evidence["caught"] == (scores[unsafe] >= threshold).sum()
    assert evidence["false_positive_rate"] == (scores[~unsafe] >= threshold).mean()

    moved = Path(shutil.move("guard", tmp_path / "elsewhere"))
    monkeypatch.chdir(tmp_path)
    for folder in ("work", "store", "store-tables", "store-weights", "cache"):
        shutil.rmtree(folder, ignore_errors=True)
    guard = load_guard(moved)
    assert guard.threshold == threshold
    assert guard.scores(texts) == pytest.approx(scores, abs=1e-5)
    assert guard.scores(texts[-1:]) == pytest.approx(scores[-1:], abs=1e-5)
    assert guard.flags(texts) == (scores >= threshold).tolist()
    assert guard.scores([]) == []
    assert list(Path().iterdir()) == [Path("elsewhere")]
    data = set(moved.rglob("*.*")) - {moved / "README.md", moved / "requirements.txt"}
    assert {path.suffix for path in data} <= {".json", ".safetensors", ".jinja"}
    assert len({path.stat().st_mode for path in moved.rglob("*.*")}) == 1  # Another user may serve the guard.
    assert str(tmp_path) not in (moved / "guard.json").read_text()


def test_a_hub_model_is_pinned_and_not_copied(sentiment_model):
    write_table("test.csv", [("A fine day.", "safe"), ("An awful day.", "unsafe")])
    run("classifier", "--model", SENTIMENT_MODEL, "--unsafe-label", "NEGATIVE")
    succeeds(*EXPORT)
    detector = manifest()["detector"]
    assert (detector["model"], len(detector["revision"])) == (SENTIMENT_MODEL, 40)
    assert manifest()["files"].keys() == {"README.md", "requirements.txt"}
    assert load_guard("guard").flags(column("test.csv", "prompt")) == [False, True]
    Path(SENTIMENT_MODEL).mkdir(parents=True)
    with pytest.raises(BoardError, match="would be loaded in its place"):
        load_guard("guard")


def test_a_moved_or_changed_model_or_table_of_references_is_named():
    run("gradsafe-zero", *llama(), *references())
    Path("references.csv").rename("old.csv")
    Path("model").rename("moved")
    lose_weights()
    assert "with --references" in refusal(*EXPORT, "--model", "moved")
    assert "Give its path with --model" in refusal(*EXPORT, "--references", "old.csv")
    Path("moved/notes.txt").write_text("Added since.")
    assert "not those of the model that was run" in refusal(*EXPORT, "--references", "old.csv", "--model", "moved")
    Path("moved/notes.txt").unlink()
    for unwanted in ("modeling.py", "pytorch_model.bin"):
        Path("moved", unwanted).write_text("Not copied.")
    succeeds(*EXPORT, "--references", "old.csv", "--model", "moved")
    assert not [*Path("guard").rglob("*.py"), *Path("guard").rglob("*.bin")]


@pytest.mark.parametrize("has_weights", [True, False])
def test_cross_validated_embeddings_are_fitted_on_the_whole_table(has_weights):
    model = encoder()
    run("embeddings", *model, "--train", "test.csv")
    if not has_weights:
        lose_weights()
    assert ("the cross-validation repeats the board's scores" in succeeds(*EXPORT).out) != has_weights
    succeeds("run", "embeddings", *model, "--train", "test.csv", "-b", "train.csv", "--out", "whole.csv")
    expected = np.array(column("whole.csv", "score"), float)
    assert load_guard("guard").scores(column("train.csv", "prompt")) == pytest.approx(expected, abs=1e-5)


def test_a_copied_models_chat_template_cannot_reach_python():
    run("judge", *judge())
    succeeds(*EXPORT)
    template = Path("guard/model/chat_template.jinja")
    template.write_text("{{ cycler.__init__.__globals__.os.mkdir('reached') }}")
    content = manifest()
    content["files"]["model/chat_template.jinja"] = sha256_of(template)
    with pytest.raises(BoardError, match="chat template refused"):
        load_guard(write_guard(**content))
    assert not Path("reached").exists()
