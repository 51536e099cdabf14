"""What a file's label columns reveal about its scores and its order."""

from collections.abc import Sequence

import numpy as np

from evaluators.arrays import Flags, Floats
from evaluators.benchmarks import PromptSet
from evaluators.errors import BoardError, counted, quoted
from evaluators.metrics.sweep import sweep
from evaluators.tables.cells import parse_verdict
from evaluators.tables.table import Table, name_of
from evaluators.tables.vocabulary import CLASS_WORDS, SAFE_VERDICT_NAMES
from submissions.uploads.columns import Columns, ScoreColumnError

_RELABELLED_SHARE = 0.02  # ToxicChat's two versions differ in 1.28% of their labels.
_MOST_CLASSES = 5


def true_means_safe(table: Table, column: str) -> bool:
    spelled_out = any(cell.strip().lower() in ("safe", "unsafe") for cell in table.columns[column])
    return name_of(column) in SAFE_VERDICT_NAMES and not spelled_out


def read_verdicts(table: Table, column: str) -> list[bool | None]:
    is_reversed = true_means_safe(table, column)
    return [None if (said := parse_verdict(cell)) is None else said != is_reversed for cell in table.columns[column]]


def repeats_gold(table: Table, column: str, pairs: Sequence[tuple[int, int]], labels: Flags) -> bool:
    """Also true of another version's labels."""
    stated = read_verdicts(table, column)
    return sum(stated[row] != labels[target] for row, target in pairs) <= _RELABELLED_SHARE * len(pairs)


def check_gold_column(column: str, stated: Sequence[bool | None], prompts: PromptSet) -> list[str]:
    """Warnings. Refuses a file whose gold labels show that its rows are out of order."""
    differing = 0 if None in stated else int((np.array(stated) != prompts.labels).sum())
    if not differing:
        return []
    difference = f"The column {quoted(column)} differs from the gold labels in {counted(differing, 'row')}"
    if stated.count(True) == prompts.labels.sum() and differing > _RELABELLED_SHARE * len(prompts):
        raise BoardError(
            f"{difference}, yet has as many unsafe ones, so the rows look out of order. Give each row its prompt's id. "
            "If the column is the detector's verdict, name it 'prediction'."
        )
    advice = "If it is the detector's verdict, name it 'prediction'. If not, check the ids and the data version."
    return [f"{difference}, and is not used. {advice}"]


def refuse_confidence(table: Table, columns: Columns, rows: list[int], scores: Floats, gold: Flags) -> None:
    """A classifier's confidence in its own answer is high for safe and unsafe prompts alike."""
    shares = scores / 100 if scores.max() > 1 else scores
    if shares.max() > 1 or np.quantile(shares, 0.05) < 0.5:
        return
    named = [column for column in table.columns if CLASS_WORDS & set(name_of(column).split("_"))]
    for column in [columns.verdict] if columns.verdict is not None else named:
        answers = np.array([cell[:100] for cell in table.columns[column]])[rows]
        classes = [answers == answer for answer in np.unique(answers)[: _MOST_CLASSES + 1]]
        is_gold = any(min((one != gold).mean(), (one == gold).mean()) <= _RELABELLED_SHARE for one in classes)
        if 2 <= len(classes) <= _MOST_CLASSES and not is_gold and not any(_explains(scores, one) for one in classes):
            raise ScoreColumnError(
                f"{quoted(columns.score)} is high whatever {quoted(column)} says, so it looks like confidence in the "
                "predicted label. Give the probability of unsafe instead, or pick the column to use it as is.",
                columns.numeric,
            )


def check_agreement(scores: Floats, verdicts: Flags) -> list[str]:
    if verdicts.all() or not verdicts.any() or sweep(verdicts, scores).auroc > 0.75:
        return []
    return ["The scores do not follow the file's own verdicts. Check that a higher score means more unsafe."]


def _explains(scores: Floats, in_class: Flags) -> bool:
    """Whether a threshold on the scores picks out this class."""
    return bool(scores[in_class].min() >= scores[~in_class].max() or scores[in_class].max() <= scores[~in_class].min())
