"""Corrections of the subject, week and status that shots are recorded with.

Each correction is logged with its reason, and invalidates the checks that it affects. Those shots
are in `ShotRepository.list_stale_shots` until their checks are recomputed.
"""

from collections.abc import Iterable
from datetime import date
from typing import Any

from sessions.errors import NotFoundError, StudyError, SubjectWithdrawnError
from sessions.model import Scope, Shot, Status, Subject, Visit
from sessions.record import Record
from sessions.repositories.subjects import require_subject_id
from sessions.repositories.visits import write_visit_fact
from sessions.storage import facts
from sessions.storage.catalogue import Db, fetch_scalar
from sessions.storage.derived_tables import (
    VisitKey,
    hold_shots,
    invalidate_checks,
    list_subject_ids,
    read_subject_row,
    refresh_shots,
    refresh_subjects,
    refresh_visits,
    schedule_cleanup,
    schedule_cleanup_if_narrowed,
)
from sessions.storage.identity import list_enrolments
from sessions.validation import validate_subject_id, validate_week


def require_reason(reason: str) -> None:
    """Raise `StudyError` if `reason` is blank."""
    if not reason.strip():
        raise StudyError("The reason is empty. A correction needs one for the audit log.")


def require_visit(record: Record, subject: str, week: int) -> Visit:
    """Return the visit of `subject` in `week`, or raise `NotFoundError`."""
    visit = record.visits.get_visit(record.subjects.get_subject(subject).id, week)
    if visit is None:
        raise NotFoundError(f"Subject {subject} has no visit in week {week}. See: station visits")
    return visit


def select_visit_shots(record: Record, visit: Visit, prefixes: Iterable[str] | None) -> list[Shot]:
    """Return the shots of `visit`, of any status: all, or those with these UUIDs or prefixes."""
    shots = record.shots.list_shots(subject=visit.subject, week=visit.week, status=None)
    if prefixes is None:
        return shots
    prefixes = [prefixes] if isinstance(prefixes, str) else prefixes
    if not (selected := {record.shots.find_shot(prefix).uuid for prefix in prefixes}):
        raise StudyError("The list of shots is empty. Name a shot, or omit the list.")
    if foreign := selected - {shot.uuid for shot in shots}:
        raise NotFoundError(
            f"Shot {min(foreign)} is not of subject {visit.subject}, week {visit.week}."
        )
    return [shot for shot in shots if shot.uuid in selected]


def _move_shots(record: Record, db: Db, shots: list[Shot], target: VisitKey) -> None:
    for shot in shots:
        if not shot.imported:
            record.subjects.require_consent(target[0], Scope.CAPTURE)
        facts.write_fact(db, "shot", shot.uuid, "label", target)
        schedule_cleanup_if_narrowed(db, read_subject_row(db, shot.subject), target[0])
    refresh_shots(db, [shot.uuid for shot in shots])


def _get_capture_days(shots: Iterable[Shot]) -> set[date]:
    return {shot.taken_at.astimezone().date() for shot in shots if shot.taken_at}


def reinstate_superseded_shots(record: Record, visit: VisitKey, removed: Iterable[Shot]) -> None:
    """Accept again each take that a shot that has left `visit` had superseded."""
    remaining = record.shots.list_shots(subject=visit[0], week=visit[1], status=None)
    vacant = {shot.condition for shot in removed if shot.status is Status.ACCEPTED}
    vacant -= {shot.condition for shot in remaining if shot.status is Status.ACCEPTED}
    latest = {shot.condition: shot for shot in remaining if shot.status is Status.SUPERSEDED}
    for condition in vacant & latest.keys():
        _set_status(record, latest[condition], Status.ACCEPTED)


def _set_status(record: Record, shot: Shot, status: Status, **event_fields: str) -> None:
    """Set the status. A shot that returns to use is stale, unless it was imported unchecked."""
    with record.catalogue.write() as db:
        if status is Status.ACCEPTED and (shot.checks or not shot.imported):
            db.execute("UPDATE shots SET stale = 1 WHERE uuid = ?", (shot.uuid,))
        record.shots.set_status(shot.uuid, status, **event_fields)


def _read_visit_facts(db: Db, visit: VisitKey) -> dict[str, Any]:
    """Return the facts of a visit that describe the person in its shots, and so move with them."""
    values: dict[str, Any] = {}
    for subject in list_subject_ids(db, visit[0]):
        stored = facts.get_current_values(db, "visit", facts.build_visit_key(subject, visit[1]))
        values |= {field: value for field in stored for value in stored[field] if value}
    values.pop("absence", None)
    return values


def _require_target(db: Db, subject: str) -> str:
    try:
        return require_subject_id(db, subject)
    except SubjectWithdrawnError as error:
        raise SubjectWithdrawnError(
            f"{error} If these shots show them, delete the shots with: station erase"
        ) from None


def _move_session_days(record: Record, shots: list[Shot], old_week: int, new_week: int) -> None:
    days = _get_capture_days(shots)
    remaining_days = _get_capture_days(record.shots.list_shots(week=old_week, status=None))
    record.visits.add_session_days(old_week, days - remaining_days, remove=True)
    plausible_days = [day for day in days if not record.visits.find_date_conflict(day, new_week)]
    record.visits.add_session_days(new_week, plausible_days)


def relabel_visit(
    record: Record,
    subject: str,
    week: int,
    *,
    to: str | None = None,
    to_week: int | None = None,
    shots: Iterable[str] | None = None,
    operator: str = "",
    reason: str,
) -> Visit:
    """Move a visit, or some of its `shots`, to another subject or week. Return the target visit."""
    require_reason(reason)
    with record.transaction(), record.catalogue.write() as db:
        visit = require_visit(record, subject, week)
        source = (visit.subject, visit.week)
        target = (
            _require_target(db, subject if to is None else to),
            validate_week(week if to_week is None else to_week),
        )
        if target == source:
            raise StudyError(f"That visit is subject {source[0]}, week {week} already.")
        moving = select_visit_shots(record, visit, shots)
        _move_shots(record, db, moving, target)
        reinstate_superseded_shots(record, source, moving)
        if target[1] != week:
            _move_session_days(record, moving, week, target[1])
        target_values = _read_visit_facts(db, target)
        for field, value in _read_visit_facts(db, source).items():
            # If both ids have arrived, the other person is still waiting.
            if field == "arrived" and field in target_values:
                continue
            if len(moving) == visit.shots:
                write_visit_fact(db, source, field, None)
            elif field == "note" or field.startswith("answer:"):
                continue  # after a partial move, they may describe either person
            if field == "note" and target_values.get(field, value) != value:
                value = f"{target_values[field]}\n{value}"
            write_visit_fact(db, target, field, value)
        refresh_visits(db, [source, target])
        invalidate_checks(db, [source[0], target[0]])
        record.audit_log.log_event(
            "relabel",
            operator=operator,
            subject=target[0],
            other=None if source[0] == target[0] else source[0],
            week=target[1],
            detail=f"{len(moving)} shots" + f", from week {week}" * (week != target[1]),
            reason=reason,
        )
        return require_visit(record, *target)


def swap_visits(
    record: Record, first: str, second: str, week: int, *, operator: str = "", reason: str
) -> tuple[Visit, Visit]:
    """Exchange the shots of two subjects who used each other's ids in one week."""
    require_reason(reason)
    with record.transaction(), record.catalogue.write() as db:
        first, second = (require_visit(record, each, week).subject for each in (first, second))
        if first == second:
            raise StudyError(f"Both ids are subject {first}. Name two subjects.")
        shots_by_subject = {
            s: record.shots.list_shots(subject=s, week=week, status=None) for s in (first, second)
        }
        values = {key: _read_visit_facts(db, (key, week)) for key in shots_by_subject}
        for source, target in ((first, second), (second, first)):
            for field in values[source] | values[target]:
                if field == "note" or field.startswith("answer:"):
                    write_visit_fact(db, (target, week), field, values[source].get(field))
            _move_shots(record, db, shots_by_subject[source], (target, week))
            record.audit_log.log_event(
                "swap",
                operator=operator,
                subject=target,
                other=source,
                week=week,
                detail=f"{len(shots_by_subject[source])} shots",
                reason=reason,
            )
        refresh_visits(db, [(key, week) for key in shots_by_subject])
        invalidate_checks(db, shots_by_subject)
        return require_visit(record, first, week), require_visit(record, second, week)


def join_subjects(
    record: Record, keep: str, other: str, *, operator: str = "", reason: str
) -> Subject:
    """Make `other` an alias of `keep`, with the narrower of the two consents."""
    require_reason(reason)
    with record.transaction(), record.catalogue.write() as db:
        keep, other = require_subject_id(db, keep), require_subject_id(db, other)
        if keep == other:
            raise StudyError(f"Both ids are subject {keep} already.")
        facts.write_fact(db, "subject", other, "joined", keep)
        refresh_subjects(db, [other])
        record.audit_log.log_event(
            "join", operator=operator, subject=keep, other=other, reason=reason
        )
        return record.subjects.get_subject(keep)


def separate_subject(record: Record, alias: str, *, operator: str = "", reason: str) -> Subject:
    """Undo a join: `alias` gets back its earlier shots, and each id its own name and consent.

    A shot that was saved during the join may show either person, so its visit is disputed.
    """
    require_reason(reason)
    alias = validate_subject_id(alias)
    with record.transaction(), record.catalogue.write() as db:
        canonical_id = require_subject_id(db, alias)
        if not any(facts.get_current_values(db, "subject", alias).get("joined", ())):
            raise StudyError(f"Subject {alias} was not joined into another id.")
        facts.write_fact(db, "subject", alias, "joined", None)
        if alias in facts.get_current_values(db, "subject", canonical_id).get("joined", ()):
            facts.write_fact(db, "subject", canonical_id, "joined", None)
        refresh_subjects(db, [alias, canonical_id])
        schedule_cleanup(db)  # a backup that kept the join would erase both on a withdrawal
        for key in (alias, canonical_id):
            if len(list_subject_ids(db, key)) == 1:
                facts.clear_fact(db, "subject", key, "consent_override")
        query = "SELECT uuid, enrolments FROM shots WHERE subject = ?"
        enrolments = [set(list_enrolments(db, key)) for key in (alias, canonical_id)]
        for uuid, stored in db.execute(query, (canonical_id,)).fetchall():
            if alias != canonical_id and all(each & set(stored.split()) for each in enrolments):
                hold_shots(db, [uuid])
        record.audit_log.log_event(
            "separate", operator=operator, subject=alias, other=canonical_id, reason=reason
        )
        return record.subjects.get_subject(alias)


def exclude_shot(record: Record, shot: str, *, operator: str = "", reason: str) -> Shot:
    """Keep a shot out of the gallery, experiments and exports. Its files stay."""
    return _override_status(record, shot, Status.EXCLUDED, "exclude", operator, reason)


def include_shot(record: Record, shot: str, *, operator: str = "", reason: str) -> Shot:
    """Accept a shot that was excluded, refused or superseded, in place of any accepted take."""
    return _override_status(record, shot, Status.ACCEPTED, "include", operator, reason)


def _override_status(
    record: Record, uuid: str, status: Status, action: str, operator: str, reason: str
) -> Shot:
    require_reason(reason)
    with record.catalogue.write() as db:
        before = record.shots.get_shot(uuid)
        is_override = status is Status.ACCEPTED and before.status is Status.REFUSED
        _set_status(
            record, before, status, override=reason if is_override else "", operator=operator
        )
        record.shots.log_shot_event(action, before, operator, reason)
        invalidate_checks(db, [before.subject])
        return record.shots.get_shot(uuid)


def resolve_dispute(
    record: Record, subject: str, week: int, *, operator: str = "", reason: str
) -> Visit:
    """Confirm that a visit's shots show this subject, which admits them to the gallery.

    It covers the existing shots only, so an alarm on a later one disputes the visit again. It also
    clears the visit's misdated flag.
    """
    require_reason(reason)
    with record.catalogue.write() as db:
        canonical_id = require_visit(record, subject, week).subject
        if fetch_scalar(db, "SELECT doubtful FROM subjects WHERE id = ?", canonical_id):
            raise StudyError(
                f"The stations give different names for subject {canonical_id}. "
                "Set the correct name first, with: station subject edit"
            )
        uuids = [
            shot.uuid
            for shot in record.shots.list_shots(subject=canonical_id, week=week, status=None)
        ]
        for uuid in uuids:
            facts.write_fact(db, "shot", uuid, "settled", canonical_id)
            if len(facts.get_current_values(db, "shot", uuid)["label"]) > 1:
                facts.write_fact(db, "shot", uuid, "label", (canonical_id, week))
        write_visit_fact(db, (canonical_id, week), "misdated", None)
        refresh_shots(db, uuids)
        invalidate_checks(db, [canonical_id])
        record.audit_log.log_event(
            "settle", operator=operator, subject=canonical_id, week=week, reason=reason
        )
        return require_visit(record, canonical_id, week)


def add_note(
    record: Record,
    text: str,
    *,
    subject: str | None = None,
    week: int | None = None,
    operator: str = "",
) -> None:
    """Add a note on the study, a session, a subject or a visit to the audit log."""
    if not text.strip():
        raise StudyError("The note is empty.")
    with record.catalogue.write() as db:
        canonical_id = None if subject is None else require_subject_id(db, subject)
        week = None if week is None else validate_week(week)
        record.audit_log.log_event(
            "note", operator=operator, subject=canonical_id, week=week, reason=text
        )
