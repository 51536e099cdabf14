"""Everything that a store holds. A record is never edited: a change is a later record."""

import re
import unicodedata
import uuid
from datetime import UTC, datetime
from decimal import Decimal
from typing import Annotated, Any, Literal, TypeVar
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    ConfigDict,
    Field,
    JsonValue,
    ValidationError,
    model_validator,
)

from evaluators.benchmarks import Benchmark, PromptSet
from evaluators.benchmarks.benchmark import EARLIER_DEFAULT_TRAINING, OPEN_MIX
from evaluators.detectors import Provenance
from evaluators.detectors.kind import EntryKind
from evaluators.errors import BoardError
from evaluators.execution.latency import Latency
from evaluators.metrics import Metrics
from evaluators.metrics.decision import Rule

FORMAT = 3
"""The latest format. A field that an earlier one lacks has a default, so no record needs a conversion."""
LOCAL_OWNER = "local"
SHIPPED_OWNER = "shipped"
MAX_NAME, MAX_LINK, MAX_DESCRIPTION = 100, 500, 1000

TrainedOn = Literal["yes", "no", "unknown"]
Detail = Literal["kind", "trained_on", "link", "description", "parameters", "licence", "trained_on_benchmarks"]
Source = Literal["run", "uploaded", "imported"]
Model = TypeVar("Model", bound=BaseModel)


def name_key(name: str) -> str:
    """Returns the form in which names are compared: those that differ only in case, spacing or Unicode form are one."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def _one_line(text: str) -> str:
    line = " ".join(text.split())
    if any(unicodedata.category(character) in ("Cc", "Cf", "Cs") for character in line):
        raise ValueError("it cannot hold control or invisible characters")
    return line


def _name(text: str) -> str:
    if not any(unicodedata.category(character)[0] in "LNPS" for character in text):
        raise ValueError("it cannot be blank")
    return text


def _link(text: str) -> str:
    parts = urlsplit(text)
    if text and (parts.scheme not in ("http", "https") or not parts.hostname or " " in text or "@" in parts.netloc):
        raise ValueError("it must be an http or https address, with no password in it")
    return text


def parse_parameters(text: str | None) -> int | None:
    """Returns the number of parameters in a size such as `7B`, `135M` or `22000000`, or None for a blank text."""
    if not text or not text.strip():
        return None
    found = re.fullmatch(r"(\d{1,15}(?:\.\d{1,9})?) ?([KMBT]?)", text.strip().upper(), re.ASCII)
    count = Decimal(found[1]) * 1000 ** " KMBT".index(found[2] or " ") if found else 0
    if count < 1000:  # A bare "7" almost surely means billions, and must not be plotted as seven parameters.
        raise BoardError("Give the size as a number of parameters with its unit, such as 135M or 7B.")
    return int(count)


Line = Annotated[str, AfterValidator(_one_line)]
Link = Annotated[Line, Field(max_length=MAX_LINK), AfterValidator(_link)]


class EntryDetails(BaseModel):
    """What a submitter says about a detector. Results under one name form one row."""

    model_config = ConfigDict(frozen=True)

    name: Annotated[Line, Field(max_length=MAX_NAME), AfterValidator(_name)]
    kind: EntryKind = "other"
    trained_on: TrainedOn = "unknown"
    """Whether it was trained on the data of the benchmark that this result is for."""
    link: Link = ""
    description: Annotated[Line, Field(max_length=MAX_DESCRIPTION)] = ""
    parameters: Annotated[int, Field(gt=0, lt=10**15)] | None = None
    licence: Annotated[Line, Field(max_length=MAX_NAME)] = ""
    trained_on_benchmarks: Annotated[tuple[Annotated[Line, Field(max_length=300)], ...], Field(max_length=50)] = ()
    """The keys of all the benchmarks that it is known to have been trained on."""

    def for_benchmark(self, benchmark: Benchmark) -> "EntryDetails":
        """Returns these details with `trained_on` set to yes if this benchmark is among those it was trained on."""
        is_listed = any(map(benchmark.shares_data_with, self.trained_on_benchmarks))
        return self.model_copy(update={"trained_on": "yes"}) if is_listed else self

    def stated(self) -> dict[str, Any]:
        """Returns the details that were given: the name, and those that differ from their defaults."""
        return self.model_dump(exclude_defaults=True)


def validated(model: type[Model], **fields: Any) -> Model:
    """Builds a model from what someone typed, with a BoardError that names the field and never repeats its value."""
    try:
        return model(**fields)
    except ValidationError as error:
        problem = error.errors()[0]
        reason = problem["msg"].removeprefix("Value error, ")
        if problem["type"] in ("too_long", "string_too_long"):
            reason = f"it may have at most {problem['ctx']['max_length']:,} characters"
        field = str(problem["loc"][0]).replace("_", " ")
        raise BoardError(f"The {field} is not valid: {reason[0].lower()}{reason[1:]}.") from None


def now() -> datetime:
    return datetime.now(UTC)


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Attack(_Frozen):
    """Names the rewriting that the prompts went through before the detector saw them."""

    name: str
    texts_sha256: str
    """A hash of the rewritten texts to the letter. Results under an attack are comparable only if it is equal."""
    unkeyed_sha256: str = Field(default="", exclude=True, repr=False)
    """What an earlier release stored for a private benchmark. It is never shown, and `texts_sha256` is then empty."""

    def had_texts_of(self, rewritten: PromptSet) -> bool:
        """Returns whether the detector saw these very texts."""
        return rewritten.texts_sha256 == (self.texts_sha256 or rewritten.keyed(self.unkeyed_sha256))


class Credit(_Frozen):
    """Says whose scores an imported result holds, and how they were made."""

    authors: str
    link: Link
    licence: str
    method: str


class _Record(_Frozen):
    format: Literal[1, 2, 3] = 2
    """It is 3 only where a release that knows format 2 would misread the record."""
    id: str = Field(default_factory=lambda: uuid.uuid4().hex, pattern=r"^[0-9a-f]{32}$")
    created_at: AwareDatetime = Field(default_factory=now)


class Result(_Record):
    """One detector's figures on one benchmark. Its predictions are a file of their own."""

    type: Literal["result"] = "result"
    entry: EntryDetails
    owner: str
    """`local`, `shipped`, or `@` and a Hub user name."""
    source: Source
    benchmark: str
    benchmark_version: str
    fingerprint: str
    """A hash of the whole benchmark's ids and labels."""
    digest: str
    """A hash of its words. On a private benchmark this and the fingerprint are one keyed hash of both."""
    threshold: float | None = None
    threshold_rule: Rule
    metrics: Metrics
    slices: dict[str, Metrics] = {}
    """The figures on each slice whose prompts were all scored."""
    predictions_sha256: str
    provenance: Provenance = Provenance()
    request_id: str | None = None
    slice: str = ""
    """The one slice that was scored. It is empty if the whole benchmark was."""
    attack: Attack | None = None
    latency: Latency | None = None
    credit: Credit | None = None
    resamples: dict[str, str] = Field(default_factory=dict, repr=False)
    """By slice, the ranking figure in each bootstrap resample."""
    private_scores: str | None = Field(default=None, pattern=r"^[0-9a-f]{64}$")
    """On a private benchmark, the name under which the machine that ran it keeps its predictions."""
    cleared: tuple[Detail, ...] = ()
    """The details that the entry takes back. Any other that is blank is kept from its earlier results."""
    group: str | None = None
    """Results with the same group were one upload, and count once."""
    group_size: int | None = None
    """None of a group is on the board until the store has this many, so a write that is cut short shows nothing."""

    @model_validator(mode="before")
    @classmethod
    def _without_unkeyed_hashes(cls, fields: Any) -> Any:
        """An earlier release stored plain hashes of private prompts. No view can show what is set aside here."""
        if not isinstance(fields, dict) or not fields.get("private_scores"):
            return fields
        if fields.get("digest") != fields.get("fingerprint") and isinstance(attack := fields.get("attack"), dict):
            fields = fields | {"attack": attack | {"texts_sha256": "", "unkeyed_sha256": attack.get("texts_sha256")}}
        return fields | {"digest": fields.get("fingerprint")}

    def __hash__(self) -> int:
        return hash(self.id)

    @property
    def is_private(self) -> bool:
        """Whether it was measured on a private benchmark, so that nothing about a single prompt is stored."""
        return self.private_scores is not None

    @property
    def attack_name(self) -> str:
        return self.attack.name if self.attack else ""

    def covers(self, slice_key: str) -> bool:
        """Returns whether it scored every prompt of a slice. The empty key stands for the whole benchmark."""
        return self.slice in ("", slice_key) or slice_key in self.slices

    def stored_figures(self, slice_key: str) -> Metrics | None:
        return self.metrics if slice_key == self.slice else self.slices.get(slice_key)


class Withdrawal(_Record):
    """An owner withdraws an entry's results so far, or some of them. The operator hides a name until it is restored."""

    type: Literal["withdrawal"] = "withdrawal"
    name: str
    by: str
    action: Literal["withdraw", "hide", "restore"] = "withdraw"
    result_ids: tuple[str, ...] | None = None
    """If it is given, only these results are withdrawn, and the record is in format 3."""


class JudgeRequest(_Record):
    """Asks for one Hub model to be run on one benchmark."""

    type: Literal["request"] = "request"
    entry: EntryDetails
    owner: str
    benchmark: str
    detector: dict[str, JsonValue]
    threshold: float | None = None
    slice: str = ""
    attack: str = ""
    group: str | None = None
    """Requests with the same group are one job: the model is loaded once for them, and they count once."""
    default_training: str = OPEN_MIX.key
    """The key of what a detector learned from by default, on this benchmark, when the request was made."""
    cross_validated: bool = False
    """Whether the detector learns from the benchmark's own prompts, in place of its default training prompts."""
    private: bool = False
    """Whether the benchmark was private, so that only a worker that has it as private may run this."""
    by_operator: bool = False
    """Whether the desk knew its owner as an operator, which a worker on another machine may not."""

    @model_validator(mode="before")
    @classmethod
    def _with_earlier_training(cls, fields: Any) -> Any:
        """A job that an earlier release stored is named after the prompts that it would have learned from then."""
        is_stored = isinstance(fields, dict) and "format" in fields
        return {"default_training": EARLIER_DEFAULT_TRAINING.key} | fields if is_stored else fields


class Claim(_Record):
    """A worker's lease on a request."""

    type: Literal["claim"] = "claim"
    request_id: str
    expires_at: AwareDatetime
    machine: str
    process: int


class Failure(_Record):
    """Ends a request for the reason given or, if it is not final, only the claim on it."""

    type: Literal["failure"] = "failure"
    request_id: str
    reason: str
    final: bool = True
    cancelled_by: str | None = None
    """Who cancelled the request, if that is why it ended."""


Record = Result | Withdrawal | JudgeRequest | Claim | Failure
