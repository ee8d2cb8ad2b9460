"""The stored calibrations of a study."""

import json
import uuid
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from sessions.errors import NotFoundError
from sessions.model import StoredCalibration
from sessions.repositories.audit_log import AuditLog
from sessions.storage.catalogue import (
    Catalogue,
    build_where_clause,
    format_timestamp,
    to_json,
)
from sessions.storage.redaction import redact_names
from sessions.validation import validate_text

_COLUMNS = "id, created_at, operator, data, override, local"


class CalibrationRepository:
    """Stores each version of a calibration."""

    def __init__(self, catalogue: Catalogue, audit_log: AuditLog) -> None:
        self._catalogue = catalogue
        self._audit_log = audit_log

    def add_calibration(
        self,
        data: Mapping[str, Any],
        *,
        operator: str = "",
        override: str = "",
        id: str | None = None,
        created_at: datetime | None = None,
        local: bool = True,
    ) -> str:
        """Store a new version and return its id. An existing `id` is left unchanged."""
        key = id or str(uuid.uuid4())
        with self._catalogue.write() as db:
            row = (validate_text(operator), to_json(data), redact_names(db, override), local)
            cursor = db.execute(
                f"INSERT OR IGNORE INTO calibrations ({_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?)",
                (key, format_timestamp(created_at), *row),
            )
            if cursor.rowcount and local:
                self._audit_log.log_event(
                    "calibrate", operator=operator, detail=key, reason=override
                )
        return key

    def get_calibration(self, id: str) -> StoredCalibration:
        """Return the calibration `id`, or raise `NotFoundError`."""
        matches = self._query_calibrations({"id = ?": validate_text(id)})
        if not matches:
            raise NotFoundError(f"The study has no calibration {id}.")
        return matches[0]

    def list_calibrations(self, *, local: bool | None = True) -> list[StoredCalibration]:
        """Return this station's calibrations, or with `local=None` all, in order of creation."""
        return self._query_calibrations({"local = ?": local})

    def _query_calibrations(self, conditions: Mapping[str, object]) -> list[StoredCalibration]:
        clause, parameters = build_where_clause(conditions)
        with self._catalogue.read() as db:
            rows = db.execute(
                f"SELECT {_COLUMNS} FROM calibrations {clause} ORDER BY serial", parameters
            )
            return [
                StoredCalibration(
                    key,
                    datetime.fromisoformat(at),
                    operator,
                    json.loads(data),
                    override,
                    bool(local),
                )
                for key, at, operator, data, override, local in rows
            ]
