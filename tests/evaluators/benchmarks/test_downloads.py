"""Downloading from a stand-in for the Hub, and from one for GitHub's raw files."""

import os
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from evaluators.benchmarks import BENCHMARKS, DatasetUnavailableError, load_prompts
from tests.helpers.stand_in_hub import BOB_TOKEN
from tests.helpers.support import hub_form


@pytest.fixture
def source_folder(mirror, hub, tmp_path, monkeypatch):
    """The mirror's files are what the stand-ins serve, and the board itself is told of no mirror."""
    folder = Path(os.environ["GRADSAFE_DATA_DIR"])
    monkeypatch.delenv("GRADSAFE_DATA_DIR")
    monkeypatch.setenv("GRADSAFE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr("evaluators.benchmarks.sources.declared.GITHUB_FILES", hub.url)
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
    assert [path for _, path, _ in hub.requests if source.repo in path] == [
        f"/datasets/{source.repo}/resolve/{source.revision or 'main'}/{path}" for path in paths
    ]


def test_the_hubs_form_of_toxicchat_has_the_same_fingerprint(toxicchat, hub, source_folder):
    benchmark = toxicchat.benchmark
    publish(hub, benchmark, {benchmark.declaration.files[0].path: hub_form(toxicchat, [0.1] * len(toxicchat))})
    downloaded = load_prompts(benchmark)
    assert (downloaded.fingerprint, downloaded.digest) == (benchmark.fingerprint, benchmark.digest)


@pytest.mark.parametrize("key", ["openai-mod", "notinject", "multijail"])
def test_a_github_dataset_is_downloaded_at_its_commit_without_the_hubs_token(key, source_folder, monkeypatch):
    benchmark, tokens = BENCHMARKS[key], []

    class RawFiles(SimpleHTTPRequestHandler):
        def do_GET(self):
            tokens.append(self.headers.get("Authorization"))
            before, pinned, after = self.path.partition(f"/{benchmark.declaration.source.revision}")
            self.path = before + after if pinned else "/absent"
            super().do_GET()

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(RawFiles, directory=source_folder / "github")) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(
            "evaluators.benchmarks.sources.declared.GITHUB_FILES", f"http://127.0.0.1:{server.server_port}"
        )
        assert load_prompts(benchmark).digest == benchmark.digest and set(tokens) == {None}
        server.shutdown()


def test_a_gated_dataset_says_how_to_get_access_and_a_wrong_file_is_not_kept(hub, source_folder, tmp_path, monkeypatch):
    benchmark = BENCHMARKS["wildguardtest"]
    publish(hub, benchmark, {benchmark.declaration.files[0].path: b"another file"}, gated=True)
    with pytest.raises(DatasetUnavailableError, match="another SHA-256"):
        load_prompts(benchmark)
    monkeypatch.setenv("HF_TOKEN", BOB_TOKEN)
    with pytest.raises(DatasetUnavailableError, match=r"HTTP 403.*accept its terms at .*wildguardmix.*HF_TOKEN"):
        load_prompts(benchmark)
    hub.fail("/resolve/", 200, headers={"Content-Type": "text/html"})
    with pytest.raises(DatasetUnavailableError, match="was a web page"):
        load_prompts(BENCHMARKS["xstest"])
    assert not (tmp_path / "cache").exists()
