"""Debouncing of live identification results."""

from dataclasses import dataclass

from station.algorithms.matching.decisions import CandidateList

_MIN_HOLD_CONFIDENCE = 0.1


@dataclass
class IdentityDebouncer:
    """Reports a subject after `required_count` consecutive identifications.

    The subject is kept while they rank first with at least `_MIN_HOLD_CONFIDENCE`.
    """

    required_count: int
    subject: str | None = None
    _proposed: str | None = None
    _consecutive_count: int = 0

    def update_identity(self, candidate_list: CandidateList) -> str | None:
        self._consecutive_count = (
            self._consecutive_count + 1 if candidate_list.subject == self._proposed else 1
        )
        self._proposed = candidate_list.subject
        if candidate_list.subject and self._consecutive_count >= self.required_count:
            self.subject = candidate_list.subject
        elif not any(
            best.subject == self.subject and best.confidence >= _MIN_HOLD_CONFIDENCE
            for best in candidate_list.candidates[:1]
        ):
            self.subject = None
        return self.subject
