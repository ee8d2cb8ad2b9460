"""Looking up the subjects that an imported file names."""

from sessions.formats.roster import format_case_conflict
from sessions.model import Subject
from sessions.record import Record
from sessions.validation import fold_subject_id


class SubjectLookup:
    """The subjects of `record`, for lookup by any current or former id."""

    def __init__(self, record: Record) -> None:
        self.subjects = record.subjects.list_subjects()
        self._by_id = {key: each for each in self.subjects for key in (each.id, *each.aliases)}
        self._by_folded_id = {fold_subject_id(key): each for key, each in self._by_id.items()}
        self._withdrawn_ids = set(map(fold_subject_id, record.subjects.list_withdrawn_ids()))
        self._decided_ids = {e.subject for e in record.audit_log.list_events(action="consent")}

    def find_subject(self, subject_id: str) -> Subject | None:
        """Return the subject with `subject_id`, or None.

        Raises:
            ValueError: The study has the id only in another letter case.
        """
        subject = self._by_id.get(subject_id)
        if subject is None and (other := self._by_folded_id.get(fold_subject_id(subject_id))):
            raise ValueError(format_case_conflict(subject_id, other.id))
        return subject

    def is_enrolled(self, subject_id: str) -> bool:
        """Return whether `subject_id` is exactly the current or a former id of a subject."""
        return subject_id in self._by_id

    def get_current_id(self, subject_id: str) -> str:
        """Return the id that `subject_id` was joined into, or else `subject_id`."""
        return self._by_id[subject_id].id if subject_id in self._by_id else subject_id

    def is_withdrawn(self, subject_id: str) -> bool:
        """Return whether `subject_id` was erased, in any letter case, and is not enrolled."""
        return fold_subject_id(subject_id) in self._withdrawn_ids and subject_id not in self._by_id

    def has_consent_decision(self, subject: Subject) -> bool:
        """Return whether `subject` has given or refused consent, as opposed to not being asked."""
        return bool(subject.consent.scopes) or subject.id in self._decided_ids
