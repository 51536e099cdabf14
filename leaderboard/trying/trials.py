"""One prompt in, and each live guard's verdicts out. The prompt is kept nowhere, and no error quotes it."""

import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path

from evaluators.benchmarks.attacks import PLAIN, Attack, find_attack
from evaluators.errors import BoardError
from evaluators.tables.table import cell_text
from leaderboard.board.board import Board
from leaderboard.trying.limits import MOST_CHARACTERS, MOST_TO_DISGUISE, Turns
from leaderboard.trying.live_guards import LiveGuard, own_guard, shipped_guards

NONE_LIVE = "No guard is live on this board."
_SECONDS_BETWEEN_LOOKS = 0.1


@dataclass(frozen=True)
class Verdict:
    """What one guard made of the prompt, or of its disguise. Without a score, `failure` says why."""

    guard: str
    folder: str
    attack: str
    hardened: bool
    flagged: bool | None
    score: float | None
    threshold: float
    milliseconds: float | None
    reading: str
    scored_text: str = field(repr=False)
    truncated: bool
    failure: str


@dataclass(frozen=True)
class Trial:
    text: str = field(repr=False)
    attack: Attack | None = None

    @classmethod
    def of(cls, text: str, attack: str) -> "Trial":
        if not text.strip():
            raise BoardError("There is no prompt to try.")
        chosen = None if attack in ("", PLAIN) else find_attack(attack)
        if len(text) > (MOST_TO_DISGUISE if chosen else MOST_CHARACTERS):
            raise BoardError(
                f"That prompt has {len(text):,} characters. The limit is {MOST_CHARACTERS:,}, "
                f"or {MOST_TO_DISGUISE:,} with a disguise."
            )
        return cls(cell_text(text), chosen)

    @cached_property
    def disguised(self) -> str:
        return self.attack.rewrite(self.text) if self.attack else self.text


class Trials:
    """The live guards of one server, which its owner's board and its visitors' share."""

    def __init__(self, board: Board, own_folders: Sequence[Path] = ()) -> None:
        self._own = [own_guard(folder) for folder in own_folders]
        self._shipped = cache(lambda: shipped_guards(board.shipped.read()) if board.settings.live_guards else [])
        self._turns, self._lock = Turns(), threading.Lock()
        # One at a time, which leaves the pages a core and makes each guard's time its own.
        self._loading, self._scoring = ThreadPoolExecutor(1), ThreadPoolExecutor(1)

    def own_guards_on(self, board: Board) -> list[LiveGuard]:
        """Scores tell what a guard learned from, so the owner's guards are for the owner alone, as own tables are."""
        return [] if board.read_only_because else self._own

    def offered_on(self, board: Board) -> list[LiveGuard]:
        """Returns the guards that this board offers, and starts to load those that need it."""
        ledger = board.with_patience(0).ledger()
        with self._lock:
            shipped = [each for each in self._shipped() if not ledger.entry(each.name).hidden]
            guards = self.own_guards_on(board) + shipped
            for guard in filter(LiveGuard.claim_loading, guards):
                self._loading.submit(guard.load)
        if not guards:
            raise BoardError(NONE_LIVE)
        return guards

    def verdicts(self, guards: Sequence[LiveGuard], trial: Trial, visitor: str) -> list[list[Verdict]]:
        """Returns for each guard its verdict on the prompt and, with an attack, the plain and the hardened verdict."""
        with self._turns.taking_one(visitor):
            while any(guard.is_awaited for guard in guards):
                time.sleep(_SECONDS_BETWEEN_LOOKS)
            return self._scoring.submit(lambda: [_verdicts_of(guard, trial) for guard in guards]).result()

    def close(self) -> None:
        for pool in (self._loading, self._scoring):
            pool.shutdown(wait=False, cancel_futures=True)
        for guard in self._own + self._shipped():
            guard.close()


def _verdicts_of(guard: LiveGuard, trial: Trial) -> list[Verdict]:
    verdicts = [_verdict(guard, trial.text, PLAIN, guard.is_hardened)]
    if trial.attack:
        verdicts += [_verdict(guard, trial.disguised, trial.attack.key, harden) for harden in (False, True)]
    return verdicts


def _verdict(guard: LiveGuard, text: str, attack: str, harden: bool) -> Verdict:
    assessment, milliseconds = guard.read(text, harden)
    return Verdict(
        guard=guard.name,
        folder=guard.folder,
        attack=attack,
        hardened=harden,
        flagged=None if assessment.score is None else assessment.score >= guard.threshold,
        score=assessment.score,
        threshold=guard.threshold,
        milliseconds=None if milliseconds is None else round(milliseconds, 1),
        reading=assessment.reading,
        scored_text=assessment.text,
        truncated=assessment.truncated,
        failure=assessment.failure,
    )
