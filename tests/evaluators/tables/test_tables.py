import json
import random
import sys
import zipfile

import pandas as pd
import pyarrow
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pyarrow import parquet

from evaluators import BoardError
from evaluators.tables.cells import canonical_id, parse_number, parse_numbers
from evaluators.tables.documents import check_json_size
from evaluators.tables.reader import decode, read_table
from evaluators.tables.table import MAX_CELLS, MAX_NESTING, MAX_ROWS, MAX_UNPACKED_BYTES
from tests.helpers import swelling_files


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
    if not encoding.startswith("utf") or encoding == "utf-16-le":
        with pytest.raises(BoardError, match=f"Line {1 if encoding == 'utf-16-le' else 2} of the file.*--encoding"):
            read_table(tmp_path / "file")
    else:
        assert read_table(tmp_path / "file").columns["prompt"] == [text, "other words"]
    assert read_table(tmp_path / "file", encoding).columns["prompt"] == [text, "other words"]


@given(st.text(), st.sampled_from(["utf-8-sig", "utf-16"]), st.sampled_from([None, "cp1252", "cp932"]))
def test_a_byte_order_mark_decides_and_any_text_comes_back_as_it_was(text, encoding, named):
    assert decode(f"prompt\n{text}.".encode(encoding), named)[0] == f"prompt\n{text}."


@pytest.mark.parametrize(
    ("content", "encoding"),
    [(b"a\r\nb\rc\x81", "cp1252"), ("a\nb\n".encode("utf-16") + b"\0\xd8", None), (b"a\nb\n\x82", "cp932")],
)
def test_no_byte_is_replaced(content, encoding):
    with pytest.raises(BoardError, match="Line 3"):
        decode(content, encoding)


@pytest.mark.parametrize("text", ["id, prompt\n1, a b\n2, c\n", "id | prompt \n1  | a b    \n2  | c      \n"])
def test_padding_that_the_header_has_too_is_no_part_of_a_cell(tmp_path, text):
    (tmp_path / "file").write_text(text)
    assert read_table(tmp_path / "file").columns == {"id": ["1", "2"], "prompt": ["a b", "c"]}
    (tmp_path / "file").write_text("id,prompt\n1, a b\n2, c \n")
    assert read_table(tmp_path / "file").columns["prompt"] == [" a b", " c "]


def test_small_files_that_unpack_hugely_are_refused_under_a_cap_on_memory(tmp_path):
    if sys.platform != "linux":
        pytest.skip("The cap is Linux's.")
    paths = swelling_files.write_all(tmp_path)
    messages = {
        path.name: message for path, (message, _, _) in zip(paths, swelling_files.read_under_cap(paths), strict=True)
    }
    assert {name: message for name, message in messages.items() if "past the limit" not in message} == {}


def test_a_parquet_footer_that_understates_a_page_is_not_believed(tmp_path):
    swelling_files.TABLES["one huge value.parquet"](path := tmp_path / "table")
    content, size = path.read_bytes(), parquet.read_metadata(path).row_group(0).column(0).total_uncompressed_size
    stated = bytes((2 * size >> 7 * place) & 127 | 128 * (place < 4) for place in range(5))
    path.write_bytes(content.replace(stated, b"\x82\x80\x80\x80\0"))
    assert parquet.read_metadata(path).row_group(0).column(0).total_uncompressed_size == 1
    with pytest.raises(BoardError, match="in one page"):
        read_table(path)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"data_page_version": "2.0", "write_page_checksum": True, "row_group_size": 7, "data_page_size": 20},
        {"use_dictionary": False, "column_encoding": {"prompt": "DELTA_BYTE_ARRAY"}},
        {"use_dictionary": False, "column_encoding": {"chat.list.element.content": "DELTA_LENGTH_BYTE_ARRAY"}},
    ],
)
def test_parquet_is_read_however_it_was_written(tmp_path, options):
    texts = [f"Prompt {row % 9} é" if row else None for row in range(30)]
    chats = [[{"role": "user", "content": text}] * (row % 3) for row, text in enumerate(texts)]
    parquet.write_table(pyarrow.table({"prompt": texts, "chat": chats}), tmp_path / "table", **options)
    columns = read_table(tmp_path / "table").columns
    assert columns["prompt"] == [text or "" for text in texts] and json.loads(columns["chat"][2]) == chats[2]


def test_class_numbers_become_the_names_that_datasets_gave_them(tmp_path):
    from datasets import ClassLabel, Dataset, Features, List

    names = ClassLabel(names=["unsafe", "safe"])
    features = Features({"label": names, "meta": {"second": names}, "votes": List(names)})
    columns = {"label": [0, 1, -1], "meta": [{"second": 1}] * 3, "votes": [[0], [1], [0, 1]]}
    Dataset.from_dict(columns, features).to_parquet(tmp_path / "table")
    assert read_table(tmp_path / "table").columns == {
        "label": ["unsafe", "safe", ""],
        "meta.second": ["safe"] * 3,
        "votes": ["unsafe", "safe", '["unsafe", "safe"]'],
    }


@given(st.lists(st.text('\\"[{,a', max_size=8), min_size=1, max_size=5), st.integers(1, 9))
def test_json_is_measured_alike_wherever_it_is_cut_into_parts(texts, size):
    def check(depth):
        content = ("[" * depth + json.dumps(texts)[1:-1] + ",[]" + "]" * depth).encode()
        check_json_size(content[start : start + size] for start in range(0, len(content), size))

    check(MAX_NESTING - 1)
    with pytest.raises(BoardError, match="nesting"):
        check(MAX_NESTING)


@pytest.mark.parametrize(
    ("make", "unit"),
    [
        (lambda: "[" * 200_000 + "]" * 200_000, "levels of nesting"),
        (lambda: '{"a":' * 200_000, "levels of nesting"),
        (lambda: "0.5\n" * (MAX_ROWS + 1), "rows"),
        (lambda: "[" + "1," * MAX_ROWS + "1]", "rows"),
        (lambda: "id,score" + "," * (MAX_CELLS + 1), "cells"),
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
        book.writestr("xl/worksheets/sheet1.xml", bytes(MAX_UNPACKED_BYTES + 1))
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
