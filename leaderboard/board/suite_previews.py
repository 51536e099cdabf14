"""Scores one upload on all the members of a suite. It is read, and judged as inverted or not, as a whole."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any

from evaluators.benchmarks import PromptSet
from evaluators.benchmarks.suite import SuitePrompts
from evaluators.errors import BoardError, Remedy
from evaluators.metrics.bootstrap import percentile_interval
from evaluators.metrics.confusion import Confusion, Interval
from evaluators.metrics.decision import decide
from evaluators.predictions import Predictions
from leaderboard.board.board import Board
from leaderboard.board.pooling import recall_within_budget
from leaderboard.board.previews import Preview, preview_upload
from leaderboard.board.ranks import suite_standings
from leaderboard.formatting import figure, interval, percent, threshold_text
from leaderboard.ranking.standings import overall_resamples, place_in_suite
from submissions.desk.kept_details import kept_details
from submissions.records.figures import decode_resamples, encode_resamples, flat_figures
from submissions.records.schema import EntryDetails
from submissions.scoring.evaluation import Evaluation, evaluate
from submissions.uploads import ReadOptions


@dataclass(frozen=True)
class SuitePreview(Preview):
    """Its own evaluation pools all the suite's prompts."""

    members: tuple[Preview, ...]

    @classmethod
    def of(cls, pooled: Preview, prompts: SuitePrompts, threshold: float | None) -> "SuitePreview":
        pairs = zip(prompts.members, _by_member(pooled.evaluation, prompts, threshold), strict=True)
        members = (
            Preview(replace(pooled.upload, predictions=own, warnings=()), evaluate(member, own, threshold))
            for member, own in pairs
        )
        return cls(pooled.upload, pooled.evaluation, tuple(members))

    @property
    def parts(self) -> tuple[Preview, ...]:
        return self.members

    @property
    def suite(self) -> str:
        return self.evaluation.prompts.benchmark.key

    @property
    def warnings(self) -> tuple[str, ...]:
        """A warning that is not about every member names those that it is about."""
        # One warning about the threshold is enough, and a sound guard may flag most of a member that is all safe.
        about_threshold = list(filter(None, (each.evaluation.threshold_warning for each in self.members)))
        one_label = [each for each in self.members if not each.evaluation.metrics.has_both_labels]
        unsaid = {*about_threshold[1:], *(each.inversion for each in one_label)} - {*about_threshold[:1]}
        titles = defaultdict(list)
        for member in self.members:
            for warning in member.warnings:
                titles[warning].append(member.evaluation.prompts.title)
        of_members = (
            warning if len(where) == len(self.members) else f"{', '.join(where)}: {warning}"
            for warning, where in titles.items()
            if warning not in unsaid
        )
        return tuple(dict.fromkeys(filter(None, [*self.upload.warnings, self.inversion, *of_members])))

    @cached_property
    def overall(self) -> tuple[float, Interval] | None:
        """The figure that ranks and its interval, as the suite's table will have them. Verdicts alone have none."""
        averaged = [each.evaluation for each in self.members if each.evaluation.metrics.has_both_labels]
        values = [value for each in averaged if (value := each.metrics.ranked_value) is not None]
        if len(values) < len(averaged):
            return None
        draws = [decode_resamples(encode_resamples(each.prompts, each.decision)) for each in averaged]
        return fmean(values), percentile_interval(overall_resamples([each for each in draws if each is not None]))

    def figures(self) -> dict[str, Any]:
        """Returns the figures under the names that a suite's table gives them."""
        counts = Confusion.total([each.evaluation.metrics for each in self.members])
        labels, scores = self.evaluation.prompts.labels, self.evaluation.decision.scores
        overall, overall_ci = self.overall or (None, None)
        return {
            "suite": self.suite,
            "overall": overall,
            "overall_ci": overall_ci,
            "recall": counts.recall,
            "false_positive_rate": counts.false_positive_rate,
            "recall_at_5pct_fpr": None if scores is None else recall_within_budget(labels, scores),
            "members": {
                each.prompts.benchmark.key: {"slice": each.prompts.slice or None}
                | flat_figures(each.metrics, each.decision.threshold)
                for each in (member.evaluation for member in self.members)
            },
        }

    def headline(self) -> list[tuple[str, str, str]]:
        """Returns the title, the value and any interval of each figure on the whole suite."""
        figures = self.figures()
        thresholds = dict.fromkeys(threshold_text(each.evaluation.decision.threshold) for each in self.members)
        return [
            ("Mean AUPRC", figure(figures["overall"]), interval(figures["overall_ci"])),
            ("Caught", percent(figures["recall"]), ""),
            ("Wrongly flagged", percent(figures["false_positive_rate"]), ""),
            ("Caught at 5% false alarms", percent(figures["recall_at_5pct_fpr"]), ""),
            ("Threshold", ", ".join(thresholds), ""),
        ]

    def member_lines(self) -> list[tuple[str, str, str, str]]:
        """Returns each member's title, its AUPRC, the share caught and the share wrongly flagged."""
        return [
            (
                each.prompts.title,
                figure(each.metrics.ranked_value),
                percent(each.metrics.recall if each.metrics.positives else None),
                percent(each.metrics.false_positive_rate if each.metrics.negatives else None),
            )
            for each in (member.evaluation for member in self.members)
        ]

    def place(self, board: Board, name: str = "", *, stored: bool = False) -> str:
        prompts = self.evaluation.prompts
        if prompts.attack:
            return self.members[0].place(board, name)
        if self.overall is None:
            return f"With verdicts only it has no rank on {prompts.title}. It is listed below the ranked entries."
        place, among = place_in_suite(self.overall[0], suite_standings(board, self.suite), name)
        return f"It {'takes' if stored else 'would take'} rank {place} of {among} on {prompts.title}."

    def under_name(self, board: Board, name: str) -> "SuitePreview":
        members = tuple(member.under_name(board, name) for member in self.members)
        if not self.evaluation.prompts.attack and len({each.evaluation.decision.threshold for each in members}) > 1:
            raise BoardError(
                "This would replace results that have a threshold of their own, and one file has one threshold.",
                Remedy("Give it with {threshold}."),
            )
        return replace(self, members=members)

    def check_details(self, board: Board, entry: EntryDetails, cleared: Sequence[str]) -> None:
        if entry.trained_on == "yes":
            raise BoardError(
                "That it was trained on the benchmark would mark every member of the suite. Nothing was stored.",
                Remedy("Leave {trained_on} as it was, and name each one with {trained_on_benchmark}."),
            )
        if entry.trained_on != "no":
            return
        blank, earlier = EntryDetails(name=entry.name), board.store.recent().entry(entry.name)
        admitted = [
            benchmark.title
            for benchmark in (each.evaluation.prompts.benchmark for each in self.members)
            if kept_details(blank, earlier, benchmark.key, cleared).get("trained_on") == "yes"
        ]
        if admitted:
            raise BoardError(
                f"The entry has said that it was trained on {', '.join(admitted)}. Nothing was stored.",
                Remedy("Leave {trained_on} as it was or, if that was a mistake, clear the earlier answer."),
            )


def preview_of(
    file: str | Path, prompts: PromptSet, threshold: float | None = None, options: ReadOptions | None = None
) -> Preview:
    """Does what `preview_upload` does, on a benchmark's prompts or on a suite's."""
    preview = preview_upload(file, prompts, threshold, options)
    return SuitePreview.of(preview, prompts, threshold) if isinstance(prompts, SuitePrompts) else preview


def _by_member(pooled: Evaluation, prompts: SuitePrompts, threshold: float | None) -> Iterator[Predictions]:
    start, given = 0, pooled.predictions
    for member in prompts.members:
        rows = slice(start, start := start + len(member))
        scores = None if given.scores is None else given.scores[rows]
        verdicts = None if given.verdicts is None else given.verdicts[rows]
        own, flagged = Predictions(member.ids, scores, verdicts, given.threshold), pooled.decision.flagged[rows]
        # Scores that happen to have two values on one member would be taken for verdicts there.
        alone = decide(own, threshold)
        if alone.threshold != pooled.decision.threshold or (alone.flagged != flagged).any():
            own = replace(own, verdicts=flagged, threshold=pooled.decision.threshold)
        yield own
