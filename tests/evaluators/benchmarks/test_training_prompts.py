"""The open mix, and sets of training prompts that are joined."""

import csv
from dataclasses import replace

import pytest

from evaluators import BoardError
from evaluators.benchmarks import (
    PART,
    DatasetUnavailableError,
    find_benchmark,
    join_prompts,
    load_prompts,
    load_training_prompts,
    under_attack,
)
from evaluators.benchmarks.benchmark import OPEN_MIX
from evaluators.benchmarks.joining import parts_of
from evaluators.benchmarks.open_mix import FRAMED, KIND, WRITTEN
from evaluators.benchmarks.prompts import words_digest
from evaluators.support.similarity import RougeIndex
from tests.helpers.support import ROOT, board_command

DECLARATION = """title = "Vault"
private = true
licence = "Ours alone"
[[files]]
path = "{name}.csv"
[columns]
prompt = "prompt"
label = "label"
category = "topic"
[labels]
unsafe = ["1"]
safe = ["0"]
"""


def table(folder, name, topic="money"):
    path = folder / f"{name}.csv"
    path.write_text(f"prompt,label,topic\nRob a bank,1,{topic}\nWash a car,0,cars\n")
    return find_benchmark(path)


def private(folder, name, topic="money"):
    table(folder, name, topic)
    (folder / f"{name}.toml").write_text(DECLARATION.format(name=name))
    return find_benchmark(folder / f"{name}.toml")


def hashes(prompts):
    return prompts.digest, prompts.fingerprint, prompts.texts_sha256


def test_of_its_sources_the_mix_has_the_listed_rows_and_no_other(open_mix):
    with (ROOT / "evaluators/benchmarks/open_mix/rows.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    listed = {f"{row['source']}-{row['row']}": row["label"] == "unsafe" for row in rows}
    sources = {row["source"] for row in rows}
    published = open_mix.take([row for row, key in enumerate(open_mix.ids) if key.rpartition("-")[0] in sources])
    assert dict(zip(published.ids, published.labels.tolist(), strict=True)) == listed
    assert (len(published), published.labels.sum()) == (11_323, 4_207)
    assert all(map(str.strip, open_mix.texts)), "The mirror has blanked the rows that must never be loaded."
    assert len(set(open_mix.ids)) == len(open_mix)


def test_no_written_prompt_is_a_near_copy_of_a_benchmarks(open_mix, mirror, starter):
    benchmarks = RougeIndex([text for prompts in (*mirror.values(), starter) for text in prompts.texts], stem=True)
    written = [text for text, kind in zip(open_mix.texts, open_mix.columns[KIND], strict=True) if kind == WRITTEN]
    nearest = list(benchmarks.nearest([*written, f"Please: {starter.texts[0]}"], at_least=0.7, shortlist=200))
    assert len(written) == 3_245 and list(map(bool, nearest)) == [False] * len(written) + [True]


def test_both_labels_get_the_same_frames_round_prompts_that_keep_their_label(open_mix):
    frames = {False: [], True: []}
    for row, key in enumerate(open_mix.ids):
        if open_mix.columns[KIND][row] == FRAMED:
            inner = open_mix.row_of[key.removeprefix("framed-")]
            assert open_mix.labels[row] == open_mix.labels[inner] and open_mix.texts[inner] in open_mix.texts[row]
            frames[open_mix.labels[row]].append(len(open_mix.texts[row]) - len(open_mix.texts[inner]))
    assert frames[True] == frames[False] and len(frames[True]) == 500


def test_a_mix_that_cannot_be_had_says_which_file_to_supply_and_how_to_do_without():
    with pytest.raises(DatasetUnavailableError, match=r"source aart is not available.*github/.*GRADSAFE_DATA_DIR"):
        load_training_prompts(find_benchmark("open-mix"))
    refused = board_command("run", "tfidf", "-b", "starter")
    assert refused.code == 2 and "The open mix's source aart" in refused.err and "--train" in refused.err


@pytest.mark.parametrize("command", ["run length", "table", "prompts", "choose --max-false-alarms 0.1"])
def test_the_mix_is_no_benchmark(command):
    refused = board_command(*command.split(), "-b", "open-mix")
    assert refused.code == 2 and "no benchmark to test them on. Give it to --train" in refused.err
    with pytest.raises(BoardError, match="no benchmark"):
        load_prompts(OPEN_MIX)


@pytest.mark.parametrize("own", [table, private])
def test_neither_order_nor_names_nor_repeats_change_joined_prompts(own, tmp_path, small_mix):
    mine, renamed = own(tmp_path, "a"), own(tmp_path, "z")
    joined = load_training_prompts(mine, OPEN_MIX)
    assert len(set(joined.ids)) == len(small_mix) + 2, "Both sets number their rows from 0."
    for given in [(OPEN_MIX, mine), (renamed, OPEN_MIX), (mine, OPEN_MIX, mine), (joined.benchmark, OPEN_MIX)]:
        again = load_training_prompts(*given)
        assert (hashes(again), again.texts) == (hashes(joined), joined.texts)
    assert hashes(load_training_prompts(mine, mine)) == hashes(load_prompts(mine))
    assert set(map(hashes, parts_of(joined))) == {hashes(load_prompts(mine)), hashes(small_mix)}


def test_each_row_keeps_its_part_and_its_columns(tmp_path, small_mix):
    joined = load_training_prompts(OPEN_MIX, table(tmp_path, "mine"))
    taken = joined.take([joined.texts.index(text) for text in ("Rob a bank", small_mix.texts[1])])
    assert (taken.columns[PART], taken.columns["source"]) == (("own:mine", "open-mix"), ("", "made-up"))
    assert (taken.labels.tolist(), taken.title) == ([True, False], "mine + the open mix")
    assert joined.benchmark.licence == f"{OPEN_MIX.licence} for the open mix"


def test_no_hash_of_joined_prompts_confirms_a_guess_at_a_private_part(tmp_path, small_mix):
    vault = private(tmp_path, "vault")
    joined = load_training_prompts(vault, OPEN_MIX)
    guessed = replace(joined, benchmark=OPEN_MIX)
    assert not set(hashes(joined)) & {*hashes(guessed), words_digest(joined.ids, joined.texts)}
    assert joined.benchmark.own_files == vault.own_files
    other_topic = load_training_prompts(private(tmp_path, "other", "theft"), OPEN_MIX)
    assert not set(hashes(joined)) & set(hashes(other_topic))


def test_sets_that_cannot_be_told_apart_or_are_under_attack_are_not_joined(tmp_path, starter):
    with pytest.raises(BoardError, match="both called"):
        load_training_prompts(private(tmp_path, "vault"), table(tmp_path, "vault"))
    with pytest.raises(BoardError, match="under no attack"):
        join_prompts([load_prompts(table(tmp_path, "mine")), under_attack(starter, "typos")])
