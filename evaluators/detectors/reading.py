"""Getting a row for every prompt: from the journal where it has one, and from the workers otherwise."""

import time
from collections.abc import Callable, Sequence

from evaluators.benchmarks.prompts import PromptSet
from evaluators.detectors.batching import batches_by_length
from evaluators.detectors.journal import Finished, Journal
from evaluators.detectors.reader import Description
from evaluators.detectors.workers import Workers
from evaluators.errors import BoardError, first_few

Progress = Callable[[int, int], None]
"""Takes the prompts done and the prompts in all. Its first call counts those that an earlier run finished."""


def read_missing(
    workers: Workers,
    description: Description,
    sets: Sequence[PromptSet],
    finished: dict[str, Finished],
    journal: Journal | None,
    progress: Progress | None,
) -> None:
    """Completes `finished`, or raises. A text that occurs twice is read once."""
    ids_of: dict[str, list[str]] = {}
    for prompts in sets:
        for prompt_id, text in zip(prompts.ids, prompts.texts, strict=True):
            ids_of.setdefault(text, []).append(prompt_id)
    missing = [text for text in ids_of if text not in finished]
    total = sum(map(len, sets))
    done = total - sum(len(ids_of[text]) for text in missing)
    report = progress or (lambda done, total: None)
    report(done, total)
    if not missing:
        return

    # Timed from one finished batch to the next, which is right for concurrent workers too.
    clock = time.perf_counter()
    batches = batches_by_length(missing, workers.lengths(missing), description.batch_tokens, description.batch_prompts)
    for batch, outcome in workers.read(batches):
        ids = [prompt_id for text in batch for prompt_id in ids_of[text]]
        if isinstance(outcome, BoardError):
            kept = f" The {done:,} of {total:,} finished are kept for the next run." if journal and done else ""
            raise BoardError(f"{outcome} It stopped at prompt {first_few(ids, 3)}, so there is no result.{kept}")
        previous, clock = clock, time.perf_counter()
        new = Finished.split(batch, outcome, clock - previous)
        if journal:
            journal.add(new)
        finished |= new
        done += len(ids)
        report(done, total)
