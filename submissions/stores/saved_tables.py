"""The tables that a user has added from the page. They hold prompts, so they lie beside the store and never in it."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

import platformdirs
from filelock import FileLock

from evaluators.benchmarks import Benchmark, PromptSet, find_benchmark, load_prompts
from evaluators.benchmarks.benchmark import BUILT_IN, OWN_PREFIX, TableOptions, table_benchmark
from evaluators.benchmarks.prompts import CATEGORY, text_hash
from evaluators.benchmarks.sources.hub_dataset import HubAddress
from evaluators.errors import BoardError, quoted
from evaluators.execution.weights import KeptWeights
from evaluators.support.disk import APP_NAME, write_atomically
from submissions.records.schema import Result
from submissions.settings import Settings, load_settings

MAX_TABLE_NAME = 60
_NAME = re.compile(rf"\w[\w-]{{0,{MAX_TABLE_NAME - 1}}}")
_SUFFIX = ".jsonl"
_VERSION = "version"
"""Among a table's answers, the commit of the Hub dataset that it was made from."""
_AS_SAVED = TableOptions(is_saved=True)
Answers = dict[str, list[str]]
"""What the user said about a table's file, by the name of the form's field."""


class SavedTables(Mapping[str, Benchmark]):
    """Gives the benchmark of each table in a folder, by its key. It reads the folder anew each time.

    A table is saved as it was read, with the usual column names and labels. So any process can open the file without
    the answers that the user gave about their own. Those are kept beside it, for the file that replaces it.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.weights = KeptWeights(folder.with_name(f"{folder.name.removesuffix('tables')}weights"))
        """What the runs of this store have learned. That too can hold prompts, so it lies next to the tables."""

    @classmethod
    def beside_store(cls, settings: Settings) -> "SavedTables":
        """Returns the tables next to a store's folder or, for a store on the Hub, those in the user's data folder."""
        if "://" in settings.store:
            return cls(platformdirs.user_data_path(APP_NAME) / "tables")
        return cls(Path(f"{Path(settings.store).expanduser().resolve()}-tables"))

    def __getitem__(self, key: object) -> Benchmark:
        name = key.removeprefix(OWN_PREFIX) if isinstance(key, str) else ""  # `in` may ask about anything.
        if name == key or not _NAME.fullmatch(name) or not self._path(name).is_file():
            raise KeyError(key)
        version = "".join(self._answers_of(name).get(_VERSION, ()))
        return replace(table_benchmark(self._path(name), _AS_SAVED), version=version)

    def __iter__(self) -> Iterator[str]:
        keys = (OWN_PREFIX + path.stem for path in sorted(self.folder.glob(f"*{_SUFFIX}")))
        return (key for key in keys if key in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def benchmark_called(self, name: str) -> Benchmark:
        """Returns the benchmark that a table has once it is saved under this name, if that is a valid one."""
        if not _NAME.fullmatch(name) or name != name.lower():
            raise BoardError(
                f"A table's name may have up to {MAX_TABLE_NAME} small letters, digits, hyphens and underscores, "
                "such as support-logs."
            )
        if name in BUILT_IN:
            raise BoardError(f"The name {quoted(name)} belongs to a built-in benchmark. Choose another.")
        return table_benchmark(self._path(name), _AS_SAVED)

    @contextmanager
    def one_at_a_time(self) -> Iterator[None]:
        """Keeps every other thread and process from changing the tables between a look at them and a write."""
        with self._writing("The tables cannot be changed in"):
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            (self.folder / ".gitignore").write_text("*\n")  # The store's folder may well lie in a repository.
            lock = FileLock(self.folder / ".lock", is_singleton=True)
            lock.acquire()
        try:
            yield
        finally:
            lock.release()

    def version(self, key: str) -> str:
        """Returns a text that changes whenever a table does. It is empty if there is no such table."""
        try:
            return hashlib.sha256(self._path(self[key].title).read_bytes()).hexdigest()[:16]
        except (KeyError, OSError):
            return ""

    def answers(self, key: str) -> Answers:
        """Returns what the user said about the file that a table was last saved from."""
        return self._answers_of(self[key].title) if key in self else {}

    def save(self, prompts: PromptSet, answers: Answers | None = None) -> None:
        """Saves a table under its benchmark's name. An earlier one of that name is replaced whole or not at all."""
        name = self.benchmark_called(prompts.benchmark.title).title
        answers = (answers or {}) | {_VERSION: [prompts.benchmark.version]}
        with (
            self.one_at_a_time(),
            self._writing("The table cannot be saved in"),
            TemporaryDirectory(dir=self.folder) as drafts,
        ):
            draft = Path(drafts, name + _SUFFIX)
            write_atomically(draft, _as_json_lines(prompts))
            saved = load_prompts(table_benchmark(draft, _AS_SAVED))
            if (saved.fingerprint, saved.texts_sha256) != (prompts.fingerprint, prompts.texts_sha256):
                raise BoardError("The table cannot be saved, because its prompts would be read back differently.")
            write_atomically(self._answers_path(name), json.dumps(answers).encode())
            draft.replace(self._path(name))

    def remove(self, key: str) -> None:
        with self.one_at_a_time(), self._writing("The table cannot be deleted from"):
            if key in self:
                name = self[key].title
                self.weights.remove_learned_from(self[key])
                self._answers_path(name).unlink(missing_ok=True)
                self._path(name).unlink()

    @contextmanager
    def _writing(self, failure: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise BoardError(f"{failure} {self.folder}: {error.strerror}.") from None

    def _answers_of(self, name: str) -> Answers:
        try:
            return dict(json.loads(self._answers_path(name).read_bytes()))
        except (OSError, ValueError):
            return {}

    def _answers_path(self, name: str) -> Path:
        return self.folder / f"{name}.answers.json"

    def _path(self, name: str) -> Path:
        return self.folder / (name + _SUFFIX)


def kept_weights(settings: Settings) -> KeptWeights:
    return SavedTables.beside_store(settings).weights


def name_for_file(file_name: str) -> str:
    return "-".join(re.findall(r"\w+", file_name.lower().partition(".")[0]))[:MAX_TABLE_NAME] or "my-prompts"


def find_benchmark_or_table(name: str, options: TableOptions = TableOptions()) -> Benchmark:
    """Returns what `find_benchmark` does or, if the name is no benchmark's or file's, the saved table that has it."""
    if name.startswith("hf://"):
        return find_benchmark(str(HubAddress.parse(name, options.config, options.split))).read_with(options)
    try:
        return find_benchmark(name).read_with(options)
    except BoardError as error:
        tables = SavedTables.beside_store(load_settings())
        # A recorded command names a table by its file.
        if found := tables.get(OWN_PREFIX + name.removeprefix(OWN_PREFIX).removesuffix(_SUFFIX)):
            return found
        names = ", ".join(each.title for each in tables.values())
        raise error.within(after=f"The tables added from the page are: {names}." if names else "") from None


def _as_json_lines(prompts: PromptSet) -> bytes:
    every_row = prompts.with_unlabelled or prompts
    label_of = {each: "unsafe" if label else "safe" for each, label in zip(prompts.ids, prompts.labels, strict=True)}
    columns = {
        **({"id": every_row.ids} if prompts.has_own_ids else {}),
        "prompt": every_row.texts,
        "label": [label_of.get(each, "") for each in every_row.ids],
    }
    if CATEGORY in every_row.columns:
        columns["category"] = every_row.columns[CATEGORY]
    rows = (dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True))
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def can_be_corrected(benchmark: Benchmark) -> bool:
    """Returns whether a benchmark is a user's own file on this machine, which is quick to read before any page."""
    return benchmark.is_own and not benchmark.is_private and benchmark.link is None


class ScoredTexts:
    """Keeps a hash of each prompt, for every version of a table that has a result.

    A record has one hash of all its prompts, which cannot say whether those that remain are unchanged. One for each
    prompt would confirm a guess at it, so these lie with the saved tables and never in the store.
    """

    def __init__(self, tables: SavedTables) -> None:
        self._tables = tables

    def remember(self, prompts: PromptSet) -> None:
        """Notes the texts of the table that these prompts are from. A folder that is read-only loses only that."""
        table = prompts.whole or prompts
        if not can_be_corrected(table.benchmark):
            return
        path = self._folder(table.benchmark.key) / f"{table.digest}.json"
        with suppress(OSError, BoardError):
            if not path.exists():
                hashes = dict(zip(table.ids, map(text_hash, (table.plain or table).texts), strict=True))
                with self._tables.one_at_a_time():
                    write_atomically(path, json.dumps(hashes).encode())

    def of(self, result: Result) -> dict[str, str] | None:
        """Returns the hash of each prompt by the id that it had for this result, if this machine has them."""
        with suppress(OSError, ValueError):
            return dict(
                json.loads((self._folder(result.benchmark) / f"{quote(result.digest, safe='')}.json").read_bytes())
            )
        return None

    def _folder(self, key: str) -> Path:
        return self._tables.folder / "scored" / text_hash(key)
