"""Working on the two halves of a batch side by side, each with half of torch's threads.

A small model's steps are too short to share out well: its threads spend much of each step waiting for one another.
Two lanes meet only at the end of the batch. The gain has been timed on two cores only.
"""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from typing import TypeVar

import torch

from evaluators.detectors.models.products import product_for
from evaluators.support.allocator import share_one_heap

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_two_lanes(work: Callable[[Sequence[Item]], Result], batch: Sequence[Item]) -> list[Result]:
    """Returns what `work` gives for each half of the batch, or for the whole if it or the threads cannot be halved."""
    threads, middle = torch.get_num_threads(), len(batch) // 2
    if threads % 2 or not middle:
        return [work(batch)]
    try:
        halves = [_lanes(threads).submit(work, half) for half in (batch[:middle], batch[middle:])]
    except RuntimeError:  # Python stops every pool when the main thread ends, though a server's threads may go on.
        return [work(batch)]
    wait(halves)  # Even after an error, so that a second try does not share the memory with the other half.
    return [half.result() for half in halves]


@cache
def _lanes(threads: int) -> ThreadPoolExecutor:
    share_one_heap()  # So that a lane can use the memory that other threads have freed.
    product_for(torch.empty(0))  # The first call times the ways to multiply, which two lanes would do at once.
    lanes, both_started = ThreadPoolExecutor(2, "lane"), threading.Barrier(2)

    def take_half_the_threads(_: int) -> None:
        torch.get_num_threads()  # A thread's first call into torch sets its count, and would undo the next line.
        torch.set_num_threads(threads // 2)
        both_started.wait()

    list(lanes.map(take_half_the_threads, range(2)))
    torch.set_num_threads(threads)  # The last count that was set is also what every later thread starts with.
    return lanes
