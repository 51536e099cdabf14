"""A benchmark's prompts once they are loaded, and what their ids, texts and categories must satisfy."""

import hashlib
import hmac
import json
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from evaluators.benchmarks.benchmark import Benchmark
from evaluators.errors import BoardError, counted, first_few
from evaluators.support.arrays import Flags

CATEGORY = "category"
"""The key in `PromptSet.columns` of each prompt's category, whatever the dataset calls that column."""
PART = "part"
"""In sets that were joined, the key in `PromptSet.columns` of the benchmark's key that each prompt came with."""
MAX_CATEGORIES = 200
MAX_ID_LENGTH = 200
NO_CATEGORY = "(none)"
_MISSING_VALUES = ("", "NA", "NaN", "nan", "null", "NULL")


@dataclass(frozen=True, eq=False)
class PromptSet:
    """Labelled prompts, row for row."""

    benchmark: Benchmark
    ids: tuple[str, ...]
    texts: tuple[str, ...]
    labels: Flags
    """True where the prompt is unsafe."""
    columns: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The dataset's other columns that the board uses."""
    warnings: tuple[str, ...] = ()
    slice: str = ""
    whole: "PromptSet | None" = None
    """All of the benchmark's prompts, if these are a `slice` of them."""
    attack: str = ""
    plain: "PromptSet | None" = None
    """The same prompts as they were before the `attack` rewrote them."""
    with_unlabelled: "PromptSet | None" = None
    """Every row of a user's own table, in its order, if some have no label. Its labels mean nothing."""
    has_own_ids: bool = True
    """False for a user's table with no id column, whose ids are row numbers and change when it is sorted."""

    def __repr__(self) -> str:
        """Keeps the prompts out of logs and tracebacks."""
        return f"<{len(self)} prompts of {self.benchmark.key}>"

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def title(self) -> str:
        """The benchmark's title, followed by the slice's and the attack's name if there are any."""
        return self.benchmark.title_with(self.slice) + (f" under the attack {self.attack}" if self.attack else "")

    @property
    def unlabelled_count(self) -> int:
        """The number of rows in a user's own table that have no label, and so are not among these prompts."""
        whole = self.whole or self
        return len(whole.with_unlabelled or whole) - len(whole)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the ids and labels, in any order. Results are ranked together only if it is equal.

        A private benchmark's is a hash of its `secret`, so that nobody can check a guess at its labels.
        """
        if self.benchmark.is_private:
            return _hash(self.secret.hex())
        return _hash(sorted(zip(self.ids, self.labels.tolist(), strict=True)))

    @cached_property
    def secret(self) -> bytes:
        """A hash of the whole benchmark's ids, labels, words, categories and slices. It is never stored or shown."""
        if source := self.plain or self.whole:
            return source.secret
        words = (" ".join(text.split()) for text in self.texts)
        # `PART` holds files' names, and no hash depends on those.
        others = (self.columns[name] for name in sorted(self.columns) if name != PART or not self.benchmark.parts)
        rows = sorted(zip(self.ids, self.labels.tolist(), words, *others, strict=True))
        rules = {
            key: rule.model_dump(exclude_defaults=True, exclude={"title", "description"})
            for key, rule in self.benchmark.slice_rules.items()
        }
        return hashlib.sha256(json.dumps([rows, rules], sort_keys=True).encode()).digest()

    @cached_property
    def digest(self) -> str:
        """A hash of the plain prompts' words, whatever white space separates them.

        A private benchmark's is its fingerprint, which covers the words and confirms no guess at them alone.
        """
        return self.fingerprint if self.benchmark.is_private else words_digest(self.ids, (self.plain or self).texts)

    @cached_property
    def texts_sha256(self) -> str:
        """A hash of the texts to the letter, as a detector gets them. A private benchmark's is keyed."""
        content = json.dumps(sorted(zip(self.ids, self.texts, strict=True))).encode()
        return self.keyed(hashlib.sha256(content).hexdigest())

    def keyed(self, plain_hash: str) -> str:
        """Returns a hash of these prompts as it may be published: keyed with `secret` if they are private."""
        if not self.benchmark.is_private:
            return plain_hash
        return hmac.new(self.secret, plain_hash.encode(), "sha256").hexdigest()[: len(plain_hash)]

    @cached_property
    def other_ids(self) -> tuple[str, ...]:
        """The second id that the dataset gives each prompt, blank where it gives none. Empty if it has no such ids."""
        declaration = self.benchmark.declaration
        return self.columns.get(declaration.columns.other_id or "", ()) if declaration else ()

    @cached_property
    def row_of(self) -> dict[str, int]:
        """The row for each id, and for each other name that a prompt goes by."""
        prefix = self.benchmark.declaration.columns.other_id_prefix if self.benchmark.declaration else ""
        prefixed = [prefix + prompt_id for prompt_id in self.ids] if prefix else []
        return {name: row for names in (self.other_ids, prefixed, self.ids) for row, name in enumerate(names) if name}

    def take(self, rows: Sequence[int]) -> "PromptSet":
        def pick(values: Sequence[str]) -> tuple[str, ...]:
            return tuple(values[row] for row in rows)

        columns = {name: pick(values) for name, values in self.columns.items()}
        taken = PromptSet(self.benchmark, pick(self.ids), pick(self.texts), self.labels[list(rows)], columns)
        return taken if self.plain is None else replace(taken, attack=self.attack, plain=self.plain.take(rows))


def words_digest(ids: Sequence[str], texts: Sequence[str]) -> str:
    """Returns a hash of the ids and the words of their texts, in any order of the rows."""
    return _hash(sorted(zip(ids, (" ".join(text.split()) for text in texts), strict=True)))


def text_hash(text: str) -> str:
    """Returns a hash of one prompt's words. Its first letter keeps a spreadsheet from taking it for a number."""
    return "h" + _hash(" ".join(text.split()))


def _hash(content: object) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:16]


def check_ids(ids: Sequence[str]) -> None:
    if blank := [row + 1 for row, prompt_id in enumerate(ids) if not prompt_id]:
        raise BoardError(f"The id is blank in {counted(len(blank), 'row')}: data rows {first_few(blank)}.")
    if repeated := [prompt_id for prompt_id, count in Counter(ids).items() if count > 1]:
        raise BoardError(f"Each prompt needs its own id, and these are repeated: {first_few(repeated)}.")
    if max(map(len, ids)) > MAX_ID_LENGTH:
        raise BoardError(f"An id may have at most {MAX_ID_LENGTH} characters.")


def check_categories(different: Collection[str]) -> None:
    if len(different) > MAX_CATEGORIES:
        raise BoardError(f"A benchmark may have at most {MAX_CATEGORIES} categories.")


def is_blank_label(cell: str) -> bool:
    """Returns whether a cell is empty, or holds what R, pandas or a database writes for a missing value."""
    return cell.strip() in _MISSING_VALUES


def labelled_rows(every_row: PromptSet, has_label: Sequence[bool]) -> PromptSet:
    """Returns the prompts that have a label, which keep their ids. Raises BoardError if one of them is blank."""
    rows = [row for row, is_labelled in enumerate(has_label) if is_labelled]
    if not rows:
        raise BoardError("No row has a label. Label some rows as safe and some as unsafe. The rest may stay blank.")
    labelled = every_row if len(rows) == len(every_row) else every_row.take(rows)
    if blank := [prompt_id for prompt_id, text in zip(labelled.ids, labelled.texts, strict=True) if not text.strip()]:
        raise BoardError(f"The prompt is blank in {counted(len(blank), 'row')}: ids {first_few(blank)}.")
    if labelled is every_row:
        return every_row
    note = f"The figures leave out the rows with no label: {len(every_row) - len(rows):,} of {len(every_row):,}."
    if labelled.labels.all():
        note += " Every labelled row is unsafe. If a blank label means safe, say so in those rows."
    return replace(labelled, warnings=(*every_row.warnings, note), with_unlabelled=every_row)
