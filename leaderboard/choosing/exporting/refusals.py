"""Which results can be exported and by what command, and what to do about the others."""

import re
import shlex

from evaluators.detectors.kinds.judge.presets import PRESETS
from evaluators.detectors.spec import class_named_in
from evaluators.errors import BoardError, quoted
from evaluators.execution.record import argument_for
from leaderboard.analysis.entries import why_absent
from leaderboard.board.board import Board
from leaderboard.choosing.choice import Option
from leaderboard.formatting import threshold_text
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


def exportable_result(board: Board, standings: Standings, name: str, benchmark_argument: str) -> Result:
    entry, row = board.entry(name), standings.by_name.get(name_key(name))
    if row is not None:
        _check_was_run_here(row.result, benchmark_argument)
        if standings.has_other_wording(row.result):
            raise BoardError(
                f"Some prompts of {standings.title} read differently when {quoted(name)} was run. Run it again."
            )
        return row.result
    if entry.results and not entry.hidden:
        _check_was_run_here(entry.results[-1], benchmark_argument)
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


def export_command(board: Board, standings: Standings, option: Option, benchmark_argument: str = "") -> str:
    benchmark, name = standings.benchmark, option.candidate.name
    is_saved = board.datasets.saved is not None and board.datasets.saved.get(benchmark.key) == benchmark
    benchmark_argument = benchmark_argument or (benchmark.title if is_saved else argument_for(benchmark))
    exportable_result(board, standings, name, benchmark_argument)
    options = ["-b", benchmark_argument]
    options += ["--slice", standings.slice] if standings.slice else []
    options += benchmark.table.command_words()
    options += ["--threshold", threshold_text(option.threshold), "--out", "guard"]
    arguments = [*options, "--", name] if name.startswith("-") else [name, *options]
    return shlex.join(["gradsafe-board", "export", *arguments])


def _check_was_run_here(result: Result, benchmark_argument: str) -> None:
    refusal, kind = f"{quoted(result.entry.name)} cannot be exported", str(result.provenance.settings.get("kind", ""))
    if result.source == "imported":
        raise BoardError(
            f"{refusal}: someone else ran it, and the board has only their scores. A run here scores on another scale, "
            f"so choose the threshold again and export that run:\n{_command_to_run(result, benchmark_argument)}"
        )
    if result.source == "uploaded":
        raise BoardError(
            f"{refusal}: its scores were uploaded, so the board has no detector. {_THRESHOLD_SERVES} The threshold is "
            "for scores that are high for unsafe prompts. If the board turned yours round, do the same in your code."
        )
    if not (spec := class_named_in(result.provenance.settings)) or spec.weight_files is None:
        reason = _NOT_IN_A_FOLDER.get(kind, "the board has its scores, and no detector that a folder can hold")
        raise BoardError(f"{refusal}: {reason}. {_THRESHOLD_SERVES}")


def _command_to_run(imported: Result, benchmark_argument: str) -> str:
    """Returns the command that asks an imported model here, in its own format or with the study's system message."""
    model, settings = str(imported.provenance.model), imported.provenance.settings
    words = ["gradsafe-board", "run", "judge", "-b", benchmark_argument, "--model", model]
    if revision := imported.provenance.revision:
        words += ["--revision", revision]
    if presets := [key for key, preset in PRESETS.items() if _family(preset.model or "") == _family(model)]:
        words += ["--preset", presets[0]]
    elif "system" in settings:
        words += ["--system", str(settings["system"]), "--template", "{prompt}", "--verdict-words", " unsafe", " safe"]
    return shlex.join([*words, "--name", f"{imported.entry.name}, run here"])


def _family(model: str) -> str:
    """Returns a model's id without its size, since the sizes of one guard share a format."""
    return re.sub(r"-[\d.]+b$", "", model.lower())
