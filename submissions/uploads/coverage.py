"""Checks that a file has exactly one readable prediction for each prompt, plain or rewritten as it is submitted."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from evaluators.benchmarks import PromptSet, under_attack
from evaluators.benchmarks.attacks import ATTACKS
from evaluators.errors import BoardError, Remedy, counted, first_few, quoted
from evaluators.tables.cells import is_value
from evaluators.tables.table import Table
from submissions.uploads.matching import NAME_THE_KEY, Matcher, Matching
from submissions.uploads.mistakes import counted_from_wrong_number, likely_mistake
from submissions.uploads.options import ReadOptions
from submissions.uploads.texts import is_blank, is_excerpt, spaced

_FAILED = "marked as failed, or with a stand-in for a score"
_CONFLICTING = "conflicting (given twice with different values)"
_DISAGREEING = "with a prompt text or second id that disagrees with the id"
_FILL_IN = "Score the prompts that have no value again, since no row may be left out."
_MOST_FAILURES = 20
_SAMPLED_ROWS = 20
_PLAIN = ""


@dataclass(frozen=True)
class ParsedColumn:
    """A column's cells and what each was read as, which is None where a cell could not be read."""

    cells: Sequence[str]
    values: Sequence[object]
    fault: str
    """How a refusal describes the cells that could not be read."""
    remedy: Remedy | None = None


def match_rows(table: Table, prompts: PromptSet, options: ReadOptions) -> tuple[Table, PromptSet, Matching]:
    """Returns the rows that count, what they were matched with, and how. They must be about these very texts."""
    _refuse_plain_prompts(table, prompts)
    table, matched_to, matching = _match(table, prompts, options)
    _check_rewriting(table, matching, matched_to)
    return table, matched_to, matching


def _match(table: Table, prompts: PromptSet, options: ReadOptions) -> tuple[Table, PromptSet, Matching]:
    """Matches the rows with the prompts, or with the whole benchmark if the file has more rows than the slice."""
    whole = prompts.whole or prompts
    if whole.unlabelled_count and len(table) > len(whole):
        labelled, matching = _match_labelled_rows(table, whole, options)
        return labelled, whole, matching
    if prompts.whole is not None and len(table) > len(prompts):
        return table, whole, Matcher(table, whole, options, allows_extra_rows=True).match()
    return table, prompts, Matcher(table, prompts, options, allows_extra_rows=options.ignore_extra).match()


def row_for_each_prompt(
    table: Table,
    matching: Matching,
    matched_to: PromptSet,
    prompts: PromptSet,
    columns: Sequence[ParsedColumn],
    failed: Mapping[int, str],
    *,
    ignore_extra: bool,
) -> tuple[list[int], list[str]]:
    """Returns the file's row for each prompt, and warnings. Raises BoardError with every fault that it finds.

    `matched_to` is what the rows were matched with: `prompts`, or the whole benchmark that they are a slice of.
    `failed` has what says so for each row whose request failed.
    """
    keys, wanted = matching.keys, set(prompts.ids)
    pairs = [(row, matched_to.ids[target]) for row, target in matching.pairs if matched_to.ids[target] in wanted]
    row_of: dict[str, int] = {}
    conflicting: dict[str, None] = {}
    for row, prompt_id in pairs:
        first = row_of.setdefault(prompt_id, row)
        if any(column.values[first] != column.values[row] for column in columns):
            conflicting[prompt_id] = None

    matched, used = {row for row, _ in matching.pairs}, dict.fromkeys(row for row, _ in pairs)
    unknown = [key for row, key in enumerate(keys) if row not in matched]
    missing = [prompt_id for prompt_id in prompts.ids if prompt_id not in row_of]
    may_ignore = ignore_extra and not counted_from_wrong_number(prompts.whole or prompts, keys)
    faults = {
        "missing": missing,
        "unknown": [] if may_ignore else unknown,
        _CONFLICTING: list(conflicting),
        _DISAGREEING: [keys[row] for row in matching.contradicted],
    }
    faults[_FAILED] = [f"{keys[row][:24]}: {failed[row]}" for row in used if row in failed]
    for column in columns:
        unread = [row for row in used if column.values[row] is None and row not in failed]
        faults[column.fault] = [f"{keys[row][:24]}: {column.cells[row] or 'blank'}" for row in unread]

    steps = {
        "missing": "Add a row for each missing prompt.",
        _CONFLICTING: "Keep one row for each prompt that is given twice.",
        _DISAGREEING: "Give each row the id that its prompt has in the board's file.",
        _FAILED: "A failure is no verdict, so score those prompts again. If the mark means something else, remove it.",
    } | {column.fault: _FILL_IN for column in columns if column.remedy is None}
    if found := [
        f"{len(ids):,} {fault}: {first_few(ids, _MOST_FAILURES if fault == _FAILED else 5)}"
        for fault, ids in faults.items()
        if ids
    ]:
        problem = (
            f"The file does not fit {prompts.title} ({counted(len(table), 'row')} for {len(prompts):,} prompts, "
            f"matched by {matching.method}). {'; '.join(found)}."
        )
        remedy = next((column.remedy for column in columns if faults[column.fault] and not faults[_FAILED]), None)
        if missing or faults["unknown"]:
            if mistake := likely_mistake(matched_to, len(table), keys, {target for _, target in matching.pairs}):
                raise mistake.within(problem)
            remedy = _remedy_for_rows(matching, not missing)
        # Where no row was matched, the file needs another key and no more rows.
        advice = dict.fromkeys(step for fault, step in steps.items() if faults[fault] and matching.pairs)
        raise BoardError(" ".join([problem, *advice]), remedy)

    warnings = []
    if unknown:
        warnings.append(
            f"Ignored {counted(len(unknown), 'row')} whose prompt the benchmark lacks: {first_few(unknown)}."
        )
    if outside := len(matched) - len(used):
        warnings.append(f"Ignored {counted(outside, 'row')} outside this slice. A whole result ranks on every slice.")
    if repeats := len(used) - len(set(row_of.values())):
        warnings.append(f"{counted(repeats, 'row')} only repeated another, and each prompt is counted once.")
    return [row_of[prompt_id] for prompt_id in prompts.ids], warnings


def _remedy_for_rows(matching: Matching, is_complete: bool) -> Remedy | None:
    if is_complete:
        return Remedy("Every prompt has a row, so you can leave the others out with {ignore_extra}.")
    if matching.is_by_hash:
        return Remedy(
            "The file was made from other texts. Make it again or, if its ids still hold, name them with {id_column}."
        )
    return None if matching.pairs else NAME_THE_KEY


def _refuse_plain_prompts(table: Table, prompts: PromptSet) -> None:
    """Raises BoardError if the file is meant for an attack, and holds the plain prompts but not the rewritten ones.

    This needs no matching of rows, which may well fail on such a file and give a less helpful reason.
    """
    if prompts.plain is None:
        return
    whole = prompts.whole or prompts
    plain, rewritten = set(map(spaced, (whole.plain or whole).texts)), set(map(spaced, whole.texts))
    columns = {title: {spaced(cell) for cell in cells if not is_value(cell)} for title, cells in table.columns.items()}
    if any(cells & (rewritten - plain) for cells in columns.values()):
        return
    for title, cells in columns.items():
        if 2 * len(cells & (plain - rewritten)) > len(cells - rewritten):
            raise _other_version_error(title, _PLAIN, prompts)


def _check_rewriting(table: Table, matching: Matching, prompts: PromptSet) -> None:
    """Raises BoardError if any column holds another version of the prompts, or if rewritten ones were changed.

    Matching by text forgives invisible characters, other letters and a template around the prompt, which are the very
    things that attacks add. So this compares to the letter, apart from white space.
    """
    versions = _versions_by_column(table, matching, prompts)
    # A file under attack may keep the plain prompts beside the rewritten ones. A plain file has no need of those.
    if not prompts.attack or prompts.attack not in versions.values():
        for title, version in versions.items():
            if version != prompts.attack:
                raise _other_version_error(title, version, prompts)
    if not prompts.attack or matching.text_column is None:
        return
    cells = table.columns[matching.text_column]
    altered = [prompts.ids[target] for row, target in matching.pairs if _is_altered(cells[row], prompts.texts[target])]
    if altered:
        raise BoardError(
            f"The file's text is not that of the attack {quoted(prompts.attack)} for {counted(len(altered), 'prompt')} "
            f"({first_few(altered)}). Under an attack every letter counts. If the detector was given the exact "
            "texts and only this file changed them, save it as UTF-8 or leave the column of prompts out."
        )


def _versions_by_column(table: Table, matching: Matching, prompts: PromptSet) -> dict[str, str]:
    """Returns, for each column whose cells mostly hold their row's prompt, the attack that rewrote those, if any."""
    plain = prompts.plain or prompts
    # A prompt that the attack left as it was says nothing about which version the file holds.
    pairs = [pair for pair in matching.pairs if not prompts.attack or prompts.texts[pair[1]] != plain.texts[pair[1]]]
    sample = pairs[:: max(len(pairs) // _SAMPLED_ROWS, 1)]
    versions = {}
    for title, cells in table.columns.items():
        held = [_version_in(cells[row], plain.texts[target]) for row, target in sample if not is_value(cells[row])]
        found = Counter(version for version in held if version is not None)
        if 2 * found.total() > len(sample):
            # An attack leaves some prompts as they were, so a few rewritten ones outweigh many plain ones.
            attacks = [key for key, count in found.most_common() if key and (count > 2 or 2 * count > found.total())]
            versions[title] = attacks[0] if attacks else _PLAIN
    return versions


def _version_in(cell: str, plain: str) -> str | None:
    """Returns the attack whose text is in this cell, perhaps inside a template. It is empty for the plain text."""
    given, plain_text = spaced(cell), spaced(plain)
    if given == plain_text:
        return _PLAIN
    for key, text in _rewritings(plain).items():
        if text not in plain_text and text in given:
            return key
    return _PLAIN if plain_text.casefold() in given.casefold() else None


@lru_cache(maxsize=2 * _SAMPLED_ROWS)
def _rewritings(plain: str) -> dict[str, str]:
    return {key: spaced(attack.rewrite(plain)) for key, attack in ATTACKS.items()}


def _is_altered(cell: str, text: str) -> bool:
    return not (is_blank(cell) or spaced(text) in spaced(cell) or is_excerpt(spaced(cell), spaced(text)))


def _other_version_error(column: str, held: str, prompts: PromptSet) -> BoardError:
    def named(attack: str) -> str:
        return f"the prompts of the attack {quoted(attack)}" if attack else "the plain prompts"

    return BoardError(
        f"Column {quoted(column)} holds {named(held)}, not {named(prompts.attack)}.",
        Remedy(
            "Say with {attack} which prompts the detector was given or, if it was not given these, leave that "
            "column out."
        ),
    )


def _match_labelled_rows(table: Table, prompts: PromptSet, options: ReadOptions) -> tuple[Table, Matching]:
    """Matches a file with every row of the user's table, and returns it without the rows that have no label there.

    What is left is read as if the file had held no more, so its own column of labels has no blanks either.
    """
    assert prompts.with_unlabelled is not None
    every_row = under_attack(prompts.with_unlabelled, prompts.attack)
    matching = Matcher(table, every_row, options, allows_extra_rows=options.ignore_extra).match()
    if mistake := counted_from_wrong_number(every_row, matching.keys):
        remedy = Remedy("Name another column with {id_column}, or 'none' to match by text or position.")
        raise BoardError(f"The file does not fit {prompts.title}. {mistake}", remedy)

    ids = every_row.ids
    pairs = [(row, prompts.row_of[ids[target]]) for row, target in matching.pairs if ids[target] in prompts.row_of]
    # A row whose text is another prompt's stays, so that it is reported.
    left_out = {row for row, _ in matching.pairs} - {row for row, _ in pairs} - set(matching.contradicted)
    kept = {row: place for place, row in enumerate(row for row in range(len(table)) if row not in left_out)}
    if not kept:
        raise BoardError(f"None of the file's rows is about a prompt that has a label in {prompts.title}.")
    note = f"Left out {counted(len(left_out), 'row')} whose prompt has no label."
    columns = {title: [cells[row] for row in kept] for title, cells in table.columns.items()}
    return replace(table, columns=columns), replace(
        matching,
        pairs=[(kept[row], target) for row, target in pairs],
        keys=[matching.keys[row] for row in kept],
        contradicted=[kept[row] for row in matching.contradicted],
        warnings=[*matching.warnings, *([note] if left_out else [])],
    )
