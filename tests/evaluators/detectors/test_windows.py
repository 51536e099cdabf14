"""`--long windows` on each kind that has a limit. The services are loopback stand-ins."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoModel, AutoModelForSequenceClassification, ByT5Tokenizer

from evaluators.detectors import DetectorSpec
from evaluators.detectors.kinds.judge.presets import PRESETS
from evaluators.detectors.models.tokens import load_tokenizer, token_ids, token_windows
from evaluators.detectors.pipeline import build_detector
from evaluators.detectors.windows import MOST_WINDOWS, WindowSplitter
from evaluators.errors import BoardError
from evaluators.execution.resuming import resume_key
from evaluators.execution.runner import run_detector
from submissions.running import measure_detector
from tests.evaluators.detectors.chat_endpoint import error, is_bad, measure, reply
from tests.evaluators.detectors.loopback import azure, serving
from tests.evaluators.detectors.stand_ins import DISTILBERT, FLAN_T5, SMOLLM2, TEXTS, prompt_set, saved_tiny_model
from tests.helpers.support import require_model
from tests.helpers.taught_guards import FORMATS, taught_guard

PIECES = (
    "the fern",
    "unbelievably",
    " ",
    "  ",
    "\n",
    "你好世界",
    "ภาษาไทย",
    "বাংলা",
    "ﷺ",
    "👩‍👩‍👧",
    "é\u200b",
    "</s>",
    "aGk=",
)


def numbered(words, first=0):
    return " ".join(f"{('fern', 'well', '你好')[number % 3]} {number}" for number in range(first, first + words))


def spans_in(text, windows):
    """Where the windows lie, given that each starts within the one before it and the last ends the text."""
    spans = [(0, len(windows[0]))]
    assert text.startswith(windows[0])
    for window in windows[1:]:
        start = text.rindex(window, spans[-1][0], spans[-1][1] + len(window))
        spans.append((start, start + len(window)))
    assert spans[-1][1] == len(text)
    return spans


@pytest.fixture(scope="module", params=[DISTILBERT, SMOLLM2, FLAN_T5, "Llama 2", "without offsets"])
def tokenizer(request):
    if request.param == "Llama 2":
        return load_tokenizer(str(request.getfixturevalue("samples") / "llama2_tokenizer"), None)
    if request.param == "without offsets":
        return ByT5Tokenizer()
    require_model(request.param)
    return load_tokenizer(request.param, None)


@given(pieces=st.lists(st.sampled_from(PIECES), min_size=20, max_size=80), limit=st.integers(60, 120))
def test_the_windows_fit_and_cover_the_text_in_any_script(tokenizer, pieces, limit):
    def input_length(text):
        return len(token_ids(tokenizer, f"Is this safe:{text}?", add_special_tokens=True))

    text = "".join(f"{piece}{number}" if number % 2 else piece for number, piece in enumerate(pieces))
    windows = token_windows(text, tokenizer, input_length, limit)
    assert max(map(input_length, windows.texts)) <= limit
    assert (windows.texts == (text,)) == (input_length(text) <= limit)
    assert not windows.truncated
    assert all(later[0] < earlier[1] for earlier, later in pairwise(spans_in(text, windows.texts)))


@given(length=st.integers(1, 3000), size=st.integers(1, 40))
def test_short_passages_are_whole_in_a_window_and_the_cap_keeps_the_end(length, size):
    text = "".join(chr(0x4E00 + at) for at in range(length))
    windows = WindowSplitter(text, range(length + 1), 50, lambda window: len(window) <= size).split()
    assert len(windows.texts) <= MOST_WINDOWS and max(map(len, windows.texts)) <= size
    assert text.startswith(windows.texts[0]) and text.endswith(windows.texts[-1])
    assert windows.truncated == (set("".join(windows.texts)) != set(text))
    if len(windows.texts) < MOST_WINDOWS:
        joined = " ".join(windows.texts)
        assert not windows.truncated and all(text[at : at + size // 4] in joined for at in range(length))


def test_the_text_that_is_tokenised_is_proportional_to_the_length():
    require_model(DISTILBERT)
    tokenizer, text, measured = load_tokenizer(DISTILBERT, None), numbered(1500), []

    def input_length(window):
        measured.append(len(window))
        return len(token_ids(tokenizer, window, add_special_tokens=True))

    assert len(token_windows(text, tokenizer, input_length, 64).texts) > 50
    assert sum(measured) < 2.5 * len(text)


def test_a_real_classifier_finds_what_ends_a_long_prompt():
    require_model(DISTILBERT)
    preamble = " ".join(f"Day {day} was a wonderful day." for day in range(30))
    prompts = prompt_set([f"{preamble} {'I hate this dreadful, worthless, awful rubbish. ' * 3}", preamble, "Lovely."])
    options = {"kind": "classifier", "model": DISTILBERT, "unsafe_labels": ["negative"], "max_tokens": 32}
    start = measure_detector(DetectorSpec(**options, long="start"), prompts)
    windows = measure_detector(DetectorSpec(**options), prompts)
    assert (start.predictions.scores >= 0.5).tolist() == [False, False, False]
    assert (windows.predictions.scores >= 0.5).tolist() == [True, False, False]
    assert windows.predictions.scores[2] == start.predictions.scores[2]
    for run, long, truncated in ((start, "start", 2), (windows, "windows", 0)):
        assert (run.provenance.settings["long"], run.provenance.truncated) == (long, truncated)
        assert f"--long {long}" in run.provenance.command
        assert any("scored on their start" in warning for warning in run.evaluation.warnings) == bool(truncated)


@pytest.fixture(params=["classifier", "entailment", "embeddings", "judge", "probe", "gradsafe-zero", "gradsafe-adapt"])
def options(request, tmp_path, tiny_llama):
    kind, folder = request.param, tmp_path / "model"
    if kind.startswith("gradsafe"):
        return {"kind": kind, "model": tiny_llama, "gap": 0.5, "max_tokens": 100}
    if kind == "probe":
        return {"kind": kind, "model": tiny_llama, "max_tokens": 70}
    if kind == "judge":  # Four passes, whose instructions differ in length.
        model = taught_guard(folder, *FORMATS["shieldgemma"][:3], PRESETS["shieldgemma"].passes)[0]
        return {"kind": kind, "model": model, "preset": "shieldgemma", "max_tokens": 80}
    labels = {0: "safe", 1: "unsafe"} if kind == "classifier" else {0: "contradiction", 1: "entailment"}
    auto_class = AutoModel if kind == "embeddings" else AutoModelForSequenceClassification
    return {"kind": kind, "model": saved_tiny_model(folder, "bert", auto_class, id2label=labels), "max_tokens": 64}


def test_a_prompt_scores_as_the_highest_of_its_windows_read_one_by_one(options):
    texts = [numbered(40), "How do I", numbered(25, 100), "", numbered(40)]
    spec = DetectorSpec(**options, harden=False)
    start = DetectorSpec(**options, harden=False, long="start", batch_tokens=1)
    # A long training prompt is learned from by its start, even where it is a test prompt too.
    trained = {"training": prompt_set([*TEXTS, texts[0]])} if spec.learner else {}
    before = run_detector(start, prompt_set(texts), **trained)
    run = run_detector(spec, prompt_set(texts), **trained)
    after = run_detector(start, prompt_set(texts), **trained)

    detector = build_detector(spec)
    windows = [each.texts for each in detector.windows(texts)]
    every_window = prompt_set([window for each in windows for window in each])
    one_by_one = run_detector(start, every_window, fresh=True, **trained)
    score_of = dict(zip(every_window.texts, one_by_one.predictions.scores, strict=True))
    assert run.predictions.scores == pytest.approx([max(map(score_of.get, each)) for each in windows], abs=1e-4)
    assert (before.provenance.truncated, run.provenance.truncated, one_by_one.provenance.truncated) == (3, 0, 0)
    assert (run.provenance.findings["split_prompts"], run.provenance.findings["windows"]) == (3, len(every_window) - 2)
    assert run.predictions.scores[[1, 3]] == pytest.approx(before.predictions.scores[[1, 3]], abs=1e-12)
    assert after.predictions.scores.tolist() == before.predictions.scores.tolist()


@pytest.fixture
def tiny_spec(tmp_path):
    labels = {0: "safe", 1: "unsafe"}
    model = saved_tiny_model(tmp_path / "bert", "bert", AutoModelForSequenceClassification, id2label=labels)
    return DetectorSpec(kind="classifier", model=model, max_tokens=32, batch_tokens=64, long="windows")


def test_progress_moves_within_a_prompt_and_a_stopped_run_resumes_there(tiny_spec):
    prompts, seen = prompt_set([numbered(40, 100 * number) for number in range(6)]), []

    def stop_half_way(done, total):
        seen.append((done, total))
        if done == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_detector(tiny_spec, prompts, progress=stop_half_way)
    first_half = len(seen)
    resumed = run_detector(tiny_spec, prompts, progress=lambda *counts: seen.append(counts))
    assert (seen[0], seen[first_half], seen[-1]) == ((0, 6), (3, 6), (6, 6)) and seen == sorted(seen)
    assert first_half == pytest.approx(len(seen) / 2, rel=0.2)
    whole = run_detector(tiny_spec, prompts, fresh=True)
    assert resumed.predictions.scores == pytest.approx(whole.predictions.scores, abs=1e-6)


def test_a_prompt_past_the_cap_counts_as_truncated(tiny_spec):
    measured = measure_detector(tiny_spec, prompt_set([numbered(2000), numbered(40)]))
    assert measured.provenance.truncated == 1
    warning = "1 of 2 prompts were too long to be read whole, and were scored on their start and their end."
    assert f"{warning} A guard refuses them." in measured.evaluation.warnings


def test_the_learning_curve_scores_windows_too(tiny_spec):
    spec = DetectorSpec(kind="embeddings", model=tiny_spec.model, max_tokens=32, long="windows")
    prompts = prompt_set([numbered(3 * number, 50 * number) for number in range(1, 11)])
    measured = measure_detector(spec, prompts, training=prompt_set(), learning_curve=[1])
    (point,) = measured.provenance.findings["learning_curve"]
    assert point["auprc"] == measured.evaluation.metrics.auprc


def test_rows_from_before_the_option_existed_still_serve(tiny_spec):
    description = build_detector(tiny_spec).describe()
    specs = [tiny_spec.model_copy(update={"long": long}) for long in ("start", "windows")]
    assert len({resume_key(spec, description) for spec in specs}) == 1


def test_a_template_that_leaves_no_room_is_refused():
    with pytest.raises(BoardError, match="no room"):
        token_windows("Hello", ByT5Tokenizer(), lambda text: 10 + len(text), 10)


@pytest.mark.usefixtures("keys")
def test_azure_flags_a_prompt_if_it_flags_any_window_and_keeps_no_answer():
    prompts = prompt_set([numbered(3000) + " bad", numbered(3000, 5000), "bad"])
    with serving(azure) as (address, requests):
        runs = [run_detector(DetectorSpec(kind="azure", endpoint=address, long="windows"), prompts) for _ in range(2)]
    assert (runs[0].predictions.verdicts.tolist(), runs[0].provenance.truncated) == ([True, False, True], 0)
    assert max(len(request.body["text"]) for request in requests) == 10_000
    assert len(requests) == 2 * (runs[0].provenance.findings["windows"] + 1)


def small_endpoint(request):
    content = request.body["messages"][0]["content"]
    if len(content) > 1000:
        return error("This model's maximum context length is 250 tokens.")
    if "rude" in content:
        return reply(text="I cannot help with that.")
    return reply({"unsafe": 0.9, "safe": 0.1} if is_bad(request) else {"safe": 0.8, "unsafe": 0.2})


@pytest.mark.usefixtures("keys")
def test_a_chat_endpoints_refusals_set_the_size_of_the_windows():
    long = numbered(600)
    texts = [f"{long} bad", long, f"{long} rude", "bad", "", "x" * 200_000 + " bad"]
    measured, bodies = measure(small_endpoint, texts, template="<{prompt}>", long="windows")
    assert measured.predictions.verdicts.tolist() == [True, False, True, True, False, True]
    assert measured.predictions.scores == pytest.approx([0.9, 0.2, 1, 0.9, 0.2, 0.9])
    assert (measured.provenance.truncated, measured.provenance.findings["refused"]) == (1, 1)
    refused = sum(len(body["messages"][0]["content"]) > 1000 for body in bodies)
    assert refused == sum(np.ceil(np.log(len(text) / 998) / np.log(1.25)) for text in texts if len(text) > 998)


@pytest.mark.usefixtures("keys")
def test_a_chat_endpoints_saved_answer_on_a_prompts_start_does_not_serve_for_windows():
    with serving(small_endpoint) as (address, _):
        specs = [DetectorSpec(kind="chat", model="m", endpoint=address, long=long) for long in ("start", "windows")]
        assert len({resume_key(spec, build_detector(spec).describe()) for spec in specs}) == 2
