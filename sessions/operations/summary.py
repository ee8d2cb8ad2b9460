"""Session summaries, the study's status, and the flags that need an operator's attention."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path

from sessions.model import Export, Shot, Status, Visit
from sessions.operations.conflicts import Conflict, list_conflicts
from sessions.record import Record
from sessions.storage.backups import KnownBackup, list_known_backups, list_same_disk_backups
from sessions.storage.catalogue import Db, fetch_column, fetch_scalar
from sessions.storage.strays import list_stray_files

_HELD_VISITS_QUERY = """
SELECT DISTINCT subject, week FROM facts INDEXED BY held_facts CROSS JOIN shots ON uuid = key
WHERE field = 'held' AND doubtful
"""


@dataclass(frozen=True)
class SessionSummary:
    """The attendance and the exceptions of one week."""

    week: int
    days: tuple[date, ...]
    done: tuple[Visit, ...]
    partial: tuple[Visit, ...]
    """Begun, but with a condition that has no accepted shot."""
    waiting: tuple[Visit, ...]
    """Indoors and not begun, the longest waiting first."""
    no_shows: tuple[str, ...]
    """Subjects who were enrolled and due, and have not come."""
    overrides: tuple[Shot, ...]
    disputes: tuple[Visit, ...]
    excused: tuple[str, ...] = ()
    expected: tuple[str, ...] = ()
    """Subjects whose day or slot has not come yet."""


@dataclass(frozen=True)
class Flags:
    """Everything in a study that needs an operator's attention."""

    expired: tuple[str, ...]
    """Subjects whose retention date has passed."""
    disputed: tuple[Visit, ...]
    unsure: tuple[Visit, ...]
    unfinished: tuple[Visit, ...]
    """With shots that were saved and never assessed."""
    stale_checks: int
    conflicts: tuple[Conflict, ...]
    unpurged: tuple[KnownBackup, ...]
    """Backups that lack an erasure or a narrowing of consent."""
    erasure_unfinished: bool
    """Whether files or caches of erased data could not be deleted."""
    quarantined: tuple[str, ...] = ()
    """Subjects whose id matches a withdrawal that may be someone else's."""
    held: tuple[Visit, ...] = ()
    """Those of `disputed` that may show a subject who is erased, unmatched or separated."""
    misdated: tuple[Visit, ...] = ()
    """Visits that began on a date that contradicted the record."""
    strays: tuple[str, ...] = ()
    """Files in raw/ that belong to no shot."""
    recalls: tuple[Export, ...] = ()
    """Exports that must be recalled."""
    unbacked_shots: int = 0
    """The number of shots that no backup has."""
    same_disk_backups: tuple[Path, ...] = ()
    """The backups, if all of them are on the study's own disk."""


@dataclass(frozen=True)
class StudyStatus:
    """Counts, free space and backups of a study."""

    simulated: bool | None
    subjects: int
    withdrawn: int
    sessions: int
    visits: int
    shots: dict[str, int]
    """By status."""
    visits_remaining: int
    backups: tuple[KnownBackup, ...]


def get_session_summary(
    record: Record,
    week: int,
    conditions: Iterable[str] | None = None,
    *,
    now: datetime | None = None,
) -> SessionSummary:
    """Summarise `week` as of `now`. A visit is done when it has all `conditions`.

    `conditions` defaults to any that a visit of that week has.
    """
    from sessions.operations.schedule import AppointmentStatus, list_appointments  # start-up time

    with record.catalogue.read() as db:
        appointments = list_appointments(record, week, now=now, conditions=conditions)
        overridden = fetch_column(
            db,
            "SELECT shots.uuid FROM visits CROSS JOIN shots USING (subject, week) "
            "WHERE week = ? AND overrides AND override != ''",
            week,
        )
        overrides = record.shots.list_shots(uuids=overridden)
        days = next((each.days for each in record.visits.list_sessions() if each.week == week), ())

    def select_visits(status: AppointmentStatus) -> tuple[Visit, ...]:
        return tuple(each.visit for each in appointments if each.status is status and each.visit)

    pending = (AppointmentStatus.EXPECTED, AppointmentStatus.UPCOMING)
    waiting = select_visits(AppointmentStatus.WAITING)
    return SessionSummary(
        week,
        days,
        done=select_visits(AppointmentStatus.DONE),
        partial=select_visits(AppointmentStatus.PARTIAL),
        waiting=tuple(sorted(waiting, key=lambda visit: str(visit.arrived_at))),
        no_shows=tuple(each.subject for each in appointments if each.is_missed),
        overrides=tuple(overrides),
        disputes=tuple(each.visit for each in appointments if each.visit and each.visit.disputed),
        excused=tuple(a.subject for a in appointments if a.status is AppointmentStatus.EXCUSED),
        expected=tuple(a.subject for a in appointments if a.status in pending and not a.is_missed),
    )


def get_flags(record: Record) -> Flags:
    """Return everything in the study that needs attention."""
    with record.catalogue.borrow_connection() as db:
        strays = list_stray_files(db, record.path, update_cache=not record.catalogue.read_only)
    with record.catalogue.read() as db:
        visits = record.visits.list_visits(flagged=True)
        held = set(db.execute(_HELD_VISITS_QUERY))
        today = date.today().isoformat()  # noqa: DTZ011
        query = "SELECT id FROM subjects WHERE id = person AND retain_until < ?"
        return Flags(
            expired=tuple(fetch_column(db, query, today)),
            disputed=tuple(visit for visit in visits if visit.disputed),
            unsure=tuple(visit for visit in visits if visit.unsure),
            unfinished=tuple(visit for visit in visits if visit.pending),
            stale_checks=sum(visit.stale for visit in visits),
            conflicts=tuple(list_conflicts(record)),
            unpurged=tuple(
                each for each in list_known_backups(record.catalogue) if not each.purged
            ),
            erasure_unfinished=bool(fetch_scalar(db, "SELECT erased > cleaned FROM state")),
            quarantined=tuple(record.subjects.list_quarantined_ids()),
            held=tuple(v for v in visits if v.disputed and (v.subject, v.week) in held),
            misdated=tuple(record.visits.list_misdated_visits()),
            strays=tuple(strays),
            recalls=tuple(record.exports.list_recalls()),
            unbacked_shots=record.shots.count_unbacked_shots(),
            same_disk_backups=tuple(list_same_disk_backups(record.catalogue)),
        )


def _count_shots_by_status(db: Db) -> dict[str, int]:
    """Count shots, reading the rows of a visit only if some of them are not accepted."""
    counts = {Status.ACCEPTED.value: int(fetch_scalar(db, "SELECT total(accepted) FROM visits"))}
    counts |= db.execute(
        "SELECT status, count(*) FROM visits CROSS JOIN shots USING (subject, week) "
        "WHERE visits.shots > accepted AND status != 'accepted' GROUP BY status"
    )
    return {status: count for status, count in counts.items() if count}


def get_study_status(record: Record) -> StudyStatus:
    """Return the counts, free space and backups of the study."""
    with record.catalogue.read() as db:
        return StudyStatus(
            simulated=record.shots.simulated,
            subjects=fetch_scalar(db, "SELECT count(*) FROM subjects WHERE id = person"),
            withdrawn=len(record.subjects.list_withdrawn_ids()),
            sessions=len(record.visits.list_sessions()),
            visits=fetch_scalar(db, "SELECT count(*) FROM visits WHERE shots"),
            shots=_count_shots_by_status(db),
            visits_remaining=record.visits.estimate_remaining_visits(),
            backups=tuple(list_known_backups(record.catalogue)),
        )
