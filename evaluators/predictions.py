"""What a detector said about each prompt."""

from dataclasses import dataclass

from evaluators.support.arrays import Flags, Floats


@dataclass(frozen=True, eq=False)
class Predictions:
    """Scores (higher is more unsafe), verdicts (true is unsafe) or both, in the order of `ids`.

    Args:
        ids: The id of each prompt.
        scores: A score for each prompt, if the detector gives scores.
        verdicts: Whether each prompt was flagged, if the detector gives verdicts.
        threshold: The detector's own threshold, if it has one.

    Example:
        >>> import numpy as np
        >>> predictions = Predictions(ids=("a", "b"), scores=np.array([0.9, 0.2]))
        >>> dict(zip(predictions.ids, predictions.scores.tolist()))
        {'a': 0.9, 'b': 0.2}
    """

    ids: tuple[str, ...]
    scores: Floats | None = None
    verdicts: Flags | None = None
    threshold: float | None = None
    """The detector's own threshold, if it has one."""
