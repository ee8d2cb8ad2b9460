"""The Start page: the operator and the week, the device checks, and calibration."""

from datetime import datetime
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QDoubleSpinBox, QSpinBox

from sessions.validation import MAX_WEEK
from station.capture.diagnostics.results import DiagnosticReport, Level
from station.capture.shot_builder import is_registered
from station.console.controller import ConsoleController, RigOwner
from station.console.messages import format_error
from station.console.pages.base import Page
from station.console.pages.calibrate import CalibrationDialog
from station.console.theme import Severity
from station.console.widgets import forms
from station.console.widgets.basic import (
    Label,
    Message,
    MessageList,
    create_button,
    create_command,
    create_panel,
    create_row,
)
from station.console.widgets.progress_task import ProgressTask

_LEVEL_SEVERITIES = {
    Level.FAILED: Severity.BAD,
    Level.WARNING: Severity.WARNING,
    Level.OK: Severity.GOOD,
}
_UNSET = -1


class StartPage(Page):
    """Opens the capture run, and amends it between visits."""

    title = "Start"
    shortcut = "F1"

    capture_requested = Signal()
    setup_requested = Signal()

    def __init__(self, controller: ConsoleController) -> None:
        super().__init__(controller)
        self._proposed_week = _UNSET
        self.operator_edit = forms.create_line_edit(placeholder="Your name")
        self.week_box = QSpinBox(minimum=_UNSET, maximum=MAX_WEEK, value=_UNSET)
        self.week_box.setSpecialValueText("not chosen")
        self.room_box = QDoubleSpinBox(minimum=_UNSET, maximum=60, decimals=1, suffix=" °C")
        self.room_box.setSpecialValueText("not measured")
        self.room_box.setValue(_UNSET)
        self.message_label = Label("", "small", wrap=True)
        self.start_button = create_button("", self._validate_session, primary=True)
        self.change_button = create_command(self, "Change", "Ctrl+E", self._edit_session)
        for key in ("Return", "Enter"):
            self.addAction("", key, self._handle_enter)

        self.findings_list = MessageList()
        self.task = ProgressTask(controller.device_worker, "Skip")
        self.task.finished.connect(partial(self._release_rig, RigOwner.DIAGNOSTICS))
        self.recheck_button = create_command(self, "Check again", "Ctrl+R", self._run_diagnostics)
        self.calibrate_button = create_command(self, "Calibrate…", "Ctrl+K", self._open_calibration)
        self.setup_button = create_button("Set up the devices…", self.setup_requested.emit)
        self.proceed_button = create_button(
            "Go to capture (Enter)", self.capture_requested.emit, primary=True
        )

        fields: forms.Fields = {
            "Operator": self.operator_edit,
            "Week": self.week_box,
            "Room": self.room_box,
        }
        session_panel = create_panel(
            "Session",
            forms.create_form_layout(fields),
            self.message_label,
            self.start_button,
            self.change_button,
            None,
            margin=16,
            spacing=12,
        )
        session_panel.setFixedWidth(380)
        button_row = create_row(
            self.recheck_button, self.calibrate_button, self.setup_button, None, self.proceed_button
        )
        checks_panel = create_panel(
            "Checks", self.task, (self.findings_list, 1), button_row, margin=16
        )
        self.setLayout(create_row(session_panel, (checks_panel, 1), margin=12, spacing=12))
        controller.run_opened.connect(self._run_diagnostics)
        controller.run_changed.connect(self._reset_if_closed)
        self._reset_if_closed()

    def activate_page(self) -> None:
        """Focus the next step."""
        self.reload_data()
        (self.proceed_button if self.controller.capture_run else self.operator_edit).setFocus()

    def deactivate_page(self) -> None:
        """Discard an unconfirmed change, so that it does not look as if it applied."""
        if capture_run := self.controller.capture_run:
            room_c = capture_run.room_temperature_c
            self.operator_edit.setText(capture_run.operator)
            self.week_box.setValue(capture_run.week)
            self.room_box.setValue(_UNSET if room_c is None else room_c)
            self.message_label.clear()
            self._set_editable(False)

    def reload_data(self) -> None:
        """Propose the week again, since the semester's plan may have changed."""
        if self.controller.capture_run is None:
            self.controller.read_worker.submit_task(
                self.controller.study.propose_week, self._show_proposed_week, self._show_clock_error
            )

    def _reset_if_closed(self) -> None:
        if self.controller.capture_run is None:
            self.findings_list.clear()
            message = "The devices are checked when the session starts."
            self.task.outcome_label.set_message(message, Severity.QUIET)
            self.start_button.setText("Start the session (Enter)")
            self._set_editable(True)

    def _show_proposed_week(self, week: int) -> None:
        if self._apply_proposal(week):
            self.controller.week = week
            self.message_label.set_message(
                f"Week {week} is proposed from today's date.", Severity.QUIET
            )

    def _show_clock_error(self, error: Exception) -> None:
        self._apply_proposal(_UNSET)
        self.message_label.set_message(format_error(error), Severity.BAD)

    def _apply_proposal(self, week: int) -> bool:
        """Show `week` unless it is shown already or the operator has chosen another."""
        is_applied = self.week_box.value() == self._proposed_week != week
        if is_applied := is_applied and self.week_box.isEnabled():
            self.week_box.setValue(week)
            self._proposed_week = week
        return is_applied

    def _handle_enter(self) -> None:
        (self.start_button if self.start_button.isEnabled() else self.proceed_button).click()

    def _validate_session(self) -> None:
        for box in (self.week_box, self.room_box):
            box.interpretText()
        week, controller = self.week_box.value(), self.controller
        if not self.operator_edit.text().strip():
            self.message_label.set_message(
                "Type your name. It is kept with each shot.", Severity.BAD
            )
            self.operator_edit.setFocus()
        elif week == _UNSET:
            self.week_box.setFocus()
            self.week_box.selectAll()
        else:
            self._set_editable(False)
            today = datetime.now().astimezone().date()
            controller.read_worker.submit_task(
                partial(controller.study.record.visits.find_date_conflict, today, week),
                self._confirm_date,
                self._show_open_error,
            )

    def _confirm_date(self, conflict: str | None) -> None:
        if conflict is None:
            self._start_session()
            return
        text = f"{conflict}\nIf you continue, each visit is flagged."
        submit_text = f"Use week {self.week_box.value()} (Enter)"
        dialog = forms.open_confirmation(
            self, "Check the date", text, submit_text, self._start_session
        )
        dialog.rejected.connect(partial(self._set_editable, True))

    def _start_session(self) -> None:
        operator, week = self.operator_edit.text().strip(), self.week_box.value()
        room_c = None if self.room_box.value() == _UNSET else self.room_box.value()
        self.message_label.clear()
        if self.controller.capture_run:
            self.controller.amend_capture_run(operator, week, room_c)
            self.proceed_button.setFocus()
            return
        self.findings_list.clear()
        self.task.outcome_label.set_message("Opening the devices…")
        self.controller.open_capture_run(operator, week, room_c, self._show_open_error)

    def _edit_session(self) -> None:
        if owner := self.controller.rig_owner:
            self.message_label.set_message(f"Wait for the end of {owner}.", Severity.WARNING)
            return
        message = "Shots so far keep their week. Review relabels a visit."
        self.message_label.set_message(message, Severity.QUIET)
        self.start_button.setText("Use these from now on (Enter)")
        self._set_editable(True)
        self.operator_edit.setFocus()
        self.operator_edit.selectAll()

    def _show_open_error(self, error: Exception) -> None:
        self._set_editable(True)
        self.operator_edit.setFocus()
        message = "The session cannot start. Fix this, and start again."
        self.task.outcome_label.set_message(message, Severity.BAD)
        self.findings_list.set_messages(
            (line, Severity.BAD) for line in format_error(error).splitlines()
        )

    def _set_editable(self, is_editable: bool) -> None:
        for widget in (self.operator_edit, self.week_box, self.room_box, self.start_button):
            widget.setEnabled(is_editable)
        self._update_buttons()

    def _run_diagnostics(self) -> None:
        capture_run = self.controller.capture_run
        if capture_run and self.controller.claim_rig(RigOwner.DIAGNOSTICS):
            self.findings_list.clear()
            self.task.start_task(
                "Checking the cameras, and each lamp in turn",
                capture_run.run_diagnostics,
                self._show_diagnostics,
            )
            self._update_buttons()

    def _show_diagnostics(self, report: DiagnosticReport) -> Message:
        self.findings_list.set_messages(
            (f"{finding.topic.capitalize()}: {finding.message}. {finding.remedy}".strip(), severity)
            for level, severity in _LEVEL_SEVERITIES.items()
            for finding in report.findings
            if finding.level is level
        )
        if not report.ok:
            return "A check failed. Fix it before the first subject.", Severity.BAD
        if any(finding.level is Level.WARNING for finding in report.findings):
            return "The station works. Read the warnings first.", Severity.WARNING
        return "The station is ready.", Severity.GOOD

    def _open_calibration(self) -> None:
        capture_run = self.controller.capture_run
        if capture_run and self.controller.claim_rig(RigOwner.CALIBRATION):
            dialog = CalibrationDialog(self, self.controller, capture_run.open_calibration_guide)
            dialog.finished.connect(self._finish_calibration)
            self.controller.preview_worker.set_active(True)
            dialog.open()

    def _finish_calibration(self, is_accepted: int) -> None:
        self.controller.preview_worker.set_active(False)
        self._release_rig(RigOwner.CALIBRATION)
        if is_accepted:
            self._run_diagnostics()

    def _release_rig(self, owner: RigOwner) -> None:
        self.controller.release_rig(owner)
        self._update_buttons()
        if self.isVisible():
            self.proceed_button.setFocus()

    def _update_buttons(self) -> None:
        capture_run = self.controller.capture_run
        is_started = capture_run is not None and not self.start_button.isEnabled()
        is_idle = is_started and not self.task.is_running
        self.start_button.setVisible(not is_started)
        self.change_button.setVisible(is_started)
        for button in (self.change_button, self.recheck_button, self.proceed_button):
            button.setEnabled(is_idle)
        self.setup_button.setEnabled(is_idle or self.start_button.isEnabled())
        self.calibrate_button.setEnabled(
            bool(is_idle and capture_run and is_registered(capture_run.rig))
        )
