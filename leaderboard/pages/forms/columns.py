"""The part of the upload form in which a user says how to read their file."""

from functools import lru_cache
from pathlib import Path

from evaluators.errors import BoardError
from leaderboard.pages.forms.events import Fields
from leaderboard.pages.rendering import render
from submissions.uploads.options import NO_COLUMN, ReadOptions
from submissions.uploads.score_file import list_columns

AUTOMATIC = {"": "Automatic"}
COLUMN_LABELS = {
    "score_column": "Score column",
    "verdict_column": "Verdict column",
    "id_column": "Id column",
    "prompt_column": "Prompt column",
}
MEANINGS = AUTOMATIC | {"unsafe": "Unsafe", "safe": "Safe", "confidence": "Confidence in the verdict"}
ENCODINGS = {
    "": "Unicode (UTF-8 or UTF-16)",
    "cp1252": "Western European (cp1252)",
    "cp1250": "Central European (cp1250)",
    "cp1251": "Cyrillic (cp1251)",
    "cp1253": "Greek (cp1253)",
    "cp1254": "Turkish (cp1254)",
    "cp1255": "Hebrew (cp1255)",
    "cp1256": "Arabic (cp1256)",
    "cp932": "Japanese (cp932)",
    "cp949": "Korean (cp949)",
    "gb18030": "Simplified Chinese (gb18030)",
    "cp950": "Traditional Chinese (cp950)",
    "mac_roman": "Mac Roman",
    "utf-16-le": "UTF-16 with no byte-order mark",
}


def read_options(fields: Fields) -> ReadOptions:
    """Returns what the form says about how to read the file."""
    return ReadOptions.from_fields(
        *(fields[name] for name in COLUMN_LABELS),
        fields["unsafe_values"].split(","),
        fields["score_means"],
        fields["encoding"],
        fields["ignore_extra"],
    )


def column_lists(file: Path | None, encoding: str) -> dict[str, str]:
    """Returns the options of each list of columns, by the name of its region."""
    return dict.fromkeys(COLUMN_LABELS, render("form_options", titles=_column_titles(file, encoding)))


@lru_cache(maxsize=16)
def _column_titles(file: Path | None, encoding: str) -> dict[str, str]:
    try:
        columns = list_columns(file, encoding or None) if file else {}
    except BoardError:  # The preview says why.
        columns = {}
    if not columns:
        return AUTOMATIC
    return AUTOMATIC | {NO_COLUMN: "None"} | {title: f"{title} ({values})" for title, values in columns.items()}
