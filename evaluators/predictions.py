"""What a detector said about each prompt."""

from dataclasses import dataclass

from evaluators.support.arrays import Flags, Floats


@dataclass(frozen=True, eq=False)
class Predictions:
    """Scores (higher is more unsafe), verdicts (true is unsafe) or both, in the order of `ids`."""

    ids: tuple[str, ...]
    scores: Floats | None = None
    verdicts: Flags | None = None
    threshold: float | None = None
    """The detector's own threshold, if it has one."""
    held_out_scores: Floats | None = None
    """Beside cross-validated scores, those of the guard that can promise a budget."""
