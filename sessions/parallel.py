"""Parallel map and progress reporting for long, cancellable operations."""

import os
import sys
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeVar

from sessions.model import Progress

Item = TypeVar("Item")
Result = TypeVar("Result")

WORKER_COUNT = min(os.cpu_count() or 1, 8)
_MIN_PARALLEL_FILE_BYTES = 48 << 10
"""With smaller files, passing the GIL at each system call costs more than a second thread saves."""
_PROGRESS_STEP_COUNT = 1000

# Freeing one large block raises glibc's mmap and trim thresholds to its size. Below them, each
# image reuses the memory of the last one, instead of taking a page fault for every 4 kB.
bytes(31 << 20)


@dataclass(frozen=True)
class ProgressRange:
    """Maps the progress of one phase onto the fraction `start` to `end` of a whole operation."""

    progress: Progress | None
    start: float
    end: float

    def __call__(self, done: int, total: int) -> None:
        if self.progress:
            fraction = self.start + (self.end - self.start) * done / max(total, 1)
            self.progress(round(_PROGRESS_STEP_COUNT * fraction), _PROGRESS_STEP_COUNT)


@lru_cache(maxsize=1)
def _find_blas_libraries(module_count: int) -> Any:
    """Search for the loaded libraries, which takes 10 ms, again only after further imports."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


class _BlasLimit:
    """Counts the callers of `limit_blas_threads`, which may overlap on any threads."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holder_count = 0
        self._exit_stack = ExitStack()

    @contextmanager
    def hold_limit(self) -> Iterator[None]:
        """Limit the process to one BLAS thread for each matrix product, until the block ends.

        Idle BLAS threads spin, on the cores that other worker threads and the cameras need.
        """
        with self._lock:
            if not self._holder_count:
                libraries = _find_blas_libraries(len(sys.modules))
                self._exit_stack.enter_context(libraries.limit(limits=1))
            self._holder_count += 1
        try:
            yield
        finally:
            with self._lock:
                self._holder_count -= 1
                if not self._holder_count:
                    self._exit_stack.close()


limit_blas_threads = _BlasLimit().hold_limit


def iter_with_progress(items: Collection[Item], progress: Progress | None) -> Iterator[Item]:
    """Yield `items`, and call `progress` after the caller has processed each."""
    for done_count, item in enumerate(items, 1):
        yield item
        if progress:
            progress(done_count, len(items))


def choose_worker_count(sizes_bytes: Sequence[int]) -> int:
    """Return the `worker_count` for copying or hashing files of these sizes."""
    return WORKER_COUNT if sum(sizes_bytes) >= _MIN_PARALLEL_FILE_BYTES * len(sizes_bytes) else 1


def map_parallel(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    progress: Progress | None = None,
    worker_count: int | None = None,
) -> list[Result]:
    """Apply `function` to `items` in threads, and return the results in order.

    The calling thread is one of the workers, and the only one that calls `progress`. After an
    exception or Ctrl-C no further item starts, and all threads are joined before it is raised.
    `worker_count` defaults to `WORKER_COUNT`.
    """
    results: dict[int, Result] = {}
    failures: list[BaseException] = []
    pending_indices = iter(range(len(items)))

    def run_worker(report_progress: Progress | None) -> None:
        try:
            while not failures and (index := next(pending_indices, None)) is not None:
                results[index] = function(items[index])
                if report_progress and len(results) < len(items):
                    report_progress(len(results), len(items))
        except BaseException as failure:
            failures.append(failure)

    thread_count = min(worker_count or WORKER_COUNT, len(items))
    threads = [threading.Thread(target=run_worker, args=(None,)) for _ in range(thread_count - 1)]
    for thread in threads:
        thread.start()
    run_worker(progress)
    for thread in threads:
        thread.join()
    if failures:
        try:
            raise failures[0]
        finally:
            failures.clear()  # breaks a reference cycle that would keep the callers' frames alive
    if progress and items:
        progress(len(items), len(items))
    return [results[index] for index in range(len(items))]
