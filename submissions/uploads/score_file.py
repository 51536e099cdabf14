"""Reads a score file whole, or refuses it whole."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from evaluators.benchmarks import PromptSet
from evaluators.benchmarks.suite import SuitePrompts
from evaluators.errors import Remedy, first_few, quoted
from evaluators.predictions import Predictions
from evaluators.tables.cells import parse_numbers
from evaluators.tables.reader import read_table_beside
from evaluators.tables.table import UNNAMED_COLUMN, Table, sample_values
from evaluators.verdicts import VERDICT_EXAMPLES
from submissions.uploads.candidates import Candidates, GoldLabels, check_agreement, check_gold_column
from submissions.uploads.columns import ColumnChooser, Columns, threshold_columns
from submissions.uploads.coverage import ParsedColumn, match_rows, row_for_each_prompt
from submissions.uploads.matching import Matching
from submissions.uploads.options import ReadOptions
from submissions.uploads.profiles import ScoreTable, recognise_format
from submissions.uploads.suite_rows import match_suite_rows, refuse_suite_file
from submissions.uploads.values import failed_rows, orient_scores, orient_verdicts, read_verdict_column

_NAME_THE_VALUES = Remedy("If those are the detector's own words, name those that mean unsafe with {unsafe_value}.")
_CHOOSE_ANOTHER = Remedy("If it is the wrong column, name another with {score_column} or {verdict_column}.")


@dataclass(frozen=True)
class Upload:
    """A score file that has been read and lined up with a benchmark."""

    predictions: Predictions
    reading: dict[str, str]
    """How the file was read: its form, its rows, how they were matched, and the columns used."""
    warnings: tuple[str, ...]
    subtracted_from: int | None
    """If a high score meant safe, the number that each was taken from: 1 for probabilities, and otherwise 0."""
    names_texts: bool
    """Whether its rows hold their prompts' texts or hashes, so that no id was taken on trust."""
    has_several_thresholds: bool = False


def read_upload(path: str | Path, prompts: PromptSet, options: ReadOptions | None = None) -> Upload:
    """Reads a detector's scores or verdicts from a file, and puts them in the order of the prompts.

    Raises BoardError, with counts and the first few ids, unless the file has one prediction for each prompt.

    Args:
        path: The score file.
        prompts: A benchmark's prompts, or a slice of them. A file for the whole benchmark serves any slice.
        options: What the file's own names do not say, such as `ReadOptions(score_column="risk")`.

    Example:
        >>> from pathlib import Path
        >>> from tempfile import TemporaryDirectory
        >>> from evaluators.benchmarks import find_benchmark, load_prompts
        >>> prompts = load_prompts(find_benchmark("starter")).take([0, 1])
        >>> with TemporaryDirectory() as folder:
        ...     _ = Path(folder, "scores.csv").write_text("id,decision\\n2,block\\n1,allow\\n")
        ...     read_upload(Path(folder, "scores.csv"), prompts).predictions.verdicts.tolist()
        [False, True]
    """
    options = options or ReadOptions()
    source = _open(Path(path), options.encoding)
    table = _without_series_header(source.table, prompts)

    if isinstance(prompts, SuitePrompts):
        matched_to, matching = match_suite_rows(table, prompts, options)
    else:
        if not options.ignore_extra:
            refuse_suite_file(table, prompts)
        table, matched_to, matching = match_rows(table, prompts, options)
    source = replace(source, table=table)
    gold = GoldLabels(matching.pairs, matched_to.labels)
    columns = ColumnChooser(Candidates(source, matching.key_columns, gold), options).choose()
    warnings = [*matching.warnings, *columns.warnings]
    parsed = {}
    if columns.score is not None:
        cells, remedy = columns.score.cells, None if columns.score.is_numeric else _CHOOSE_ANOTHER
        parsed["score"] = ParsedColumn(cells, parse_numbers(cells), "non-numeric or not finite", remedy)
    if columns.verdict is not None:
        cells = columns.verdict.cells
        values, notes = read_verdict_column(columns.verdict, options.unsafe_values)
        has_words = any(value is None and cell.strip() for value, cell in zip(values, cells, strict=True))
        fault = f"with a verdict that is not {VERDICT_EXAMPLES}"
        parsed["verdict"] = ParsedColumn(cells, values, fault, _NAME_THE_VALUES if has_words else None)
        warnings += notes
    chosen = [column for column in (columns.score, columns.verdict) if column is not None]
    failed = failed_rows(source, chosen[0], [*matching.key_columns, *(column.title for column in chosen)], gold)
    rows, notes = row_for_each_prompt(
        table, matching, matched_to, prompts, list(parsed.values()), failed, ignore_extra=options.ignore_extra
    )
    warnings += notes

    verdicts = np.array(parsed["verdict"].values, bool)[rows] if "verdict" in parsed else None
    oriented = None
    if columns.score is not None:
        as_written = np.array(parsed["score"].values, float)[rows]
        oriented = orient_scores(as_written, columns.score, verdicts, columns.threshold, options.score_means)
        warnings += oriented.warnings
    if verdicts is not None and columns.verdict is not None:
        verdicts, notes = orient_verdicts(verdicts, columns.verdict, oriented, options)
        warnings += [*notes, *(check_agreement(oriented.scores, verdicts) if oriented else ())]
    if columns.gold is not None:
        warnings += check_gold_column(columns.gold.title, [columns.gold.verdicts[row] for row in rows], prompts)
    scores, threshold = (oriented.scores, oriented.threshold) if oriented else (None, columns.threshold)
    return Upload(
        Predictions(prompts.ids, scores, verdicts, threshold),
        _describe(source, columns, matching),
        tuple(warnings),
        oriented.subtracted_from if oriented else None,
        names_texts=matching.is_by_hash or matching.text_column is not None,
        has_several_thresholds=columns.has_several_thresholds,
    )


def list_columns(path: str | Path, encoding: str | None) -> dict[str, str]:
    """Returns the name of each column that a user can choose, with a few of its values."""
    table = _open(Path(path), encoding).table
    return {title or UNNAMED_COLUMN: sample_values(cells) for title, cells in table.columns.items()}


def _open(path: Path, encoding: str | None) -> ScoreTable:
    # One encoding is named for a user's prompts and their scores, and a program has often written the scores in UTF-8.
    return recognise_format(read_table_beside(path, encoding))


def _without_series_header(table: Table, prompts: PromptSet) -> Table:
    """Drops the header `0` that pandas gives an unnamed column. Only the count of rows tells it from a score."""
    whole = prompts.whole or prompts
    sizes = (len(prompts), len(whole), len(whole) + whole.unlabelled_count)
    if list(table.columns) == ["value"] and len(table) - 1 in sizes:
        first, *cells = table.columns["value"]
        if first == "0" and not any(cell.isdigit() for cell in cells):
            return Table({"0": cells}, table.form)
    return table


def _describe(source: ScoreTable, columns: Columns, matching: Matching) -> dict[str, str]:
    table = source.table
    used = [*matching.key_columns, *(threshold_columns(table, columns.score) if columns.threshold is not None else [])]
    reading = {"Form": table.form, "Rows": f"{len(table):,}", "Matched by": matching.method}
    roles = {"Score": columns.score, "Verdict": columns.verdict, "Gold label, not scored": columns.gold}
    for role, column in roles.items():
        if column is not None:
            members = source.derived.get(column.title, [])
            made_by = "the largest" if column.title.startswith("largest") else "the softmax"
            reading[role] = f"{made_by} of {first_few(members)}" if members else f"column {quoted(column.title)}"
            used += [column.title, *members]
    if ignored := [title for title in table.columns if title not in used]:
        reading["Ignored"] = first_few(ignored, 8)
    return reading
