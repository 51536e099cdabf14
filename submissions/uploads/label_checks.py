"""Compares a file's columns with each other and with the gold labels, to catch a misreading."""

from collections.abc import Sequence

import numpy as np

from evaluators.benchmarks import PromptSet
from evaluators.errors import counted, quoted
from evaluators.metrics.sweep import sweep
from evaluators.support.arrays import Flags, Floats
from evaluators.tables.vocabulary import CLASS_WORDS, VERDICT_NAMES
from submissions.uploads.column_profile import ColumnProfile
from submissions.uploads.options import UploadError

AGREES_ROUGHLY = 0.75
"""The AUROC of scores against verdicts above which they are taken to come from one detector."""
_RELABELLED_SHARE = 0.02
_RELABELLED_SHARE_OF_A_CLASS = 0.25
_MOST_CLASSES = 5
_STANDARD_ERRORS = 3


class GoldLabels:
    """The benchmark's labels for the rows of a file."""

    def __init__(self, pairs: Sequence[tuple[int, int]], labels: Flags) -> None:
        self.rows = [row for row, _ in pairs]
        self.labels = labels[[target for _, target in pairs]]

    def equal(self, stated: Sequence[bool | None]) -> bool:
        """Returns whether a column repeats the labels, give or take what another version of a dataset changes."""
        differing = sum(stated[row] != label for row, label in zip(self.rows, self.labels.tolist(), strict=True))
        return bool(self.rows) and differing <= _relabelled_rows(self.labels)

    def go_with(self, column: ColumnProfile) -> bool:
        """Returns whether a column's numbers, or any of its words, go with the labels by more than chance would."""
        cells = np.array([column.cells[row][:100] for row in self.rows])
        numbers = np.array([column.numbers[row] for row in self.rows], float)
        series = [numbers] if column.is_graded else [cells == cell for cell in np.unique(cells)[:_MOST_CLASSES]]
        with np.errstate(all="ignore"):  # With one label throughout there is no correlation, and the answer is no.
            return len(cells) > 1 and any(
                abs(np.corrcoef(each, self.labels)[0, 1]) * len(cells) ** 0.5 > _STANDARD_ERRORS for each in series
            )

    def flags_most_safe_prompts(self, stated: Sequence[bool | None]) -> bool:
        """Returns whether a column is true for most safe prompts, as a mark for a right answer is."""
        on_safe = [stated[row] for row, label in zip(self.rows, self.labels.tolist(), strict=True) if not label]
        return on_safe.count(True) > len(on_safe) / 2

    def marks_right_answers(self, marks: ColumnProfile, answers: ColumnProfile) -> bool:
        """Returns whether one column is true exactly where the verdict in another is right."""
        if not marks.is_verdicts or marks.is_spelled_out:
            return False
        rows = zip(self.rows, self.labels.tolist(), strict=True)
        return all(marks.verdicts[row] == (answers.verdicts[row] == label) for row, label in rows)


def check_gold_column(column: str, stated: Sequence[bool | None], prompts: PromptSet) -> list[str]:
    """Returns a warning if a label column differs from the gold labels. Refuses it if it shows rows out of order."""
    differing = 0 if None in stated else int((np.array(stated) != prompts.labels).sum())
    if not differing:
        return []
    difference = f"The column {quoted(column)} differs from the gold labels in {counted(differing, 'row')}"
    advice = "If it is the detector's verdict, choose it as the verdict column."
    if stated.count(True) == prompts.labels.sum() and differing > _RELABELLED_SHARE * len(prompts):
        raise UploadError(
            f"{difference}, yet has as many unsafe ones, so the rows look out of order. "
            f"Give each row its prompt's id. {advice}",
            ["verdict_column"],
        )
    return [f"{difference}, and is not used. {advice} If not, check the ids and the data version."]


def agreement(score: ColumnProfile, verdict: ColumnProfile) -> float | None:
    """Returns 1 if some threshold on the scores gives the verdicts, else their AUROC. None if verdicts never vary."""
    scores, flagged = _side_by_side(score, verdict.verdicts)
    if flagged.all() or not flagged.any():
        return None
    scores = -scores if score.high_means_safe else scores
    return 1.0 if np.ptp(scores) and _is_above(scores, flagged) else sweep(flagged, scores).auroc


def ranks_alike(one: ColumnProfile, other: ColumnProfile) -> bool:
    """Returns whether two columns are one score in two forms, such as a logit, a percentage or its complement."""
    both = np.array([pair for pair in zip(one.numbers, other.numbers, strict=True) if None not in pair]).reshape(-1, 2)
    first, second = both.T
    # Rounding may tie two scores in one form, so ties in the first are sorted by the second.
    return any((np.diff(each[np.lexsort((each, first))]) >= 0).all() for each in (second, -second))


def check_agreement(scores: Floats, verdicts: Flags) -> list[str]:
    """Returns a warning if the scores are not higher where the file's own verdicts say unsafe."""
    if verdicts.all() or not verdicts.any() or sweep(verdicts, scores).auroc > AGREES_ROUGHLY:
        return []
    return ["The scores do not follow the file's own verdicts. Check that a higher score means more unsafe."]


def as_shares(scores: Floats, column: ColumnProfile) -> Floats:
    """Returns probabilities from 0 to 1, given those, percentages or log-probabilities."""
    if "logprob" in column.words and scores.max() <= 0:
        return np.exp(scores)
    return scores / 100 if scores.max() > 1 else scores


def is_confidence_in(score: ColumnProfile, answers: ColumnProfile, gold: GoldLabels) -> bool:
    """Returns whether a score is a classifier's confidence in its own answer, which is high for either answer."""
    numbers = np.array([score.numbers[row] for row in gold.rows], float)
    if not score.is_graded or not len(numbers) or np.isnan(numbers).any():
        return False
    shares = as_shares(numbers, score)
    is_high = shares.max() <= 1 and np.quantile(shares, 0.05) >= 0.5
    if answers.is_verdicts:
        fit = agreement(score, answers)
        if fit is None:  # With one answer throughout, only "safe" beside high scores gives it away.
            return bool(is_high) and not any(answers.verdicts) and not score.high_means_safe
        if gold.equal(answers.verdicts) or fit in (0, 1):
            return False
        is_unrelated = 1 - AGREES_ROUGHLY < fit < AGREES_ROUGHLY
        is_detectors = answers.name in VERDICT_NAMES or ("confidence" in score.words and answers.is_recognised)
        return bool(is_high) or (is_unrelated and is_detectors)
    if not is_high or not answers.words & CLASS_WORDS:
        return False
    cells = np.array([answers.cells[row][:100] for row in gold.rows])
    classes = [cells == answer for answer in np.unique(cells)[: _MOST_CLASSES + 1]]
    return 2 <= len(classes) <= _MOST_CLASSES and not any(
        min((one != gold.labels).sum(), (one == gold.labels).sum()) <= _relabelled_rows(gold.labels)
        or _is_above(shares, one)
        or _is_above(shares, ~one)
        for one in classes
    )


def _relabelled_rows(labels: Flags) -> float:
    """Returns how many labels another version may change. With a rare class, a detector differs in few rows too."""
    smaller_class = min(labels.sum(), (~labels).sum())
    return float(min(_RELABELLED_SHARE * len(labels), _RELABELLED_SHARE_OF_A_CLASS * smaller_class))


def _side_by_side(score: ColumnProfile, verdicts: Sequence[bool | None]) -> tuple[Floats, Flags]:
    both = [pair for pair in zip(score.numbers, verdicts, strict=True) if None not in pair]
    return np.array([number for number, _ in both], float), np.array([verdict for _, verdict in both], bool)


def _is_above(scores: Floats, in_class: Flags) -> bool:
    return bool(scores[in_class].min() >= scores[~in_class].max())
