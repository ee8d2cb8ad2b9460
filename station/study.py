"""`Study`, the one entry point for scripts, the command line and the console.

Each method imports its implementation when it is called, so that a listing starts quickly.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from datetime import date, datetime, time
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any, Self

from sessions.model import (
    Consent,
    Event,
    Export,
    Progress,
    Session,
    Shot,
    Slot,
    Status,
    StoredCalibration,
    Subject,
    Visit,
)
from sessions.record import Record
from station.context import StudyContext
from station.errors import USER_ERRORS, format_error

if TYPE_CHECKING:
    from drivers.clock import Clock
    from drivers.rig_settings import RigSettings
    from sessions.operations.conflicts import Conflict
    from sessions.operations.roster_import import RosterPreview, RosterResult
    from sessions.operations.schedule import Appointment
    from sessions.operations.summary import Flags, SessionSummary, StudyStatus
    from sessions.operations.withdrawal import Withdrawal
    from sessions.replication.backup import BackupResult, BackupStatus
    from sessions.replication.merge import MergeResult
    from sessions.replication.restore import RestoreResult
    from sessions.replication.verify import VerificationResult
    from station.analysis.reprocess import ReprocessResult
    from station.calibration.store import CalibrationCandidate
    from station.capture.calibration_guide import CalibrationGuide
    from station.capture.diagnostics.results import DiagnosticReport
    from station.capture.events import Listener
    from station.capture.live import LiveIdentifier
    from station.capture.run import CaptureRun
    from station.capture.setup.session import SetupSession
    from station.evaluation.evaluation import WeeklyRank1
    from station.evaluation.experiment import ExperimentLike
    from station.evaluation.report.writing import Report
    from station.evaluation.results import Evaluation
    from station.exchange.exporting.exporter import ExportResult
    from station.exchange.importing.importer import ImportResult
    from station.exchange.selection import Filter, Selection
    from station.exchange.views import ShotViews
    from station.recognition.rechecks import RecheckResult
    from station.recognition.results import Identity, TrainingResult, Verification
    from station.recognition.service import ImageSource, RecognitionService
    from station.settings.protocol import Protocol
    from station.settings.study import StudySettings


class Study:
    """One study directory. Start with `Study.open` or `Study.create`, in a `with` block.

    A method that changes the record either changes nothing and raises, or returns its result.
    `operator` and `reason` go to the audit log. `progress(done, total)` is called during long
    work, and an exception raised from it cancels the call. Any method raises `StudyError` if the
    catalogue cannot be read or written, and `StationError` if a settings file that it needs is
    invalid.

    Attributes:
        path: Absolute path of the study directory.
        context: The open record with its settings, which the implementation modules take.
        record: The repositories of subjects, visits and shots.
        open_recheck_progress: Opens the progress callback for the identity checks that follow a
            change. By default there is none.
    """

    def __init__(self, context: StudyContext) -> None:
        """Take ownership of `context`, which `close` closes."""
        self.context = context
        self.record: Record = context.record
        self.path = context.path
        self.open_recheck_progress: Callable[[], AbstractContextManager[Progress | None]] = (
            nullcontext
        )
        self._recognition: RecognitionService | None = None
        self._recognition_lock = Lock()

    # Opening and settings

    @classmethod
    def create(
        cls, path: Path | str, rig: Path | str | None = None, protocol: Path | str = "default"
    ) -> Self:
        """Create a study.

        Args:
            path: A new or empty directory.
            rig: A rig file or the name of a shipped one. None creates a study with no devices.
            protocol: A protocol file or the name of a shipped one.

        Returns:
            The open study.

        Raises:
            StudyError: `path` holds a study or other files.
            StationError: `rig` or `protocol` is unknown or invalid.
        """
        return cls(StudyContext.create(path, rig, protocol))

    @classmethod
    def open(cls, path: Path | str, *, read_only: bool = False) -> Self:
        """Open a study or a backup, and complete any interrupted save or erasure.

        Args:
            path: The study directory.
            read_only: Refuse every change. A backup always opens read-only.

        Returns:
            The open study.

        Raises:
            StudyError: `path` holds no study, or its catalogue is corrupt or of a newer format.
        """
        return cls(StudyContext.open(path, read_only=read_only))

    def close(self) -> None:
        """Store the gallery snapshot and close the catalogue. Closing twice is safe."""
        try:
            self._close_recognition()
        finally:
            self.context.close()

    def __enter__(self) -> Self:
        """Return this study, which the end of the block closes."""
        return self

    def __exit__(self, *_: object) -> None:
        """Close the study."""
        self.close()

    @property
    def settings(self) -> StudySettings:
        """The values of study.yaml."""
        return self.context.settings

    @property
    def rig(self) -> RigSettings | None:
        """The values of rig.yaml, or None for a study with no devices."""
        return self.context.rig

    @property
    def protocol(self) -> Protocol:
        """The values of protocol.yaml."""
        return self.context.protocol

    @property
    def recognition(self) -> RecognitionService:
        """The study's one recognition service, whose gallery stays in memory between calls."""
        with self._recognition_lock:
            if self._recognition is None:
                from station.recognition.service import RecognitionService

                self._recognition = RecognitionService(self.context)
            return self._recognition

    def reload_settings(self) -> None:
        """Read the settings files again, and rebuild the recognition service from them.

        Raises:
            StationError: A file is invalid. The settings in use stay as they were.
        """
        self.context.reload_settings()
        self._close_recognition()

    def set_rig(self, rig: Path | str) -> None:
        """Replace rig.yaml, and keep its previous text in the audit log.

        Args:
            rig: A rig file or the name of a shipped one.

        Raises:
            StationError: `rig` is unknown or invalid.
            StudyError: A capture is running, or `rig` would mix simulated and real shots.
        """
        self.context.set_rig(rig)
        self._close_recognition()

    # Subjects

    def add_subject(
        self,
        id: str | None = None,
        name: str = "",
        *,
        scopes: str | Iterable[str],
        form_version: str = "",
        signed_on: date | None = None,
        retain_until: date | None = None,
        covariates: Mapping[str, str] | None = None,
        email: str = "",
        phone: str = "",
        slot: Slot | str | None = None,
        operator: str = "",
    ) -> Subject:
        """Enrol a subject. A warning is logged for a walk-in whom `find_duplicates` finds.

        Args:
            id: Pseudonymous ID. None generates a random one for a walk-in.
            name: Full name, which never leaves the catalogue.
            scopes: Consented scopes: `capture`, `matching`, `sharing`, or `all`.
            form_version: Version of the signed consent form.
            signed_on: Date of the signature.
            retain_until: Last day on which the consent holds.
            covariates: Further attributes by name, such as `{"glasses": "yes"}`.
            email: Email address, which never leaves the catalogue.
            phone: Phone number, which never leaves the catalogue.
            slot: Weekly appointment, such as "Tue 14:30".
            operator: Operator name for the audit log.

        Returns:
            The enrolled subject.

        Raises:
            StudyError: `id` is invalid, in use or withdrawn, or a scope is unknown.
        """
        from sessions.validation import parse_scopes, parse_slot

        subjects = self.record.subjects
        subject = Subject(
            subjects.generate_walk_in_id() if id is None else id,
            name,
            Consent(parse_scopes(scopes), form_version, signed_on, retain_until),
            covariates or {},
            contacts={key: value for key, value in (("email", email), ("phone", phone)) if value},
            slot=parse_slot(str(slot or "")),
        )
        duplicates = self.find_duplicates(name, email=email, phone=phone) if id is None else []
        added = subjects.add_subject(subject, operator=operator)
        for duplicate in duplicates:
            import logging

            logging.getLogger("station").warning(
                "Warning: %s may be subject %s, who is enrolled already. If so, run: station join",
                added.id,
                duplicate.id,
            )
        return added

    def subject(self, subject: str) -> Subject:
        """Get one subject.

        Args:
            subject: The subject's ID, or an ID that was joined to it.

        Returns:
            The subject, under their current ID.

        Raises:
            StudyError: The ID is unknown or withdrawn.
        """
        return self.record.subjects.get_subject(subject)

    def subjects(self, scope: Filter = None) -> list[Subject]:
        """List the subjects.

        Args:
            scope: Only those whose consent covers one of these scopes today.

        Returns:
            The subjects in order of ID.

        Raises:
            StudyError: `scope` is unknown.
        """
        from station.exchange.selection import select_subjects

        return select_subjects(self.record, scope)

    def update_subject(
        self,
        subject: str,
        *,
        name: str | None = None,
        covariates: Mapping[str, str] | None = None,
        consent: Consent | None = None,
        email: str | None = None,
        phone: str | None = None,
        slot: Slot | str | None = None,
        operator: str = "",
        reason: str = "",
    ) -> Subject:
        """Change a subject's attributes or consent. What is not given stays.

        Args:
            subject: The subject's ID.
            name: New full name.
            covariates: Values to set. An empty value removes its covariate.
            consent: Replaces the recorded consent.
            email: New email address. Empty removes it.
            phone: New phone number. Empty removes it.
            slot: New weekly appointment, such as "Tue 14:30". Empty removes it.
            operator: Operator name for the audit log.
            reason: Reason for the audit log.

        Returns:
            The updated subject.

        Raises:
            StudyError: The ID is unknown, or a value is invalid.
        """
        updated = self.record.subjects.update_subject(
            subject,
            name=name,
            covariates=covariates,
            consent=consent,
            email=email,
            phone=phone,
            slot=slot,
            operator=operator,
            reason=reason,
        )
        self._recheck_stale_shots()
        return updated

    def set_consent(
        self,
        subject: str,
        *,
        scopes: str | Iterable[str] | None = None,
        form_version: str | None = None,
        signed_on: date | None = None,
        retain_until: date | None = None,
        operator: str = "",
        reason: str = "",
    ) -> Subject:
        """Change parts of a subject's consent. What is not given stays.

        Args:
            subject: The subject's ID.
            scopes: All scopes that they now consent to.
            form_version: Version of the signed form.
            signed_on: Date of the signature. A new form or a wider scope defaults it to today.
            retain_until: Last day on which the consent holds.
            operator: Operator name for the audit log.
            reason: Reason for the audit log.

        Returns:
            The updated subject. `list_recalls` gives the exports that a refusal affects.

        Raises:
            StudyError: The ID or a scope is unknown, or the dates are out of order.
        """
        result = self.record.subjects.set_consent(
            subject,
            scopes=scopes,
            form_version=form_version,
            signed_on=signed_on,
            retain_until=retain_until,
            operator=operator,
            reason=reason,
        )
        self._recheck_stale_shots()
        return result

    def list_names(self, subject: str) -> list[str]:
        """List a subject's current names.

        Args:
            subject: The subject's ID.

        Returns:
            One name, or several after a join or under a conflict of names.

        Raises:
            StudyError: The ID is unknown.
        """
        return self.record.subjects.list_names(subject)

    def search_subjects(self, text: str) -> list[Subject]:
        """Find subjects by ID, name, email or phone, ignoring case and accents.

        Args:
            text: Words that must all occur.

        Returns:
            The matches in order of ID.
        """
        return self.record.subjects.search_subjects(text)

    def find_duplicates(self, name: str, *, email: str = "", phone: str = "") -> list[Subject]:
        """Find enrolled subjects who may be the same person as a walk-in.

        Args:
            name: Matches in any word order, without accents, and with a middle name left out.
            email: Matches regardless of the name.
            phone: Matches regardless of the name.

        Returns:
            The candidates in order of ID.
        """
        return self.record.subjects.find_duplicates(name, email=email, phone=phone)

    def import_roster(
        self,
        path: Path | str,
        *,
        scopes: str | Iterable[str] | None = None,
        consent_form: str = "",
        consent_date: date | None = None,
        retain_until: date | None = None,
        rename: bool = False,
        widen_consent: bool = False,
        columns: Mapping[str, str] | None = None,
        day_first: bool | None = None,
        encoding: str | None = None,
        sheet: str | None = None,
        operator: str = "",
        progress: Progress | None = None,
    ) -> RosterResult:
        """Add and update subjects from a roster: all of its rows, or none.

        Args:
            path: A CSV file or a workbook.
            scopes: Consented scopes, where the file states none.
            consent_form: Version of the consent form, where the file states none.
            consent_date: Date of signature, where the file states none.
            retain_until: Retention date, where the file states none.
            rename: Accept a different name for a known ID.
            widen_consent: Let the file widen recorded consent. By default it only narrows it.
            columns: Field by heading, for columns whose heading is not understood.
            day_first: Whether ambiguous dates put the day before the month.
            encoding: Encoding of a CSV file. By default it is detected.
            sheet: Name of the worksheet, where several could be the roster.
            operator: Operator name for the audit log.
            progress: Progress callback.

        Returns:
            The subjects that were added, updated and unchanged, with any warnings.

        Raises:
            StudyError: The file is unreadable or ambiguous, or a row is invalid.
        """
        from sessions.operations.roster_import import RosterOptions, import_roster

        options = RosterOptions(
            scopes=scopes,
            consent_form=consent_form,
            consent_date=consent_date,
            retain_until=retain_until,
            rename=rename,
            widen_consent=widen_consent,
            columns=columns,
            day_first=day_first,
            encoding=encoding,
            sheet=sheet,
        )
        result = import_roster(
            self.record, Path(path), options, operator=operator, progress=progress
        )
        self._recheck_stale_shots(progress)
        return result

    def preview_roster(self, path: Path | str, **options: Any) -> RosterPreview:
        """Show what `import_roster` would do, without changing anything.

        Args:
            path: A CSV file or a workbook.
            **options: The keyword arguments of `import_roster`, except `operator` and `progress`.

        Returns:
            How each column is read, the subjects, and every error that would stop the import.

        Raises:
            StudyError: The file cannot be read as a table.
        """
        from sessions.operations.roster_import import RosterOptions, preview_roster

        return preview_roster(self.record, Path(path), RosterOptions(**options))

    def attendance(self) -> tuple[list[str], list[list[object]]]:
        """Tabulate attendance.

        Returns:
            A header, and a row per subject with the count of accepted conditions in each week.
        """
        from sessions.operations.roster_import import get_attendance

        return get_attendance(self.record)

    # Erasure

    def withdraw(
        self, subject: str, *, names: Iterable[str] = (), operator: str = "", reason: str = ""
    ) -> Withdrawal:
        """Erase a subject permanently, here and in each reachable backup.

        A repeated call lists the subject's exports and tries the backups again.

        Args:
            subject: The subject's ID.
            names: Under a conflict of names, whose data to erase. Give all if they are one person.
            operator: Operator name for the audit log.
            reason: Reason for the audit log.

        Returns:
            What was erased, the exports to recall and the backups still to purge.

        Raises:
            StudyError: The ID is unknown, or has several names and `names` is empty.
        """
        from sessions.operations.withdrawal import withdraw_subject

        result = withdraw_subject(
            self.record, subject, names=names, operator=operator, reason=reason
        )
        self._recheck_stale_shots()
        return result

    def erase_expired(self, *, operator: str = "") -> Withdrawal:
        """Erase every subject whose retention date has passed, as `withdraw` does.

        Args:
            operator: Operator name for the audit log.

        Returns:
            What was erased, the exports to recall and the backups still to purge.
        """
        from sessions.operations.withdrawal import erase_expired_subjects

        result = erase_expired_subjects(self.record, operator=operator)
        self._recheck_stale_shots()
        return result

    def preview_withdrawal(self, *subjects: str, names: Iterable[str] = ()) -> Withdrawal:
        """Show what `withdraw` would erase, without changing anything.

        Args:
            *subjects: The subjects' IDs.
            names: Under a conflict of names, whose data to erase. Give all if they are one person.

        Returns:
            What would be erased, with each ID, name and visit count.

        Raises:
            StudyError: The ID is unknown, or has several names and `names` is empty.
        """
        from sessions.operations.withdrawal import preview_withdrawal

        return preview_withdrawal(self.record, *subjects, names=names)

    def preview_expiry(self) -> Withdrawal:
        """Show what `erase_expired` would erase, without changing anything.

        Returns:
            What would be erased, with each ID, name and visit count.
        """
        from sessions.operations.withdrawal import preview_expiry

        return preview_expiry(self.record)

    def confirm_withdrawal(
        self, subject: str, *, names: Iterable[str] = (), operator: str = "", reason: str = ""
    ) -> Withdrawal:
        """Erase a quarantined subject, who is the person that withdrew in another study.

        Args:
            subject: The subject's ID.
            names: Under a conflict of names, whose data to erase. Give all if they are one person.
            operator: Operator name for the audit log.
            reason: Reason for the audit log.

        Returns:
            What was erased, the exports to recall and the backups still to purge.

        Raises:
            StudyError: The subject is unknown or not quarantined.
        """
        from sessions.operations.withdrawal import confirm_withdrawal

        result = confirm_withdrawal(
            self.record, subject, names=names, operator=operator, reason=reason
        )
        self._recheck_stale_shots()
        return result

    def dismiss_withdrawal(self, subject: str, *, operator: str = "", reason: str) -> Subject:
        """Release a quarantined subject, who is not the person that withdrew under the same ID.

        Args:
            subject: The subject's ID.
            operator: Operator name for the audit log.
            reason: Non-empty reason for the audit log.

        Returns:
            The released subject.

        Raises:
            StudyError: The subject is unknown or not quarantined, or `reason` is empty.
        """
        from sessions.operations.withdrawal import dismiss_withdrawal

        result = dismiss_withdrawal(self.record, subject, operator=operator, reason=reason)
        self._recheck_stale_shots()
        return result

    def preview_visit_erasure(
        self, subject: str, week: int, *, shots: Iterable[str] | None = None
    ) -> Withdrawal:
        """Show what `erase_visit` would erase, without changing anything.

        Args:
            subject: ID under which the visit is stored.
            week: Week number.
            shots: UUIDs, or their prefixes, of some of its shots. By default, all.

        Returns:
            What would be erased.

        Raises:
            StudyError: The visit is unknown, or a shot is not one of its own.
        """
        from sessions.operations.shot_erasure import preview_visit_erasure

        return preview_visit_erasure(self.record, subject, week, shots=shots)

    def erase_visit(
        self,
        subject: str,
        week: int,
        *,
        shots: Iterable[str] | None = None,
        operator: str = "",
        reason: str = "",
    ) -> Withdrawal:
        """Erase a visit or some of its shots permanently, here and in each reachable backup.

        Args:
            subject: ID under which the visit is stored.
            week: Week number.
            shots: UUIDs, or their prefixes, of the shots to erase. By default, all.
            operator: Operator name for the audit log.
            reason: Reason for the audit log.

        Returns:
            What was erased, the exports to recall and the backups still to purge.

        Raises:
            StudyError: The visit is unknown, or a shot is not one of its own.
        """
        from sessions.operations.shot_erasure import erase_visit

        result = erase_visit(
            self.record, subject, week, shots=shots, operator=operator, reason=reason
        )
        self._recheck_stale_shots()
        return result

    def list_strays(self, paths: Iterable[Path | str] | None = None) -> list[str]:
        """List the files in raw/ that belong to no shot.

        Args:
            paths: Only these, each absolute or relative to the study or the working directory.

        Returns:
            Their paths relative to the study.

        Raises:
            StudyError: One of `paths` is not a stray file.
        """
        from sessions.operations.shot_erasure import list_strays

        return list_strays(self.record, paths)

    def erase_strays(
        self, paths: Iterable[Path | str] | None = None, *, operator: str = "", reason: str = ""
    ) -> Withdrawal:
        """Delete stray files permanently, here and in each reachable backup.

        Args:
            paths: The files, as in `list_strays`. By default, all.
            operator: Operator name for the audit log.
            reason: Reason for the audit log.

        Returns:
            The strays that remain, and the backups still to purge.

        Raises:
            StudyError: One of `paths` is not a stray file.
        """
        from sessions.operations.shot_erasure import erase_strays

        return erase_strays(self.record, paths, operator=operator, reason=reason)

    def list_recalls(self, subject: str | None = None) -> list[Export]:
        """List the exports that hold erased data, or shots of a subject without `sharing`.

        Args:
            subject: Only the shared exports with this subject's shots.

        Returns:
            The exports that are not yet confirmed as recalled, oldest first.

        Raises:
            StudyError: The ID is unknown.
        """
        return self.record.exports.list_recalls(subject)

    def confirm_recall(
        self, exports: Path | str | Iterable[Path | str], *, operator: str = ""
    ) -> None:
        """Record that exports have been deleted by everyone who had them.

        Args:
            exports: Their paths or UUIDs.
            operator: Operator name for the audit log.

        Raises:
            StudyError: One of `exports` does not await recall.
        """
        with self.record.transaction():
            for export in [exports] if isinstance(exports, Path | str) else exports:
                self.record.exports.confirm_recall(export, operator=operator)

    # Appointments

    def propose_week(self, day: date | None = None) -> int:
        """Get the week that a day belongs to.

        Args:
            day: By default, today.

        Returns:
            The session with a day in that calendar week, or else the next number.

        Raises:
            StudyError: `day` contradicts the record, as after a reset of the clock.
        """
        return self.record.visits.propose_week(day or datetime.now().astimezone().date())

    def set_session_days(
        self, week: int, *, add: Iterable[date] = (), remove: Iterable[date] = ()
    ) -> None:
        """Add and cancel days of one session.

        Args:
            week: Week number.
            add: Days on which it is held.
            remove: Days on which it is not.

        Raises:
            StudyError: `week` is invalid.
        """
        with self.record.transaction():
            self.record.visits.add_session_days(week, add)
            self.record.visits.add_session_days(week, remove, remove=True)

    def plan_semester(
        self,
        first_day: date,
        week_count: int,
        *,
        weekdays: str | Iterable[int | str] | None = None,
        holidays: str | Iterable[date | str] = (),
        first_week: int | None = None,
        dry_run: bool = False,
        operator: str = "",
    ) -> list[Session]:
        """Plan weekly sessions, replacing any days of those weeks that have no visit.

        Args:
            first_day: The first day of the semester.
            week_count: Number of sessions. A week that is all holiday takes no number.
            weekdays: Names such as "Tue,Thu", or 0 for Monday. By default, that of `first_day`.
            holidays: Dates, or text such as "2027-03-08..2027-03-12, 2027-04-02".
            first_week: Number of the first session. By default, it follows the earlier ones.
            dry_run: Return the plan, and change nothing.
            operator: Operator name for the audit log.

        Returns:
            The planned sessions.

        Raises:
            StudyError: A value is invalid, or the plan would move a session that was held.
        """
        from sessions.operations.schedule import plan_semester

        return plan_semester(
            self.record,
            first_day,
            week_count,
            weekdays=weekdays,
            holidays=holidays,
            first_week=first_week,
            dry_run=dry_run,
            operator=operator,
        )

    def get_queue(self, week: int, *, now: datetime | None = None) -> list[Appointment]:
        """Get the queue of a session that is held today.

        Args:
            week: Week number.
            now: The current time. By default, the system clock's.

        Returns:
            Every subject in order of status and slot, with today's make-ups of other weeks.

        Raises:
            StudyError: `week` is invalid.
        """
        from sessions.operations.schedule import get_queue

        return get_queue(self.record, week, now=now, conditions=self.protocol.shots)

    def list_subject_weeks(self, subject: str, *, now: datetime | None = None) -> list[Appointment]:
        """List a subject's attendance in every session.

        Args:
            subject: The subject's ID.
            now: The current time. By default, the system clock's.

        Returns:
            One appointment per week.

        Raises:
            StudyError: The ID is unknown.
        """
        from sessions.operations.schedule import list_subject_weeks

        return list_subject_weeks(self.record, subject, now=now, conditions=self.protocol.shots)

    def excuse_absence(
        self,
        subject: str,
        week: int,
        *,
        makeup_day: date | None = None,
        makeup_time: time | None = None,
        reason: str = "",
        operator: str = "",
    ) -> None:
        """Excuse a subject from one week, or move their appointment to a make-up day.

        Args:
            subject: The subject's ID.
            week: Week number.
            makeup_day: The day on which they are expected instead.
            makeup_time: The local time on that day.
            reason: Shown in the queue, and kept in the audit log.
            operator: Operator name for the audit log.

        Raises:
            StudyError: The ID is unknown, or the subject has attended that week.
        """
        from sessions.operations.schedule import excuse_absence

        excuse_absence(
            self.record,
            subject,
            week,
            makeup_day=makeup_day,
            makeup_time=makeup_time,
            reason=reason,
            operator=operator,
        )

    def clear_absence(self, subject: str, week: int, *, operator: str = "") -> None:
        """Undo `excuse_absence`.

        Args:
            subject: The subject's ID.
            week: Week number.
            operator: Operator name for the audit log.

        Raises:
            StudyError: The ID is unknown, or has no such absence.
        """
        from sessions.operations.schedule import clear_absence

        clear_absence(self.record, subject, week, operator=operator)

    def record_arrival(
        self, subject: str, week: int, at: datetime | None = None, *, restart: bool = True
    ) -> Visit:
        """Start a subject's time indoors, which holds for that day only.

        Args:
            subject: The subject's ID.
            week: Week number.
            at: When they came indoors. By default, now.
            restart: Whether to replace an arrival of that day, or to add one to a begun visit.

        Returns:
            The visit.

        Raises:
            StudyError: The ID is unknown.
        """
        return self.record.visits.record_arrival(subject, week, at, restart=restart)

    def clear_arrival(self, subject: str, week: int) -> None:
        """Make a subject's time indoors unknown.

        Args:
            subject: The subject's ID.
            week: Week number.

        Raises:
            StudyError: The ID is unknown.
        """
        self.record.visits.clear_arrival(subject, week)

    def annotate_visit(
        self,
        subject: str,
        week: int,
        *,
        note: str | None = None,
        answers: Mapping[str, str | None] | None = None,
        operator: str = "",
    ) -> Visit | None:
        """Set a visit's note, or its answers to the protocol's questions. Empty text removes one.

        Args:
            subject: The subject's ID.
            week: Week of the visit, which need not have begun.
            note: Free text. A subject's full name in it is stored as their ID.
            answers: Answers by question. They are stored as the visit's covariates.
            operator: Operator name for the audit log.

        Returns:
            The visit, or None if nothing is recorded of it any more.

        Raises:
            StudyError: The ID, a question or an answer is unknown.
        """
        questions = self.protocol.questions if answers else {}
        return self.record.visits.annotate_visit(
            subject,
            week,
            note=note,
            answers=answers,
            questions={key: question.choices for key, question in questions.items()},
            operator=operator,
        )

    def write_cards(
        self,
        path: Path | str,
        *,
        subjects: Filter = None,
        names: bool = False,
        paper: str = "a4",
        operator: str = "",
        progress: Progress | None = None,
    ) -> int:
        """Write printable cards with each subject's ID as a barcode, checked by decoding each page.

        Args:
            path: The PDF file to write.
            subjects: Subject IDs, as in `shots`.
            names: Print names too. The file then enters the export log.
            paper: `a4` or `letter`.
            operator: Operator name for the export log.
            progress: Progress callback.

        Returns:
            The number of cards.

        Raises:
            StudyError: An ID is unknown, or `path` cannot be written.
            StationError: `path` or `paper` is invalid, or there are no cards or over 2,000.
        """
        from station.exchange.selection import Selection
        from station.printing.cards import write_cards

        ids = Selection(subjects).resolve_subject_ids(self.record)
        selected = self.subjects() if ids is None else [self.subject(key) for key in ids]
        return write_cards(
            self.record,
            path,
            selected,
            names=names,
            paper=paper,
            operator=operator,
            progress=progress,
        )

    def write_attendance_sheet(
        self, path: Path | str, *, weeks: Filter = None, operator: str = ""
    ) -> int:
        """Write the named attendance sheet for paying volunteers, and enter it in the export log.

        Args:
            path: The .xlsx or .csv file to write.
            weeks: Week numbers, as in `shots`.
            operator: Operator name for the export log.

        Returns:
            The number of subjects.

        Raises:
            StudyError: `path` cannot be written.
            StationError: `path` is invalid, or a week is unknown.
        """
        from station.exchange.selection import Selection
        from station.printing.attendance_sheet import write_attendance_sheet

        return write_attendance_sheet(
            self.record,
            path,
            weeks=Selection(weeks=weeks).weeks,
            conditions=self.protocol.shots,
            operator=operator,
        )

    # The rig and capture

    def doctor(
        self,
        *,
        soak_s: float = 0.0,
        report: Path | str | None = None,
        ask: Callable[[str], object] | None = None,
        progress: Progress | None = None,
    ) -> DiagnosticReport:
        """Open the rig, check each device, the calibration and the disk, and close the rig.

        Args:
            soak_s: Also stream for this many seconds, and count dropped frames.
            report: A .zip file to write for a bug report. It holds no face, name or host name.
            ask: Shows an instruction for manual lamps, and returns once it is carried out.
            progress: Progress callback.

        Returns:
            A result for each check. A failed device is a result, not an exception.

        Raises:
            StationError: The study has no rig, or `report` cannot be written.
        """
        from station.capture.diagnostics.doctor import run_diagnostics

        return run_diagnostics(
            self.context,
            soak_s=soak_s,
            report_path=None if report is None else Path(report),
            prompt_operator=ask,
            progress=progress,
        )

    def calibration_from_pairs(
        self,
        directory: Path | str,
        *,
        side_mm: float | None = None,
        progress: Progress | None = None,
    ) -> CalibrationCandidate:
        """Compute a calibration from images of a target, without storing it.

        Args:
            directory: Holds pairs named `NN_thermal.*` and `NN_visible.*`.
            side_mm: Side of one marker or square, in millimetres.
            progress: Progress callback.

        Returns:
            The calibration with its errors, for `accept_calibration`.

        Raises:
            StationError: Too few pairs show the target.
        """
        from station.calibration.inputs import calibrate_from_pairs

        return calibrate_from_pairs(
            self.context, Path(directory), side_mm=side_mm, progress=progress
        )

    def calibration_from_points(
        self, points_file: Path | str, directory: Path | str
    ) -> CalibrationCandidate:
        """Compute a calibration from a table of clicked points, without storing it.

        Args:
            points_file: Has the columns `visible_x`, `visible_y`, `thermal_x` and `thermal_y`.
            directory: Holds the pairs in which the points were clicked.

        Returns:
            The calibration with its errors, for `accept_calibration`.

        Raises:
            StationError: The table has too few points, or `directory` has no pair.
            StudyError: A row of the table is invalid.
        """
        from station.calibration.inputs import calibrate_from_points_file

        return calibrate_from_points_file(self.context, Path(points_file), Path(directory))

    def calibration_from_rig(
        self,
        *,
        view_count: int = 12,
        side_mm: float | None = None,
        capture_views: Callable[[CalibrationGuide], object] | None = None,
        show_message: Callable[[str], object] = str,
        ask: Callable[[str], object] | None = None,
        listener: Listener | None = None,
    ) -> CalibrationCandidate:
        """Open the rig and compute a calibration from live views of a target, without storing it.

        Args:
            view_count: Number of views to capture.
            side_mm: Side of one marker or square, in millimetres.
            capture_views: Takes the views with the guide. By default, and on a simulated rig, a
                view is taken every four seconds.
            show_message: Receives the prompt for each view that is taken automatically.
            ask: Tells the operator how to set manual lamps, and waits.
            listener: Receives the disconnection and reconnection of a device.

        Returns:
            The calibration with its errors, for `accept_calibration`.

        Raises:
            StationError: The study has no pair of cameras, or too few views show the target.
            DeviceError: A device failed, or did not reconnect within two minutes.
        """
        from station.capture.live_calibration import calibrate_from_rig

        return calibrate_from_rig(
            self.context,
            view_count=view_count,
            side_mm=side_mm,
            capture_views=capture_views,
            show_message=show_message,
            prompt_operator=ask,
            listener=listener,
        )

    def list_calibrations(self) -> list[StoredCalibration]:
        """Return this station's accepted calibrations, oldest first."""
        return self.record.calibrations.list_calibrations()

    def write_calibration_figure(self, candidate: CalibrationCandidate, path: Path | str) -> None:
        """Write a PNG of a calibration's held-out errors.

        Args:
            candidate: The result of one of the `calibration_from_*` methods.
            path: The file to write.
        """
        from sessions.filesystem import write_atomic
        from station.calibration.figures import render_error_figure

        limit_px = self.settings.registration.max_calibration_rms_px
        write_atomic(Path(path), render_error_figure(candidate.solution, limit_px))

    @staticmethod
    def write_target(path: Path | str, paper: str = "a4") -> None:
        """Write the calibration target as a PDF, to be printed at its true size.

        Args:
            path: The file to write.
            paper: "a4" or "letter".

        Raises:
            StationError: `paper` is unknown.
        """
        from station.calibration.figures import write_target

        write_target(Path(path), paper)

    def accept_calibration(
        self,
        attempt: CalibrationCandidate,
        *,
        operator: str = "",
        override: str = "",
        at: datetime | None = None,
    ) -> str:
        """Store a calibration, and use it for new shots.

        Args:
            attempt: The result of `calibration_from_pairs`.
            operator: Operator name for the audit log.
            override: Reason for accepting a calibration that exceeds the error limits.
            at: Time of the calibration. By default, now.

        Returns:
            The calibration's ID.

        Raises:
            StationError: The calibration exceeds the limits, and `override` is empty.
        """
        from station.calibration.store import accept_calibration

        return accept_calibration(
            self.context, attempt, operator=operator, override=override, at=at
        )

    def open_setup(
        self, *, clock: Clock | None = None, ask: Callable[[str], object] | None = None
    ) -> SetupSession:
        """Start editing the rig, with a live preview of its devices.

        Args:
            clock: A `VirtualClock` for simulated devices. By default, the system clock.
            ask: Shows an instruction for manual lamps, and returns once it is carried out.

        Returns:
            The session, a context manager. Nothing is written before its `save`.
        """
        from station.capture.setup.session import SetupSession

        return SetupSession(self.context, self.set_rig, clock=clock, prompt_operator=ask)

    def sitting(
        self,
        *,
        week: int | None = None,
        operator: str | None = None,
        room_temperature_c: float | None = None,
        clock: Clock | None = None,
        ask: Callable[[str], object] | None = None,
        listener: Listener | None = None,
    ) -> CaptureRun:
        """Prepare a capture run. Its `with` block locks the study and opens the rig.

        Args:
            week: Week number. By default, the one that the record proposes for today.
            operator: Operator name for each shot. By default, the login name.
            room_temperature_c: Room temperature in degrees Celsius, stored with each shot.
            clock: A `VirtualClock` for simulated devices. By default, the system clock.
            ask: Shows an instruction for manual lamps, and returns once it is carried out.
            listener: Receives an event for each saved shot and each disconnected device.

        Returns:
            The run, whose `visit` method captures one subject.

        Raises:
            StationError: The study has no rig, or its lamps are manual and `ask` is None.
        """
        from station.capture.run import CaptureRun

        return CaptureRun(
            self.context,
            self.recognition,
            week=week,
            operator=operator,
            room_temperature_c=room_temperature_c,
            clock=clock,
            prompt_operator=ask,
            listener=listener,
        )

    # Shots

    def shots(
        self,
        *,
        subjects: Filter = None,
        weeks: Filter = None,
        conditions: Filter = None,
        tags: Filter = None,
        quality: str = "any",
        statuses: Filter = Status.ACCEPTED,
    ) -> ShotViews:
        """Select shots of the subjects who consented to matching.

        Each filter takes one value or a list. None applies no filter, and an empty list selects
        nothing.

        Args:
            subjects: Subject IDs.
            weeks: Week numbers.
            conditions: Conditions, such as `FA-LM`.
            tags: Tags, of which a shot must have one.
            quality: `any`, `good` or `faulty`.
            statuses: Shot statuses.

        Returns:
            A sequence of shots, each of which reads an image only when it is requested.

        Raises:
            StudyError: A subject is unknown, or a filter value is invalid.
        """
        from station.exchange.selection import Selection
        from station.exchange.views import select_shots

        selection = Selection(subjects, weeks, conditions, tags, quality, statuses)
        return select_shots(self.record, selection)

    def import_shots(
        self,
        path: Path | str,
        *,
        pattern: str | None = None,
        modality: str | None = None,
        scopes: str | Iterable[str] | None = None,
        allow_repeats: bool = False,
        thermal_unit: str = "",
        palette: str = "",
        columns: Mapping[str, str] | None = None,
        day_first: bool | None = None,
        encoding: str | None = None,
        sheet: str | None = None,
        image_folder: Path | None = None,
        lists: Mapping[str, Path] | None = None,
        dry_run: bool = False,
        operator: str = "",
        progress: Progress | None = None,
    ) -> ImportResult:
        """Import shots: all of them, or none. Repeating an import adds nothing.

        Args:
            path: A manifest, a directory of images, the directory of an export, or a CSU eye file.
            pattern: The paths in a directory, with the fields `{subject}`, `{week}`, `{date}`,
                `{condition}`, `{modality}` and `*`. By default each subdirectory is a subject.
            modality: Modality of the images of a directory or an eye file; by default visible.
            scopes: Consent of new subjects, narrowed by any that the manifest states.
            allow_repeats: Accept images that the study holds under other labels.
            thermal_unit: Unit of temperature matrices. By default it is detected.
            palette: Palette of thermal pictures. By default it is detected.
            columns: Field by heading, for columns whose heading is not understood.
            day_first: Whether ambiguous dates put the day before the month.
            encoding: Encoding of a CSV manifest. By default it is detected.
            sheet: Name of the worksheet, where several could be the manifest.
            image_folder: Directory of an eye file's images.
            lists: CSU image lists that go with an eye file, by tag.
            dry_run: Change nothing, and return the first rows in `preview`.
            operator: Operator name for the audit log.
            progress: Progress callback.

        Returns:
            Counts of what was added and skipped, with any warnings.

        Raises:
            StudyError: A row or an image is invalid, or belongs to a withdrawn subject.
        """
        from station.exchange.importing.importer import import_shots

        result = import_shots(
            self.context,
            path,
            pattern=pattern,
            modality=modality,
            scopes=scopes,
            allow_repeats=allow_repeats,
            thermal_unit=thermal_unit,
            palette=palette,
            columns=columns,
            day_first=day_first,
            encoding=encoding,
            sheet=sheet,
            image_directory=image_folder,
            lists=lists,
            dry_run=dry_run,
            operator=operator,
            progress=progress,
        )
        if not dry_run:
            self._recheck_stale_shots(progress)
        return result

    def export(
        self,
        path: Path | str,
        format: str = "folder",
        selection: Selection | None = None,
        *,
        internal: bool = False,
        coregistered: bool = True,
        notes: bool = False,
        covariates: Sequence[str] | str = (),
        pseudonymise: str | None = None,
        splits: Mapping[str, float] | None = None,
        temperature_range_c: tuple[float, float] | None = None,
        operator: str = "",
        progress: Progress | None = None,
    ) -> ExportResult:
        """Export the selected shots of subjects who consented to sharing, and log the export.

        Args:
            path: A new or empty directory.
            format: `folder`, `imagefolder`, `csu`, `bob` or `npz`.
            selection: The shots to export. By default, every accepted one.
            internal: Require the `matching` scope instead of `sharing`.
            coregistered: Include each visible image warped into the thermal frame.
            notes: Include operator names and override reasons, which may identify someone.
            covariates: Names of the covariates to include, which may identify someone.
            pseudonymise: The recipient's name. IDs are replaced by ones that only they receive.
            splits: For `imagefolder`, the fraction of subjects in `train`, `validation` and `test`.
            temperature_range_c: For `imagefolder`, the temperatures of the 8-bit levels 0 and 255.
                By default 20 and 40.
            operator: Operator name for the export log.
            progress: Progress callback.

        Returns:
            What was written, and what was excluded with the reason.

        Raises:
            StationError: No shot can be exported, or `path` is not empty.
        """
        from station.exchange.exporting.exporter import export_shots
        from station.exchange.exporting.options import ExportOptions

        options = ExportOptions(
            format,
            internal=internal,
            coregistered=coregistered,
            notes=notes,
            covariates=[covariates] if isinstance(covariates, str) else covariates,
            recipient=pseudonymise,
            splits=splits,
            temperature_range_c=temperature_range_c,
        )
        return export_shots(
            self.context, path, options, selection, operator=operator, progress=progress
        )

    def reprocess(
        self,
        *,
        subjects: Filter = None,
        weeks: Filter = None,
        calibration: str | None = None,
        progress: Progress | None = None,
    ) -> ReprocessResult:
        """Rebuild derived data from the raw images. Operators' corrections and decisions stay.

        Args:
            subjects: Subject IDs, as in `shots`.
            weeks: Week numbers, as in `shots`.
            calibration: ID of the calibration for every shot. By default each takes its own.
            progress: Progress callback.

        Returns:
            Counts of the analysed shots, and those that failed.

        Raises:
            StudyError: A subject or `calibration` is unknown.
        """
        from station.analysis.reprocess import reanalyse_shots
        from station.exchange.selection import Selection

        shots = Selection(subjects, weeks, statuses=None).list_shots(self.record)
        result = reanalyse_shots(self.context, shots, calibration=calibration, progress=progress)
        self._recheck_stale_shots(progress)
        return result

    # The record

    def sessions(self) -> list[Session]:
        """List the sessions.

        Returns:
            Each week's number and days, in order of week.
        """
        return self.record.visits.list_sessions()

    def visits(
        self,
        *,
        subject: Filter = None,
        week: Filter = None,
        disputed: bool | None = None,
        flagged: bool | None = None,
    ) -> list[Visit]:
        """List visits without reading their shots.

        Args:
            subject: Subject IDs, as in `shots`.
            week: Week numbers, as in `shots`.
            disputed: Only those that are, or are not, disputed.
            flagged: Only those that are disputed or have an unsure, pending or stale shot.

        Returns:
            The visits in order of subject and week.
        """
        from station.exchange.selection import Selection

        return Selection(subject, week).list_visits(self.record, disputed=disputed, flagged=flagged)

    def audit(
        self, *, subject: Filter = None, week: Filter = None, action: Filter = None
    ) -> list[Event]:
        """List the audit log.

        Args:
            subject: Subject IDs, as in `shots`.
            week: Week numbers, as in `shots`.
            action: Actions, such as `relabel`.

        Returns:
            The events, oldest first.
        """
        from station.exchange.selection import Selection

        return Selection(subject, week).list_events(self.record, action)

    def find_shot(self, shot: str) -> Shot:
        """Get one shot of any status.

        Args:
            shot: Its UUID, or at least 4 leading characters of it.

        Returns:
            The shot's metadata.

        Raises:
            StudyError: No shot matches, or several do.
        """
        return self.record.shots.find_shot(shot)

    def list_shot_metadata(self, selection: Selection) -> list[Shot]:
        """List shots regardless of consent, without access to their pixels.

        Args:
            selection: The filters.

        Returns:
            The shots in order of subject, week and saving.

        Raises:
            StudyError: A subject is unknown.
        """
        return selection.list_shots(self.record)

    def count_visits_by_week(self) -> dict[int, int]:
        """Count the visits that have a shot.

        Returns:
            The count for each week that has any.
        """
        return self.record.visits.count_visits_by_week()

    def list_conflicts(self) -> list[Conflict]:
        """List the disagreements between merged stations, and conditions that are accepted twice.

        Returns:
            The conflicts, each with its remedy.
        """
        from sessions.operations.conflicts import list_conflicts

        return list_conflicts(self.record)

    def status(self) -> StudyStatus:
        """Summarise the study.

        Returns:
            Counts, free disk space in visits, backups and flags.
        """
        from sessions.operations.summary import get_study_status

        return get_study_status(self.record)

    def flags(self) -> Flags:
        """Find what needs a person's attention.

        Returns:
            Expired subjects, disputed and unsure visits, conflicts, and the state of the backups.
        """
        from sessions.operations.summary import get_flags

        return get_flags(self.record)

    def session_summary(self, week: int, conditions: Iterable[str] | None = None) -> SessionSummary:
        """Summarise one session.

        Args:
            week: Week number.
            conditions: Those that a complete visit has. By default, all that occur in `week`.

        Returns:
            The subjects who are done, partial, waiting or absent, with overrides and disputes.
        """
        from sessions.operations.summary import get_session_summary

        return get_session_summary(self.record, week, conditions)

    def note(
        self, text: str, *, subject: str | None = None, week: int | None = None, operator: str = ""
    ) -> None:
        """Add a note on the study, a session, a subject or a visit to the audit log.

        Args:
            text: The note. A subject's full name in it is stored as their ID.
            subject: ID of the subject that it concerns.
            week: Week that it concerns.
            operator: Operator name for the audit log.

        Raises:
            StudyError: `text` is empty, or `subject` is unknown.
        """
        from sessions.operations.corrections import add_note

        add_note(self.record, text, subject=subject, week=week, operator=operator)

    # Corrections. Each recomputes the identity checks that it affects.

    def relabel(
        self,
        subject: str,
        week: int,
        *,
        to: str | None = None,
        to_week: int | None = None,
        shots: Iterable[str] | None = None,
        operator: str = "",
        reason: str,
    ) -> Visit:
        """Move a visit, or some of its shots, to another subject or week.

        Args:
            subject: ID under which the visit is stored.
            week: Week under which the visit is stored.
            to: ID of the correct subject.
            to_week: The correct week.
            shots: UUIDs, or their prefixes, of the shots to move. By default, all.
            operator: Operator name for the audit log.
            reason: Non-empty reason for the audit log.

        Returns:
            The visit that now holds the shots.

        Raises:
            StudyError: The visit or the target subject is unknown, or `reason` is empty.
        """
        from sessions.operations.corrections import relabel_visit

        visit = relabel_visit(
            self.record,
            subject,
            week,
            to=to,
            to_week=to_week,
            shots=shots,
            operator=operator,
            reason=reason,
        )
        return self._recheck_visits(visit)[0]

    def swap(
        self, first: str, second: str, week: int, *, operator: str = "", reason: str
    ) -> tuple[Visit, Visit]:
        """Exchange the shots of two subjects who sat under each other's IDs.

        Args:
            first: ID of one subject.
            second: ID of the other.
            week: Week of both visits.
            operator: Operator name for the audit log.
            reason: Non-empty reason for the audit log.

        Returns:
            The visits of `first` and `second` after the exchange.

        Raises:
            StudyError: Either subject has no visit in `week`, or `reason` is empty.
        """
        from sessions.operations.corrections import swap_visits

        visits = swap_visits(self.record, first, second, week, operator=operator, reason=reason)
        first_visit, second_visit = self._recheck_visits(*visits)
        return first_visit, second_visit

    def join(self, keep: str, other: str, *, operator: str = "", reason: str) -> Subject:
        """Make two IDs one subject, with the narrower of their consents.

        Args:
            keep: The ID that the subject keeps.
            other: The ID that becomes an alias.
            operator: Operator name for the audit log.
            reason: Non-empty reason for the audit log.

        Returns:
            The joined subject.

        Raises:
            StudyError: An ID is unknown, both are one subject already, or `reason` is empty.
        """
        from sessions.operations.corrections import join_subjects

        subject = join_subjects(self.record, keep, other, operator=operator, reason=reason)
        self._recheck_stale_shots()
        return subject

    def separate(self, alias: str, *, operator: str = "", reason: str) -> Subject:
        """Undo a join. The ID takes back its own shots and consent.

        Args:
            alias: The ID that was joined to another.
            operator: Operator name for the audit log.
            reason: Non-empty reason for the audit log.

        Returns:
            The separated subject.

        Raises:
            StudyError: `alias` is not joined to another ID, or `reason` is empty.
        """
        from sessions.operations.corrections import separate_subject

        subject = separate_subject(self.record, alias, operator=operator, reason=reason)
        self._recheck_stale_shots()
        return subject

    def settle(self, subject: str, week: int, *, operator: str = "", reason: str) -> Visit:
        """Confirm that a disputed visit shows its subject, which admits it to the gallery.

        It covers the shots taken so far: an alarm on a later one disputes the visit again.

        Args:
            subject: The subject's ID.
            week: Week of the visit.
            operator: Operator name for the audit log.
            reason: Non-empty reason for the audit log.

        Returns:
            The updated visit.

        Raises:
            StudyError: The visit is unknown, or `reason` is empty.
        """
        from sessions.operations.corrections import resolve_dispute

        visit = resolve_dispute(self.record, subject, week, operator=operator, reason=reason)
        return self._recheck_visits(visit)[0]

    def exclude(self, shot: str, *, operator: str = "", reason: str) -> Shot:
        """Keep a shot out of the gallery, experiments and exports. Its files stay.

        Args:
            shot: The shot's UUID.
            operator: Operator name for the audit log.
            reason: Non-empty reason for the audit log.

        Returns:
            The updated shot.

        Raises:
            StudyError: `shot` is unknown, or `reason` is empty.
        """
        from sessions.operations.corrections import exclude_shot

        return self._recheck_shot(exclude_shot(self.record, shot, operator=operator, reason=reason))

    def include(self, shot: str, *, operator: str = "", reason: str) -> Shot:
        """Accept an excluded, refused or superseded shot, which supersedes any accepted take.

        Args:
            shot: The shot's UUID.
            operator: Operator name for the audit log.
            reason: Non-empty reason for the audit log.

        Returns:
            The updated shot.

        Raises:
            StudyError: `shot` is unknown, or `reason` is empty.
        """
        from sessions.operations.corrections import include_shot

        return self._recheck_shot(include_shot(self.record, shot, operator=operator, reason=reason))

    def correct_eyes(
        self,
        shot: str,
        modality: str,
        eyes: Sequence[float] | None,
        *,
        operator: str = "",
        reason: str = "",
    ) -> Shot:
        """Set the eye positions in one image of a shot. Reprocessing keeps them.

        Args:
            shot: The shot's UUID.
            modality: `visible` or `thermal`.
            eyes: x1, y1, x2, y2 in pixels of the upright image. None restores the detected ones.
            operator: Operator name for the audit log.
            reason: Reason for the audit log.

        Returns:
            The updated shot.

        Raises:
            StudyError: The shot has no such image, or `eyes` lie outside it.
        """
        return self.set_eyes(shot, {modality: eyes}, operator=operator, reason=reason)

    def set_eyes(
        self,
        shot: str,
        eyes: Mapping[str, Sequence[float] | None],
        *,
        operator: str = "",
        reason: str = "",
    ) -> Shot:
        """Set the eye positions in several images of a shot at once.

        Args:
            shot: The shot's UUID.
            eyes: By modality, as in `correct_eyes`.
            operator: Operator name for the audit log.
            reason: Reason for the audit log.

        Returns:
            The updated shot.

        Raises:
            StudyError: The shot has no such image, or eyes lie outside it.
        """
        from station.analysis.reprocess import correct_eyes

        return self._recheck_shot(
            correct_eyes(self.context, shot, eyes, operator=operator, reason=reason)
        )

    # Matching and experiments

    def train(self, progress: Progress | None = None) -> TrainingResult:
        """Train the matcher on the current gallery.

        Args:
            progress: Progress callback.

        Returns:
            The size of the gallery, and the thresholds.
        """
        return self.recognition.train_gallery(progress)

    def recheck(
        self,
        *,
        subjects: Filter = None,
        weeks: Filter = None,
        all_visits: bool = False,
        progress: Progress | None = None,
    ) -> RecheckResult:
        """Recompute identity checks: by default those that a correction invalidated.

        Args:
            subjects: Check every visit of these subject IDs, as in `shots`.
            weeks: Check every visit of these week numbers, as in `shots`.
            all_visits: Check every visit, imported ones too.
            progress: Progress callback.

        Returns:
            The number of shots checked, and the selected visits that are disputed.

        Raises:
            StudyError: A subject is unknown, or a week is invalid.
        """
        from station.exchange.selection import Selection
        from station.recognition.rechecks import recheck_visits

        selection = Selection(subjects, weeks)
        return recheck_visits(
            self.context,
            self.recognition,
            subjects=selection.subjects,
            weeks=selection.weeks,
            all_visits=all_visits,
            progress=progress,
        )

    def identify(
        self,
        visible: ImageSource = None,
        thermal: ImageSource = None,
        *,
        aligned: bool | None = None,
    ) -> Identity:
        """Identify a face among the subjects who consented to matching.

        Args:
            visible: A visible image, as an array or a file.
            thermal: A thermal image, as an array or a file.
            aligned: Whether the images are face crops. By default, as the study's own images.

        Returns:
            The subject, or none, with the best candidates.

        Raises:
            StationError: No image is given, or it shows no face.
        """
        return self.recognition.identify_images(visible, thermal, aligned=aligned)

    def verify_claim(
        self,
        subject: str,
        visible: ImageSource = None,
        thermal: ImageSource = None,
        *,
        aligned: bool | None = None,
    ) -> Verification:
        """Verify that a face is that of the claimed subject.

        Args:
            subject: The claimed ID.
            visible: A visible image, as an array or a file.
            thermal: A thermal image, as an array or a file.
            aligned: Whether the images are face crops. By default, as the study's own images.

        Returns:
            The decision, with its score and threshold.

        Raises:
            StudyError: `subject` is unknown, or has not consented to matching.
            StationError: No image is given, or it shows no face.
        """
        return self.recognition.verify_images(subject, visible, thermal, aligned=aligned)

    def watch(
        self,
        *,
        thermal_only: bool = False,
        clock: Clock | None = None,
        ask: Callable[[str], object] | None = None,
    ) -> AbstractContextManager[LiveIdentifier]:
        """Open the rig for live identification. Nothing that it sees is stored.

        Args:
            thermal_only: Use the thermal camera alone, with the lamps off.
            clock: A `VirtualClock` for simulated devices. By default, the system clock.
            ask: Shows an instruction for manual lamps, and returns once it is carried out.

        Returns:
            A context manager for the identifier, which yields an answer per frame pair.

        Raises:
            DeviceError: A device cannot be opened.
        """
        from station.capture.live import open_live_identifier

        return open_live_identifier(
            self.context,
            self.recognition,
            thermal_only=thermal_only,
            clock=clock,
            prompt_operator=ask,
        )

    def evaluate(
        self,
        experiment: ExperimentLike,
        *,
        matcher: object = None,
        breakdown: str | Sequence[str] | None = None,
        scores: Path | str | None = None,
        progress: Progress | None = None,
    ) -> Evaluation:
        """Run one experiment.

        Args:
            experiment: A mapping of its keys, a YAML file, or the name of a shipped experiment.
            matcher: Replaces the experiment's matcher: "csu", "pca", "deep", an entry point's name,
                "arcface:FILE.onnx", a function from faces to an (N, D) array, an object with
                `fit` and `transform`, or a `CustomMatcher`. The design `matchers` adds it.
            breakdown: Covariates by which the results are also grouped.
            scores: File for the scores of the last result. The other results' go beside it.
            progress: Progress callback.

        Returns:
            The results, with their tables and charts.

        Raises:
            StationError: The experiment is invalid, or the study lacks the shots that it needs.
        """
        from station.evaluation.evaluation import evaluate_experiment

        return evaluate_experiment(
            self.context,
            experiment,
            matcher=matcher,
            breakdown=breakdown,
            scores=scores,
            progress=progress,
        )

    def weekly_rank1(self, progress: Progress | None = None) -> list[WeeklyRank1]:
        """Compute each week's rank-1 rate against a gallery of every subject's first shot.

        Args:
            progress: Progress callback.

        Returns:
            One rate for each week and modality. A week in which nobody returned has none.
        """
        from station.evaluation.evaluation import compute_weekly_rank1

        return compute_weekly_rank1(self.context, progress)

    def report(
        self,
        out: Path | str,
        *,
        experiments: Sequence[ExperimentLike] | None = None,
        matcher: object = None,
        breakdown: str | Sequence[str] | None = None,
        score_files: Mapping[str, Path | str] | None = None,
        operator: str = "",
        progress: Progress | None = None,
    ) -> Report:
        """Run experiments and write one HTML report. A cancelled call keeps an earlier report.

        Args:
            out: The HTML file to write.
            experiments: As in `evaluate`. By default, every shipped experiment.
            matcher: Replaces each experiment's matcher, as in `evaluate`.
            breakdown: As in `evaluate`. Groups of under five subjects are suppressed.
            score_files: Score files of external matchers to compare, by name. One that states
                its modality, as in "thermal:FILE", is also fused.
            operator: Operator name for the export log.
            progress: Progress callback.

        Returns:
            The paths written, and the experiments that ran or were skipped.

        Raises:
            StationError: An experiment is invalid, or `out` cannot be written.
        """
        from station.evaluation.report.writing import write_report

        return write_report(
            self.context,
            out,
            experiments=experiments,
            matcher=matcher,
            breakdown=breakdown,
            score_files=score_files,
            operator=operator,
            progress=progress,
        )

    # Replication

    def verify(
        self,
        *,
        repair: bool = False,
        sources: Sequence[Path | str] = (),
        progress: Progress | None = None,
    ) -> VerificationResult:
        """Check the catalogue, and every image against its SHA-256.

        Args:
            repair: Replace invalid files from the reachable backups and from `sources`.
            sources: Further backups or studies to repair from.
            progress: Progress callback.

        Returns:
            The invalid, repaired and stray files. Its `ok` is False if a problem remains.
        """
        from sessions.replication.verify import verify_study

        return verify_study(self.record, repair=repair, sources=sources, progress=progress)

    def backup(
        self,
        directory: Path | str | None = None,
        *,
        full: bool = False,
        progress: Progress | None = None,
    ) -> BackupResult:
        """Copy what is new to a backup, and check each copy against its hash.

        Args:
            directory: An empty directory or an earlier backup. By default, the latest reachable.
            full: Also read again every file that the backup holds.
            progress: Progress callback.

        Returns:
            What was copied and removed.

        Raises:
            StudyError: `directory` holds other files, or no backup is reachable.
        """
        from sessions.replication.backup import create_backup

        return create_backup(self.record, directory, full=full, progress=progress)

    def backup_if_reachable(self, *, progress: Progress | None = None) -> list[BackupResult]:
        """Update every known backup that is reachable, as the end of a session does.

        Args:
            progress: Progress callback.

        Returns:
            One result for each backup. It is empty if none is reachable.

        Raises:
            StudyError: A backup failed. The others were still updated.
        """
        from sessions.replication.backup import update_reachable_backups

        return update_reachable_backups(self.record, progress=progress)

    def get_backup_status(self) -> BackupStatus:
        """Find how much of the study the loss of its disk would destroy.

        Returns:
            The number of shots in no backup, the reachable backups, and any warnings.
        """
        from sessions.replication.backup import get_backup_status

        return get_backup_status(self.record)

    def forget_backup(self, directory: Path | str, *, operator: str = "") -> None:
        """Remove a destroyed backup from the study's list, so that no purge waits for it.

        Args:
            directory: The backup's former path.
            operator: Operator name for the audit log.

        Raises:
            StudyError: The study has no such backup, or it still exists.
        """
        from sessions.replication.backup import forget_backup

        forget_backup(self.record, directory, operator=operator)

    def merge(
        self,
        sources: Sequence[Path | str] | Path | str,
        *,
        operator: str = "",
        dry_run: bool = False,
        progress: Progress | None = None,
    ) -> MergeResult:
        """Merge other studies or backups into this study, each atomically.

        Args:
            sources: Their directories, which are not changed.
            operator: Operator name for the audit log.
            dry_run: Report what would change, and change nothing.
            progress: Progress callback.

        Returns:
            What was added and erased, and the conflicts.

        Raises:
            StudyError: A source is invalid, or a capture is running.
        """
        from sessions.replication.merge import merge_studies

        result = merge_studies(
            self.record, sources, operator=operator, dry_run=dry_run, progress=progress
        )
        if not dry_run:
            self._recheck_stale_shots(progress)
        return result

    @staticmethod
    def restore(
        backup: Path | str,
        study: Path | str,
        *,
        operator: str = "",
        progress: Progress | None = None,
    ) -> RestoreResult:
        """Restore a backup. No erased subject or revoked consent comes back.

        Args:
            backup: The backup directory.
            study: A new directory, or the backup's own study, whose newer work stays.
            operator: Operator name for the audit log.
            progress: Progress callback.

        Returns:
            What was restored, repaired and salvaged.

        Raises:
            StudyError: `backup` is invalid, or `study` is a different study.
        """
        from sessions.replication.restore import restore_backup

        result = restore_backup(backup, study, operator=operator, progress=progress)
        with Study.open(study) as restored:
            restored._recheck_stale_shots(progress)
        return result

    def _close_recognition(self) -> None:
        with self._recognition_lock:
            service, self._recognition = self._recognition, None
        if service:
            service.close()

    def _recheck_visits(self, *visits: Visit) -> list[Visit]:
        """Recheck stale shots, and return `visits` as they are afterwards."""
        self._recheck_stale_shots()
        return [self.record.visits.get_visit(each.subject, each.week) or each for each in visits]

    def _recheck_shot(self, shot: Shot) -> Shot:
        """Recheck stale shots, and return `shot` as it is afterwards."""
        self._recheck_stale_shots()
        return self.record.shots.get_shot(shot.uuid)

    def _recheck_stale_shots(self, progress: Progress | None = None) -> None:
        """Recompute the identity checks that a committed change invalidated.

        The caller must receive the result of that change, so a failure or a cancellation here is
        logged, not raised. The shots then stay stale, and `flags` lists them.
        """
        import logging

        logger = logging.getLogger("station")
        try:
            if not self.record.shots.list_stale_shots():
                return
            is_capturing_here = self._recognition is not None and self._recognition.is_capturing
            if not is_capturing_here and self.record.get_lock_purpose() == "capture":
                logger.info("The capture that is running will bring the checks up to date.")
                return
            from station.recognition.rechecks import recheck_shots

            with nullcontext(progress) if progress else self.open_recheck_progress() as callback:
                recheck_shots(self.context, self.recognition, progress=callback)
        except Exception as error:
            logger.warning(
                "The change is saved, but not yet checked: %s Then run: station recheck",
                format_error(error),
                exc_info=not isinstance(error, USER_ERRORS),
            )
