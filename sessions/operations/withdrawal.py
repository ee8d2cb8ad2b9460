"""Erases a subject from a study and its backups, on withdrawal or expiry.

Each operation has a preview that makes the same selection. None raises once it has committed.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from sessions.errors import (
    AmbiguousSubjectError,
    StudyError,
    SubjectWithdrawnError,
)
from sessions.model import Export, Subject
from sessions.operations.corrections import require_reason
from sessions.record import Record
from sessions.repositories.subjects import require_subject_id
from sessions.storage import erasure, facts, identity
from sessions.storage.backups import list_known_backups
from sessions.storage.catalogue import ANY_OF, Db, fetch_column, format_timestamp, to_json
from sessions.storage.cleanup import run_cleanup
from sessions.storage.consent import list_effective_consents
from sessions.storage.derived_tables import (
    VisitKey,
    list_lookalike_visits,
    list_subject_ids,
    refresh_subjects,
)
from sessions.storage.strays import list_stray_files
from sessions.text import fold_text, format_truncated_list
from sessions.validation import fold_subject_id, validate_name, validate_subject_id


@dataclass(frozen=True)
class ErasedSubject:
    """One id in an erasure, with its number of visits. Only a preview has `names`."""

    id: str
    names: tuple[str, ...] = field(repr=False)
    visits: int


@dataclass(frozen=True)
class Withdrawal:
    """What an erasure removes, and what it leaves for the operator to do.

    Attributes:
        subjects: The ids that are erased. Empty for a visit or stray files.
        shots: The number of shots that are erased.
        exports: The exports that contain the erased data, and must be recalled.
        lookalikes: Visits (subject, week) that may show an erased subject. They stay disputed.
        backups_purged: The backups from which the data is gone.
        backups_waiting: Other backups, with the reason. Each is purged once it is reachable.
        strays: Files in raw/ that belong to no shot, and so may show anyone.
        people: The subjects whose data is erased.
        disputed: Erased visits (subject, week) that were disputed, and may show someone else.
        description: What is erased, in words. Empty if there is nothing to erase.
        is_partial: Whether the id stays in use by a second person who shared it.
        unfinished: Why files of the erased data remain, or empty.
    """

    subjects: tuple[str, ...] = ()
    shots: int = 0
    exports: tuple[Export, ...] = ()
    lookalikes: tuple[VisitKey, ...] = ()
    backups_purged: tuple[Path, ...] = ()
    backups_waiting: tuple[tuple[Path, str], ...] = ()
    strays: tuple[str, ...] = ()
    people: tuple[ErasedSubject, ...] = ()
    disputed: tuple[VisitKey, ...] = ()
    description: str = ""
    is_partial: bool = False
    unfinished: str = ""


def format_recall_lines(exports: Iterable[Export]) -> list[str]:
    """Return one instruction for each export to recall."""
    lines = []
    for export in exports:
        made_at = f"{export.at.astimezone():%Y-%m-%d %H:%M}"
        line = f"RECALL the {export.format} export of {made_at}: {export.path}"
        if export.known_ids:
            known_as = format_truncated_list(export.known_ids)
            line += f"; {export.recipient or 'its recipient'} knows them as {known_as}"
        elif export.recipient:
            line += f"; sent to {export.recipient}"
        lines.append(line)
    return lines


def format_unpurged_lines(backups: Iterable[tuple[Path, str]]) -> list[str]:
    """Return one warning for each (path, reason) of a backup that is not purged."""
    return [
        f"NOT YET PURGED: the backup {path}. {reason} Then back up." for path, reason in backups
    ]


def format_quarantine_lines(subjects: Iterable[str]) -> list[str]:
    """Return one instruction for each quarantined id."""
    return [
        f"Subject {subject} is QUARANTINED: someone with this id has withdrawn, and nothing shows "
        "whether it is the same person. Decide with `quarantine --confirm` or `--dismiss`."
        for subject in subjects
    ]


def format_stray_lines(strays: Sequence[str]) -> list[str]:
    """Return a warning about stray files, or no line if there are none."""
    line = (
        f"{len(strays):,} stray files belong to no shot, so no withdrawal reaches them: "
        f"{format_truncated_list(strays, 3)}. Look at them, then delete them with `erase --strays`."
    )
    return [line] if strays else []


def format_erasure_preview(plan: Withdrawal, *, show_names: bool = True) -> list[str]:
    """Return the text with which the operator confirms an erasure."""
    return [
        f"This permanently erases {plan.description}.",
        *(
            f"  {person.id}  {(show_names and ' | '.join(person.names)) or '-'}  "
            f"{person.visits:,} visit{'s' * (person.visits != 1)}"
            for person in plan.people
        ),
        *(
            f"Subject {subject}, week {week} is disputed. Relabel it first if it is not theirs."
            for subject, week in plan.disputed
        ),
        *(
            f"Subject {subject}, week {week} may show them. It stays disputed until you decide."
            for subject, week in plan.lookalikes
        ),
        *format_stray_lines(plan.strays),
    ]


def format_withdrawal_report(result: Withdrawal) -> list[str]:
    """Return what was erased, and what is left for the operator to do."""
    if not result.description:
        return ["Nobody is past their retention date."]
    lines = [f"Erased {result.description}."]
    if result.is_partial:
        lines.append(
            "The other person keeps the id. Its covariates and contact details could be of either, "
            "and were cleared: enter them again. Check the consent, which may need recording again."
        )
    if result.unfinished:
        lines.append(
            f"NOT FINISHED: {result.unfinished} It is retried when the study is next opened."
        )
    return [
        *lines,
        *(f"Purged the backup {path}." for path in result.backups_purged),
        *format_unpurged_lines(result.backups_waiting),
        *format_recall_lines(result.exports),
        *(
            f"LOOK AT subject {subject}, week {week}: it may show them, and stays disputed until "
            "you `erase`, `relabel` or `settle` it."
            for subject, week in result.lookalikes
        ),
        *format_stray_lines(result.strays),
    ]


@dataclass(frozen=True)
class _Selection:
    """The subjects of a withdrawal. `enrolments` selects one of two people who share one id."""

    ids: list[str]
    enrolments: set[str] | None = None
    names: frozenset[str] = frozenset()


def _select_subject(db: Db, subject: str, names: str | Iterable[str]) -> _Selection:
    subject = validate_subject_id(subject)
    try:
        ids = list_subject_ids(db, require_subject_id(db, subject))
    except SubjectWithdrawnError:
        query = f"{identity.WITHDRAWN_IDS_QUERY} AND folded = ?"
        return _Selection(fetch_column(db, query, fold_subject_id(subject)))
    names_by_id = {key: identity.list_current_names(db, key) for key in ids}
    known = sorted({name for each in names_by_id.values() for name in each if name})
    chosen: set[str] = set()
    for name in map(validate_name, [names] if isinstance(names, str) else names):
        similar = [each for each in known if fold_text(each) == fold_text(name)]
        if not similar:
            raise AmbiguousSubjectError(
                f"Subject {subject} does not have that name. See: station subject show", known
            )
        chosen.update([name] if name in similar else similar)
    conflicted = [key for key in ids if len(names_by_id[key]) > 1]
    others = {name for key in conflicted for name in names_by_id[key] if name} - chosen
    if conflicted and not chosen:
        raise AmbiguousSubjectError(
            f"Subject {subject} has several names, and may be two people. Nothing was erased. Say "
            "who withdraws with --name, repeated if they are one person. See: station subject show",
            known,
        )
    if not others or all(len(identity.list_enrolments(db, key)) == 1 for key in conflicted):
        return _Selection(ids)
    if len(ids) > 1:
        raise StudyError(
            f"Subject {subject} may be two people, and has joined ids. First run: station separate"
        )
    history = identity.get_name_history(db, ids[0])
    own, foreign = (identity.get_name_enrolments(history, group) for group in (chosen, others))
    former = identity.list_enrolled_names(history, own - foreign)
    return _Selection(ids, own - foreign, frozenset((chosen | former) - others))


def describe_shots(record: Record, db: Db, shots: list[str], ids: Sequence[str]) -> Withdrawal:
    """Return the part of a preview that follows from the erased `shots` and subject `ids`."""
    query = f"SELECT uuid FROM shots WHERE uuid {ANY_OF}"
    visits = erasure.list_visit_keys(db, shots)
    disputed = {(visit.subject, visit.week) for visit in record.visits.list_visits(disputed=True)}
    return Withdrawal(
        shots=len(fetch_column(db, query, to_json(shots))),
        exports=tuple(record.exports.list_exports(containing=shots, subjects=ids)),
        strays=tuple(list_stray_files(db, record.path)),
        disputed=tuple(visit for visit in visits if visit in disputed),
    )


def _preview_selection(record: Record, db: Db, selection: _Selection) -> Withdrawal:
    ids, is_partial = selection.ids, selection.enrolments is not None
    contested = {} if is_partial else erasure.list_contested_shots(db, ids)
    shots = [uuid for uuid in erasure.list_labelled_shots(db, ids) if uuid not in contested]
    ambiguous: list[str] = []
    if selection.enrolments is not None:
        shots, ambiguous = erasure.partition_shots(db, ids[0], selection.enrolments)
    plan = describe_shots(record, db, shots, ids)
    lookalikes = {
        *list_lookalike_visits(db, ids),
        *contested.values(),
        *erasure.list_visit_keys(db, [*ambiguous, *erasure.list_image_copies(db, shots)]),
    }
    people = []
    for key in ids:
        names = [name for name in identity.list_current_names(db, key) if name]
        visits = erasure.list_visit_keys(db, set(shots) & {*erasure.list_labelled_shots(db, [key])})
        shown = tuple(name for name in names if not is_partial or name in selection.names)
        people.append(ErasedSubject(key, shown, len(visits)))
    who = "one of the two people with the id" if is_partial else "subject"
    return replace(
        plan,
        subjects=tuple(ids),
        lookalikes=tuple(sorted(lookalikes)),
        people=tuple(people),
        disputed=() if is_partial else plan.disputed,
        description=f"{who} {', '.join(ids)} and {plan.shots:,} shots" if ids else "",
        is_partial=is_partial,
    )


def preview_withdrawal(record: Record, *subjects: str, names: Iterable[str] = ()) -> Withdrawal:
    """Return what `withdraw_subject` would erase for each of `subjects`, without any change."""
    with record.catalogue.read() as db:
        selections = [_select_subject(db, subject, names) for subject in subjects]
        if len(selections) != 1:
            selections = [_Selection(sorted({key for each in selections for key in each.ids}))]
        return _preview_selection(record, db, selections[0])


def withdraw_subject(
    record: Record, subject: str, *, names: Iterable[str] = (), operator: str = "", reason: str = ""
) -> Withdrawal:
    """Erase a subject permanently. A repeated call lists the exports and retries the backups.

    Raises:
        AmbiguousSubjectError: The id has several names, and `names` does not say whose it is.
    """
    with record.catalogue.write() as db:
        selection = _select_subject(db, subject, names)
        plan = _erase_selection(record, db, selection, "withdraw", operator, reason)
    return finish_erasure(record, plan)


def _erase_selection(
    record: Record, db: Db, selection: _Selection, action: str, operator: str, reason: str
) -> Withdrawal:
    plan, at = _preview_selection(record, db, selection), format_timestamp()
    if ids := sorted(set(selection.ids) - record.subjects.list_withdrawn_ids()):
        for subject in ids:
            record.audit_log.log_event(action, operator=operator, subject=subject, reason=reason)
        if selection.enrolments is None:
            erasure.erase_subject_rows(db, ids, at)
        else:
            erasure.erase_enrolments(db, ids[0], selection.enrolments, selection.names, at)
        # The operator has chosen, so a subject who remains under a matching id is someone else.
        query = f"SELECT id FROM subjects WHERE folded {ANY_OF}"
        for subject in fetch_column(db, query, to_json(list(map(fold_subject_id, ids)))):
            identity.write_dismissal(db, subject, at)
        erasure.apply_tombstones(db)
    return plan


def finish_erasure(record: Record, plan: Withdrawal) -> Withdrawal:
    """Run the cleanup of a committed erasure, and return `plan` with its outcome."""
    try:
        cleanup = run_cleanup(record.catalogue)
    except (KeyboardInterrupt, SystemExit) as interruption:
        interruption.add_note(f"Erased {plan.description}. The files follow at the next opening.")
        raise
    backups = list_known_backups(record.catalogue)
    return replace(
        plan,
        backups_purged=tuple(backup.path for backup in backups if backup.purged),
        backups_waiting=tuple(cleanup.backups.items()),
        strays=plan.strays if cleanup.error else cleanup.strays,
        people=tuple(replace(person, names=()) for person in plan.people),
        unfinished=cleanup.error,
    )


def list_expired_subjects(record: Record) -> list[Subject]:
    """Return the subjects past their retention date. In a conflict, every date must have passed."""
    with record.catalogue.read() as db:
        return [
            subject
            for subject in record.subjects.list_subjects()
            if subject.consent.expired
            and all(
                consent.expired
                for consent in list_effective_consents(
                    [
                        facts.get_current_values(db, "subject", k)
                        for k in (subject.id, *subject.aliases)
                    ]
                )
            )
        ]


def _select_expired(record: Record) -> _Selection:
    subjects = list_expired_subjects(record)
    return _Selection(sorted(key for each in subjects for key in (each.id, *each.aliases)))


def preview_expiry(record: Record) -> Withdrawal:
    """Return what `erase_expired_subjects` would erase, without changing anything."""
    with record.catalogue.read() as db:
        selection = _select_expired(record)
        return _preview_selection(record, db, selection) if selection.ids else Withdrawal()


def erase_expired_subjects(record: Record, *, operator: str = "") -> Withdrawal:
    """Erase every subject who is past their retention date."""
    with record.catalogue.write() as db:
        if not (selection := _select_expired(record)).ids:
            return Withdrawal()
        reason = "The retention date has passed."
        plan = _erase_selection(record, db, selection, "expire", operator, reason)
    return finish_erasure(record, plan)


def _require_quarantined(record: Record, subject: str) -> Subject:
    found = record.subjects.get_subject(subject)
    if not found.quarantined:
        raise StudyError(f"Subject {found.id} is not quarantined. See: station flags")
    return found


def confirm_withdrawal(
    record: Record, subject: str, *, names: Iterable[str] = (), operator: str = "", reason: str = ""
) -> Withdrawal:
    """Erase a quarantined subject, who is the person that withdrew elsewhere."""
    _require_quarantined(record, subject)
    return withdraw_subject(record, subject, names=names, operator=operator, reason=reason)


def dismiss_withdrawal(record: Record, subject: str, *, operator: str = "", reason: str) -> Subject:
    """Release a quarantined subject, who is not the person that withdrew under the same id."""
    require_reason(reason)
    with record.transaction(), record.catalogue.write() as db:
        found = _require_quarantined(record, subject)
        for key in (found.id, *found.aliases):
            for _, at in identity.list_matching_withdrawals(db, key):
                identity.write_dismissal(db, key, at)
        refresh_subjects(db, [found.id])
        record.audit_log.log_event("dismiss", operator=operator, subject=found.id, reason=reason)
        return record.subjects.get_subject(found.id)
