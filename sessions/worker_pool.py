"""Worker processes, for work that would contend for the GIL.

Small NumPy calls pass the GIL back and forth, so two threads are hardly faster than one. The
executors of `multiprocessing` would run a user's script again, and loky's workers outlive a killed
parent. These workers read calls from a pipe, and exit when it closes.
"""

import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import cache, partial
from queue import SimpleQueue
from typing import IO, Any, TypeVar

from sessions.errors import StudyError
from sessions.model import Progress
from sessions.parallel import WORKER_COUNT, limit_blas_threads, map_parallel

Item = TypeVar("Item")
Result = TypeVar("Result")

_PIPE_BYTES = 1 << 20
_PIPE_ERRORS = (OSError, EOFError, pickle.UnpicklingError)
_PROGRESS_INTERVAL_S = 0.05
_thread_state = threading.local()


class _WorkerPool:
    """One process for each core, started by the first call."""

    def __init__(self, exit_stack: ExitStack) -> None:
        self._exit_stack = exit_stack
        self._start_lock = threading.Lock()
        self._is_started = False
        self._idle_workers: SimpleQueue[subprocess.Popen[bytes]] = SimpleQueue()

    def call_function(self, function: Callable[[], Result]) -> list[Result]:
        """Return a list of the result, which is empty if `function` raised in the worker."""
        with self._start_lock:
            for _ in range(0 if self._is_started else WORKER_COUNT):
                self._add_worker()
        worker = self._idle_workers.get()
        try:
            results: list[Result] = _exchange_message(worker, function)
        except BaseException:
            worker.kill()  # or its late reply would answer the next call
            worker.wait()
            raise
        finally:
            self._idle_workers.put(worker)
        return results

    def _add_worker(self) -> None:
        worker = _start_worker({"OPENBLAS_NUM_THREADS": "1", "OPENCV_FOR_THREADS_NUM": "1"})
        self._exit_stack.callback(_stop_worker, worker)
        self._idle_workers.put(worker)
        self._is_started = True


def map_with_workers(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    progress: Progress | None,
    *,
    uses_processes: bool,
) -> list[Result]:
    """Call `map_parallel`. With `uses_processes`, `run_in_worker` uses a pool within `function`.

    Starting the pool takes half a second, so it is for work of over a second.
    """
    with limit_blas_threads(), ExitStack() as exit_stack:
        if not uses_processes or WORKER_COUNT == 1:
            return map_parallel(function, items, progress)
        pool = _WorkerPool(exit_stack)

        def apply_function(item: Item) -> Result:
            _thread_state.pool = pool
            try:
                return function(item)
            finally:
                _thread_state.pool = None

        # The spare thread reads and writes files while every worker computes.
        return map_parallel(apply_function, items, progress, WORKER_COUNT + 1)


def run_in_worker(function: Callable[[], Result]) -> Result:
    """Return `function()`, which must be picklable and have no side effect.

    It runs on this thread outside `map_with_workers`, and also if the worker fails, so that any
    exception is raised here.
    """
    pool: _WorkerPool | None = getattr(_thread_state, "pool", None)
    with suppress(*_PIPE_ERRORS):
        if pool and (results := pool.call_function(function)):
            return results[0]
    return function()


def run_in_process(function: Callable[[Progress], Result], progress: Progress) -> Result:
    """Return `function(progress)`, computed in a new process.

    If `progress` raises, that process's own callback raises too, and it is awaited as it cleans up.

    Raises:
        StudyError: The process ended with no result, or `function` raised.
    """
    with suppress(*_PIPE_ERRORS), _start_worker({}) as worker:
        reply = _exchange_message(worker, partial(function, _send_progress))
        while isinstance(reply, tuple):
            progress(*reply)
            reply = _exchange_message(worker, None)
        if reply:
            result: Result = reply[0]
            return result
    raise StudyError("The task's process ended early. Close other programs, and try again.")


def _start_worker(environment: dict[str, str]) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-P", "-c", f"import {__name__} as pool; pool.serve_calls()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env={**os.environ, **environment, "PYTHONPATH": os.pathsep.join(map(str, sys.path))},
        pipesize=_PIPE_BYTES,
    )


def _stop_worker(worker: subprocess.Popen[bytes]) -> None:
    with suppress(OSError), worker:
        worker.kill()


def _exchange_message(worker: subprocess.Popen[bytes], message: object) -> Any:
    assert worker.stdin and worker.stdout
    _send_message(worker.stdin, message)
    return pickle.load(worker.stdout)


def _send_message(pipe: IO[bytes], message: object) -> None:
    pipe.write(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))
    pipe.flush()


@cache
def _open_reply_pipe() -> IO[bytes]:
    """Take over a worker's standard output, so that no library's text enters a reply."""
    pipe = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    return pipe


def _send_progress(done: int, total: int) -> None:
    """Report to the parent, and raise if it has closed the pipes."""
    if done < total and time.monotonic() < getattr(_thread_state, "next_report_s", 0):
        return
    _thread_state.next_report_s = time.monotonic() + _PROGRESS_INTERVAL_S
    try:
        _send_message(_open_reply_pipe(), (done, total))
        pickle.load(sys.stdin.buffer)
    except (OSError, EOFError):
        raise SystemExit from None


def serve_calls() -> None:
    """Run a worker: reply to each function with a list of its result, or an empty one."""
    replies = _open_reply_pipe()
    with suppress(EOFError):
        while True:
            function, results = pickle.load(sys.stdin.buffer), []
            with suppress(Exception):
                results.append(function())
            _send_message(replies, results)
