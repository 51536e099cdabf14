"""Which of the leading entries cannot be told apart, and the sentence that says whether the lead could be chance."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from evaluators.errors import counted
from evaluators.metrics.bootstrap import rank_ranges
from evaluators.support.arrays import Floats
from evaluators.support.caching import SizedCache
from submissions.records.figures import RESOLUTION

LEADERS = 25
_SPANS = SizedCache[list[tuple[int, int]]](1024)


@dataclass(frozen=True)
class RankRange:
    """The best and the worst rank that the data cannot rule out for an entry."""

    best: int
    worst: int
    open_ended: bool
    """Whether it reaches the last of the leaders while there are more entries below, which were not tested."""

    @property
    def is_tie(self) -> bool:
        """Whether another entry could have one of these ranks."""
        return self.best < self.worst or self.open_ended

    def __str__(self) -> str:
        span = str(self.best) if self.best == self.worst else f"{self.best}–{self.worst}"
        return span + "+" * self.open_ended


def ranges_of(leaders: Mapping[str, tuple[float, Floats | None]], ranked: int) -> dict[str, RankRange]:
    """Returns the range of each leader that has resamples. `ranked` counts all ranked entries.

    `leaders` holds, by name, each one's merit and that merit in each bootstrap resample.
    """
    tested = {name: (merit, draws) for name, (merit, draws) in leaders.items() if draws is not None}
    untested = len(leaders) - len(tested)  # Each of them could be above or below any other.
    if not tested:
        return {}
    merits, draws = map(np.array, zip(*tested.values(), strict=True))
    # Every view of a table asks again, and most writes change no leader.
    key = hashlib.sha256(merits.tobytes() + draws.tobytes()).digest()
    spans = _SPANS.get_or_make(key, lambda: rank_ranges(merits, draws, RESOLUTION))
    return {
        name: RankRange(best, worst + untested, open_ended=worst == len(tested) and ranked > len(leaders))
        for name, (best, worst) in zip(tested, spans, strict=True)
    }


def lead_sentence(
    ranked: Sequence[tuple[str, int]], figure: str, ranges: Mapping[str, RankRange], untested: str
) -> str:
    """Returns the sentence for entries given as (name, rank) in order, or nothing if there are none.

    `figure` describes the leader's figure, and `untested` ends the sentence when some leader has no range to go by.
    """
    if not ranked:
        return ""
    leader, *sharing = [name for name, rank in ranked if rank == 1]
    if len(ranked) == 1:
        return f"{leader} is the only ranked entry, with {figure}."
    if len(sharing) == len(ranked) - 1:
        return f"All {len(ranked):,} ranked entries are level, with {figure}."
    if len(ranges) < min(len(ranked), LEADERS):
        return f"{lead_of(leader, sharing)} with {figure}, and {untested}."
    own = ranges[leader]
    close_behind = own.worst - 1 - len(sharing)
    if close_behind <= 0 and not own.open_ended:
        return f"{lead_of(leader, sharing)} with {figure}, and the lead is unlikely to be chance."
    rivals = f"{'at least ' * own.open_ended}{close_behind} other {'entry' if close_behind == 1 else 'entries'}"
    reason = f": the data cannot separate {'them' if sharing else 'it'} from {rivals}" if close_behind > 0 else ""
    return f"{lead_of(leader, sharing)} with {figure}, but the lead could be chance{reason}."


def lead_of(leader: str, sharing: Sequence[str]) -> str:
    if not sharing:
        return f"{leader} leads"
    return f"{leader} and {sharing[0] if len(sharing) == 1 else counted(len(sharing), 'other')} share the lead"
