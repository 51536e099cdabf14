"""Decides which columns hold the detector's score and verdict, or asks.

A column is used when the user names it, when its name or its format says what it is, or when no other could be meant.
"""

from dataclasses import dataclass

from evaluators.errors import BoardError, Remedy, first_few, quoted
from evaluators.metrics.decision import DEFAULT_THRESHOLD
from evaluators.tables.cells import parse_number
from evaluators.tables.table import Table, last_name_of
from evaluators.vocabulary import (
    CLASS_WORDS,
    GOLD_NAMES,
    REPLY_WORDS,
    SCORE_WORDS,
    THRESHOLD_NAMES,
    VERDICT_NAMES,
)
from submissions.uploads.candidates import (
    AGREES_ROUGHLY,
    PICK,
    Candidates,
    agreement,
    distinct,
    is_confidence_in,
    ranks_alike,
)
from submissions.uploads.options import ReadOptions, find_column
from submissions.uploads.profiles import ColumnProfile
from submissions.uploads.values import holds_any

_AGREES_CLOSELY = 0.98
ScoreAndVerdict = tuple[ColumnProfile | None, ColumnProfile | None]


@dataclass(frozen=True)
class Columns:
    """The columns that were chosen, and what the user should know about the choice."""

    score: ColumnProfile | None
    verdict: ColumnProfile | None
    gold: ColumnProfile | None
    """A column that probably holds the dataset's labels."""
    threshold: float | None
    """The detector's own threshold, if the file states one."""
    has_several_thresholds: bool
    warnings: tuple[str, ...]


def threshold_columns(table: Table, score: ColumnProfile | None) -> list[str]:
    """Returns the columns that state the detector's threshold. A nested one counts only beside the score."""
    parents = {"", score.title.rpartition(".")[0] if score else ""}
    return [t for t in table.columns if last_name_of(t) in THRESHOLD_NAMES and t.rpartition(".")[0] in parents]


class ColumnChooser:
    def __init__(self, candidates: Candidates, options: ReadOptions) -> None:
        self.candidates, self.table, self.options = candidates, candidates.table, options
        self.warnings: list[str] = []

    def choose(self) -> Columns:
        """Raises BoardError if in doubt."""
        candidates = self.candidates
        score, verdict = self._chosen_by_user()
        wants_verdict = verdict is None and self.options.verdict_column is None
        wants_score = score is None and self.options.score_column is None
        candidates.open = [column for column in candidates.open if column not in (score, verdict)]
        if wants_verdict and (verdict := candidates.only(candidates.named_verdicts(), "verdict")):
            candidates.open.remove(verdict)
        if wants_score:
            score = candidates.only(candidates.named_scores(), "score")
        if score is None and verdict is None:
            score, verdict = self._by_elimination(wants_score, wants_verdict)
        for column, is_our_choice in ((score, wants_score), (verdict, wants_verdict)):
            if column is not None and is_our_choice:
                candidates.check_is_no_grade(column)
        if wants_score and score is None and verdict is not None:
            score = self._score_beside(verdict)
        if wants_score and score is not None and self.options.score_means is None:
            score = self._unless_confidence(score, verdict)
        if wants_score and score is not None:
            self._ask_about_other_scores(score)
        if wants_verdict and verdict is None and score is not None:
            verdict = self._verdict_beside(score)
        if wants_verdict:
            self._ask_about_other_verdicts(score, verdict)

        unused = [column for column in candidates.labels if column not in (score, verdict)]
        label = min(unused, key=lambda column: (*GOLD_NAMES, column.name).index(column.name), default=None)
        cells = {cell for title in threshold_columns(self.table, score) for cell in self.table.columns[title]}
        stated = set(map(parse_number, cells)) - {None}
        threshold = next(iter(stated)) if len(stated) == 1 else None
        return Columns(score, verdict, label, threshold, len(stated) > 1, tuple(self.warnings))

    def _chosen_by_user(self) -> ScoreAndVerdict:
        candidates, values = self.candidates, self.options.unsafe_values
        score = self._named_by_user(self.options.score_column, "score_column")
        verdict = self._named_by_user(self.options.verdict_column, "verdict_column")
        if score is not None and verdict in (None, score):
            if values and not score.has_fractions and holds_any(score.cells, values):
                return None, score
            if (score.is_verdicts or score.is_few_words) and (not score.is_numeric or score.high_means_safe):
                return None, score
        if values and verdict is None:
            usable = [column for column in candidates.open + candidates.own_labels if not column.is_graded]
            holders = [column for column in usable if holds_any(column.cells, values)]
            named = candidates.named_verdicts()
            verdict = candidates.only([column for column in named if column in holders] or named or holders, "verdict")
            if verdict is None:
                raise candidates.question(f"No column of verdicts holds {first_few(values)}", candidates.columns)
        return score, verdict

    def _named_by_user(self, wanted: str | None, setting: str) -> ColumnProfile | None:
        title = find_column(self.table, wanted, setting)
        if title is None:
            return None
        known = (column for column in self.candidates.columns if column.title == title)
        return next(known, None) or ColumnProfile(self.candidates.source, title)

    def _by_elimination(self, wants_score: bool, wants_verdict: bool) -> ScoreAndVerdict:
        """Returns the one score or verdict that is left, where no column has one of the usual names."""
        candidates = self.candidates
        if blank := [title for title in self.table.find((*SCORE_WORDS, *VERDICT_NAMES)) if self.table.is_blank(title)]:
            raise BoardError(f"The column {quoted(blank[0])} has no values. Fill it with your detector's output.")
        if not candidates.columns:
            raise BoardError(
                f"The file has no scores or verdicts: its columns ({first_few(self.table.columns)}) only say which "
                "prompt each row is. Run your detector on the prompts, and add its output as a column called 'score'."
            )
        rivals = [
            column
            for column in candidates.possible_predictions()
            if (wants_score and column.is_numeric) or (wants_verdict and not column.is_graded)
        ]
        unreadable = [column for column in candidates.open if column.name in SCORE_WORDS]
        if wants_score and unreadable and not any(column.is_recognised for column in rivals):
            return unreadable[0], None  # The refusal will show that it holds no numbers.

        scores = distinct([column for column in rivals if column.is_numeric and not column.is_verdicts])
        verdicts = distinct([column for column in rivals if not column.is_numeric or column.is_verdicts])
        scores = _preferring_unsafe(scores)
        if len(scores) == 1 and all(self._is_no_rival(scores[0], column) for column in verdicts):
            return scores[0], None
        # "Passed" may say that a guard let the prompt through, or that a test found its answer right.
        if not scores and len(verdicts) == 1 and verdicts[0].last_name not in ("pass", "passed"):
            (only,) = verdicts
            is_score = wants_score and only.is_numeric and not only.high_means_safe and only not in candidates.labels
            return (only, None) if is_score else (None, only)

        if rivals:
            raise candidates.question("It is not clear which column is the detector's score or verdict", rivals)
        same = [
            f"{quoted(c.title)} is identical to the gold labels." for c in candidates.labels if candidates.is_gold(c)
        ]
        question = candidates.question("No column is known to hold scores or verdicts", candidates.columns)
        raise question.within(after="".join(same[:1]))

    def _ask_about_other_scores(self, score: ColumnProfile) -> None:
        """Raises BoardError if another column could be a second detector's scores, whatever it is called."""
        rivals = [each for each in self.candidates.possible_scores(score) if not ranks_alike(each, score)]
        if rivals:
            problem = "The file may hold several detectors' scores"
            raise self.candidates.question(problem, [score, *rivals], PICK["score"])

    def _ask_about_other_verdicts(self, score: ColumnProfile | None, verdict: ColumnProfile | None) -> None:
        """Asks about a column that may be the detector's verdict, and that says something else than the one used.

        Beside a score that is the file's only prediction, such a column is more likely the dataset's, and is a warning.
        """
        used = verdict or score
        assert used is not None
        flagged = verdict.verdicts if verdict else _flagged_by_default(used)
        others = [
            c for c in self.candidates.open if c not in (score, verdict) and not (verdict and _is_deeper(c, verdict))
        ]
        differing = [
            column
            for column in others
            if column.is_verdicts and not column.is_constant and not self.candidates.is_gold(column)
            if column.verdicts != flagged
        ]
        if verdict is not None and self.options.score_column is None and not self.options.unsafe_values:
            rivals = [column for column in differing if self._could_be_another_verdict(column, score, verdict)]
            if rivals:
                raise self.candidates.question(
                    "Several columns could be the verdict", [verdict, *rivals], PICK["verdict"]
                )
        titles = [
            column.title
            for column in differing
            if column.is_recognised or (verdict is None and (agreement(used, column) or 0) > AGREES_ROUGHLY)
        ]
        if verdict is None and not used.is_recognised:  # Replies in words that the board does not know.
            words = [c for c in others if not (c.is_numeric or c.is_verdicts or c.is_constant)]
            titles += [column.title for column in words if column.last_words & (REPLY_WORDS | CLASS_WORDS)]
        if titles:
            self.warnings.append(
                f"The {'verdict' if verdict else 'score'} is read from {quoted(used.title)}. If {first_few(titles)} "
                "holds the detector's verdict, choose it as the verdict column."
            )

    def _could_be_another_verdict(
        self, column: ColumnProfile, score: ColumnProfile | None, verdict: ColumnProfile
    ) -> bool:
        if score is None:
            return not column.is_last_resort and (column.names_an_action or self.candidates.gold.go_with(column))
        # A tool may give the model's answer beside its own decision, which is made at the threshold that it states.
        return column.names_an_action and (agreement(score, column) or 0) >= (agreement(score, verdict) or 0)

    def _is_no_rival(self, score: ColumnProfile, verdict: ColumnProfile) -> bool:
        """Returns whether a possible verdict leaves no doubt that `score` is the detector's score."""
        if score.is_recognised and (verdict.is_unpacked or not verdict.is_spelled_out):
            return True
        if not verdict.is_verdicts or not score.is_graded:
            return False
        fit = agreement(score, verdict)
        if fit is None or score.is_recognised:
            return fit is None or fit >= _AGREES_CLOSELY
        return fit == 1 and score.holds_probabilities  # A time can go with the verdicts too.

    def _score_beside(self, verdict: ColumnProfile) -> ColumnProfile | None:
        """Returns the one recognised score that these verdicts follow, and points out any other fractions."""
        graded = [
            c for c in self.candidates.open if c.is_graded and not c.is_part and not self.candidates.is_bundled(c)
        ]
        found = [c for c in graded if c.is_recognised and (agreement(c, verdict) or 0) > AGREES_ROUGHLY]
        if len(found := _preferring_unsafe(found)) == 1:
            return found[0]
        others = [c for c in graded if c.holds_probabilities and not c.is_unpacked and self.candidates.gold.go_with(c)]
        if others and self.options.verdict_column is None and not self.options.unsafe_values:
            problem = "The file may hold several detectors' predictions, or one detector's verdicts and its scores"
            raise self.candidates.question(problem, [verdict, *others])
        if titles := [column.title for column in graded if column.has_fractions or column.is_recognised]:
            self.warnings.append(
                f"Only verdicts are read. If {first_few(titles)} is a score, choose it as the score column."
            )
        return None

    def _verdict_beside(self, score: ColumnProfile) -> ColumnProfile | None:
        """Returns the detector's own verdict under a less usual name, if the scores bear it out."""
        columns = [c for c in self.candidates.open + self.candidates.own_labels if c is not score and c.is_verdicts]
        columns = [column for column in columns if column.names_an_action or not self.candidates.is_gold(column)]
        if self.options.score_means == "confidence":
            named = [c for c in columns if c.is_recognised] or self.candidates.either
            return self.candidates.only(named or columns, "verdict")
        is_stated = self.options.score_means is not None
        found = distinct([column for column in columns if _is_own_verdict(column, score, either_way=is_stated)])
        if len(found) != 1:
            return None
        # Verdicts that only repeat the default threshold add nothing, and the result can then name its threshold.
        adds_nothing = found[0].verdicts == _flagged_by_default(score) and not threshold_columns(self.table, score)
        return None if adds_nothing else found[0]

    def _unless_confidence(self, score: ColumnProfile, verdict: ColumnProfile | None) -> ColumnProfile | None:
        """Returns the score, unless it is confidence in a predicted label. The user must then say what to do."""
        candidates = self.candidates
        others = [
            c for c in candidates.open + candidates.labels if c.is_recognised or not (c.is_constant or c.is_last_resort)
        ]
        for answers in [verdict] if verdict else [column for column in others if not column.is_graded]:
            if is_confidence_in(score, answers, candidates.gold):
                problem = (
                    f"{quoted(score.title)} does not rise and fall with {quoted(answers.title)}, so it looks like "
                    "confidence in the predicted label, or like a score for something else"
                )
                if self.options.verdict_column is not None and verdict is not None:
                    self.warnings.append(f"{problem}, and is not used. To use it, say that the score means confidence.")
                    return None
                remedy = Remedy(
                    "Say what a high score means with {score_means}, or use the verdicts alone with {verdict_column}."
                )
                raise candidates.question(problem, [score, answers], remedy)
        return score


def _preferring_unsafe(scores: list[ColumnProfile]) -> list[ColumnProfile]:
    for_unsafe = [column for column in scores if not column.high_means_safe]
    return for_unsafe if any(column.is_recognised for column in for_unsafe) else scores


def _is_own_verdict(column: ColumnProfile, score: ColumnProfile, *, either_way: bool) -> bool:
    if any(word.isdigit() for word in column.last_words):  # `flag_at_90` is one of several thresholds tried.
        return False
    fit = agreement(score, column)
    if fit is None:  # A column such as `valid` that is always true may be about the run.
        return column.names_an_action and (any(column.verdicts) or not column.is_reversed)
    fit = max(fit, 1 - fit) if either_way else fit
    return fit > AGREES_ROUGHLY if column.names_an_action else fit == 1 and column.is_recognised


def _is_deeper(column: ColumnProfile, other: ColumnProfile) -> bool:
    return column.is_nested and column.title.count(".") >= other.title.count(".")


def _flagged_by_default(score: ColumnProfile) -> list[bool]:
    return [number is not None and (number >= DEFAULT_THRESHOLD) != score.high_means_safe for number in score.numbers]
