"""What a kind of detector declares about itself. Nothing here loads a model."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal

from evaluators.benchmarks import PromptSet
from evaluators.detectors.base import Detector, DetectorRecipe
from evaluators.detectors.options import Option
from evaluators.detectors.queue_form import FormChoice
from evaluators.predictions import Predictions

if TYPE_CHECKING:
    from evaluators.detectors.spec import DetectorSpec

EntryKind = Literal["gradient", "guard", "classifier", "judge", "service", "baseline", "other"]
"""The group that an entry is listed under on the board."""


class DetectorKind:
    """The base of every kind. A kind sets the attributes that differ from these, and defines `build`."""

    title: str
    entry_kind: EntryKind = "other"
    options: tuple[Option, ...] = ()
    threshold: float | None = 0.5
    """A prompt is flagged from this score up. None if the detector gives its own verdicts."""
    training: Literal["detector", "regression"] | None = None
    """What learns from the training prompts: the detector as it is built, or a regression on its features."""
    is_fixed_rule: bool = False
    """True if no data went into the detector, so that it cannot have been trained on any benchmark."""
    loads_model: bool = False
    """True if its `model` and `revision` name a Hub model or a folder, which a run pins before it starts."""
    can_use_scheduler: bool = True
    keeps_finished_prompts: bool = True
    """False if the same settings may score differently tomorrow. Saved scores then serve only to resume a run."""
    can_resume: bool = True
    """False if the same settings may score differently a moment later. No score is saved then."""
    reuses_scores_of: str | None = None
    """The key of another kind whose saved rows, for equal options, start with this kind's score."""
    form_choices: tuple[FormChoice, ...] = ()
    """How the queue's form offers the kind. With none, the queue refuses to run it."""

    def build(self, recipe: DetectorRecipe) -> Detector:
        """Returns the detector, ready to score. Slow imports, such as torch, belong inside this method."""
        raise NotImplementedError

    def bundled_predictions(self, prompts: PromptSet) -> Predictions | None:
        """Returns scores that came with the dataset, for a kind that needs no detector. Other kinds return None."""
        return None

    def check(self, spec: "DetectorSpec") -> None:
        """Raises `BoardError` if options that are each valid do not go together."""

    def defaults_for(self, spec: "DetectorSpec") -> dict[str, Any]:
        """Returns each option's default. A kind overrides this if one default depends on another option."""
        return {option.name: option.default for option in self.options}

    def threshold_for(self, spec: "DetectorSpec") -> float | None:
        """Returns the threshold. A kind overrides this if it depends on an option."""
        return self.threshold

    def entry_kind_for(self, spec: "DetectorSpec") -> EntryKind:
        """Returns the kind of entry. A kind overrides this if it depends on an option."""
        return self.entry_kind

    def own_tables(self, spec: "DetectorSpec") -> list[PromptSet]:
        """Returns the user's tables that the detector reads. `run` shows their warnings and keeps their files."""
        return []

    def pretrained_on(self, spec: "DetectorSpec") -> tuple[str, ...]:
        """Returns the keys of the benchmarks that the model's makers are known to have trained it on."""
        return ()

    def summary_lines(self, findings: Mapping[str, Any]) -> Iterable[tuple[str, str]]:
        """Returns the title and the text of each line that `run` prints about the detector's findings."""
        return ()
