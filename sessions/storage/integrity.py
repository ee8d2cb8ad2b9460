"""Consistency checks between the catalogue's tables. SQLite checks structure, not values."""

import json

from sessions.model import Scope
from sessions.storage.catalogue import Db, fetch_column, fetch_scalar
from sessions.storage.derived_tables import derive_subject_row, read_subject_row

# Each query relies on those before it.
_CONSISTENCY_CHECKS = {
    "a shot has no valid details row": "SELECT 1 FROM shots LEFT JOIN details ON shot = uuid "
    "WHERE NOT coalesce(json_valid(images) AND json_valid(capture), 0)",
    "a stored value is not valid JSON": "SELECT 1 FROM facts "
    "WHERE value NOT NULL AND NOT json_valid(value)",
    "a shot's label differs from its history": "SELECT 1 FROM shots WHERE NOT EXISTS (SELECT 1 "
    "FROM facts CROSS JOIN subjects ON subjects.id = json_extract(value, '$[0]') "
    "WHERE kind = 'shot' AND key = uuid AND field = 'label' AND person = subject "
    "AND json_extract(value, '$[1]') = week)",
    "a shot's status differs from its history": "SELECT 1 FROM shots WHERE NOT EXISTS (SELECT 1 "
    "FROM facts WHERE kind = 'shot' AND key = uuid AND field = 'status' "
    "AND value = json_quote(status))",
    "a shot's condition is not one of its visit's": "SELECT 1 FROM shots JOIN visits "
    "USING (subject, week) WHERE status = 'accepted' "
    "AND NOT instr(' ' || conditions || ' ', ' ' || condition || ' ')",
    "a shot is in no visit": "SELECT total(shots) != (SELECT count(*) FROM shots) FROM visits",
    "a visit has no subject": "SELECT 1 FROM visits WHERE subject NOT IN (SELECT id FROM subjects)",
    "simulated and real shots are mixed": "SELECT min(simulated) != max(simulated) FROM shots",
}


def _has_valid_consent_facts(db: Db) -> bool:
    query = (
        "SELECT value FROM facts WHERE kind = 'subject' AND field = 'consent' AND value NOT NULL"
    )
    return all(set(json.loads(text)["scopes"]) <= set(Scope) for text in fetch_column(db, query))


def _has_consistent_consents(db: Db) -> bool:
    for subject in fetch_column(db, "SELECT id FROM subjects WHERE id = person"):
        stored, derived = read_subject_row(db, subject), derive_subject_row(db, subject)
        if stored is None or stored.consent_columns != derived.consent_columns:
            return False
    return True


def find_inconsistencies(db: Db) -> list[str]:
    """Return a description of the first inconsistency, or an empty list."""
    for description, query in _CONSISTENCY_CHECKS.items():
        if fetch_scalar(db, query):
            return [description]
    try:
        if _has_valid_consent_facts(db) and _has_consistent_consents(db):
            return []
    except (ValueError, TypeError, KeyError):
        return ["a subject's consent cannot be parsed"]
    return ["a subject's consent differs from its history"]
