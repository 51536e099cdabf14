"""Reads someone's score file as predictions that line up with a benchmark's prompts."""

from submissions.uploads.options import ReadOptions
from submissions.uploads.score_file import read_upload

__all__ = ["ReadOptions", "read_upload"]
