"""The settings that name one detector."""

from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, ValidationError, model_validator

from evaluators.detectors.kinds import KINDS, REQUIRED, ZERO_THRESHOLD_WITHOUT_SLICES
from evaluators.detectors.presets import PRESETS
from evaluators.errors import BoardError, quoted

Text = Annotated[str, StringConstraints(pattern=r"\S")]
Texts = Annotated[tuple[Text, ...], Field(min_length=1)]

_FLAGS = {
    "unsafe_labels": "--unsafe-label",
    "unsafe_references": "--unsafe-reference",
    "safe_references": "--safe-reference",
}


def flag(option: str) -> str:
    """An option's name on the command line."""
    return _FLAGS.get(option, "--" + option.replace("_", "-"))


class DetectorSpec(BaseModel):
    """A kind and its options. None means the kind's default. A mistake raises `BoardError`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    kind: str
    model: Text | None = None
    revision: Text | None = None
    device: Text | None = None
    dtype: Literal["float32", "float16", "bfloat16"] | None = None
    max_tokens: int | None = Field(None, gt=0)
    batch_tokens: int | None = Field(None, gt=0)
    unsafe_labels: Texts | None = None
    multi_label: bool | None = None
    preset: str | None = None
    template: Text | None = None
    """`paper` or `chat` for GradSafe. For a judge, an instruction that holds `{prompt}`."""
    verdict_words: tuple[Text, Text] | None = None
    """A judge's word for unsafe, then its word for safe."""
    hypothesis: Text | None = None
    response: Text | None = None
    gap: float | None = None
    unsafe_references: Texts | None = None
    safe_references: Texts | None = None
    critical_slices: bool | None = None
    endpoint: Text | None = None
    concurrency: int | None = Field(None, ge=1, le=64)
    timeout: float | None = Field(None, gt=0)

    def __init__(self, **options: Any) -> None:
        try:
            super().__init__(**options)
        except ValidationError as error:
            problem = error.errors()[0]
            reason = "It cannot be blank" if problem["type"] == "string_pattern_mismatch" else problem["msg"]
            raise BoardError(f"{flag(str(problem['loc'][0]))} is not valid. {reason}.") from None

    def with_defaults(self) -> "DetectorSpec":
        defaults = {option: value for option, value in KINDS[self.kind].options.items() if value is not REQUIRED}
        if self.preset:
            defaults["model"] = PRESETS[self.preset].model
        if self.critical_slices is False:
            defaults["gap"] = None
        return DetectorSpec(**defaults | self.model_dump(exclude_none=True))

    @property
    def threshold(self) -> float | None:
        """The detector's own decision threshold."""
        if self.kind == "gradsafe-zero" and self.critical_slices is False:
            return ZERO_THRESHOLD_WITHOUT_SLICES
        return KINDS[self.kind].threshold

    @model_validator(mode="after")
    def _check_options(self) -> Self:
        if self.kind not in KINDS:
            raise BoardError(f"There is no detector kind {quoted(self.kind)}. The kinds are: {', '.join(KINDS)}.")
        options = KINDS[self.kind].options
        for option in self.model_dump(exclude_none=True, exclude={"kind"}):
            if option not in options:
                takes = ", ".join(map(flag, options)) or "no detector options"
                raise BoardError(f"{flag(option)} does not apply to {self.kind}, which takes {takes}.")
        if self.preset is not None and self.preset not in PRESETS:
            raise BoardError(f"There is no preset {quoted(self.preset)}. The presets are: {', '.join(PRESETS)}.")
        if options.get("model") is REQUIRED and not (self.model or self.preset):
            raise BoardError(f"{self.kind} needs a model. Name one with --model.")
        if self.preset and (self.template or self.verdict_words):
            raise BoardError("A preset fixes the template and the verdict words. Leave out --preset to set your own.")
        if self.critical_slices is False and (self.gap is not None or self.safe_references):
            raise BoardError("--gap and --safe-reference choose critical slices, so they need --critical-slices.")
        return self

    @model_validator(mode="after")
    def _check_texts(self) -> Self:
        if self.template and self.kind.startswith("gradsafe"):
            if self.template not in ("paper", "chat"):
                raise BoardError(f"GradSafe's --template is paper or chat, not {quoted(self.template)}.")
        elif self.template and "{prompt}" not in self.template:
            raise BoardError("--template must hold {prompt} where the prompt goes.")
        if self.endpoint:
            check_endpoint(self.endpoint)
        return self


def check_endpoint(endpoint: str) -> None:
    """The address goes in the result's record, so it may not carry a secret."""
    try:
        parts = urlsplit(endpoint)
        usable = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        usable = False
    if not usable or "@" in parts.netloc or parts.query or parts.fragment:
        raise BoardError(
            "The endpoint must be an http or https address with no password or query. Keys go in the environment."
        )
