"""Fetches one split of a Hub dataset with the `datasets` library, and keeps it as a Parquet file in the cache.

From there it is read as any other table of the user's own.
"""

import glob
import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import parse_qsl, urlencode

from evaluators.errors import BoardError, Remedy, first_few, quoted
from evaluators.support.disk import cache_folder, write_atomically
from evaluators.support.hub_token import TOKEN_REFUSED, is_token_refused
from evaluators.tables.cells import parse_number
from evaluators.tables.reader import check_files_fit, read_packed_table
from evaluators.tables.table import MAX_FILE_BYTES, cell_text, check_limit, check_shape, stacked_columns

HUB_PREFIX = "hf://datasets/"
_ADDRESS = re.compile(rf"{HUB_PREFIX}(?P<repo>\w[\w.-]*/\w[\w.-]*)/?(?:@(?P<revision>[^?]+))?(?:\?(?P<query>.*))?")
_COMMIT = re.compile("[0-9a-f]{40}")
_CLASS_LIST = re.compile(r"\[[\d, ]*\]")
# These settings of a card leave it to a text file to say which rows and columns it has.
_PLAIN_SETTINGS = (
    "name",
    "version",
    "description",
    "data_dir",
    "data_files",
    "features",
    "sep",
    "delimiter",
    "encoding",
)
_DEFAULT_CONFIG = "default"
_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class HubAddress:
    """Names a dataset, and as much of the rest as the user has said."""

    repo: str
    revision: str = ""
    config: str = ""
    split: str = ""

    @classmethod
    def parse(cls, address: str, config: str | None = None, split: str | None = None) -> "HubAddress":
        """A config or a split in the address itself comes before the one that is given beside it."""
        found = _ADDRESS.fullmatch(address)
        parts = dict(parse_qsl(found["query"])) if found else {}
        if not found or parts.keys() - {"config", "split"}:
            raise BoardError(
                f"{quoted(address, 200)} is not the address of a dataset. It has the form {HUB_PREFIX}OWNER/NAME, "
                "which @REVISION may follow."
            )
        revision = found["revision"] or ""
        return cls(found["repo"], revision, parts.get("config", config or ""), parts.get("split", split or ""))

    def __str__(self) -> str:
        query = urlencode({name: value for name in ("config", "split") if (value := getattr(self, name))})
        return f"{HUB_PREFIX}{self.repo}{f'@{self.revision}' if self.revision else ''}{f'?{query}' if query else ''}"

    @property
    def parts(self) -> list[str]:
        """What tells it from the dataset's other tables."""
        return [self.split] if self.config == _DEFAULT_CONFIG else [self.config, self.split]


def fetch_hub_table(asked: HubAddress) -> tuple[HubAddress, Path]:
    """Returns the address with its commit, config and split filled in, and the table's file.

    A table that was fetched before needs no network, if the address names its commit.
    """
    with _in_our_words(asked):
        if not _COMMIT.fullmatch(asked.revision):
            from huggingface_hub import HfApi

            about = HfApi().dataset_info(
                asked.repo, revision=asked.revision or None, timeout=_TIMEOUT_SECONDS, expand=["sha"]
            )
            asked = replace(asked, repo=about.id, revision=str(about.sha))
        with suppress(OSError, ValueError, TypeError):
            found = HubAddress(**json.loads(_cached(asked, ".json").read_bytes()))
            if _cached(found, ".parquet").is_file():
                return found, _cached(found, ".parquet")
        found, content = _download(asked)
        write_atomically(_cached(found, ".parquet"), content)
        for address in (asked, found):
            write_atomically(_cached(address, ".json"), json.dumps(asdict(found)).encode())
        return found, _cached(found, ".parquet")


def _cached(address: HubAddress, suffix: str) -> Path:
    return cache_folder("hub-tables") / (hashlib.sha256(str(address).encode()).hexdigest()[:32] + suffix)


def _download(asked: HubAddress) -> tuple[HubAddress, bytes]:
    import datasets
    from huggingface_hub import HfApi

    HfApi().auth_check(asked.repo, repo_type="dataset")  # `datasets` would only say that it finds no files.
    datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False  # It would send the dataset's name to another host than the Hub.
    datasets.disable_progress_bars()
    path = HUB_PREFIX + asked.repo  # Without the prefix, a local folder of that name would be read instead.
    with TemporaryDirectory() as folder:
        options: dict[str, Any] = {"revision": asked.revision, "cache_dir": folder}
        config = asked.config or datasets.get_dataset_default_config_name(path, revision=asked.revision)
        config = _one_of(datasets.get_dataset_config_names(path, revision=asked.revision), config, "config", asked)
        builder = datasets.load_dataset_builder(path, config, **options)
        splits = builder.config.data_files or {}
        found = replace(asked, config=config, split=_one_of(list(map(str, splits)), asked.split, "split", asked))
        urls, features = splits[found.split], builder.info.features or datasets.Features()
        saved = Path(folder, "table.parquet")
        try:
            files = _files_within_limits(found, urls)
            if builder.name == "parquet":
                table = datasets.load_dataset(
                    path, config, data_files=list(map(glob.escape, urls)), split="train", **options
                )
                _with_class_names(table, features).to_parquet(saved)
            else:
                columns = _read_as_text(files, builder.config, features)
                datasets.Dataset.from_dict(columns).to_parquet(saved)
        except BoardError as error:
            raise BoardError(
                f"The split {quoted(found.split)} of {quoted(found.repo, 200)} cannot be used. {error.cause}"
            ) from None
        return found, saved.read_bytes()


def _one_of(names: Sequence[str], wanted: str | None, part: str, asked: HubAddress) -> str:
    if wanted in names or (not wanted and len(names) == 1):
        return wanted or names[0]
    problem = f"has no {part} {quoted(wanted)}. It has" if wanted else f"has several {part}s:"
    raise BoardError(
        f"{quoted(asked.repo, 200)} {problem} {first_few(names, 20)}.", Remedy(f"Name one with {{table_{part}}}.")
    )


def _files_within_limits(address: HubAddress, urls: Sequence[str]) -> list[Path]:
    """Downloads a split's files, unless they are too large or are no tables."""
    from huggingface_hub import HfFileSystem, hf_hub_download

    inside = f"{HUB_PREFIX}{address.repo}@{address.revision}/"  # `datasets` refuses a card that names other files.
    check_limit(sum(map(HfFileSystem().size, urls)), MAX_FILE_BYTES, "bytes")
    files = [
        Path(hf_hub_download(address.repo, url.removeprefix(inside), repo_type="dataset", revision=address.revision))
        for url in urls
    ]
    check_files_fit(files)
    return files


def _with_class_names(table: Any, features: Any) -> Any:
    """Gives each column the classes that the dataset's card declares for it, or for a field within it."""
    from evaluators.tables.parquet import class_names_in

    for name, feature in features.to_dict().items():
        if name in table.column_names and class_names_in({name: feature}):
            table = table.cast_column(name, features[name])
    return table


def _read_as_text(files: Sequence[Path], config: Any, features: Any) -> dict[str, list[str]]:
    """Reads CSV or JSON as the user's own files are read.

    `datasets` would take a prompt such as NA for a missing value, cut one at a stray comma, and merge rows at a quote.
    """
    from evaluators.tables.parquet import class_names_in

    usual = vars(type(config)())
    if special := [
        name for name, value in vars(config).items() if name not in _PLAIN_SETTINGS and value != usual[name]
    ]:
        raise BoardError(
            f"Its card reads the files with {first_few(special)}, which the board cannot follow. Save the split as a "
            "table of your own."
        )
    tables = [read_packed_table(file, getattr(config, "encoding", None)) for file in files]
    check_shape(sum(map(len, tables)), len({title for table in tables for title in table.columns}))
    columns = stacked_columns(tables)
    for title, names in class_names_in(features.to_dict()).items():
        if title in columns:
            named = {cell: _class_name(cell.strip(), names, title) for cell in set(columns[title])}
            columns[title] = [named[cell] for cell in columns[title]]
    return columns


def _class_name(cell: str, names: list[str], title: str) -> str:
    """Any other value is refused, since the usual meaning of a word such as `true` may be the opposite class."""
    if _CLASS_LIST.fullmatch(cell):
        return cell_text([_class_name(number, names, title) for number in re.findall(r"\d+", cell)])
    number = parse_number(cell)
    if number is not None and number in range(-1, len(names)):
        return "" if number == -1 else names[int(number)]
    if cell and cell not in names:
        raise BoardError(f"The column {quoted(title)} holds {quoted(cell)}, which is none of the card's classes.")
    return cell


@contextmanager
def _in_our_words(asked: HubAddress) -> Iterator[None]:
    """The libraries raise errors of many types, and their messages can hold addresses, headers or a dataset's rows."""
    from httpx2 import HTTPError
    from huggingface_hub import errors

    name = quoted(asked.repo, 200)
    try:
        yield
    except BoardError:
        raise
    except Exception as error:
        causes = [error, error.__cause__]
        reasons: dict[Any, str] = {
            errors.GatedRepoError: "it is gated. Accept its terms on the Hub, and set HF_TOKEN",
            errors.RevisionNotFoundError: f"it has no revision {quoted(asked.revision)}",
            errors.RepositoryNotFoundError: "the Hub has no such dataset, or it is private and HF_TOKEN cannot read it",
            (HTTPError, ConnectionError, errors.OfflineModeIsEnabled): "the Hub could not be reached. Try again",
        }
        reason = next((text for kind, text in reasons.items() if any(isinstance(each, kind) for each in causes)), None)
        if "scripts are no longer supported" in str(error):
            reason = "it is made by a script, and the board runs no code from a dataset"
        if is_token_refused(error):
            reason = TOKEN_REFUSED
        reason = reason or f"the `datasets` library finds no table in it that it can read ({type(error).__name__})"
        raise BoardError(f"The dataset {name} cannot be loaded: {reason}.") from None
