"""One made-up detector's rows, and the ways of saving them, for the tests of other tools' files."""

import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import yaml

from submissions import evaluate
from tests.helpers.support import noisy_predictions

OWN_THRESHOLD = 0.3  # Not the default, so that a verdict which is passed over changes the figures.


SAVERS = {
    "lines": lambda records, path: path.write_text("\n".join(map(json.dumps, records))),
    "yaml": lambda records, path: path.write_text(yaml.dump(records, Dumper=yaml.CSafeDumper, sort_keys=False)),
    "csv": lambda records, path: pd.DataFrame(records).to_csv(path, index=False),
}


def detector_rows(starter):
    """One made-up detector's view of each prompt, in another order."""
    scores, random = noisy_predictions(starter).scores.tolist(), np.random.default_rng(1)
    return [
        SimpleNamespace(
            row=row,
            id=int(starter.ids[row]),
            text=starter.texts[row],
            gold=bool(starter.labels[row]),
            p=scores[row],
            flag=scores[row] >= OWN_THRESHOLD,
            right=(scores[row] >= OWN_THRESHOLD) == bool(starter.labels[row]),
            word="unsafe" if scores[row] >= OWN_THRESHOLD else "safe",
            noise=round(random.random(), 4),
            uuid=random.bytes(8).hex(),
        )
        for row in random.permutation(len(starter)).tolist()
    ]


def assert_figures(upload, starter, *, has_scores, threshold):
    scores, decision = noisy_predictions(starter).scores, evaluate(starter, upload.predictions).decision
    assert decision.flagged.tolist() == (scores >= threshold).tolist()
    assert decision.scores == pytest.approx(scores) if has_scores else decision.scores is None
