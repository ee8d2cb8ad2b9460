"""What an export may say about people, besides their faces."""

import re
from dataclasses import replace

from sessions.formats.tables import normalise_heading
from sessions.model import CaptureMetadata, Check, Shot
from sessions.record import Record
from sessions.storage.redaction import create_redactors
from station.errors import StationError
from station.exchange.exporting.options import ExportOptions
from station.exchange.exporting.pseudonyms import Pseudonymiser

_FREE_TEXT_HEADING = re.compile(r"name|note|comment|remark")


class DisclosurePolicy:
    """Supplies the IDs, free text and covariates of an export.

    Free text and covariates may identify someone, so they are exported only on request, and then
    with subjects' names redacted.

    Attributes:
        subjects: Every subject of the study, by ID.
        covariates: The normalised names of the covariates to export.
        pseudonymiser: None unless the export is pseudonymised.

    Raises:
        StationError: The study has no covariate of a requested name.
    """

    def __init__(self, record: Record, options: ExportOptions) -> None:
        self.subjects = {subject.id: subject for subject in record.subjects.list_subjects()}
        self.covariates = tuple(dict.fromkeys(map(normalise_heading, options.covariates)))
        self.pseudonymiser = (
            Pseudonymiser(record.catalogue.study_id, options.recipient)
            if options.recipient
            else None
        )
        self._options = options
        self._aliases: dict[str, dict[str, str]] = {"operator": {"": ""}, "station": {"": ""}}
        self._visit_covariates = record.visits.get_covariates() if self.covariates else {}
        self._check_covariates()

        has_text = options.notes or bool(self.covariates)
        subjects = self.subjects.values() if has_text else ()
        names = [
            name for subject in subjects for name in record.subjects.list_all_names(subject.id)
        ]
        # Stored notes name subjects by ID, which would link a pseudonym to the study's ID.
        hidden_ids = [
            subject_id
            for subject in subjects
            if self.pseudonymiser or subject.get_denial_reason(options.scope)
            for subject_id in (subject.id, *subject.aliases)
        ]
        self._redact_text, _ = create_redactors(hidden_ids, names)
        _, self._redact_full_names = create_redactors([], [name for name in names if " " in name])

    def get_subject_id(self, shot: Shot) -> str:
        """Return the ID under which the subject of `shot` is exported."""
        pseudonymiser = self.pseudonymiser
        return pseudonymiser.derive_subject_id(shot.subject) if pseudonymiser else shot.subject

    def get_shot_id(self, shot: Shot) -> str:
        """Return the UUID under which `shot` is exported."""
        return self.pseudonymiser.derive_shot_id(shot.uuid) if self.pseudonymiser else shot.uuid

    def get_covariates(self, shot: Shot) -> list[str]:
        """Return the value of each of `covariates` for `shot`, or "" where it has none.

        A value that equals part of a name, such as the ethnicity White, is data and is kept.
        """
        if not self.covariates:
            return []
        stored = {
            **self.subjects[shot.subject].covariates,
            **self._visit_covariates.get((shot.subject, shot.week), {}),
        }
        values = {normalise_heading(heading): value for heading, value in stored.items()}
        return [
            (self._redact_text if _FREE_TEXT_HEADING.search(name) else self._redact_full_names)(
                values.get(name, "")
            )
            for name in self.covariates
        ]

    def redact_reason(self, text: str) -> str:
        """Return an operator's free text with no names, or a placeholder without `notes`."""
        return self._redact_text(text) if self._options.notes or not text else "(reason withheld)"

    def redact_operator(self, name: str) -> str:
        """Return an operator's name, or without `notes` an alias such as operator-1."""
        return self._redact_text(name) if self._options.notes else self._get_alias("operator", name)

    def redact_capture(self, capture: CaptureMetadata) -> CaptureMetadata:
        """Redact the operator, and in a shared export the station, which is often a host name."""
        station = capture.station
        if not self._options.internal:
            station = self._get_alias("station", station)
        return replace(capture, operator=self.redact_operator(capture.operator), station=station)

    @staticmethod
    def redact_check(check: Check) -> Check:
        """Remove the other subject from a check, since they may not have consented to sharing."""
        if check.other is None:
            return check
        return replace(check, message="Details concern another subject.", other=None, scores={})

    def _get_alias(self, kind: str, name: str) -> str:
        aliases = self._aliases[kind]
        return aliases.setdefault(name, f"{kind}-{len(aliases)}")

    def _check_covariates(self) -> None:
        stored = [subject.covariates for subject in self.subjects.values()]
        stored += self._visit_covariates.values()
        known = {normalise_heading(heading) for covariates in stored for heading in covariates}
        if unknown := set(self.covariates) - known:
            raise StationError(
                f"No subject or visit has the covariate {min(unknown)!r}. "
                f"The study has: {', '.join(sorted(known)) or 'none'}."
            )
