"""Drives the visit runner on the device thread, without blocking the GUI thread."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np
from PySide6.QtCore import QObject, Signal

from station.capture.runner import VisitRunner
from station.capture.visit_state import VisitState
from station.console.controller import ConsoleController, RigOwner
from station.console.preview import FramingTarget
from station.console.widgets.forms import FormDialog

Result = TypeVar("Result")


@dataclass(frozen=True)
class VisitSnapshot:
    """The runner's state after a command, and the framing target of its next shot."""

    state: VisitState
    target: FramingTarget | None


class VisitController(QObject):
    """Runs one command at a time on the current visit.

    Attributes:
        state: The visit as of the last command, or None between visits.
        is_busy: A command is running. Others are ignored, so a bouncing pedal takes one shot.
        last_condition: Condition of the visit's latest shot.
    """

    updated = Signal()

    def __init__(self, controller: ConsoleController) -> None:
        super().__init__()
        self.state: VisitState | None = None
        self.is_busy = False
        self.last_condition: str | None = None
        self._controller = controller
        self._exit_stack = ExitStack()
        self._runner: VisitRunner | None = None  # Accessed on the device thread only.
        controller.run_opened.connect(
            lambda: controller.device_stack.callback(self._exit_stack.close)
        )

    def begin_visit(self, subject: str, week: int) -> None:
        """Record that `subject` confirmed consent, and begin or resume their visit of `week`."""
        controller, capture_run = self._controller, self._controller.capture_run
        if self.is_busy or self.state or not (capture_run and controller.claim_rig(RigOwner.VISIT)):
            return

        def open_runner() -> None:
            self._runner = self._exit_stack.enter_context(
                capture_run.visit(subject, week=week, hold_on_alarm=True)
            )
            controller.visit_started.emit(capture_run.rig, subject, week)
            controller.preview_worker.discard_frames()

        self.last_condition = None
        self._submit_command(open_runner)

    def trigger_shot(self) -> None:
        """Take the next shot."""

        def trigger_runner(runner: VisitRunner) -> None:
            self.last_condition = runner.trigger().condition
            self._controller.shot_triggered.emit(self._controller.preview_worker.rig)

        self.submit_action(trigger_runner)

    def retake_shot(self, condition: str) -> None:
        """Make `condition` the next shot."""
        self.submit_action(lambda runner: runner.retake(condition))

    def submit_action(
        self, action: Callable[[VisitRunner], object], dialog: FormDialog | None = None
    ) -> None:
        """Call `action` with the runner. `dialog` closes on success, and shows any error."""
        if self.state and not self.is_busy:
            self._submit_command(lambda: self._runner and action(self._runner), dialog)
        elif dialog:
            dialog.show_error("The station is busy. Try again.")

    def submit_query(
        self, query: Callable[[VisitRunner], Result], on_result: Callable[[Result | None], object]
    ) -> None:
        """Call the read-only `query` with the runner. Between visits the result is None."""
        self._controller.device_worker.submit_task(
            lambda: query(self._runner) if self._runner else None, on_result
        )

    def refresh_state(self) -> None:
        """Read the state again, after a check or a correction that was made elsewhere."""
        if self.state:
            self._controller.device_worker.submit_task(
                self._read_snapshot, partial(self._apply_snapshot, ends_command=False)
            )

    def end_visit(self, *, after_command: bool = False) -> None:
        """End the visit. With `after_command`, wait for a running command instead of ignoring."""

        def close_runner() -> None:
            self._runner = None
            self._exit_stack.close()
            self._controller.preview_worker.discard_frames()

        if after_command or (self.state and not self.is_busy):
            self._submit_command(close_runner)

    def _submit_command(
        self, command: Callable[[], object], dialog: FormDialog | None = None
    ) -> None:
        controller = self._controller

        def run_command() -> VisitSnapshot | None:
            command()
            return self._read_snapshot()

        def finish_command(snapshot: VisitSnapshot | None) -> None:
            if dialog:
                dialog.finish_submission()
            self._apply_snapshot(snapshot)
            # The verdict is shown first, and the lamps change while the operator reads it.
            if snapshot and not snapshot.state.is_held:
                controller.device_worker.submit_task(
                    lambda: self._runner and self._runner.prepare()
                )

        def report_error(error: Exception) -> None:
            (dialog.show_error if dialog else controller.report_error)(error)
            controller.device_worker.submit_task(
                self._read_snapshot, self._apply_snapshot, self._handle_snapshot_error
            )

        self.is_busy = True
        controller.preview_worker.target = None  # Hints would only delay the verdict.
        controller.error_occurred.emit("")
        self.updated.emit()
        controller.device_worker.submit_task(run_command, finish_command, report_error)

    def _read_snapshot(self) -> VisitSnapshot | None:
        controller, runner = self._controller, self._runner
        if runner is None:
            controller.align_overlay()
            return None
        state = runner.state
        shots = [condition.accepted for condition in state.conditions if condition.accepted]
        if shots and (analysis := shots[-1].analysis) and analysis.transform:
            # This transform is fitted to the subject's actual distance.
            controller.preview_worker.transform = np.array(analysis.transform)
        if state.step is None or state.is_held:
            return VisitSnapshot(state, None)
        study, step = controller.study, state.step
        limits = study.protocol.get_quality_limits(step.condition, study.settings.quality)
        target = FramingTarget(step.expression, limits, runner.list_previous_shots())
        return VisitSnapshot(state, target)

    def _handle_snapshot_error(self, error: Exception) -> None:
        self.is_busy = False
        self._controller.report_error(error)
        self.updated.emit()

    def _apply_snapshot(self, snapshot: VisitSnapshot | None, *, ends_command: bool = True) -> None:
        controller, previous_state = self._controller, self.state
        if ends_command:
            self.is_busy = False
        elif self.is_busy:
            return
        self.state = snapshot.state if snapshot else None
        if ends_command or self.state != previous_state:
            controller.preview_worker.target = snapshot.target if snapshot else None
        if self.state is None:
            controller.release_rig(RigOwner.VISIT)
        self.updated.emit()
        if ends_command:
            controller.poll_record()
