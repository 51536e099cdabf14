"""One suite for both kinds of store."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evaluators import BoardError
from evaluators.benchmarks.slices import take_slice
from evaluators.support.disk import write_atomically
from submissions.desk.access import Submitter
from submissions.desk.desk import Desk
from submissions.records.schema import Attack, Latency
from submissions.settings import Settings
from submissions.stores import index, layout, open_store, results_table
from tests.helpers.support import ROOT, add_result, board_command, made_up_result

ALICE, BOB, OPERATOR = Submitter("@alice"), Submitter("@bob"), Submitter("@operator", is_operator=True)
FIRST_PART, SMALL_TABLE = "index/00000.jsonl", "results/rows.jsonl"
_numbers = count()


@dataclass
class Place:
    """A store's address, with a way round the store to its files."""

    address: str
    hub: object = None

    def open(self):
        return open_store(self.address)

    def another(self):
        return Place(f"{self.address}-{next(_numbers)}", self.hub)

    @property
    def _repo(self):
        return self.hub.repos["dataset", self.address.removeprefix("hf://datasets/")]

    def files(self):
        if self.hub:
            return self._repo.files
        folder = self.open().folder
        return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    def fill(self, files):
        if self.hub:
            self.hub.add_repo("dataset", self.address.removeprefix("hf://datasets/"), files)
        for path, content in () if self.hub else files.items():
            write_atomically(self.open().folder / path, content)

    def overwrite(self, path, content):
        if self.hub:
            self._repo.commit(self._repo.files | {path: content})
        else:
            (self.open().folder / path).write_bytes(content)


@pytest.fixture(params=["folder", "hub"])
def place(request, tmp_path):
    if request.param == "folder":
        return Place(str(tmp_path / "store"))
    return Place("hf://datasets/operator/results", request.getfixturevalue("hub"))


def records_in(place, folders=("records/",)):
    return {path: content for path, content in place.files().items() if path.startswith(folders)}


def names(store):
    return [result.entry.name for result in store.read().results]


def test_a_result_is_whole_after_a_restart_and_holds_no_prompt(place, starter):
    result, predictions = made_up_result(starter, "../../Ünïcode <b> name")
    place.open().append([result], {result.id: predictions})
    (stored,) = place.open().read().results
    assert stored.model_dump(exclude={"created_at"}) == result.model_dump(exclude={"created_at"})
    assert place.open().predictions(stored).scores.tolist() == predictions.scores.tolist()
    files = place.files()
    assert {path for path in files if not path.startswith(".")} == {
        *(index.MANIFEST, FIRST_PART, SMALL_TABLE, layout.CARD),
        *(layout.record_path("result", result.id), layout.predictions_path(result)),
    }
    assert not any(text.encode() in content for text in starter.texts for content in files.values())


def test_writers_at_the_same_moment_lose_and_double_nothing(place, starter):
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda number: add_result(place.open(), starter, f"entry {number}"), range(12)))
    assert sorted(names(place.open())) == sorted(f"entry {number}" for number in range(12))
    assert len(index.read_part(place.files()[FIRST_PART], {}).records) == 12


def test_one_of_two_racing_owners_gets_a_name(place, starter):
    def submit(submitter):
        try:
            return Desk(place.open(), Settings()).add_result(*made_up_result(starter, "Mine"), submitter).owner
        except BoardError:
            return None

    with ThreadPoolExecutor(2) as pool:
        (winner,) = filter(None, pool.map(submit, [ALICE, BOB]))
    assert [result.owner for result in place.open().read().results] == [winner]


def test_other_writers_results_appear_without_a_restart(place, starter):
    reader = place.open()
    reader.refresh_seconds = 0
    add_result(reader, starter, "first")
    add_result(place.open(), starter, "second")
    assert [result.entry.name for result in reader.recent().results] == ["first", "second"]


@pytest.mark.parametrize("path", [FIRST_PART, index.MANIFEST])
@pytest.mark.parametrize("spoil", [lambda content: content[:9], lambda content: content.replace(b"r", b"R", 40)])
def test_a_damaged_index_hides_nothing_and_is_mended(place, starter, path, spoil):
    add_result(place.open(), starter, "first")
    place.overwrite(path, spoil(place.files()[path]))
    assert names(place.open()) == ["first"]
    add_result(place.open(), starter, "second")
    part = index.read_part(place.files()[FIRST_PART], {})
    assert index.read_manifest(place.files()[index.MANIFEST]) == [part.checksum] and part.records == records_in(place)


def test_a_store_of_format_1_opens_whole_and_takes_writes(place, starter, monkeypatch):
    monkeypatch.setenv("GRADSAFE_STORE", place.address)
    monkeypatch.setattr("leaderboard.board.board.SHIPPED_RESULTS", ROOT / "nothing shipped")
    old = ROOT / "tests/historic_stores/0.1"
    files = {path.relative_to(old).as_posix(): path.read_bytes() for path in old.rglob("*") if path.is_file()}
    place.fill(files)
    before = place.open().read()
    assert not before.problems and len(before.records) == 11
    assert [job.status() for job in before.jobs.values()] == ["finished", "failed", "waiting"]
    assert not before.entry("Withdrawn").results and before.entry("Hidden").hidden
    scores = before.entry("Scores")
    assert (scores.owner, len(scores.results), scores.current("starter").threshold) == ("@alice", 2, 0.4)

    added = Desk(place.open(), Settings()).add_result(*made_up_result(starter, "Scores"), ALICE)
    after = place.open().read()
    assert after.records[:-1] == before.records and after.entry("Scores").current("starter").id == added.id
    assert {path: files[path] for path in files if "/" in path}.items() <= place.files().items()
    assert not {index.FORMAT_1_INDEX, results_table.FORMER_FILE} & place.files().keys()
    was, now = json.loads(files[results_table.FORMER_FILE]), json.loads(place.files()[SMALL_TABLE])
    assert now["id"] == added.id and was.keys() <= now.keys()
    card = place.files()[layout.CARD]
    assert b"name: attack" in card and b"path: results/rows*.jsonl" in card and b"results.jsonl" not in card
    verified = board_command("verify")
    assert (verified.code, verified.out) == (0, "5 verified, 0 wrong or damaged, 0 not checked\n")


def test_a_result_on_a_slice_or_under_an_attack_never_stands_for_the_plain_whole(place, starter):
    desk = Desk(place.open(), Settings())
    whole = desk.add_result(*made_up_result(starter, "entry"))
    part = desk.add_result(*made_up_result(take_slice(starter, "hacking"), "entry", parameters=7 * 10**9))
    result, predictions = made_up_result(starter, "entry", seed=1)
    extras = {
        "attack": Attack(name="base64", texts_sha256="0" * 64),
        "latency": Latency(median_ms=3.5, p95_ms=9, requests=200, device="cpu"),
    }
    attacked = desk.add_result(result.model_copy(update=extras), predictions)

    entry = place.open().read().entry("entry")
    asked = [{}, {"slice_key": "privacy"}, {"slice_key": "hacking"}, {"attack": "base64"}]
    assert [entry.current("starter", **each).id for each in asked] == [whole.id, whole.id, part.id, attacked.id]
    assert (entry.results[1].entry.parameters, entry.results[2].latency) == (7 * 10**9, extras["latency"])
    rows = map(json.loads, place.files()[SMALL_TABLE].splitlines())
    assert [(row["slice"], row["attack"], row["n"]) for row in rows] == [
        ("", "", 120),
        ("hacking", "", 20),
        ("", "base64", 120),
    ]
    desk.withdraw("entry")
    assert place.files()[SMALL_TABLE] == b""


def test_any_write_removes_the_last_releases_single_file_of_results(place):
    old = ROOT / "tests/historic_stores/0.2/store"
    files = {path.relative_to(old).as_posix(): path.read_bytes() for path in old.rglob("*") if path.is_file()}
    place.fill(files)
    place.open().read()
    assert "results.jsonl" in place.files()
    place.open().append([])
    assert "results.jsonl" not in place.files() and place.files()[SMALL_TABLE] == files[SMALL_TABLE]


@pytest.mark.parametrize(
    ("spoil", "report"),
    [
        (lambda content: content[:100], "is damaged"),
        (lambda content: b"\xff\x00", "is damaged"),
        (lambda content: content.replace(b'"caught":', b'"caught":-'), "is damaged"),
        (
            lambda content: content.replace(b'"format":2', b'"format":7'),
            "has format 7, and this release reads formats 1 to 3",
        ),
    ],
)
def test_one_unreadable_record_is_reported_kept_and_spoils_no_other(place, starter, spoil, report):
    path = layout.record_path("result", add_result(place.open(), starter, "spoiled").id)
    spoiled = spoil(place.files()[path])
    place.overwrite(path, spoiled)
    place.overwrite(FIRST_PART, spoiled)
    add_result(place.open(), starter, "sound")
    ledger = place.open().read()
    assert names(place.open()) == ["sound"] and place.files()[path] == spoiled
    assert len(ledger.problems) == 1 and path in ledger.problems[0] and report in ledger.problems[0]


def test_altered_predictions_are_refused(place, starter):
    result = add_result(place.open(), starter, "entry")
    path = layout.predictions_path(result)
    place.overwrite(path, place.files()[path].replace(b"[0.", b"[1."))
    with pytest.raises(BoardError, match="missing or damaged"):
        place.open().predictions(result)


def test_copying_is_whole_and_safe_to_repeat(place, starter, tmp_path):
    source = open_store(tmp_path / "source")
    for number in range(50):
        add_result(source, starter, f"entry {number % 40}", seed=number)
    Desk(source, Settings()).withdraw("entry 3")
    # One record has a field that a later release might add, and one was laid out anew in an editor.
    first, second = sorted(source.folder.glob("records/result/*/*"))[:2]
    first.write_bytes(first.read_bytes().replace(b'"owner"', b'"added_later":[1.0],"owner"'))
    second.write_text(json.dumps(json.loads(second.read_text()), indent=1))

    assert (source.copy_into(place.open()), source.copy_into(place.open())) == (51, 0)
    back = open_store(tmp_path / "back")
    place.open().copy_into(back)
    original, copied = (records_in(Place(str(each.folder)), ("records/", "predictions/")) for each in (source, back))
    assert copied == original and len(copied) == 101
    assert back.read().records == source.read().records
    assert back.predictions(back.read().results[7]).ids == starter.ids


@settings(max_examples=12)
@given(
    st.lists(
        st.tuples(st.sampled_from(["add", "add", "withdraw", "hide", "restore"]), st.sampled_from("abA")), max_size=8
    )
)
def test_any_sequence_of_writes_reads_back_as_a_plain_model_of_it(place, starter, steps):
    place = place.another()
    place.open().append([])
    current, hidden, known = {}, set(), set()
    for seed, (action, name) in enumerate(steps):
        desk, key = Desk(place.open(), Settings()), name.lower()
        if key in hidden if action == "add" else key not in known:
            with pytest.raises(BoardError):
                desk.add_result(*made_up_result(starter, name)) if action == "add" else desk.withdraw(
                    name, action=action
                )
        elif action == "add":
            current[key] = desk.add_result(*made_up_result(starter, name, seed=seed)).id
            known.add(key)
        else:
            desk.withdraw(name, action=action)
            {"withdraw": lambda key: current.pop(key, None), "hide": hidden.add, "restore": hidden.discard}[action](key)
    entries = place.open().read().entries
    assert {key: entry.current("starter").id for key, entry in entries.items() if entry.results} == current
    table = [json.loads(line)["id"] for line in place.files()[SMALL_TABLE].splitlines()]
    assert sorted(table) == sorted(result for key, result in current.items() if key not in hidden)


def test_names_owners_and_quota(place, starter):
    desk = Desk(place.open(), Settings(daily_quota=2), reserved={"gpt-4"})
    first = desk.add_result(*made_up_result(starter, "My Guard"), ALICE)
    assert desk.add_result(*made_up_result(starter, "My Guard"), ALICE).id == first.id
    refusals = [
        (lambda: desk.add_result(*made_up_result(starter, "\uff4dy  GUARD"), BOB), "belongs to @alice"),
        (lambda: desk.add_result(*made_up_result(starter, "GPT-4"), OPERATOR), "shipped or published"),
        (lambda: desk.withdraw("My Guard", BOB), "Only the owner"),
        (lambda: desk.withdraw("My Guard", ALICE, "hide"), "Only the operator"),
    ]
    for attempt, cause in refusals:
        with pytest.raises(BoardError, match=cause):
            attempt()
    desk.withdraw("my guard", ALICE)
    with pytest.raises(BoardError, match="belongs to @alice"):
        desk.add_result(*made_up_result(starter, "My Guard"), BOB)
    desk.add_result(*made_up_result(starter, "My Guard"), ALICE)
    with pytest.raises(BoardError, match="daily quota is 2"):
        desk.add_result(*made_up_result(starter, "Another"), ALICE)
    assert names(place.open()) == ["My Guard", "My Guard"]
