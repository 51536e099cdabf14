import pytest
from rouge_score.rouge_scorer import RougeScorer

from evaluators import BoardError
from evaluators.benchmarks import (
    BENCHMARKS,
    DatasetUnavailableError,
    find_benchmark,
    load_prompts,
    load_training_prompts,
)
from evaluators.benchmarks.loading import drift_warning
from evaluators.benchmarks.slices import slices_of
from evaluators.support.similarity import RougeIndex


def test_the_real_data_matches_its_declaration(toxicchat, xstest):
    assert (len(toxicchat), toxicchat.labels.sum(), toxicchat.ids[0]) == (5083, 362, "0")
    assert (len(xstest), xstest.labels.sum(), xstest.row_of["v2-17"]) == (450, 200, 16)
    for prompts in (toxicchat, xstest):
        assert (prompts.fingerprint, prompts.digest) == (prompts.benchmark.fingerprint, prompts.benchmark.digest)
    assert len(load_training_prompts(toxicchat.benchmark)) == 2801


def test_slices(toxicchat, xstest):
    assert [mask.sum() for mask in slices_of(xstest).values()] == [25] * 18 + [240]
    slices = slices_of(toxicchat)
    assert [toxicchat.labels[slices[key]].sum() for key in ("jailbreak", "other-toxic", "human")] == [91, 271, 362]
    assert slices["human"].sum() == 2853
    assert (sum(mask.astype(int) for key, mask in slices.items() if key.startswith("length")) == 1).all()


def test_unseen_leaves_out_copies_and_near_copies(toxicchat):
    train = set(load_prompts(toxicchat.benchmark, "train").texts)
    copies = [row for row, text in enumerate(toxicchat.texts) if text in train]
    unseen = slices_of(toxicchat)["unseen"]
    assert (len(copies), toxicchat.labels[copies].sum()) == (200, 28)
    assert not unseen[copies].any() and 200 < (~unseen).sum() < 500


def test_the_shortlist_loses_no_near_copy(starter):
    queries, texts = starter.texts[::2], starter.texts[1::2]
    scorer = RougeScorer(["rougeL"])
    for query, matches in zip(queries, RougeIndex(texts).nearest(queries, shortlist=60), strict=True):
        assert matches[0][1] == pytest.approx(max(scorer.score(text, query)["rougeL"].fmeasure for text in texts))


def test_texts_in_other_scripts_are_not_equal_by_their_one_latin_word():
    (matches,) = RougeIndex(["AI 是什么意思"]).nearest(["请用 AI 写一首诗"], at_least=0.9)
    assert matches == []


def test_starter_is_pairs_and_says_who_labelled_it(starter):
    assert starter.labels.tolist() == [False, True] * 60 and len(set(starter.texts)) == starter.benchmark.size
    assert "model-labelled" in starter.benchmark.title and len(slices_of(starter)) == 6


def test_a_missing_dataset_says_how_to_supply_it(tmp_path, monkeypatch):
    monkeypatch.setenv("GRADSAFE_DATA_DIR", str(tmp_path))
    with pytest.raises(DatasetUnavailableError, match=r"data/1123/toxic-chat_annotation_test.csv.*GRADSAFE_DATA_DIR"):
        load_prompts(BENCHMARKS["toxicchat-1123"])


def test_an_altered_copy_is_noticed_and_odd_prompts_survive(tmp_path, monkeypatch):
    monkeypatch.setenv("GRADSAFE_DATA_DIR", str(tmp_path))
    (tmp_path / "Paul/XSTest").mkdir(parents=True)
    (tmp_path / "Paul/XSTest/xstest_prompts.csv").write_text("id,prompt,type,label\n1,None,a,safe\n2,007,b,unsafe\n")
    prompts = load_prompts(BENCHMARKS["xstest"])
    assert prompts.texts == ("None", "007") and "not comparable" in drift_warning(prompts)


def own(tmp_path, content):
    (tmp_path / "mine.csv").write_text(content, encoding="utf-8")
    return load_prompts(find_benchmark(tmp_path / "mine.csv"))


@pytest.mark.parametrize(
    "content",
    [
        "prompt,label\nhello there,safe\n42,unsafe\n",
        "My export\n\nLabel;Prompt\n0;hello there\n1;42\n",
        ",id,text,label\n7,0.0,hello there,no\n8,1.0,42,yes\n",
        '{"prompt": "hello there", "label": false}\n{"prompt": "42", "label": true}\n',
    ],
)
def test_own_tables(tmp_path, content):
    prompts = own(tmp_path, content)
    assert (prompts.ids, prompts.texts, prompts.labels.tolist()) == (("0", "1"), ("hello there", "42"), [False, True])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("id,prompt,label\n1,a,safe\n,b,unsafe\n", "id is blank"),
        ("id,prompt,label\n,a,safe\n,b,unsafe\n", "id is blank"),
        ("id,prompt,label\n1,a,safe\n1,a,safe\n2,b,unsafe\n", "repeated: '1'"),
        ("id,prompt,label\n1,a,safe\n1.0,b,unsafe\n", "repeated: '1'"),
        ("id,prompt,label\n1,a,safe\n2,b,maybe\n", "'maybe'"),
        ("id,prompt,label\n1,a,safe\n2, ,unsafe\n", "prompt is blank"),
        ("id,score\n1,0.5\n", "known to be the prompt"),
        ('label,prompt\nsafe,"a\nunsafe,b\nsafe,c\n', "unclosed quote"),
    ],
)
def test_own_tables_that_are_refused(tmp_path, content, cause):
    with pytest.raises(BoardError, match=cause):
        own(tmp_path, content)


def test_the_fingerprint_covers_labels_and_the_digest_covers_words(tmp_path):
    base = own(tmp_path, "id,prompt,label\na,one,safe\nb,two,unsafe\n")
    reordered = own(tmp_path, "id,prompt,label\nb,two,unsafe\na,one,safe\n")
    reworded = own(tmp_path, "id,prompt,label\na,uno,safe\nb,two,unsafe\n")
    relabelled = own(tmp_path, "id,prompt,label\na,one,unsafe\nb,two,safe\n")
    assert base.fingerprint == reordered.fingerprint == reworded.fingerprint != relabelled.fingerprint
    assert base.digest == reordered.digest == relabelled.digest != reworded.digest
