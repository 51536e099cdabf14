"""Reading the TOML files in which benchmarks, suites and shipped results are declared."""

import tomllib
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from evaluators.errors import BoardError, quoted


class Section(BaseModel):
    """One table of a TOML file. A key that it does not know is an error, so a typing mistake is never ignored."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


Declared = TypeVar("Declared", bound=Section)


def read_toml(path: Path, schema: type[Declared]) -> Declared:
    """Returns the file's content as a `schema`, or raises a BoardError that names the file and the key at fault."""
    try:
        return schema.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except OSError as error:
        raise BoardError(f"Cannot read {quoted(path.name)}: {error.strerror}.") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise BoardError(f"{quoted(path.name)} is not valid TOML in UTF-8: {quoted(error, 200)}.") from None
    except ValidationError as error:
        # A misspelt key also makes the right one missing, and the misspelling is the more useful of the two to name.
        problem = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
        key = ".".join(part for part in problem["loc"] if isinstance(part, str))
        plainer = {"extra_forbidden": "There is no such key", "missing": "It is missing"}
        reason = plainer.get(problem["type"], problem["msg"].removeprefix("Value error, "))
        raise BoardError(f"{quoted(path.name)} is not valid{f' at {quoted(key)}' if key else ''}. {reason}.") from None
