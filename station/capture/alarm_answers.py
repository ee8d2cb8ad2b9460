"""The operator's answers to the identity alarms of one visit."""

from collections.abc import Sequence

from sessions.model import Shot, Verdict
from station.recognition.messages import SAME_SESSION, get_visit_verdict


class AlarmAnswers:
    """An answer covers later alarms that name the same other subject, or likewise name none."""

    def __init__(self) -> None:
        self.resolution_reason = ""
        """How the operator confirmed the ID, if they did."""
        self._named_subjects: set[str | None] = set()

    def add_answer(self, shots: Sequence[Shot]) -> None:
        """Mark the current alarm of a visit's `shots`, if there is one, as answered."""
        verdict = get_visit_verdict(shots)
        if verdict.verdict is Verdict.ALARM:
            self._named_subjects.add(verdict.other)

    def has_open_alarm(self, shots: Sequence[Shot]) -> bool:
        verdict = get_visit_verdict(shots)
        return verdict.verdict is Verdict.ALARM and verdict.other not in self._named_subjects

    def is_covered_by_resolution(self, shot: Shot) -> bool:
        """Return whether `shot` only repeats an alarm on a person whom the operator confirmed."""
        return bool(self.resolution_reason and shot.disputed) and all(
            check.verdict is Verdict.CONFIRMED
            if check.kind == SAME_SESSION
            else check.other in self._named_subjects
            for check in shot.checks
        )
