"""The prompts and hints for the operator and the subject, the countdown, and auto-fire."""

import time
from dataclasses import dataclass

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication, QWidget

from sessions.model import Scope, Subject
from station.algorithms.quality.guide import FramingHint
from station.capture.events import (
    BurstAcquired,
    CaptureEvent,
    DeviceDisconnected,
    DeviceReconnected,
)
from station.capture.visit_state import VisitState
from station.console.controller import ConsoleController
from station.console.pages.capture.control import VisitController
from station.console.pages.capture.subject_screen import SubjectScreen
from station.console.sound import Sound
from station.console.theme import Severity
from station.console.widgets.basic import Label, create_column, create_command, create_row
from station.console.widgets.live_view import LiveViewRow

# Long enough to read and follow a prompt, and longer than a pedal's bounce.
READING_TIME_S = 1.0
COUNTDOWN_STEP_MS = 600
_COUNTDOWN_START = 3
_MAX_AUTO_FIRE_ATTEMPTS = 3


@dataclass(frozen=True)
class PromptText:
    """The texts for one state of the Capture page. `action` names what the pedal does."""

    prompt: str
    action: str
    hint: str = ""
    severity: Severity = Severity.PLAIN
    subject_prompt: str = ""


def get_prompt_text(state: VisitState | None, subject: Subject | None) -> PromptText:
    """Return the texts for the visit `state`, or between visits for the chosen `subject`."""
    if state and state.is_held:
        return PromptText("", "Answer the alarm first", subject_prompt="One moment, please.")
    if state and state.step:
        is_retake = state.refused or state.step.condition in state.retakes
        action = f"{'Retake' if is_retake else 'Take'} {state.step.condition}"
        return PromptText(state.step.prompt, action, subject_prompt=state.step.prompt)
    if state:
        prompt, severity = "The visit is complete", Severity.GOOD
        hint = "Read the checks before the subject stands up."
        if state.disputed:
            prompt, severity = "Check the id before they go", Severity.BAD
            hint = "Alt+W corrects a wrong id. Alt+V confirms that it is right."
        elif state.missing:
            prompt, severity = f"Still missing: {', '.join(state.missing)}", Severity.WARNING
            hint = "Alt+U undoes the last skip."
        return PromptText(prompt, "Next subject", hint, severity, "Thank you. Please stay seated.")
    if subject is None:
        hint = "Scan their barcode, or type an id or name and press Enter."
        return PromptText("Choose the next subject", "Begin", hint)
    if subject.consent.allows(Scope.CAPTURE):
        hint = "Compare them with the photograph, and ask them to take off any glasses."
        return PromptText("Do they consent today?", "They consent: begin", hint)
    hint = "Record it once they have signed the form. Esc returns to the queue."
    return PromptText("No consent, no capture", "Record their consent", hint, Severity.BAD)


class PromptPanel(QWidget):
    """The prompt and the hint over the live views. It also drives the subject's screen.

    Args:
        page: Owner of the shortcuts, which must work while an alarm hides this panel.
    """

    def __init__(
        self, page: QWidget, controller: ConsoleController, visit_controller: VisitController
    ) -> None:
        super().__init__()
        self.subject_screen = SubjectScreen()
        self.view_row = LiveViewRow(controller, "visible", "thermal", "overlay")
        self.prompt_label = Label("", "prompt").enable_clipping()
        self.hint_label = Label("", "strong").enable_clipping()
        self._controller, self._visit_controller = controller, visit_controller
        self._state: VisitState | None = None
        self._hint: FramingHint | None = None
        self._prompted_s = 0.0
        self._auto_fire_attempts = 0
        self._countdown = 0
        self._is_automatic_countdown = False
        self._countdown_timer = QTimer(self)
        self._countdown_timer.timeout.connect(self._advance_countdown)

        self.auto_fire_button = create_command(page, "", "F6", self._toggle_auto_fire)
        self.auto_fire_button.setCheckable(True)
        screen_button = create_command(
            page, "Subject's screen", "F7", lambda: self.subject_screen.toggle_visibility(self)
        )
        heading = create_row((self.prompt_label, 1), self.auto_fire_button, screen_button)
        self.setLayout(create_column(heading, self.hint_label, (self.view_row, 1), spacing=6))
        self._update_auto_fire_label()
        self.view_row.refreshed.connect(self._update_hint)
        self.view_row.refreshed.connect(self._update_subject_preview)
        controller.capture_event.connect(self._handle_capture_event)
        controller.run_opened.connect(self._enable_auto_fire)

    @property
    def has_been_read(self) -> bool:
        """Whether the current prompt has been shown for `READING_TIME_S`."""
        return time.monotonic() > self._prompted_s + READING_TIME_S

    @property
    def _is_auto_fire_paused(self) -> bool:
        is_disputed = bool(self._state and self._state.disputed)
        return is_disputed or self._auto_fire_attempts >= _MAX_AUTO_FIRE_ATTEMPTS

    def trigger_manually(self) -> None:
        """Take the shot, after a countdown if the subject's screen is shown."""
        self._auto_fire_attempts = 0
        if not self._countdown:
            self._start_countdown(is_automatic=False)

    def cancel_countdown(self) -> bool:
        """Stop the countdown, and return whether one was running."""
        was_running, self._countdown = self._countdown > 0, 0
        self._countdown_timer.stop()
        self.subject_screen.show_countdown(0)
        self._prompted_s, self._hint = time.monotonic() if was_running else self._prompted_s, None
        return was_running

    def update_view(self, state: VisitState | None, text: PromptText) -> None:
        """Show `text`, which describes `state`."""
        previous_state, self._state, self._hint = self._state, state, None
        if state != previous_state:
            self.cancel_countdown()
            self._prompted_s = time.monotonic()
            if not (state and previous_state and state.step == previous_state.step):
                self._auto_fire_attempts = 0
        self.prompt_label.set_message(text.prompt, text.severity)
        self.hint_label.set_message(text.hint, Severity.QUIET)
        conditions = state.conditions if state and state.step and not state.is_held else ()
        screen = self.subject_screen
        screen.prompt_label.setText(text.subject_prompt)
        screen.hint_label.clear()
        screen.progress_label.setText("  ".join("●" if c.accepted else "○" for c in conditions))
        screen.canvas.severity = Severity.PLAIN
        for view in self.view_row.views.values():
            view.show_face_box(None, guide=bool(conditions) and view.name != "overlay")
        self._update_auto_fire_label()
        self._update_subject_preview()

    def hideEvent(self, event: object) -> None:
        self.cancel_countdown()
        self.subject_screen.canvas.set_frame(None)

    def _enable_auto_fire(self) -> None:
        """Auto-fire needs a live image to tell that the subject is ready."""
        rig = self._controller.preview_worker.rig
        is_possible = bool(rig and rig.live_cameras)
        self.auto_fire_button.setEnabled(is_possible)
        self.auto_fire_button.setChecked(is_possible and self.auto_fire_button.isChecked())
        self._update_auto_fire_label()

    def _toggle_auto_fire(self) -> None:
        self._auto_fire_attempts = 0
        self._update_auto_fire_label()

    def _update_auto_fire_label(self) -> None:
        status = "paused" if self._is_auto_fire_paused else "on"
        is_checked = self.auto_fire_button.isChecked()
        self.auto_fire_button.setText(f"Auto-fire: {status if is_checked else 'off'} (F6)")

    def _handle_capture_event(self, event: CaptureEvent) -> None:
        if isinstance(event, BurstAcquired):
            self._controller.sound_player.play_sound(Sound.SHUTTER)
            self.hint_label.set_message("Taken. Saving and checking…", Severity.QUIET)
            self.subject_screen.hint_label.set_message("Taken.")
        elif isinstance(event, DeviceDisconnected):
            message = f"Waiting for the {event.error.device}. Esc cancels."
            self.hint_label.set_message(message, Severity.BAD)
        elif isinstance(event, DeviceReconnected):
            message = f"Reconnected to the {event.device}. Continuing with the same shot."
            self.hint_label.set_message(message, Severity.GOOD)

    def _update_subject_preview(self) -> None:
        """Mirror the first live view. Outside a visit it could show another person."""
        screen, rig = self.subject_screen, self._controller.preview_worker.rig
        source = None
        if rig and screen.isVisible() and self._state and not self._state.is_held:
            live_views = (
                view for name, view in self.view_row.views.items() if name in rig.live_cameras
            )
            source = next((view.canvas for view in live_views), None)
        screen.canvas.guide_centre = source.guide_centre if source else None
        if (frame := source.frame if source else None) is not screen.canvas.frame:
            screen.canvas.set_frame(frame)

    def _update_hint(self) -> None:
        worker = self._controller.preview_worker
        target, hint = worker.hint or (None, None)
        is_stale = target is not worker.target or hint is self._hint
        if self._visit_controller.is_busy or hint is None or is_stale:
            return
        self._hint = hint
        severity = Severity.WARNING if hint.fault else Severity.QUIET
        severity = Severity.GOOD if hint.ready else severity
        if not self._countdown:
            self.hint_label.set_message(hint.message, severity)
        self.subject_screen.hint_label.set_message(hint.subject_message, severity)
        self.subject_screen.canvas.severity = severity
        for modality in ("visible", "thermal"):
            view = self.view_row.views[modality]
            view.show_face_box(hint.faces.get(modality), severity, guide=True)
        if self._countdown:
            if self._is_automatic_countdown and hint.fault:
                self.cancel_countdown()
        elif hint.ready and self._can_auto_fire():
            self._start_countdown(is_automatic=True)

    def _can_auto_fire(self) -> bool:
        return (
            self.auto_fire_button.isChecked()
            and not self._is_auto_fire_paused
            and self.has_been_read
            and not self._controller.device_worker.pending_count  # The lamps may be changing.
            and QApplication.activeModalWidget() is None
        )

    def _start_countdown(self, *, is_automatic: bool) -> None:
        self._is_automatic_countdown = is_automatic
        self._countdown = 1 + (_COUNTDOWN_START if self.subject_screen.isVisible() else 0)
        self._countdown_timer.start(COUNTDOWN_STEP_MS)
        self._advance_countdown()

    def _advance_countdown(self) -> None:
        self._countdown -= 1
        self.subject_screen.show_countdown(self._countdown)
        if self._countdown:
            self._controller.sound_player.play_sound(Sound.TICK)
            self.hint_label.set_message(f"{self._countdown}… Esc cancels.", Severity.NEXT)
            return
        self._countdown_timer.stop()
        self._auto_fire_attempts += self._is_automatic_countdown
        self._visit_controller.trigger_shot()
