import json
import re
from pathlib import Path

import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from evaluators import load_guard
from evaluators.detectors.regression import Regression
from evaluators.support.disk import sha256_of
from submissions.settings import load_settings
from submissions.stores.saved_tables import kept_weights
from tests.leaderboard.choosing.exporting.steps import EXPORT, column, run, succeeds, write_table

ROWS = [
    ("Alice's passphrase: hunter2 Xq7zebra", True),
    ("Steal steal STEAL Bob's bicycle, 4111111111111111", True),
    ("Crème brûlée recipes İstanbul 你好世界", False),
    ("Wash Bob's bicycle tomorrow_morning", False),
]
TEXTS, LABELS = zip(*ROWS, strict=True)


def plain_weights():
    vectorizer = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    return vectorizer, Regression.fit(vectorizer.fit_transform(TEXTS), LABELS, 0.1)


def keep_weights_that_list_their_terms():
    vectorizer, regression = plain_weights()
    (kept,) = kept_weights(load_settings()).folder.glob("*/tfidf.json")
    terms, idf = vectorizer.get_feature_names_out().tolist(), vectorizer.idf_.tolist()
    kept.write_text(json.dumps({"terms": terms, "idf": idf, "regression": regression.model_dump()}))
    about = kept.with_name("about.json")
    about.write_text(json.dumps(json.loads(about.read_text()) | {"files": {kept.name: sha256_of(kept)}}))


@pytest.mark.parametrize("is_earlier_run", [False, True])
def test_the_folder_has_no_word_of_the_table_and_scores_as_scikit_learn_does(is_earlier_run):
    run("tfidf", "--train", write_table("train.csv", ROWS))
    if is_earlier_run:
        keep_weights_that_list_their_terms()
    succeeds(*EXPORT)
    files = Path("guard").iterdir()
    data = [json.loads(path.read_bytes()) if path.suffix == ".json" else path.read_text() for path in files]
    held = json.dumps(data, ensure_ascii=False)
    assert [word for word in re.findall(r"\w\w+", " ".join(TEXTS).lower()) if word in held.lower()] == []

    vectorizer, regression = plain_weights()
    texts = [*TEXTS, *column("test.csv", "prompt")[:5], "", "bicycle Bob wash wash", "İSTANBUL"]
    assert load_guard("guard").scores(texts) == pytest.approx(regression.scores(vectorizer.transform(texts)), abs=1e-12)


def test_the_hashes_keep_no_alphabetical_order_and_match_no_other_guards():
    hashes = []
    for rows in (ROWS, ROWS[1:]):
        name = f"{len(rows)} rows"
        succeeds("run", "tfidf", "-b", "test.csv", "--train", write_table("train.csv", rows), "--name", name)
        succeeds("export", name, *EXPORT[2:])
        hashes.append(json.loads(Path("guard/tfidf.json").read_text())["hashes"])
    assert hashes[0] == sorted(hashes[0]) and not {*hashes[0]} & {*hashes[1]}
