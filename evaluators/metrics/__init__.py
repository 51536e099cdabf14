"""Pure functions on arrays of labels and scores."""

from evaluators.metrics.summary import Metrics, measure

__all__ = ["Metrics", "measure"]
