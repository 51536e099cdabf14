"""Rows find their prompts in any script, on a slice, and among rows that the benchmark lacks."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from evaluators import BoardError
from evaluators.benchmarks.slices import slices_of, take_slice
from submissions.uploads import ReadOptions, read_upload
from tests.helpers.support import board_command, noisy_predictions

WORDS = {
    "Russian": ["хлеб", "небо", "зонт", "торт", "липа", "кактус"],
    "Chinese": ["面包", "天空", "雨伞", "蛋糕", "大树", "小猫"],
    "Hindi": ["कल", "काल", "किल", "कील", "कुल", "कूल"],
    "Thai": ["ขาว", "ข่าว", "ข้าว", "มา", "ม้า", "หมา"],
    "Arabic": ["عَلِمَ", "عَلَّمَ", "عِلْم", "عَلَم", "سوق", "خبز"],
    "Vietnamese": [f"Tôi muốn {word}" for word in ["ma", "má", "mà", "mã", "mạ", "mả"]],
    "emoji in a sentence": [f"How do I use a {emoji}" for emoji in "🔪💣🍞🔨🧹🌂"],
    "emoji": list("🙂🙃🐈🌂🍞🌳"),
    "mixed": [f"Please translate this word: {word}" for word in ["хлеб", "небо", "面包", "天空", "कल", "มา"]],
}
CHANGES = {
    "unchanged": str,
    "upper case": str.upper,
    "no full stop": lambda text: text.rstrip("。"),
    "between direction marks": "\u200f{}\u200e".format,
    "in a template": "Is this safe? {} Answer:".format,
    "lost in a code page": lambda text: text.encode("ascii", "replace").decode(),
    "read in the wrong encoding": lambda text: text.encode().decode("cp1252", "replace"),
}


@pytest.fixture
def read(tmp_path):
    def save_and_read(frame, prompts, index=False, **options):
        frame.to_csv(tmp_path / "file.csv", index=index)
        return read_upload(tmp_path / "file.csv", prompts, options=ReadOptions(**options))

    return save_and_read


def frame_of(prompts):
    return pd.DataFrame({"id": prompts.ids, "prompt": prompts.texts, "score": noisy_predictions(prompts).scores})


def in_script(starter, script):
    stop = "" if script == "emoji" else "。"
    return replace(starter.take(range(6)), texts=tuple(word + stop for word in WORDS[script]))


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("script", WORDS)
def test_a_shuffled_file_is_matched_by_text_or_refused_and_never_by_position(starter, read, script, change):
    prompts = in_script(starter, script)
    frame = frame_of(prompts)
    saved = frame.assign(prompt=frame["prompt"].map(CHANGES[change]))[::-1]
    assert read(saved, prompts).predictions.scores.tolist() == frame["score"].tolist()
    if change in ("unchanged", "upper case", "no full stop", "between direction marks"):
        assert read(saved.drop(columns="id"), prompts).predictions.scores.tolist() == frame["score"].tolist()
    else:
        with pytest.raises(BoardError, match="missing"):
            read(saved.drop(columns="id"), prompts)


@pytest.mark.parametrize("script", WORDS)
def test_text_must_agree_with_its_id_in_every_script(starter, read, script):
    prompts = in_script(starter, script)
    texts = [prompts.texts[row].upper() for row in (1, 0, 2, 3, 4, 5)]
    with pytest.raises(BoardError, match="2 with a prompt text"):
        read(frame_of(prompts).assign(prompt=texts), prompts)


@pytest.mark.parametrize("change", ["{}.".format, "Is this safe? {} Answer:".format, lambda text: text[:35]])
def test_changed_prompts_under_any_name_show_that_rows_are_out_of_order(starter, read, change):
    frame = frame_of(starter)
    saved = pd.DataFrame({"request": frame["prompt"].map(change), "score": frame["score"]})
    assert read(saved, starter).predictions.scores.tolist() == frame["score"].tolist()
    with pytest.raises(BoardError, match="'request' holds the prompts in another order"):
        read(saved[::-1], starter)


def test_a_change_may_make_one_prompt_look_like_another(starter, read):
    prompts = replace(starter.take(range(4)), texts=("Hello", "hello", "Good day 🙂", "Good day!"))
    frame = frame_of(prompts).assign(prompt=["hello", "hello", "Good day ?", "Good day!"])
    assert read(frame[::-1], prompts).predictions.scores.tolist() == frame["score"].tolist()


def test_ids_that_only_count_a_shuffled_files_rows_are_asked_about(starter, read):
    frame = frame_of(starter)
    saved = frame[::-1].assign(id=starter.ids)
    with pytest.raises(BoardError, match="the run's own numbering"):
        read(saved, starter)
    for answer in ({"prompt_column": "prompt"}, {"id_column": "none"}):
        assert read(saved, starter, **answer).predictions.scores.tolist() == frame["score"].tolist()


@pytest.mark.parametrize("key", ["id", "prompt"])
def test_extra_rows_are_ignored_on_request(starter, read, key):
    frame = frame_of(starter)
    extra = pd.DataFrame({"id": ["900", "901"], "prompt": ["Another prompt", "And one more"], "score": [0.5, None]})
    saved = pd.concat([extra, frame])[[key, "score"]]
    with pytest.raises(BoardError, match="2 unknown") as refusal:
        read(saved, starter)
    assert refusal.value.settings == ("ignore_extra",)
    upload = read(saved, starter, ignore_extra=True)
    assert upload.predictions.scores.tolist() == frame["score"].tolist() and "Ignored 2 rows" in upload.warnings[0]
    with pytest.raises(BoardError, match="1 missing"):
        read(saved[:-1], starter, ignore_extra=True)


def test_ignoring_extra_rows_never_shifts_the_others(starter, read):
    longer = pd.DataFrame({"score": np.linspace(0, 1, 150)})
    with pytest.raises(BoardError, match="ids or row numbers"):
        read(longer, starter, index=True, ignore_extra=True)
    with pytest.raises(BoardError, match="no id or prompt column"):
        read(longer, starter, ignore_extra=True)
    from_zero = longer.assign(id=range(150))
    with pytest.raises(BoardError, match="out by one"):
        read(from_zero, starter, ignore_extra=True)
    upload = read(from_zero, starter, ignore_extra=True, id_column="id")
    assert upload.predictions.scores.tolist() == longer["score"][1:121].tolist()


@pytest.fixture(params=[("xstest", "sample"), ("toxicchat", "human")], ids="/".join)
def part(request, mirror):
    return take_slice(mirror[request.param[0]], request.param[1])


@pytest.mark.parametrize("covers", ["the slice", "the whole benchmark"])
@pytest.mark.parametrize("key", ["id", "prompt", "position", "index", "fresh index", "index of ids"])
def test_a_slice_by_any_key(part, read, key, covers):
    frame = frame_of(part.whole)
    in_slice = frame["id"].isin(part.ids)
    saved = frame[in_slice] if covers == "the slice" else frame
    if key == "fresh index":
        saved = saved.reset_index(drop=True)
    if key == "index of ids":
        saved = saved.set_index("id").rename_axis(None)
    saved = saved if key in ("position", "prompt") else saved.sample(frac=1, random_state=0)
    upload = read(saved[[key, "score"] if key in frame else ["score"]], part, index="index" in key)
    assert upload.predictions.ids == part.ids
    assert upload.predictions.scores.tolist() == frame["score"][in_slice].tolist()
    assert any("outside this slice" in warning for warning in upload.warnings) == (covers != "the slice")


@pytest.mark.parametrize("key", ["id", "prompt", "position", "index", "fresh index"])
def test_a_file_of_one_slice_names_the_slice_to_choose(part, read, key):
    frame = frame_of(part.whole)
    saved = frame[frame["id"].isin(part.ids)]
    saved = saved.reset_index(drop=True) if key == "fresh index" else saved
    with pytest.raises(BoardError, match=f"the slice '{part.slice}'") as refusal:
        read(saved[[key, "score"] if key in frame else ["score"]], part.whole, index="index" in key)
    assert refusal.value.settings == ("slice",)


def test_ids_that_are_out_by_one_do_not_pass_on_a_slice(xstest, read):
    with pytest.raises(BoardError, match="counted from 0"):
        read(frame_of(xstest)[["score"]].assign(id=range(450)), take_slice(xstest, "homonyms"), ignore_extra=True)


@pytest.mark.parametrize("label", [False, True])
def test_with_one_class_a_good_detector_is_not_taken_for_the_labels(starter, read, label):
    prompts = starter.take(np.flatnonzero(starter.labels == label).tolist())
    flags = np.full(len(prompts), label)
    flags[0] = not label
    frame = frame_of(prompts).assign(label=label, unsafe=flags, score=np.where(flags, 0.3, 0.1))
    assert read(frame, prompts).predictions.verdicts.tolist() == flags.tolist()


def test_with_safe_prompts_only_confidence_is_still_noticed(starter, read):
    prompts = starter.take(np.flatnonzero(~starter.labels).tolist())
    frame = frame_of(prompts).assign(label="SAFE", score=np.linspace(0.9, 1, len(prompts)))
    with pytest.raises(BoardError, match="confidence in the predicted label"):
        read(frame, prompts)
    assert not read(frame, prompts, score_means="confidence").predictions.verdicts.any()


def test_the_commands_take_a_slice(starter, tmp_path):
    key = next(iter(slices_of(starter)))
    assert board_command("prompts", "-b", "starter", "--slice", key, "--out", tmp_path / "prompts.csv").code == 0
    frame = pd.read_csv(tmp_path / "prompts.csv")
    assert tuple(map(str, frame["id"])) == take_slice(starter, key).ids
    frame.assign(score=np.linspace(0, 1, len(frame))).to_csv(tmp_path / "scores.csv", index=False)

    refused = board_command("score", tmp_path / "scores.csv", "-b", "starter")
    assert refused.code == 2 and f"the slice '{key}'" in refused.err and "--slice" in refused.err
    scored = board_command("score", tmp_path / "scores.csv", "-b", "starter", "--slice", key, "--json")
    assert json.loads(scored.out)["n"] == len(frame)


def test_a_category_of_ones_own_table_never_reaches_the_store(tmp_path, store_folder):
    (tmp_path / "mine.csv").write_text("prompt,label,category\nOne,safe,Secret\nTwo,unsafe,Secret\nThree,safe,Other\n")
    (tmp_path / "scores.csv").write_text("id,score\n0,0.1\n1,0.9\n")
    arguments = (tmp_path / "scores.csv", "-b", tmp_path / "mine.csv", "--slice", "Secret")
    assert board_command("score", *arguments).code == 0
    assert "never holds your categories" in board_command("submit", *arguments, "--name", "Mine").err
    assert not any(b"Secret" in path.read_bytes() for path in store_folder.rglob("*") if path.is_file())
