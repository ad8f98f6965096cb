"""Calling a function that a user's file could keep busy, under limits that the kernel enforces."""

import gc
import os
import pickle
import resource
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO, TypeVar, cast

T = TypeVar("T")


class OverLimitError(Exception):
    """The function needed more CPU time or memory than it was given."""


def confined(function: Callable[[], T], cpu_s: float, memory_bytes: int) -> T:
    """What `function` returns or raises in a copy of this process.

    The copy has no other threads, so `function` must wait for none.
    """
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb") as answers:
        with os.fdopen(writing, "wb") as answer:
            child = os.fork()
            if not child:
                try:
                    _answer(function, cpu_s, memory_bytes, answer)
                    os._exit(0)
                finally:
                    os._exit(1)
        try:
            said = answers.read()
        finally:
            _, status = os.waitpid(child, 0)
    if status:
        raise OverLimitError
    result, error = pickle.loads(said)
    if error:
        raise error
    return cast(T, result)


def _answer(function: Callable[[], T], cpu_s: float, memory_bytes: int, answer: BinaryIO) -> None:
    gc.freeze()  # collecting the parent's objects would use up the time
    if sys.platform == "linux":  # macOS enforces no limit on address space
        held = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        limits = [held + memory_bytes, *resource.getrlimit(resource.RLIMIT_AS)]
        lowest = min(limit for limit in limits if limit != resource.RLIM_INFINITY)
        resource.setrlimit(resource.RLIMIT_AS, (lowest, lowest))
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_PROF, cpu_s)
    outcome: tuple[T | None, Exception | None]
    try:
        outcome = function(), None
    except MemoryError:
        raise
    except Exception as error:
        outcome = None, error
    pickle.dump(outcome, answer)
    answer.flush()
