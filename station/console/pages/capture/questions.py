"""The dialogs of a visit."""

from collections.abc import Callable, Sequence
from functools import partial

from PySide6.QtWidgets import QWidget

from station.capture.assessment import get_rejection_message
from station.capture.runner import VisitRunner
from station.capture.visit_state import ConditionState, VisitState
from station.console.controller import ConsoleController
from station.console.pages.capture.alarm import read_seated_profile
from station.console.pages.capture.control import VisitController
from station.console.widgets import forms
from station.console.widgets.basic import Label, create_column, create_command, create_row
from station.console.widgets.forms import FormDialog
from station.console.widgets.profile import (
    ProfileTile,
    SubjectPicker,
    SubjectProfile,
    format_subject,
    read_profile,
)

DISPUTE_RESOLUTION_REASONS = (
    "I checked their identity card",
    "I compared them with the earlier photograph",
)
_OVERRIDE_REASONS = (
    "The shot looks right to me",
    "The subject cannot do otherwise",
    "The subject has to leave",
)
_CANDIDATE_COUNT = 3


def open_override_dialog(
    parent: QWidget, visit_controller: VisitController, state: ConditionState
) -> None:
    """Ask why the refused shot of `state` should be accepted."""
    assert state.refused
    reason_box, condition = forms.create_reason_box(_OVERRIDE_REASONS), state.step.condition

    def submit_form(dialog: FormDialog) -> None:
        reason = reason_box.currentText()
        visit_controller.submit_action(lambda runner: runner.accept(condition, reason), dialog)

    title, text = f"Accept {condition} anyway", get_rejection_message(state.refused)
    FormDialog(parent, title, text, {"Reason": reason_box}, "Accept", submit_form).open()


class WrongIdDialog(FormDialog):
    """Moves the visit to another subject, once their name and photograph have been shown."""

    def __init__(
        self, parent: QWidget, controller: ConsoleController, visit_controller: VisitController
    ) -> None:
        state = visit_controller.state
        assert state
        self._visit_controller = visit_controller
        self._candidate_ids: list[str] = []
        self.picker = SubjectPicker(controller, state.week)
        self.seated_tile = ProfileTile(controller)
        self.candidate_tiles = [ProfileTile(controller) for _ in range(_CANDIDATE_COUNT)]
        tile_row = create_row(create_column(self.seated_tile, None))
        tile_row.addSpacing(24)
        super().__init__(
            parent,
            f"This is not subject {state.subject}",
            "Ask for their id, and whether they consent today. The shots just taken move to "
            "that id, and the visit continues.",
            create_column(tile_row, Label("MOVE THE SHOTS TO", "caption"), self.picker),
            "They consent: move the shots",
            self._relabel_visit,
        )
        self.resize(760, 650)  # With space for the candidates, which arrive later.
        self._buttons = []
        for index, tile in enumerate(self.candidate_tiles):
            select_candidate = partial(self._select_candidate, index)
            self._buttons.append(
                create_command(self, "Choose", f"Alt+{index + 1}", select_candidate)
            )
            tile_row.addLayout(create_column(tile, self._buttons[-1], spacing=0), 1)
            for widget in (tile, self._buttons[-1]):
                widget.hide()
        self.picker.setFocus()
        if state.verdict and state.verdict.other:
            self.picker.select_subject(state.verdict.other)
        study = controller.study

        def read_candidates(runner: VisitRunner) -> list[tuple[SubjectProfile | None, float]]:
            return [
                (read_profile(study, each.subject, state.week, include_week=True), each.confidence)
                for each in runner.list_candidates(_CANDIDATE_COUNT)
            ]

        controller.read_worker.submit_task(
            partial(read_seated_profile, study, state), self._show_seated_profile
        )
        visit_controller.submit_query(read_candidates, self._show_candidates)

    def _show_seated_profile(self, profile: SubjectProfile | None) -> None:
        self.seated_tile.update_view(profile, "In the chair")
        self.seated_tile.setVisible(profile is not None)

    def _show_candidates(
        self, candidates: Sequence[tuple[SubjectProfile | None, float]] | None
    ) -> None:
        enrolled = [(profile, confidence) for profile, confidence in candidates or () if profile]
        self._candidate_ids = [profile.subject.id for profile, _ in enrolled]
        for tile, button, (profile, confidence) in zip(
            self.candidate_tiles, self._buttons, enrolled, strict=False
        ):
            tile.update_view(profile, f"{format_subject(profile.subject)}\n{confidence:.0%} match")
            tile.show()
            button.show()

    def _select_candidate(self, index: int) -> None:
        if index < len(self._candidate_ids):
            self.picker.select_subject(self._candidate_ids[index])

    def _relabel_visit(self, _: FormDialog) -> None:
        if subject := self.picker.confirm_subject(self):
            self._visit_controller.submit_action(
                lambda runner: runner.relabel(subject.id, "wrong id, corrected during the visit"),
                self,
            )


def open_resolve_dialog(
    parent: QWidget, visit_controller: VisitController, state: VisitState
) -> None:
    """Ask how the operator knows that the disputed id is right."""
    reason_box = forms.create_reason_box(DISPUTE_RESOLUTION_REASONS)

    def submit_form(dialog: FormDialog) -> None:
        reason = reason_box.currentText()
        visit_controller.submit_action(lambda runner: runner.resolve_dispute(reason), dialog)

    title = f"This is subject {state.subject}"
    text = "You confirm the id in spite of the check. The visit then joins the gallery."
    FormDialog(parent, title, text, {"How you know": reason_box}, "Confirm", submit_form).open()


def confirm_visit_end(
    parent: QWidget, state: VisitState, on_confirmed: Callable[[], object]
) -> None:
    """Call `on_confirmed`, after a warning if shots are missing or the id is disputed."""
    warnings = []
    if state.missing:
        warnings.append(f"These shots are missing: {', '.join(state.missing)}.")
    if state.disputed and state.verdict:
        warnings.append(f"The id is disputed. {state.verdict.message}")
    if not warnings:
        on_confirmed()
        return
    title, text = f"End the visit of subject {state.subject}?", "\n".join(warnings)
    forms.open_confirmation(parent, title, text, "End it (Enter)", on_confirmed, "Stay (Esc)")
