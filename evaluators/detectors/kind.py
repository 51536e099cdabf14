"""What a kind of detector declares: its options, from which its flags and their help follow, and its group."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import GenericAlias, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import Field, StringConstraints

from evaluators.errors import flag_of

EntryKind = Literal["gradient", "guard", "classifier", "judge", "service", "baseline", "other"]
"""The group that an entry is listed under on the board."""
Text = Annotated[str, StringConstraints(pattern=r"\S")]
"""A string that is not blank."""
Texts = Annotated[tuple[Text, ...], Field(min_length=1)]
"""One or more such strings. On the command line, the flag is repeated."""


@dataclass(frozen=True)
class Option:
    """Annotates a field of a spec. Kinds may share a name, with their own help and default, if the type is equal."""

    help: str
    check: Callable[[Any], object] | None = None
    """Raises `BoardError` for a value that has the right type and is still wrong."""
    called: str = "a value"
    """What an error calls the option if it is required and missing, such as "a model"."""
    flag_name: str | None = None
    """The flag without its dashes, where it differs from the field's name."""
    changes_scores: bool = True
    """False if it only changes the speed, so that it is no part of the detector's identity."""
    is_settled_by_detector: bool = False
    """True if the detector works out the value, or its spelling, as it is built. A run records that value."""
    is_path: bool = False
    """True if it may name a file. A record may be published, so it has the file's name without its folders."""
    before: Any = None
    """The behaviour of a stored run, guard or job that does not name the option, because it is older."""


@dataclass(frozen=True)
class Flag:
    """One field of a spec, as the command line has it."""

    name: str
    option: Option
    annotation: Any
    default: Any

    @property
    def word(self) -> str:
        return flag_of(self.option.flag_name or self.name)

    @property
    def off_word(self) -> str:
        return "--no-" + self.word.removeprefix("--")

    @property
    def type(self) -> Any:
        """The plain type that the command line parses, which is a list for a flag that can be repeated."""
        return _plain_type(self.annotation)

    @property
    def is_repeatable(self) -> bool:
        return get_origin(self.type) is list

    def words_for(self, value: Any) -> list[str]:
        if isinstance(value, bool):
            return [] if value == self.default else [self.word if value else self.off_word]
        if self.is_repeatable:
            return [word for each in value for word in (self.word, str(each))]
        if self.option.is_path:
            return [self.word, Path(value).name]
        return [self.word, *map(str, value if isinstance(value, tuple) else [value])]


def _plain_type(annotation: Any) -> Any:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Annotated, Union, UnionType):  # The only unions are of one type and None.
        return _plain_type(arguments[0])
    if origin is Literal:
        return type(arguments[0])
    if origin is tuple and arguments[-1] is ...:
        return GenericAlias(list, _plain_type(arguments[0]))
    if origin is tuple:
        return GenericAlias(tuple, tuple(map(_plain_type, arguments)))
    return annotation
