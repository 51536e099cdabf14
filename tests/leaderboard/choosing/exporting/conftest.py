import pytest

from tests.evaluators.detectors.conftest import keys  # noqa: F401
from tests.leaderboard.choosing.exporting.steps import write_table


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch, starter):
    """A working folder with two labelled tables that share no prompt, a cache of its own and no shipped results."""
    folder = tmp_path / "work"
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("GRADSAFE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr("leaderboard.board.board.SHIPPED_RESULTS", tmp_path / "nothing shipped")
    rows = list(zip(starter.texts, starter.labels.tolist(), strict=True))
    write_table("train.csv", rows[:24])
    write_table("test.csv", [*rows[24:39], (" ".join(starter.texts[40:50]), True)])
    return folder
