"""Whether two runs are of the same detector. Resuming, rows, timings, attacks, export and the queue all ask this."""

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from evaluators.benchmarks import PromptSet
from evaluators.detectors.spec import DetectorSpec, class_named_in, with_earlier_defaults
from evaluators.errors import BoardError

FOLDER_DIGEST = "sha256:"
"""Starts the revision of a model that is a folder."""
# These stand for the prompts that a detector learned from, whatever their file is called.
_DIGESTS = {"training_digest": "training", "labels_digest": "training_labels", "references_digest": "references"}


@dataclass(frozen=True, eq=False)
class Identity:
    """A detector's kind, the options that change what it is, its model's revision, and what it learned from.

    The device, the precision and the libraries are no part of it. They are the conditions of one run.
    """

    parts: Mapping[str, Any]
    unsettled: frozenset[str] = frozenset()
    """The parts that only a run will settle, or that a record is too old to hold."""

    @classmethod
    def of_run(cls, settings: Mapping[str, Any]) -> "Identity":
        """`settings` are those that a run records, with its model and its revision."""
        parts = with_earlier_defaults(settings)
        if kind := class_named_in(settings):
            defining = {name: flag for name, flag in kind.flags().items() if flag.option.changes_scores}
            parts = {"kind": parts["kind"]} | {name: parts.get(name, flag.default) for name, flag in defining.items()}
            parts |= {name: settings[digest] for digest, name in _DIGESTS.items() if digest in settings}
            parts.pop("dtype", None)
        if str(parts.get("revision")).startswith(FOLDER_DIGEST):
            parts.pop("model", None)  # A folder's digest says which model it is, wherever it lies.
        known = {name: value for name, value in parts.items() if value is not None}
        return cls(known, frozenset({"training_labels"} - known.keys()))

    @classmethod
    def of_request(cls, settings: Mapping[str, Any], training: PromptSet | None = None) -> "Identity":
        """`settings` are those of a spec that has not run, and `training` is what it will learn from, if known."""
        with suppress(BoardError):  # A job that can never run is compared as it stands.
            settings = DetectorSpec(**with_earlier_defaults(settings)).settings()
        flags = kind.flags().values() if (kind := class_named_in(settings)) else ()
        unsettled = {flag.name for flag in flags if flag.option.is_settled_by_detector}
        unsettled |= {"revision"} - settings.keys()
        parts = cls.of_run(settings).parts
        if training is None:
            return cls(parts, frozenset({"training", "training_labels", *unsettled}))
        learned = {"training": training.digest, "training_labels": training.fingerprint}
        return cls({**parts, **learned}, frozenset(unsettled))

    def differences(self, other: "Identity") -> list[str]:
        """Returns the parts in which the two are known to differ."""
        if self.parts.get("kind") != other.parts.get("kind"):
            return ["kind"]
        comparable = {*self.parts, *other.parts} - (self.unsettled ^ other.unsettled)
        return sorted(name for name in comparable if self.parts.get(name) != other.parts.get(name))

    @property
    def key_of_fit(self) -> str:
        """Names what it learns, on any machine. Training prompts are read plain and by their start."""
        return Identity({name: value for name, value in self.parts.items() if name not in ("long", "harden")}).key()

    def key(self, *conditions: object) -> str:
        """Returns a file name for something that depends on this detector and on these JSON values."""
        return hashlib.sha256(json.dumps([self.parts, conditions], sort_keys=True).encode()).hexdigest()[:32]
