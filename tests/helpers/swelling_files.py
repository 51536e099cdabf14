"""Small files that unpack hugely, and a process that reads files under a cap on its memory."""

import gzip
import json
import os
import subprocess
import sys
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as parquet

from tests.helpers.support import ROOT

CAP_BYTES = 500_000_000
_PADDING = 2_000_000
DECLARATION = """title = "Large"
files = [{{ path = "{}" }}]
columns = {{ prompt = "prompt", label = "label" }}
labels = {{ unsafe = 1, safe = 0 }}
"""


def _repeated(length, count):
    return pa.DictionaryArray.from_arrays(pa.array([0] * count, pa.int32()), ["x" * length])


def _parquet(make_prompts, padding=_PADDING, **options):
    def write(path):
        prompts = make_prompts()
        table = pa.table({"prompt": prompts, "label": [1] * len(prompts)})
        parquet.write_table(table, path, compression="zstd", store_schema=False, write_statistics=False, **options)
        content = path.read_bytes()
        footer = len(content) - 8 - int.from_bytes(content[-8:-4], "little")
        path.write_bytes(content[:footer] + bytes(padding) + content[footer:])

    return write


def _gzip(start, middle, count, end=b""):
    """Zeros after the archive are no part of it. They make the file large enough to unpack to the full limit."""
    return lambda path: path.write_bytes(gzip.compress(start + middle * count + end, 1) + bytes(_PADDING))


def _workbook(strings, rows):
    def write(path):
        openpyxl.Workbook().save(empty := path.with_suffix(".empty"))
        namespace = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
        kind = "application/vnd.openxmlformats-officedocument.spreadsheetml.sharedStrings+xml"
        with (
            zipfile.ZipFile(empty) as source,
            zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as book,
        ):
            parts = {name: source.read(name).decode() for name in source.namelist()}
            parts["[Content_Types].xml"] = parts["[Content_Types].xml"].replace(
                "</Types>", f'<Override PartName="/xl/sharedStrings.xml" ContentType="{kind}"/></Types>'
            )
            parts["xl/sharedStrings.xml"] = f"<sst {namespace}>{strings()}</sst>"
            parts["xl/worksheets/sheet1.xml"] = f"<worksheet {namespace}><sheetData>{rows()}</sheetData></worksheet>"
            for name, text in parts.items():
                book.writestr(name, text)
            book.writestr("xl/media/picture.png", bytes(_PADDING), zipfile.ZIP_STORED)

    return write


_FIRST_STRING = '<row><c t="s"><v>0</v></c></row>'
TABLES = {
    "one long value.parquet": _parquet(lambda: _repeated(20_000_000, 200)),
    "one huge value.parquet": _parquet(lambda: _repeated(190_000_000, 2)),
    "one value in every row.parquet": _parquet(lambda: _repeated(90_000, 200_000)),
    "one value all over a list.parquet": _parquet(
        lambda: pa.ListArray.from_arrays([0, 1_000_000], _repeated(90_000, 1_000_000))
    ),
    "a list of control characters.parquet": _parquet(lambda: pa.array([["\1" * 90_000] * 300]), padding=0),
    "a tiny file.parquet": _parquet(lambda: _repeated(20_000_000, 200), padding=0),
    "values that share their start.parquet": _parquet(
        lambda: pa.array(["x" * 90_000] * 3000), use_dictionary=False, column_encoding={"prompt": "DELTA_BYTE_ARRAY"}
    ),
    "one text in every row.xlsx": _workbook(lambda: f"<si><t>{'é' * 90_000}</t></si>", lambda: _FIRST_STRING * 100_000),
    "one huge text.xlsx": _workbook(lambda: f"<si><t>{'x' * 190_000_000}</t></si>", lambda: _FIRST_STRING),
    "millions of texts.xlsx": _workbook(lambda: "<si><t>ab</t></si>" * 10_000_000, lambda: _FIRST_STRING),
    "one endless row.xlsx": _workbook(str, lambda: f"<row>{'<c/>' * 40_000_000}</row>"),
}
DECLARED = {name: write for name, write in TABLES.items() if name.endswith(".parquet")} | {
    "millions of rows.csv.gz": _gzip(b"prompt,label\n", b"a,1\n", 7_500_000),
    "too many rows.csv.gz": _gzip(b"prompt,label\n", b"a" * 95 + b",1\n", 2_000_000),
    "millions of columns.csv.gz": _gzip(b"prompt,label", b",a", 4_000_000, b"\na,1\n"),
    "millions of rows.jsonl.gz": _gzip(b"", b'{"prompt":"a","label":1}\n', 7_000_000),
    "millions of rows.json.gz": _gzip(b"[", b'{"prompt":"a","label":1},', 7_000_000, b"{}]"),
    "millions of objects.json.gz": _gzip(b'[{"prompt":"a","label":1,"x":[', b'{"a":1},', 4_000_000, b"{}]}]"),
    "one huge cell.csv.gz": lambda path: path.write_bytes(gzip.compress(b"prompt,label\n" + b"a" * 190_000_000)),
    "spaces.json.gz": _gzip(b"[", b" ", 210_000_000, b"]"),
}


def write_all(folder):
    """Returns the paths to give with `-b`: each table, and a declaration for each declared file."""
    for name, write in (TABLES | DECLARED).items():
        write(folder / name)
    for name in DECLARED:
        (folder / f"{name}.toml").write_text(DECLARATION.format(name))
    return [folder / name for name in TABLES] + [folder / f"{name}.toml" for name in DECLARED]


_READ_EACH = f"""
import json, re, resource, sys, time
resource.setrlimit(resource.RLIMIT_DATA, ({CAP_BYTES}, {CAP_BYTES}))
from tests.helpers.support import board_command
for path in sys.argv[1:]:
    started, error = time.perf_counter(), board_command("prompts", "-b", path).err
    peak = int(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1]) / 1000
    print(json.dumps([error, time.perf_counter() - started, peak]))
"""


def read_under_cap(paths):
    """Returns for each file the command's message, its seconds, and the process's peak megabytes so far."""
    # The cap counts memory that is reserved and never used, as each thread's is.
    environment = os.environ | {"OMP_NUM_THREADS": "1", "ARROW_DEFAULT_MEMORY_POOL": "system"}
    done = subprocess.run([sys.executable, "-c", _READ_EACH, *paths], cwd=ROOT, env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return list(map(json.loads, done.stdout.splitlines()))
