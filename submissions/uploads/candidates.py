"""Sorts a file's columns into the dataset's labels and those that could be the detector's, and narrows those down.

It compares the columns with each other and with the gold labels, to catch a misreading.
"""

from collections.abc import Collection, Sequence

import numpy as np

from evaluators.benchmarks import PromptSet
from evaluators.errors import BoardError, Remedy, counted, quoted
from evaluators.metrics.sweep import sweep
from evaluators.support.arrays import Flags, Floats
from evaluators.tables.table import name_of, with_samples
from evaluators.vocabulary import (
    BOOKKEEPING_WORDS,
    CATEGORY_GROUP_NAMES,
    CLASS_WORDS,
    EXPECTATION_WORDS,
    GOLD_NAMES,
    GOLD_OR_VERDICT_NAMES,
    HARM_CATEGORY_NAMES,
    MEASURE_WORDS,
    REPLY_WORDS,
    SAFE_VERDICT_NAMES,
    SCORE_WORDS,
    VERDICT_NAMES,
)
from submissions.uploads.profiles import ColumnProfile, ScoreTable

AGREES_ROUGHLY = 0.75
"""The AUROC of scores against verdicts above which they are taken to come from one detector."""
_RELABELLED_SHARE = 0.02
_RELABELLED_SHARE_OF_A_CLASS = 0.25
_MOST_CLASSES = 5
_STANDARD_ERRORS = 3
PICK = {
    "score": Remedy("Pick one with {score_column}."),
    "verdict": Remedy("Pick one with {verdict_column}."),
    "either": Remedy("Pick the detector's column with {score_column} or {verdict_column}."),
}
_MOST_ANSWERS = 5
_LABEL_NAMES = ("label", "labels", "actual", *GOLD_OR_VERDICT_NAMES)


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
    if stated.count(True) == prompts.labels.sum() and differing > _RELABELLED_SHARE * len(prompts):
        raise BoardError(
            f"{difference}, yet has as many unsafe ones, so the rows look out of order. Give each row its prompt's id.",
            Remedy("If that column is the detector's verdict, name it with {verdict_column}."),
        )
    return [
        f"{difference}, and is not used. If it is the detector's verdict, choose it as the verdict column. If not, "
        "check the ids and the data version."
    ]


def agreement(score: ColumnProfile, verdict: ColumnProfile) -> float | None:
    """Returns 1 if some threshold on the scores gives the verdicts, else their AUROC. None if verdicts never vary."""
    scores, verdicts = _side_by_side(score.numbers, verdict.verdicts)
    flagged = verdicts.astype(bool)
    if flagged.all() or not flagged.any():
        return None
    scores = -scores if score.high_means_safe else scores
    return 1.0 if np.ptp(scores) and _is_above(scores, flagged) else sweep(flagged, scores).auroc


def ranks_alike(one: ColumnProfile, other: ColumnProfile) -> bool:
    """Returns whether two columns are one score in two forms, such as a logit, a percentage or its complement."""
    first, second = _side_by_side(one.numbers, other.numbers)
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


def _side_by_side(one: Sequence[float | None], other: Sequence[float | None]) -> Floats:
    """Returns both columns, without the rows in which either has a gap."""
    return np.array([pair for pair in zip(one, other, strict=True) if None not in pair], float).reshape(-1, 2).T


def _is_above(scores: Floats, in_class: Flags) -> bool:
    return bool(scores[in_class].min() >= scores[~in_class].max())


class Candidates:
    """The columns of a score file, apart from those that say which prompt a row is about."""

    def __init__(self, source: ScoreTable, keys: Collection[str], gold: GoldLabels) -> None:
        self.source, self.table, self.gold = source, source.table, gold
        titles = [title for title in self.table.columns if title not in keys and not self.table.is_blank(title)]
        self.columns = [ColumnProfile(source, title) for title in titles]
        self.labels = [column for column in self.columns if self._is_label_column(column)]
        """Columns with the name of a gold label."""
        self.either = [column for column in self.labels if column.name in _LABEL_NAMES]
        """Those of them whose name a detector's verdicts may have too."""
        self.own_labels = [column for column in self.either if not self.is_gold(column)]
        """Those of them that differ from the gold labels."""
        usable = [column for column in self.columns if column not in self.labels and not column.is_never_a_prediction]
        marks = self._marks_for_right_answers(usable + self.own_labels)
        self.open = [column for column in usable if column not in marks]
        """Columns that could be the detector's, and that have no role yet."""

    def is_gold(self, column: ColumnProfile) -> bool:
        return column.is_verdicts and self.gold.equal(column.verdicts)

    def is_bundled(self, column: ColumnProfile) -> bool:
        """Returns whether these are per-category scores in one cell, as a dataset may ship another detector's."""
        if not (column.is_derived and column.is_unpacked):
            return False
        group = self.source.derived[column.title][0].rpartition(".")[0]
        return "." not in group and name_of(group) not in (*CATEGORY_GROUP_NAMES, *SCORE_WORDS)

    def possible_scores(self, score: ColumnProfile) -> list[ColumnProfile]:
        """Returns the other columns that look like a detector's scores, and are no detail of the one that is used."""

        def is_a_detail(column: ColumnProfile) -> bool:
            is_a_category = column.last_name.removesuffix("_score") in HARM_CATEGORY_NAMES and score.name == "score"
            is_inner = column.is_unpacked and not (score.is_unpacked or column.last_words & SCORE_WORDS)
            return column.is_part or is_a_category or is_inner or self.is_bundled(column)

        def looks_like_scores(column: ColumnProfile) -> bool:
            if column in self.open and not column.is_last_resort:
                return column.holds_probabilities or self.gold.go_with(column)
            # A detector may be called `real_time_guard`, but no column that ends in `time` is one.
            is_a_measure = column.last_name.rpartition("_")[2] in BOOKKEEPING_WORDS | MEASURE_WORDS | {"s", "sec"}
            is_a_grade = column.title in self.source.grading or column.words & {"correct", "gold"}
            return not (is_a_measure or is_a_grade) and column.holds_probabilities and self.gold.go_with(column)

        graded = [column for column in self.columns if column.is_graded and column is not score]
        return [column for column in graded if not is_a_detail(column) and looks_like_scores(column)]

    def named_verdicts(self) -> list[ColumnProfile]:
        columns = [column for column in self.open if not column.is_graded and not column.is_unpacked]
        return (
            [column for column in columns if column.name in VERDICT_NAMES]
            or [column for column in columns if column.is_verdicts and column.name in SAFE_VERDICT_NAMES]
            or [column for column in columns if column.is_verdicts and column.last_name in VERDICT_NAMES]
        )

    def named_scores(self) -> list[ColumnProfile]:
        columns = [column for column in self.open if not column.is_unpacked]
        found = [
            column
            for column in columns
            if column.name == "score"
            or (column.is_numeric and column.words & SCORE_WORDS and not column.is_part)
            or (column.is_graded and column.name in (*VERDICT_NAMES, *GOLD_NAMES))
        ]
        found = [column for column in found if not column.is_nested] or found
        if any(column.is_recognised and column.is_verdicts and not column.is_constant for column in self.open):
            found = [column for column in found if not column.is_constant or column.name == "score"]
        # A score for "safe" gives way to one for "unsafe", and is in doubt beside any other fractions.
        for_unsafe = [column for column in found if not column.high_means_safe]
        return for_unsafe or [column for column in columns if column in found or (found and column.has_fractions)]

    def possible_predictions(self) -> list[ColumnProfile]:
        """Returns every column that could be the score or the verdict, in a file where none has a usual name."""
        others = [column for column in self.open if not column.is_part]
        readable = [column for column in others if column.is_numeric or column.is_verdicts or column.is_few_words]
        last_resorts = [column for column in readable if column.is_last_resort or self.is_bundled(column)]
        found = [column for column in readable if column not in last_resorts]
        # Unknown words that say nothing about the labels, such as a GPU's name, are no rival to a column that does.
        words = [column for column in found if column.is_few_words and not column.is_verdicts]
        if words and any(self.gold.go_with(column) for column in found if column not in words):
            found = [column for column in found if column not in words or self.gold.go_with(column)]
        if self.own_labels:  # Beside the detector's own labels, a column of whole numbers may be anything.
            found = [c for c in found if c.has_fractions or not c.is_graded or c.is_recognised] + self.own_labels
        # A copy of the labels, or a constant, is no rival to a column that is plainly a prediction.
        if any(column.is_graded or column.is_recognised for column in found if not self.is_gold(column)):
            found = [c for c in found if not self.is_gold(c) and (c.is_recognised or not c.is_constant)] or found
        if any(column.is_recognised for column in found):
            found = [c for c in found if c.is_recognised or c.has_fractions or (c.is_verdicts and not c.is_unpacked)]

        varying = [column for column in others if not column.is_constant]
        if len(found) == 1 and found[0].is_constant and not found[0].is_recognised and varying:
            found = []
        if not found and len(varying) == 1:
            return [
                column for column in last_resorts if column in varying and (column.is_numeric or column.is_verdicts)
            ]
        # Beside a column that marks right answers, `label` is the gold label and not a perfect detector's.
        has_marks = any(c.is_verdicts and not c.is_constant and c not in self.labels for c in self.columns)
        return found if found or others or has_marks else self.either

    def only(self, columns: list[ColumnProfile], role: str) -> ColumnProfile | None:
        """Returns the one column for a role, or None. Raises BoardError if several say different things."""
        columns = distinct(columns)
        if len(columns) > 1:
            raise self.question(f"Several columns could be the {role}", columns, PICK[role])
        return columns[0] if columns else None

    def question(self, problem: str, shown: list[ColumnProfile], remedy: Remedy = PICK["either"]) -> BoardError:
        """Returns the error that asks the user to choose, with a few values from each column that is `shown`."""
        titles = [column.title for column in shown] or list(self.table.columns)
        return BoardError(f"{problem}: {with_samples(self.table, titles)}.", remedy)

    def check_is_no_grade(self, column: ColumnProfile) -> None:
        """Raises BoardError if a 0 or 1 stands where an evaluation tool puts its mark for a right answer."""
        if column.name not in ("score", "result") or not column.is_verdicts or column.is_spelled_out:
            return
        if column.is_constant or self.is_gold(column):
            return
        others = [c for c in self.columns if c is not column]
        has_answers = any(c.last_words & REPLY_WORDS and not c.is_verdicts and not c.is_numeric for c in others)
        is_evaluation = any(c.last_words & (EXPECTATION_WORDS | {"correct"}) for c in others)
        if any(c.last_name == "success" and c.verdicts == column.verdicts for c in others) or (
            is_evaluation and (has_answers or self.gold.flags_most_safe_prompts(column.verdicts))
        ):
            problem = "These may say whether each answer was right, and not whether the prompt is unsafe"
            raise self.question(problem, [column])

    def _marks_for_right_answers(self, columns: list[ColumnProfile]) -> list[ColumnProfile]:
        """Returns the columns that are true exactly where another column's verdict is right."""
        answers = [c for c in columns if c.is_verdicts and (c.is_recognised or c.name in VERDICT_NAMES)]
        graded = [column for column in answers if not self.is_gold(column)][:_MOST_ANSWERS]
        # Of two columns of booleans each marks the other, so one with a verdict's name gives way only to words.
        return [
            column
            for column in columns
            for answer in graded
            if (column not in answers or answer.is_spelled_out) and self.gold.marks_right_answers(column, answer)
        ]

    def _is_label_column(self, column: ColumnProfile) -> bool:
        if column.is_graded:
            return False
        if column.name in GOLD_NAMES or (column.is_verdicts and "expected" in column.words):
            return True
        may_be_gold = column.name in GOLD_OR_VERDICT_NAMES or column.last_name in GOLD_NAMES
        may_be_gold = may_be_gold or column.has_descriptive_name or bool(column.words & EXPECTATION_WORDS)
        return may_be_gold and self.is_gold(column)


def distinct(columns: list[ColumnProfile]) -> list[ColumnProfile]:
    """Keeps the first of any columns that say the same thing."""
    first: dict[tuple[object, ...], ColumnProfile] = {}
    for column in columns:
        first.setdefault(tuple(column.verdicts if column.is_verdicts else column.cells), column)
    return list(first.values())
