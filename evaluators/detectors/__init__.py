"""Detectors that the board runs itself. Importing this loads no model library: a run does."""

from evaluators.detectors.carried import carried_openai_scores
from evaluators.detectors.kinds import KINDS
from evaluators.detectors.labels import find_unsafe_labels
from evaluators.detectors.presets import PRESETS
from evaluators.detectors.provenance import Provenance
from evaluators.detectors.runner import Run, run_detector, run_function
from evaluators.detectors.spec import DetectorSpec

__all__ = [
    "KINDS",
    "PRESETS",
    "DetectorSpec",
    "Provenance",
    "Run",
    "carried_openai_scores",
    "find_unsafe_labels",
    "run_detector",
    "run_function",
]
