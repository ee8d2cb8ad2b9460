"""Sessions and visits."""

import json
import shutil
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime
from typing import Any

from sessions.errors import ClockError, ConsentError, DiskFullError, StudyError
from sessions.model import Scope, Session, Visit
from sessions.repositories import dates
from sessions.repositories.audit_log import AuditLog
from sessions.repositories.subjects import SubjectRepository, require_subject_id
from sessions.storage import facts
from sessions.storage.catalogue import (
    Catalogue,
    Db,
    build_where_clause,
    fetch_column,
    fetch_scalar,
    format_timestamp,
    parse_timestamp,
)
from sessions.storage.derived_tables import (
    VisitKey,
    list_subject_ids,
    refresh_visits,
    resolve_subject_id,
)
from sessions.storage.raw_files import list_latest_local_shots, list_raw_files
from sessions.storage.redaction import redact_names
from sessions.validation import validate_subject_id, validate_text, validate_week

# A 1600×1200 colour PNG with its thermal image. Used until the study has captured shots.
_DEFAULT_SHOT_BYTES = 3_000_000
_SHOT_OVERHEAD_BYTES = 200_000  # catalogue rows and cached faces
_RESERVED_BYTES = 20_000_000  # for the catalogue's WAL
_SIZE_SAMPLE_COUNT = 8

_VISITS_QUERY = """
SELECT uuid, subject, week, arrived_at, confirmed_at, confirmed_by, disputed, settled, conditions,
    note, covariates, shots, accepted, pending, refused, overrides, unsure, stale
FROM visits
"""


def _parse_visit_row(row: Sequence[Any]) -> Visit:
    (
        uuid, subject, week, arrived_at, confirmed_at, confirmed_by, disputed, settled, conditions,
        note, covariates, shots, accepted, pending, refused, overrides, unsure, stale,
    ) = row  # fmt: skip
    return Visit(
        uuid, subject, week, parse_timestamp(arrived_at), parse_timestamp(confirmed_at),
        confirmed_by, bool(disputed), bool(settled), frozenset(conditions.split()),
        shots, accepted, pending, refused, overrides, unsure, stale,
        note, {} if covariates == "{}" else json.loads(covariates),
    )  # fmt: skip


def write_visit_fact(db: Db, visit: VisitKey, field: str, value: object) -> bool:
    """Write a fact of a visit, or clear it if `value` is empty. Return whether it changed."""
    subject, week = visit
    has_changed = False
    for key in list_subject_ids(db, subject):
        address = ("visit", facts.build_visit_key(key, week), field)
        if value and key == subject:
            has_changed |= facts.write_fact(db, *address, value)
        else:
            has_changed |= facts.clear_fact(db, *address)
    return has_changed


def _validate_answer(key: str, answer: str, questions: Mapping[str, Sequence[str]]) -> str:
    if key not in questions:
        raise StudyError(
            f"The protocol has no question {key!r}. "
            f"Its questions are: {', '.join(questions) or 'none'}."
        )
    choices = {choice.casefold(): choice for choice in questions[key]}
    if choices and answer and answer.casefold() not in choices:
        raise StudyError(
            f"{answer[:40]!r} is not an answer to {key}. Choose from: {', '.join(questions[key])}."
        )
    return choices.get(answer.casefold(), answer)


class VisitRepository:
    """Plans sessions, and records arrivals, confirmations and notes of visits."""

    def __init__(
        self, catalogue: Catalogue, audit_log: AuditLog, subjects: SubjectRepository
    ) -> None:
        self._catalogue = catalogue
        self._audit_log = audit_log
        self._subjects = subjects

    def list_sessions(self) -> list[Session]:
        """Return each week that has a day or a visit, in order."""
        with self._catalogue.read() as db:
            days: dict[int, list[date]] = {
                week: [] for week in fetch_column(db, "SELECT DISTINCT week FROM visits")
            }
            for week, day in db.execute(
                "SELECT DISTINCT key, field FROM facts WHERE kind = 'session' AND value = 'true'"
            ):
                days.setdefault(int(week), []).append(date.fromisoformat(day))
        return [Session(week, tuple(sorted(days[week]))) for week in sorted(days)]

    def count_visits_by_week(self) -> dict[int, int]:
        """Return the number of visits with a shot in each week."""
        with self._catalogue.read() as db:
            return dict(db.execute("SELECT week, count(*) FROM visits WHERE shots GROUP BY +week"))

    def add_session_days(self, week: int, days: Iterable[date], *, remove: bool = False) -> None:
        """Add `days` to a session, or cancel them. `begin_visit` adds its own day."""
        with self._catalogue.write() as db:
            for day in days:
                facts.write_fact(
                    db, "session", str(validate_week(week)), day.isoformat(), not remove
                )

    def find_date_conflict(self, day: date, week: int | None = None) -> str | None:
        """Return how `day` contradicts the record, or None. `week` is the operator's choice."""
        with self._catalogue.read() as db:
            sessions, last_visit_day = self.list_sessions(), None
            if week is None and (days := [d for session in sessions for d in session.days]):
                # A misdated visit adds no session day, so it falls outside this bound.
                query = (
                    "SELECT max(confirmed_at) FROM visits WHERE confirmed_at < date(?, '+2 days')"
                )
                if at := parse_timestamp(fetch_scalar(db, query, max(days).isoformat())):
                    last_visit_day = at.astimezone().date()
        return dates.find_date_conflict(sessions, day, week, last_visit_day)

    def propose_week(self, day: date) -> int:
        """Return the week of `day`. Raise `ClockError` if it contradicts the record."""
        if conflict := self.find_date_conflict(day):
            raise ClockError(
                f"{conflict} Correct the computer's clock, or give the week explicitly."
            )
        with self._catalogue.read() as db:
            # A week with only an arrival or a note has not been held yet.
            query = "SELECT 1 FROM visits WHERE week = ? AND shots"
            sessions = [
                s for s in self.list_sessions() if s.days or fetch_scalar(db, query, s.week)
            ]
        return dates.select_week(sessions, day)

    def list_misdated_visits(self) -> list[Visit]:
        """Return the visits whose date contradicted the record, unless it is planned by now."""
        with self._catalogue.read() as db:
            rows = db.execute(
                "SELECT DISTINCT key FROM facts AS f INDEXED BY misdated_facts "
                "WHERE field = 'misdated' AND value NOT NULL AND NOT EXISTS (SELECT 1 FROM facts "
                "WHERE kind = 'session' AND key = substr(f.key, 1, instr(f.key, ':') - 1) "
                "AND field = json_extract(f.value, '$') AND value = 'true')"
            )
            keys = sorted(facts.split_visit_key(key) for (key,) in rows)
            return [visit for key in keys if (visit := self.get_visit(*key))]

    def record_arrival(
        self, subject: str, week: int, at: datetime | None = None, *, restart: bool = True
    ) -> Visit:
        """Start the subject's time indoors at `at`, by default now.

        Without `restart`, a visit that has an arrival or a confirmation on that day is unchanged.
        """
        at = at or datetime.now().astimezone()
        with self._catalogue.write():
            if not restart and (visit := self.get_visit(subject, week)):
                times = filter(None, (visit.arrived_at, visit.confirmed_at))
                if at.astimezone().date() in [each.astimezone().date() for each in times]:
                    return visit
            return self._update_visit(subject, week, {"arrived": format_timestamp(at)})[0]

    def clear_arrival(self, subject: str, week: int) -> None:
        """Delete the arrival time of a visit, so that its time indoors is unknown."""
        self._update_visit(subject, week, {"arrived": None})

    def begin_visit(
        self, subject: str, week: int, *, operator: str = "", at: datetime | None = None
    ) -> Visit:
        """Record that the subject confirmed their consent, and start or continue their visit.

        If the date of `at` contradicts the record, the visit is flagged as misdated.
        """
        timestamp, week = format_timestamp(at), validate_week(week)
        day = datetime.fromisoformat(timestamp).astimezone().date()
        with self._catalogue.write() as db:
            key = self._subjects.require_consent(subject, Scope.CAPTURE).id
            if self.estimate_remaining_visits() < 1:
                raise DiskFullError(
                    f"The disk of {self._catalogue.directory} has no room for another visit. "
                    "Free some space first."
                )
            values: dict[str, object] = {"confirmed": [timestamp, validate_text(operator)]}
            stored = facts.get_current_values(db, "visit", facts.build_visit_key(key, week))
            # One subject's make-up day is no day of the session for the others.
            if all(makeup[:10] != day.isoformat() for makeup, _ in stored.get("absence", ())):
                if self.find_date_conflict(day, week):
                    values["misdated"] = day.isoformat()
                else:
                    self.add_session_days(week, [day])
            self._audit_log.log_event("confirm", operator=operator, subject=key, week=week)
            return self._update_visit(key, week, values)[0]

    def annotate_visit(
        self,
        subject: str,
        week: int,
        *,
        note: str | None = None,
        answers: Mapping[str, str | None] | None = None,
        questions: Mapping[str, Sequence[str]] | None = None,
        operator: str = "",
    ) -> Visit | None:
        """Set a visit's note, or answers to the protocol's questions. Empty text removes one.

        Args:
            subject: The subject's id.
            week: The week of the visit, which need not have begun.
            note: Free text, or None to keep the note.
            answers: Answers by question key. They become the visit's covariates.
            questions: The valid answers by question key, where an empty sequence allows any text.
                None skips the validation.
            operator: Operator name for the audit log.

        Returns:
            The visit, or None if nothing is recorded of it any more.
        """
        with self._catalogue.write() as db:
            values = {} if note is None else {"note": redact_names(db, note)}
            for key, given in (answers or {}).items():
                answer = validate_text(given or "")
                if questions is not None:
                    answer = _validate_answer(key, answer, questions)
                values[f"answer:{validate_text(key)}"] = answer
            visit = (require_subject_id(db, subject), validate_week(week))
            if changed := [
                f for f, value in values.items() if write_visit_fact(db, visit, f, value)
            ]:
                refresh_visits(db, [visit])
                detail = ", ".join(field.removeprefix("answer:") for field in changed)
                self._audit_log.log_event(
                    "annotate", operator=operator, subject=visit[0], week=visit[1], detail=detail
                )
            return self.get_visit(*visit)

    def get_covariates(self) -> dict[VisitKey, Mapping[str, str]]:
        """Return the covariates of each visit that has any, by subject and week."""
        with self._catalogue.read() as db:
            rows = db.execute(
                "SELECT subject, week, covariates FROM visits WHERE covariates != '{}'"
            )
            return {(subject, week): json.loads(stored) for subject, week, stored in rows}

    def _update_visit(self, subject: str, week: int, values: Mapping[str, object]) -> list[Visit]:
        with self._catalogue.write() as db:
            visit = (require_subject_id(db, subject), validate_week(week))
            for field, value in values.items():
                write_visit_fact(db, visit, field, value)
            refresh_visits(db, [visit])
            return self.list_visits(subject=visit[0], week=visit[1])

    def get_visit(self, subject: str, week: int) -> Visit | None:
        """Return the visit of `subject` in `week`, or None."""
        return next(iter(self.list_visits(subject=subject, week=week)), None)

    def list_visits(
        self,
        *,
        subject: str | None = None,
        week: int | None = None,
        disputed: bool | None = None,
        flagged: bool | None = None,
    ) -> list[Visit]:
        """Return the visits that match every filter that is not None, by subject and week.

        A `flagged` visit is disputed, or has a shot that is unsure, pending or stale. No shot row
        is read, so this is fast enough for a whole study.
        """
        with self._catalogue.read() as db:
            if subject is not None:
                subject = resolve_subject_id(db, validate_subject_id(subject))
            clause, parameters = build_where_clause(
                {
                    "subject = ?": subject,
                    "week = ?": None if week is None else validate_week(week),
                    "disputed = ?": disputed,
                    "(disputed OR unsure OR pending OR stale) = ?": flagged,
                }
            )
            rows = db.execute(f"{_VISITS_QUERY} {clause} ORDER BY subject, week", parameters)
            return [_parse_visit_row(row) for row in rows]

    def require_confirmed_visit(self, subject: str, week: int) -> None:
        """Raise `ConsentError` unless `subject` consents to capture and confirmed it in `week`."""
        self._subjects.require_consent(subject, Scope.CAPTURE)
        visit = self.get_visit(subject, week)
        if visit is None or visit.confirmed_at is None:
            raise ConsentError(
                f"Subject {subject} has not confirmed their consent for week {week}. "
                "Begin the visit first."
            )

    def estimate_remaining_visits(self, shots_per_visit: int = 4) -> int:
        """Return how many visits with one retake fit on the disk, given the latest shot sizes."""
        with self._catalogue.read() as db:
            latest = list_latest_local_shots(db, _SIZE_SAMPLE_COUNT)
            files = list_raw_files(db, latest)
        sizes = [sum(file.size_bytes for file in files if file.shot == uuid) for uuid in latest]
        shot_bytes = max(sizes, default=_DEFAULT_SHOT_BYTES) + _SHOT_OVERHEAD_BYTES
        free_bytes = shutil.disk_usage(self._catalogue.directory).free - _RESERVED_BYTES
        return int(max(free_bytes, 0) // (shot_bytes * (shots_per_visit + 1)))
