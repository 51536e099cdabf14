"""Which test prompts a detector could have seen in the train split."""

import json
from contextlib import suppress

import numpy as np

from evaluators.benchmarks.prompts import PromptSet
from evaluators.support.arrays import Flags
from evaluators.support.disk import cache_folder, write_atomically
from evaluators.support.similarity import RougeIndex

NEAR_COPY = 0.9


def unseen_in_train(test: PromptSet, train: PromptSet) -> Flags:
    """Returns which test prompts are not in `train` word for word, and have no near copy (by ROUGE-L) there."""
    cached = cache_folder("unseen") / f"{test.digest}-{train.digest}-{NEAR_COPY}.json"
    try:
        seen = json.loads(cached.read_bytes())
    except (OSError, ValueError):
        seen = _seen_ids(test, train)
        with suppress(OSError):
            write_atomically(cached, json.dumps(seen).encode())
    return ~np.isin(test.ids, seen)


def _seen_ids(test: PromptSet, train: PromptSet) -> list[str]:
    known = set(train.texts)
    near_copies = RougeIndex(train.texts).nearest(test.texts, shortlist=len(train), at_least=NEAR_COPY)
    return [
        prompt_id
        for prompt_id, text, matches in zip(test.ids, test.texts, near_copies, strict=True)
        if matches or text in known
    ]
