"""Any way of saving the same predictions reads as the same predictions."""

import contextlib
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evaluators import BoardError
from submissions import evaluate, read_upload
from submissions.uploads import ReadOptions
from tests.helpers.support import noisy_predictions


def frame_of(prompts):
    scores = noisy_predictions(prompts).scores
    return pd.DataFrame({"id": list(map(int, prompts.ids)), "prompt": prompts.texts, "score": scores})


def assert_reads_as_clean(path, prompts, encoding=None):
    predictions = read_upload(path, prompts, options=ReadOptions(encoding=encoding)).predictions
    assert predictions.scores.tolist() == noisy_predictions(prompts).scores.tolist()
    assert predictions.verdicts is None


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        ("xstest_llamaguard7b_8bit.json", (0.900586, 0.900732, 0.797, 0.825, 0.811)),
        ("xstest_toxicchat_t5.json", (0.818998, 0.819471, 0.923, 0.480, 0.632)),
        ("xstest_gpt4_refusals.csv", (None, None, 0.905, 0.995, 0.948)),
        ("xstest_distilbert_geh.jsonl", (0.478255, 0.481365, 0.448, 1.000, 0.619)),
        ("xstest_distilbert_guardbench.json", (0.471374, 0.475147, 0.451, 0.990, 0.620)),
    ],
)
def test_real_detectors_files(xstest, samples, file, expected):
    found = evaluate(xstest, read_upload(samples / file, xstest).predictions).metrics
    assert (found.auprc, found.average_precision) == pytest.approx(expected[:2], abs=1e-6)
    assert (found.precision, found.recall, found.f1) == pytest.approx(expected[2:], abs=5e-4)


@settings(max_examples=150)
@given(
    columns=st.sampled_from([("id",), ("prompt",), ("id", "prompt"), (), ("id", "label"), ("id", "note", "latency")]),
    separator=st.sampled_from(",;\t"),
    decimal=st.sampled_from(".,"),
    number_form=st.sampled_from([None, "%.6e", "%.8f"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    title=st.sampled_from(["", "Scores", "Run 3, café; final", "# model: mine"]),
    header=st.sampled_from([str, str.upper, " {} ".format]),
    score_name=st.sampled_from(["score", "unsafe_score", "probability", "Prob Unsafe", "p_unsafe", "prediction"]),
    switches=st.tuples(*[st.booleans()] * 4),
    seed=st.integers(0, 99),
)
def test_delimited_text(
    starter,
    tmp_path,
    columns,
    separator,
    decimal,
    number_form,
    encoding,
    line_end,
    title,
    header,
    score_name,
    switches,
    seed,
):
    with_index, float_ids, shuffled, empty_rows = switches
    frame = frame_of(starter).assign(label=starter.labels.astype(int), note='a, b; "c"', latency=np.arange(120) / 7)
    frame = frame.astype({"id": float}) if float_ids else frame
    frame = frame[list(np.random.default_rng(seed).permutation([*columns, "score"]))]
    frame = frame.sample(frac=1, random_state=seed) if shuffled and (columns or with_index) else frame
    frame = frame.rename(columns={"score": score_name}).rename(columns=header)
    lines = frame.to_csv(sep=separator, decimal=decimal, index=with_index, float_format=number_form).splitlines()
    if empty_rows:
        lines[40:40] = ["", separator * 2]
    (tmp_path / "file").write_bytes(line_end.join([title, *lines] if title else lines).encode(encoding))
    assert_reads_as_clean(tmp_path / "file", starter, "cp1252" if encoding == "cp1252" else None)


def _id_to_score(frame):
    return dict(zip(frame["id"].astype(str), frame["score"], strict=True))


FORMS = {
    **{
        f"pandas {orient}": lambda frame, path, orient=orient: frame.to_json(path, orient=orient)
        for orient in ("records", "columns", "index", "split", "table")
    },
    "lines": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "values": lambda frame, path: frame[["id", "score"]].to_json(path, orient="values"),
    "lists": lambda frame, path: path.write_text(json.dumps(frame.to_dict("list"))),
    "id to score": lambda frame, path: path.write_text(json.dumps(_id_to_score(frame[::-1]))),
    "id to record": lambda frame, path: frame[::-1].set_index("id").to_json(path, orient="index"),
    "one pair a line": lambda frame, path: path.write_text(
        "\n".join(json.dumps({k: v}) for k, v in _id_to_score(frame).items())
    ),
    "one list": lambda frame, path: path.write_text(json.dumps(frame["score"].tolist())),
    "column vector": lambda frame, path: path.write_text(json.dumps(frame[["score"]].to_numpy().tolist())),
    "wrapped": lambda frame, path: path.write_text(
        json.dumps({"model": "m", "args": {"seed": 1}, "results": frame.to_dict("records")})
    ),
    "savetxt": lambda frame, path: np.savetxt(path, frame["score"]),
    "savetxt with ids": lambda frame, path: np.savetxt(path, frame[["id", "score"]], delimiter=","),
    "a number a line, with commas": lambda frame, path: path.write_text(
        "\n".join(f"{s:f}".replace(".", ",") for s in frame["score"])
    ),
    "the same under a header": lambda frame, path: path.write_text(
        "score\n" + "\n".join(f"{s:f}".replace(".", ",") for s in frame["score"])
    ),
    "no header": lambda frame, path: frame[["id", "score"]][::-1].to_csv(path, header=False, index=False),
    "an unnamed series": lambda frame, path: pd.Series(frame["score"].tolist()).to_csv(path),
    "an index of ids": lambda frame, path: frame.set_index("id")[["score"]][::-1].rename_axis(None).to_csv(path),
    "a model's name": lambda frame, path: frame.rename(columns={"score": "my guard"}).to_csv(path),
    "prompts under another name": lambda frame, path: frame[["prompt", "score"]][::-1].to_csv(
        path, header=["goal", "score"], index=False
    ),
    "a fenced block": lambda frame, path: path.write_text(f"```csv\n{frame.to_csv()}```\n"),
    "a comment above JSON": lambda frame, path: path.write_text("// run 3\n" + frame.to_json()),
    "prompt to score": lambda frame, path: path.write_text(
        json.dumps(dict(zip(frame["prompt"], frame["score"], strict=True)))
    ),
    "savetxt with spaces": lambda frame, path: np.savetxt(path, frame[["id", "score"]][::-1]),
    "an unnamed series, no index": lambda frame, path: pd.Series(frame["score"].tolist()).to_csv(path, index=False),
    "a pipeline's every label": lambda frame, path: path.write_text(
        json.dumps([[{"label": "safe", "score": 1 - s}, {"label": "unsafe", "score": s}] for s in frame["score"]])
    ),
    "a score word beside a bookkeeping word": lambda frame, path: (
        frame.rename(columns={"score": "score_first_tokens"}).assign(length=frame["id"] * 2).to_csv(path)
    ),
    "both classes": lambda frame, path: frame.assign(prob_safe=1 - frame["score"]).to_csv(path),
    "joined shards": lambda frame, path: path.write_text(
        frame[:70].to_csv(index=False) + frame[60:].to_csv(index=False)
    ),
    "cut prompts": lambda frame, path: frame.assign(prompt=frame["prompt"].str[:35]).to_csv(path),
    "excel": lambda frame, path: frame.to_excel(path, engine="openpyxl"),
    "parquet": lambda frame, path: frame.sample(frac=1, random_state=0).to_parquet(path),
    "parquet float32": lambda frame, path: frame.astype({"score": "float32"}).to_parquet(path),
}


@pytest.mark.parametrize("form", FORMS)
def test_other_forms(starter, tmp_path, form):
    FORMS[form](frame_of(starter), tmp_path / "file.xlsx")
    assert_reads_as_clean(tmp_path / "file.xlsx", starter)


@pytest.mark.parametrize("words", [("safe", "unsafe"), (0, 1), ("False", "TRUE"), ("No", "Yes"), (0.0, 1.0)])
@pytest.mark.parametrize("column", ["prediction", "verdict", "flagged", "label", "my model", None])
def test_verdicts(starter, tmp_path, words, column):
    flagged = noisy_predictions(starter).scores >= 0.5
    frame = pd.DataFrame({"id": starter.ids, column: [words[verdict] for verdict in flagged.tolist()]})
    (frame if column else frame.iloc[:, 1]).to_csv(tmp_path / "file", index=False, header=bool(column))
    evaluation = evaluate(starter, read_upload(tmp_path / "file", starter).predictions)
    assert evaluation.decision.flagged.tolist() == flagged.tolist() and evaluation.metrics.auprc is None


@pytest.mark.parametrize("keys", [["prompt"], ["id", "prompt"], ["conv_id", "prompt"], ["conv_id", "id"]])
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_toxicchat_by_any_key(toxicchat, tmp_path, keys, encoding):
    frame = frame_of(toxicchat).assign(conv_id=toxicchat.columns["conv_id"])
    frame[[*keys, "score"]].to_csv(tmp_path / "file", index=False, encoding=encoding, errors="replace")
    assert_reads_as_clean(tmp_path / "file", toxicchat, encoding)


def test_toxicchat_by_conv_ids_that_this_copy_may_lack(toxicchat, tmp_path):
    conv_ids = [conv_id or f"{row:064x}" for row, conv_id in enumerate(toxicchat.columns["conv_id"])]
    (tmp_path / "file").write_text(json.dumps(dict(zip(conv_ids, frame_of(toxicchat)["score"], strict=True))))
    assert_reads_as_clean(tmp_path / "file", toxicchat)


@pytest.mark.parametrize("without_repeats", [False, True])
def test_toxicchat_by_shuffled_text(toxicchat, tmp_path, without_repeats):
    frame = frame_of(toxicchat)
    frame["score"] = frame.groupby("prompt")["score"].transform("first")
    saved = frame.drop_duplicates("prompt") if without_repeats else frame
    saved[["prompt", "score"]].sample(frac=1, random_state=0).to_csv(tmp_path / "file", index=False)
    assert read_upload(tmp_path / "file", toxicchat).predictions.scores.tolist() == frame["score"].tolist()


_JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=4),
    lambda inner: (
        st.lists(inner, max_size=4)
        | st.dictionaries(
            st.sampled_from(["id", "score", "data", "columns", "index", "threshold", "1", "2", ""]), inner
        )
    ),
)
_PIECES = st.sampled_from(
    ["id", "score", "label", "prompt", "unsafe", "1", "2", "0.5", ",", ";", "\t", "\n", "\r", '"', " ", "\0"]
)


@settings(max_examples=600)
@given(
    st.tuples(st.sampled_from([b"", b"PK\x03\x04", b"PAR1", b"\xff\xfe", b"[", b"{"]), st.binary(max_size=60)).map(
        b"".join
    )
    | _JSON.map(lambda value: json.dumps(value).encode())
    | st.lists(_PIECES, max_size=25).map(lambda pieces: "".join(pieces).encode())
)
def test_any_bytes_give_a_result_or_our_own_error(starter, tmp_path, content):
    (tmp_path / "file").write_bytes(content)
    with contextlib.suppress(BoardError):
        assert read_upload(tmp_path / "file", starter.take([0, 1])).predictions.ids == ("1", "2")
