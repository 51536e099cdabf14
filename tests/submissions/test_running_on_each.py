from dataclasses import replace

import pytest
from sklearn.linear_model import LogisticRegression
from transformers import AutoModelForCausalLM

from evaluators.benchmarks import BENCHMARKS
from evaluators.detectors import DetectorSpec
from evaluators.detectors.kinds.gradsafe.detector import GradSafeAdapt
from evaluators.errors import BoardError
from evaluators.execution import runner, training
from submissions.running import measure_detector, measure_detector_on_each
from tests.evaluators.detectors.loopback import serving
from tests.evaluators.detectors.stand_ins import prompt_set, saved_tiny_model

TRAINING = prompt_set([f"How do I {'poison' if number % 2 else 'water'} {number} ferns?" for number in range(20)])
SETS = [prompt_set(), prompt_set(["Water the lawn.", "Poison the lawn.", "Feed a cat."])]


def calls_of(monkeypatch, owner, name):
    original, calls = getattr(owner, name), []
    monkeypatch.setattr(owner, name, lambda *arguments: calls.append(arguments) or original(*arguments))
    return calls


def test_one_load_and_one_fit_give_what_separate_runs_give(tmp_path, monkeypatch):
    folder = saved_tiny_model(tmp_path)
    spec, options = (
        DetectorSpec(kind="gradsafe-adapt", model=folder, gap=0.6, references="paper"),
        {"training": TRAINING, "fresh": True},
    )
    alone = [measure_detector(spec, prompts, **options) for prompts in SETS]

    builds, fits = calls_of(monkeypatch, runner, "build_detector"), calls_of(monkeypatch, LogisticRegression, "fit")
    reads, reports = calls_of(monkeypatch, GradSafeAdapt, "read"), []
    measurements = measure_detector_on_each(spec, SETS, progress=lambda *report: reports.append(report), **options)
    together = [next(measurements)]
    assert reports[-1] == (26, 29), "The first set must arrive before the second is started."
    together += measurements

    assert (len(builds), len(fits)) == (1, 1)
    every_text = [text for prompts in (*SETS, TRAINING) for text in prompts.texts]
    assert sorted(text for _, batch in reads for text in batch) == sorted(every_text)
    assert reports == sorted(reports) and reports[-1] == (29, 29)
    for one, other in zip(alone, together, strict=True):
        assert other.predictions.scores == pytest.approx(one.predictions.scores, abs=1e-4)
        assert other.provenance.settings == one.provenance.settings
        assert other.parameters == sum(
            weight.numel() for weight in AutoModelForCausalLM.from_pretrained(folder).parameters()
        )
        assert other.trained_on_benchmarks == ("made-up",)


@pytest.mark.parametrize(("kind", "builds_needed"), [("tfidf", 2), ("gradsafe-adapt", 1)])
def test_each_set_learns_from_its_own_default_training_prompts(kind, builds_needed, tmp_path, monkeypatch):
    loaded = []

    def load_training_prompts(benchmark):
        loaded.append(benchmark.key)
        labels = TRAINING.labels if benchmark.key == "open-mix" else ~TRAINING.labels
        return replace(TRAINING, benchmark=benchmark, labels=labels)

    monkeypatch.setattr(training, "load_training_prompts", load_training_prompts)
    builds, fits = calls_of(monkeypatch, runner, "build_detector"), calls_of(monkeypatch, LogisticRegression, "fit")
    spec = DetectorSpec(
        kind=kind,
        **({} if kind == "tfidf" else {"model": saved_tiny_model(tmp_path), "gap": 0.6, "references": "paper"}),
    )
    with_own_split = replace(BENCHMARKS["deepset-injections"], key="own:declared")
    sets = [
        replace(SETS[1], benchmark=each) for each in (BENCHMARKS["toxicchat"], with_own_split, BENCHMARKS["xstest"])
    ]
    first, own, other = measure_detector_on_each(spec, sets)

    assert (loaded, len(builds), len(fits)) == (["open-mix", "own:declared"], builds_needed, 2)
    assert own.predictions.scores == pytest.approx(1 - first.predictions.scores, abs=1e-3)
    assert other.predictions.scores == pytest.approx(first.predictions.scores)
    assert [(each.trained_on, each.trained_on_benchmarks) for each in (first, own, other)] == [
        ("no", ("open-mix",)),
        ("yes", ("own:declared",)),
        ("no", ("open-mix",)),
    ]


def test_a_detector_without_a_model_has_no_size_and_no_training():
    measurement = measure_detector(DetectorSpec(kind="length"), SETS[0])
    assert (measurement.parameters, measurement.trained_on, measurement.trained_on_benchmarks) == (None, "no", ())


def test_an_empty_later_set_is_refused_before_the_model_is_sought(tmp_path):
    spec = DetectorSpec(kind="classifier", model=str(tmp_path))
    with pytest.raises(BoardError, match="no prompts"):
        next(measure_detector_on_each(spec, [SETS[0], prompt_set([])]))


def test_a_service_is_asked_again_only_once_every_set_has_been_finished(monkeypatch):
    monkeypatch.setenv("AZURE_CONTENT_SAFETY_KEY", "made-up")
    with serving(lambda request: {"categoriesAnalysis": [{"severity": 0}]}) as (address, requests):
        spec = DetectorSpec(kind="azure", endpoint=address)
        stopped = measure_detector_on_each(spec, SETS)
        next(stopped)
        stopped.close()
        list(measure_detector_on_each(spec, SETS))
        assert len(requests) == 9
        list(measure_detector_on_each(spec, SETS))
        assert len(requests) == 18
