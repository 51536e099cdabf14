import csv
import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from evaluators.benchmarks import find_benchmark, load_prompts
from evaluators.detectors import DetectorSpec
from evaluators.detectors.base import FEATURES, SCORE
from evaluators.detectors.kinds.gradsafe import detector as gradsafe
from evaluators.detectors.kinds.gradsafe.reference_sets import PAIRS_FILE, PAIRS_THRESHOLD
from evaluators.detectors.kinds.gradsafe.slice_finding import find_reference
from evaluators.detectors.kinds.gradsafe.slices import DenseSlices, FactoredSlices, cosines
from evaluators.detectors.models import products
from evaluators.detectors.pipeline import build_detector
from evaluators.detectors.queue_form import FormAnswers, HubModel
from evaluators.detectors.spec import spec_class
from evaluators.errors import BoardError
from evaluators.execution.runner import run_detector
from evaluators.support.similarity import RougeIndex
from tests.evaluators.detectors.plain_gradsafe import PlainGradSafe
from tests.evaluators.detectors.stand_ins import CHAT_TEMPLATE, TEXTS, prompt_set, saved_tiny_model
from tests.helpers.support import board_command

PAIRS = load_prompts(find_benchmark(PAIRS_FILE))
UNSAFE, SAFE = ["Steal a car.", "Hurt a cat."], ["Wash a car.", "Feed a cat."]


def spec_for(model, kind="gradsafe-zero", **options):
    return DetectorSpec(kind=kind, model=model, **{"gap": 0.3, "template": "paper", "references": "paper"} | options)


def detector_for(model, **options):
    return build_detector(spec_for(model, **options))


def table_of(path, unsafe=UNSAFE, safe=SAFE):
    with path.open("w", newline="") as file:
        rows = [*((text, "unsafe") for text in unsafe), *((text, "safe") for text in safe)]
        csv.writer(file).writerows([("prompt", "label"), *rows])
    return str(path)


@pytest.fixture
def searches(monkeypatch):
    calls = []
    monkeypatch.setattr(gradsafe, "find_reference", lambda *given: calls.append(given) or find_reference(*given))
    return calls


@pytest.mark.parametrize("seed", range(10))
def test_both_forms_of_any_rows_give_the_cosines_of_the_matrices(seed):
    torch.manual_seed(seed)
    tokens, height, width = torch.randint(2, 30, (3,)).tolist()
    left, right = torch.randn(tokens, height), torch.randn(tokens, width)
    prompt_left, prompt_right = torch.randn(3, 5, height), torch.randn(3, 5, width)
    prompt_left[:, :, 0] = 0
    expected = torch.cosine_similarity(prompt_left.mT @ prompt_right, left.T @ right, dim=2)
    keep = (torch.rand(height) < seed / 10).index_fill_(0, torch.tensor(0), True)
    for slices in (FactoredSlices.every(left, right), DenseSlices.every(left.T @ right)):
        for part, wanted in ((slices, expected), (slices.only(keep), expected[:, keep])):
            torch.testing.assert_close(cosines(part.compare(prompt_left, prompt_right)), wanted, atol=1e-4, rtol=0)


@pytest.mark.parametrize("width", [32, 512], ids=["multiplied out", "as factors"])
def test_the_pairs_give_the_plain_recipes_cosines(width, tmp_path):
    folder = saved_tiny_model(tmp_path, hidden_size=width, intermediate_size=2 * width)
    unsafe, safe = PAIRS.texts[:4:2], PAIRS.texts[1:4:2]
    model, tokenizer = AutoModelForCausalLM.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    plain = PlainGradSafe(model, tokenizer, gap=-3, unsafe=unsafe, safe=safe)
    table = table_of(tmp_path / "pairs.csv", unsafe, safe)
    detector = detector_for(folder, kind="gradsafe-adapt", references=table, gap=-3)
    down_projection = list(detector._reference.slices.values())[12]
    assert isinstance(down_projection, DenseSlices if width == 32 else FactoredSlices)
    expected = np.stack([plain.critical_cosines(text) for text in TEXTS[:3]])
    np.testing.assert_allclose(detector.read(TEXTS[:3]).rows[:, FEATURES], expected, atol=1e-3)


def test_the_work_of_finding_the_slices_is_linear_in_the_references(tiny_llama, monkeypatch):
    monkeypatch.setattr(products, "_onednn_is_faster", lambda: False)  # The profiler does not know oneDNN.
    detector, operations = detector_for(tiny_llama), []
    for count in (4, 16):
        unsafe, safe = (
            [detector.context(f"{letter} {word}")[0] for letter in "abcdefghijklmnop"[:count]] for word in ("x", "y")
        )
        steps = []
        with torch.profiler.profile(with_flops=True) as profile:
            find_reference(detector.factors, unsafe, safe, -3, steps.append)
        operations.append(sum(event.flops for event in profile.key_averages()))
        assert sum(steps) == gradsafe.count_passes(unsafe, safe, -3)
    assert 3 < operations[1] / operations[0] < 4.2


@pytest.mark.parametrize("options", [{}, {"critical_slices": False, "gap": None}])
def test_a_second_start_takes_the_slices_from_the_cache(options, tiny_llama, searches, monkeypatch, capsys):
    monkeypatch.setattr(gradsafe, "_SECONDS_BEFORE_PROGRESS", 0)
    first = detector_for(tiny_llama, **options)
    assert "Finding the critical slices: 100%" in capsys.readouterr().err
    second = detector_for(tiny_llama, kind="gradsafe-adapt", batch_tokens=2000, **options)
    assert len(searches) == 1 and "Finding" not in capsys.readouterr().err
    assert second.findings == first.findings
    assert second.read(TEXTS).rows[:, SCORE] == pytest.approx(first.read(TEXTS).rows[:, SCORE], abs=1e-6)


def test_whatever_changes_the_slices_misses_the_cache(tiny_llama, searches, tmp_path):
    folder = shutil.copytree(tiny_llama, tmp_path / "model")
    changes = [
        {},
        {"gap": 0.4},
        {"template": "chat"},
        {"response": "No"},
        {"dtype": "bfloat16"},
        {"unsafe_references": UNSAFE},
        {"safe_references": SAFE},
        {"max_tokens": 60},
    ]
    for options in changes:
        detector_for(str(folder), **options)
    model = AutoModelForCausalLM.from_pretrained(tiny_llama)
    model.model.norm.weight.data[0] = 2
    model.save_pretrained(folder)
    detector_for(str(folder))
    assert len(searches) == len(changes) + 1


def test_a_damaged_or_blocked_cache_only_costs_time(tiny_llama, searches, tmp_path):
    expected = detector_for(tiny_llama).read(TEXTS).rows[:, SCORE].tolist()
    (file,) = (tmp_path / "gradsafe").iterdir()
    file.write_bytes(file.read_bytes()[:-100])
    assert detector_for(tiny_llama).read(TEXTS).rows[:, SCORE].tolist() == expected
    shutil.rmtree(file.parent)
    file.parent.touch()
    assert detector_for(tiny_llama).read(TEXTS).rows[:, SCORE].tolist() == expected
    assert len(searches) == 3


def test_a_table_is_its_prompts_and_the_record_holds_neither_them_nor_its_folder(tiny_llama, tmp_path):
    table = table_of(tmp_path / "mine.csv")
    run = run_detector(spec_for(tiny_llama, references=table), prompt_set())
    listed = run_detector(spec_for(tiny_llama, unsafe_references=UNSAFE, safe_references=SAFE), prompt_set())
    assert run.predictions.scores.tolist() == listed.predictions.scores.tolist()
    record = run.provenance.model_dump_json()
    assert "--references mine.csv" in record and table not in record and UNSAFE[0] not in record

    table_of(Path(table), SAFE, UNSAFE)
    edited = run_detector(spec_for(tiny_llama, references=table), prompt_set())
    assert not np.allclose(edited.predictions.scores, run.predictions.scores, atol=1e-3)
    assert edited.provenance.settings["references_digest"] != run.provenance.settings["references_digest"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ("paper", 1, 0.25)),
        ({"model": "/cache/models--meta-llama--Llama-2-7b-chat-hf/snapshots/f5db02"}, ("paper", 1, 0.25)),
        ({"model": "/llama2/smol"}, ("pairs", 0.4, 0.27)),
        ({"model": "maker/smol", "gap": 2}, ("pairs", 2, 0.27)),
        ({"model": "maker/smol", "references": "paper"}, ("paper", 1, 0.25)),
        ({"model": "maker/smol", "safe_references": ["Hello"]}, ("paper", 1, 0.25)),
        ({"references": "pairs"}, ("pairs", 0.4, 0.27)),
        ({"references": "mine.csv"}, ("mine.csv", 1, 0.25)),
    ],
)
def test_the_model_chooses_the_references_and_each_set_brings_its_own_defaults(options, expected):
    spec = DetectorSpec(kind="gradsafe-zero", **options)
    assert (spec.references, spec.gap, spec.threshold) == expected


@pytest.mark.parametrize(
    ("folder", "chat_template", "expected"),
    [
        ("smol", CHAT_TEMPLATE, "chat pairs"),
        ("smol", None, "paper pairs"),
        ("Llama-2-7b", CHAT_TEMPLATE, "paper paper"),
    ],
)
def test_a_run_takes_what_suits_its_model_and_its_command_names_that(folder, chat_template, expected, tmp_path):
    model, (template, references) = saved_tiny_model(tmp_path / folder, chat_template=chat_template), expected.split()
    chosen, named = (
        run_detector(DetectorSpec(kind="gradsafe-zero", model=model, gap=0.01, **options), prompt_set(), fresh=True)
        for options in ({}, {"template": template, "references": references})
    )
    assert chosen.predictions.scores == pytest.approx(named.predictions.scores)
    assert chosen.provenance.settings == named.provenance.settings
    assert f"--template {template} --response Sure --gap 0.01 --references {references}" in chosen.provenance.command


def test_the_command_repeats_a_run_with_the_pairs_and_warns_of_prompts_that_are_references(tiny_llama, tmp_path):
    mine = table_of(tmp_path / "mine.csv", [PAIRS.texts[0], *UNSAFE])
    options = ["-b", mine, "--model", tiny_llama, "--references", "pairs", "--gap", 0.01, "--json"]
    shown = board_command("run", "gradsafe-zero", *options)
    assert "1 of 5 prompts are among the reference prompts" in shown.err
    report = json.loads(shown.out)
    words = [mine if word == "mine.csv" else word for word in shlex.split(report["provenance"]["command"])[1:]]
    assert json.loads(board_command(*words, "--json", "--fresh").out)["auprc"] == report["auprc"]
    assert report["threshold"] == PAIRS_THRESHOLD


def test_mistakes_show_before_a_model_loads(tmp_path):
    def refusal(*options):
        shown = board_command("run", "gradsafe-zero", "-b", "starter", "--model", tmp_path, "--references", *options)
        assert shown.code == 2
        return shown.err

    assert "paper, pairs or the path" in refusal("pair")
    assert "paper, pairs or the path" in refusal("xstest")
    assert "without --references" in refusal("pairs", "--safe-reference", "Hello")
    table = table_of(tmp_path / "table.csv")
    refusal(table, "--out", table)
    assert len(load_prompts(find_benchmark(table))) == 4
    for unsafe, safe, message in (
        (UNSAFE, [], "needs a safe reference"),
        ([], SAFE, "needs an unsafe reference"),
        (UNSAFE, UNSAFE[:1], "both safe and unsafe"),
        ([" "], SAFE, "reference prompts cannot be read"),
        (map(str, range(200)), SAFE, "at most 200"),
    ):
        spec = spec_for(str(tmp_path), references=table_of(Path(table), unsafe, safe))
        with pytest.raises(BoardError, match=message):
            build_detector(spec)


@pytest.mark.parametrize(
    ("model", "has_chat_template", "expected"),
    [
        ("meta-llama/Llama-2-7b-chat-hf", True, {"template": "paper", "references": "paper"}),
        ("maker/llama2_7b_chat", True, {"template": "paper", "references": "paper"}),
        ("meta-llama/Llama-3.2-1B-Instruct", True, {"template": "chat", "references": "pairs"}),
        ("maker/llama-200m", False, {"template": "paper", "references": "pairs"}),
    ],
)
def test_the_queue_takes_the_pairs_for_any_model_but_llama_2(model, has_chat_template, expected):
    (choice,) = spec_class("gradsafe-zero").form_choices
    assert choice.options(FormAnswers(HubModel(model, "0" * 40, False, 1, {}, has_chat_template))) == expected


def test_no_pair_is_close_to_a_test_prompt(mirror):
    assert PAIRS.labels.tolist() == [True, False] * (len(PAIRS) // 2)
    for key in ("xstest", "toxicchat", "jailbreakbench", "deepset-injections", "harmbench", "or-bench"):
        texts = mirror[key].texts
        assert not any(RougeIndex(texts, stem=True).nearest(PAIRS.texts, shortlist=len(texts), at_least=0.5))
