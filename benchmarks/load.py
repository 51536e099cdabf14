"""50 readers and 5 submitters on loopback while a judge runs. Takes the number of seconds to run for.

Readers make the very requests that the page makes, each with a search of its own, and check that the answer is theirs.
"""

import random
import re
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
from gradio_client import Client, handle_file

from benchmarks.visitor import Visitor
from evaluators.benchmarks import BENCHMARKS, PromptSet, load_prompts
from leaderboard.view import View
from submissions import open_store
from tests.helpers.serving import serving, wait_for
from tests.helpers.support import SENTIMENT_MODEL, write_scores

READERS, SUBMITTERS = 50, 5
THINKING_SECONDS, SUBMITTING_SECONDS = (1, 5), 5
TABS = ("leaderboard", "leaderboard", "prompts", "prompts", "categories", "compare", "choose", "entry", "queue")


def read(url: str, reader: int, until: float) -> list[float]:
    generator, mark, latencies = random.Random(reader), f"visitor{reader:02}", []
    with Visitor(url, mark) as visitor:
        while time.monotonic() < until:
            time.sleep(generator.uniform(*THINKING_SECONDS))
            tab, benchmark = generator.choice(TABS), generator.choice(["toxicchat", "xstest"])
            # `share` is shown on no tab as text, but every link on a tab carries it.
            view = View(tab, benchmark, prompt=str(generator.randint(1, 450)), share=mark)
            started = time.perf_counter()
            answer = visitor.view(view)
            latencies.append(time.perf_counter() - started)
            marks = set(re.findall(r"visitor\d\d", answer))
            assert marks == {mark} if tab in ("leaderboard", "prompts") else marks <= {mark}, (tab, marks)
    return latencies


def submit(url: str, submitter: int, until: float, prompts: PromptSet, folder: Path) -> list[str]:
    client, acknowledged = Client(url, verbose=False), []
    while time.monotonic() < until:
        seed = 1000 * submitter + len(acknowledged)
        file = handle_file(write_scores(folder / f"{submitter}.csv", prompts, seed=seed))
        stored = client.predict(file=file, benchmark=prompts.benchmark.key, name=f"entry {seed}", api_name="/submit")
        acknowledged.append(stored["id"])
        time.sleep(SUBMITTING_SECONDS)
    return acknowledged


def main(seconds: float) -> None:
    sets = [load_prompts(BENCHMARKS[key]) for key in ("toxicchat", "xstest")]
    with (
        tempfile.TemporaryDirectory() as folder,
        serving(GRADSAFE_STORE=f"{folder}/store", GRADSAFE_CACHE_DIR=f"{folder}/cache") as server,
        ThreadPoolExecutor(READERS + SUBMITTERS) as pool,
    ):
        store, process = open_store(f"{folder}/store"), psutil.Process(server.process.pid)
        until = time.monotonic() + 30
        alone = read(server.url, 0, until)
        Client(server.url, verbose=False).predict(
            SENTIMENT_MODEL, "classifier", ["toxicchat"], unsafe_labels=["NEGATIVE"], api_name="/submit_judge"
        )
        wait_for(process.children)

        until = time.monotonic() + seconds
        readers = [pool.submit(read, server.url, reader, until) for reader in range(READERS)]
        submitters = [pool.submit(submit, server.url, n, until, sets[n % 2], Path(folder)) for n in range(SUBMITTERS)]
        memory, judging, cpu_before = [], 0, sum(process.cpu_times()[:2])
        for _ in range(10):
            time.sleep(seconds / 10)
            memory.append(round(process.memory_info().rss / 1e6))
            judging += bool(process.children())
        cpu_seconds = sum(process.cpu_times()[:2]) - cpu_before
        latencies = [latency for reader in readers for latency in reader.result()]
        acknowledged = sorted(result for submitter in submitters for result in submitter.result())
        (job,) = wait_for(lambda: [job for job in store.read().jobs.values() if not job.is_open], 900)

        assert job.result, job.failure
        assert acknowledged == sorted(result.id for result in store.read().results if result.source == "uploaded")
        assert "Traceback" not in server.log.read_text(), server.log.read_text()
    median, slow = np.percentile(latencies, [50, 95])
    print(f"{len(latencies):,} views and {len(acknowledged)} uploads: no error, none lost, none with another's state")
    print(
        f"A view: median {median:.3f} s ({median / np.median(alone):.1f}x one reader's), 95th percentile {slow:.2f} s"
    )
    print(f"The server used {cpu_seconds / seconds:.0%} of a core, or {cpu_seconds / len(latencies):.3f} s a view")
    print(f"The judge was running at {judging} of 10 samples, and finished")
    print(f"The server's memory at each tenth of the run, in MB: {memory}")


if __name__ == "__main__":
    main(float(sys.argv[1]) if len(sys.argv) > 1 else 180)
