"""One subject's faces across the weeks, and the shots of the selected visit."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import zip_longest

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QWidget

from sessions.model import CAMERA_MODALITIES, Shot, Status, Subject, Verdict, Visit
from station.algorithms.imaging.types import Image
from station.capture.assessment import get_rejection_message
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
from station.console.widgets.profile import format_subject
from station.console.widgets.table import Table
from station.console.widgets.viewer import ShotViewer

_COLUMN_NAMES = ("Shot", "Status", "Remarks")
_MAX_WEEK_COUNT = 40


class _ThumbnailPair(QWidget):
    """The thumbnails of one shot, which a click enlarges. A missing modality takes no space."""

    def __init__(self, controller: ConsoleController, *, is_vertical: bool) -> None:
        super().__init__()
        self.shot: Shot | None = None
        self._controller = controller
        self.photos = {modality: ImageLabel(68, 85) for modality in CAMERA_MODALITIES}
        for modality, photo in self.photos.items():
            photo.enable_click(partial(self.open_viewer, modality))
        self.caption_label = Label("", "caption")
        self.caption_label.setAlignment(Qt.AlignmentFlag.AlignHCenter)
        photos = (create_column if is_vertical else create_row)(*self.photos.values(), spacing=3)
        self.setLayout(create_column((photos, 1), self.caption_label, spacing=3))

    def update_view(self, shot: Shot | None) -> None:
        """Show `shot`, loading its thumbnails unless they are shown already."""
        if shot == self.shot:
            return
        self.shot, record = shot, self._controller.study.record
        self._show_thumbnails(shot, {})
        if shot:
            self._controller.read_worker.submit_task(
                lambda: load_thumbnails(record, shot) if shot == self.shot else {},
                partial(self._show_thumbnails, shot),
            )

    def open_viewer(self, modality: str) -> None:
        """Enlarge the shot's image `modality`."""
        if self.shot:
            ShotViewer(self, self._controller, self.shot, modality).open()

    def _show_thumbnails(self, shot: Shot | None, thumbnails: Mapping[str, Image]) -> None:
        if shot == self.shot:
            for modality, photo in self.photos.items():
                photo.set_image(thumbnails.get(modality))
                photo.setVisible(shot is not None and modality in shot.images)


def format_shot_remark(shot: Shot) -> Message:
    """Return the most important fact about the checks of `shot`."""
    for verdict in (Verdict.ALARM, Verdict.UNSURE):
        if check := next((check for check in shot.checks if check.verdict is verdict), None):
            is_resolved = verdict is Verdict.ALARM and not shot.disputed
            return check.message, Severity.QUIET if is_resolved else VERDICT_SEVERITIES[verdict]
    if shot.override:
        return f"Accepted anyway: {shot.override}. {get_rejection_message(shot)}", Severity.WARNING
    if rejection := get_rejection_message(shot):
        return rejection, Severity.WARNING
    if shot.checks_stale:
        return "Its checks will be repeated.", Severity.QUIET
    return shot.checks[-1].message if shot.checks else "", Severity.QUIET


class SubjectDetail(QWidget):
    """A strip of one shot per week over a table of the selected week's shots."""

    def __init__(self, controller: ConsoleController) -> None:
        super().__init__()
        self._controller = controller
        self._generation = 0  # Identifies the selection, so that outdated reads are dropped.
        self._shots: Sequence[Shot] = ()
        self.name_label = Label("", "title").enable_clipping()
        self.week_pairs: list[_ThumbnailPair] = []
        self._strip = create_row(None, spacing=6)
        self._scroll_area = create_scroll_area(create_container(self._strip))
        self._scroll_area.setMinimumHeight(215)
        self.table = Table((66, 100, 0))
        self.table.selection_moved.connect(self._show_selected_shot)
        for shortcut, step in (("Alt+Up", -1), ("Alt+Down", 1)):
            self.addAction("", shortcut, partial(self.table.move_selection, step))
        self.selected_pair = _ThumbnailPair(controller, is_vertical=False)
        self.remark_label = Label("", "small", wrap=True)
        self.remark_label.setAlignment(Qt.AlignmentFlag.AlignTop)
        self._visit_caption = Label("", "caption")
        shot_column = create_column((self.table, 3), (create_scroll_area(self.remark_label), 1))
        visit_row = create_row((shot_column, 2), (self.selected_pair, 1))
        self.setLayout(
            create_column(
                (create_panel("", self.name_label, (self._scroll_area, 1)), 1),
                (create_panel("", self._visit_caption, (visit_row, 1)), 1),
            )
        )

    @property
    def shot(self) -> Shot | None:
        """The selected shot."""
        row = self.table.current_row
        return None if row is None else self._shots[row]

    def open_viewer(self) -> None:
        """Enlarge the selected shot."""
        self.selected_pair.open_viewer("visible")

    def update_view(
        self, subject: Subject | None, week: int | None, visits: Sequence[Visit]
    ) -> None:
        """Show the shots of `subject` in `week`. `visits` are all of that subject's."""
        self._generation += 1
        generation, record = self._generation, self._controller.study.record
        self.name_label.setText(format_subject(subject) if subject else "")
        has_week = subject is not None and week is not None
        self._visit_caption.setText(f"SHOTS OF WEEK {week} (Alt+↑↓)" if has_week else "")
        if not any(subject and (s.subject, s.week) == (subject.id, week) for s in self._shots):
            self._list_shots([])  # No command may act on a shot of the previous selection.

        def read_shots() -> list[Shot]:
            if subject is None or generation != self._generation:
                return []
            return record.shots.list_shots(subject=subject.id, status=None)

        self._controller.read_worker.submit_task(
            read_shots, partial(self._show_shots, generation, week, visits)
        )

    def _show_shots(
        self, generation: int, week: int | None, visits: Sequence[Visit], shots: Sequence[Shot]
    ) -> None:
        if generation != self._generation:
            return
        self._list_shots([shot for shot in shots if shot.week == week])
        shots_by_week: dict[int, Shot] = {}
        for shot in sorted(shots, key=lambda shot: shot.status is not Status.ACCEPTED):
            shots_by_week.setdefault(shot.week, shot)
        nearest_weeks = sorted(shots_by_week, key=lambda other: abs(other - (week or 0)))
        strip_shots = [shots_by_week[other] for other in sorted(nearest_weeks[:_MAX_WEEK_COUNT])]
        while len(self.week_pairs) < len(strip_shots):
            pair = _ThumbnailPair(self._controller, is_vertical=True)
            pair.setMaximumWidth(130)
            self._strip.insertWidget(len(self.week_pairs), pair, 100)
            self.week_pairs.append(pair)
        disputed_weeks = {visit.week for visit in visits if visit.disputed}
        for pair, strip_shot in zip_longest(self.week_pairs, strip_shots):
            pair.setVisible(strip_shot is not None)
            pair.update_view(strip_shot)
            if strip_shot:
                severity = Severity.NEXT if strip_shot.week == week else Severity.QUIET
                severity = Severity.BAD if strip_shot.week in disputed_weeks else severity
                pair.caption_label.set_message(f"WEEK {strip_shot.week}", severity)
            if strip_shot and strip_shot.week == week:
                # The pair has its position only after the layout has run.
                QTimer.singleShot(0, pair, partial(self._scroll_area.ensureWidgetVisible, pair))

    def _list_shots(self, shots: Sequence[Shot]) -> None:
        uuids, selected = [shot.uuid for shot in shots], self.shot
        flagged_rows = (
            row
            for row, shot in enumerate(shots)
            if format_shot_remark(shot)[1] is not Severity.QUIET
        )
        is_listed = selected is not None and selected.uuid in uuids
        row = uuids.index(selected.uuid) if selected and is_listed else next(flagged_rows, 0)
        self._shots = shots
        self.table.set_contents(_COLUMN_NAMES, len(shots), self._get_cell, row)
        self._show_selected_shot()

    def _get_cell(self, row: int, column: int) -> Message:
        shot = self._shots[row]
        if column == 2:
            return format_shot_remark(shot)
        severity = Severity.PLAIN if shot.status is Status.ACCEPTED else Severity.QUIET
        return (shot.condition, shot.status)[column], severity

    def _show_selected_shot(self) -> None:
        shot = self.shot
        self.selected_pair.update_view(shot)
        self.selected_pair.caption_label.setText(shot.condition if shot else "")
        self.remark_label.set_message(*(format_shot_remark(shot) if shot else ("", Severity.QUIET)))
