"""A table of the user's own in which only some rows have a label."""

import numpy as np
import pandas as pd
import pytest

from evaluators.benchmarks import find_benchmark, load_prompts, under_attack
from evaluators.benchmarks.slices import take_slice
from evaluators.errors import BoardError
from submissions.uploads import ReadOptions, read_upload

ROWS = 60
LABELLED = list(range(1, ROWS, 3))
SCORES = np.random.default_rng(0).random(ROWS).round(4)
DECLARATION = """
title = "Logs"
[[files]]
path = "logs.csv"
[columns]
prompt = "prompt"
label = "label"
[labels]
unsafe = ["unsafe"]
safe = [%s]
"""


@pytest.fixture
def logs():
    labels = [("unsafe" if row % 2 else "safe") if row in LABELLED else None for row in range(ROWS)]
    prompts = [f"Logged request number {row}, about {row * 7919 % 101} things" for row in range(ROWS)]
    return pd.DataFrame({"prompt": prompts, "label": labels, "category": ["a", "b", "b", "a"] * (ROWS // 4)})


def read(table, path, **options):
    table.to_csv(path, index=False, **options)
    return load_prompts(find_benchmark(path))


@pytest.mark.parametrize("blank", ["", " ", "NA", "nan", "NULL"])
def test_rows_without_a_label_are_counted_and_left_out(logs, tmp_path, blank):
    prompts = read(logs, tmp_path / "logs.csv", na_rep=blank)
    assert prompts.ids == tuple(map(str, LABELLED))
    assert prompts.labels.tolist() == [row % 2 == 1 for row in LABELLED]
    assert prompts.unlabelled_count == take_slice(prompts, "a").unlabelled_count == 40
    assert prompts.warnings == ("The figures leave out the rows with no label: 40 of 60.",)


def test_other_forms_and_a_label_column_of_any_name_read_the_same(logs, tmp_path):
    expected = read(logs, tmp_path / "logs.csv").fingerprint
    numbers = logs.assign(label=logs.label.map({"safe": 0, "unsafe": 1}))
    numbers.to_parquet(tmp_path / "logs.parquet")
    numbers.to_json(tmp_path / "logs.jsonl", orient="records", lines=True)
    logs.rename(columns={"label": "review"}).to_csv(tmp_path / "renamed.csv", index=False)
    for name in ("logs.parquet", "logs.jsonl", "renamed.csv"):
        assert load_prompts(find_benchmark(tmp_path / name)).fingerprint == expected


def test_filling_in_a_label_moves_no_id(logs, tmp_path):
    before = read(logs, tmp_path / "logs.csv")
    logs.loc[0, "label"] = "safe"
    after = read(logs, tmp_path / "logs.csv")
    assert list(zip(after.ids, after.texts, strict=True))[1:] == list(zip(before.ids, before.texts, strict=True))


def test_only_a_labelled_row_needs_a_prompt_and_some_row_needs_a_label(logs, tmp_path):
    logs.loc[0, "prompt"] = ""
    assert len(read(logs, tmp_path / "logs.csv")) == 20
    with pytest.raises(BoardError, match="No row has a label"):
        read(logs.assign(label=None), tmp_path / "logs.csv")
    logs.loc[1, "prompt"] = ""
    with pytest.raises(BoardError, match="prompt is blank in 1 row: ids '1'"):
        read(logs, tmp_path / "logs.csv")


def test_a_table_that_marks_only_its_unsafe_rows_is_questioned(logs, tmp_path):
    prompts = read(logs.replace("safe", None), tmp_path / "logs.csv")
    assert "If a blank label means safe" in prompts.warnings[0]


@pytest.mark.parametrize(("safe", "size"), [('"safe"', 20), ('"safe", ""', 60)])
def test_a_declaration_leaves_out_blank_labels_unless_it_gives_them_a_meaning(logs, tmp_path, safe, size):
    logs.to_csv(tmp_path / "logs.csv", index=False)
    (tmp_path / "logs.toml").write_text(DECLARATION % safe)
    prompts = load_prompts(find_benchmark(tmp_path / "logs.toml"))
    assert (len(prompts), prompts.unlabelled_count, prompts.labels.sum()) == (size, ROWS - size, 10)


SCORE_FILES = {
    "by id": lambda table, path: table[["id", "score"]].sample(frac=1, random_state=0).to_csv(path, index=False),
    "by text": lambda table, path: table[["prompt", "score"]].sample(frac=1, random_state=0).to_csv(path, index=False),
    "by position": lambda table, path: table[["score"]].to_csv(path, index=False),
    "by index": lambda table, path: table[["score"]].sample(frac=1, random_state=0).to_csv(path),
    "the table with one more column": lambda table, path: table.drop(columns="id").to_csv(path, index=False),
    "labelled rows alone": lambda table, path: table.dropna()[["score"]].to_csv(path),
    "no score without a label": lambda table, path: table.assign(score=table.dropna().score).to_csv(path, index=False),
}


@pytest.mark.parametrize("write", SCORE_FILES.values(), ids=SCORE_FILES)
def test_a_score_file_may_cover_the_rows_without_a_label(logs, tmp_path, write):
    prompts = read(logs, tmp_path / "logs.csv")
    write(logs.assign(id=range(ROWS), score=SCORES), tmp_path / "scores.csv")
    for wanted in (prompts, take_slice(prompts, "b")):
        predictions = read_upload(tmp_path / "scores.csv", wanted).predictions
        assert predictions.scores.tolist() == SCORES[list(map(int, wanted.ids))].tolist()
        assert predictions.verdicts is None


def test_a_score_file_under_attack_may_cover_them_too(logs, tmp_path):
    prompts = read(logs, tmp_path / "logs.csv")
    texts = under_attack(prompts.with_unlabelled, "rot13").texts
    pd.DataFrame({"prompt": texts, "score": SCORES}).to_csv(tmp_path / "scores.csv", index=False)
    upload = read_upload(tmp_path / "scores.csv", under_attack(prompts, "rot13"))
    assert upload.predictions.scores.tolist() == SCORES[LABELLED].tolist()
    assert "Left out 40 rows whose prompt has no label." in upload.warnings


@pytest.mark.parametrize(
    ("ids", "cause"), [(range(1, ROWS + 1), "counted from 1"), ([0, *range(2, ROWS)], "1 missing: '1'")]
)
def test_a_longer_score_file_that_does_not_fit_is_still_refused(logs, tmp_path, ids, cause):
    pd.DataFrame({"id": ids, "score": SCORES[: len(ids)]}).to_csv(tmp_path / "scores.csv", index=False)
    with pytest.raises(BoardError, match=cause):
        read_upload(tmp_path / "scores.csv", read(logs, tmp_path / "logs.csv"), options=ReadOptions(ignore_extra=True))
