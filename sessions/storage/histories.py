"""The consents, joins and corrected labels that tombstones carry to stale copies of a study.

Without them, an old backup would revive a consent that was narrowed since, and a withdrawal would
erase whoever the old copy still confuses with the subject who withdrew.
"""

import json
from collections.abc import Collection, Iterator

from sessions.storage import facts
from sessions.storage.catalogue import ANY_OF, Db, fetch_column, fetch_scalar, to_json
from sessions.storage.consent import parse_stored_consent
from sessions.storage.derived_tables import invalidate_checks, refresh_shots, refresh_subjects

History = dict[str, str | None]
"""The stored values of one field by fact id. A retired value is None."""
Histories = dict[str, dict[str, History]]
"""By field, and then by subject id or shot UUID."""

_KINDS = {"joined": "subject", "label": "shot", "held": "shot", "consent": "subject"}
_RETIRED_KEYS_QUERY = "SELECT key FROM facts WHERE kind = ? AND field = ? AND value IS NULL"
_UNDONE_JOIN_PREFIX = "separated:"


def read_histories(db: Db) -> Histories:
    """Return every join, each changed label and consent, and the consents that those refer to."""
    relabelled = f"{_RETIRED_KEYS_QUERY} AND key IN (SELECT uuid FROM shots)"
    joined = "SELECT key FROM facts WHERE kind = 'subject' AND field = 'joined'"
    relabelled_shots = fetch_column(db, relabelled, "shot", "label")
    histories = {
        "joined": _read_field(db, "joined", fetch_column(db, joined)),
        "label": _read_field(db, "label", relabelled_shots),
        "held": _read_field(db, "held", relabelled_shots),
    }
    subject_ids = fetch_column(db, _RETIRED_KEYS_QUERY, "subject", "consent")
    subject_ids += histories["joined"]
    for field, by_key in histories.items():
        subject_ids += (key for each in by_key.values() for key in _list_targets(field, each))
    histories["consent"] = _read_field(db, "consent", subject_ids)
    return {field: by_key for field, by_key in histories.items() if by_key}


def validate_histories(histories: Histories) -> None:
    """Raise `ValueError`, `TypeError` or `AttributeError` if a value that was read is malformed."""
    for history in histories.get("consent", {}).values():
        for value in filter(None, history.values()):
            parse_stored_consent(**json.loads(value))
    for field in ("joined", "label", "held"):
        for history in histories.get(field, {}).values():
            _list_targets(field, history)


def iter_history_entries(histories: Histories) -> Iterator[tuple[str, str, str, bool]]:
    """Yield (field, key, fact id, is retired) for each change, for comparing two copies."""
    for field, by_key in histories.items():
        for key, history in by_key.items():
            for fact_id, value in history.items():
                if field == "joined":
                    yield field, key, fact_id, False
                if value is None:
                    yield field, key, fact_id, True


def merge_histories(db: Db, histories: Histories) -> None:
    """Merge the histories of the subjects and shots that the catalogue has.

    An unknown id that a join or a label connects with them is added, with no name.
    """
    subject_ids = set(fetch_column(db, "SELECT id FROM subjects")) if histories else set()
    changed: dict[str, set[str]] = {"subject": set(), "shot": set()}

    def add_subject(subject: str) -> None:
        facts.write_fact(db, "subject", subject, "enrolled", True)
        subject_ids.add(subject)
        changed["subject"].add(subject)

    for alias, history in histories.get("joined", {}).items():
        if (
            alias not in subject_ids
            and subject_ids.intersection(_list_targets("joined", history))
            and not fetch_scalar(db, "SELECT 1 FROM withdrawals WHERE id = ?", alias)
        ):
            add_subject(alias)
    for field, kind in _KINDS.items():
        for key, history in histories.get(field, {}).items():
            query = "SELECT 1 FROM shots WHERE uuid = ?"
            is_known = key in subject_ids if kind == "subject" else fetch_scalar(db, query, key)
            if is_known and _merge_history(db, kind, key, field, history):
                changed[kind].add(key)
                stored = _read_field(db, field, [key])[key]
                for target in set(_list_targets(field, stored)) - subject_ids:
                    add_subject(target)
    refresh_subjects(db, changed["subject"])
    if changed["shot"]:
        query = f"SELECT subject FROM shots WHERE uuid {ANY_OF}"
        old_subject_ids = fetch_column(db, query, to_json(changed["shot"]))
        refresh_shots(db, changed["shot"])
        invalidate_checks(db, old_subject_ids + fetch_column(db, query, to_json(changed["shot"])))


def list_undone_joins(db: Db, subject: str) -> list[str]:
    """Return a mark for each retired join of `subject`, to keep as evidence once it is erased."""
    history = _read_field(db, "joined", [subject]).get(subject, {})
    return [_UNDONE_JOIN_PREFIX + fact_id for fact_id, value in history.items() if value is None]


def retire_undone_joins(db: Db, subject: str, evidence: Collection[str]) -> None:
    """Separate `subject` from each id for which `evidence` has a mark of `list_undone_joins`."""
    history = _read_field(db, "joined", [subject]).get(subject, {})
    undone = dict.fromkeys(key for key in history if _UNDONE_JOIN_PREFIX + key in evidence)
    if _merge_history(db, "subject", subject, "joined", undone):
        refresh_subjects(db, [subject])


def _read_field(db: Db, field: str, keys: list[str]) -> dict[str, History]:
    by_key: dict[str, History] = {}
    query = f"SELECT key, id, value FROM facts WHERE kind = ? AND key {ANY_OF} AND field = ?"
    for key, fact_id, value in db.execute(query, (_KINDS[field], to_json(keys), field)):
        by_key.setdefault(key, {})[fact_id] = value
    return by_key


def _list_targets(field: str, history: History) -> list[str]:
    """Return the subject ids that the current values of a join or a label name.

    A hold has no target, since it may name a subject who has since been erased.
    """
    values = [json.loads(text) for text in history.values() if text]
    if field == "label":
        return [subject for subject, _ in values]
    return list(filter(None, values)) if field == "joined" else []


def _merge_history(db: Db, kind: str, key: str, field: str, history: History) -> bool:
    """Add the facts of `history`, and retire those that it has retired. Return if any changed."""
    cursor = db.executemany(
        f"INSERT INTO facts ({facts.COLUMNS}) VALUES (?, ?, ?, ?, ?) "
        "ON CONFLICT DO UPDATE SET value = NULL WHERE value NOT NULL AND excluded.value IS NULL",
        [(kind, key, field, fact_id, value) for fact_id, value in history.items()],
    )
    return cursor.rowcount > 0
