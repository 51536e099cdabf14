"""What the C library and oneDNN keep in memory, and whether such settings of the whole process are ours to change."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_KERNELS_KEPT = 64
_is_owned = ContextVar("is_owned", default=False)


@contextmanager
def owning_the_process() -> Iterator[None]:
    """Lets a detector that is built within the block tune the allocator, torch's threads and transformers' logging.

    A command or a run does so. Anywhere else a detector is a guest in someone's program, and changes none of them.
    """
    token = _is_owned.set(True)
    try:
        yield
    finally:
        _is_owned.reset(token)


def owns_the_process() -> bool:
    return _is_owned.get()


def keep_few_kernels() -> None:
    """Limits oneDNN's and torch's caches of compiled products, which are read when the first product is made.

    Each new batch shape adds kernels of half a megabyte, and by default 1,024 are kept. One batch needs about 20.
    """
    for variable in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(variable, str(_KERNELS_KEPT))


def reuse_freed_memory() -> None:
    """Tells glibc to keep freed memory. Otherwise each batch has to get its activations' pages from the kernel anew."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)  # The most that glibc allows.
        libc.mallopt(_M_TRIM_THRESHOLD, 1 << 30)


def share_one_heap() -> None:
    """Tells glibc to serve new threads from one heap. Otherwise none can use the memory that another has freed."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def release_freed_memory() -> None:
    """Tells glibc to hand freed memory back, for when what comes next would not fit in the holes that it left."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
