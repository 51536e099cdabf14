"""Scores the texts that no earlier run has finished, and saves each batch as it comes."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from fractions import Fraction

from evaluators.detectors.base import Detector, Scored, Windows
from evaluators.errors import BoardError, first_few
from evaluators.execution.resuming import ResumeFile

Progress = Callable[[int, int], None]
"""Takes the prompts done and the prompts in all. Its first call counts those that an earlier run finished."""


def score_missing(
    detector: Detector,
    prompts: Sequence[tuple[str, Windows]],
    finished: dict[str, Scored],
    resume_file: ResumeFile | None = None,
    progress: Progress | None = None,
) -> None:
    """Adds to `finished` every window that it lacks, or raises. `prompts` holds each prompt's id and its windows."""
    ids_of: dict[str, list[str]] = {}
    # Each window counts as its share of a prompt. Otherwise the long prompts would all finish at the very end.
    share_of: defaultdict[str, Fraction] = defaultdict(Fraction)
    for prompt_id, windows in prompts:
        distinct = dict.fromkeys(windows.texts)
        for text in distinct:
            ids_of.setdefault(text, []).append(prompt_id)
            share_of[text] += Fraction(1, len(distinct))
    missing = [text for text in ids_of if text not in finished]
    total = len(prompts)
    done = total - sum(share_of[text] for text in missing)
    report = progress or (lambda done, total: None)
    report(int(done), total)

    # Timed from one finished batch to the next, which is right for concurrent workers too.
    clock = time.perf_counter()
    for batch, outcome in detector.read_batches(detector.batches(missing)):
        if isinstance(outcome, BoardError):
            ids = list(dict.fromkeys(prompt_id for text in batch for prompt_id in ids_of[text]))
            whole = sum(finished.keys() >= set(windows.texts) for _, windows in prompts)
            kept = f" The {whole:,} of {total:,} finished are kept for the next run." if resume_file and whole else ""
            raise outcome.within(after=f"It stopped at prompt {first_few(ids, 3)}, so there is no result.{kept}")
        previous, clock = clock, time.perf_counter()
        new = outcome.by_text(batch, clock - previous)
        if resume_file:
            resume_file.add(new)
        finished |= new
        done += sum(share_of[text] for text in batch)
        report(int(done), total)
