"""A subject's name and photograph, and a field that shows them before an id is used."""

import math
import time
from dataclasses import dataclass, field

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QWidget

from sessions.errors import NotFoundError
from sessions.model import Consent, Scope, Shot, Subject
from station.algorithms.imaging.types import Image
from station.console.controller import ConsoleController
from station.console.display import load_thumbnails
from station.console.theme import Severity
from station.console.widgets.basic import ImageLabel, Label, Message, create_column, create_row
from station.console.widgets.forms import FormDialog, IdLineEdit
from station.console.widgets.search import SubjectIndex
from station.console.widgets.viewer import ShotViewer
from station.study import Study

MIN_REVIEW_TIME_S = 0.3
"""Longer than the gap between the CR and the LF that some scanners send."""


@dataclass(frozen=True)
class SubjectProfile:
    """A subject, with a reference shot and its thumbnail if there is one."""

    subject: Subject
    shot: Shot | None = None
    photograph: Image | None = field(default=None, compare=False)


def read_profile(
    study: Study, subject_id: str, week: int, *, include_week: bool = False
) -> SubjectProfile | None:
    """Return a subject with their latest undisputed photograph, or None if they have withdrawn.

    A week before `week` is preferred. `week` itself is the last choice, if `include_week`.
    """
    try:
        subject = study.subject(subject_id)
    except NotFoundError:
        return None
    weeks = [
        visit.week
        for visit in study.visits(subject=subject.id)
        if visit.accepted and not visit.disputed and (include_week or visit.week != week)
    ]
    if not weeks:
        return SubjectProfile(subject)
    best_week = max(weeks, key=lambda other: (other < week, other != week, other))
    shot = study.record.shots.list_shots(subject=subject.id, week=best_week)[0]
    return create_profile(study, subject, shot)


def create_profile(study: Study, subject: Subject, shot: Shot) -> SubjectProfile:
    """Return a profile whose photograph is the thumbnail of `shot`."""
    return SubjectProfile(
        subject, shot, next(iter(load_thumbnails(study.record, shot).values()), None)
    )


def format_subject(subject: Subject) -> str:
    """Return the id and the name on one line."""
    return f"{subject.id}  {subject.name}".strip()


def format_consent(consent: Consent) -> Message:
    """Return the scopes of `consent`, or why it does not allow capture."""
    if consent.allows(Scope.CAPTURE):
        return f"Consent: {', '.join(sorted(consent.scopes))}", Severity.QUIET
    if consent.expired:
        return f"Consent expired on {consent.retain_until}.", Severity.BAD
    return "No consent to capture.", Severity.BAD


class ProfilePhoto(ImageLabel):
    """The photograph of a profile, which a click enlarges."""

    def __init__(self, controller: ConsoleController, width: int = 96) -> None:
        super().__init__(width, width * 5 // 4, "No earlier photograph")
        self._controller = controller
        self._shot: Shot | None = None
        self.enable_click(self._open_viewer)

    def show_profile(self, profile: SubjectProfile | None) -> None:
        """Show the photograph of `profile`, or the placeholder."""
        self._shot = profile.shot if profile else None
        self.set_image(profile.photograph if profile else None)

    def _open_viewer(self) -> None:
        if self._shot:
            ShotViewer(self, self._controller, self._shot, "visible").open()


class SubjectPicker(QWidget):
    """A field for an id or a name, which shows the matching subject's name and photograph."""

    def __init__(self, controller: ConsoleController, week: int) -> None:
        super().__init__()
        self.profile: SubjectProfile | None = None
        self.line_edit = IdLineEdit(placeholderText="Id, name or barcode")
        self.photo, self.name_label = ProfilePhoto(controller, 128), Label("", "title", wrap=True)
        self.detail_label = Label("", "small", wrap=True)
        self._controller, self._week = controller, week
        self._index: SubjectIndex[Subject] | None = None
        self._reviewed_at_s = math.inf
        self.setFocusProxy(self.line_edit)
        self.line_edit.textChanged.connect(self._search_subject)
        details = create_column(self.line_edit, self.name_label, self.detail_label, None)
        self.setLayout(create_row(self.photo, (details, 1), spacing=12))
        study = controller.study
        controller.read_worker.submit_task(
            lambda: SubjectIndex(study.subjects(), lambda subject: subject), self._set_index
        )

    def select_subject(self, subject_id: str) -> None:
        """Show a subject who was not typed, so that one submission confirms them."""
        self.line_edit.setText(subject_id)
        self.line_edit.selectAll()
        self._reviewed_at_s = 0.0

    def confirm_subject(self, dialog: FormDialog) -> Subject | None:
        """Return the subject if the operator has seen them. Otherwise say so in `dialog`.

        The Enter that terminates a typed or scanned id never confirms it.
        """
        if self.profile and time.monotonic() >= self._reviewed_at_s:
            return self.profile.subject
        self._reviewed_at_s = min(self._reviewed_at_s, time.monotonic() + MIN_REVIEW_TIME_S)
        self.line_edit.selectAll()
        if self._index and not self._index.find_unique(self.line_edit.text()):
            dialog.show_error("Type or scan the id of one subject.")
        else:
            dialog.show_error("Check the name and photograph, then confirm.", Severity.WARNING)
        return None

    def _set_index(self, index: SubjectIndex[Subject]) -> None:
        self._index = index
        self._load_profile()

    def _search_subject(self) -> None:
        self._reviewed_at_s = math.inf
        self._load_profile()

    def _load_profile(self) -> None:
        text = self.line_edit.text()
        self._show_profile((text, None))
        if self._index is None or not text.strip():
            return
        if subject := self._index.find_unique(text):
            study, week = self._controller.study, self._week
            self._controller.read_worker.submit_task(
                lambda: (text, read_profile(study, subject.id, week, include_week=True)),
                self._show_profile,
            )
        else:
            matches = self._index.search_items(text)
            listing = "\n".join(format_subject(subject) for subject in matches[:5])
            self.detail_label.set_message(listing or "No match.", Severity.QUIET)

    def _show_profile(self, result: tuple[str, SubjectProfile | None]) -> None:
        text, profile = result
        if text == self.line_edit.text():
            self.profile = profile
            self.photo.show_profile(profile)
            self.name_label.setText(format_subject(profile.subject) if profile else "")
            detail = f"Photograph of week {profile.shot.week}" if profile and profile.shot else ""
            self.detail_label.set_message(detail, Severity.QUIET)


class ProfileTile(QWidget):
    """A profile's photograph with a caption under it."""

    def __init__(self, controller: ConsoleController) -> None:
        super().__init__()
        self.photo, self.caption_label = ProfilePhoto(controller, 112), Label(wrap=True)
        self.caption_label.setAlignment(Qt.AlignmentFlag.AlignHCenter | Qt.AlignmentFlag.AlignTop)
        self.caption_label.setFixedHeight(54)  # Three lines, so that the photographs align.
        self.setLayout(create_column((self.photo, 1), self.caption_label, spacing=4))

    def update_view(self, profile: SubjectProfile | None, caption: str) -> None:
        """Show the photograph of `profile` over `caption`."""
        self.photo.show_profile(profile)
        self.caption_label.setText(caption)
