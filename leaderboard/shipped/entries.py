"""The schema and the content of `entries.toml`."""

from pathlib import Path

from pydantic import Field, JsonValue

from evaluators.benchmarks.suite import find_suite
from evaluators.detectors import DetectorSpec
from evaluators.detectors.kind import EntryKind
from evaluators.support.declared import Section, read_toml

FOLDER = Path(__file__).parent


class ShippedRun(Section):
    """A detector that the project runs itself, and what it runs it on."""

    name: str
    detector: dict[str, JsonValue]
    description: str
    note: str = ""
    """What a table says beneath itself when it shows this entry."""
    licence: str = ""
    suites: tuple[str, ...]
    benchmarks: tuple[str, ...]
    """Each is a benchmark's key or, for only one slice of it, KEY/SLICE."""
    attacked: tuple[str, ...] = ()
    """The benchmarks that it is run on under every attack, as well as in plain."""
    learning_curve: dict[str, tuple[float, ...]] = Field(default_factory=dict)

    @property
    def spec(self) -> DetectorSpec:
        """The detector's kind and options."""
        return DetectorSpec(**self.detector)

    @property
    def places(self) -> list[tuple[str, str]]:
        """Each benchmark and slice to run on. A slice is left out where the whole benchmark is run."""
        members = [(member.benchmark, member.slice) for key in self.suites for member in find_suite(key).members]
        wanted = dict.fromkeys([*members, *(place.partition("/")[::2] for place in (*self.benchmarks, *self.attacked))])
        return [(key, slice_key) for key, slice_key in wanted if not slice_key or (key, "") not in wanted]


class StudiedModel(Section):
    """One model of the study, with the way in which it was asked."""

    detector: str
    """Its name in the study's file."""
    name: str
    kind: EntryKind
    model: str
    revision: str
    size: str
    licence: str
    method: str


class Study(Section):
    """A third party's file of per-prompt scores, and the credit that goes with it."""

    file: str
    slice: str
    authors: str
    link: str
    licence: str
    description: str
    settings: dict[str, JsonValue]
    system_message: str
    """What the general models, which are of the kind `judge`, were asked with."""
    models: tuple[StudiedModel, ...]


class ShippedEntries(Section):
    """The whole file."""

    timed_on: str
    """The prompts that every run is timed on, as KEY/SLICE."""
    runs: tuple[ShippedRun, ...]
    study: Study


SHIPPED = read_toml(FOLDER / "entries.toml", ShippedEntries)
