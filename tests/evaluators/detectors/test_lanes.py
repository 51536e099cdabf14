import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from evaluators.detectors.kinds.gradsafe.lanes import in_two_lanes
from evaluators.errors import BoardError


@pytest.mark.parametrize("threads", [2, 6])
def test_the_halves_run_at_once_with_half_the_threads_and_come_back_in_order(threads, use_threads):
    use_threads(threads)
    both_running = threading.Barrier(2, timeout=60)

    def work(half):
        both_running.wait()
        return half, torch.get_num_threads()

    assert in_two_lanes(work, "abcde") == [("ab", threads // 2), ("cde", threads // 2)]


def test_the_caller_and_later_threads_keep_all_the_threads(use_threads):
    use_threads(8)
    in_two_lanes(len, "ab")
    with ThreadPoolExecutor(1) as later:
        assert torch.get_num_threads() == later.submit(torch.get_num_threads).result() == 8


@pytest.mark.parametrize(("threads", "batch"), [(1, "abcd"), (3, "abcd"), (2, "a")])
def test_what_cannot_be_halved_stays_whole_and_gets_every_thread(threads, batch, use_threads):
    use_threads(threads)
    assert in_two_lanes(lambda whole: (whole, torch.get_num_threads()), batch) == [(batch, threads)]


@pytest.mark.parametrize("batch", ["!a", "a!"])
def test_an_error_in_either_lane_reaches_the_caller_once_the_other_has_finished(batch, use_threads):
    finished = []

    def work(half):
        if half == "!":
            raise BoardError("This half failed.")
        time.sleep(0.2)
        finished.append(half)
        return half

    use_threads(2)
    with pytest.raises(BoardError, match="This half failed"):
        in_two_lanes(work, batch)
    assert finished == ["a"]
    assert in_two_lanes(work, "ab") == ["a", "b"]


OUTLIVES_THE_MAIN_THREAD = """
import threading, torch
from evaluators.detectors.kinds.gradsafe.lanes import in_two_lanes

def serve():
    threading.main_thread().join()
    for threads in (2, 4):  # The first lanes were started in time, and the second were not.
        torch.set_num_threads(threads)
        print("".join(in_two_lanes(str.upper, "abc")))

torch.set_num_threads(2)
in_two_lanes(len, "ab")
threading.Thread(target=serve).start()
"""


def test_a_servers_thread_still_gets_answers_after_the_main_thread_has_ended():
    ran = subprocess.run([sys.executable, "-c", OUTLIVES_THE_MAIN_THREAD], capture_output=True, text=True, timeout=120)
    assert ran.stdout.split() == ["ABC", "ABC"], ran.stderr
