"""Steps that run side by side, under one progress bar, and stop together."""

import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from typing import TypeVar

from tlslab.model.progress import Progress

T = TypeVar("T")


class Workers:
    def __init__(self, progress: Progress) -> None:
        self.progress = progress
        #: An estimate of the steps that come after the present one.
        self.later_s = 0.0
        self._started = time.monotonic()
        self._stopping = threading.Event()

    def each(
        self,
        step: Callable[[T], object],
        items: Iterable[T],
        count: int,
        outlook: Callable[[list[T], float], tuple[str, float]],
    ) -> None:
        """`outlook` turns the unfinished items and the seconds spent into a label and time left."""
        began = time.monotonic()
        self._stopping.clear()
        pool = ThreadPoolExecutor(count)
        try:
            pending = {pool.submit(step, item): item for item in items}
            while pending:
                now = time.monotonic()
                activity, left_s = outlook(list(pending.values()), now - began)
                self.progress.update(activity, now - self._started, left_s + self.later_s)
                for future in wait(pending, 0.5, FIRST_EXCEPTION).done:
                    future.result()
                    del pending[future]
        finally:
            self._stopping.set()
            pool.shutdown(cancel_futures=True)

    def pause(self, duration_s: float = 0.05) -> None:
        """Steps call this often. It raises once another has failed or the user has interrupted."""
        if self._stopping.wait(duration_s):
            raise CancelledError
