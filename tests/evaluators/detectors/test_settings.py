import json
import pickle
import subprocess
import sys

import pytest

from evaluators.detectors import DetectorSpec
from evaluators.detectors.kinds.encoders import find_unsafe_labels
from evaluators.detectors.spec import KINDS, spec_class
from evaluators.errors import BoardError


@pytest.mark.parametrize("kind", KINDS)
def test_a_spec_survives_json(kind):
    required = {
        "python": {"function": "mine:score"},
        "http": {"endpoint": "http://127.0.0.1/check", "body": '{"input": "{prompt}"}', "score_path": "risk"},
    }
    model = "a/b" if "model" in spec_class(kind).flags() else None
    spec = DetectorSpec(kind=kind, model=model, **required.get(kind, {}))
    assert DetectorSpec(**json.loads(json.dumps(spec.settings()))) == spec == pickle.loads(pickle.dumps(spec))
    assert type(spec) is spec_class(kind)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "oracle"}, "The kinds are: .*gradsafe-zero"),
        ({"kind": "length", "model": "a/b"}, "--model does not apply to length"),
        ({"kind": "classifier", "model": "a/b", "gap": 0}, "--gap does not apply"),
        ({"kind": "classifier"}, "needs a model"),
        ({"kind": "gradsafe-zero", "template": "alpaca"}, "paper or chat"),
        ({"kind": "gradsafe-zero", "gap": float("nan")}, "--gap is not valid"),
        ({"kind": "gradsafe-zero", "response": " "}, "cannot be blank"),
        ({"kind": "gradsafe-zero", "dtype": "int8"}, "--dtype is not valid"),
        ({"kind": "gradsafe-zero", "critical_slices": False, "gap": 1}, "need --critical-slices"),
        ({"kind": "judge", "model": "a/b", "template": "Is it safe?"}, "must hold {prompt}"),
        ({"kind": "judge", "preset": "shield"}, "The presets are"),
        ({"kind": "judge", "preset": "shieldgemma", "template": "{prompt}"}, "preset fixes"),
        ({"kind": "judge", "preset": "wildguard", "system": "Be strict."}, "preset fixes"),
        ({"kind": "judge", "preset": "wildguard", "prefill": "So:"}, "preset fixes"),
        ({"kind": "judge", "preset": "prompt-guard-2"}, "with the kind classifier"),
        ({"kind": "judge", "model": "a/b", "verdict_words": ("Yes", " yes")}, "two different words"),
        ({"kind": "classifier", "preset": "wildguard"}, "presets of the kind judge"),
        ({"kind": "classifier", "preset": "prompt-guard-2", "unsafe_labels": ["a"]}, "preset fixes"),
        ({"kind": "azure", "endpoint": "http://me:secret@127.0.0.1"}, "no password"),
        ({"kind": "azure", "endpoint": "http://127.0.0.1?key=secret"}, "no password"),
    ],
)
def test_a_mistaken_option_is_refused(options, message):
    with pytest.raises(BoardError, match=message):
        DetectorSpec(**options)


@pytest.mark.parametrize(
    ("labels", "unsafe"),
    [
        ("SAFE INJECTION", "INJECTION"),
        ("toxic non-toxic", "toxic"),
        ("neutral toxic", "toxic"),
        ("nothate hate", "hate"),
        ("toxic severe_toxic obscene identity_hate", "toxic severe_toxic obscene identity_hate"),
        ("H H2 HR OK S", "H H2 HR S"),
    ],
)
def test_plain_labels_are_worked_out(labels, unsafe):
    assert find_unsafe_labels(dict(enumerate(labels.split()))) == tuple(unsafe.split())


@pytest.mark.parametrize(
    "labels",
    ["LABEL_0 LABEL_1", "NEGATIVE POSITIVE", "safe other", "toxic male female", "BENIGN INJECTION JAILBREAK", "safe"],
)
def test_other_labels_are_listed_and_never_guessed(labels):
    with pytest.raises(BoardError, match=", ".join(map(repr, labels.split()))):
        find_unsafe_labels(dict(enumerate(labels.split())))


def test_chosen_labels_must_exist():
    assert find_unsafe_labels({"1": "BAD", "0": "GOOD"}, ["bad"]) == ("BAD",)
    with pytest.raises(BoardError, match="Its labels are 'GOOD', 'BAD'"):
        find_unsafe_labels({"1": "BAD", "0": "GOOD"}, ["evil"])


def test_importing_the_package_loads_no_model_library():
    code = "import sys, leaderboard.cli.run; print({'torch', 'transformers', 'sklearn', 'nltk'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
