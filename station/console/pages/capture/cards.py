"""The visit's shots with their verdicts, and the claimed subject with the identity checks."""

from collections.abc import Mapping, Sequence
from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QMouseEvent
from PySide6.QtWidgets import QGridLayout, QWidget

from sessions.model import CAMERA_MODALITIES, Check, Shot, Verdict
from station.algorithms.imaging.types import Image
from station.capture.assessment import get_warning_message
from station.capture.visit_state import ConditionState, VisitState
from station.console.controller import ConsoleController
from station.console.display import load_thumbnails
from station.console.theme import VERDICT_SEVERITIES, Severity
from station.console.widgets.basic import (
    ImageLabel,
    Label,
    Message,
    create_column,
    create_container,
    create_panel,
    create_row,
    create_scroll_area,
)
from station.console.widgets.profile import (
    ProfilePhoto,
    SubjectProfile,
    format_consent,
    format_subject,
)
from station.console.widgets.viewer import ShotViewer
from station.recognition.messages import SAME_SESSION, TIME_LAPSE, get_visit_verdict


class ShotTile(QWidget):
    """One condition of the protocol: its thumbnails and its verdict."""

    retake_requested = Signal(str)

    def __init__(self, controller: ConsoleController) -> None:
        super().__init__()
        self._controller = controller
        self._condition = ""
        self._shot: Shot | None = None
        self.photos = {modality: ImageLabel(48, 60) for modality in CAMERA_MODALITIES}
        for modality, photo in self.photos.items():
            photo.enable_click(partial(self._open_viewer, modality))
        self.name_label, self.verdict_label = Label("", "strong"), Label("", "small", wrap=True)
        self.verdict_label.setAlignment(Qt.AlignmentFlag.AlignTop)
        photo_row = create_row(*self.photos.values(), spacing=3)
        text_column = create_column(
            self.name_label, (create_scroll_area(self.verdict_label), 1), spacing=2
        )
        self._frame = create_panel("", create_row((photo_row, 4), (text_column, 5)), margin=6)
        self.setLayout(create_row(self._frame))

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self.retake_requested.emit(self._condition)

    def update_view(
        self, number: int, condition: str, state: ConditionState | None, is_current: bool
    ) -> None:
        """Show the condition's `state`, which is None between visits."""
        self._condition = condition
        severity = Severity.NEXT if is_current else Severity.PLAIN
        self.name_label.set_message(f"{number}  {condition}", severity)
        if self._frame.property("current") != is_current:
            self._frame.setProperty("current", is_current)
            self._frame.style().polish(self._frame)
        verdict = _format_verdict(state, is_current) if state else ("", Severity.QUIET)
        self.verdict_label.set_message(*verdict)
        rig = self._controller.preview_worker.rig
        for modality, photo in self.photos.items():
            photo.setVisible(rig is None or modality in rig.cameras)
        shot = _get_displayed_shot(state, is_current) if state else None
        previous_shot, self._shot = self._shot, shot
        if (shot and shot.uuid) != (previous_shot and previous_shot.uuid):
            self._show_thumbnails(shot, {})
            if shot:
                self._controller.read_worker.submit_task(
                    partial(load_thumbnails, self._controller.study.record, shot),
                    partial(self._show_thumbnails, shot),
                )

    def _show_thumbnails(self, shot: Shot | None, thumbnails: Mapping[str, Image]) -> None:
        if (shot and shot.uuid) == (self._shot and self._shot.uuid):
            for modality, photo in self.photos.items():
                photo.set_image(thumbnails.get(modality))

    def _open_viewer(self, modality: str) -> None:
        if self._shot:
            ShotViewer(self, self._controller, self._shot, modality).open()


def _get_displayed_shot(state: ConditionState, is_current: bool) -> Shot | None:
    """Prefer a refused retake to the accepted shot only while its condition is the next one."""
    return (state.refused or state.accepted) if is_current else (state.accepted or state.refused)


def _format_verdict(state: ConditionState, is_current: bool) -> Message:
    shot = _get_displayed_shot(state, is_current)
    if shot is None:
        return "Skipped." if state.skipped else "", Severity.WARNING
    if shot is state.refused:
        faults = shot.analysis.faults if shot.analysis else ()
        return f"Refused. {faults[0].message if faults else ''}", Severity.BAD
    if is_current:
        return "Retake queued. This shot is kept until then.", Severity.QUIET
    if shot.disputed:
        return "Saved. The id is disputed.", Severity.BAD
    if shot.override:
        return f"Accepted anyway: {shot.override}", Severity.WARNING
    if warning := get_warning_message(shot):
        return f"Saved. {warning}", Severity.WARNING
    return "Saved. Good.", Severity.GOOD


class ShotGrid(QWidget):
    """A tile for each condition of the protocol, scrolling if they do not fit."""

    retake_requested = Signal(str)
    """With the condition of a tile that was double-clicked."""

    def __init__(self, controller: ConsoleController) -> None:
        super().__init__()
        self._controller = controller
        self.tiles: list[ShotTile] = []
        self._grid = QGridLayout()
        self._scroll_area = create_scroll_area(create_container(self._grid))
        self.setLayout(create_row(self._scroll_area))
        self._grid.setContentsMargins(0, 0, 0, 0)
        self._grid.setSpacing(8)
        for column in (0, 1):
            self._grid.setColumnStretch(column, 1)

    def update_view(self, state: VisitState | None) -> None:
        """Show `state`, or empty tiles if None."""
        conditions = self._controller.study.protocol.shots
        while len(self.tiles) < len(conditions):
            self.tiles.append(ShotTile(self._controller))
            self.tiles[-1].retake_requested.connect(self.retake_requested)
            self._grid.addWidget(self.tiles[-1], *divmod(len(self.tiles) - 1, 2))
        while len(self.tiles) > len(conditions):  # Each run reads the protocol again.
            self.tiles.pop().deleteLater()
        for index, (tile, condition) in enumerate(zip(self.tiles, conditions, strict=True)):
            condition_state = state.conditions[index] if state else None
            is_current = bool(state and state.step and state.step.condition == condition)
            tile.update_view(index + 1, condition, condition_state, is_current)
            if is_current:
                self._scroll_area.ensureWidgetVisible(tile, 0, 0)


class SubjectCard(QWidget):
    """The chosen subject's name, consent and earlier photograph, and the visit's checks."""

    def __init__(self, controller: ConsoleController) -> None:
        super().__init__()
        self.name_label = Label("", "title", wrap=True)
        self.consent_label = Label("", "small", wrap=True)
        self.photo, self._week_label = ProfilePhoto(controller, 80), Label("", "caption")
        self._week_label.setAlignment(Qt.AlignmentFlag.AlignHCenter)
        self.check_labels = {kind: Label("", wrap=True) for kind in (TIME_LAPSE, SAME_SESSION)}
        checks = create_column(
            Label("AGAINST EARLIER WEEKS", "caption"),
            self.check_labels[TIME_LAPSE],
            Label("WITHIN THIS VISIT", "caption"),
            self.check_labels[SAME_SESSION],
            None,
            spacing=4,
        )
        body = create_row(
            (create_column((self.photo, 1), self._week_label, spacing=2), 2),
            (create_scroll_area(create_container(checks)), 3),
            spacing=12,
        )
        panel = create_panel("", self.name_label, self.consent_label, (body, 1), spacing=4)
        self.setLayout(create_row(panel))

    def show_profile(self, profile: SubjectProfile | None) -> None:
        """Show `profile`, or that no subject is chosen."""
        self.photo.show_profile(profile)
        self._week_label.setText(f"WEEK {profile.shot.week}" if profile and profile.shot else "")
        if profile is None:
            self.name_label.set_message("Nobody chosen", Severity.QUIET)
            self.consent_label.clear()
            return
        self.name_label.set_message(format_subject(profile.subject))
        self.consent_label.set_message(*format_consent(profile.subject.consent))

    def show_checks(self, state: VisitState | None) -> None:
        """Show the identity checks of the visit's accepted shots."""
        shots = [each.accepted for each in state.conditions if each.accepted] if state else []
        for kind, label in self.check_labels.items():
            if check := _get_effective_check(shots, kind):
                label.set_message(check.message, VERDICT_SEVERITIES[check.verdict])
            else:
                label.set_message("—", Severity.QUIET)


def _get_effective_check(shots: Sequence[Shot], kind: str) -> Check | None:
    """Return the latest alarm of `kind` on any shot, or else the latest check of `kind`."""
    ordered = sorted(shots, key=lambda shot: shot.taken_at.timestamp() if shot.taken_at else 0)
    checks = [check for shot in ordered for check in shot.checks if check.kind == kind]
    alarms = [check for check in checks if check.verdict is Verdict.ALARM]
    if alarms and not any(shot.disputed for shot in shots):
        return get_visit_verdict(ordered)  # An operator has resolved the dispute.
    return (alarms or checks)[-1] if checks else None
