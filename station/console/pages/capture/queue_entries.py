"""The rows of the queue, and their text."""

import calendar
from dataclasses import dataclass
from datetime import datetime

from sessions.model import Scope, Subject
from sessions.operations.schedule import Appointment, AppointmentStatus
from station.console.theme import Severity
from station.console.widgets.basic import Message
from station.console.widgets.search import SubjectIndex
from station.study import Study

_STATUS_MESSAGES = {
    AppointmentStatus.WAITING: ("waiting", Severity.NEXT),
    AppointmentStatus.PARTIAL: ("partial", Severity.WARNING),
    AppointmentStatus.LATE: ("late", Severity.WARNING),
    AppointmentStatus.EXPECTED: ("expected", Severity.QUIET),
    AppointmentStatus.UPCOMING: ("upcoming", Severity.QUIET),
    AppointmentStatus.NO_SHOW: ("no-show", Severity.WARNING),
    AppointmentStatus.EXCUSED: ("excused", Severity.QUIET),
    AppointmentStatus.DONE: ("done", Severity.GOOD),
    AppointmentStatus.NOT_EXPECTED: ("not due", Severity.QUIET),
}


@dataclass(frozen=True)
class QueueEntry:
    """A subject with their most urgent appointment, which may be a make-up for another week."""

    subject: Subject
    appointment: Appointment


def read_queue(study: Study, week: int) -> SubjectIndex[QueueEntry]:
    """Return one entry for each subject, in the order of `Study.get_queue`."""
    subjects = {subject.id: subject for subject in study.subjects()}
    queue = study.get_queue(week)
    makeup_ids = {
        each.subject
        for each in queue
        if each.week != week and each.status is not AppointmentStatus.DONE
    }
    entries = [
        QueueEntry(subject, appointment)
        for appointment in queue
        # An open make-up comes before this week's visit, unless they have arrived for that.
        if (appointment.week != week or appointment.visit or appointment.subject not in makeup_ids)
        and (subject := subjects.pop(appointment.subject, None))
    ]
    return SubjectIndex(entries, lambda entry: entry.subject)


def get_status_name(status: AppointmentStatus) -> str:
    """Return the word that the console shows for `status`."""
    return _STATUS_MESSAGES[status][0]


def format_status(appointment: Appointment, condition_count: int) -> Message:
    """Return the status of `appointment`, for a protocol of `condition_count` shots."""
    text, severity = _STATUS_MESSAGES[appointment.status]
    visit = appointment.visit
    if visit and visit.disputed:
        return "disputed", Severity.BAD
    if visit and appointment.status is AppointmentStatus.PARTIAL:
        return f"{len(visit.conditions)} of {condition_count}", severity
    if appointment.status is AppointmentStatus.WAITING:
        return f"{(appointment.indoors_s or 0) // 60:.0f} min", severity
    return text, severity


def format_queue_status(entry: QueueEntry, condition_count: int) -> Message:
    """Return `format_status` of `entry`, unless the subject cannot be captured."""
    if entry.subject.quarantined:
        return "quarantined", Severity.BAD
    if not entry.subject.consent.allows(Scope.CAPTURE):
        return "no consent", Severity.QUIET
    return format_status(entry.appointment, condition_count)


def format_due_time(appointment: Appointment, current_week: int) -> str:
    """Return the time of `appointment`, with its weekday unless that is today."""
    if appointment.week != current_week:
        return f"for week {appointment.week}"
    day, start = appointment.day, appointment.start
    is_other_day = day is not None and day != datetime.now().astimezone().date()
    weekday = calendar.day_abbr[day.weekday()] if day and is_other_day else ""
    return f"{weekday} {start:%H:%M}".strip() if start else weekday
