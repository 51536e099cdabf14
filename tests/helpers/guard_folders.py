"""Small guards in the working folder, made without a board."""

from pathlib import Path

from transformers import AutoModelForMaskedLM, AutoModelForSequenceClassification

from evaluators.detectors import DetectorSpec
from evaluators.detectors.service.client import ServiceSpec
from evaluators.detectors.spec import spec_classes
from evaluators.execution.runner import write_weights
from evaluators.guards.manifest import write_manifest
from evaluators.guards.saving import manifest_for
from tests.evaluators.detectors.stand_ins import CHAT_TEMPLATE, prompt_set, saved_tiny_model
from tests.helpers.taught_guards import FORMATS, taught_guard


def guard_folder(kind, **options):
    spec, folder = DetectorSpec(kind=kind, **options).pinned(), Path(kind)
    folder.mkdir()
    write_weights(spec, prompt_set() if spec.learner else None, folder, None)
    write_manifest(folder, manifest_for(spec, folder, kind, 0.5))
    return kind


def guard_of_every_local_kind():
    """Returns their folders, each named after its kind."""
    labels = {"id2label": {0: "entailment", 1: "contradiction"}}
    classifier = saved_tiny_model(Path("bert"), "bert", AutoModelForSequenceClassification, **labels)
    # It is saved with no pooler, which transformers then fills with random numbers.
    encoder = saved_tiny_model(Path("encoder"), "bert", AutoModelForMaskedLM)
    llama = saved_tiny_model(Path("llama"), chat_template=CHAT_TEMPLATE)
    taught_guard(Path("taught"), *FORMATS["llama-guard-1"][:3])
    kinds = [
        *map(guard_folder, ("length", "tfidf", "rouge")),
        guard_folder("embeddings", model=encoder),
        guard_folder("probe", model=llama),
        guard_folder("classifier", model=classifier, unsafe_labels=["entailment"]),
        guard_folder("entailment", model=classifier),
        guard_folder("judge", model="taught", preset="llama-guard-1"),
        guard_folder("gradsafe-adapt", model=llama, references="paper", gap=0.3),
        guard_folder("gradsafe-zero", model=llama, references="paper", gap=0.3),
    ]
    exportable = {kind: each for kind, each in spec_classes().items() if each.weight_files is not None}
    assert set(kinds) == {kind for kind, each in exportable.items() if not issubclass(each, ServiceSpec)}
    return kinds
