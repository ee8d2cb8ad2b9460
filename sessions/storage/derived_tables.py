"""Recomputes the `subjects`, `visits` and `shots` tables from the facts.

A conflict resolves to the same conservative value on every station: the narrowest consent, the
status that keeps a shot out of use, and a disputed visit.
"""

import json
from collections.abc import Iterable
from typing import Any, NamedTuple

from sessions.model import Consent, Scope, Status
from sessions.storage import facts
from sessions.storage.catalogue import ANY_OF, REVISION, Db, fetch_column, fetch_scalar, to_json
from sessions.storage.consent import (
    combine_consents,
    is_narrower,
    list_effective_consents,
    parse_stored_consent,
)
from sessions.storage.identity import is_quarantined, list_current_names
from sessions.validation import derive_visit_uuid, fold_subject_id

VisitKey = tuple[str, int]

IN_USE = "status IN ('accepted', 'pending')"
"""`ACTIVE_STATUSES` as an SQL condition."""

_STATUS_PRECEDENCE = (
    Status.EXCLUDED,
    Status.SUPERSEDED,
    Status.REFUSED,
    Status.ACCEPTED,
    Status.PENDING,
)
_VISIT_COUNTS_QUERY = f"""
SELECT total(doubtful AND status != 'excluded') OR total(alarm AND NOT settled AND {IN_USE}),
    total(settled) > 0, json_group_array(DISTINCT condition) FILTER (WHERE status = 'accepted'),
    count(*), total(status = 'accepted'), total(status = 'pending'), total(status = 'refused'),
    total(override != '' AND status = 'accepted'), total(unsure AND NOT settled AND {IN_USE}),
    total(stale)
FROM shots WHERE subject = ? AND week = ?
"""
_VISIT_UPSERT = f"""
INSERT OR REPLACE INTO visits (
    subject, week, uuid, arrived_at, confirmed_at, confirmed_by, note, covariates, disputed,
    settled, conditions, shots, accepted, pending, refused, overrides, unsure, stale
) VALUES ({", ".join("?" * 18)})
"""


class SubjectRow(NamedTuple):
    """The derived columns of a row of `subjects`."""

    scopes: str
    retain_until: str | None
    doubtful: bool
    quarantined: bool
    form_version: str
    signed_on: str | None
    covariates: str
    slot: str

    @property
    def consent_columns(self) -> tuple[str | None, ...]:
        """The columns that hold the consent."""
        return self.scopes, self.retain_until, self.form_version, self.signed_on

    @property
    def permissions(self) -> Consent:
        """The scopes and retention date in force. A subject in doubt has no scope."""
        scopes = [] if self.doubtful or self.quarantined else self.scopes.split()
        return parse_stored_consent(scopes, "", None, self.retain_until)


def list_subject_ids(db: Db, canonical_id: str) -> list[str]:
    """Return `canonical_id` and the ids that were joined into it, sorted."""
    return fetch_column(db, "SELECT id FROM subjects WHERE person = ? ORDER BY id", canonical_id)


def resolve_subject_id(db: Db, subject: str) -> str:
    """Return the canonical id of `subject`: the id that it was joined into, or itself."""
    return str(fetch_scalar(db, "SELECT person FROM subjects WHERE id = ?", subject) or subject)


def read_subject_row(db: Db, canonical_id: str) -> SubjectRow | None:
    """Return the stored row of a subject, or None if there is none."""
    query = f"SELECT {', '.join(SubjectRow._fields)} FROM subjects WHERE id = ?"
    row = db.execute(query, (canonical_id,)).fetchone()
    return SubjectRow(*row) if row else None


def derive_subject_row(db: Db, canonical_id: str) -> SubjectRow:
    """Compute the row of a subject from the facts of all its ids."""
    # The canonical id comes last, so that its values take precedence.
    ids = sorted(list_subject_ids(db, canonical_id), key=lambda subject: subject == canonical_id)
    values_by_id = [facts.get_current_values(db, "subject", subject) for subject in ids]
    consent = combine_consents(list_effective_consents(values_by_id))
    covariates: dict[str, str] = {}
    slot = ""
    for values in values_by_id:
        covariates |= facts.get_unconflicted_values(values, "covariate:")
        slot = max(values.get("slot", ()), default=slot)
    return SubjectRow(
        " ".join(sorted(consent.scopes)),
        consent.retain_until.isoformat() if consent.retain_until else None,
        any(len(list_current_names(db, subject)) > 1 for subject in ids),
        any(is_quarantined(db, subject) for subject in ids),
        consent.form_version,
        consent.signed_on.isoformat() if consent.signed_on else None,
        to_json(covariates),
        slot,
    )


def schedule_cleanup(db: Db) -> None:
    """Make `run_cleanup` due, which propagates an erasure or a refusal to caches and backups."""
    db.execute("UPDATE state SET erased = revision")


def schedule_cleanup_if_narrowed(db: Db, old: SubjectRow | None, canonical_id: str) -> None:
    """Schedule a cleanup if data that `old` governed now has the narrower consent of an id."""
    new = read_subject_row(db, canonical_id)
    if old and old.scopes and new and is_narrower(new.permissions, old.permissions):
        schedule_cleanup(db)


def _follow_joins(db: Db, subject: str) -> str:
    path = [subject]
    while True:
        values = facts.get_current_values(db, "subject", path[-1])
        if not (target := facts.get_unconflicted_values(values, "joined").get("")):
            return path[-1]
        if target in path:  # joined in opposite directions on two stations
            return min(path[path.index(target) :])
        path.append(target)


def refresh_subjects(db: Db, subjects: Iterable[str]) -> None:
    """Update the rows of `subjects` after their facts changed, with their shots and visits."""
    changed = set(subjects)
    # A join at the end of a chain changes the canonical id of every alias in it.
    aliases = (
        alias for key in changed for alias in list_subject_ids(db, resolve_subject_id(db, key))
    )
    transitions = []
    for subject in sorted({*changed, *aliases}):
        old_id, new_id = resolve_subject_id(db, subject), _follow_joins(db, subject)
        transitions.append((old_id, new_id, read_subject_row(db, old_id)))
        db.execute(
            "INSERT INTO subjects (id, folded, person) VALUES (?, ?, ?) "
            "ON CONFLICT DO UPDATE SET person = excluded.person",
            (subject, fold_subject_id(subject), new_id),
        )
    # A join also narrows the consent of the id that is kept.
    kept_ids = {new_id for _, new_id, _ in transitions} - {old_id for old_id, _, _ in transitions}
    transitions += [(key, key, read_subject_row(db, key)) for key in kept_ids]
    for canonical_id in {key for old_id, new_id, _ in transitions for key in (old_id, new_id)}:
        _refresh_subject_row(db, canonical_id)
    for old_id, new_id, old_row in transitions:
        schedule_cleanup_if_narrowed(db, old_row, new_id)
        if _is_matchable(old_row) and not _is_matchable(read_subject_row(db, new_id)):
            hold_visits(db, list_lookalike_visits(db, [old_id]))
    if moved := [key for old, new, _ in transitions if old != new for key in (old, new)]:
        match, ids = f"WHERE subject {ANY_OF}", to_json(moved)
        refresh_shots(db, fetch_column(db, f"SELECT uuid FROM shots {match}", ids))
        weeks = fetch_column(db, f"SELECT DISTINCT week FROM visits {match}", ids)
        refresh_visits(db, [(subject, week) for subject in moved for week in weeks])
        invalidate_checks(db, moved)


def write_subject_row(db: Db, canonical_id: str) -> SubjectRow:
    """Recompute and store one subject's row. For a subject with shots, use `refresh_subjects`."""
    row = derive_subject_row(db, canonical_id)
    assignments = ", ".join(f"{name} = ?" for name in SubjectRow._fields)
    db.execute(f"UPDATE subjects SET {assignments} WHERE id = ?", (*row, canonical_id))
    return row


def _is_matchable(row: SubjectRow | None) -> bool:
    return row is not None and Scope.MATCHING in row.permissions.scopes


def _refresh_subject_row(db: Db, canonical_id: str) -> None:
    old = read_subject_row(db, canonical_id)
    if old is None or not list_subject_ids(db, canonical_id):
        return
    new = write_subject_row(db, canonical_id)
    if (old.permissions, old.doubtful) == (new.permissions, new.doubtful):
        return
    if not (weeks := fetch_column(db, "SELECT week FROM visits WHERE subject = ?", canonical_id)):
        return
    db.execute(f"UPDATE shots SET revision = {REVISION} WHERE subject = ?", (canonical_id,))
    refresh_visits(db, [(canonical_id, week) for week in weeks])
    if _is_matchable(old) != _is_matchable(new):
        invalidate_checks(db, [canonical_id])


def refresh_shots(db: Db, uuids: Iterable[str]) -> None:
    """Update the rows of shots after their facts changed, and the visits they leave or enter."""
    visits: set[VisitKey] = set()
    for uuid in uuids:
        values = facts.get_current_values(db, "shot", uuid)
        labels = sorted({(resolve_subject_id(db, key), week) for key, week in values["label"]})
        subject, week = labels[0]
        is_settled, is_held = (
            subject in [resolve_subject_id(db, key) for key in values.get(field, ())]
            for field in ("settled", "held")
        )
        old_visit = db.execute("SELECT subject, week FROM shots WHERE uuid = ?", (uuid,)).fetchone()
        eyes = facts.get_unconflicted_values(values, "eyes:")
        db.execute(
            "UPDATE shots SET subject = ?, week = ?, status = ?, override = ?, corrected = ?, "
            f"tags = ?, settled = ?, doubtful = ?, revision = {REVISION}, "
            "stale = stale AND ?3 IN ('accepted', 'pending'), "
            "alarm = alarm AND subject = ?1 WHERE uuid = ?",
            (
                subject,
                week,
                min(values["status"], key=_STATUS_PRECEDENCE.index),
                max(values.get("override", [""])),
                to_json(eyes) if eyes else None,
                facts.get_unconflicted_values(values, "tags").get("", ""),
                is_settled,
                len(labels) > 1 or (is_held and not is_settled),
                uuid,
            ),
        )
        visits |= {old_visit, (subject, week)}
    refresh_visits(db, visits)


def refresh_visits(db: Db, visits: Iterable[VisitKey]) -> None:
    """Recompute the rows of `visits`, and delete those that have no shots and no facts."""
    match = "WHERE subject = ? AND week = ?"
    for visit in set(visits):
        subject, week = visit
        values: dict[str, list[Any]] = {}
        for key in list_subject_ids(db, subject):
            stored = facts.get_current_values(db, "visit", facts.build_visit_key(key, week))
            for field, candidates in stored.items():
                values.setdefault(field, []).extend(filter(None, candidates))
        arrived_at = max(values.get("arrived", ()), default=None)
        confirmed_at, confirmed_by = max(values.get("confirmed", ()), default=(None, ""))
        note = "\n".join(sorted(set(values.get("note", ()))))
        answers = facts.get_unconflicted_values(
            {
                field: list(set(each))
                for field, each in values.items()
                if field.startswith("answer:")
            },
            "answer:",
        )
        doubtful = fetch_scalar(db, "SELECT doubtful FROM subjects WHERE id = ?", subject)
        disputed, settled, conditions, *counts = db.execute(_VISIT_COUNTS_QUERY, visit).fetchone()
        if doubtful is None or not (counts[0] or arrived_at or confirmed_at or note or answers):
            db.execute(f"DELETE FROM visits {match}", visit)
            continue
        disputed = disputed or doubtful
        if disputed != (fetch_scalar(db, f"SELECT disputed FROM visits {match}", *visit) or 0):
            db.execute(f"UPDATE shots SET revision = {REVISION} {match}", visit)
        db.execute(
            _VISIT_UPSERT,
            (
                *(*visit, derive_visit_uuid(*visit), arrived_at, confirmed_at, confirmed_by),
                *(note, to_json(answers), disputed, settled),
                *(" ".join(sorted(json.loads(conditions))), *counts),
            ),
        )


def list_lookalike_visits(db: Db, subjects: Iterable[str]) -> list[VisitKey]:
    """Return the visits under other ids whose unresolved alarm names one of `subjects`.

    An alarm whose checks were invalidated may have named anyone, so it is included.
    """
    return db.execute(
        "SELECT DISTINCT subject, week FROM visits CROSS JOIN shots USING (subject, week) "
        f"WHERE disputed AND alarm AND NOT shots.settled AND {IN_USE} AND subject NOT {ANY_OF} "
        f"AND (shots.stale OR shots.uuid IN (SELECT shot FROM mentions WHERE other {ANY_OF})) "
        "ORDER BY 1, 2",
        (to_json(list(subjects)),) * 2,
    ).fetchall()


def hold_shots(db: Db, uuids: Iterable[str]) -> None:
    """Keep shots disputed and outside every scope until they are settled, relabelled or erased."""
    query = f"SELECT uuid, subject FROM shots WHERE uuid {ANY_OF}"
    rows = db.execute(query, (to_json(list(uuids)),)).fetchall()
    for uuid, subject in rows:
        facts.write_fact(db, "shot", uuid, "held", subject)
    refresh_shots(db, [uuid for uuid, _ in rows])


def hold_visits(db: Db, visits: Iterable[VisitKey]) -> None:
    """Hold all shots of `visits`.

    Once the subject whom an alarm names has left the gallery, a new check would clear the alarm.
    """
    query = "SELECT uuid FROM shots WHERE subject = ? AND week = ?"
    hold_shots(db, [uuid for visit in visits for uuid in fetch_column(db, query, *visit)])


def invalidate_checks(db: Db, subjects: Iterable[str]) -> None:
    """Delete the checks of `subjects` and those that name them, and mark those shots stale."""
    ids = to_json(sorted(set(subjects)))
    shots = fetch_column(
        db,
        f"SELECT shot FROM shots JOIN checks ON shot = uuid WHERE subject {ANY_OF} "
        f"UNION SELECT shot FROM mentions WHERE other {ANY_OF}",
        ids,
        ids,
    )
    parameters = (to_json(shots),)
    db.execute(f"DELETE FROM checks WHERE shot {ANY_OF}", parameters)
    db.execute(f"UPDATE shots SET unsure = 0, stale = {IN_USE} WHERE uuid {ANY_OF}", parameters)
    db.execute("UPDATE state SET corrected = revision")
    visits = db.execute(f"SELECT subject, week FROM shots WHERE uuid {ANY_OF}", parameters)
    refresh_visits(db, visits.fetchall())
