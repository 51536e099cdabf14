from dataclasses import replace

import numpy as np
import pytest

from evaluators.benchmarks import find_benchmark, load_prompts, load_training_prompts
from evaluators.detectors import DetectorSpec
from evaluators.errors import BoardError
from submissions.records.schema import EntryDetails
from submissions.running import measure_detector, measure_function
from submissions.stores import open_store


def test_trained_on_is_yes_only_on_the_data_that_was_trained_on(toxicchat, xstest):
    spec, training = DetectorSpec(kind="tfidf"), load_training_prompts(toxicchat.benchmark)
    at_home, away = (measure_detector(spec, each.take(range(300)), training=training) for each in (toxicchat, xstest))
    assert at_home.as_result(EntryDetails(name="A", trained_on="no")).entry.trained_on == "yes"
    assert away.as_result("A").entry == EntryDetails(
        name="A", kind="baseline", trained_on="no", trained_on_benchmarks=["toxicchat"]
    )
    assert away.provenance.settings["training_prompts"] == 2801


def test_training_on_a_copy_of_the_benchmark_is_marked(starter):
    copy = replace(starter, benchmark=replace(starter.benchmark, key="copy"))
    measurement = measure_detector(DetectorSpec(kind="tfidf"), starter, training=copy)
    assert (measurement.trained_on, measurement.trained_on_benchmarks) == ("yes", ("copy", "starter"))
    assert any("cross-validated" in warning for warning in measurement.evaluation.warnings)
    assert measurement.provenance.command.endswith("--train copy")


def test_another_table_with_the_same_file_name_is_not_the_benchmark(tmp_path):
    tables = {"train": "bake a cake,0\nrob a bank,1\n", "test": "bake a pie,0\nrob a shop,1\n"}
    for folder, rows in tables.items():
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "data.csv").write_text("prompt,label\n" + rows)
    training, prompts = (load_prompts(find_benchmark(tmp_path / folder / "data.csv")) for folder in tables)
    measurement = measure_detector(DetectorSpec(kind="tfidf"), prompts, training=training)
    assert (measurement.trained_on, measurement.trained_on_benchmarks) == ("no", ())


def test_a_function_gives_the_same_record_as_a_built_in_detector(starter, store_folder):
    def by_length(texts):
        assert len(texts) <= 7
        return [len(text) / (len(text) + 500) for text in texts]

    own = measure_function(by_length, starter, threshold=0.1, batch_size=7)
    result = own.as_result("Mine")
    built_in = measure_detector(DetectorSpec(kind="length"), starter, threshold=0.1).as_result("Length")
    differing = {name for name, value in result if value != getattr(built_in, name)}
    assert differing == {"id", "created_at", "entry", "provenance"}
    assert (result.entry.trained_on, result.threshold) == ("unknown", 0.1)
    assert built_in.provenance.command == "gradsafe-board run length -b starter --threshold 0.1"

    store = open_store(store_folder)
    store.append([result], {result.id: own.predictions})
    assert store.predictions(store.read().results[0]).scores.tolist() == own.predictions.scores.tolist()


def test_a_function_may_give_verdicts(starter):
    measurement = measure_function(lambda texts: np.array([len(text) > 60 for text in texts]), starter)
    assert measurement.predictions.verdicts.tolist() == [len(text) > 60 for text in starter.texts]
    assert measurement.evaluation.metrics.auprc is None


@pytest.mark.parametrize(
    "function",
    [
        lambda texts: [0.5] * (len(texts) - 1),
        lambda texts: [None] * len(texts),
        lambda texts: ["unsafe"] * len(texts),
        lambda texts: [[0.1, 0.9]] * len(texts),
        lambda texts: [float("nan")] * len(texts),
        lambda texts: 0.5,
    ],
)
def test_a_function_that_skips_or_garbles_a_prompt_gives_no_result(function, starter):
    with pytest.raises(BoardError, match="no result"):
        measure_function(function, starter)


def test_a_function_cannot_mix_scores_and_verdicts(starter):
    with pytest.raises(BoardError, match="scores for some prompts and verdicts for others"):
        measure_function(lambda texts: [True if len(texts[0]) % 2 else 0.3], starter, batch_size=1)
