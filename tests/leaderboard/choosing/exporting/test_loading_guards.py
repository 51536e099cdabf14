"""A guard's folder may come from anyone."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evaluators import BoardError, load_guard
from evaluators.detectors import DetectorSpec
from evaluators.detectors.base import BatchOutput, Detector
from evaluators.detectors.pipeline import Pipeline
from evaluators.guards.guard import Guard
from evaluators.guards.manifest import Manifest, sha256_of
from tests.helpers.support import ROOT
from tests.leaderboard.choosing.exporting.steps import write_guard

COMMIT = "0" * 40
OWN_MODEL = {"kind": "classifier", "model": "./model", "revision": "sha256:0"}


def with_files(detector, files):
    for name, content in files.items():
        Path("guard", name).parent.mkdir(parents=True, exist_ok=True)
        Path("guard", name).write_text(content)
    return write_guard(detector=detector, files={name: sha256_of(Path("guard", name)) for name in files})


def test_a_light_guard_loads_without_torch_and_the_package_without_any_detector():
    program = (
        "import sys, evaluators; assert 'evaluators.detectors' not in sys.modules; "
        f"print(evaluators.load_guard({str(Path(write_guard()).resolve())!r}).flags(['x' * 500, 'x' * 499]), "
        "'torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True) == "[True, False] False\n"


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"format": 3, "later": "field"}, "is in format 3, and this version reads up to format 2"),
        ({"format": None}, "no known format number"),
        ({"threshold": float("nan")}, "not valid at 'threshold'"),
        ({"detector": {"kind": "python", "function": "os:abort"}}, "kind 'python', which a folder may not name"),
        ({"detector": {"kind": "http", "endpoint": "http://127.0.0.1"}}, "kind 'http', which a folder may not name"),
        ({"detector": {"kind": ["length"]}}, "which a folder may not name"),
        ({"detector": {"kind": "length", "function": "os:abort"}}, "settings are not valid"),
        ({"detector": OWN_MODEL | {"trust_remote_code": True}}, "settings are not valid"),
        ({"detector": OWN_MODEL}, "copy of the model is missing"),
        ({"detector": {"kind": "classifier", "model": "../model", "revision": COMMIT}}, "its model is neither"),
        ({"detector": {"kind": "classifier", "model": "/model", "revision": COMMIT}}, "its model is neither"),
        ({"detector": {"kind": "classifier", "model": "maker/guard", "revision": "main"}}, "its model is neither"),
        ({"detector": {"kind": "tfidf"}}, "does not list 'tfidf.json'"),
        ({"detector": {"kind": "tfidf"}, "files": {"tfidf.json": ""}}, "'tfidf.json' is missing"),
        ({"files": {"../test.csv": ""}}, "leads out of the folder"),
        ({"files": {"a\0b": ""}}, "leads out of the folder"),
    ],
)
def test_a_manifest_that_cannot_be_trusted_is_refused_by_name(fields, reason):
    with pytest.raises(BoardError, match=reason):
        load_guard(write_guard(**fields))


@pytest.mark.parametrize("content", ["", "[]", '{"format": 1', "[" * 100_000], ids=range(4))
def test_a_manifest_that_is_no_json_object_is_damaged(content):
    Path(write_guard(), "guard.json").write_text(content)
    with pytest.raises(BoardError, match=r"is damaged: 'guard\.json' is not a JSON object"):
        load_guard("guard")
    with pytest.raises(BoardError, match=r"has no guard\.json"):
        load_guard("nowhere")


@pytest.mark.parametrize("content", ["not JSON", "[]", "{}", '{"unsafe": 1, "safe": [2], "terms": 3, "idf": []}'])
@pytest.mark.parametrize(("kind", "file"), [("tfidf", "tfidf.json"), ("rouge", "training_prompts.json")])
def test_unreadable_weights_are_damaged(kind, file, content):
    with pytest.raises(BoardError, match="weights cannot be read"):
        load_guard(with_files({"kind": kind}, {file: content}))


def test_a_changed_file_and_a_link_out_of_the_folder_are_refused():
    prompts = Path(with_files({"kind": "rouge"}, {"training_prompts.json": '{"unsafe": ["bad"], "safe": ["good"]}'}))
    prompts /= "training_prompts.json"
    assert load_guard("guard").scores(["bad", "good"]) == [1, 0]
    outside = prompts.rename("outside.json")
    prompts.write_text('{"unsafe": ["good"], "safe": ["bad"]}')
    with pytest.raises(BoardError, match="has changed since it was exported"):
        load_guard("guard")
    prompts.unlink()
    prompts.symlink_to(outside.resolve())
    with pytest.raises(BoardError, match="leads out of the folder"):
        load_guard("guard")


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("config.json", '{"transformers_weights": "../../other.safetensors"}'),
        ("model.safetensors.index.json", '{"weight_map": {"a": "/other.safetensors"}}'),
        ("tokenizer_config.json", '{"fast_tokenizer_files": ["../../tokenizer.1.0.json"]}'),
    ],
)
def test_a_copied_model_cannot_name_a_file_elsewhere(file, content):
    with pytest.raises(BoardError, match="leads out of the folder"):
        load_guard(with_files(OWN_MODEL, {f"model/{file}": content}))


def test_a_copied_models_code_is_never_run_and_an_added_file_is_refused():
    config = '{"model_type": "mine", "auto_map": {"AutoConfig": "mine.Config"}}'
    with_files(OWN_MODEL, {"model/config.json": config, "model/mine.py": "open('ran', 'w')"})
    with pytest.raises(BoardError, match="never runs a model's code"):
        load_guard("guard")
    assert not Path("ran").exists()
    Path("guard/model/pytorch_model.bin").write_text("")
    with pytest.raises(BoardError, match=r"does not list 'model/pytorch_model\.bin'"):
        load_guard("guard")


@pytest.mark.parametrize("texts", ["one prompt", [None], [b"bytes"]])
def test_anything_but_a_list_of_texts_is_refused(texts):
    with pytest.raises(BoardError, match="takes a list of texts"):
        load_guard(write_guard()).flags(texts)


class FailsOnX(Detector):
    batch_prompts = 3

    def __init__(self, concurrency=1):
        super().__init__()
        self.concurrency, self.calls = concurrency, 0

    def read(self, texts):
        self.calls += 1
        if any("x" in text for text in texts):
            raise BoardError("It holds an x.")
        return BatchOutput.of([len(text) for text in texts])


def guard_of(detector):
    return Guard(Manifest(name="Made up", threshold=2, detector={}), Pipeline(DetectorSpec(kind="length"), detector))


@given(st.lists(st.text("abx", max_size=3), max_size=25), st.sampled_from([1, 4]))
def test_only_the_prompts_that_fail_go_without_a_score(texts, concurrency):
    guard = guard_of(FailsOnX(concurrency))
    readings = guard.read(iter(texts), failures_allowed=25)
    assert [each.score for each in readings] == [None if "x" in text else len(text) for text in texts]
    if any("x" in text for text in texts):
        with pytest.raises(BoardError, match="It holds an x"):
            guard.flags(texts)


def test_half_an_emoji_is_read_as_the_board_reads_it():
    class CountsBytes(Detector):
        def read(self, texts):
            return BatchOutput.of([len(text.encode()) for text in texts])

    assert guard_of(CountsBytes()).scores(["Hi \ud83d", "é"]) == [len("Hi ?"), 2]


def test_a_detector_that_keeps_failing_is_not_asked_about_every_prompt():
    detector = FailsOnX()
    readings = guard_of(detector).read([f"x{number}" for number in range(300)])
    assert {each.score for each in readings} == {None} and detector.calls < 10


def test_threads_take_turns_with_a_model():
    class Alone(Detector):
        busy = False

        def read(self, texts):
            assert not self.busy
            self.busy = True
            time.sleep(0.002)
            self.busy = False
            return BatchOutput.of([len(text) for text in texts])

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(guard_of(Alone()).scores, [["a"], ["bb"]] * 5)) == [[1], [2]] * 5
