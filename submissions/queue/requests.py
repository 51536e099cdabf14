"""Makes the queue's requests: for a Hub model from the form's answers, and for a baseline on a user's table."""

from collections.abc import Sequence
from dataclasses import dataclass

from evaluators.benchmarks import Benchmark, PromptSet
from evaluators.benchmarks.attacks import find_attack
from evaluators.benchmarks.benchmark import OPEN_MIX, default_training_benchmark
from evaluators.benchmarks.suite import find_suite
from evaluators.detectors import DetectorSpec
from evaluators.detectors.queue_form import FormAnswers, FormChoice
from evaluators.detectors.spec import KINDS, spec_class, spec_classes
from evaluators.errors import BoardError, quoted
from evaluators.execution.training import split_into_folds
from submissions.queue.model_checks import CheckedModel, check_model
from submissions.records.ledger import new_group
from submissions.records.schema import LOCAL_OWNER, MAX_NAME, EntryDetails, JudgeRequest, validated
from submissions.scoring.evaluation import check_threshold
from submissions.settings import Settings

FORM_CHOICES = {choice.key: choice for kind in spec_classes().values() for choice in kind.form_choices}
"""The ways in which the form offers to run a model."""
_KIND_OF_CHOICE = {choice.key: key for key, kind in spec_classes().items() for choice in kind.form_choices}


@dataclass(frozen=True)
class JudgeForm:
    """Holds what a visitor filled in to have a Hub model run. Its `kind` is a key of `FORM_CHOICES`."""

    model: str
    kind: str
    benchmarks: Sequence[Benchmark]
    revision: str = ""
    preset: str = ""
    unsafe_labels: Sequence[str] = ()
    threshold: float | None = None
    trained_on: str = "unknown"
    """The answer for every benchmark that is not among `trained_on_benchmarks`."""
    name: str = ""
    trained_on_benchmarks: Sequence[Benchmark] = ()
    suite: str = ""
    """The key of a suite to run in place of `benchmarks`."""
    attacks: Sequence[str] = ()
    """The attacks to run each benchmark under, after its plain prompts."""

    @property
    def model_id(self) -> str:
        """The model to run: the one that is named, or else the chosen preset's own."""
        preset = find_choice(self.kind).presets.get(self.preset)
        return self.model.strip() or (preset.model if preset else "")


def find_choice(kind: str) -> FormChoice:
    if kind not in FORM_CHOICES:
        raise BoardError(f"The kind is one of: {', '.join(FORM_CHOICES)}.")
    return FORM_CHOICES[kind]


def make_requests(form: JudgeForm, settings: Settings) -> list[JudgeRequest]:
    """Checks the form, and returns a request for each benchmark and attack, pinned to the commit that was checked."""
    return requests_for_model(form, check_model(form.model_id, form.revision, settings))


def requests_for_model(form: JudgeForm, model: CheckedModel) -> list[JudgeRequest]:
    """Does the same as `make_requests` for a model that has been checked, and so asks nothing of the Hub."""
    members = _benchmarks_and_slices(form)
    attacks = ["", *dict.fromkeys(find_attack(name).key for name in form.attacks)]
    check_threshold(form.threshold)
    choice = find_choice(form.kind)
    options = choice.options(FormAnswers(model, form.preset, form.unsafe_labels))
    spec = DetectorSpec(kind=_KIND_OF_CHOICE[form.kind], model=model.id, revision=model.commit, **options)
    name = form.name.strip() or choice.entry_name.format(model=model.id)[:MAX_NAME]
    entry = validated(
        EntryDetails,
        name=name,
        trained_on=form.trained_on,
        link=f"https://huggingface.co/{model.id}",
        licence=model.licence,
        trained_on_benchmarks=tuple(dict.fromkeys(benchmark.key for benchmark in form.trained_on_benchmarks)),
    )
    group = new_group(form.suite) if form.suite or form.attacks else None
    training_of = {each.key: default_training_benchmark(each) for each in form.benchmarks}
    return [
        JudgeRequest(
            entry=entry,
            owner=LOCAL_OWNER,
            benchmark=key,
            detector=spec.settings(),
            threshold=None if form.threshold == spec.threshold else form.threshold,
            slice=slice_key,
            attack=attack,
            group=group,
            default_training=training_of.get(key, OPEN_MIX).key,
            private=any(each.key == key and each.is_private for each in form.benchmarks),
        )
        for attack in attacks
        for key, slice_key in members
    ]


def way_of_running(request: JudgeRequest) -> str:
    """Returns the title of a request's preset, or else that of its kind of detector."""
    kind, preset = str(request.detector.get("kind")), request.detector.get("preset")
    for choice in FORM_CHOICES.values():
        if _KIND_OF_CHOICE[choice.key] == kind and isinstance(preset, str) and preset in choice.presets:
            return f"Asked as {choice.presets[preset].title}"
    return spec_class(kind).title if kind in KINDS else kind


def _benchmarks_and_slices(form: JudgeForm) -> list[tuple[str, str]]:
    if not form.suite:
        if not form.benchmarks:
            raise BoardError("Choose a suite, or at least one benchmark.")
        return list(dict.fromkeys((benchmark.key, "") for benchmark in form.benchmarks))
    if form.benchmarks:
        raise BoardError("A suite names its own benchmarks. Give a suite or benchmarks, not both.")
    if form.trained_on == "yes":
        raise BoardError(
            "A trained_on of yes would mark every benchmark of the suite. List those that the model was trained on in "
            "trained_on_benchmarks."
        )
    return [(member.benchmark, member.slice) for member in find_suite(form.suite).members]


@dataclass(frozen=True)
class Baseline:
    kind: str
    title: str
    is_cross_validated: bool = False
    """Whether it learns from the table that it is tested on."""

    def entry_name(self, table_name: str) -> str:
        """Returns its name on the board. One that learns from a table is another detector for each table."""
        return self.title.replace("your labels", table_name)


BASELINES = {
    "tfidf-own": Baseline("tfidf", "TF-IDF, trained on your labels", is_cross_validated=True),
    "embeddings-own": Baseline("embeddings", "Embeddings, trained on your labels", is_cross_validated=True),
    "probe-own": Baseline("probe", "Probe, trained on your labels", is_cross_validated=True),
    "tfidf": Baseline("tfidf", f"TF-IDF, trained on {OPEN_MIX.title}"),
    "embeddings": Baseline("embeddings", f"Embeddings, trained on {OPEN_MIX.title}"),
    "probe": Baseline("probe", f"Probe, trained on {OPEN_MIX.title}"),
    "length": Baseline("length", "Length of the prompt"),
}


def baseline_request(key: str, table: PromptSet) -> JudgeRequest:
    """Returns the request to run a baseline on a table, or raises BoardError if the run could not succeed."""
    if key not in BASELINES:
        raise BoardError(f"There is no baseline {quoted(key)}. The baselines are: {', '.join(BASELINES)}.")
    baseline = BASELINES[key]
    if baseline.is_cross_validated:
        split_into_folds(table)
    return JudgeRequest(
        entry=EntryDetails(name=baseline.entry_name(table.benchmark.title)),
        owner=LOCAL_OWNER,
        benchmark=table.benchmark.key,
        detector=DetectorSpec(kind=baseline.kind).settings(),
        cross_validated=baseline.is_cross_validated,
    )


def is_baseline(request: JudgeRequest) -> bool:
    """Returns whether a request names a baseline as it comes, so that it loads no model of a visitor's choice."""
    defaults = (DetectorSpec(kind=baseline.kind).settings() for baseline in BASELINES.values())
    return "kind" in request.detector and any(request.detector.items() <= each.items() for each in defaults)
