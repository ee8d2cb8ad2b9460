"""Importing a roster into a record, and tabulating attendance."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

from sessions.formats.roster import (
    ColumnReading,
    Roster,
    RosterRow,
    read_roster,
)
from sessions.formats.tables import AmbiguousSheetError, RowErrorCollector, describe_skipped_rows
from sessions.model import Consent, Progress, Subject
from sessions.operations.subject_lookup import SubjectLookup
from sessions.parallel import iter_with_progress
from sessions.record import Record
from sessions.storage.redaction import GeneratedText
from sessions.text import format_truncated_list
from sessions.validation import fold_subject_id, parse_scopes


@dataclass(frozen=True)
class RosterOptions:
    """How a roster is read and applied. `Study.import_roster` documents each attribute."""

    scopes: str | Iterable[str] | None = None
    consent_form: str = ""
    consent_date: date | None = None
    retain_until: date | None = None
    rename: bool = False
    widen_consent: bool = False
    columns: Mapping[str, str] | None = None
    day_first: bool | None = None
    encoding: str | None = None
    sheet: str | None = None


@dataclass(frozen=True)
class RosterResult:
    """The outcome of a roster import.

    Attributes:
        added: Number of new subjects.
        updated: Number of known subjects that changed.
        unchanged: Number of known subjects that did not.
        withdrawn: Ids that were skipped because the study has erased them.
        consent_kept: Ids for which the file states wider consent, or an earlier form, than the
            study kept.
        without_consent: Ids that are left with no scope.
        guessed_encoding: The detected code page, if the file is not Unicode.
        encoding_sample: The first non-ASCII text as it was decoded with that code page.
        marked_withdrawn: Ids that the file marks as withdrawn. They lose every scope.
        columns: The field that each column was read as, by heading.
        hidden_columns: Headings of the columns that the workbook hides.
        skipped_rows: "hidden", "header" or "total" for each row that was not read, by row number.
    """

    added: int
    updated: int
    unchanged: int
    withdrawn: tuple[str, ...]
    consent_kept: tuple[str, ...]
    without_consent: tuple[str, ...]
    guessed_encoding: str | None
    encoding_sample: str
    marked_withdrawn: tuple[str, ...]
    columns: Mapping[str, str]
    hidden_columns: tuple[str, ...]
    skipped_rows: Mapping[int, str]

    def list_notices(self) -> list[str]:
        """Return what the operator should know besides the counts."""
        notices = describe_skipped_rows(self.skipped_rows)
        if self.guessed_encoding:
            notices.append(
                f"The file is not Unicode, and was read as {self.guessed_encoding}, which gives "
                f'"{self.encoding_sample}". If that is wrong, import it again with --rename and '
                "--encoding: cp1252 (Western European), cp1250 (Central European), cp1253 "
                "(Greek) or mac-roman, for example."
            )
        templates = (
            (self.hidden_columns, "These hidden columns were read too: {}."),
            (self.withdrawn, "Left out, having withdrawn: {}. Delete them from the file."),
            (
                self.marked_withdrawn,
                "The file marks {} as withdrawn, so they have no scope. "
                "To erase their data, use `station withdraw`.",
            ),
            (
                self.consent_kept,
                "Kept the consent on record for {}: the file states wider consent, or an earlier "
                "form. To apply it anyway, import again with --widen-consent.",
            ),
            (
                self.without_consent,
                "No consent is on record for {}, so they cannot be captured yet. "
                "Once they have signed, fill in a scopes column or give --scopes.",
            ),
        )
        return notices + [text.format(format_truncated_list(ids)) for ids, text in templates if ids]


@dataclass(frozen=True)
class RosterPreview:
    """What importing a roster would do.

    Attributes:
        columns: How each column is read.
        subjects: The subjects of the valid rows, as they would be stored.
        errors: Everything that would stop the import.
        result: The result for the valid rows.
        sheet_names: The visible sheets of a workbook.
    """

    columns: tuple[ColumnReading, ...]
    subjects: tuple[Subject, ...]
    errors: tuple[str, ...]
    result: RosterResult
    sheet_names: tuple[str, ...] = ()


def preview_roster(record: Record, path: Path, options: RosterOptions) -> RosterPreview:
    """Return what `import_roster` would do, without changing `record`.

    Raises:
        StudyError: The file cannot be read as a table.
    """
    errors = RowErrorCollector(path)
    try:
        roster = _read_roster(path, options, errors)
    except AmbiguousSheetError as error:
        preview = preview_roster(record, path, replace(options, sheet=error.sheet_names[0]))
        return replace(preview, errors=(str(error), *preview.errors))
    plan = _RosterPlan(SubjectLookup(record), roster, options, errors)
    return RosterPreview(
        roster.columns,
        tuple(plan.subjects.values()),
        tuple(errors.list_messages()),
        plan.get_result(),
        roster.table.sheet_names,
    )


def import_roster(
    record: Record,
    path: Path,
    options: RosterOptions,
    *,
    operator: str = "",
    progress: Progress | None = None,
) -> RosterResult:
    """Add new subjects and update known ones in one transaction.

    A roster narrows recorded consent, but widens it only with `options.widen_consent`, so that
    importing an old file cannot undo a revocation.

    Raises:
        StudyError: The file cannot be read, or a column or row is invalid. Nothing is changed.
    """
    errors = RowErrorCollector(path)
    roster = _read_roster(path, options, errors)
    with record.transaction():
        plan = _RosterPlan(SubjectLookup(record), roster, options, errors)
        errors.raise_if_any()
        for subject in iter_with_progress(plan.subjects.values(), progress):
            with errors.catch_row_errors(plan.row_numbers[subject.id]):
                _store_subject(record, subject, plan.stored.get(subject.id), operator)
                if subject.id in plan.first_refusals:
                    record.audit_log.log_event(
                        "consent", operator=operator, subject=subject.id, detail="no scope"
                    )
        errors.raise_if_any()
    return plan.get_result()


def get_attendance(record: Record) -> tuple[list[str], list[list[object]]]:
    """Return a header, and for each subject the number of conditions accepted in each week."""
    condition_counts = {
        (visit.subject, visit.week): len(visit.conditions) for visit in record.visits.list_visits()
    }
    session_weeks = {session.week for session in record.visits.list_sessions()}
    weeks = sorted({week for _, week in condition_counts} | session_weeks)
    rows: list[list[object]] = []
    for subject in record.subjects.list_subjects():
        counts = [condition_counts.get((subject.id, week), 0) for week in weeks]
        rows.append([subject.id, *counts, sum(map(bool, counts))])
    return ["id", *(f"week_{week}" for week in weeks), "weeks_attended"], rows


def _read_roster(path: Path, options: RosterOptions, errors: RowErrorCollector) -> Roster:
    return read_roster(
        path,
        errors,
        columns=options.columns,
        day_first=options.day_first,
        encoding=options.encoding,
        sheet=options.sheet,
    )


def _store_subject(record: Record, subject: Subject, stored: Subject | None, operator: str) -> None:
    if stored is None:
        record.subjects.add_subject(subject, operator=operator)
    elif subject != stored:
        attributes = {**subject.covariates, **subject.contacts}
        stored_attributes = {**stored.covariates, **stored.contacts}
        record.subjects.update_subject(
            subject.id,
            name=subject.name if subject.name != stored.name else None,
            covariates={k: v for k, v in attributes.items() if stored_attributes.get(k) != v},
            slot=subject.slot if subject.slot != stored.slot else None,
            consent=subject.consent,
            operator=operator,
            reason=GeneratedText("roster import"),
        )


class _RosterPlan:
    """The state of each listed subject after the import. Invalid rows are added to `errors`."""

    def __init__(
        self,
        index: SubjectLookup,
        roster: Roster,
        options: RosterOptions,
        errors: RowErrorCollector,
    ) -> None:
        self._index = index
        self._roster = roster
        self._options = options
        self._default_consent = Consent(
            parse_scopes(options.scopes or ()),
            options.consent_form,
            options.consent_date,
            options.retain_until,
        )
        self._has_names = any(row.subject.name for row in roster.rows)
        self._by_unpadded_id = {
            (fold_subject_id(key).lstrip("0"), name): subject
            for subject in index.subjects
            for key in (subject.id, *subject.aliases)
            for name in (subject.name, "")
        }
        self._skipped_ids: list[str] = []
        self._kept_ids: dict[str, None] = {}
        self._marked_withdrawn_ids: list[str] = []
        self.stored = {subject.id: subject for subject in index.subjects}
        self.subjects: dict[str, Subject] = {}
        self.row_numbers: dict[str, int] = {}
        self.first_refusals: set[str] = set()
        for row in roster.rows:
            with errors.catch_row_errors(row.number):
                self._add_row(row)
        for row in roster.hidden_rows:
            with errors.catch_row_errors(row.number):
                self._check_hidden_row(row)

    def get_result(self) -> RosterResult:
        table, columns = self._roster.table, self._roster.columns
        added = sum(key not in self.stored for key in self.subjects)
        updated = sum(self.stored.get(key, new) != new for key, new in self.subjects.items())
        without_scopes = [key for key, new in self.subjects.items() if not new.consent.scopes]
        marked_withdrawn = set(self._marked_withdrawn_ids)
        return RosterResult(
            added=added,
            updated=updated,
            unchanged=len(self._roster.rows) - added - updated - len(self._skipped_ids),
            withdrawn=tuple(self._skipped_ids),
            consent_kept=tuple(self._kept_ids),
            without_consent=tuple(key for key in without_scopes if key not in marked_withdrawn),
            guessed_encoding=table.encoding_guess.name if table.encoding_guess else None,
            encoding_sample=table.encoding_guess.sample if table.encoding_guess else "",
            marked_withdrawn=tuple(self._marked_withdrawn_ids),
            columns={column.heading: column.field for column in columns},
            hidden_columns=tuple(column.heading for column in columns if column.is_hidden),
            skipped_rows=table.skipped_rows,
        )

    def _add_row(self, row: RosterRow) -> None:
        if self._index.is_withdrawn(row.subject.id):
            self._skipped_ids.append(row.subject.id)
            return
        stored = self._index.find_subject(row.subject.id)
        subject = self._update_subject(row, stored) if stored else self._create_subject(row)
        signed_on, retain_until = subject.consent.signed_on, subject.consent.retain_until
        if signed_on and retain_until and retain_until < signed_on:
            raise ValueError(f"retain_until ({retain_until}) is before consent_date ({signed_on})")
        if row.stated.is_withdrawn:
            self._marked_withdrawn_ids.append(subject.id)
        is_first_answer = stored is None or not self._index.has_consent_decision(stored)
        if is_first_answer and row.stated.decided_scopes and not subject.consent.scopes:
            self.first_refusals.add(subject.id)  # unlike silence, this binds later imports
        self.subjects[subject.id] = subject
        self.row_numbers[subject.id] = row.number

    def _create_subject(self, row: RosterRow) -> Subject:
        subject = row.subject
        if row.stated.is_withdrawn:
            return Subject(subject.id)  # the refusal is recorded, and no personal data
        key = fold_subject_id(subject.id).lstrip("0"), subject.name
        if (subject.name or not self._has_names) and (other := self._by_unpadded_id.get(key)):
            raise ValueError(
                f"{subject.id} seems to be subject {other.id}. "
                "Did a spreadsheet drop leading zeros? Put them back"
            )
        if not subject.name and self._has_names:
            raise ValueError(f"{subject.id} has no name. Fill it in, or remove the row")
        return replace(subject, consent=_merge_consent(row, self._default_consent, Consent()))

    def _update_subject(self, row: RosterRow, stored: Subject) -> Subject:
        listed, is_repeated = row.subject, stored.id in self.subjects  # under a former id
        current = self.subjects.get(stored.id, stored)
        if row.stated.is_withdrawn:
            return replace(current, consent=replace(current.consent, scopes=frozenset()))
        consent = _merge_consent(row, self._default_consent, current.consent)
        is_decided = self._index.has_consent_decision(stored)
        if is_repeated or (is_decided and not self._options.widen_consent):
            requested, consent = consent, _restrict_consent(consent, current.consent)
            if consent != requested:
                self._kept_ids[stored.id] = None
        is_former_id = listed.id != stored.id
        is_renamed = not is_former_id and listed.name and stored.name not in ("", listed.name)
        if is_renamed and not self._options.rename:
            raise ValueError(
                f"{listed.id} is enrolled under another name. If this is the same person, "
                "import with --rename; if not, give them another id"
            )
        fallback, preferred = (listed, current) if is_former_id else (current, listed)
        return replace(
            current,
            name=preferred.name or current.name,
            consent=consent,
            covariates={**fallback.covariates, **preferred.covariates},
            contacts={**fallback.contacts, **preferred.contacts},
            slot=preferred.slot or fallback.slot,
        )

    def _check_hidden_row(self, row: RosterRow) -> None:
        """Reject a hidden row whose refusal or retention date would otherwise be lost."""
        stored = self._index.find_subject(row.subject.id)
        subject = self.subjects.get(stored.id if stored else row.subject.id, stored)
        if subject is None:
            return
        held = subject.consent
        narrowed = _restrict_consent(_merge_consent(row, Consent(), held), held)
        if (narrowed.scopes, narrowed.retain_until) != (held.scopes, held.retain_until):
            raise ValueError(
                f"this hidden row narrows the consent of {subject.id}. Unhide or delete it"
            )


def _merge_consent(row: RosterRow, default: Consent, stored: Consent) -> Consent:
    """Take each part from `row`, else from `default`, else from `stored`."""
    stated = row.stated.consent
    return Consent(
        stated.scopes | ((default.scopes or stored.scopes) - row.stated.decided_scopes),
        stated.form_version or default.form_version or stored.form_version,
        stated.signed_on or default.signed_on or stored.signed_on,
        stated.retain_until or default.retain_until or stored.retain_until,
    )


def _restrict_consent(requested: Consent, stored: Consent) -> Consent:
    """Return `requested`, with no scope or retention beyond those of `stored`."""
    if requested.signed_on and stored.signed_on and requested.signed_on < stored.signed_on:
        return stored  # the file describes an earlier form
    until = min(filter(None, (requested.retain_until, stored.retain_until)), default=None)
    if requested.scopes <= stored.scopes and until == requested.retain_until:
        return requested
    return replace(stored, scopes=requested.scopes & stored.scopes, retain_until=until)
