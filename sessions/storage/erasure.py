"""Applies tombstones to the catalogue.

A withdrawal, a merge and a restore each add tombstones and call `apply_tombstones` in one
transaction. Files, caches and backups follow in `sessions.storage.cleanup`.

A withdrawal erases a subject only if its id matches and it shares an enrolment, a shot or an image
with them. A subject whose id alone matches is quarantined until an operator decides.
"""

from collections.abc import Collection, Iterable

from sessions.contacts import classify_contact
from sessions.model import ERASURE_ACTIONS
from sessions.storage import facts, identity
from sessions.storage.catalogue import ANY_OF, Db, fetch_column, fetch_scalar, to_json
from sessions.storage.derived_tables import (
    VisitKey,
    hold_shots,
    hold_visits,
    invalidate_checks,
    list_lookalike_visits,
    list_subject_ids,
    refresh_shots,
    refresh_subjects,
    refresh_visits,
    resolve_subject_id,
    schedule_cleanup,
)
from sessions.storage.histories import list_undone_joins, retire_undone_joins
from sessions.storage.raw_files import list_raw_files
from sessions.storage.redaction import create_redactors
from sessions.storage.text_erasure import redact_stored_text
from sessions.storage.tombstones import Tombstones
from sessions.validation import compute_image_tombstone, fold_subject_id


def list_labelled_shots(db: Db, ids: Iterable[str]) -> list[str]:
    """Return each shot that any station labels with one of `ids`, including erased shots."""
    return fetch_column(
        db,
        "SELECT DISTINCT key FROM facts WHERE kind = 'shot' AND field = 'label' "
        f"AND value IS NOT NULL AND json_extract(value, '$[0]') {ANY_OF}",
        to_json(list(ids)),
    )


def list_contested_shots(db: Db, ids: Collection[str]) -> dict[str, VisitKey]:
    """Map each shot that is labelled both with one of `ids` and with another id to the latter."""
    query = f"SELECT uuid FROM shots WHERE doubtful AND uuid {ANY_OF}"
    return {
        uuid: (subject, week)
        for uuid in fetch_column(db, query, to_json(list_labelled_shots(db, ids)))
        for subject, week in facts.get_current_values(db, "shot", uuid)["label"]
        if subject not in ids and fetch_scalar(db, "SELECT 1 FROM subjects WHERE id = ?", subject)
    }


def list_shot_marks(db: Db, shots: Iterable[str]) -> list[str]:
    """Return the UUIDs and image digests of those of `shots` that are in the catalogue."""
    files = list_raw_files(db, shots)
    return sorted({mark for f in files for mark in (f.shot, compute_image_tombstone(f.sha256))})


def list_image_copies(db: Db, shots: Collection[str]) -> dict[str, str]:
    """Map each other shot that has an image file in common with `shots` to that file's SHA-256."""
    hashes = {file.sha256 for file in list_raw_files(db, shots)}
    query = (
        "SELECT shot, json_extract(value, '$.sha256') AS sha256 FROM details, json_each(images) "
        f"WHERE sha256 {ANY_OF} AND shot NOT {ANY_OF}"
    )
    return dict(db.execute(query, (to_json(hashes), to_json(list(shots))))) if hashes else {}


def list_visit_keys(db: Db, shots: Iterable[str]) -> list[VisitKey]:
    """Return the visits that `shots` belong to, sorted."""
    query = f"SELECT DISTINCT subject, week FROM shots WHERE uuid {ANY_OF} ORDER BY 1, 2"
    return db.execute(query, (to_json(list(shots)),)).fetchall()


def partition_shots(db: Db, subject: str, enrolments: set[str]) -> tuple[list[str], list[str]]:
    """Attribute the shots of an id that two people share.

    Returns:
        The shots that were saved under `enrolments` alone, and those that may be of either person.
    """
    known = set(identity.list_enrolments(db, subject))
    attributed, ambiguous = [], []
    query = f"SELECT uuid, enrolments FROM shots WHERE uuid {ANY_OF}"
    for uuid, stored in db.execute(query, (to_json(list_labelled_shots(db, [subject])),)):
        origin = set(stored.split()) & (known | enrolments)
        if origin and origin <= enrolments:
            attributed.append(uuid)
        elif not (origin and enrolments) or origin & enrolments:
            ambiguous.append(uuid)
    return attributed, ambiguous


def _add_withdrawal(
    db: Db, subject: str, at: str, identifiers: Iterable[str], marks: list[str]
) -> None:
    # The empty mark distinguishes a withdrawal without evidence from one of format 1.
    evidence = {subject: {at: ["", *identifiers, *marks]}}
    Tombstones(withdrawals={subject: at}, erased=marks, evidence=evidence).add_to_catalogue(db)


def _list_covariate_fields(db: Db, subject: str) -> dict[str, list[str]]:
    values = facts.get_current_values(db, "subject", subject)
    return {field: each for field, each in values.items() if field.startswith("covariate:")}


def _list_contacts(db: Db, ids: list[str]) -> list[str]:
    former = [contact for subject in ids for contact in identity.list_former_contacts(db, subject)]
    return former + [
        value
        for subject in ids
        for field, values in _list_covariate_fields(db, subject).items()
        for value in values
        if classify_contact(field.removeprefix("covariate:"), value)
    ]


def erase_subject_rows(db: Db, ids: list[str], at: str) -> None:
    """Erase everything under `ids`, and record their withdrawal at time `at`.

    A shot that another station files under another subject moves there, and is held.
    Call `apply_tombstones` afterwards, which deletes the shots and audit events.
    """
    hold_visits(db, list_lookalike_visits(db, ids))
    contested = list_contested_shots(db, ids)
    for uuid, label in contested.items():
        facts.write_fact(db, "shot", uuid, "label", label)
        facts.clear_fact(db, "shot", uuid, "settled")
    refresh_shots(db, contested)
    hold_shots(db, [*contested, *list_image_copies(db, list_labelled_shots(db, ids))])
    for subject in ids:
        marks = list_shot_marks(db, list_labelled_shots(db, [subject]))
        enrolments = identity.select_enrolments(
            db, subject, identity.list_current_names(db, subject)
        )
        _add_withdrawal(db, subject, at, [*enrolments, *list_undone_joins(db, subject)], marks)
    names = [name for _, name in identity.list_all_names(db, ids)]
    contacts = _list_contacts(db, ids)
    for rows in (
        "names WHERE key",
        "facts WHERE kind = 'subject' AND key",
        "facts WHERE kind = 'visit' AND substr(key, instr(key, ':') + 1)",
        "subjects WHERE id",
        "visits WHERE subject",
    ):
        db.execute(f"DELETE FROM {rows} {ANY_OF}", (to_json(ids),))
    redact_stored_text(db, (), names, contacts)
    _index_mentions(db, ids)
    invalidate_checks(db, ids)
    schedule_cleanup(db)


def erase_enrolments(
    db: Db, subject: str, enrolments: set[str], names: Collection[str], at: str
) -> None:
    """Erase one of two people who share the id `subject`. Call `apply_tombstones` afterwards.

    Shots that may be of either person are held. Covariates and contact details cannot be
    attributed, so all are cleared. So is a consent that was changed, since either person's change
    replaces the first consent of both if those were equal.
    """
    attributed, ambiguous = partition_shots(db, subject, enrolments)
    hold_visits(db, list_lookalike_visits(db, [resolve_subject_id(db, subject)]))
    hold_shots(db, [*ambiguous, *list_image_copies(db, attributed)])
    _add_withdrawal(db, subject, at, enrolments, list_shot_marks(db, attributed))
    contacts = _list_contacts(db, [subject])
    for field in _list_covariate_fields(db, subject):
        facts.clear_fact(db, "subject", subject, field)
    query = "SELECT 1 FROM facts WHERE kind = 'subject' AND key = ? AND field = 'consent'"
    if fetch_scalar(db, f"{query} AND value IS NULL", subject):
        facts.clear_fact(db, "subject", subject, "consent")
    remaining = [name for name in identity.get_name_history(db, subject) if name not in names]
    db.execute(
        "UPDATE names SET value = NULL WHERE kind = 'subject' AND key = ? "
        f"AND json_extract(value, iif(field = 'name_history', '$[0]', '$')) {ANY_OF}",
        (subject, to_json([*names, *contacts])),
    )
    if len(remaining) == 1 and not identity.list_current_names(db, subject):
        facts.write_fact(db, "subject", subject, "name", remaining[0])
    db.execute(f"DELETE FROM audit WHERE uuid {ANY_OF}", (to_json(enrolments),))
    redact_stored_text(db, (), names, contacts)
    _delete_shots(db, [])
    refresh_subjects(db, [subject])
    schedule_cleanup(db)


def erase_shots(db: Db, visit: VisitKey, shots: list[str]) -> None:
    """Erase `shots` of one visit, and the visit's own facts if it has no other shot."""
    subject, week = visit
    # A file that another shot also has stays importable, as that shot stays in the study.
    shared = set(map(compute_image_tombstone, list_image_copies(db, shots).values()))
    marks = [mark for mark in list_shot_marks(db, shots) if mark not in shared]
    Tombstones(erased=marks).add_to_catalogue(db)
    others = f"SELECT 1 FROM shots WHERE subject = ? AND uuid NOT {ANY_OF}"
    if not fetch_scalar(db, f"{others} AND status = 'accepted'", subject, to_json(shots)):
        hold_visits(db, list_lookalike_visits(db, [subject]))
    if not fetch_scalar(db, f"{others} AND week = ?", subject, to_json(shots), week):
        keys = [facts.build_visit_key(key, week) for key in list_subject_ids(db, subject)]
        query = f"UPDATE facts SET value = NULL WHERE kind = 'visit' AND key {ANY_OF}"
        db.execute(query, (to_json(keys),))
    apply_tombstones(db)
    refresh_visits(db, [visit])
    schedule_cleanup(db)


def _is_unused_placeholder(db: Db, subject: str) -> bool:
    """Return whether `subject` has no name, shot or joined id.

    `merge_histories` adds such an id for a relabelled shot, which may then prove to be erased.
    """
    query = (
        "SELECT 1 FROM shots WHERE subject = ?1 UNION ALL SELECT 1 FROM names WHERE key = ?1 "
        "UNION ALL SELECT 1 FROM subjects WHERE id != person AND ?1 IN (id, person)"
    )
    return not fetch_scalar(db, query, subject)


def _apply_withdrawal(db: Db, subject: str, withdrawn_id: str, at: str) -> list[str]:
    """Erase `subject` as far as the evidence of one withdrawal reaches. Return the ids erased."""
    query = "SELECT mark FROM withdrawal_evidence WHERE subject = ? AND at = ?"
    evidence = set(fetch_column(db, query, withdrawn_id, at)) or set(
        fetch_column(db, "SELECT mark FROM erased")  # a withdrawal of format 1
    )
    enrolments = set(identity.list_enrolments(db, subject))
    shots = list_labelled_shots(db, [subject])
    shared_marks = evidence.intersection(list_shot_marks(db, shots))
    withdrawn = enrolments & evidence
    if subject == withdrawn_id and not enrolments and _is_unused_placeholder(db, subject):
        erase_subject_rows(db, [subject], at)
        return [subject]
    if not (withdrawn or shared_marks):
        return []
    if not withdrawn:  # the shots' own enrolments stand in for those that the evidence lacks
        query = f"SELECT enrolments FROM shots WHERE uuid {ANY_OF}"
        origins = [set(text.split()) for text in fetch_column(db, query, to_json(shared_marks))]
        withdrawn = min(origins, key=len, default=set()) & enrolments
    history = identity.get_name_history(db, subject)
    names = identity.list_enrolled_names(history, withdrawn)
    has_other_person = any(
        name not in names and any(s and s.isdisjoint(withdrawn) for s in sets)
        for name, sets in history.items()
    )
    is_name_conflict = len(identity.list_current_names(db, subject)) > 1
    if is_name_conflict and enrolments - withdrawn and not (has_other_person and names):
        return []  # two people, and the record cannot tell which one withdrew
    if (has_other_person and names) or identity.has_dismissal(db, subject, at):
        erase_enrolments(db, subject, withdrawn, names, at)
        return []
    retire_undone_joins(db, subject, evidence)
    ids = list_subject_ids(db, resolve_subject_id(db, subject))
    erase_subject_rows(db, ids, at)
    return ids


def apply_tombstones(db: Db) -> list[str]:
    """Erase what the catalogue's tombstones cover, and quarantine subjects whose id alone matches.

    Returns:
        The ids of the subjects that this call erased, sorted.
    """
    if not fetch_scalar(db, "SELECT 1 FROM withdrawals UNION ALL SELECT 1 FROM erased"):
        return []
    matching_query = "SELECT id FROM subjects WHERE folded IN (SELECT folded FROM withdrawals)"
    erased_ids: list[str] = []
    for subject in fetch_column(db, matching_query):
        for withdrawn_id, at in identity.list_matching_withdrawals(db, subject):
            if subject not in erased_ids:
                erased_ids += _apply_withdrawal(db, subject, withdrawn_id, at)
    withdrawn_ids = fetch_column(db, identity.WITHDRAWN_IDS_QUERY)
    _delete_shots(db, withdrawn_ids)
    parameters = (to_json(withdrawn_ids),)
    db.execute(
        f"DELETE FROM audit WHERE subject {ANY_OF} AND action NOT {ANY_OF}",
        (*parameters, to_json(ERASURE_ACTIONS)),
    )
    db.execute("DELETE FROM audit WHERE shot NOT NULL AND shot NOT IN (SELECT uuid FROM shots)")
    db.execute(f"UPDATE audit SET other = NULL WHERE other {ANY_OF}", parameters)
    matching_ids = fetch_column(db, matching_query)
    in_use = set(map(fold_subject_id, matching_ids))
    redact_stored_text(
        db, [key for key in withdrawn_ids if fold_subject_id(key) not in in_use], (), ()
    )
    refresh_subjects(db, matching_ids)
    return sorted(erased_ids)


def _delete_shots(db: Db, withdrawn_ids: list[str]) -> None:
    """Delete erased shots. Each keeps the id in its label, which links it to exports."""
    shots = list_labelled_shots(db, withdrawn_ids)
    shots += fetch_column(db, "SELECT uuid FROM shots JOIN erased ON mark = uuid")
    visits = list_visit_keys(db, shots)
    deleted = db.execute(f"DELETE FROM shots WHERE uuid {ANY_OF}", (to_json(shots),)).rowcount
    orphaned = "kind = 'shot' AND key NOT IN (SELECT uuid FROM shots)"
    db.execute(f"DELETE FROM facts WHERE {orphaned} AND field != 'label'")
    db.execute(f"UPDATE facts SET value = json_set(value, '$[1]', 0) WHERE {orphaned}")
    if deleted:
        refresh_visits(db, visits)
        invalidate_checks(db, [subject for subject, _ in visits])
        schedule_cleanup(db)


def _index_mentions(db: Db, ids: list[str]) -> None:
    """Add `mentions` rows for checks that name one of `ids` in their message but not in `other`."""
    redact, _ = create_redactors(ids, ())
    messages = db.execute(
        "SELECT shot, json_extract(value, '$.message') FROM checks, json_each(results)"
    )
    rows = [(shot, ids[0]) for shot, message in messages if redact(message) != message]
    db.executemany("INSERT OR IGNORE INTO mentions (shot, other) VALUES (?, ?)", rows)
