"""Scores the requests that are waiting at the same time in one call of the guard."""

import queue
import sys
import traceback
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice

from evaluators.errors import BoardError
from evaluators.guards.guard import Assessment, Guard

_PROMPTS_IN_A_BATCH = 64  # No request gets its answer before its whole batch is done.
_SECONDS_FOR_THE_NEXT = 0.01


@dataclass(frozen=True)
class _Request:
    texts: list[str] = field(repr=False)
    answer: Future[list[Assessment]] = field(default_factory=Future)


class Batcher:
    """Any thread may `submit`, and one calls `score_waiting` in a loop."""

    def __init__(self, most_waiting: int) -> None:
        self.waiting: queue.Queue[_Request] = queue.Queue(most_waiting)
        self._clients = 1
        """How many were waiting as the last batch ended. The next waits a moment for as many, so one never waits."""

    def submit(self, texts: list[str]) -> Future[list[Assessment]]:
        """Raises `queue.Full` if too many are waiting. A request that is cancelled in time is never scored."""
        request = _Request(texts)
        self.waiting.put_nowait(request)
        return request.answer

    def score_waiting(self, guard: Guard, patience: float) -> int:
        """Scores one batch, if a request comes within `patience` seconds. Returns its number of prompts."""
        batch, prompts = list[_Request](), 0
        with suppress(queue.Empty):
            while prompts < _PROMPTS_IN_A_BATCH:
                is_more_expected = len(batch) < self._clients
                request = self.waiting.get(is_more_expected, _SECONDS_FOR_THE_NEXT if batch else patience)
                if request.answer.set_running_or_notify_cancel():
                    batch.append(request)
                    prompts += len(request.texts)
        if batch:
            answers = _answers(guard, [request.texts for request in batch])
            self._clients = len(batch) + self.waiting.qsize()
            for request, answer in zip(batch, answers, strict=True):
                request.answer.set_result(answer)
        return prompts


def _answers(guard: Guard, requests: list[list[str]]) -> list[list[Assessment]]:
    in_order = iter(read_without_raising(guard, [text for texts in requests for text in texts]))
    answers = []
    for texts in requests:
        own = list(islice(in_order, len(texts)))
        # Another caller's prompts may have made the guard crash or give up.
        must_go_alone = len(requests) > 1 and any(each.score is None and not each.truncated for each in own)
        answers.append(read_without_raising(guard, texts) if must_go_alone else own)
    return answers


def read_without_raising(guard: Guard, texts: list[str]) -> list[Assessment]:
    try:
        return guard.read(texts)
    except BoardError as error:
        return [Assessment(None, error.cause)] * len(texts)
    except Exception as error:
        # A library's own message may quote the prompt, so the log gets only the place.
        failure = f"The guard failed with {type(error).__name__}."
        print(failure, *traceback.format_tb(error.__traceback__), sep="\n", file=sys.stderr, flush=True)
        return [Assessment(None, failure)] * len(texts)
