"""Turns the options that the kinds of detector declare into a command's flags and their help."""

import inspect
from collections.abc import Callable, Iterable
from typing import Annotated, Any

import typer

from evaluators.detectors.kind import Flag
from evaluators.detectors.spec import spec_classes


def with_detector_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command one flag for each option of any kind. Their values reach it through its `**` parameter."""
    signature = inspect.signature(command)
    own = [parameter for parameter in signature.parameters.values() if parameter.kind != parameter.VAR_KEYWORD]
    by_name: dict[str, dict[str, Flag]] = {}
    for kind, spec in spec_classes().items():
        for name, flag in spec.flags().items():
            by_name.setdefault(name, {})[kind] = flag
    # Typer reads a command's flags from its signature.
    vars(command)["__signature__"] = signature.replace(parameters=[*own, *map(_flag_parameter, by_name.values())])
    return command


def _flag_parameter(by_kind: dict[str, Flag]) -> inspect.Parameter:
    flag, *others = by_kind.values()
    if any((other.type, other.word) != (flag.type, flag.word) for other in others):
        raise TypeError(f"The kinds {', '.join(by_kind)} must give the option {flag.name} one type and one flag.")
    words = f"{flag.word}/{flag.off_word}" if flag.type is bool else flag.word
    value_type: Any = flag.type | None
    annotation = Annotated[value_type, typer.Option(words, help=_help_text(by_kind), show_default=False)]
    return inspect.Parameter(flag.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _help_text(by_kind: dict[str, Flag]) -> str:
    meanings = _kinds_by_text((key, each.option.help) for key, each in by_kind.items())
    sentences = [f"For {', '.join(kinds)}: {meaning}" for meaning, kinds in meanings.items()]
    if any(each.is_repeatable for each in by_kind.values()):
        sentences.append("Repeatable.")
    defaults = _kinds_by_text(
        (key, _default_as_text(each.default)) for key, each in by_kind.items() if each.default is not None
    )
    for default, kinds in defaults.items():
        scope = "" if len(kinds) == len(by_kind) else f" for {', '.join(kinds)}"
        sentences.append(f"Default{scope}: {default.removesuffix('.')}.")
    return " ".join(sentences)


def _kinds_by_text(texts: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    kinds: dict[str, list[str]] = {}
    for kind, text in texts:
        kinds.setdefault(text, []).append(kind)
    return kinds


def _default_as_text(default: Any) -> str:
    if isinstance(default, bool):
        return "on" if default else "off"
    return f"{default:g}" if isinstance(default, float) else str(default)
