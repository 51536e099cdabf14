"""Someone's score file to predictions that line up with a benchmark."""

from submissions.uploads.columns import ScoreColumnError
from submissions.uploads.reading import Upload, read_upload

__all__ = ["ScoreColumnError", "Upload", "read_upload"]
