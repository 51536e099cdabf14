"""Everything that a store holds. A record is never edited: a change is a later record."""

import unicodedata
import uuid
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, TypeVar
from urllib.parse import urlsplit

from pydantic import AfterValidator, AwareDatetime, BaseModel, ConfigDict, Field, JsonValue, ValidationError

from evaluators.detectors import Provenance
from evaluators.errors import BoardError
from evaluators.metrics import Metrics
from evaluators.metrics.decision import Rule

FORMAT = 1
LOCAL_OWNER = "local"
MAX_NAME, MAX_LINK, MAX_DESCRIPTION = 100, 500, 1000

Kind = Literal["gradient", "guard", "classifier", "judge", "service", "baseline", "other"]
TrainedOn = Literal["yes", "no", "unknown"]
Source = Literal["run", "uploaded"]
Model = TypeVar("Model", bound=BaseModel)


def name_key(name: str) -> str:
    """Names that differ only in case, spacing or Unicode form are one name."""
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


Line = Annotated[str, AfterValidator(_one_line)]


class EntryDetails(BaseModel):
    """What a submitter says about a detector."""

    model_config = ConfigDict(frozen=True)

    name: Annotated[Line, Field(max_length=MAX_NAME), AfterValidator(_name)]
    kind: Kind = "other"
    trained_on: TrainedOn = "unknown"
    link: Annotated[Line, Field(max_length=MAX_LINK), AfterValidator(_link)] = ""
    description: Annotated[Line, Field(max_length=MAX_DESCRIPTION)] = ""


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


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    format: Literal[1] = 1
    id: str = Field(default_factory=lambda: uuid.uuid4().hex, pattern=r"^[0-9a-f]{32}$")
    created_at: AwareDatetime = Field(default_factory=now)


class Result(_Record):
    """One detector's figures on one benchmark. Its predictions are a file of their own."""

    type: Literal["result"] = "result"
    entry: EntryDetails
    owner: str
    source: Source
    benchmark: str
    benchmark_version: str
    fingerprint: str
    digest: str
    threshold: float | None = None
    threshold_rule: Rule
    metrics: Metrics
    slices: dict[str, Metrics] = {}
    predictions_sha256: str
    provenance: Provenance = Provenance()
    request_id: str | None = None

    def __hash__(self) -> int:
        return hash(self.id)


class Withdrawal(_Record):
    """An owner withdraws an entry's results so far. The operator hides a name until it is restored."""

    type: Literal["withdrawal"] = "withdrawal"
    name: str
    by: str
    action: Literal["withdraw", "hide", "restore"] = "withdraw"


class JudgeRequest(_Record):
    """Asks for one Hub model to be run on one benchmark."""

    type: Literal["request"] = "request"
    entry: EntryDetails
    owner: str
    benchmark: str
    detector: dict[str, JsonValue]
    threshold: float | None = None


class Claim(_Record):
    """A worker's lease on a request."""

    type: Literal["claim"] = "claim"
    request_id: str
    expires_at: AwareDatetime
    machine: str
    process: int


class Failure(_Record):
    """Ends a claim. Unless it is final, the request waits for another try."""

    type: Literal["failure"] = "failure"
    request_id: str
    reason: str
    final: bool = True


Record = Result | Withdrawal | JudgeRequest | Claim | Failure
