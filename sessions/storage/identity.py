"""Evidence of who is behind a subject id: enrolments, names and matching withdrawals.

Unrelated studies reuse ids, so an id alone identifies nobody. An enrolment is the random UUID of an
`enrol` audit event. Copies and merges preserve it, so two catalogues that share an enrolment
describe one person. Each name and each shot records the enrolments that its id had at the time.
"""

import json
from collections.abc import Collection, Iterable

from sessions.storage import facts
from sessions.storage.catalogue import ANY_OF, Db, fetch_column, fetch_scalar, to_json
from sessions.validation import fold_subject_id

NameHistory = dict[str, list[set[str]]]

WITHDRAWN_IDS_QUERY = "SELECT id FROM withdrawals WHERE id NOT IN (SELECT id FROM subjects)"
"""Excludes an id that a quarantined or unrelated subject has."""


def list_enrolments(db: Db, subject: str) -> list[str]:
    """Return the enrolment UUIDs of one id."""
    query = "SELECT uuid FROM audit WHERE subject = ? AND action = 'enrol' ORDER BY uuid"
    return fetch_column(db, query, subject)


def list_current_names(db: Db, subject: str) -> list[str]:
    """Return the current names of one id: several under a name conflict."""
    return facts.get_current_values(db, "subject", subject, "names").get("name", [])


def get_name_history(db: Db, subject: str) -> NameHistory:
    """Map each name that one id has had to the enrolment sets under which it was recorded."""
    history: NameHistory = {}
    values = facts.get_current_values(db, "subject", subject, "names")
    for name, enrolments in values.get("name_history", ()):
        history.setdefault(name, []).append(set(enrolments))
    return history


def get_name_enrolments(history: NameHistory, names: Iterable[str]) -> set[str]:
    """Return the enrolments under which `names` were first recorded.

    A migration of a merged catalogue records a name with a superset of them, which is ignored.
    """
    return {
        enrolment
        for name in names
        for each in history.get(name, ())
        if not any(other < each for other in history[name])
        for enrolment in each
    }


def list_enrolled_names(history: NameHistory, enrolments: set[str]) -> set[str]:
    """Return the names that were recorded under `enrolments` alone."""
    return {name for name, sets in history.items() if any(s and s <= enrolments for s in sets)}


def select_enrolments(db: Db, subject: str, names: Collection[str]) -> set[str]:
    """Return the enrolments of `subject`, except those made separately under none of `names`."""
    history = get_name_history(db, subject)
    named = get_name_enrolments(history, names)
    foreign = {
        key
        for name, enrolment_sets in history.items()
        for each in enrolment_sets
        if named and name not in names and each.isdisjoint(named)
        for key in each
    }
    return set(list_enrolments(db, subject)) - foreign


def add_to_name_history(db: Db, subject: str, name: str) -> None:
    """Record `name` with the current enrolments of `subject`, unless it is recorded already."""
    if name and name not in get_name_history(db, subject):
        _append_history(db, subject, "name_history", [name, list_enrolments(db, subject)])


def add_former_contact(db: Db, subject: str, contact: str) -> None:
    """Record a replaced email address or phone number, so that an erasure can redact it."""
    _append_history(db, subject, "former_contact", contact)


def list_former_contacts(db: Db, subject: str) -> list[str]:
    """Return the email addresses and phone numbers that one id no longer has."""
    return facts.get_current_values(db, "subject", subject, "names").get("former_contact", [])


def _append_history(db: Db, subject: str, field: str, value: object) -> None:
    db.execute(
        f"INSERT OR REPLACE INTO names ({facts.COLUMNS}) VALUES (?, ?, ?, ?, ?)",
        facts.build_initial_row("subject", subject, field, value),
    )


def list_all_names(db: Db, subjects: Iterable[str] | None = None) -> list[tuple[str, str]]:
    """Return (id, name) for every current and former name of `subjects`, or of all subjects."""
    query = (
        "SELECT key, field, value FROM names WHERE kind = 'subject' AND value NOT NULL "
        "AND field IN ('name', 'name_history')"
    )
    rows = (
        db.execute(query)
        if subjects is None
        else db.execute(f"{query} AND key {ANY_OF}", (to_json(list(subjects)),))
    )
    names = (
        (subject, json.loads(value) if field == "name" else json.loads(value)[0])
        for subject, field, value in rows
    )
    return [(subject, name) for subject, name in dict.fromkeys(names) if name]


def list_matching_withdrawals(db: Db, subject: str) -> list[tuple[str, str]]:
    """Return (id, time) of each withdrawal whose id equals `subject`, ignoring case."""
    return db.execute(
        "SELECT id, at FROM withdrawals WHERE folded = ?1 UNION SELECT id, e.at FROM withdrawals "
        "JOIN withdrawal_evidence AS e ON subject = id WHERE folded = ?1 ORDER BY 2",
        (fold_subject_id(subject),),
    ).fetchall()


def _list_dismissal_fields(db: Db, subject: str, at: str) -> list[str]:
    # One for each enrolment, so that a dismissal does not cover a person who is merged in later.
    return [f"dismissed:{at}/{enrolment}" for enrolment in list_enrolments(db, subject) or [""]]


def write_dismissal(db: Db, subject: str, at: str) -> None:
    """Record that the withdrawal at time `at` was by someone other than `subject`."""
    for field in _list_dismissal_fields(db, subject, at):
        facts.write_fact(db, "subject", subject, field, True)


def has_dismissal(db: Db, subject: str, at: str) -> bool:
    """Return whether the withdrawal at time `at` was dismissed for any enrolment of `subject`."""
    fields = facts.get_current_values(db, "subject", subject)
    return any(field.startswith(f"dismissed:{at}/") for field in fields)


def is_quarantined(db: Db, subject: str) -> bool:
    """Return whether a withdrawal matches the id `subject` and has not been dismissed."""
    query = "SELECT 1 FROM facts WHERE kind = 'subject' AND key = ? AND field = ?"
    return any(
        not fetch_scalar(db, query, subject, field)
        for _, at in list_matching_withdrawals(db, subject)
        for field in _list_dismissal_fields(db, subject, at)
    )
