"""A file or a model id in, a stored result out."""

from submissions.records.schema import EntryDetails
from submissions.running import measure_detector, measure_function
from submissions.scoring.evaluation import evaluate
from submissions.stores import open_store
from submissions.uploads import read_upload

__all__ = ["EntryDetails", "evaluate", "measure_detector", "measure_function", "open_store", "read_upload"]
