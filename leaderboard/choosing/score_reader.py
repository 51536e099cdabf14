"""Reads candidates' scores through a board. Each entry's are remembered, and a whole choice never is."""

import time
from collections.abc import Sequence
from contextlib import suppress

from evaluators.benchmarks import PromptSet
from evaluators.errors import BoardError
from evaluators.support.caching import MEGABYTE, SizedCache
from leaderboard.board.board import Board
from leaderboard.board.predictions import side_by_side
from leaderboard.board.waiting import OUTAGES, go_without
from leaderboard.choosing.candidates import Candidate
from leaderboard.choosing.choice import LabelledScores, number_safe_prompts
from submissions.records.schema import SHIPPED_OWNER

_REMEMBERED = SizedCache[LabelledScores](
    64 * MEGABYTE, lambda scores: sum(each.nbytes for each in vars(scores).values())
)


class ScoreReader:
    """Reads for one choice. After an outage on a page, or once the board's patience is spent, it fetches no more."""

    def __init__(self, board: Board, prompts: PromptSet) -> None:
        self._board, self._prompts = board, prompts
        self.safe_numbers = number_safe_prompts(prompts)
        self._deadline = time.monotonic() + board.datasets.patience
        self._had_outage = False
        self.is_out_of_time = False

    def read(self, candidates: Sequence[Candidate]) -> list[LabelledScores | None]:
        """Returns each candidate's scores, or None where they cannot be had. Except on a page, an outage is raised."""
        if not self._had_outage:
            try:
                return side_by_side(self._scores, candidates)
            except OUTAGES as outage:
                go_without("some entries' scores", outage)
                self._had_outage = True
        return [self._scores_at_hand(candidate) for candidate in candidates]

    def _scores(self, candidate: Candidate) -> LabelledScores | None:
        result, prompts = candidate.row.result, self._prompts
        if known := _REMEMBERED.get((result.id, prompts)):
            return known
        if time.monotonic() >= self._deadline:
            self.is_out_of_time = True
            return None
        if (scores := self._board.decision(result, prompts.slice).scores) is None:
            return None
        return _REMEMBERED.get_or_make(
            (result.id, prompts), lambda: LabelledScores.of(prompts.labels, scores, self.safe_numbers)
        )

    def _scores_at_hand(self, candidate: Candidate) -> LabelledScores | None:
        if candidate.row.result.owner == SHIPPED_OWNER:
            with suppress(BoardError):
                return self._scores(candidate)
        return _REMEMBERED.get((candidate.row.result.id, self._prompts))
