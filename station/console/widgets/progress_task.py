"""A long task with a progress bar and a cancel button."""

import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QProgressBar, QWidget
from shiboken6 import isValid

from sessions.model import Progress
from station.console.messages import format_error
from station.console.theme import Severity
from station.console.widgets.basic import Label, Message, create_button, create_column, create_row
from station.console.workers import SerialWorker, TaskCancelledError

Result = TypeVar("Result")

_PROGRESS_STEP_COUNT = 1000
_REPORT_INTERVAL_S = 0.1


class ProgressTask(QWidget):
    """Runs one task at a time on `worker`, and shows the outcome of the last one.

    Args:
        worker: Runs the tasks.
        cancel_text: Label of the cancel button.
        shortcut: Key that cancels a running task. Empty for none.
    """

    finished = Signal()

    def __init__(
        self, worker: SerialWorker, cancel_text: str = "Cancel", shortcut: str = "Esc"
    ) -> None:
        super().__init__()
        self.is_running = False
        self.outcome_label = Label(wrap=True)
        self._worker = worker
        self._cancel_event = threading.Event()
        self._last_report_s = 0.0
        self._bar = QProgressBar(textVisible=False)
        label = f"{cancel_text} ({shortcut})" if shortcut else cancel_text
        self._cancel_button = create_button(label, self.cancel_task)
        self._cancel_button.setShortcut(shortcut)
        self._cancel_button.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        progress_row = create_row((self._bar, 1), self._cancel_button)
        self.setLayout(create_column(self.outcome_label, progress_row))
        self._set_running(False)

    def start_task(
        self,
        label: str,
        task: Callable[[Progress], Result],
        format_result: Callable[[Result], Message],
    ) -> None:
        """Run `task`, and then show the message that `format_result` returns."""

        self._cancel_event.clear()
        self._set_running(True)
        self._bar.setRange(0, 0)
        self.outcome_label.set_message(f"{label}…")
        self._format_result: Callable[[Any], Message] = format_result
        self._worker.submit_task(
            partial(task, self._report_progress), self._show_result, self._show_error
        )

    def cancel_task(self) -> None:
        """Make the running task raise `TaskCancelledError` at its next progress report."""
        self._cancel_event.set()

    def _show_result(self, result: object) -> None:
        self._show_outcome(*self._format_result(result))

    def _show_error(self, error: Exception) -> None:
        is_cancelled = isinstance(error, TaskCancelledError)
        self._show_outcome(format_error(error), Severity.QUIET if is_cancelled else Severity.BAD)

    def _show_outcome(self, text: str, severity: Severity) -> None:
        self._set_running(False)
        self.outcome_label.set_message(text, severity)
        self.finished.emit()

    def _set_running(self, is_running: bool) -> None:
        self.is_running = is_running
        self._bar.setVisible(is_running)
        self._cancel_button.setVisible(is_running)

    def _report_progress(self, done: int, total: int) -> None:
        self._worker.raise_if_cancelled()
        if self._cancel_event.is_set():
            raise TaskCancelledError
        if time.monotonic() > self._last_report_s + _REPORT_INTERVAL_S:
            self._last_report_s = time.monotonic()
            self._worker.post_callback(partial(self._show_progress, done / max(total, 1)))

    def _show_progress(self, fraction: float) -> None:
        if isValid(self):  # Its dialog may have closed.
            self._bar.setRange(0, _PROGRESS_STEP_COUNT)
            self._bar.setValue(round(_PROGRESS_STEP_COUNT * fraction))
