"""A choice as HTML: the values that the Choose tab shows, and the report, which is one file that needs no other."""

from pathlib import Path

import numpy as np

from evaluators.version import VERSION
from leaderboard.analysis.prompts import Prompt, prompt_at
from leaderboard.board.board import Board
from leaderboard.choosing import wording
from leaderboard.choosing.advice import advise
from leaderboard.choosing.choice import Option
from leaderboard.choosing.gathering import BoardChoice, prompts_of
from leaderboard.figures.recall_and_latency import recall_against_latency
from leaderboard.pages.rendering import render
from submissions.records.schema import now

_MISTAKES_SHOWN = 20


def choice_values(board: Board, made: BoardChoice, benchmark_argument: str = "") -> dict[str, object]:
    """Returns what the parts in `templates/choice_parts.html` are drawn from."""
    advice, plot = advise(board, made, benchmark_argument), recall_against_latency(made.choice)
    return {"made": made, "choice": made.choice, "advice": advice, "plot": plot, "wording": wording}


def report_html(board: Board, made: BoardChoice, benchmark_argument: str = "", *, with_prompts: bool = False) -> str:
    """Returns the report. Only `with_prompts` puts any prompt in it: the winner's worst misses and false alarms."""
    winner = made.choice.winner
    return render(
        "report",
        **choice_values(board, made, benchmark_argument),
        mistakes=_mistakes(board, made, winner) if winner and with_prompts else {},
        safe_rows=int((~made.pool.labels).sum()),
        unlabelled=0 if made.pool.suite else prompts_of(board, made.pool)[0].unlabelled_count,
        plot_style=(Path(__file__).parents[1] / "static" / "latency_plot.css").read_text(encoding="utf-8"),
        written_at=now(),
        version=VERSION,
    )


def _mistakes(board: Board, made: BoardChoice, winner: Option) -> dict[str, list[tuple[Prompt, float]]]:
    missed: list[tuple[Prompt, float]] = []
    flagged: list[tuple[Prompt, float]] = []
    pool, candidate = made.pool, winner.candidate
    all_scores = (
        np.asarray(board.decision(candidate.result, pool.parts[0].slice).held_out_scores)
        if winner.allowance.is_held_out
        else winner.scores.in_order(pool.labels)
    )
    for prompts, (part, rows) in zip(prompts_of(board, pool), pool.masks(), strict=True):
        scores, is_unsafe = all_scores[rows], part.labels.is_unsafe
        for row in np.flatnonzero((scores >= winner.threshold) != is_unsafe).tolist():
            prompt = prompt_at(prompts, prompts.row_of[part.labels.ids[row]])
            (missed if is_unsafe[row] else flagged).append((prompt, scores[row]))
    return {
        "Misses, lowest score first": sorted(missed, key=lambda each: each[1])[:_MISTAKES_SHOWN],
        "False alarms, highest score first": sorted(flagged, key=lambda each: -each[1])[:_MISTAKES_SHOWN],
    }
