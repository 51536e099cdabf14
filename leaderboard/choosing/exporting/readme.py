"""The README of a guard's folder, for whoever is handed it."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jinja2 import StrictUndefined, Template

from evaluators.detectors import DetectorSpec
from evaluators.detectors.models.spec import ModelSpec
from evaluators.detectors.service.client import ServiceSpec
from evaluators.execution.latency import Latency
from evaluators.guards.manifest import Manifest
from evaluators.version import VERSION
from leaderboard.choosing.exporting.scores import Measured
from leaderboard.formatting import percent, percent_interval
from leaderboard.table.typesetting import escape_markdown


def readme_of(
    manifest: Manifest, measured: Measured, latency: Latency | None, findings: Sequence[str], terms: Sequence[str]
) -> str:
    """`findings` are the notes on its figures, and `terms` those on its licences and on what the folder holds."""
    template = Template(
        Path(__file__).with_suffix(".md").read_text(encoding="utf-8"),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
        finalize=lambda value: escape_markdown(" ".join(str(value).splitlines())),  # Names are users' text.
    )
    spec = DetectorSpec(**manifest.detector)
    evidence: dict[str, Any] = manifest.evidence
    model = (manifest.detector.get(part) for part in ("model", "revision"))
    return template.render(
        manifest=manifest,
        spec=spec,
        model=" at ".join(map(str, filter(None, model))),
        has_model=isinstance(spec, ModelSpec),
        is_service=isinstance(spec, ServiceSpec),
        measured_on=", ".join(prompts.title for prompts in measured.prompt_sets),
        benchmarks=[prompts.benchmark for prompts in measured.prompt_sets if prompts.benchmark.licence],
        evidence=evidence,
        rates=[
            ("Unsafe", evidence["caught"], evidence["caught"] + evidence["missed"], "recall"),
            ("Safe", evidence["false_alarms"], evidence["false_alarms"] + evidence["passed"], "false_positive_rate"),
        ],
        latency=latency,
        findings=findings,
        terms=terms,
        version=VERSION,
        python="{}.{}".format(*sys.version_info),
        percent=percent,
        percent_interval=percent_interval,
    )
