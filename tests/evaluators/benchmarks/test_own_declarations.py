"""A user's TOML declaration, and the strict reading of the files that it names."""

import gzip
import json

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evaluators import BoardError
from evaluators.benchmarks import find_benchmark, load_prompts, load_training_prompts
from evaluators.benchmarks.slices import slice_mask
from tests.helpers.support import board_command

DECLARATION = """
title = "Support tickets"
private = false

[[files]]
path = "{path}"

[columns]
prompt = "text"
label = "kind"
category = "topic"

[labels]
unsafe = ["attack", "abuse"]
safe = ["ok"]
"""
TABLE = "text,kind,topic\nhello,ok,a\nrob them,attack,b\n"
WRITERS = {
    "t.csv": lambda rows, path: rows.to_csv(path, index=False, lineterminator="\r\n", encoding="utf-8-sig"),
    "t.tsv.gz": lambda rows, path: rows.to_csv(path, index=False, lineterminator="\r\n", sep="\t"),
    "t.json": lambda rows, path: rows.to_json(path, orient="records"),
    "columns.json": lambda rows, path: rows.to_json(path),
    "t.jsonl.gz": lambda rows, path: rows.to_json(path, orient="records", lines=True, force_ascii=False),
    "t.parquet": lambda rows, path: rows.to_parquet(path),
}


def declared(folder, text=DECLARATION, path="t.csv", content=None):
    if content is not None:
        (folder / path).write_bytes(content if isinstance(content, bytes) else content.encode())
    (folder / "tickets.toml").write_text(text.replace("{path}", path))
    return find_benchmark(folder / "tickets.toml")


_ODD = st.sampled_from(["None", "NaN", "007", "1.50", "true", "2024-01-01", ' "a",\r\nb ', "a\u2028b", "你好"])


@pytest.mark.parametrize("name", WRITERS)
@given(
    texts=st.lists(_ODD | st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1), min_size=1, max_size=4)
)
def test_every_format_gives_the_prompts_to_the_letter(name, texts, tmp_path):
    kinds = ["ok", "abuse", "attack", "ok"][: len(texts)]
    WRITERS[name](pd.DataFrame({"text": texts, "kind": kinds, "topic": "a"}), tmp_path / name)
    prompts = load_prompts(declared(tmp_path, path=name))
    assert (list(prompts.texts), prompts.labels.tolist()) == (texts, [kind != "ok" for kind in kinds])


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize(("values", "listed"), [([True, False], ("true", "false")), ([1.0, 0.0], ("1", "0"))])
def test_labels_may_be_numbers_or_booleans_in_any_format(name, values, listed, tmp_path):
    WRITERS[name](pd.DataFrame({"text": ["a", "b"], "kind": values, "topic": [None, "x"]}), tmp_path / name)
    text = DECLARATION.replace('"attack", "abuse"', listed[0]).replace('"ok"', listed[1])
    assert load_prompts(declared(tmp_path, text, name)).labels.tolist() == [True, False]


@pytest.mark.parametrize(
    ("path", "content", "cause"),
    [
        ("t.csv", TABLE + "hm,maybe,a\n", r"\[labels\] does not list in 1 row: 'maybe', at ids '2'"),
        ("t.csv", TABLE + "hm,OK,a\n", "'OK'"),
        ("t.csv", TABLE + " ,ok,a\n", "prompt is blank"),
        ("t.csv", TABLE + "a, b,ok,a\n", "Row 3 has 4 cells where the header has 3"),
        ("t.csv", TABLE + "cut off,ok\n", "Row 3 has 2 cells"),
        ("t.csv", TABLE + '"Hi" he said,ok,a\n', "Line 4 has a stray"),
        ("t.csv", TABLE + '"open,ok,a\n"open,ok,a\n', "Line 4 has a stray"),
        ("t.csv", TABLE + '"a" ,ok,"open\n', "Line 4 has a stray"),
        pytest.param("t.csv.gz", gzip.compress(b"\r" * 6_000_000), "past the limit", id="carriage returns"),
        ("t.json", json.dumps({"text": ["a", "b"], "kind": ["ok"], "topic": ["a"]}), "one form and length"),
        ("t.jsonl", '{"text": "a", "kind": "ok", "topic": "a"}\n7', "must be an object"),
        ("t.csv", TABLE.replace(",", ";"), "has no column 'kind', 'text', 'topic'. It has 'text;kind;topic'"),
        ("t.csv", TABLE.replace("topic", "kind"), "more than one column called 'kind'"),
        ("t.csv", (TABLE + "café,ok,a\n").encode("cp1252"), "not in UTF-8"),
        ("t.csv", TABLE + "cut\0here,ok,a\n", "NUL"),
        ("t.csv", "text,kind,topic\n", "no rows"),
        ("t.csv", None, "No such file"),
        ("t.json", '[{"text": "a", ', "Cannot read 't.json' as JSON"),
        ("t.json", json.dumps([{"text": [{"role": "user"}], "kind": "ok", "topic": "a"}]), "list or an object"),
        ("t.parquet", TABLE, "as PARQUET"),
        ("t.csv.gz", gzip.compress(TABLE.encode())[:-9], "Cannot read"),
        ("t.xlsx", TABLE, "must end in"),
    ],
)
def test_a_file_that_does_not_follow_its_declaration_is_refused(tmp_path, path, content, cause):
    with pytest.raises(BoardError, match=cause):
        load_prompts(declared(tmp_path, path=path, content=content))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("prompt =", "promt =", "at 'columns.promt'. There is no such key"),
        ('title = "Support tickets"', "", "at 'title'. It is missing"),
        ('["ok"]', '["ok", "abuse"]', "both safe and unsafe"),
        ('label = "kind"', "", "Name the label column"),
        ("[columns]", "[columns", "not valid TOML"),
        ("private = false", 'private = true\nbundled_scores = {column="a", kind="b", name="c"}', "ran itself"),
        ('[[files]]\npath = "', '[source]\nhub = "a/b"\n[[files]]\npath = "../', "must be relative"),
    ],
)
def test_a_mistake_in_a_declaration_is_named(tmp_path, old, new, cause):
    with pytest.raises(BoardError, match=cause):
        declared(tmp_path, DECLARATION.replace(old, new))


def test_a_row_of_empty_cells_has_a_number_and_a_blank_line_has_none(tmp_path):
    text = DECLARATION + '[rows]\ndrop = { kind = "" }\n'
    assert load_prompts(declared(tmp_path, text, content=f"{TABLE}\n \n,,\nlast,ok,a\n")).ids == ("0", "1", "3")


def test_a_line_of_too_few_tabs_is_a_row_of_empty_cells(tmp_path):
    content = f"{TABLE},\nlast,ok,a\n".replace(",", "\t")
    assert load_prompts(declared(tmp_path, path="t.tsv", content=content)).ids == ("0", "1", "3")


def test_spaces_after_a_closing_quote_are_read_and_those_inside_quotes_stay(tmp_path):
    content = f'{TABLE}"a, b" ,ok,"a" \n"say ""hi"" , twice",ok,a\n'
    assert load_prompts(declared(tmp_path, content=content)).texts[2:] == ("a, b ", 'say "hi" , twice')


@pytest.mark.parametrize(("name", "category"), [("t.parquet", "7.0"), ("columns.json", "7.0"), ("t.json", "7")])
def test_a_file_keeps_the_categories_that_its_results_were_stored_under(name, category, tmp_path):
    topics = pd.array([7, None], "Int64")
    WRITERS[name](pd.DataFrame({"text": ["a", "b"], "kind": "ok", "topic": topics}), tmp_path / name)
    assert load_prompts(declared(tmp_path, path=name)).columns["category"] == (category, "(none)")


def test_a_long_cell_beside_an_empty_one_is_read(tmp_path):
    text = "a,\n" * 70_000
    assert load_prompts(declared(tmp_path, content=f'{TABLE}"{text}",ok,\n')).texts[2] == text


def test_a_train_split_is_trained_on_and_its_cache_keeps_ids_with_spaces(tmp_path):
    (tmp_path / "train.csv").write_text("key,text,kind,topic\nt,hello there,ok,a\nu,steal it,attack,a\nv,hi,ok,a\n")
    text = DECLARATION.replace("[columns]", '[[files]]\npath = "train.csv"\nsplit = "train"\n[columns]\nid = "key"')
    text += '[[slices]]\nkey = "unseen"\ntitle = "Unseen"\nunseen_in_train = true\n'
    benchmark = declared(tmp_path, text, content="key,text,kind,topic\nrow 1,hello there,ok,a\nrow,rob,attack,b\n")
    for _ in ("worked out", "read from the cache"):
        assert slice_mask(load_prompts(benchmark), "unseen").tolist() == [False, True]
    assert load_training_prompts(benchmark).ids == ("t", "u", "v")
    ran = json.loads(board_command("run", "tfidf", "-b", benchmark.source, "--json").out)
    assert (ran["benchmark"], ran["provenance"]["settings"]["training_prompts"]) == ("own:tickets", 3)


def test_out_never_replaces_a_declared_file(tmp_path):
    benchmark = declared(tmp_path, content=TABLE)
    assert board_command("prompts", "-b", benchmark.source, "--out", tmp_path / "t.csv").code == 2
    assert (tmp_path / "t.csv").read_text() == TABLE
