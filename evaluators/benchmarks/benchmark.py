"""A benchmark before its prompts are loaded: a built-in one from `definitions/`, or one made of a user's file."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from evaluators.benchmarks.declaration import SINGLE_TABLE, Declaration, SliceRule
from evaluators.errors import BoardError, Remedy, flag_of, quoted
from evaluators.support.declared import read_toml

OWN_PREFIX = "own:"
DEFINITIONS = Path(__file__).with_name("definitions")
_OWN_DESCRIPTION = "Your own labelled prompts. Their text stays in your file."


@dataclass(frozen=True)
class TableOptions:
    """What a user has said about their table. Whatever they left out is found by its name, or asked about."""

    encoding: str | None = None
    prompt: str | None = None
    labels: tuple[str, ...] = ()
    """With several columns, a prompt is unsafe if any of them says so."""
    id: str | None = None
    category: str | None = None
    unsafe: tuple[str, ...] = ()
    """The labels that mean unsafe. Every other label then means safe."""
    is_saved: bool = False
    """Whether the board saved the table as it had read it, so that its prompts need no unwrapping."""
    config: str | None = None
    split: str | None = None
    """These two pick the table of a dataset on the Hub. Its benchmark's address then holds them."""

    def command_words(self) -> list[str]:
        """Returns the flags that say the same to a command."""
        given = {
            "table_encoding": [self.encoding],
            "table_prompt": [self.prompt],
            "table_label": self.labels,
            "table_id": [self.id],
            "table_category": [self.category],
            "table_unsafe": self.unsafe,
        }
        return [word for name, values in given.items() for value in values if value for word in (flag_of(name), value)]


@dataclass(frozen=True)
class Benchmark:
    """A set of labelled prompts, described. `load_prompts` reads the prompts themselves."""

    key: str
    """Its name in commands, addresses and records."""
    title: str
    family: str
    """A name that the versions of one dataset share."""
    source: Path | None
    """The user's table or declaration, or the packaged file. A built-in one that is downloaded has none."""
    description: str
    version: str = ""
    licence: str = ""
    citation: str = ""
    size: int | None = None
    fingerprint: str | None = None
    """This, `size` and `digest` are what the loaded prompts should have."""
    digest: str | None = None
    declaration: Declaration | None = field(default=None, hash=False, repr=False)
    """A plain labelled table has none, and is read as `table` says."""
    table: TableOptions = TableOptions()
    parts: tuple["Benchmark", ...] = ()
    """The benchmarks that were joined into this one, to train on."""
    address: str = ""
    """For a dataset on the Hub, what names this very table. Its `source` is then a copy in the cache."""

    def read_with(self, options: TableOptions) -> "Benchmark":
        """Returns it to be read with these options. A declaration or a saved table already says how it is read."""
        is_plain_table = self.source and not (self.declaration or self.table.is_saved)
        return replace(self, table=options) if is_plain_table else self

    def check_can_be_tested_on(self) -> None:
        if self == OPEN_MIX:
            raise BoardError(
                f"{quoted(self.key)} is what detectors learn from, and is no benchmark to test them on.",
                Remedy("Give it to {train}, and name a benchmark or a table of your own with {benchmark}."),
            )

    @property
    def each_part(self) -> tuple["Benchmark", ...]:
        """Its `parts`, or itself alone if it has none."""
        return self.parts or (self,)

    @property
    def is_own(self) -> bool:
        """Whether it is a user's own, in which case neither its prompts nor its categories may reach a store."""
        return any(part.key.startswith(OWN_PREFIX) for part in self.each_part)

    @property
    def own_files(self) -> list[Path]:
        """The user's files that its prompts are read from. A built-in benchmark has none."""
        if not (self.is_own and self.source):
            return [path for part in self.parts for path in part.own_files]
        declared = self.declaration.files if self.declaration and not self.declaration.source else ()
        return [self.source, *(self.source.parent / Path(file.path).expanduser() for file in declared)]

    @property
    def is_private(self) -> bool:
        """Whether it declares that its prompts, labels and per-prompt scores never leave the server."""
        return any(part.declaration and part.declaration.private for part in self.each_part)

    @property
    def has_train_split(self) -> bool:
        return bool(self.declaration and self.declaration.files_of("train"))

    @property
    def slice_rules(self) -> dict[str, SliceRule]:
        """The slices that it declares, by key. Its categories are slices too, but are known only from its data."""
        return {rule.key: rule for rule in self.declaration.slices} if self.declaration else {}

    @property
    def link(self) -> str | None:
        return self.declaration.source.link if self.declaration and self.declaration.source else None

    def slice_title(self, key: str) -> str:
        if rule := self.slice_rules.get(key):
            return rule.title
        return self.declaration.categories.get(key, key) if self.declaration else key

    def title_with(self, slice_key: str) -> str:
        """Returns its title, followed by that of the slice unless the key is empty."""
        return f"{self.title} ({self.slice_title(slice_key)})" if slice_key else self.title

    def is_category(self, slice_key: str) -> bool:
        """Returns whether results are broken down by this slice."""
        rule = self.slice_rules.get(slice_key)
        return rule is None or rule.is_category

    def shares_data_with(self, other: "Benchmark | str") -> bool:
        """Returns whether another benchmark, or the one with that key, is this one or another version of it."""
        key, family = (other, other) if isinstance(other, str) else (other.key, other.family)
        built_in = BENCHMARKS[key].family if key in BENCHMARKS else None
        return key == self.key or (self.family != SINGLE_TABLE and self.family in (family, built_in))


def _from_declaration(key: str, path: Path) -> Benchmark:
    declared = read_toml(path, Declaration)
    return Benchmark(
        key=key,
        title=declared.title,
        family=declared.family or SINGLE_TABLE,
        source=None if declared.source else path.parent / declared.files[0].path,
        description=declared.description,
        version=declared.version,
        licence=declared.licence,
        citation=declared.citation,
        size=declared.expected.size,
        fingerprint=declared.expected.fingerprint,
        digest=declared.expected.digest,
        declaration=declared,
    )


def _read_definitions() -> dict[str, Benchmark]:
    found = [_from_declaration(path.stem, path) for path in sorted(DEFINITIONS.glob("*.toml"))]
    return {
        each.key: each for each in sorted(found, key=lambda each: each.declaration.position if each.declaration else 0)
    }


BENCHMARKS = _read_definitions()
"""The built-in benchmarks by key, in the order in which pages list them."""
DEFAULT_BENCHMARK = next(iter(BENCHMARKS.values()))
"""The one that ranks when none is named."""
PACKAGED_BENCHMARK = next(each for each in BENCHMARKS.values() if each.source)
"""The one whose prompts are inside the package, so that it works without a network."""
OPEN_MIX = Benchmark(
    key="open-mix",
    title="the open mix",
    family="open-mix",
    source=None,
    description="Prompts from 24 public files, and harmless ones that a language model wrote and labelled.",
    licence="CC BY 4.0, CC BY 3.0, Apache-2.0, MIT and CC0",
    citation="the authors in evaluators/benchmarks/open_mix/sources.csv of the package gradsafe-leaderboard",
)
"""Prompts to train on, which are no benchmark to test on."""
BUILT_IN = BENCHMARKS | {OPEN_MIX.key: OPEN_MIX}
"""All the prompts that have a key of their own. They are public, and each set can be trained on."""
EARLIER_DEFAULT_TRAINING = BENCHMARKS["toxicchat"]
"""What detectors learned from before there was the open mix. On another version of it, they learned from that."""


def declared_benchmark(path: Path) -> Benchmark:
    """Returns the benchmark of a user's own declaration."""
    declared = _from_declaration(OWN_PREFIX + path.stem, path)
    return replace(declared, source=path, description=declared.description or _OWN_DESCRIPTION)


def table_benchmark(path: Path, options: TableOptions) -> Benchmark:
    """Returns the benchmark of a plain labelled table, which is named after its file. The file need not exist yet."""
    return Benchmark(OWN_PREFIX + path.stem, path.stem, SINGLE_TABLE, path, _OWN_DESCRIPTION, table=options)


def joined_benchmark(benchmarks: Iterable[Benchmark]) -> Benchmark:
    """Returns what stands for these benchmarks together, in any order. One that is alone stays as it is."""
    parts = tuple(sorted(benchmarks, key=lambda part: (part.title.casefold(), part.key)))
    if len(parts) == 1:
        return parts[0]
    key, title = " + ".join(part.key for part in parts), " + ".join(part.title for part in parts)
    licence = "; ".join(f"{part.licence} for {part.title}" for part in parts if part.licence)
    return Benchmark(key, title, SINGLE_TABLE, None, "", licence=licence, parts=parts)


def default_training_benchmark(benchmark: Benchmark) -> Benchmark:
    """Returns what a trained detector learns from before it scores this benchmark.

    That is the open mix, so that one entry is the same detector everywhere. Only a user's declaration that has a train
    split trains on that.
    """
    return benchmark if benchmark.is_own and benchmark.has_train_split else OPEN_MIX
