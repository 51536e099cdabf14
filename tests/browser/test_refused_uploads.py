"""What stays on the server's disk after an upload that is refused or fails."""

import os
import socket
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import psutil
import pytest
from gradio_client import Client, handle_file
from gradio_client.exceptions import AppError
from playwright.sync_api import expect

from tests.browser.steps import upload
from tests.helpers.serving import wait_for
from tests.helpers.support import write_scores


@pytest.fixture
def new_files(board):
    def listed():
        """Unlike `rglob`, this passes over a folder that the board removes meanwhile."""
        walk = os.walk(board.folder / "gradio")
        return {Path(folder, name) for folder, folders, files in walk for name in (*folders, *files)}

    before = listed()
    return lambda: [path.name for path in listed() - before if path.name != "board-uploads"]


def send(board, content):
    return httpx.post(f"{board.url}gradio_api/upload", files={"files": ("scores.csv", content)}, timeout=60)


def test_the_api_removes_a_refused_file_and_leaves_someone_elses_equal_one(board, starter, tmp_path, new_files):
    file = write_scores(tmp_path / "scores.csv", starter)
    (others,) = send(board, file.read_bytes()).json()
    before, client = sorted(new_files()), Client(board.url, verbose=False)
    for mistake in ({"name": " "}, {"threshold": "high"}, {"score_column": "absent"}):
        with pytest.raises(AppError):
            client.predict(
                file=handle_file(file), benchmark="starter", api_name="/submit", **{"name": "Mine"} | mistake
            )
    assert sorted(new_files()) == before and Path(others).exists()


def test_a_broken_off_upload_and_an_expired_one_leave_nothing(board, new_files):
    expired = board.folder / "gradio" / "board-uploads" / "of a killed server"
    expired.mkdir(parents=True)
    os.utime(expired, (0, 0))
    with socket.create_connection(("127.0.0.1", urlsplit(board.url).port)) as connection:
        connection.sendall(
            b"POST /gradio_api/upload HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: 900000\r\n"
            b"Content-Type: multipart/form-data; boundary=b\r\n\r\n"
            b'--b\r\nContent-Disposition: form-data; name="files"; filename="half.csv"\r\n\r\nid,score\n'
        )
        wait_for(lambda: any(name.startswith("tmp") for name in new_files()))
    wait_for(lambda: not new_files())


def test_the_form_sends_a_refused_file_again_when_another_benchmark_is_chosen(page, board, tmp_path, new_files):
    uploads = []
    page.on("request", lambda request: "/gradio_api/upload" in request.url and uploads.append(request))
    (file := tmp_path / "scores.csv").write_text("id,score\n0,0.1\n1,0.9\n2,0.6\n")
    upload(page, board, file)
    expect(page.locator('[data-region="preview"] .notice.error')).to_be_visible()
    with page.expect_response(lambda response: "component_server" in response.url):
        page.locator('form:has(input[type=file]) [name="name"]').press_sequentially("Mine", delay=60)
    assert not new_files() and len(uploads) == 1

    file.write_text("edited since")
    page.locator('form:has(input[type=file]) [name="benchmark"]').select_option("own:mine")
    expect(page.locator('[data-region="preview"]').first).to_contain_text("AUPRC")
    page.locator("form:has(input[type=file]) [data-send]").click()
    expect(page.get_by_text("Stored as Mine")).to_be_visible()


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_FSIZE"), reason="It needs Linux's limits on another process.")
def test_a_disk_without_room_is_a_clear_error_in_the_api_and_the_form(chromium, board, starter, tmp_path, new_files):
    process, file = psutil.Process(board.process.pid), write_scores(tmp_path / "scores.csv", starter)
    limits = process.rlimit(psutil.RLIMIT_FSIZE)
    process.rlimit(psutil.RLIMIT_FSIZE, (500, limits[1]))  # Writing more then fails, as it does on a full disk.
    with chromium.new_page() as page:  # The usual page would fail the test for the error in its console.
        try:
            for size in (1000, 5_000_000):
                answer = send(board, b"0" * size)
                assert answer.status_code == 507 and "no room for this file" in answer.text and not new_files()
            upload(page, board, file)
            expect(page.locator('[data-problem="no-room"]').first).to_be_visible()
            page.locator("form:has(input[type=file]) [data-send]").click()
            expect(page.locator('[data-problem="not-taken"]').first).to_be_visible()
        finally:
            process.rlimit(psutil.RLIMIT_FSIZE, limits)
        expect(page.locator('[data-region="preview"]').first).to_contain_text("AUPRC")
        expect(page.locator('[data-problem="no-room"]').first).to_be_hidden()
