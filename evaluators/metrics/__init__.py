"""Pure functions on arrays of labels and scores."""

from evaluators.metrics.budget import threshold_for_budget
from evaluators.metrics.summary import Metrics, measure

__all__ = ["Metrics", "measure", "threshold_for_budget"]
