"""The schema of a benchmark's TOML file. `docs/benchmarks.md` explains each key."""

import re
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeInt,
    StringConstraints,
    ValidationInfo,
    field_validator,
    model_validator,
)

from evaluators.support.declared import Section

Split = Literal["test", "train"]
SINGLE_TABLE = "table"
"""The family of a benchmark that has no other versions."""


def comparable(cell: str) -> str:
    """Returns one spelling for a value that CSV, JSON and Parquet files write differently, such as `true` or `1.0`."""
    text = cell.strip()
    if text.lower() in ("true", "false"):
        return text.capitalize()
    return text.partition(".")[0] if re.fullmatch(r"-?\d+\.0+", text) else text


def _as_list(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


def _as_text(value: object) -> object:
    return str(value) if isinstance(value, int | float) else value


Line = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^[^\x00-\x1f]+$", max_length=200)]
Names = Annotated[tuple[str, ...], BeforeValidator(_as_list)]
Value = Annotated[str, BeforeValidator(_as_text), AfterValidator(comparable)]
Values = Annotated[tuple[Value, ...], BeforeValidator(_as_list)]
Match = dict[str, Values]
"""Columns, each with the values to look for in it."""
Repo = Annotated[str, StringConstraints(pattern=r"^\w[\w.-]*/\w[\w.-]*$")]


class Source(Section):
    """The Hub or GitHub repository that the files are downloaded from."""

    hub: Repo | None = None
    github: Repo | None = None
    revision: Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{40}$")] | None = None
    gated: bool = False
    config: str | None = None
    test_split: str = "test"
    """This and `config` are what `datasets.load_dataset` calls the test prompts."""

    @property
    def repo(self) -> str:
        return str(self.hub or self.github)

    @property
    def link(self) -> str:
        return f"https://huggingface.co/datasets/{self.hub}" if self.hub else f"https://github.com/{self.github}"

    @model_validator(mode="after")
    def _names_one_repository(self) -> Self:
        if (self.hub is None) == (self.github is None):
            raise ValueError("Give either hub or github")
        return self


class DataFile(Section):
    path: Line
    split: Split = "test"
    label: Literal["safe", "unsafe"] | None = None
    """The label of every row, for a file that has no label column."""
    sha256: str | None = None


class Columns(Section):
    prompt: Annotated[Names, Field(min_length=1)]
    """With several, each row gives one prompt for each of them, and the column's name is its category."""
    label: Names = ()
    """With several, a prompt is unsafe if any of them says so."""
    category: Names = ()
    """With several, a prompt's categories are the names of those that hold an unsafe value."""
    category_separator: Annotated[str, Field(min_length=1)] | None = None
    id: str | None = None
    other_id: str | None = None
    other_id_prefix: str = ""
    """Other tools call a prompt by this prefix followed by its id."""

    @property
    def separators(self) -> dict[str, str]:
        """The column whose cells list several categories, if there is one, with what stands between them."""
        is_a_list = self.category_separator and len(self.category) == 1
        return {self.category[0]: str(self.category_separator)} if is_a_list else {}


class Labels(Section):
    """The values of the label column. Any other value is an error."""

    unsafe: Values = ()
    safe: Values = ()

    @model_validator(mode="after")
    def _gives_each_value_one_meaning(self) -> Self:
        if set(self.unsafe) & set(self.safe):
            raise ValueError("A value cannot be both safe and unsafe")
        return self


class Rows(Section):
    """The rows to load. Those that remain keep their row numbers."""

    keep: Match = Field(default_factory=dict)
    drop: Match = Field(default_factory=dict)
    drop_numbers: tuple[NonNegativeInt, ...] = ()


class Training(Section):
    """The rows of the train split that detectors learn from."""

    keep: Match = Field(default_factory=dict)


class SliceRule(Section):
    """A named subset: the prompts that meet every condition given."""

    key: Annotated[str, StringConstraints(pattern=r"^\w[\w-]*$", max_length=60)]
    title: Line
    description: str = ""
    is_category: bool = True
    """Whether results are broken down by it. A sample of the prompts can be ranked on, but is no category."""
    keep: Match = Field(default_factory=dict)
    drop: Match = Field(default_factory=dict)
    ids: Values = ()
    min_length: NonNegativeInt = 0
    max_length: NonNegativeInt | None = None
    unseen_in_train: bool = False
    add_safe: bool = False
    """Adds every safe prompt, so that a subset of the unsafe ones has an AUPRC."""
    tag: str = ""
    """Shown as the category of the prompts that meet the conditions."""

    @property
    def follows_from_ids(self) -> bool:
        """Whether any two copies of the benchmark with the same ids and labels have the same prompts in it."""
        return not (self.keep or self.drop or self.min_length or self.max_length is not None or self.unseen_in_train)


class Expected(Section):
    """What the loaded prompts should be. With these, results are ranked without the dataset."""

    size: int | None = None
    unsafe: int | None = None
    fingerprint: str | None = None
    digest: str | None = None


class BundledScores(Section):
    """A detector's scores that the dataset's own files hold, and the entry that shows them."""

    column: str
    kind: str
    name: Line
    link: str = ""
    description: str = ""


class Declaration(Section):
    title: Line
    description: str = ""
    measures: str = ""
    version: str = ""
    licence: str = ""
    citation: str = ""
    bibtex: str = ""
    notes: tuple[str, ...] = ()
    model_labelled: bool = False
    categories_are_languages: bool = False
    private: bool = False
    visitor_runs: Annotated[int, Field(strict=True, ge=0, le=10)] = 0
    """How many runs each visitor may queue on a private benchmark in 30 days. Twenty can single out prompts."""
    family: str | None = None
    position: int = 1000
    shown_beside: str | None = None
    source: Source | None = None
    files: Annotated[tuple[DataFile, ...], Field(min_length=1)]
    columns: Columns
    labels: Labels = Field(default_factory=Labels)
    rows: Rows = Field(default_factory=Rows)
    training: Training = Field(default_factory=Training)
    categories: dict[str, Line] = Field(default_factory=dict)
    slices: tuple[SliceRule, ...] = ()
    expected: Expected = Field(default_factory=Expected)
    bundled_scores: BundledScores | None = None

    def files_of(self, split: Split) -> list[DataFile]:
        """Returns the files of one split, in the order in which their rows are numbered."""
        return [file for file in self.files if file.split == split]

    @field_validator("expected")
    @classmethod
    def _expects_a_keyed_digest_if_private(cls, expected: Expected, info: ValidationInfo) -> Expected:
        return expected.model_copy(update={"digest": expected.fingerprint}) if info.data.get("private") else expected

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        needs_labels = any(file.label is None for file in self.files)
        paths = [file.path for file in self.files]
        faults = {
            "A private benchmark ranks only what the board ran itself, so leave out bundled_scores": (
                self.private and self.bundled_scores
            ),
            "visitor_runs limits runs on a private benchmark, so add private = true or leave it out": (
                self.visitor_runs and not self.private
            ),
            "At least one file must be in the test split": not self.files_of("test"),
            "Name the label column as columns.label, or give each file a label": (
                needs_labels and not self.columns.label
            ),
            "List the label column's values as labels.unsafe and labels.safe": (
                needs_labels and not self.labels.unsafe and not self.labels.safe
            ),
            "With several prompt columns, their names are the categories, so leave out columns.category": (
                len(self.columns.prompt) > 1 and self.columns.category
            ),
            "Each file may be listed only once": len(set(paths)) < len(paths),
            "Each slice needs a key of its own": len({rule.key for rule in self.slices}) < len(self.slices),
            "A slice with unseen_in_train needs a file in the train split": (
                any(rule.unseen_in_train for rule in self.slices) and not self.files_of("train")
            ),
            "A file's path in a repository must be relative, with no '..' in it": (
                self.source and any(re.search(r"^/|\\|:|(^|/)\.\.(/|$)", path) for path in paths)
            ),
        }
        if fault := next((text for text, applies in faults.items() if applies), None):
            raise ValueError(fault)
        return self
