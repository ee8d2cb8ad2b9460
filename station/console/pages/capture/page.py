"""The Capture page: the queue, the prompt, the shots, and the commands of a visit.

Every printable key goes to the queue's search field, so that no id can act as a command.
"""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QPushButton, QStackedWidget

from sessions.model import Scope
from station.capture.runner import VisitRunner
from station.capture.visit_state import VisitState
from station.console.controller import ConsoleController
from station.console.pages.base import Page
from station.console.pages.capture import questions
from station.console.pages.capture.alarm import AlarmPanel
from station.console.pages.capture.cards import ShotGrid, SubjectCard
from station.console.pages.capture.control import VisitController
from station.console.pages.capture.prompter import PromptPanel, get_prompt_text
from station.console.pages.capture.queue import QueuePanel
from station.console.pages.people.schedule_forms import open_visit_note_dialog
from station.console.pages.people.subject_forms import open_consent_dialog
from station.console.widgets.basic import create_button, create_column, create_command, create_row
from station.console.widgets.profile import SubjectProfile, read_profile


class CapturePage(Page):
    """Runs visits.

    Attributes:
        profile: The chosen subject, before or during their visit.
        buttons: The visit's commands, by the letter of their Alt shortcut.
    """

    title = "Capture"
    shortcut = "F2"
    needs_devices = True
    shows_previews = True

    def __init__(self, controller: ConsoleController) -> None:
        super().__init__(controller)
        self.profile: SubjectProfile | None = None
        self._state: VisitState | None = None
        self.visit_controller = visits = VisitController(controller)
        self.queue = QueuePanel(controller)
        self.grid, self.card = ShotGrid(controller), SubjectCard(controller)
        self.prompt_panel = PromptPanel(self, controller, visits)

        self.main_button = create_button("", self._handle_pedal, primary=True)
        self.main_button.setMinimumSize(250, 44)
        self.main_button.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        commands: dict[str, tuple[str, Callable[[], object]]] = {
            "R": ("Retake", self._retake_last_shot),
            "A": ("Accept anyway", self._prompt_override),
            "S": ("Skip", partial(visits.submit_action, VisitRunner.skip)),
            "U": ("Undo skip", partial(visits.submit_action, VisitRunner.undo_skip)),
            "W": ("Wrong id", self._correct_subject_id),
            "V": ("Id is right", self._resolve_dispute),
            "Q": ("Notes", self._open_notes),
            "N": ("Next subject", self._end_visit),
        }
        self.buttons: dict[str, QPushButton] = {
            key: create_command(self, text, f"Alt+{key}", action, stacked=True)
            for key, (text, action) in commands.items()
        }
        answer_buttons = [
            create_button("Wrong id…\nAlt+W", self.buttons["W"].click),
            create_button("Id is right…\nAlt+V", self.buttons["V"].click),
            create_command(self, "Decide later", "Alt+L", self._acknowledge_alarm, stacked=True),
        ]
        for button in answer_buttons:
            button.setFocusPolicy(Qt.FocusPolicy.NoFocus)
            button.setProperty("stacked", True)
        self.alarm_panel = AlarmPanel(controller, answer_buttons)
        self._stack = QStackedWidget()
        for panel in (self.prompt_panel, self.alarm_panel):
            self._stack.addWidget(panel)
        self.addAction("", "Esc", self._handle_escape)
        self.addAction("", "Ctrl+O", self._record_consent)
        for index in range(9):
            self.addAction("", f"Alt+{index + 1}", partial(self._retake_shot_at, index))

        work_column = create_column(
            (self._stack, 4),
            (create_row((self.grid, 2), (self.card, 1)), 3),
            create_row(self.main_button, None, *self.buttons.values(), spacing=6),
            spacing=6,
        )
        self.queue.setMinimumWidth(336)
        self.setLayout(create_row((self.queue, 1), (work_column, 4), margin=10, spacing=10))

        self.queue.subject_chosen.connect(self._select_subject)
        self.queue.id_entered.connect(self._handle_id)
        self.queue.pedal_pressed.connect(self._handle_pedal)
        self.queue.search_edit.textEdited.connect(self._deselect_subject)
        self.grid.retake_requested.connect(visits.retake_shot)
        visits.updated.connect(self._update_view)
        controller.run_changed.connect(self._update_view)
        self._show_profile(None)

    def activate_page(self) -> None:
        """Reload the queue, and give its search field the focus."""
        self.reload_data()
        self.queue.search_edit.setFocus()

    def reload_data(self) -> None:
        """Read the queue, the visit and the chosen subject again."""
        self.queue.reload_entries()
        self.visit_controller.refresh_state()
        if state := self.visit_controller.state:
            self._load_profile(state.subject, is_refresh=True)
        elif self.profile:
            self._load_profile(self.profile.subject.id, is_refresh=True)

    def _select_subject(self, subject: str) -> None:
        visits, state = self.visit_controller, self.visit_controller.state
        if state is None and not visits.is_busy:
            # Until the new profile is loaded, the pedal must not begin the previous subject.
            self._show_profile(None)
            self._load_profile(subject)
        elif state and subject != state.subject:

            def switch_subject() -> None:
                visits.end_visit()
                visits.submit_query(lambda _: None, lambda _: self._load_profile(subject))

            questions.confirm_visit_end(self, state, switch_subject)

    def _deselect_subject(self) -> None:
        if self.profile and not (self.visit_controller.state or self.visit_controller.is_busy):
            self._show_profile(None)

    def _handle_id(self, subject: str) -> None:
        state = self.visit_controller.state
        if self.visit_controller.is_busy or (state and (state.step or state.is_held)):
            self.queue.record_arrival(subject)  # The next subject has arrived during this visit.
        else:
            self._select_subject(subject)

    def _load_profile(self, subject: str, *, is_refresh: bool = False) -> None:
        controller, previous_profile = self.controller, self.profile

        def show_result(profile: SubjectProfile | None) -> None:
            state = self.visit_controller.state
            # One subject's name must never be shown over another's visit.
            is_other_visit = state and state.subject != subject
            if is_other_visit or (is_refresh and self.profile is not previous_profile):
                return
            if profile is None:  # They have withdrawn, through another process.
                self.visit_controller.end_visit(after_command=True)
            if not (is_refresh and profile == self.profile):
                self._show_profile(profile)

        controller.read_worker.submit_task(
            partial(read_profile, controller.study, subject, self.queue.get_visit_week(subject)),
            show_result,
        )

    def _show_profile(self, profile: SubjectProfile | None) -> None:
        self.profile = profile
        self.card.show_profile(profile)
        self.queue.set_seated_subject(profile.subject.id if profile else None)
        self._update_view()

    def _handle_escape(self) -> None:
        visits, capture_run = self.visit_controller, self.controller.capture_run
        if self.prompt_panel.cancel_countdown():
            return
        if capture_run and (visits.is_busy or visits.state):
            capture_run.cancel_reconnect()
        if self.queue.search_edit.text():
            self.queue.search_edit.clear()
        elif visits.state and visits.state.retakes:
            visits.submit_action(VisitRunner.cancel_retake)
        else:
            self._deselect_subject()

    def _handle_pedal(self) -> None:
        visits, state = self.visit_controller, self.visit_controller.state
        if visits.is_busy or self.profile is None or (state and state.is_held):
            return
        if state is None and self.profile.subject.consent.allows(Scope.CAPTURE):
            subject = self.profile.subject.id
            visits.begin_visit(subject, self.queue.get_visit_week(subject))
        elif state is None:
            self._record_consent()
        elif state.step:
            self.prompt_panel.trigger_manually()
        elif self.prompt_panel.has_been_read:
            self._end_visit()

    def _record_consent(self) -> None:
        if self.profile:
            open_consent_dialog(self, self.controller, self.profile.subject)

    def _retake_last_shot(self) -> None:
        if self.visit_controller.last_condition:
            self.visit_controller.retake_shot(self.visit_controller.last_condition)

    def _retake_shot_at(self, index: int) -> None:
        state = self.visit_controller.state
        if state and index < len(state.conditions):
            self.visit_controller.retake_shot(state.conditions[index].step.condition)

    def _prompt_override(self) -> None:
        if self._state and self._state.refused:
            questions.open_override_dialog(self, self.visit_controller, self._state.refused)

    def _correct_subject_id(self) -> None:
        questions.WrongIdDialog(self, self.controller, self.visit_controller).open()

    def _resolve_dispute(self) -> None:
        if self._state:
            questions.open_resolve_dialog(self, self.visit_controller, self._state)

    def _acknowledge_alarm(self) -> None:
        if self._state and self._state.is_held:
            self.visit_controller.submit_action(VisitRunner.acknowledge_alarm)

    def _open_notes(self) -> None:
        controller, state = self.controller, self._state
        if state:
            controller.read_worker.submit_task(
                partial(controller.study.visits, subject=state.subject, week=state.week),
                lambda visits: open_visit_note_dialog(self, controller, visits[0]),
            )

    def _end_visit(self) -> None:
        if self._state:
            questions.confirm_visit_end(self, self._state, self.visit_controller.end_visit)

    def _update_view(self) -> None:
        visits, previous_state = self.visit_controller, self._state
        self._state = state = visits.state
        if previous_state and not state:
            self._show_profile(None)
            return
        is_held = bool(state and state.is_held)
        if state != previous_state or not state:
            self.grid.update_view(state)
            self.card.show_checks(state)
            self.alarm_panel.update_view(state if is_held else None)
            self._stack.setCurrentWidget(self.alarm_panel if is_held else self.prompt_panel)
        self._update_buttons(state)
        if not visits.is_busy:
            text = get_prompt_text(state, self.profile.subject if self.profile else None)
            self.prompt_panel.update_view(state, text)
            self.main_button.setText(text.action if is_held else f"{text.action} (Space)")
        if state:
            self._handle_transition(previous_state, state)

    def _update_buttons(self, state: VisitState | None) -> None:
        is_idle, is_held = not self.visit_controller.is_busy, bool(state and state.is_held)
        preconditions = {
            "R": self.visit_controller.last_condition,
            "A": state and state.refused and not is_held,
            "S": state and state.step and not is_held,
            "U": state and state.skipped,
            "V": state and state.disputed,
        }
        for key, button in self.buttons.items():
            button.setEnabled(bool(is_idle and state and preconditions.get(key, True)))
        self.main_button.setEnabled(is_idle and self.profile is not None and not is_held)

    def _handle_transition(self, previous_state: VisitState | None, state: VisitState) -> None:
        is_new_subject = not (previous_state and previous_state.subject == state.subject)
        if is_new_subject and not (self.profile and self.profile.subject.id == state.subject):
            self._load_profile(state.subject)
        if state.alarm and not (previous_state and previous_state.alarm):
            self.controller.error_occurred.emit(state.alarm)
        is_unanswered = self.controller.study.protocol.questions.keys() - state.answers.keys()
        if previous_state is None and is_unanswered and not state.is_held:
            self._open_notes()
