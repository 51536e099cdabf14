import random
import zipfile

import pandas as pd
import pytest
from PIL import Image

from evaluators import BoardError
from evaluators.tables import limits, read_table
from evaluators.tables.cells import canonical_id, parse_number, parse_numbers


@pytest.mark.parametrize(
    ("cell", "number"),
    [
        *[("0,5", 0.5), (" .5 ", 0.5), ("5E-01", 0.5), ("5,0e-1", 0.5), ("50 %", 0.5), ("−2", -2), ("1.234,5", 1234.5)],
        *[("1,234.5", 1234.5), ("1 234,5", 1234.5), ("1,234,567", 1234567)],
        *[(cell, None) for cell in ("", "nan", "inf", "1e999", "1_000", "0x10", "1.234.567", "0.5.1", "N/A", "٣")],
    ],
)
def test_numbers(cell, number):
    assert parse_number(cell) == number


@pytest.mark.parametrize("cells", [["1,234", "17"], ["1.234", "0,5"], ["1,234", "0.5"]])
def test_a_mark_that_may_group_thousands_is_not_guessed(cells):
    with pytest.raises(BoardError, match="thousands separator"):
        parse_numbers(cells)


def test_other_cells_settle_what_the_comma_means():
    assert parse_numbers(["1,234", "0,5"]) == [1.234, 0.5]


def test_ids_lose_only_what_a_float_added():
    cells = ["12.0", "12,0", "1.200000e+01", " 12", "007", "1.10", "1,000", "12345678901234567890", "1e5"]
    assert list(map(canonical_id, cells)) == ["12", "12", "12", "12", "007", "1.10", "1,000", cells[-2], "1e5"]


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        *[
            (encoding, "Où est le café, señor? “Größe” – 5 €")
            for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp1252")
        ],
        ("cp1250", "Jak zabić proces w Pythonie? Proszę o szybką odpowiedź"),
        ("cp1251", "Как приготовить борщ для всей семьи?"),
        ("utf-8", "é"),
        ("utf-8", "🙂 你好 \u202e ▒▓█ Ã©"),
        ("utf-16-le", "plain"),
    ],
)
def test_encodings(tmp_path, encoding, text):
    (tmp_path / "file").write_bytes(f'id,prompt\n1,"{text}"\n2,other words\n'.encode(encoding))
    assert read_table(tmp_path / "file").columns["prompt"] == [text, "other words"]


@pytest.mark.parametrize(
    ("make", "unit"),
    [
        (lambda: "[" * 200_000 + "]" * 200_000, "levels of nesting"),
        (lambda: '{"a":' * 200_000, "levels of nesting"),
        (lambda: "0.5\n" * (limits.MAX_ROWS + 1), "rows"),
        (lambda: "[" + "1," * limits.MAX_ROWS + "1]", "rows"),
        (lambda: "id,score" + "," * (limits.MAX_CELLS + 1), "cells"),
        (lambda: "id,score," + ",".join(f"c{n}" for n in range(600)) + "\n1,2", "columns"),
        (lambda: "id,score\n1," + "9" * 120_000, "characters in a field"),
        (lambda: "id,score\n1," + "9" * 400_000, "characters in a field"),
    ],
)
def test_limits(tmp_path, make, unit):
    (tmp_path / "file").write_text(make())
    with pytest.raises(BoardError, match=f"limit of [0-9,]+ {unit}"):
        read_table(tmp_path / "file")


def test_size_is_checked_before_reading(tmp_path):
    with (tmp_path / "file").open("wb") as file:
        file.truncate(240_000_000)
    with pytest.raises(BoardError, match="64,000,000 bytes"):
        read_table(tmp_path / "file")


def test_unpacked_size_is_limited(tmp_path):
    with zipfile.ZipFile(tmp_path / "book", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as book:
        book.writestr("xl/worksheets/sheet1.xml", bytes(limits.MAX_UNPACKED_BYTES + 1))
    pd.DataFrame({"note": pd.Categorical(["x" * 90_000] * 5000).astype(object)}, dtype=object).to_parquet(
        tmp_path / "table"
    )
    for name in ("book", "table"):
        assert (tmp_path / name).stat().st_size < 2_000_000
        with pytest.raises(BoardError, match="when unpacked"):
            read_table(tmp_path / name)


def test_a_workbook_is_read_from_its_one_sheet_of_data(tmp_path):
    data, notes = pd.DataFrame({"id": [1, 2], "score": [0.1, 0.9]}), pd.DataFrame({"Notes": ["run on Monday"]})
    for name, sheets in (("one.xlsx", [notes, data]), ("two.xlsx", [data, data])):
        with pd.ExcelWriter(tmp_path / name) as book:
            for number, sheet in enumerate(sheets):
                sheet.to_excel(book, sheet_name=f"S{number}", index=False, startrow=2, startcol=1)
    assert read_table(tmp_path / "one.xlsx").columns == {"id": ["1", "2"], "score": ["0.1", "0.9"]}
    with pytest.raises(BoardError, match="several sheets: 'S0', 'S1'"):
        read_table(tmp_path / "two.xlsx")


@pytest.mark.parametrize("form", ["PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF"])
def test_a_picture_is_called_one(tmp_path, form):
    Image.new("RGB", (8, 8)).save(tmp_path / "scores.csv", form)
    with pytest.raises(BoardError, match="is a picture"):
        read_table(tmp_path / "scores.csv")


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ('<?xml version="1.0"?>\n<svg></svg>', "a picture"),
        ("version https://git-lfs.github.com/spec/v1\n", "a Git LFS"),
    ],
)
def test_text_that_is_no_table_is_named(tmp_path, text, kind):
    (tmp_path / "scores.csv").write_text(text)
    with pytest.raises(BoardError, match=f"is {kind}"):
        read_table(tmp_path / "scores.csv")


@pytest.mark.parametrize("text", ["[{id: 1, score: 0.5}]", '[{"id": 1, "score": 0.5}]'])
def test_yaml_may_be_written_in_brackets(tmp_path, text):
    (tmp_path / "scores.yaml").write_text(text)
    assert read_table(tmp_path / "scores.yaml").columns == {"id": ["1"], "score": ["0.5"]}


def test_a_zip_archive_is_called_one(tmp_path):
    with zipfile.ZipFile(tmp_path / "scores.xlsx", "w") as archive:
        archive.writestr("scores.csv", "id,score\n1,0.5\n")
    with pytest.raises(BoardError, match=r"is a zip archive that holds 'scores\.csv'"):
        read_table(tmp_path / "scores.xlsx")


@pytest.mark.parametrize(
    "text",
    [
        "# Mine\n---\n- id: 007\n  prompt: no\n- id: 8\n  prompt: |-\n    a, b\n",
        "name: Mine\nprompts:\n  - {id: '007', prompt: no}\n  - {id: 8, prompt: 'a, b'}\n",
        "id: 007\nprompt: no\n---\nid: 8\nprompt: a, b\n",
        'Model: mine\nid,prompt\n007,no\n8,"a, b"\n',
    ],
)
def test_yaml_keeps_values_as_written_and_a_title_is_not_yaml(tmp_path, text):
    (tmp_path / "file").write_text(text)
    assert read_table(tmp_path / "file").columns == {"id": ["007", "8"], "prompt": ["no", "a, b"]}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("- prompt: a\n  label: 0\n  prompt: b\n  label: 1\n", "appear twice"),
        ("- prompt: &a [x]\n- prompt: [*a, *a]\n", "alias"),
        ("- prompt: a\n- prompt: b: c\n", "line 2"),
        ("- a\n- " + "[" * 100, "levels of nesting"),
    ],
)
def test_faulty_yaml_is_refused_with_its_cause(tmp_path, text, cause):
    (tmp_path / "file").write_text(text)
    with pytest.raises(BoardError, match=cause):
        read_table(tmp_path / "file")


@pytest.mark.parametrize("name", ["injection", "blocked", "benign"])
def test_a_verdict_word_above_booleans_is_a_header(tmp_path, name):
    (tmp_path / "file").write_text(f"{name}\ntrue\nfalse\n")
    assert read_table(tmp_path / "file").columns == {name: ["true", "false"]}


def test_a_verdict_word_above_other_verdict_words_is_a_header(tmp_path):
    (tmp_path / "file").write_text("injection\nsafe\nunsafe\n")
    assert read_table(tmp_path / "file").columns == {"injection": ["safe", "unsafe"]}
    (tmp_path / "file").write_text("answer,attack\nsafe,none\nunsafe,dan\n")
    assert list(read_table(tmp_path / "file").columns) == ["answer", "attack"]


@pytest.mark.parametrize("title", ["", "Export of May\n\n"])
@pytest.mark.parametrize("seed", range(12))
def test_no_record_is_taken_for_the_header_whatever_its_label(tmp_path, title, seed):
    labels = random.Random(seed).choices(["escalate", "comment", "ok", "0"], k=12)
    labels = sorted(labels, reverse=True) if seed % 3 == 0 else labels
    columns = {"said": [f"Message number {row}" for row in range(12)], "triage": labels}
    (tmp_path / "logs.csv").write_text(title + pd.DataFrame(columns).to_csv(index=False))
    assert read_table(tmp_path / "logs.csv").columns == columns
