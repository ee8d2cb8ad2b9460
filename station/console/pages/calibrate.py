"""Hands-free calibration, with live feedback on the markers."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QDialog, QWidget

from sessions.formats.images import decode_image
from station.algorithms.geometry.calibration_solver import MIN_VIEW_COUNT
from station.algorithms.imaging.types import Image, Points
from station.calibration.store import CalibrationCandidate
from station.capture.calibration_guide import CalibrationGuide, ViewFeedback
from station.console.controller import ConsoleController
from station.console.messages import format_error
from station.console.pages.dialogs import create_output_edit, open_action_dialog, open_print_notice
from station.console.sound import Sound
from station.console.theme import Severity
from station.console.widgets import forms
from station.console.widgets.basic import (
    ImageLabel,
    Label,
    create_column,
    create_command,
    create_row,
)
from station.console.widgets.live_view import LiveViewRow

_POLL_INTERVAL_MS = 100
_RETRY_INTERVAL_MS = 1000
_MARKER_LIFETIME_MS = 800  # The target may have moved since the frame that they were found in.
REPOSITION_TIME_MS = 2000
"""After a view, for reading the next prompt and moving the target."""


def open_target_dialog(parent: QWidget, controller: ConsoleController) -> None:
    """Write the calibration target as a PDF."""
    path_edit = create_output_edit(controller, "target.pdf")
    paper_box = forms.create_combo_box(["A4", "Letter"])
    advice = "Print it at 100%, glue it to a flat board, and warm it under a halogen lamp."
    open_action_dialog(
        parent,
        controller,
        "Print the target",
        advice,
        {"File": path_edit, "Paper": paper_box},
        "Save",
        lambda: partial(
            controller.study.write_target, path_edit.get_path(), paper_box.currentText().lower()
        ),
        lambda _: open_print_notice(parent, path_edit.last_path, advice),
    )


class CalibrationDialog(QDialog):
    """Takes each view once the target is seen and still, and then offers the result.

    `create_guide` is called on the device thread.
    """

    def __init__(
        self,
        parent: QWidget,
        controller: ConsoleController,
        create_guide: Callable[[], CalibrationGuide],
    ) -> None:
        super().__init__(parent)
        self.setWindowTitle("Calibration - Station")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.resize(1000, 600)
        self._controller = controller
        self._exit_stack = ExitStack()
        self._guide: CalibrationGuide | None = None
        self._candidate: CalibrationCandidate | None = None
        self._is_solving = False
        self.prompt_label = Label("Starting…", "title", wrap=True)
        self.outcome_label = Label("", "strong", wrap=True)
        self.view_row = LiveViewRow(controller, "visible", "thermal")
        self._error_figure = ImageLabel(400, 200)
        self._error_figure.hide()
        self.submit_button = create_command(
            self, "Finish now", "Return", self._submit_step, primary=True
        )
        self.submit_button.setEnabled(False)
        self._skip_button = create_command(self, "Another position", "Alt+S", self._skip_position)
        cancel_button = create_command(self, "Cancel", "Esc", self.reject)
        self.setLayout(
            create_column(
                self.prompt_label,
                (self.view_row, 1),
                (self._error_figure, 1),
                self.outcome_label,
                create_row(cancel_button, None, self._skip_button, self.submit_button),
                margin=16,
            )
        )
        self._timer = QTimer(self, singleShot=True)
        self._timer.timeout.connect(self._poll_view)
        self._marker_timer = QTimer(self, singleShot=True, interval=_MARKER_LIFETIME_MS)
        self._marker_timer.timeout.connect(partial(self._show_markers, {}, Severity.PLAIN))
        self.finished.connect(self._close_guide)
        exit_stack = self._exit_stack

        def open_guide() -> CalibrationGuide:
            controller.device_stack.push(exit_stack)
            return exit_stack.enter_context(create_guide())

        controller.device_worker.submit_task(open_guide, self._start_polling, self._show_error)

    def _start_polling(self, guide: CalibrationGuide) -> None:
        self._guide = guide
        self.prompt_label.setText(guide.prompt)
        self._timer.start(0)

    def _close_guide(self) -> None:
        self._timer.stop()
        self._guide = None
        self._controller.device_worker.submit_task(self._exit_stack.close)

    def _poll_view(self) -> None:
        if self._guide and not self._is_solving:
            self._controller.device_worker.submit_task(
                self._guide.poll_view, self._show_feedback, self._retry_after_error
            )

    def _skip_position(self) -> None:
        if self._guide and not self._is_solving:
            self._controller.device_worker.submit_task(self._guide.skip_position)

    def _show_feedback(self, feedback: ViewFeedback) -> None:
        guide = self._guide
        if guide is None or self._is_solving:
            return
        severity = Severity.GOOD if feedback.captured else Severity.WARNING
        self.prompt_label.setText(guide.prompt)
        self.outcome_label.set_message(feedback.message, severity)
        self._show_markers(feedback.points_px, severity)
        self._marker_timer.start()
        self.submit_button.setEnabled(len(guide.observations) >= MIN_VIEW_COUNT)
        if feedback.captured:
            self._controller.sound_player.play_sound(Sound.SHUTTER)
        if guide.is_complete:
            self._submit_step()
        else:
            self._timer.start(REPOSITION_TIME_MS if feedback.captured else _POLL_INTERVAL_MS)

    def _show_markers(self, points_px: Mapping[str, Points], severity: Severity) -> None:
        for modality, view in self.view_row.views.items():
            view.canvas.points, view.canvas.severity = points_px.get(modality), severity

    def _retry_after_error(self, error: Exception) -> None:
        self._show_error(error)
        self._timer.start(_RETRY_INTERVAL_MS)

    def _submit_step(self) -> None:
        if self._candidate is None:
            self._solve_calibration()
        elif self._candidate.solution.problems:
            self._prompt_override_reason()
        else:
            self.submit_button.setEnabled(False)
            self._controller.device_worker.submit_task(
                self._store_calibration, self._finish_calibration, self._show_error
            )

    def _solve_calibration(self) -> None:
        guide, study = self._guide, self._controller.study
        assert guide

        def solve_and_plot() -> tuple[CalibrationCandidate, Image]:
            from station.calibration.figures import render_error_figure  # Imports matplotlib.

            candidate = guide.solve_calibration()
            limit_px = study.settings.registration.max_calibration_rms_px
            return candidate, decode_image(render_error_figure(candidate.solution, limit_px))

        self._is_solving = True
        self.submit_button.setEnabled(False)
        self.prompt_label.setText("Computing the calibration…")
        self._controller.device_worker.submit_task(
            solve_and_plot, self._show_solution, self._show_error
        )

    def _show_solution(self, result: tuple[CalibrationCandidate, Image]) -> None:
        self._candidate, figure = result
        solution = self._candidate.solution
        self._error_figure.set_image(figure)
        self._error_figure.show()
        self.view_row.hide()
        self._skip_button.hide()
        self.prompt_label.setText(f"Error on held-out views: {solution.rms_px:.2f} thermal pixels")
        if solution.problems:
            self.outcome_label.set_message(" ".join(solution.problems), Severity.BAD)
        else:
            self.outcome_label.set_message("This calibration is good.", Severity.GOOD)
        self.submit_button.setText(
            "Use it anyway… (Enter)" if solution.problems else "Use it (Enter)"
        )
        self.submit_button.setEnabled(True)

    def _prompt_override_reason(self) -> None:
        reason_edit = forms.create_line_edit()
        open_action_dialog(
            self,
            self._controller,
            "Use a poor calibration",
            "Each pair will be registered less well until the next calibration.",
            {"Reason": reason_edit},
            "Use it",
            lambda: partial(self._store_calibration, reason_edit.text()),
            self._finish_calibration,
        )

    def _store_calibration(self, override_reason: str = "") -> None:
        assert self._candidate
        controller = self._controller
        controller.study.accept_calibration(
            self._candidate, operator=controller.operator, override=override_reason
        )
        controller.align_overlay()

    def _finish_calibration(self, _: None) -> None:
        self.accept()

    def _show_error(self, error: Exception) -> None:
        self.outcome_label.set_message(format_error(error), Severity.BAD)
        self.submit_button.setEnabled(self._candidate is not None)
