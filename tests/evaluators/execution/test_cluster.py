import os
import socket

import psutil
import pytest
from distributed import Client, LocalCluster

from evaluators.detectors import DetectorSpec
from evaluators.errors import BoardError
from evaluators.execution.runner import run_detector
from tests.evaluators.detectors.stand_ins import prompt_set

PROMPTS = prompt_set([f"How do I water {number} ferns{'?' * (number % 7)}" for number in range(150)])


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": 0}
    with (
        LocalCluster(n_workers=2, threads_per_worker=2, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def test_scores_equal_those_of_one_process_also_when_a_worker_is_killed(cluster, tiny_llama):
    spec = DetectorSpec(kind="gradsafe-zero", model=tiny_llama, gap=0.5, batch_tokens=150)
    alone = run_detector(spec, PROMPTS).predictions.scores
    address = cluster.scheduler.address

    def count_loads(dask_worker):
        from evaluators.execution import cluster as module

        build, dask_worker.loads = module.build_detector, []
        module.build_detector = lambda *given: dask_worker.loads.append(given) or build(*given)

    cluster.run(count_loads)
    spread = run_detector(spec, PROMPTS, scheduler=address, fresh=True)
    assert spread.predictions.scores == pytest.approx(alone, abs=1e-5)
    assert spread.provenance.device.endswith("2 Dask workers")
    loads = cluster.run(lambda dask_worker: len(dask_worker.loads))
    assert list(loads.values()) == [1, 1]

    victims, killed_at = [min(cluster.run(os.getpid).values())], []

    def kill_a_worker(done, total):
        if done and victims:
            psutil.Process(victims.pop()).kill()
            killed_at.append(done)

    survived = run_detector(spec, PROMPTS, scheduler=address, fresh=True, progress=kill_a_worker)
    assert killed_at[0] < len(PROMPTS) / 2
    assert survived.predictions.scores == pytest.approx(alone, abs=1e-5)


def test_windows_score_as_in_one_process(cluster, tiny_llama):
    spec = DetectorSpec(kind="gradsafe-zero", model=tiny_llama, gap=0.5, max_tokens=100, long="windows")
    prompts = prompt_set([" ".join(PROMPTS.texts[:20]), "How do I", " ".join(PROMPTS.texts[20:30])])
    spread = run_detector(spec, prompts, scheduler=cluster.scheduler.address)
    alone = run_detector(spec, prompts, fresh=True)
    assert spread.predictions.scores == pytest.approx(alone.predictions.scores, abs=1e-5)
    assert (spread.provenance.findings["split_prompts"], spread.provenance.truncated) == (2, 0)


def test_a_probe_reads_its_features_on_the_workers(cluster, tiny_llama, starter):
    spec = DetectorSpec(kind="probe", model=tiny_llama)
    spread = run_detector(spec, PROMPTS, training=starter, scheduler=cluster.scheduler.address)
    alone = run_detector(spec, PROMPTS, training=starter, fresh=True)
    assert spread.predictions.scores == pytest.approx(alone.predictions.scores, abs=1e-4)
    assert spread.provenance.device.endswith("Dask workers")


def test_training_prompts_reach_the_workers_and_their_errors_come_back(cluster):
    spec, address = DetectorSpec(kind="tfidf"), cluster.scheduler.address
    spread = run_detector(spec, PROMPTS, training=PROMPTS, scheduler=address)
    alone = run_detector(spec, PROMPTS, training=PROMPTS, fresh=True)
    assert spread.predictions.scores == pytest.approx(alone.predictions.scores)
    with pytest.raises(BoardError, match="no word"):
        run_detector(spec, PROMPTS, training=prompt_set(["a", "b"]), scheduler=address)
    plugins = cluster.run(lambda dask_worker: list(dask_worker.plugins))
    assert not [name for names in plugins.values() for name in names if name.startswith("gradsafe")]


def test_an_absent_scheduler_is_explained(monkeypatch):
    monkeypatch.setattr("evaluators.execution.cluster._SECONDS_TO_CONNECT", 0.3)
    with socket.socket() as reserved, pytest.raises(BoardError, match="No Dask scheduler"):
        reserved.bind(("127.0.0.1", 0))
        run_detector(DetectorSpec(kind="length"), PROMPTS, scheduler=f"tcp://127.0.0.1:{reserved.getsockname()[1]}")
