"""The export log, from which erasures and corrections list the exports to recall."""

import json
import os
import sqlite3
import uuid
from collections.abc import Iterable, Mapping
from datetime import datetime
from pathlib import Path

from sessions.errors import NotFoundError, SubjectWithdrawnError
from sessions.model import Export
from sessions.repositories.audit_log import AuditLog
from sessions.repositories.subjects import build_consent_condition, require_subject_id
from sessions.storage.catalogue import (
    ANY_OF,
    Catalogue,
    Db,
    fetch_column,
    fetch_scalar,
    format_timestamp,
    to_json,
)
from sessions.storage.identity import WITHDRAWN_IDS_QUERY
from sessions.validation import validate_text

_COLUMNS = (
    "uuid, at, operator, path, format, internal, count, shots, subjects, recipient, pseudonyms"
)
_NOT_RECALLED = "uuid NOT IN (SELECT detail FROM audit WHERE action = 'recall')"


def _format_path(path: Path | str) -> str:
    return os.fsencode(Path(path).absolute()).decode(errors="replace")


def _select_rows(db: Db, condition: str = "1") -> sqlite3.Cursor:
    cursor = db.cursor()
    cursor.row_factory = sqlite3.Row
    return cursor.execute(f"SELECT {_COLUMNS} FROM exports WHERE {condition} ORDER BY at, uuid")


def _parse_row(row: sqlite3.Row, shots: set[str]) -> Export:
    pseudonyms = json.loads(row["pseudonyms"]) if shots else {}
    return Export(
        uuid=row["uuid"],
        at=datetime.fromisoformat(row["at"]),
        operator=row["operator"],
        path=row["path"],
        format=row["format"],
        internal=bool(row["internal"]),
        shots=row["count"],
        recipient=row["recipient"],
        known_ids=tuple(key for key, uuids in pseudonyms.items() if not shots.isdisjoint(uuids)),
    )


def _contains_any(row: sqlite3.Row, shots: set[str], subjects: set[str]) -> bool:
    return not (
        shots.isdisjoint(json.loads(row["shots"]))
        and subjects.isdisjoint(json.loads(row["subjects"]))
    )


class ExportRepository:
    """Every export, report and named sheet that has left the study."""

    def __init__(self, catalogue: Catalogue, audit_log: AuditLog) -> None:
        self._catalogue = catalogue
        self._audit_log = audit_log

    def log_export(
        self,
        path: Path | str,
        format: str,
        *,
        shots: Iterable[str],
        subjects: Iterable[str] = (),
        operator: str = "",
        internal: bool = False,
        recipient: str = "",
        pseudonyms: Mapping[str, Iterable[str]] | None = None,
    ) -> str:
        """Log an export before its files become visible, and return the UUID of the entry.

        Args:
            path: Where it is written.
            format: The name of its format.
            shots: UUIDs of the shots that it shows or attributes to a subject.
            subjects: Ids of any further subjects whose data it was made from.
            operator: Who made it.
            internal: Whether it stays in the lab, and so needs no `sharing` scope.
            recipient: Who receives it.
            pseudonyms: The shot UUIDs under each id that the recipient sees.

        Raises:
            SubjectWithdrawnError: One of `shots` or `subjects` was erased in the meantime.
        """
        key, shot_set, subject_set = str(uuid.uuid4()), set(shots), set(subjects)
        known_shots = {name: sorted(uuids) for name, uuids in (pseudonyms or {}).items()}
        with self._catalogue.write() as db:
            for rows, keys in (("shots WHERE uuid", shot_set), ("subjects WHERE id", subject_set)):
                if fetch_scalar(db, f"SELECT count(*) FROM {rows} {ANY_OF}", to_json(keys)) < len(
                    keys
                ):
                    raise SubjectWithdrawnError(
                        f"A subject withdrew while {path} was being written. Write it again."
                    )
            db.execute(
                f"INSERT INTO exports ({_COLUMNS}) VALUES ({', '.join('?' * 11)})",
                (
                    *(key, format_timestamp(), validate_text(operator), _format_path(path), format),
                    *(internal, len(shot_set), to_json(shot_set), to_json(subject_set)),
                    *(validate_text(recipient), to_json(known_shots)),
                ),
            )
        return key

    def delete_export(self, key: str) -> None:
        """Delete the entry that `log_export` returned, after its files were removed."""
        with self._catalogue.write() as db:
            db.execute("DELETE FROM exports WHERE uuid = ?", (key,))

    def list_exports(
        self, containing: Iterable[str] | None = None, subjects: Iterable[str] = ()
    ) -> list[Export]:
        """Return exports, oldest first: all, or those with any of the given shots or subjects."""
        shot_set, subject_set = set(containing or ()), set(subjects)
        with self._catalogue.read() as db:
            return [
                _parse_row(row, shot_set)
                for row in _select_rows(db)
                if containing is None or _contains_any(row, shot_set, subject_set)
            ]

    def list_recalls(self, subject: str | None = None) -> list[Export]:
        """Return the exports that must be recalled and are not confirmed as recalled, oldest first.

        These are shared exports with a shot whose subject lacks the `sharing` scope now and, unless
        `subject` restricts the result, any export with erased data.
        """
        with self._catalogue.read() as db:
            subject_id = None if subject is None else require_subject_id(db, subject)
            if not fetch_scalar(db, f"SELECT 1 FROM exports WHERE {_NOT_RECALLED}"):
                return []
            can_share = build_consent_condition("'sharing'")
            unshared = fetch_column(
                db,
                "SELECT uuid FROM subjects CROSS JOIN shots ON subject = id "
                f"WHERE NOT ({can_share}) AND id = coalesce(?, id)",
                subject_id,
            )
            erased, withdrawn = (
                set(fetch_column(db, query) if subject is None else ())
                for query in ("SELECT mark FROM erased", WITHDRAWN_IDS_QUERY)
            )
            shots_by_internal = {False: erased.union(unshared), True: erased}
            return [
                _parse_row(row, shots)
                for row in _select_rows(db, _NOT_RECALLED)
                if ((shots := shots_by_internal[bool(row["internal"])]) or withdrawn)
                and _contains_any(row, shots, withdrawn)
            ]

    def confirm_recall(self, export: Path | str, *, operator: str = "") -> list[Export]:
        """Record that an export was deleted by everyone who had it, and return its entries.

        Args:
            export: Its path, its UUID, or at least 8 leading characters of its UUID.
            operator: Operator name for the audit log.

        Raises:
            NotFoundError: No export that awaits recall matches `export`.
        """
        text = str(export)
        with self._catalogue.write():
            matches = [
                entry
                for entry in self.list_recalls()
                if entry.path == _format_path(text)
                or (len(text) >= 8 and entry.uuid.startswith(text))
            ]
            if not matches:
                raise NotFoundError(
                    f"No export {text} awaits recall. List them with: station recall"
                )
            for entry in matches:
                self._audit_log.log_event("recall", operator=operator, detail=entry.uuid)
        return matches
