"""Whether a detector may be used commercially, by the licences on record for its model and its training data."""

import re
from dataclasses import dataclass

from evaluators.benchmarks import Benchmark
from evaluators.detectors.kinds.baselines import BaselineSpec
from evaluators.detectors.models.spec import ModelSpec
from evaluators.detectors.spec import class_named_in
from leaderboard.analysis.entries import entry_details
from leaderboard.board.board import Board
from submissions.records.schema import Result

_NON_COMMERCIAL = re.compile(r"\b(BY)?NC(?![a-z])|non[- ]?commercial|\bresearch\b", re.IGNORECASE)
# A licence is free text, and any further word may restrict it. So only a whole name counts, without its punctuation.
# Gemma's, Llama's and OpenRAIL set conditions on a use, and being commercial is not among what they rule out.
_COMMERCIAL = re.compile(
    r"(apache|mit|bsd(\dclause)?|cc0|ccby(sa)?|odcby|mpl|[al]?gpl|gemma(termsofuse)?|llama\d*(community)?|openrail)"
    r"(licen[cs]e)?v?\d*(licen[cs]e)?"
)


@dataclass(frozen=True)
class Terms:
    licence: str
    """That of its model. It is empty if none is on record."""
    needs_licence: bool
    """False if the board's own code is the whole detector."""
    learned_from: tuple[Benchmark, ...]

    @property
    def restricted_data(self) -> list[Benchmark]:
        """The training sets that rule out commercial use. The versions of one dataset count once."""
        by_licence = {each.licence: each for each in reversed(self.learned_from)}
        return [each for licence, each in by_licence.items() if _NON_COMMERCIAL.search(licence)]

    @property
    def has_restricted_model(self) -> bool:
        return bool(_NON_COMMERCIAL.search(self.licence))

    @property
    def restriction(self) -> str:
        """What rules out commercial use, in a few words, or nothing."""
        data = [f"trained on {each.title}" for each in self.restricted_data]
        return ", ".join([self.licence] * self.has_restricted_model + data)

    @property
    def is_known(self) -> bool:
        """Whether its model's licence is one that is known to allow commercial use."""
        name = re.sub(r"[\W_]", "", self.licence.casefold())
        return bool(_COMMERCIAL.fullmatch(name)) or not (self.needs_licence or self.licence)


def terms_of(board: Board, result: Result) -> Terms:
    entry = board.ledger().entry(result.entry.name)
    details, run = entry_details(entry) if entry.results else result.entry, result.provenance
    # A run that the board trained names its own data, which may differ from that of the entry's other runs.
    keys = (result.entry if run.training_title else details).trained_on_benchmarks
    benchmarks = board.datasets.benchmarks.items()
    learned_from = tuple(each for key, each in benchmarks if key in keys or each.title == run.training_title)
    licence = result.entry.licence or details.licence or _shipped_licence(board, result)
    return Terms(licence, not has_no_model(result), learned_from)


def has_no_model(result: Result) -> bool:
    spec = class_named_in(result.provenance.settings) if result.source == "run" else None
    return spec is not None and issubclass(spec, BaselineSpec)


def _shipped_licence(board: Board, result: Result) -> str:
    """A command records no licence unless it is given one, but a shipped entry may have the same model."""
    spec, model = class_named_in(result.provenance.settings), result.provenance.model
    if spec is None or not issubclass(spec, ModelSpec):
        return ""
    return next((each.entry.licence for each in board.shipped_results if each.provenance.model == model), "")
