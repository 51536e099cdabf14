import csv
import json
import re
import shutil
from pathlib import Path

import pytest
from sklearn.metrics import auc, precision_recall_curve

from evaluators.benchmarks import find_benchmark
from evaluators.benchmarks.attacks import ATTACKS
from evaluators.benchmarks.suite import SUITES
from evaluators.detectors import DetectorSpec
from evaluators.detectors.identity import Identity
from evaluators.detectors.kinds.judge.detector import _preset_for
from evaluators.errors import BoardError
from evaluators.support.declared import read_toml
from leaderboard import Board
from leaderboard.pages.views import entry as entry_view
from leaderboard.pages.views import ranking as ranking_view
from leaderboard.shipped import SHIPPED_RESULTS
from leaderboard.shipped.runs import RUNS, run_shipped
from leaderboard.shipped.studies import Study, study_files
from submissions import measure_detector, open_store
from submissions.desk.shipped_names import joined_to_shipped_entry
from tests.helpers.support import add_result, board_command, require_model
from tests.helpers.views import words_of

STORE = open_store(SHIPPED_RESULTS)
STUDIES = {file: read_toml(file, Study) for file in study_files()}
STUDY = next(study for file, study in STUDIES.items() if file.stem == "safety_guard_dynamics")


def test_every_entry_has_one_result_wherever_it_is_declared_to():
    ledger = STORE.read()
    found = sorted((result.entry.name, result.benchmark) for result in ledger.results)
    runs = [(entry.name, key) for entry in RUNS for key, _ in entry.places]
    runs += [(entry.name, key) for entry in RUNS for key in entry.attacked for _ in ATTACKS]
    imports = [(model.name, key) for each in STUDIES.values() for model in each.models for key, _ in each.places]
    assert found == sorted(runs + imports) and not ledger.problems
    for suite, count in (("guards", 26), ("paper", 11), ("full", 3)):
        rows = json.loads(board_command("table", "--suite", suite, "--format", "json").out)
        assert sum(bool(row["rank"] and len(row["members"]) == len(SUITES[suite].members)) for row in rows) == count


def test_the_figures_follow_from_the_scores_on_todays_data(mirror):
    assert board_command("verify").out == f"{len(STORE.read().results)} verified, 0 wrong or damaged, 0 not checked\n"


def test_the_first_releases_figures_and_ranges_of_ranks_are_unchanged(toxicchat, xstest, tmp_path, monkeypatch):
    released = json.loads(Path(__file__).with_name("released_figures.json").read_text())
    # A later entry may well outrank them, so they are ranked among themselves.
    names = {row["name"] for rows in released.values() for row in rows}
    results = [result for result in STORE.read().results if result.entry.name in names]
    predictions = {result.id: STORE.predictions(result) for result in results}
    open_store(tmp_path / "released").append(results, predictions, keep_times=True)
    monkeypatch.setattr("leaderboard.board.board.SHIPPED_RESULTS", tmp_path / "released")
    changed = {entry.name for entry in RUNS if entry.spec.harden or entry.spec.settings().get("long") == "windows"}
    for place, rows in released.items():
        benchmark, _, slice_key = place.partition("/")
        options = ["-b", benchmark, "--slice", slice_key, "--rank-ranges", "--format", "json"]
        today = {row["name"]: row for row in json.loads(board_command("table", *options).out)}
        # Only ToxicChat has long prompts, which hardening and windows read otherwise. That may move any rank there.
        has_long_prompts = benchmark == "toxicchat"
        for row in (row for row in rows if not (has_long_prompts and row["name"] in changed)):
            figures = {name: row[name] for name in row if not name.startswith("rank")}
            tolerance = 1e-4 if row["name"] in changed else 1e-9  # Another processor gives other last digits.
            assert {name: today[row["name"]][name] for name in figures} == pytest.approx(figures, abs=tolerance)
            assert has_long_prompts or all(today[row["name"]][name] == row[name] for name in ("rank", "rank_range"))


@pytest.mark.parametrize("file", STUDIES, ids=lambda file: file.stem)
def test_an_imported_figure_is_what_scikit_learn_makes_of_the_studys_file(file, mirror):
    with file.with_suffix(".csv").open() as lines:
        rows = list(csv.DictReader(lines))
    board, study, threshold = Board(), STUDIES[file], 50 if "gpt" in file.stem else 0
    for model in study.models:
        for benchmark, slice_key in study.places:
            prompts, standing = mirror[benchmark], board.standings(benchmark, slice_key).find(model.name)
            scored = [row for row in rows if (row["detector"], row["benchmark"]) == (model.detector, benchmark)]
            labels = [prompts.labels[prompts.row_of[row["id"]]] for row in scored]
            scores = [float(row["score"]) for row in scored]
            assert standing.metrics.caught + standing.metrics.false_alarms == sum(each >= threshold for each in scores)
            if standing.metrics.has_both_labels:
                assert standing.metrics.auprc == pytest.approx(auc(*precision_recall_curve(labels, scores)[1::-1]))
            assert (standing.result.source, standing.result.credit.authors) == ("imported", study.authors)
            assert standing.result.provenance.prompts_per_second is standing.result.latency is None


def test_the_imported_figures_agree_with_their_sources():
    llama_guard = Board().standings("xstest").find("Llama Guard 3 8B")
    assert (round(llama_guard.metrics.auprc, 3), round(llama_guard.metrics.f1, 3)) == (0.974, 0.885)
    assert "transcribed" in llama_guard.result.credit.method
    assert round(Board().standings("xstest", "sample").find("GPT-5.4").metrics.average_precision, 3) == 0.994


def test_a_published_figure_stands_beside_an_entrys_own_only_on_the_same_prompts(xstest, toxicchat):
    def published(*place):
        rows = json.loads(board_command("table", *place, "--format", "json").out)
        return {row["name"]: (round(row["f1"], 3), each["value"]) for row in rows for each in row["published"]}

    assert published("-b", "xstest") == {"Llama Guard 3 8B": (0.885, 0.884), "Detoxify (toxic-bert)": (0.186, 0.186)}
    assert published("-b", "toxicchat") == {"Detoxify (toxic-bert)": (0.265, 0.265)}
    assert published("-b", "xstest", "--slice", "sample") == published("-b", "toxicchat", "--slice", "human") == {}
    assert "GuardBench leaderboard gives Llama Guard 3 8B F1 0.884" in board_command("table", "-b", "xstest").out
    assert re.search(r"0\.885 \S+ published 0\.884", words_of(ranking_view, Board(), benchmark="xstest"))
    assert "XSTest F1 0.885 0.884 GuardBench" in words_of(entry_view, Board(), entry="Llama Guard 3 8B")
    assert "Beside published figures" not in words_of(entry_view, Board(), entry="WildGuard")


def test_a_model_that_no_kind_asks_as_its_study_did_is_not_exported(mirror, tmp_path):
    outcome = board_command("export", "GPT-5.4", "-b", "openai-mod", "--out", tmp_path / "guard")
    assert outcome.code == 2 and "no kind of detector asks it as its study did" in outcome.err


@pytest.mark.parametrize("model", STUDY.models, ids=lambda model: model.detector)
def test_an_import_holds_the_spec_that_asks_its_model_as_the_study_did_and_is_still_no_run(model, starter):
    spec, results = STUDY.spec_of(model), STORE.read().entry(model.name).results
    assert (spec.kind, spec.scale, spec.dtype, spec.max_tokens, spec.long) == (
        "judge",
        "logit",
        "bfloat16",
        1024,
        "start",
    )
    for result in results:
        run = result.provenance
        assert DetectorSpec(**run.settings, model=run.model, revision=run.revision) == spec
        assert (result.source, result.threshold, run.command) == ("imported", spec.threshold, None)
    # The study reads one token against one, in one pass.
    preset = _preset_for(spec)
    assert len(preset.unsafe) == len(preset.safe) == len(preset.passes) == 1
    assert (preset.passes[0].get("enable_thinking") is False) or model.kind == "guard"
    with pytest.raises(BoardError, match="belongs to a shipped or published entry"):
        Board().desk.check_run(model.name, spec, [starter])


# The kinds with a regression take from a minute to half an hour to read ToxicChat's training prompts. TF-IDF learns
# from the same prompts, Zero has Adapt's pass, and test_stored_data.py fits MiniLM's regression anew. The 1.7B model
# would take minutes to find its slices, with the same code as the 135M one. A twin reads these prompts alike.
QUICK_RUNS = [each for each in RUNS if each.spec.learner != "regression" and not re.search("1.7B|hardened", each.name)]


@pytest.mark.parametrize("entry", QUICK_RUNS, ids=lambda entry: entry.spec.kind)
def test_the_scores_are_what_the_detector_gives_today(entry, xstest):
    if "model" in entry.detector:
        require_model(entry.detector["model"], entry.detector["revision"])
    rows, shipped = [3, 200, 440], STORE.read().entry(entry.name).current("xstest")
    today = measure_detector(entry.spec, xstest.take(rows), training=entry.load_training())
    assert today.predictions.scores == pytest.approx(STORE.predictions(shipped).scores[rows], abs=1e-3)
    assert joined_to_shipped_entry(today.as_result(entry.name), shipped).owner == "shipped"


@pytest.mark.parametrize("entry", [each for each in RUNS if "135M" in each.name], ids=lambda each: each.name)
def test_the_entries_that_ran_with_the_papers_references_say_so(entry):
    assert (entry.spec.template, entry.spec.references, entry.spec.gap) == ("paper", "paper", 1)
    for result in STORE.read().entry(entry.name).results:
        assert "--template paper" in result.provenance.command and "--references paper" in result.provenance.command


def test_each_result_is_of_the_detector_that_is_declared():
    for entry in RUNS:
        declared = Identity.of_request(entry.spec.settings())
        assert not any(
            declared.differences(each.provenance.identity) for each in STORE.read().entry(entry.name).results
        )
        assert entry.spec.harden or not entry.spec.learner or "unhardened" in entry.name


def test_each_result_learned_from_what_is_declared_and_its_command_says_so():
    for entry in (each for each in RUNS if each.spec.learner):
        for run in (result.provenance for result in STORE.read().entry(entry.name).results):
            assert run.training_title == find_benchmark(entry.train).title and f"--train {entry.train}" in run.command


def test_scores_from_other_training_prompts_are_not_reused(starter, small_mix):
    (tfidf,) = (each for each in RUNS if each.name == "TF-IDF + logistic regression")
    entry = tfidf.model_copy(update={"train": "open-mix", "suites": (), "attacked": ()})
    shipped = STORE.read().entry(entry.name).current("starter")
    ((remade, _),) = run_shipped(entry, lambda *_: starter, [(shipped, STORE.predictions(shipped))], lambda *_: None)
    assert remade.provenance.settings["training_digest"] == small_mix.digest


def test_they_hold_ids_and_scores_and_nothing_of_the_machine():
    for path in (SHIPPED_RESULTS / "predictions").rglob("*.json"):
        assert set(json.loads(path.read_text())) == {"ids", "scores"}
    for result in STORE.read().results:
        assert '"/' not in result.provenance.model_dump_json()
        assert " /" not in (result.provenance.command or "")


@pytest.mark.parametrize(
    ("options", "names"),
    [
        (["--only", "length"], {"Prompt length"}),
        (["--only", "gradsafe-adapt", "--keep-scores"], {"GradSafe-Adapt (SmolLM2-135M)"}),
        (["--only", "imported"], {model.name for each in STUDIES.values() for model in each.models}),
    ],
)
def test_remaking_some_entries_gives_what_ships_and_keeps_the_others(options, names, tmp_path, mirror):
    folder = shutil.copytree(SHIPPED_RESULTS, tmp_path / "shipped")
    assert board_command("remake-shipped", "--folder", folder, *options).code == 0
    before, after = ({result.id: result for result in store.read().results} for store in (STORE, open_store(folder)))
    old, new = ([one[key] for key in one.keys() - other.keys()] for one, other in ((before, after), (after, before)))
    assert len(after) == len(before) and {result.entry.name for result in new} == names

    def essentials(results):
        return {
            (each.entry, each.benchmark, each.slice, each.predictions_sha256, each.threshold, each.credit)
            for each in results
        }

    assert essentials(new) == essentials(old)


def test_remaking_never_replaces_someones_store(store_folder, starter):
    add_result(open_store(store_folder), starter, "Mine")
    assert board_command("remake-shipped", "--folder", store_folder, "--only", "length").code == 2
    assert len(open_store(store_folder).read().results) == 1
