"""Appointments: who is due when, who is late or absent, and the plan of a semester."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta
from enum import StrEnum
from functools import cache

from sessions.errors import NotFoundError, StudyError
from sessions.model import Session, Slot, Visit
from sessions.record import Record
from sessions.repositories.subjects import build_consent_condition, require_subject_id
from sessions.repositories.visits import write_visit_fact
from sessions.storage import facts
from sessions.storage.catalogue import Db, fetch_column
from sessions.storage.derived_tables import resolve_subject_id
from sessions.storage.redaction import redact_names
from sessions.validation import parse_slot, parse_weekday, validate_week

LATE_AFTER = timedelta(minutes=5)
MAX_PLANNED_WEEKS = 260
MAX_HOLIDAY_LENGTH = timedelta(days=366)

# A subject is expected if they consent to capture or have not been asked yet.
_CANDIDATES_QUERY = """
SELECT id, slot, NOT quarantined AND (
        {can_capture} OR scopes || form_version = '' AND coalesce(signed_on, retain_until) IS NULL
    ),
    iif(EXISTS (SELECT 1 FROM visits WHERE subject = s.id AND week <= ?1), NULL,
        (SELECT min(at) FROM subjects AS a CROSS JOIN audit ON action = 'enrol' AND subject = a.id
         WHERE a.person = s.id))
FROM subjects AS s WHERE id = person {clause} ORDER BY id
"""


class AppointmentStatus(StrEnum):
    """The state of a subject in one week. Members are in the order of the queue."""

    WAITING = "waiting"
    """Indoors today, and not begun."""
    PARTIAL = "partial"
    LATE = "late"
    EXPECTED = "expected"
    """Due today."""
    UPCOMING = "upcoming"
    """Due on a later day."""
    NO_SHOW = "no_show"
    EXCUSED = "excused"
    DONE = "done"
    NOT_EXPECTED = "not_expected"
    """Enrolled later, without consent to capture, or with a slot on a holiday."""


@dataclass(frozen=True)
class Appointment:
    """One subject in one week.

    Attributes:
        subject: The subject's id.
        week: The week that a visit is filed under.
        status: The state at the time of the query.
        day: The day on which they are due, if the session has days.
        start: The local time at which they are due, if one is set.
        visit: What is recorded of the visit, if anything.
        indoors_s: Seconds since they arrived today.
        is_makeup: Whether `day` is a make-up day.
        reason: The reason for an excused or moved appointment.
        is_missed: Whether they count as a no-show if the session ends now.
    """

    subject: str
    week: int
    status: AppointmentStatus
    day: date | None = None
    start: time | None = None
    visit: Visit | None = None
    indoors_s: float | None = None
    is_makeup: bool = False
    reason: str = ""
    is_missed: bool = False


@dataclass(frozen=True)
class _WeekState:
    """What the appointments of one week are computed from."""

    week: int
    now: datetime
    days: tuple[date, ...]
    cancelled_days: frozenset[date]
    conditions: frozenset[str]
    visits: Mapping[str, Visit]
    absences: Mapping[str, tuple[str, str]]


def _read_absences(db: Db, week: int | None = None) -> dict[tuple[str, int], tuple[str, str]]:
    """Map (subject, week) to the make-up date in ISO form, which may be empty, and the reason."""
    rows = db.execute(
        "SELECT key, json_extract(value, '$[0]'), json_extract(value, '$[1]') FROM facts "
        "INDEXED BY absence_facts WHERE field = 'absence' AND value NOT NULL ORDER BY key, value"
    )
    absences = {}
    for key, makeup, reason in rows:
        subject, absent_week = facts.split_visit_key(key)
        if week in (None, absent_week):
            absences[resolve_subject_id(db, subject), absent_week] = (makeup, reason)
    return absences


def _read_week(
    record: Record, db: Db, week: int, now: datetime | None, conditions: Iterable[str] | None
) -> _WeekState:
    visits = record.visits.list_visits(week=week)
    values = facts.get_current_values(db, "session", str(week))
    return _WeekState(
        week,
        (now or datetime.now(UTC)).astimezone(),
        tuple(date.fromisoformat(day) for day, states in values.items() if any(states)),
        frozenset(date.fromisoformat(day) for day, states in values.items() if not any(states)),
        frozenset(conditions or (name for visit in visits for name in visit.conditions)),
        {visit.subject: visit for visit in visits},
        {subject: absence for (subject, _), absence in _read_absences(db, week).items()},
    )


def _list_due_days(state: _WeekState, slot: Slot) -> Sequence[date]:
    if slot.weekday is None or not state.days:
        return state.days
    # A session's days are added as visits begin, so the slot's day may not be among them yet.
    in_first_week = state.days[0] + timedelta(days=slot.weekday - state.days[0].weekday())
    return [day for day in state.days if day.weekday() == slot.weekday][:1] or [in_first_week]


def _build_appointment(
    state: _WeekState, subject: str, slot: Slot, is_eligible: bool, enrolled_at: str | None
) -> Appointment:
    today, visit = state.now.date(), state.visits.get(subject)
    makeup, reason = state.absences.get(subject, ("", ""))
    days, start = _list_due_days(state, slot), slot.start
    if makeup:
        makeup_day, _, makeup_time = makeup.partition("T")
        days = [date.fromisoformat(makeup_day)]
        start = time.fromisoformat(makeup_time) if makeup_time else None
    day = next((each for each in days if each >= today), days[-1] if days else None)
    indoors_s = visit.get_indoors_s(state.now) if visit else None
    enrolled_on = (
        datetime.fromisoformat(enrolled_at).astimezone().date() if enrolled_at else date.min
    )
    is_missed = False
    if visit and (visit.shots or visit.confirmed_at):
        is_done = visit.conditions and visit.conditions >= state.conditions
        status = AppointmentStatus.DONE if is_done else AppointmentStatus.PARTIAL
    elif indoors_s is not None:
        status = AppointmentStatus.WAITING
    elif subject in state.absences and not makeup:
        status = AppointmentStatus.EXCUSED
    elif not is_eligible:
        status = AppointmentStatus.NOT_EXPECTED
    elif day is None:  # a session of imported shots without dates is over
        is_missed = any(each.shots for each in state.visits.values())
        status = AppointmentStatus.NO_SHOW if is_missed else AppointmentStatus.UPCOMING
    elif not makeup and (day in state.cancelled_days or (day < today and days[-1] < enrolled_on)):
        status = AppointmentStatus.NOT_EXPECTED
    elif day != today:
        is_missed = day < today
        status = AppointmentStatus.NO_SHOW if is_missed else AppointmentStatus.UPCOMING
    else:
        is_last_day = day == days[-1]
        due_at = start and datetime.combine(day, start, state.now.tzinfo)
        is_late = is_last_day and bool(due_at and state.now > due_at + LATE_AFTER)
        is_missed = is_late or (is_last_day and start is None)
        status = AppointmentStatus.LATE if is_late else AppointmentStatus.EXPECTED
    return Appointment(
        subject, state.week, status, day, start, visit, indoors_s, bool(makeup), reason, is_missed
    )


def _build_appointments(db: Db, state: _WeekState, subject: str | None = None) -> list[Appointment]:
    query = _CANDIDATES_QUERY.format(
        can_capture=build_consent_condition("'capture'"),
        clause="" if subject is None else "AND id = ?2",
    )
    parse_cached_slot = cache(lambda text: parse_slot(text) or Slot())
    parameters = (state.week,) if subject is None else (state.week, subject)
    return [
        _build_appointment(state, key, parse_cached_slot(slot), is_eligible, enrolled_at)
        for key, slot, is_eligible, enrolled_at in db.execute(query, parameters).fetchall()
    ]


def list_appointments(
    record: Record,
    week: int,
    *,
    now: datetime | None = None,
    conditions: Iterable[str] | None = None,
) -> list[Appointment]:
    """Return the appointment of every subject in `week`, in order of id.

    A visit is done when it has all `conditions`, by default any that a visit of that week has.
    """
    with record.catalogue.read() as db:
        return _build_appointments(db, _read_week(record, db, validate_week(week), now, conditions))


def get_queue(
    record: Record,
    week: int,
    *,
    now: datetime | None = None,
    conditions: Iterable[str] | None = None,
) -> list[Appointment]:
    """Return the queue of a session that is held today, in order of status and then of slot.

    Those who are waiting come first, the longest wait first. A subject whose make-up day for
    another week is today has a second entry, with that week.
    """
    conditions = None if conditions is None else list(conditions)
    with record.catalogue.read() as db:
        state = _read_week(record, db, validate_week(week), now, conditions)
        today = state.now.date()
        state = replace(
            state,
            days=tuple(sorted({*state.days, today})),
            cancelled_days=state.cancelled_days - {today},
        )
        queue = _build_appointments(db, state)
        for (subject, other_week), (makeup, _) in _read_absences(db).items():
            if other_week != week and makeup[:10] == today.isoformat():
                other_state = _read_week(record, db, other_week, now, conditions)
                queue += _build_appointments(db, other_state, subject)
    ranks = {status: rank for rank, status in enumerate(AppointmentStatus)}
    return sorted(
        queue,
        key=lambda each: (
            ranks[each.status],
            -(each.indoors_s or 0) if each.status is AppointmentStatus.WAITING else 0,
            each.day or date.max,
            each.start or time.max,
        ),
    )


def list_subject_weeks(
    record: Record,
    subject: str,
    *,
    now: datetime | None = None,
    conditions: Iterable[str] | None = None,
) -> list[Appointment]:
    """Return one subject's appointment in every session, in order of week."""
    conditions = None if conditions is None else list(conditions)
    with record.catalogue.read() as db:
        key = require_subject_id(db, subject)
        weeks = {session.week for session in record.visits.list_sessions()}
        weeks |= {week for absent, week in _read_absences(db) if absent == key}
        states = (_read_week(record, db, week, now, conditions) for week in sorted(weeks))
        return [each for state in states for each in _build_appointments(db, state, key)]


def excuse_absence(
    record: Record,
    subject: str,
    week: int,
    *,
    makeup_day: date | None = None,
    makeup_time: time | None = None,
    reason: str = "",
    operator: str = "",
) -> None:
    """Excuse a subject from `week`, or with `makeup_day` move their appointment to that day."""
    if makeup_time and not makeup_day:
        raise StudyError("A make-up time needs a make-up day. Give the day too.")
    makeup = f"{makeup_day:%Y-%m-%d}" if makeup_day else ""
    makeup += f"T{makeup_time:%H:%M}" if makeup_time else ""
    with record.catalogue.write() as db:
        key, week = require_subject_id(db, subject), validate_week(week)
        visit = record.visits.get_visit(key, week)
        if visit and visit.accepted and not makeup:
            raise StudyError(f"Subject {key} has shots in week {week}, so there is no absence.")
        if write_visit_fact(db, (key, week), "absence", [makeup, redact_names(db, reason)]):
            detail = f"moved to {makeup.replace('T', ' ')}" if makeup else "excused"
            record.audit_log.log_event(
                "absence", operator=operator, subject=key, week=week, detail=detail, reason=reason
            )


def clear_absence(record: Record, subject: str, week: int, *, operator: str = "") -> None:
    """Undo `excuse_absence`."""
    with record.catalogue.write() as db:
        key, week = require_subject_id(db, subject), validate_week(week)
        if not write_visit_fact(db, (key, week), "absence", None):
            raise NotFoundError(
                f"Subject {key} has no excused or moved appointment in week {week}."
            )
        record.audit_log.log_event(
            "absence", operator=operator, subject=key, week=week, detail="cleared"
        )


def parse_holidays(holidays: str | Iterable[date | str]) -> set[date]:
    """Parse dates and inclusive ranges, such as "2027-03-08..2027-03-12, 2027-04-02"."""
    days: set[date] = set()
    for item in [holidays] if isinstance(holidays, str) else holidays:
        text = f"{item:%Y-%m-%d}" if isinstance(item, date) else item
        for part in re.findall(r"[^\s,;]+", re.sub(r"\s*(\.\.|–|\bto\b)\s*", "..", text)):
            first, _, last = part.partition("..")
            try:
                start, end = date.fromisoformat(first), date.fromisoformat(last or first)
                if not timedelta() <= end - start <= MAX_HOLIDAY_LENGTH:
                    raise ValueError
            except ValueError:
                raise StudyError(
                    f"{part[:40]!r} is not a holiday. Write a date such as 2027-04-02, or a range "
                    "of up to a year such as 2027-03-08..2027-03-12."
                ) from None
            days.update(start + timedelta(days=offset) for offset in range((end - start).days + 1))
    return days


def _parse_weekdays(weekdays: str | Iterable[int | str]) -> set[int]:
    indices: set[int] = set()
    for item in [weekdays] if isinstance(weekdays, str) else weekdays:
        if not isinstance(item, str):
            if item not in range(7):
                raise StudyError(f"Weekday {item} is not from 0 (Monday) to 6 (Sunday).")
            indices.add(int(item))
            continue
        for part in re.findall(r"[^\s,;]+", item):
            first, _, last = part.partition("-")
            start, end = parse_weekday(first), parse_weekday(last or first)
            indices.update((start + offset) % 7 for offset in range((end - start) % 7 + 1))
    return indices


def _select_first_week(record: Record, first_day: date) -> int:
    monday = first_day - timedelta(days=first_day.weekday())
    attended = record.visits.count_visits_by_week()
    earlier = [
        session.week
        for session in record.visits.list_sessions()
        if (session.days[0] < monday if session.days else session.week in attended)
    ]
    return max(earlier, default=0) + 1


def plan_semester(
    record: Record,
    first_day: date,
    week_count: int,
    *,
    weekdays: str | Iterable[int | str] | None = None,
    holidays: str | Iterable[date | str] = (),
    first_week: int | None = None,
    dry_run: bool = False,
    operator: str = "",
) -> list[Session]:
    """Plan `week_count` weekly sessions from `first_day`, and return them.

    The plan replaces the days of those weeks that have no visit. A calendar week whose days are
    all holidays takes no week number. `weekdays` defaults to that of `first_day`, and `first_week`
    to the number after the last session before that calendar week.
    """
    if not 1 <= week_count <= MAX_PLANNED_WEEKS:
        raise StudyError(f"A plan has from 1 to {MAX_PLANNED_WEEKS} weeks, not {week_count}.")
    if not 1900 < first_day.year < 9000:
        raise StudyError(f"The first day {first_day} is out of range. Check the year.")
    first_day = date(first_day.year, first_day.month, first_day.day)  # a datetime is a date too
    indices = {first_day.weekday()} if weekdays is None else _parse_weekdays(weekdays)
    if not indices:
        raise StudyError("The list of weekdays is empty. Give at least one, such as Tue.")
    closed_days = parse_holidays(holidays)
    with record.catalogue.read() if dry_run else record.catalogue.write() as db:
        week = _select_first_week(record, first_day) if first_week is None else first_week
        monday = first_day - timedelta(days=first_day.weekday())
        plan: list[Session] = []
        while len(plan) < week_count:
            calendar_week = [monday + timedelta(days=index) for index in range(7)]
            days = [day for day in calendar_week if day >= first_day and day.weekday() in indices]
            if open_days := tuple(day for day in days if day not in closed_days):
                plan.append(Session(validate_week(week + len(plan)), open_days))
                holidays_of_week = [d for d in calendar_week if d in closed_days or d < first_day]
                _write_session(record, db, plan[-1], holidays_of_week, dry_run)
            monday += timedelta(weeks=1)
        if not dry_run:
            detail = f"weeks {plan[0].week} to {plan[-1].week}, from {plan[0].days[0]}"
            record.audit_log.log_event("plan", operator=operator, detail=detail)
    return plan


def _write_session(
    record: Record, db: Db, session: Session, closed_days: Collection[date], dry_run: bool
) -> None:
    times = fetch_column(
        db,
        "SELECT confirmed_at FROM visits WHERE week = ?1 UNION SELECT taken_at FROM visits "
        "CROSS JOIN shots USING (subject, week) WHERE week = ?1",
        session.week,
    )
    visited = {datetime.fromisoformat(at).astimezone().date() for at in times if at}
    values = facts.get_current_values(db, "session", str(session.week))
    planned = {date.fromisoformat(day) for day, states in values.items() if any(states)}
    held = visited & planned
    if held and abs(min(held) - session.days[0]) > timedelta(days=6):
        raise StudyError(
            f"Week {session.week} was held on {min(held)}, so it cannot move to {session.days[0]}. "
            "Start the plan at a later week number."
        )
    if not dry_run:
        record.visits.add_session_days(session.week, session.days)
        cancelled = planned.union(closed_days) - held - set(session.days)
        record.visits.add_session_days(session.week, cancelled, remove=True)
