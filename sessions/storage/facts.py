"""Multi-value registers: fields that any station can change, and that merge in any order.

Each value written to a field gets an id, and retires the values that its writer could see. A merge
is the union of the ids, and a value that is retired on either side stays retired. A change on one
side therefore wins. Changes on both sides leave two current values: a conflict, which the next
write resolves.

| kind    | key          | fields                                                              |
|---------|--------------|---------------------------------------------------------------------|
| subject | id           | enrolled, consent, consent_override, joined, slot, covariate:COLUMN,|
|         |              | dismissed:TIME/ENROLMENT                                            |
| subject | id           | in the `names` table: name, name_history, former_contact            |
| session | week         | one for each day: true, or false for a cancelled day                |
| visit   | week:subject | arrived, confirmed, note, answer:QUESTION, absence, misdated        |
| shot    | UUID         | label, status, override, settled, held, tags, eyes:MODALITY         |
"""

import hashlib
import json
import os
from typing import Any

from sessions.storage.catalogue import Db, to_json

FactRow = tuple[str, str, str, str, str]
COLUMNS = "kind, key, field, id, value"


def build_initial_row(kind: str, key: str, field: str, value: object) -> FactRow:
    """Return the row for a field's first value. Its id is a hash, so equal values merge as one."""
    text = to_json(value)
    return kind, key, field, hashlib.sha256(text.encode()).hexdigest()[:12], text


def write_fact(db: Db, kind: str, key: str, field: str, value: object) -> bool:
    """Replace all current values of a field with `value`. Return whether anything changed."""
    table, address = "names" if field == "name" else "facts", (kind, key, field)
    match = "WHERE kind = ? AND key = ? AND field = ?"
    stored = {text for (text,) in db.execute(f"SELECT value FROM {table} {match}", address)}
    *_, fact_id, text = build_initial_row(*address, value)
    if stored - {None} == {text}:
        return False
    if stored:
        db.execute(f"UPDATE {table} SET value = NULL {match}", address)
        fact_id = os.urandom(6).hex()
    db.execute(f"INSERT INTO {table} ({COLUMNS}) VALUES (?, ?, ?, ?, ?)", (*address, fact_id, text))
    return True


def clear_fact(db: Db, kind: str, key: str, field: str) -> bool:
    """Retire all current values of a field. Return whether it had any."""
    retired = db.execute(
        "UPDATE facts SET value = NULL WHERE kind = ? AND key = ? AND field = ? AND value NOT NULL",
        (kind, key, field),
    )
    return retired.rowcount > 0


def get_current_values(db: Db, kind: str, key: str, table: str = "facts") -> dict[str, list[Any]]:
    """Return the distinct current values of each field, in the same order on every station."""
    values: dict[str, list[Any]] = {}
    for field, text in db.execute(
        f"SELECT DISTINCT field, value FROM {table} "
        "WHERE kind = ? AND key = ? AND value IS NOT NULL ORDER BY field, value",
        (kind, key),
    ):
        values.setdefault(field, []).append(json.loads(text))
    return values


def get_unconflicted_values(values: dict[str, list[Any]], prefix: str) -> dict[str, Any]:
    """Return the fields under `prefix` that have exactly one, non-empty value."""
    return {
        field.removeprefix(prefix): candidates[0]
        for field, candidates in values.items()
        if field.startswith(prefix) and len(candidates) == 1 and candidates[0]
    }


def build_visit_key(subject: str, week: int) -> str:
    """Return the key of a visit's facts."""
    return f"{week}:{subject}"


def split_visit_key(key: str) -> tuple[str, int]:
    """Return the subject and week of a key from `build_visit_key`."""
    week, subject = key.split(":", 1)
    return subject, int(week)
