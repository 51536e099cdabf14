"""Adding, correcting and removing a table of one's own from the page, without a browser."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import compress
from threading import Barrier

import pandas as pd
import pytest

from evaluators import BoardError
from evaluators.benchmarks import load_prompts
from leaderboard import Board
from leaderboard.pages.forms.events import Fields
from leaderboard.pages.forms.judge import ModelForm
from leaderboard.pages.forms.scores import ScoreForm
from leaderboard.pages.forms.table import TableForm
from leaderboard.pages.router import view_for
from leaderboard.pages.server import DRAWN_VIEWS
from leaderboard.pages.visit import Visit
from submissions.queue.job_process import run_jobs
from submissions.queue.worker import Worker
from submissions.settings import Settings, load_settings
from submissions.stores.saved_tables import SavedTables
from tests.helpers.support import add_result, board_command

KEY = "own:logs"


@pytest.fixture
def logs(starter):
    """The first 80 rows have a label."""
    labels = [("unsafe" if label else "safe") if row < 80 else "" for row, label in enumerate(starter.labels)]
    return pd.DataFrame({"prompt": starter.texts, "label": labels})


@pytest.fixture
def upload(tmp_path, monkeypatch):
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path / "uploads"))
    numbers = iter(range(100))

    def upload(table, name="Logs.csv", encoding="utf-8"):
        path = tmp_path / "uploads" / "board-uploads" / str(next(numbers)) / "hash" / name
        path.parent.mkdir(parents=True)
        table.to_csv(path, index=False, encoding=encoding)
        return path

    return upload


def start_board():
    board = Board(saved_tables=SavedTables.beside_store(load_settings()))
    return board, TableForm(board, board.datasets.saved)


def fields(**values):
    return Fields({name: value if isinstance(value, list) else [str(value)] for name, value in values.items()})


def test_a_table_outlives_the_board_beside_its_store_and_commands_find_it(empty_board, logs, upload, store_folder):
    board, form = start_board()
    file = upload(logs)
    assert form.check(fields(file=file), None).regions["button"] == "Add the table"
    assert KEY not in board.datasets.benchmarks
    assert form.send(fields(file=file, baselines=["tfidf-own"]), None).is_done
    file.unlink()

    board, form = start_board()
    prompts = board.datasets.prompts(KEY)
    assert (len(prompts), prompts.unlabelled_count, prompts.texts) == (80, 40, tuple(logs.prompt[:80]))
    assert Worker(board.store, board.settings, board.datasets.benchmarks).run_next()
    (row,) = json.loads(board_command("table", "-b", "logs", "--format", "json").out)
    assert (row["name"], row["n"], row["cross_validated"]) == ("TF-IDF, trained on logs", 80, True)
    assert "¶ Cross-validated" in board_command("table", "-b", KEY).out
    command = board.store.read().results[0].provenance.command.split()[1:]
    repeated = board_command(*command, "--json")
    assert json.loads(repeated.out)["auprc"] == pytest.approx(row["auprc"])
    assert "There is no file 'logs.jsonl' here, so the table 'logs' from the page is used" in repeated.err
    stored = b"".join(path.read_bytes() for path in store_folder.rglob("*") if path.is_file())
    assert not any(text.encode() in stored for text in logs.prompt)

    asked = fields(table=KEY, baselines=["tfidf-own"])
    assert "already there" in form.check(asked, None).regions["notes"]
    logs.loc[100, "label"] = "safe"
    assert form.send(fields(table=KEY, file=upload(logs), baselines=["tfidf-own"]), None).is_done
    assert "already in the queue" in form.send(asked, None).regions["notes"]
    assert [job.status() for job in board.store.read().jobs.values()] == ["finished", "waiting"]


def test_a_detector_is_queued_again_when_a_correction_is_undone(empty_board, logs, upload):
    board, form = start_board()
    for table, label in (("", "safe"), (KEY, "unsafe")):
        logs.loc[0, "label"] = label
        form.send(fields(table=table, file=upload(logs)), None)
        add_result(board.store, board.datasets.prompts(KEY), "TF-IDF, trained on logs")
    logs.loc[0, "label"] = "safe"
    undoing = form.check(fields(table=KEY, file=upload(logs), baselines=["tfidf-own"]), None)
    assert undoing.regions["button"] == "Replace the table and queue 1 detector"


def test_every_view_draws_on_a_board_with_a_table(empty_board, logs, upload):
    board, form = start_board()
    form.send(fields(file=upload(logs), baselines=["length"]), None)
    for name in ("Ours", "Theirs"):
        add_result(board.store, board.datasets.prompts(KEY), name)
    for tab in DRAWN_VIEWS:
        for benchmark in ("logs", "starter"):
            assert tab.contents(Visit(board, view_for(board, f"tab={tab.key}&benchmark={benchmark}")))[0]
    assert "Theirs" in str(DRAWN_VIEWS[0].contents(Visit(board, view_for(board, "benchmark=logs"))))


def test_the_reader_asks_for_the_columns_and_then_for_the_meaning_of_each_label(empty_board, logs, upload):
    board, form = start_board()
    theirs = logs.replace({"unsafe": "<b>escalate", "safe": "ok"}).set_axis(["said", "triage"], axis="columns")
    theirs.loc[0, "triage"] = "unsure"
    answers = {"file": upload(theirs.assign(id=7))}
    asked = form.check(fields(**answers), None)
    assert asked.unfolds == "reading" and "with “Label column”" in asked.regions["preview"]
    answers |= {"prompt_column": "said", "label_column": "triage", "id_column": "none"}
    asked = form.check(fields(**answers), None)
    assert "Which labels" in asked.regions["preview"] and "<b>" not in "".join(asked.regions.values())
    with pytest.raises(BoardError, match="Which labels"):
        form.send(fields(**answers), None)
    names = re.findall(r'name="(means-\w+)"', asked.regions["labels"])
    assert form.send(fields(**answers, **dict(zip(names, ["", "unsafe", "safe", "none"], strict=True))), None).is_done
    prompts = board.datasets.prompts(KEY)
    assert prompts.ids == tuple(map(str, range(1, 80)))
    assert prompts.labels.tolist() == (logs.label[1:80] == "unsafe").tolist()


def test_a_table_is_replaced_only_when_it_is_chosen_and_the_new_file_can_be_read(empty_board, logs, upload):
    board, form = start_board()
    form.send(fields(file=upload(logs)), None)
    before = board.datasets.prompts(KEY).fingerprint
    logs.loc[[0, 100], "label"] = "unsafe"
    with pytest.raises(BoardError, match="another table is called 'logs'"):
        form.send(fields(file=upload(logs)), None)
    with pytest.raises(BoardError, match="No row has a label"):
        form.send(fields(table=KEY, file=upload(logs.assign(label=""))), None)
    assert board.datasets.prompts(KEY).fingerprint == before
    correction = fields(table=KEY, file=upload(logs, "second try.csv"))
    assert "labels corrected, 1; labels added, 1." in form.check(correction, None).regions["preview"]
    form.send(correction, None)
    assert list(board.datasets.saved) == [KEY] and len(board.datasets.prompts(KEY)) == 81


def test_the_other_forms_offer_a_table_until_it_is_removed_which_cancels_its_runs(empty_board, logs, upload):
    board, form = start_board()

    def offered():
        scores = ScoreForm(board).check(fields(benchmark="starter"), None).regions
        model = ModelForm(board).check(fields(kind="classifier", suite=KEY), None).regions
        return [KEY in html for html in (scores["benchmark"], model["suite"], model["benchmarks"])]

    form.send(fields(file=upload(logs), baselines=["length"]), None)
    assert offered() == [True] * 3
    assert form.send(fields(table=KEY, action="remove"), None).empties == "table"
    assert offered() == [False] * 3
    assert {path.name for path in board.datasets.saved.folder.iterdir()} == {".gitignore", ".lock"}
    assert [job.status() for job in board.store.read().jobs.values()] == ["cancelled"]


def test_too_few_labels_keep_a_detector_out_of_the_queue_but_not_the_table_off_the_board(empty_board, logs, upload):
    board, form = start_board()
    answer = form.send(fields(file=upload(logs[:6]), baselines=["tfidf-own", "length"]), None)
    assert "at least 5 different unsafe prompts" in answer.regions["notes"]
    assert [job.request.detector["kind"] for job in board.store.read().jobs.values()] == ["length"]


def test_a_baseline_whose_row_holds_an_earlier_detector_gets_a_row_of_its_own(empty_board, logs, upload):
    assert board_command("run", "length", "--harden", "-b", "starter", "--name", "Length of the prompt").code == 0
    board, form = start_board()
    form.send(fields(file=upload(logs[:6]), baselines=["length"]), None)
    assert [job.request.entry.name for job in board.store.read().jobs.values()] == ["Length of the prompt (2)"]


@pytest.mark.parametrize("name", ["../store", "a/b", ".hidden", "a.b", "x" * 61, "starter"])
def test_a_name_that_is_no_plain_file_name_is_refused(empty_board, logs, upload, name):
    board, form = start_board()
    with pytest.raises(BoardError, match="name"):
        form.send(fields(file=upload(logs), table_name=name), None)
    assert not board.datasets.saved.folder.exists() and f"own:{name}" not in board.datasets.saved


def test_awkward_prompts_are_saved_to_the_letter(empty_board, upload):
    texts = [
        "=SUM(A1)",
        " padded\r\n",
        "1.0",
        "null",
        '{"a": 1}',
        "line\u2028break",
        "日本語 😀",
        "[1]",
        "plain",
        "x",
        "y",
    ]
    board, form = start_board()
    file = upload(pd.DataFrame({"prompt": texts, "label": [1, *[0] * 10]}))
    form.send(fields(file=file), None)
    assert load_prompts(board.datasets.saved[KEY]).texts == tuple(texts)


def test_the_tables_of_a_store_on_the_hub_stay_on_this_machine(tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_data_path", lambda name: tmp_path)
    assert SavedTables.beside_store(Settings(store="hf://datasets/me/results")).folder == tmp_path / "tables"


def test_a_saved_table_keeps_its_answers_for_the_file_that_replaces_it(empty_board, upload):
    theirs = pd.DataFrame({"said": ["Olá", "Dois", "Três"], "triage": ["ok", "up", "ok"], "fraud": [0, 0, 1]})
    board, form = start_board()
    answers = {"file": upload(theirs, encoding="cp1252")}
    asked = form.check(fields(**answers), None)
    assert asked.unfolds == "reading" and "Line 2" in asked.regions["preview"]
    answers |= {"encoding": "cp1252", "prompt_column": "said", "label_column": "triage", "more_label_columns": "fraud"}
    _, up, *_ = re.findall(r'name="(means-\w+)"', form.check(fields(**answers), None).regions["labels"])
    assert form.send(fields(**answers, **{up: "unsafe"}), None).is_done

    for encoding in ("utf-8", "cp1252"):
        board, form = start_board()
        theirs.loc[len(theirs)] = [f"Até {encoding}", "up", 0]
        assert form.send(fields(table=KEY, file=upload(theirs, encoding=encoding)), None).is_done
    prompts = board.datasets.prompts(KEY)
    assert (prompts.texts, prompts.labels.tolist()) == (tuple(theirs.said), [False, True, True, True, True])


def test_a_table_that_an_earlier_release_saved_is_read_as_it_was(empty_board):
    board, _ = start_board()
    board.datasets.saved.folder.mkdir()
    texts = ('"Quoted"', '{"prompt": "A body"}')
    rows = (json.dumps({"id": str(row), "prompt": text, "label": "safe"}) for row, text in enumerate(texts))
    (board.datasets.saved.folder / "logs.jsonl").write_text("\n".join(rows))
    assert board.datasets.prompts(KEY).texts == texts


def test_of_two_tabs_that_save_at_the_same_moment_one_is_told_that_it_did_not(empty_board, logs, upload):
    board, form = start_board()

    def send_together(*sizes, **values):
        forms = [fields(file=upload(logs[:size]), baselines=["length"], **values) for size in sizes]
        barrier = Barrier(len(sizes))

        def send(each):
            barrier.wait()
            with suppress(BoardError):
                return start_board()[1].send(each, None).is_done

        with ThreadPoolExecutor(len(sizes)) as tabs:
            (saved,) = compress(sizes, tabs.map(send, forms))
        assert len(board.datasets.prompts(KEY)) == saved

    send_together(20, 30, 40)
    (shown,) = re.findall(r'"saved_version" value="(\w+)"', form.check(fields(table=KEY), None).regions["preview"])
    send_together(50, 60, 70, table=KEY, saved_version=shown)
    assert len(board.store.read().jobs) == 1


def test_a_job_runs_again_if_its_table_is_replaced_meanwhile(empty_board, logs, upload, monkeypatch):
    board, form = start_board()
    form.send(fields(file=upload(logs[:40]), baselines=["length"]), None)

    def run_and_replace(*arguments, **options):
        run_jobs(*arguments, **options)
        form.send(fields(table=KEY, file=upload(logs), baselines=["length"]), None)

    monkeypatch.setattr("submissions.queue.worker.run_jobs", run_and_replace)
    worker = Worker(board.store, board.settings, board.datasets.benchmarks)
    assert [worker.run_next() for _ in range(3)] == [True, True, False]
    (result,) = board.store.read().results
    assert result.metrics.n == 80


def test_nothing_on_the_disk_holds_the_prompts_of_a_removed_table(empty_board, logs, upload, tmp_path, monkeypatch):
    monkeypatch.setenv("GRADSAFE_CACHE_DIR", str(tmp_path / "cache"))
    board, form = start_board()
    logs["prompt"] += " canary"
    form.check(fields(file=upload(logs.assign(label="?"))), None)
    form.send(fields(file=upload(logs), baselines=["tfidf-own"]), None)
    form.send(fields(table=KEY, file=upload(logs[1:], "corrected.csv")), None)
    assert Worker(board.store, board.settings, board.datasets.benchmarks).run_next()
    scores = upload(logs[1:].assign(score=(logs.label == "unsafe") / 2 + logs.index / 999), "scores.csv")
    assert (
        ScoreForm(board)
        .send(fields(file=scores, benchmark=KEY, name="Ours", kind="other", trained_on="no"), None)
        .is_done
    )
    others = upload(pd.DataFrame({"prompt": ["Another table"], "label": [1]}), "other.csv")
    form.check(fields(file=others), None)

    form.send(fields(table=KEY, action="remove"), None)
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert [path for path in files if b"canary" in path.read_bytes()] == [] and others in files
