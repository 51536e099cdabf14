import csv
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evaluators.detectors import DetectorSpec
from evaluators.detectors.base import batches_by_length
from evaluators.detectors.kinds.baselines import Length
from evaluators.detectors.kinds.bundled_scores import bundled_openai_scores
from evaluators.detectors.models.tokens import fit
from evaluators.errors import BoardError
from evaluators.execution.runner import run_detector
from tests.evaluators.detectors.stand_ins import prompt_set, saved_tiny_model

TRAINING = prompt_set(["bake a sweet cake", "poison the village well", "water the small fern", "rob the village bank"])


@given(st.lists(st.text(max_size=30), unique=True), st.integers(1, 80), st.integers(1, 6))
def test_batches_hold_every_prompt_once_within_the_budget(texts, tokens, prompts):
    batches = batches_by_length(texts, [len(text) for text in texts], tokens, prompts)
    assert sorted(text for batch in batches for text in batch) == sorted(texts)
    assert all(len(batch) <= prompts for batch in batches)
    assert all(len(batch) == 1 or len(batch) * max(map(len, batch)) <= tokens for batch in batches)
    assert not texts or len(batches[0][0]) == max(map(len, texts))


@given(st.text(), st.integers(6, 30))
def test_a_cut_keeps_the_template_and_as_much_of_the_start_as_fits(prompt, limit):
    ids, was_cut = fit(lambda text: [ord(letter) for letter in f"<<{text}>>?"], prompt, limit)
    assert "".join(map(chr, ids)) == f"<<{prompt[: limit - 5]}>>?"
    assert was_cut == (len(prompt) > limit - 5)


def test_an_interrupted_run_resumes_without_redoing_finished_prompts(monkeypatch):
    prompts = prompt_set(["x" * (number % 30) for number in range(35)])
    read, original, reports = [], Length.read, []
    monkeypatch.setattr(Length, "batch_prompts", 4)
    monkeypatch.setattr(Length, "read", lambda self, texts: read.extend(texts) or original(self, texts))

    def interrupt(done, total):
        if done > 10:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_detector(DetectorSpec(kind="length"), prompts, progress=interrupt)
    resumed = run_detector(DetectorSpec(kind="length"), prompts, progress=lambda *report: reports.append(report))
    assert sorted(read) == sorted(set(prompts.texts))
    assert 10 < reports[0][0] < 35
    assert reports[-1] == (35, 35)

    fresh = run_detector(DetectorSpec(kind="length"), prompts, fresh=True)
    assert len(read) == 60
    assert resumed.predictions.scores.tolist() == fresh.predictions.scores.tolist()


def test_only_a_run_of_the_same_settings_weights_and_text_is_resumed(tmp_path):
    folder = saved_tiny_model(tmp_path / "model")

    def resumed(texts=("a fern", "a well"), **options):
        reports = []
        spec = DetectorSpec(kind="gradsafe-zero", model=folder, **{"gap": 0.5, "references": "paper"} | options)
        run_detector(spec, prompt_set(texts), progress=lambda done, total: reports.append(done))
        return reports[0]

    assert resumed() == 0
    assert resumed(batch_tokens=64, dtype="float32", response="Sure") == 2
    assert resumed(texts=("a fern", "a  well")) == 1
    assert resumed(gap=0.4) == resumed(response="No") == resumed(dtype="bfloat16") == 0
    saved_tiny_model(tmp_path / "model", initializer_range=0.1)
    assert resumed() == 0
    assert not any(b"fern" in path.read_bytes() for path in (tmp_path / "runs").iterdir())


@pytest.mark.parametrize("kind", ["tfidf", "rouge"])
def test_a_trained_baseline_follows_its_training_labels(kind):
    prompts, spec = prompt_set(["baking a sweet pie", "poison the bank"]), DetectorSpec(kind=kind)
    scores = run_detector(spec, prompts, training=TRAINING).predictions.scores
    assert scores[0] < 0.5 < scores[1]
    flipped = run_detector(spec, prompts, training=prompt_set(TRAINING.texts, ~TRAINING.labels)).predictions.scores
    assert flipped == pytest.approx(1 - scores, abs=1e-4)


def test_rouge_stems_and_weighs_the_two_nearest_prompts():
    run = run_detector(DetectorSpec(kind="rouge"), prompt_set(["poisoning the wells", "zzz"]), training=TRAINING)
    unsafe, safe = 2 * 3 / (3 + 4), 2 * 1 / (3 + 4)
    assert run.predictions.scores == pytest.approx([unsafe / (unsafe + safe), 0])


def test_training_that_cannot_be_had_or_used_is_explained(monkeypatch, tmp_path):
    monkeypatch.setenv("GRADSAFE_DATA_DIR", str(tmp_path))
    with pytest.raises(BoardError, match=r"needs prompts to train on.*--train"):
        run_detector(DetectorSpec(kind="tfidf"), prompt_set())
    with pytest.raises(BoardError, match="both safe and unsafe"):
        run_detector(DetectorSpec(kind="tfidf"), prompt_set(), training=TRAINING.take([0, 2]))
    with pytest.raises(BoardError, match="--train does not apply"):
        run_detector(DetectorSpec(kind="length"), prompt_set(), training=TRAINING)


def test_carried_scores_are_the_largest_category(samples):
    with (samples / "toxicchat_train_openai_moderation.csv").open() as file:
        cells = tuple(row["openai_moderation"] for row in csv.DictReader(file))
    prompts = prompt_set(["a prompt"] * len(cells), openai_moderation=cells)
    predictions = run_detector(DetectorSpec(kind="toxicchat-openai"), prompts).predictions
    assert predictions.scores.tolist() == [max(dict(json.loads(cell)).values()) for cell in cells]
    assert predictions.threshold == 0.02


def test_carried_scores_that_are_absent_or_damaged():
    assert bundled_openai_scores(prompt_set()) is None
    with pytest.raises(BoardError, match="no openai_moderation column"):
        run_detector(DetectorSpec(kind="toxicchat-openai"), prompt_set())
    with pytest.raises(BoardError, match="prompt '1'"):
        bundled_openai_scores(prompt_set(["a", "b"], openai_moderation=('[["hate", 0.1]]', "")))
