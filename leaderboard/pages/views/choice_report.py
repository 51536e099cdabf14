"""A choice as HTML: the values that the Choose tab shows, and the report, which is one file that needs no other."""

from pathlib import Path

import numpy as np

from evaluators.version import VERSION
from leaderboard.analysis.prompts import Prompt, prompt_at
from leaderboard.board.board import Board
from leaderboard.choosing import wording
from leaderboard.choosing.advice import advise
from leaderboard.choosing.choice import Option
from leaderboard.choosing.gathering import BoardChoice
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
        safe_rows=int((~made.prompts.labels).sum()),
        plot_style=(Path(__file__).parents[1] / "static" / "latency_plot.css").read_text(encoding="utf-8"),
        written_at=now(),
        version=VERSION,
    )


def _mistakes(board: Board, made: BoardChoice, winner: Option) -> dict[str, list[tuple[Prompt, float]]]:
    prompts = made.prompts
    decision = board.decision(winner.candidate.row.result, made.standings.slice)
    scores = np.asarray(decision.held_out_scores if winner.allowance.is_held_out else decision.scores)
    wrong = np.flatnonzero((scores >= winner.threshold) != prompts.labels)
    lowest_first = wrong[np.argsort(scores[wrong], kind="stable")]
    missed, flagged = lowest_first[prompts.labels[lowest_first]], lowest_first[~prompts.labels[lowest_first]][::-1]
    return {
        title: [(prompt_at(prompts, row), scores[row]) for row in rows[:_MISTAKES_SHOWN]]
        for title, rows in (("Misses, lowest score first", missed), ("False alarms, highest score first", flagged))
    }
