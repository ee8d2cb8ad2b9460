"""Removes an erased subject's names, ids and contact details from all stored text."""

import json
from collections.abc import Iterable

from sessions.storage.catalogue import Db, fetch_column, to_json
from sessions.storage.redaction import Redactor, create_full_name_redactor, create_redactors


def redact_stored_text(
    db: Db, ids: Iterable[str], names: Iterable[str], contacts: Iterable[str]
) -> None:
    """Redact free text and operator names. Data values lose only a full name of several words."""
    names = list(names)
    redact_prose, redact_operator = create_redactors(ids, names, contacts)
    redact_value = create_full_name_redactor(names)
    # Operators are included, since a student who runs the station may also be a subject.
    for table, column, redact in (
        ("audit", "reason", redact_prose),
        ("audit", "detail", redact_value),
        ("audit", "operator", redact_operator),
        ("calibrations", "override", redact_prose),
        ("calibrations", "operator", redact_operator),
        ("exports", "operator", redact_operator),
        ("exports", "recipient", redact_value),
        ("exports", "path", create_redactors((), names)[1]),
        ("shots", "override", redact_prose),
        ("shots", "tags", redact_value),
        ("visits", "confirmed_by", redact_operator),
        ("visits", "note", redact_prose),
        ("visits", "covariates", _wrap_for_json(redact_value)),
        ("subjects", "covariates", _wrap_for_json(redact_value)),
    ):
        _redact_column(db, table, column, redact)
    for condition, redact in (
        ("field IN ('override', 'note', 'absence')", redact_prose),
        ("field = 'confirmed'", redact_operator),
        ("(field = 'tags' OR field LIKE 'covariate:%' OR field LIKE 'answer:%')", redact_value),
    ):
        _redact_column(db, "facts", "value", _wrap_for_json(redact), condition)
    operator = "json_extract(capture, '$.operator')"
    for text in fetch_column(db, f"SELECT DISTINCT {operator} FROM details"):
        if (redacted := redact_operator(text)) != text:
            db.execute(
                "UPDATE details SET capture = json_set(capture, '$.operator', ?) "
                f"WHERE {operator} = ?",
                (redacted, text),
            )


def _redact_column(db: Db, table: str, column: str, redact: Redactor, condition: str = "1") -> None:
    query = f"SELECT DISTINCT {column} FROM {table} WHERE {condition} AND {column} NOT NULL"
    for text in fetch_column(db, query):
        if (redacted := redact(text)) != text:
            db.execute(
                f"UPDATE {table} SET {column} = ? WHERE {condition} AND {column} = ?",
                (redacted, text),
            )


def _wrap_for_json(redact: Redactor) -> Redactor:
    def redact_data(data: object) -> object:
        if isinstance(data, dict):
            return {key: redact_data(value) for key, value in data.items()}
        if isinstance(data, list):  # a confirmation or an absence: a time or day, then text
            return [data[0], redact(data[1])]
        return redact(data) if isinstance(data, str) else data

    return lambda text: to_json(redact_data(json.loads(text)))
