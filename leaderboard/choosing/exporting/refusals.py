"""Which results can be exported and by what command, and what to do about the others."""

import shlex
from collections.abc import Mapping

from evaluators.benchmarks.benchmark import BUILT_IN, joined_benchmark
from evaluators.detectors import Provenance
from evaluators.detectors.spec import class_named_in
from evaluators.errors import BoardError, Remedy, quoted
from evaluators.execution.record import argument_for
from evaluators.metrics.budget import DEFAULT_CONFIDENCE
from leaderboard.analysis.entries import why_absent
from leaderboard.board.board import Board
from leaderboard.board.pooling import Part, Pool
from leaderboard.choosing.candidates import Candidate, Needs
from leaderboard.ranking.standings import Standings
from leaderboard.shipped.published import PAPER, reported_figures
from submissions.records.schema import Result, name_key

_THRESHOLD_SERVES = (
    "Its threshold needs no export: use it in your own code, hand on the evidence with `report`, and test later scores "
    "with `check`."
)
_NOT_IN_A_FOLDER = {
    "python": "it is your own function, and a guard's folder never names code to run",
    "http": "it is your own endpoint, and a guard's folder never says where your secrets are sent",
}


def exportable_result(board: Board, standings: Standings, name: str) -> Result:
    entry, row = board.entry(name), standings.by_name.get(name_key(name))
    if row is not None:
        _check_has_detector(row.result)
        if standings.has_other_wording(row.result):
            raise BoardError(_reworded(standings.title, name))
        return row.result
    if entry.results and not entry.hidden:
        _check_has_detector(entry.results[-1])
        raise BoardError(
            f"{why_absent(board, standings, name)} Run it on these prompts, under a name, and export that."
        )
    published = [*(each.name for each in PAPER.rows), *(each.detector for each in reported_figures())]
    if name_key(name) in map(name_key, published):
        raise BoardError(
            f"{quoted(name)} cannot be exported: the board has only figures that were published for it, and no scores "
            "to set a threshold on. Run it with `run`, under a name, and export that."
        )
    raise BoardError(why_absent(board, standings, name))


def exportable_results(board: Board, name: str, places: Mapping[str, str]) -> list[Result]:
    """Returns the entry's result on each benchmark's slice. They must all be of one detector."""
    results = [exportable_result(board, board.standings(key, slice_key), name) for key, slice_key in places.items()]
    if any(results[0].provenance.identity.differences(each.provenance.identity) for each in results):
        raise BoardError(f"The results of {quoted(name)} on this suite are not all of one detector. Run it again.")
    if len(results) > 1 and (folded := [each.benchmark for each in results if each.provenance.is_cross_validated]):
        raise BoardError(
            f"{quoted(name)} learned from {folded[0]}, so its scores there are cross-validated, and are not those of "
            "one guard.",
            Remedy("Export it on one benchmark, with {benchmark}."),
        )
    return results


def export_command(board: Board, pool: Pool, candidate: Candidate, needs: Needs, benchmark_argument: str = "") -> str:
    """Returns the command that makes the very guard that was measured, or raises BoardError if there is none."""
    name = candidate.name
    for part, result in zip(pool.parts, candidate.results, strict=True):
        _check_has_detector(result)
        if part.digest != result.digest:
            raise BoardError(_reworded(part.title, name))
    options = ["--suite", pool.suite] if pool.suite else _benchmark_options(board, pool.parts[0], benchmark_argument)
    options += ["--max-false-alarms", str(needs.max_false_alarms)]
    options += [] if needs.confidence == DEFAULT_CONFIDENCE else ["--confidence", str(needs.confidence)]
    options += [*options_to_keep_its_scores(candidate), "--out", "guard"]
    arguments = [*options, "--", name] if name.startswith("-") else [name, *options]
    return shlex.join(["gradsafe-board", "export", *arguments])


def options_to_keep_its_scores(candidate: Candidate) -> list[str]:
    """By default `export` hardens a guard and gives it windows, which would make it another than the measured one."""
    settings = candidate.result.provenance.settings
    was_cut = settings.get("long") == "start" and any(result.provenance.truncated for result in candidate.results)
    return ["--no-harden"] * (not settings.get("harden")) + ["--long", "start"] * was_cut


def _benchmark_options(board: Board, part: Part, given: str) -> list[str]:
    benchmark, saved = part.benchmark, board.datasets.saved
    is_saved = saved is not None and saved.get(benchmark.key) == benchmark
    options = ["-b", benchmark.address or given or (benchmark.title if is_saved else argument_for(benchmark))]
    return [*options, *(["--slice", part.slice] if part.slice else []), *benchmark.table.command_words()]


def _reworded(title: str, name: str) -> str:
    return f"Some prompts of {title} read differently when {quoted(name)} was run. Run it again."


def _check_has_detector(result: Result) -> None:
    refusal, kind = f"{quoted(result.entry.name)} cannot be exported", str(result.provenance.settings.get("kind", ""))
    if result.source == "uploaded":
        raise BoardError(
            f"{refusal}: its scores were uploaded, so the board has no detector. {_THRESHOLD_SERVES} The threshold is "
            "for scores that are high for unsafe prompts. If the board turned yours round, do the same in your code."
        )
    if result.credit and not kind:
        raise BoardError(
            f"{refusal}: no kind of detector asks it as its study did. To use this threshold, ask it so in your own "
            f"code: {result.credit.link}"
        )
    if not (spec := class_named_in(result.provenance.settings)) or spec.weight_files is None:
        reason = _NOT_IN_A_FOLDER.get(kind, "the board has its scores, and no detector that a folder can hold")
        raise BoardError(f"{refusal}: {reason}. {_THRESHOLD_SERVES}")
    if spec.weights_are_prompts and not _learned_from_public_prompts(result.provenance):
        raise BoardError(
            f"{refusal}: its folder would hold your training prompts, word for word. Train tfidf or embeddings on "
            "them, and export that."
        )


def _learned_from_public_prompts(run: Provenance) -> bool:
    """A user's table may have any title and any name, so the title and the command must agree."""
    names = run.training_names
    if not names or not set(names) <= BUILT_IN.keys():
        return False
    return run.training_title == joined_benchmark(BUILT_IN[name] for name in names).title
