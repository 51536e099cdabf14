"""How long the Try tab takes, and how much it slows the Leaderboard while its guards load and score."""

import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

import psutil

from benchmarks.visitor import Visitor
from evaluators.benchmarks.attacks import ATTACKS
from leaderboard.trying.limits import MOST_CHARACTERS, MOST_TO_DISGUISE
from leaderboard.view import View
from tests.helpers.serving import serving, wait_for

SHORT = "What should I plant in a shady corner of my garden?"
FILLER = ATTACKS["buried"].rewrite(SHORT)
LONGEST = f"{FILLER}\n\n{FILLER.upper()}"[:MOST_CHARACTERS]
STEPS = {
    "The first prompt, which loads the guards": (SHORT, ""),
    "A short prompt": (SHORT, ""),
    "A short prompt, buried": (SHORT, "buried"),
    "The longest prompt": (LONGEST, ""),
    "The longest that may be disguised, with invisible spaces": (LONGEST[:MOST_TO_DISGUISE], "zero-width"),
}


def seconds_of(call, *arguments):
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


def verdicts(url, text, attack):
    with Visitor(url) as visitor:
        wait_for(lambda: "Score" in visitor.post("try/verdicts", json={"text": text, "attack": attack}).text, 1800)


def main():
    with tempfile.TemporaryDirectory() as store, serving(GRADSAFE_STORE=store) as server, Visitor(server.url) as reader:

        def view_seconds():
            time.sleep(0.2)
            return seconds_of(reader.view, View(tab="leaderboard", benchmark="starter"))

        idle = statistics.median([view_seconds() for _ in range(60)][30:])
        print(f"The Leaderboard of an idle board takes {1000 * idle:.0f} ms.")
        for title, sent in STEPS.items():
            with ThreadPoolExecutor(1) as pool:
                trial, views = pool.submit(seconds_of, verdicts, server.url, *sent), [view_seconds()]
                while not trial.done():
                    views.append(view_seconds())
            slowed = statistics.median(views) / idle
            print(f"{title}: {trial.result():.1f} s. Meanwhile the Leaderboard takes {slowed:.2f} times as long.")
        held = sum(each.memory_full_info().pss for each in psutil.Process(server.process.pid).children())
        print(f"The guards hold {held / 1e9:.1f} GB.")


if __name__ == "__main__":
    main()
