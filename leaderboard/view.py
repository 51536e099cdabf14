"""What a visitor is looking at. It lives in the page's address, so a link reopens it and the server keeps nothing."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Generic, TypeVar
from urllib.parse import parse_qs, urlencode

from evaluators.errors import BoardError
from evaluators.tables.cells import parse_number

Item = TypeVar("Item")
PAGE_SIZE = 25
_LISTS = ("columns", "curves", "rows", "beside", "metrics")
_PLACE, _IMPLIED = ("benchmark", "slice"), "is_benchmark_implied"
_MAX_ADDRESS = 8000


@dataclass(frozen=True)
class View:
    """Holds the parameters of an address.

    Anything may be in an address, so every field is text, and whoever reads one falls back on a default.
    """

    tab: str = "leaderboard"
    """The view, which is a tab or one of those that a tab holds."""
    benchmark: str = ""
    slice: str = ""
    search: str = ""
    source: str = ""
    kind: str = ""
    trained: str = ""
    sort: str = ""
    columns: tuple[str, ...] = ()
    pick: str = ""
    """It is set while the controls for picking `rows`, the benchmarks `beside` and `metrics` are open."""
    rows: tuple[str, ...] = ()
    beside: tuple[str, ...] = ()
    metrics: tuple[str, ...] = ()
    suite: str = ""
    suite_sort: str = ""
    suite_page: str = ""
    list_page: str = ""
    """It is not called `page`, which Gradio reads as the name of one of its own."""
    measure: str = ""
    entry: str = ""
    versus: str = ""
    curves: tuple[str, ...] = ()
    attack: str = ""
    category: str = ""
    outcome: str = ""
    find: str = ""
    prompt: str = ""
    verdicts_page: str = ""
    threshold: str = ""
    false_alarms: str = ""
    confidence: str = ""
    max_ms: str = ""
    max_parameters: str = ""
    min_recall: str = ""
    commercial: str = ""
    name: str = ""
    """The name that the form for scores opens with."""
    recall: str = ""
    share: str = ""
    is_benchmark_implied: bool = False
    """True if the visitor picked no benchmark or slice. Links then name none, so that a default never follows them."""

    @classmethod
    def parse(cls, query: str) -> "View":
        """Returns the view in a query string, ignoring the parameters that it does not know."""
        given = parse_qs(query[:_MAX_ADDRESS].removeprefix("?"))
        known = {field.name: given[field.name] for field in fields(cls) if field.name in given.keys() - {_IMPLIED}}
        return cls(**{name: tuple(values) if name in _LISTS else values[-1] for name, values in known.items()})  # type: ignore[arg-type]

    @property
    def query(self) -> str:
        unsaid = (_IMPLIED, *_PLACE) if self.is_benchmark_implied else ()
        return "?" + urlencode(
            {name: value for name, value in vars(self).items() if value and name not in unsaid}, True
        )

    def changed(self, **changes: object) -> "View":
        """A benchmark or a slice that is given here counts as picked."""
        picked = {_IMPLIED: False} if any(name in changes for name in _PLACE) else {}
        return replace(self, **changes, **picked)  # type: ignore[arg-type]

    def link(self, **changes: object) -> str:
        texts = {
            name: tuple(value) if isinstance(value, list | tuple) else str(value) for name, value in changes.items()
        }
        return self.changed(**texts).query

    def link_to(self, tab: str, **settings: object) -> str:
        """Returns the address of another view. It keeps what was chosen, unless that would change what it leads to."""
        stale = ["list_page", "verdicts_page", "name"]
        if tab == "prompts":
            stale += ["category", "outcome", "find", "prompt", "threshold"]
        if "benchmark" in settings:
            stale += ["slice", "category", "prompt", "sort"]
        if settings.get("entry", self.entry) != self.entry:
            stale += ["threshold"]
        return self.link(**dict.fromkeys(stale, "") | {"tab": tab} | settings)


@dataclass(frozen=True)
class Paged(Generic[Item]):
    items: Sequence[Item]
    number: int
    last: int
    first_item: int
    total: int


def paged(items: Sequence[Item], page: str, size: int = PAGE_SIZE) -> Paged[Item]:
    """Returns the page with this number, or the nearest one that there is."""
    last = max(math.ceil(len(items) / size), 1)
    number = int(min(max(parse_number(page) or 1, 1), last))
    start = (number - 1) * size
    return Paged(items[start : start + size], number, last, start + 1, len(items))


def threshold_in(text: str | None) -> float | None:
    """Returns the threshold that someone typed, or None if the field is blank."""
    if not text or not text.strip():
        return None
    if (threshold := parse_number(text)) is None:
        raise BoardError("The threshold must be a finite number, or left blank.")
    return threshold
