"""Worker threads for blocking calls, so that the GUI thread never blocks."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

from PySide6.QtCore import QObject, Qt, Signal
from shiboken6 import isValid

Result = TypeVar("Result")
ErrorHandler = Callable[[Exception], object]


class TaskCancelledError(Exception):
    """Raised inside a task that the operator has cancelled."""


class SerialWorker(QObject):
    """Runs tasks in order on one thread, and delivers each outcome on the GUI thread.

    Attributes:
        pending_count: Number of submitted tasks whose outcome has not been delivered.
    """

    _posted = Signal(object)

    def __init__(self, name: str, on_error: ErrorHandler) -> None:
        super().__init__()
        self.pending_count = 0
        self._on_error = on_error
        self._is_closed = False
        self._executor = ThreadPoolExecutor(1, name)
        self._posted.connect(self._run_callback, Qt.ConnectionType.QueuedConnection)

    def submit_task(
        self,
        task: Callable[[], Result],
        on_result: Callable[[Result], object] | None = None,
        on_error: ErrorHandler | None = None,
    ) -> None:
        """Queue `task`. Call from the GUI thread.

        Args:
            task: Called on the worker thread.
            on_result: Called on the GUI thread with the return value.
            on_error: Called on the GUI thread with the exception, instead of the default handler.
        """

        def run_task() -> None:
            try:
                result = task()
            except Exception as error:
                self.post_callback(partial(self._finish_task, on_error or self._on_error, error))
            else:
                self.post_callback(partial(self._finish_task, on_result, result))

        if not self._is_closed:
            self.pending_count += 1
            self._executor.submit(run_task)

    def post_callback(self, callback: Callable[[], object]) -> None:
        """Schedule `callback` on the GUI thread. Thread-safe."""
        self._posted.emit(callback)

    def raise_if_cancelled(self, done: int = 0, total: int = 0) -> None:
        """Raise `TaskCancelledError` if the worker is closing. Usable as a `Progress` callback."""
        if self._is_closed:
            raise TaskCancelledError

    def close(self) -> None:
        """Wait for the submitted tasks, and discard their outcomes."""
        self._is_closed = True
        self._executor.shutdown()

    def _finish_task(self, callback: Callable[[Any], object] | None, outcome: object) -> None:
        self.pending_count -= 1
        # As with a signal, a method of a destroyed widget is not called.
        if callback and isValid(getattr(callback, "__self__", None)):
            callback(outcome)

    def _run_callback(self, callback: Callable[[], object]) -> None:
        if not self._is_closed:
            callback()
