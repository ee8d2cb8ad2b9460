"""One subject's details, weeks and audit entries."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QTabWidget, QWidget

from sessions.model import Event, Subject
from sessions.operations.schedule import Appointment
from station.console.controller import ConsoleController
from station.console.pages.capture.queue_entries import format_status
from station.console.pages.people.schedule_forms import format_day
from station.console.theme import Severity
from station.console.widgets.basic import (
    Label,
    Message,
    create_column,
    create_panel,
    create_row,
    create_scroll_area,
)
from station.console.widgets.profile import (
    ProfilePhoto,
    SubjectProfile,
    format_consent,
    format_subject,
    read_profile,
)
from station.console.widgets.table import Table
from station.study import Study


@dataclass(frozen=True)
class _History:
    profile: SubjectProfile | None = None
    weeks: Sequence[Appointment] = ()
    events: Sequence[Event] = ()


def _read_history(study: Study, subject: str, week: int) -> _History:
    if not (profile := read_profile(study, subject, week, include_week=True)):
        return _History()
    return _History(profile, study.list_subject_weeks(subject), study.audit(subject=subject)[::-1])


class PersonDetail(QWidget):
    """The identifying details of one subject over tabs of their weeks and audit entries."""

    week_selected = Signal()

    def __init__(self, controller: ConsoleController) -> None:
        super().__init__()
        self._controller = controller
        self._subject: Subject | None = None
        self._history = _History()
        self.photo, self.name_label = ProfilePhoto(controller, 120), Label("", "title", wrap=True)
        self.consent_label, self.details_label = Label(wrap=True), Label(wrap=True)
        self.details_label.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.details_label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.details_label.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.week_table, self.audit_table = Table((56, 180, 130, 0)), Table((140, 100, 100, 0))
        self.week_table.selection_moved.connect(self.week_selected)
        self.tabs = QTabWidget()
        self.tabs.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.tabs.tabBar().setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.tabs.addTab(self.week_table, "Weeks (Alt+↑↓)")
        self.tabs.addTab(self.audit_table, "Audit log (Alt+A)")
        self.addAction("", "Alt+A", lambda: self.tabs.setCurrentIndex(1 - self.tabs.currentIndex()))
        for shortcut, step in (("Alt+Up", -1), ("Alt+Down", 1)):
            self.addAction("", shortcut, partial(self.week_table.move_selection, step))
        text_column = create_column(
            self.name_label, self.consent_label, (create_scroll_area(self.details_label), 1)
        )
        heading = create_panel("", create_row(self.photo, (text_column, 1), spacing=14))
        heading.setMinimumHeight(200)
        self.setLayout(create_column((heading, 1), (create_panel("", (self.tabs, 1)), 2)))

    @property
    def selected_week(self) -> Appointment | None:
        """The selected row of the weeks table."""
        row = self.week_table.current_row
        return None if row is None else self._history.weeks[row]

    def update_view(self, subject: Subject | None) -> None:
        """Show `subject`, and load their history."""
        previous_subject, self._subject = self._subject, subject
        self.name_label.setText(format_subject(subject) if subject else "")
        self.consent_label.set_message(*(format_consent(subject.consent) if subject else ("",)))
        self.details_label.setText(_format_details(subject) if subject else "")
        if not (subject and previous_subject and subject.id == previous_subject.id):
            self._show_history(subject, _History())  # No command may use another subject's week.
        if subject:
            controller = self._controller

            def read_if_current() -> _History:
                if self._subject is not subject:
                    return _History()
                return _read_history(controller.study, subject.id, controller.week)

            controller.read_worker.submit_task(
                read_if_current, partial(self._show_history, subject)
            )

    def _show_history(self, subject: Subject | None, history: _History) -> None:
        if subject is not self._subject:
            return
        selected = self.selected_week.week if self.selected_week else self._controller.week
        self._history, numbers = history, [each.week for each in history.weeks]
        row = numbers.index(selected) if selected in numbers else len(numbers) - 1
        self.photo.show_profile(history.profile)
        self.week_table.set_contents(
            ("Week", "Appointment", "Status", "Notes"),
            len(numbers),
            self._get_week_cell,
            row if numbers else None,
        )
        self.audit_table.set_contents(
            ("Time", "Operator", "Action", "Detail"), len(history.events), self._get_audit_cell
        )
        self.week_selected.emit()

    def _get_week_cell(self, row: int, column: int) -> Message:
        appointment = self._history.weeks[row]
        visit, day, start = appointment.visit, appointment.day, appointment.start
        if column == 0:
            return str(appointment.week), Severity.PLAIN
        if column == 1:
            return (
                f"{format_day(day) if day else ''} {f'{start:%H:%M}' if start else ''}",
                Severity.PLAIN,
            )
        if column == 2:
            return format_status(appointment, len(self._controller.study.protocol.shots))
        notes = (
            "make-up day" if appointment.is_makeup else "",
            appointment.reason,
            visit.note if visit else "",
            *(f"{key}: {value}" for key, value in (visit.covariates if visit else {}).items()),
        )
        return "; ".join(filter(None, notes)), Severity.QUIET

    def _get_audit_cell(self, row: int, column: int) -> Message:
        event = self._history.events[row]
        week = "" if event.week is None else f"week {event.week}"
        detail = "; ".join(filter(None, (week, event.detail, event.reason)))
        time = f"{event.at.astimezone():%Y-%m-%d %H:%M}"
        return (time, event.operator, event.action, detail)[column], Severity.PLAIN


def _format_details(subject: Subject) -> str:
    consent = subject.consent
    details = {
        "Email": subject.email,
        "Phone": subject.phone,
        "Slot": subject.slot,
        "Other ids": ", ".join(subject.aliases),
        "Signed": " ".join(map(str, filter(None, (consent.signed_on, consent.form_version)))),
        "Keep until": consent.retain_until,
    }
    pairs = (*details.items(), *subject.covariates.items())
    return "\n".join(f"{label}: {value}" for label, value in pairs if value)
