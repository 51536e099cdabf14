"""Detectors that the board runs itself. Importing this loads no model library: a run does."""

from evaluators.detectors.provenance import Provenance
from evaluators.detectors.spec import DetectorSpec

__all__ = ["DetectorSpec", "Provenance"]
