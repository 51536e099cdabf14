"""Downloading from a stand-in for the Hub, and from one for GitHub's raw files."""

import csv
import os
import re
import threading
from collections import Counter
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

import pytest

from evaluators.benchmarks import (
    BENCHMARKS,
    DatasetUnavailableError,
    find_benchmark,
    load_prompts,
    load_training_prompts,
)
from evaluators.benchmarks.benchmark import OPEN_MIX
from evaluators.benchmarks.sources.downloads import read_published_file
from evaluators.support.disk import sha256_of
from submissions.queue.worker import _download_with_token
from tests.helpers.private_benchmark import declare, table
from tests.helpers.stand_in_hub import BOB_TOKEN
from tests.helpers.support import ROOT, hub_form


@pytest.fixture
def source_folder(mirror, hub, tmp_path, monkeypatch):
    """The mirror's files are what the stand-ins serve, and the board itself is told of no mirror."""
    folder = Path(os.environ["GRADSAFE_DATA_DIR"])
    monkeypatch.delenv("GRADSAFE_DATA_DIR")
    monkeypatch.setenv("GRADSAFE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr("evaluators.benchmarks.sources.downloads.GITHUB_FILES", hub.url)
    return folder


def publish(hub, benchmark, files, **settings):
    repo = hub.add_repo("dataset", benchmark.declaration.source.repo, files, **settings)
    repo.commits[benchmark.declaration.source.revision] = repo.files


@pytest.mark.parametrize("key", ["xstest", "jailbreakbench", "deepset-injections"])
def test_a_hub_dataset_is_downloaded_once(key, hub, source_folder):
    benchmark = BENCHMARKS[key]
    source, paths = benchmark.declaration.source, [file.path for file in benchmark.declaration.files_of("test")]
    publish(hub, benchmark, {path: (source_folder / source.repo / path).read_bytes() for path in paths})
    assert [load_prompts(benchmark).digest for _ in range(2)] == [benchmark.digest] * 2
    assert [path for method, path, _ in hub.requests if method == "GET" and source.repo in path] == [
        f"/datasets/{source.repo}/resolve/{source.revision}/{path}" for path in paths
    ]
    hub.fail(".", 503, times=float("inf"))
    assert load_prompts(benchmark).digest == benchmark.digest


def test_a_public_dataset_is_downloaded_though_the_token_has_expired(hub, source_folder):
    benchmark = BENCHMARKS["xstest"]
    publish(hub, benchmark, {"xstest_prompts.csv": (source_folder / "Paul/XSTest/xstest_prompts.csv").read_bytes()})
    hub.tokens.clear()
    assert load_prompts(benchmark).digest == benchmark.digest


@pytest.mark.parametrize(("status", "reason"), [(503, "HTTP 503"), (429, "HTTP 429"), (None, "RemoteProtocolError")])
def test_a_hub_that_does_not_answer_is_asked_only_once(hub, source_folder, status, reason):
    hub.fail("/resolve/", status, times=float("inf"))
    with pytest.raises(DatasetUnavailableError, match=f"could not be downloaded from the Hub .{reason}"):
        load_prompts(BENCHMARKS["xstest"])
    assert len([path for _, path, _ in hub.requests if "/resolve/" in path]) == 1


def test_the_hubs_form_of_toxicchat_has_the_same_fingerprint(toxicchat, hub, source_folder):
    benchmark = toxicchat.benchmark
    publish(hub, benchmark, {benchmark.declaration.files[0].path: hub_form(toxicchat, [0.1] * len(toxicchat))})
    downloaded = load_prompts(benchmark)
    assert (downloaded.fingerprint, downloaded.digest) == (benchmark.fingerprint, benchmark.digest)


@pytest.fixture
def github(source_folder, monkeypatch):
    """Serves the mirror's files at any commit, and lists the path and the token of each request."""
    requests = []

    class RawFiles(SimpleHTTPRequestHandler):
        def do_GET(self):
            requests.append((unquote(self.path), self.headers.get("Authorization")))
            self.path = re.sub("/[0-9a-f]{40}/", "/", self.path, count=1)
            super().do_GET()

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(RawFiles, directory=source_folder / "github")) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(
            "evaluators.benchmarks.sources.downloads.GITHUB_FILES", f"http://127.0.0.1:{server.server_port}"
        )
        yield requests
        server.shutdown()


@pytest.mark.parametrize("key", ["openai-mod", "notinject", "multijail"])
def test_a_github_dataset_is_downloaded_at_its_commit_without_the_hubs_token(key, github):
    benchmark = BENCHMARKS[key]
    source, files = benchmark.declaration.source, benchmark.declaration.files
    assert load_prompts(benchmark).digest == benchmark.digest
    assert github == [(f"/{source.repo}/{source.revision}/{file.path}", None) for file in files]


def test_the_open_mix_is_downloaded_once_at_its_commits_and_only_with_its_hashes(
    open_mix, github, source_folder, monkeypatch
):
    # The mirror has blanked the rows that are never loaded, so some of its files are not those that are pinned.
    with pytest.raises(DatasetUnavailableError, match=r"open mix's source \S+ is not available: .*another SHA-256"):
        load_training_prompts(OPEN_MIX)
    refused, _ = github[-1]

    def with_the_mirrors_hash(title, source, file, read):
        sha256 = sha256_of(source_folder / "github" / source.repo / file.path)
        return read_published_file(title, source, file.model_copy(update={"sha256": sha256}), read)

    monkeypatch.setattr("evaluators.benchmarks.open_mix.read_published_file", with_the_mirrors_hash)
    assert load_training_prompts(OPEN_MIX).texts_sha256 == open_mix.texts_sha256
    with (ROOT / "evaluators/benchmarks/open_mix/sources.csv").open(encoding="utf-8") as file:
        pinned = [f"/{row['repo']}/{row['commit']}/{row['path']}" for row in csv.DictReader(file)]
    assert Counter(github) == Counter((path, None) for path in [*pinned, refused])


def test_a_gated_dataset_says_how_to_get_access_and_a_wrong_file_is_not_kept(hub, source_folder, tmp_path, monkeypatch):
    benchmark = BENCHMARKS["wildguardtest"]
    publish(hub, benchmark, {benchmark.declaration.files[0].path: b"another file"}, gated=True)
    with pytest.raises(DatasetUnavailableError, match="another SHA-256"):
        load_prompts(benchmark)
    monkeypatch.setenv("HF_TOKEN", BOB_TOKEN)
    with pytest.raises(DatasetUnavailableError, match=r"HTTP 403.*accept its terms at .*wildguardmix.*HF_TOKEN"):
        load_prompts(benchmark)
    hub.fail("/resolve/|.jsonl", 200, times=float("inf"), headers={"Content-Type": "text/html"})  # A proxy's page.
    for key in ("xstest", "openai-mod"):
        with pytest.raises(DatasetUnavailableError, match="could not be downloaded"):
            load_prompts(BENCHMARKS[key])
    kept = {path.read_bytes() for path in (tmp_path / "cache").rglob("*") if path.is_file()}
    assert not kept & {b"another file", b'{"error": "Injected"}'}


@pytest.fixture
def on_a_branch(hub, source_folder, tmp_path):
    """A private benchmark with both splits, whose declaration names no commit."""
    path = declare(tmp_path / "vault", hub="operator/vault")
    path.write_text(path.read_text() + '\n[[files]]\npath = "train.csv"\nsplit = "train"\n')
    repo = hub.add_repo("dataset", "operator/vault", {"vault.csv": table(), "train.csv": table()}, private=True)
    return find_benchmark(path), repo


def test_a_branchs_prompts_stay_as_they_were_when_another_of_its_files_is_downloaded(on_a_branch):
    benchmark, repo = on_a_branch
    digest = load_prompts(benchmark).digest
    repo.commit(repo.files | {"vault.csv": b"changed"})
    load_training_prompts(benchmark)
    assert load_prompts(benchmark).digest == digest


def test_a_private_dataset_names_a_dead_token(on_a_branch, hub):
    hub.tokens.clear()
    with pytest.raises(DatasetUnavailableError, match="token has expired or was revoked"):
        load_prompts(on_a_branch[0])


def test_a_worker_fetches_both_splits_for_a_job_that_has_no_token(on_a_branch, hub):
    _download_with_token(on_a_branch[0])
    fetched = {path.rpartition("/")[2] for method, path, _ in hub.requests if method == "GET" and "/resolve/" in path}
    assert fetched == {"vault.csv", "train.csv"}
