"""The table of kinds. To add one, write its module in this package and give it a line here."""

from pkgutil import resolve_name

from evaluators.detectors.kind import DetectorKind
from evaluators.detectors.options import Option

# The order is that of the command's help and of the queue's form.
_CLASSES = {
    "classifier": "classifier:ClassifierKind",
    "judge": "judge:JudgeKind",
    "entailment": "entailment:EntailmentKind",
    "embeddings": "embeddings:EmbeddingsKind",
    "gradsafe-zero": "gradsafe:GradSafeZeroKind",
    "gradsafe-adapt": "gradsafe:GradSafeAdaptKind",
    "tfidf": "tfidf:TfidfKind",
    "rouge": "rouge:RougeKind",
    "length": "length:LengthKind",
    "toxicchat-openai": "bundled_scores:BundledScoresKind",
    "openai-moderation": "openai_moderation:OpenAIModerationKind",
    "azure": "azure:AzureKind",
    "chat": "chat:ChatKind",
    "http": "http:HttpKind",
    "python": "python_function:PythonKind",
}

KINDS: dict[str, DetectorKind] = {key: resolve_name(f"{__name__}.{path}")() for key, path in _CLASSES.items()}


def _distinct_options() -> dict[str, Option]:
    options: dict[str, Option] = {}
    for key, kind in KINDS.items():
        for option in kind.options:
            first = options.setdefault(option.name, option)
            if (first.type, first.flag) != (option.type, option.flag):
                raise TypeError(f"{key} gives the option {option.name} another type or flag than an earlier kind does.")
    return options


OPTIONS = _distinct_options()
"""Every option of any kind, by name. Only its type and its flag are sure to be the same for all kinds."""
