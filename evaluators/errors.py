"""The one kind of error that people are shown."""

from collections.abc import Iterable, Mapping
from itertools import islice
from string import Formatter

_OTHER_FLAGS = {"benchmark": "-b", "table_encoding": "--encoding"}


class Remedy:
    """Advice that names settings. A command words each as its flag, and a page as its control.

    In `Remedy("Give {table_unsafe} {label}.", label=quoted(word))` the name with a value is plain text, and the one
    without is a setting. Users' text goes in as a value, so that its braces stay text.
    """

    def __init__(self, advice: str, /, **values: object) -> None:
        self._advice, self._values = advice, {name: str(value) for name, value in values.items()}
        self.settings = tuple(name for _, name, *_ in Formatter().parse(advice) if name and name not in values)

    def with_controls(self, controls: Mapping[str, str]) -> str:
        """Returns nothing if a setting has no control, since the reader could not follow the advice."""
        if not controls.keys() >= set(self.settings):
            return ""
        return self._advice.format_map({**controls, **self._values})


def flag_of(setting: str) -> str:
    return _OTHER_FLAGS.get(setting, "--" + setting.replace("_", "-"))


class BoardError(Exception):
    """Something the user can put right. Its words are plain text: escape them before they go in a page.

    The `cause` is for any reader. Advice that names a setting is the `remedy`, which `str` words with flags.
    """

    def __init__(self, cause: str, remedy: Remedy | None = None) -> None:
        super().__init__(cause)
        self.cause, self.remedy = cause, remedy

    def __str__(self) -> str:
        return self.with_controls({name: flag_of(name) for name in self.settings})

    @property
    def settings(self) -> tuple[str, ...]:
        """The settings that would put it right. With any, the error is a question that the user can answer."""
        return self.remedy.settings if self.remedy else ()

    def with_controls(self, controls: Mapping[str, str]) -> str:
        """Returns the message for a page or an API that has these words for the settings that it offers."""
        return f"{self.cause} {self.remedy.with_controls(controls)}".rstrip() if self.remedy else self.cause

    def within(self, before: str = "", after: str = "") -> "BoardError":
        """Returns an error with the same remedy, and with these sentences round its cause."""
        return BoardError(" ".join(filter(None, (before, self.cause, after))), self.remedy)


def quoted(text: object, limit: int = 60) -> str:
    """Users' text for a message: short, on one line, with control characters spelled out."""
    shown = str(text)
    return repr(shown if len(shown) <= limit else shown[:limit] + "…")


def first_few(items: Iterable[object], limit: int = 5) -> str:
    """Returns the first `limit` items, quoted for a message, with an ellipsis if there are more."""
    shown = [quoted(item, 40) for item in islice(items, limit + 1)]
    return ", ".join(shown[:limit]) + (", …" if len(shown) > limit else "")


def counted(count: int, noun: str) -> str:
    """Returns a count with its noun, such as "1 row" or "1,200 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
