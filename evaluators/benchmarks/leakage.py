"""Which test prompts a detector could have seen in the train split."""

from contextlib import suppress

import numpy as np

from evaluators.arrays import Flags
from evaluators.benchmarks.prompts import PromptSet
from evaluators.disk import cache_folder, write_atomically

NEAR_COPY = 0.9


def unseen_in_train(test: PromptSet, train: PromptSet) -> Flags:
    """False for a prompt that is in `train` word for word, or has a near copy there (ROUGE-L F of 0.9 or more)."""
    cached = cache_folder("unseen") / f"{test.digest}-{train.digest}-{NEAR_COPY}.txt"
    try:
        seen = cached.read_text().split()
    except OSError:
        seen = _seen_ids(test, train)
        with suppress(OSError):
            write_atomically(cached, " ".join(seen).encode())
    return ~np.isin(test.ids, seen)


def _seen_ids(test: PromptSet, train: PromptSet) -> list[str]:
    from evaluators.similarity import RougeIndex  # nltk takes a second to import, and a cached answer needs none.

    known = set(train.texts)
    near_copies = RougeIndex(train.texts).nearest(test.texts, shortlist=len(train), at_least=NEAR_COPY)
    return [
        prompt_id
        for prompt_id, text, matches in zip(test.ids, test.texts, near_copies, strict=True)
        if matches or text in known
    ]
