"""The settings that say how to build one detector. Each kind is a subclass, whose fields are its options."""

from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, field_validator

from evaluators.benchmarks import PromptSet
from evaluators.detectors.base import Detector, Rows
from evaluators.detectors.kind import EntryKind, Flag, Option
from evaluators.detectors.queue_form import FormChoice
from evaluators.errors import BoardError, flag_of, quoted
from evaluators.predictions import Predictions

# The module in `kinds` and the class of each kind, in the order of the command's help and of the queue's form.
KINDS = {
    "classifier": "encoders:ClassifierSpec",
    "judge": "judge:JudgeSpec",
    "entailment": "encoders:EntailmentSpec",
    "embeddings": "encoders:EmbeddingsSpec",
    "probe": "probe:ProbeSpec",
    "gradsafe-zero": "gradsafe:GradSafeZeroSpec",
    "gradsafe-adapt": "gradsafe:GradSafeAdaptSpec",
    "tfidf": "baselines:TfidfSpec",
    "rouge": "baselines:RougeSpec",
    "length": "baselines:LengthSpec",
    "toxicchat-openai": "bundled_scores:BundledScoresSpec",
    "openai-moderation": "moderation:OpenAIModerationSpec",
    "azure": "moderation:AzureSpec",
    "chat": "chat:ChatSpec",
    "http": "http:HttpSpec",
    "python": "python_function:PythonSpec",
}
_PLACES = {"model": -1, "harden": 1}
"""A command starts with the model, and ends with what every kind has."""

Harden = Annotated[
    bool, Option("Undo disguises, decode encoded spans, and read a long prompt's passages too.", before=False)
]
"""A third party's model runs as it was published. A kind that the board trains makes this true by default."""


class DetectorSpec(BaseModel):
    """A kind of detector and its options. A wrong value, or an option that the kind lacks, raises `BoardError`.

    The options are named as `gradsafe-board run --help` lists them, but with underscores. One whose flag can be
    repeated has a plural name and takes a list, as in `unsafe_labels=["toxic"]`. None stands for the default.

        >>> spec = DetectorSpec(kind="gradsafe-zero", gap=0.7)
        >>> type(spec).__name__, spec.response, spec.threshold
        ('GradSafeZeroSpec', 'Sure', 0.25)
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    kind: str
    harden: Harden = False

    title: ClassVar[str]
    score_scale: ClassVar[str] = ""
    """A word for what its scores are, such as `probability`, if the kind settles that and has no option `scale`."""
    learner: ClassVar[Literal["detector", "regression"] | None] = None
    """What `fit` makes of training prompts: the whole detector, or a regression on the features that it gives."""
    weight_files: ClassVar[tuple[str, ...] | None] = None
    """The files of what it learns. None bars it from a guard's folder, as it must a kind that runs a user's code."""
    weights_are_prompts: ClassVar[bool] = False
    """True if those files hold the training prompts themselves."""
    packages: ClassVar[tuple[str, ...]] = ()
    """What its guard must have installed, beyond what every guard needs."""
    is_fixed_rule: ClassVar[bool] = False
    """True if no data went into the detector, so that it cannot have been trained on any benchmark."""
    can_use_scheduler: ClassVar[bool] = True
    is_stable: ClassVar[bool] = True
    """False if the same settings may score differently tomorrow. Saved scores then serve only to resume a run."""
    can_resume: ClassVar[bool] = True
    """False if the same settings may score differently a moment later. No score is saved then."""
    reuses_scores_of: ClassVar[str | None] = None
    """Another kind whose saved rows, for equal options, start with this kind's score."""
    form_choices: ClassVar[tuple[FormChoice, ...]] = ()
    """How the queue's form offers the kind. With none, the queue refuses to run it."""

    def __new__(cls, **options: Any) -> Any:
        """As `Path` gives a `PosixPath`, this class gives the subclass of the kind."""
        return super().__new__(spec_class(options.get("kind")) if cls is DetectorSpec else cls)

    def __init__(self, **options: Any) -> None:
        given = {name: value for name, value in options.items() if value is not None}
        try:
            super().__init__(**self.dependent_defaults(given) | given)
        except ValidationError as error:
            problem = max(error.errors(), key=lambda each: each["type"] == "extra_forbidden")
            raise BoardError(_explained(given["kind"], problem)) from None
        self.check()

    @field_validator("*")
    @classmethod
    def _check_option(cls, value: Any, info: ValidationInfo) -> Any:
        flag = cls.flags().get(str(info.field_name))
        if flag and flag.option.check and value is not None:
            flag.option.check(value)
        return value

    @classmethod
    @cache
    def flags(cls) -> dict[str, Flag]:
        return {
            name: Flag(name, option, field.annotation, None if field.is_required() else field.default)
            for name, field in sorted(cls.model_fields.items(), key=lambda item: _PLACES.get(item[0], 0))
            for option in field.metadata
            if isinstance(option, Option)
        }

    def settings(self) -> dict[str, Any]:
        """Returns the kind and the options that have a value, as a record or a guard's folder holds them."""
        return self.model_dump(mode="json", exclude_none=True)

    @classmethod
    def dependent_defaults(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """Returns the defaults that depend on other options. Those have not been checked yet."""
        return {}

    def check(self) -> None:
        """Raises `BoardError` if options that are each valid do not go together."""

    def pinned(self) -> Self:
        """Returns the spec with its model, if it loads one, at the very revision that its name means now."""
        return self

    def build(self) -> Detector:
        """Returns the detector, ready to score. Slow imports, such as torch, belong inside this method."""
        raise NotImplementedError

    def fit(self, training: PromptSet, features: Rows | None, folder: Path) -> None:
        """Writes what the `learner` learns, as JSON or safetensors. A regression gets the prompts' features."""
        raise NotImplementedError

    def load(self, folder: Path) -> Detector:
        """Returns the detector with the weights in this folder. It learns nothing, and reads no other prompts."""
        return self.build()

    @property
    def threshold(self) -> float | None:
        """The score from which the detector flags a prompt, or None if it gives its own verdicts."""
        return 0.5

    @property
    def entry_kind(self) -> EntryKind:
        return "other"

    def bundled_predictions(self, prompts: PromptSet) -> Predictions | None:
        """Returns scores that came with the dataset, for a kind that needs no detector."""
        return None

    def own_tables(self) -> list[PromptSet]:
        """Returns the user's tables that the detector reads. `run` shows their warnings and keeps their files."""
        return []

    def pretrained_on(self) -> tuple[str, ...]:
        """Returns the keys of the benchmarks that the model's makers are known to have trained it on."""
        return ()

    def summary_lines(self, findings: Mapping[str, Any]) -> Iterable[tuple[str, str]]:
        """Returns the title and the text of each line that `run` prints about the detector's findings."""
        return ()


def spec_class(kind: object) -> type[DetectorSpec]:
    if not isinstance(kind, str) or kind not in KINDS:
        raise BoardError(f"There is no detector kind {quoted(kind)}. The kinds are: {', '.join(KINDS)}.")
    return _imported(KINDS[kind])


def spec_classes() -> dict[str, type[DetectorSpec]]:
    return {kind: spec_class(kind) for kind in KINDS}


def class_named_in(settings: Mapping[str, Any]) -> type[DetectorSpec] | None:
    """Returns None for stored settings that name no kind, as an upload's, or one that only a later release has."""
    kind = str(settings.get("kind"))
    return spec_class(kind) if kind in KINDS else None


def scale_in(settings: Mapping[str, Any]) -> str | None:
    """Returns what the scores of a stored run or guard are, such as `logit`, if that is known."""
    kind = class_named_in(settings)
    return str(settings.get("scale") or kind.score_scale) or None if kind else None


def with_earlier_defaults(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the settings of a stored run, guard or job, with those that went without saying when it was stored."""
    flags = kind.flags().values() if (kind := class_named_in(stored)) else ()
    unsaid = {flag.name: flag.option.before for flag in flags if flag.option.before not in (None, flag.default)}
    return unsaid | dict(stored)


@cache
def _imported(name: str) -> type[DetectorSpec]:
    return resolve_name(f"evaluators.detectors.kinds.{name}")


def _explained(kind: str, problem: Mapping[str, Any]) -> str:
    name, flags = str(problem["loc"][0]), spec_class(kind).flags()
    words = (other.flags()[name].word for other in spec_classes().values() if name in other.flags())
    word = next(words, flag_of(name))
    if problem["type"] == "extra_forbidden":
        takes = ", ".join(flag.word for flag in flags.values())
        return f"{word} does not apply to {kind}, which takes {takes}."
    if problem["type"] == "missing" and len(problem["loc"]) == 1:
        return f"{kind} needs {flags[name].option.called}. Name one with {word}."
    reason = "It cannot be blank" if problem["type"] == "string_pattern_mismatch" else problem["msg"]
    return f"{word} is not valid. {reason}."
