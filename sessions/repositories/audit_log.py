"""The audit log: events and notes."""

import uuid
from datetime import datetime

from sessions.errors import SubjectWithdrawnError
from sessions.model import ERASURE_ACTIONS, Event
from sessions.storage.catalogue import (
    Catalogue,
    build_where_clause,
    fetch_scalar,
    format_timestamp,
    to_json,
)
from sessions.storage.derived_tables import list_subject_ids, resolve_subject_id
from sessions.storage.redaction import redact_names
from sessions.validation import fold_subject_id, validate_subject_id, validate_text, validate_week

_COLUMNS = "uuid, at, operator, action, subject, other, week, shot, detail, reason"
_IS_WITHDRAWN_QUERY = (
    "SELECT 1 FROM withdrawals WHERE folded = ? AND ? NOT IN (SELECT id FROM subjects)"
)


class AuditLog:
    """Who did what, when and why."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue

    def log_event(
        self,
        action: str,
        *,
        operator: str = "",
        subject: str | None = None,
        other: str | None = None,
        week: int | None = None,
        shot: str | None = None,
        detail: str = "",
        reason: str = "",
    ) -> None:
        """Append an event. Pass subject ids as `subject` and `other`, where erasure finds them."""
        with self._catalogue.write() as db:
            for key in () if action in ERASURE_ACTIONS else filter(None, (subject, other)):
                if fetch_scalar(db, _IS_WITHDRAWN_QUERY, fold_subject_id(key), key):
                    raise SubjectWithdrawnError(
                        f"Subject {key} has withdrawn, so no event can be recorded for them."
                    )
            db.execute(
                f"INSERT INTO audit ({_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (
                    *(str(uuid.uuid4()), format_timestamp(), validate_text(operator), action),
                    *(subject, other, week, shot, validate_text(detail), redact_names(db, reason)),
                ),
            )

    def redact_names(self, text: str) -> str:
        """Return `text` as the record stores it, with the id in place of each full name."""
        with self._catalogue.read() as db:
            return redact_names(db, text)

    def list_events(
        self, *, subject: str | None = None, week: int | None = None, action: str | None = None
    ) -> list[Event]:
        """Return the events that match every filter that is not None, oldest first."""
        with self._catalogue.read() as db:
            ids = None
            if subject is not None:
                subject = validate_subject_id(subject)
                ids = to_json([subject, *list_subject_ids(db, resolve_subject_id(db, subject))])
            clause, parameters = build_where_clause(
                {
                    "EXISTS (SELECT 1 FROM json_each(?) WHERE value IN (subject, other))": ids,
                    "week = ?": None if week is None else validate_week(week),
                    "action = ?": action and validate_text(action),
                }
            )
            rows = db.execute(
                f"SELECT {_COLUMNS} FROM audit {clause} ORDER BY at, uuid", parameters
            )
            return [Event(key, datetime.fromisoformat(at), *rest) for key, at, *rest in rows]
