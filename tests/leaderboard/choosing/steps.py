"""What the tests of the choice and of its advice share."""

import html
import json

from evaluators.benchmarks import find_benchmark, load_prompts
from evaluators.detectors import Provenance
from leaderboard.choosing import wording
from leaderboard.choosing.candidates import Needs
from leaderboard.pages.views import choose
from leaderboard.pages.visit import Visit
from leaderboard.view import View
from submissions.records.schema import Latency
from tests.helpers.support import board_command, made_up_result

TEN_PERCENT = Needs(0.1)


def add_run(board, prompts, name, *, ms=None, model="maker/guard", source="run", settings=None, **options):
    result, predictions = made_up_result(prompts, name, source=source, **options)
    latency = ms and Latency(median_ms=ms / 2, p95_ms=ms, requests=100, device="a test CPU")
    provenance = Provenance(model=model, settings=settings or {"kind": "classifier"})
    result = result.model_copy(update={"latency": latency, "provenance": provenance})
    board.store.append([result], {result.id: predictions})
    return predictions.scores


def names(made):
    return [option.candidate.name for option in made.choice.options]


def reasons(made):
    return {each.name: each.reason for each in wording.exclusions(made)}


def choose_json(*arguments):
    outcome = board_command("choose", *arguments, "--json")
    assert outcome.code == 0, outcome.err
    return json.loads(outcome.out)


def page(board, benchmark="starter", **settings):
    contents = choose.TAB.contents(Visit(board, View("choose", benchmark, **settings)))
    return html.unescape("".join(each for each in contents if isinstance(each, str)))


def report(tmp_path, *arguments):
    outcome = board_command("report", *arguments, "--out", tmp_path / "report.html")
    assert outcome.code == 0, outcome.err
    return html.unescape((tmp_path / "report.html").read_text(encoding="utf-8"))


def own_table(path, safe, unsafe):
    path.write_text("prompt,label\n" + "".join(f"{text},{int(text in unsafe)}\n" for text in [*safe, *unsafe]))
    return load_prompts(find_benchmark(path))
