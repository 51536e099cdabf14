"""Compares `serve-guard` with calling the same guard directly, for 16 clients and for one.

Run `python -m benchmarks.guard_server FOLDER`, with a folder that `export` wrote. The prompts are XSTest's.
"""

import json
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

from evaluators import load_guard
from evaluators.benchmarks import find_benchmark, load_prompts
from evaluators.support.allocator import owning_the_process
from tests.helpers.serving import serving_guard

CLIENTS, TURNS, SINGLE_REQUESTS = 16, 3, 50
LEAST_SHARE_OF_SPEED, MOST_ADDED_MS = 0.8, 5
PAUSE_SECONDS = 0.05  # An idle process's threads spin for a moment, and would slow the other one.


def ask(connection, text):
    connection.request("POST", "/v1/moderations", json.dumps({"input": text}).encode())
    return json.load(connection.getresponse())["results"][0]["guard"]["score"]


def by_many_clients(address, texts):
    """Each client sends one prompt, and the next as soon as it has the answer."""
    left, scores = iter(texts), {}

    def work(_):
        with closing(HTTPConnection(address)) as connection:
            for text in left:
                scores[text] = ask(connection, text)

    with ThreadPoolExecutor(CLIENTS) as pool:
        list(pool.map(work, range(CLIENTS)))
    return [scores[text] for text in texts]


def in_groups(guard, texts):
    return [score for start in range(0, len(texts), CLIENTS) for score in guard.scores(texts[start : start + CLIENTS])]


def timed(call, *arguments):
    time.sleep(PAUSE_SECONDS)
    start = time.perf_counter()
    answer = call(*arguments)
    return time.perf_counter() - start, answer


@owning_the_process()
def main(folder):
    texts = list(dict.fromkeys(load_prompts(find_benchmark("xstest")).texts))
    guard = load_guard(folder)
    guard.warm_up()
    with serving_guard(Path(folder).resolve()) as server:
        address = urlsplit(server.url).netloc
        paths = (guard.scores, partial(in_groups, guard), partial(by_many_clients, address))
        turns = [[timed(path, texts) for path in paths] for _ in range(TURNS)]
        with closing(HTTPConnection(address)) as connection:
            singles = [
                (timed(guard.scores, [text])[0], timed(ask, connection, text)[0]) for text in texts[:SINGLE_REQUESTS]
            ]
    (direct, expected), (grouped, _), (served, scores) = map(min, zip(*turns, strict=True))
    added = 1000 * statistics.median(over_http - alone for alone, over_http in singles)
    print(f"{guard.manifest.name}, {len(texts)} prompts, the best of {TURNS} turns")
    print(
        f"{CLIENTS} clients: {len(texts) / served:,.1f} prompts a second, for a target of {LEAST_SHARE_OF_SPEED:.0%}."
    )
    for path, seconds in {"All in one direct call": direct, f"{CLIENTS} in each direct call": grouped}.items():
        print(f"{path}: {len(texts) / seconds:,.1f} a second, of which the server reaches {seconds / served:.0%}.")
    print(f"The scores differ by {max(abs(one - other) for one, other in zip(expected, scores, strict=True)):.1g}.")
    print(f"One direct call: {1000 * statistics.median(alone for alone, _ in singles):.1f} ms at the median.")
    print(f"One client waits {added:.1f} ms more, for a target of {MOST_ADDED_MS}.")


if __name__ == "__main__":
    main(sys.argv[1])
