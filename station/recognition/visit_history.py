"""Adjusts a time-lapse check with what the record knows of the order and relabelling of visits."""

from collections.abc import Sequence
from dataclasses import replace

from sessions.model import Check, Shot, Verdict
from sessions.record import Record
from station.algorithms.matching.decisions import Decision, DecisionPolicy, Outcome
from station.algorithms.matching.samples import Sample
from station.recognition import messages

_MIN_FORMER_ID_SCORE = 3.0
"""In standard deviations of non-mated scores. It is below the identification threshold, because
the operator's first choice of ID is independent evidence."""


def build_time_lapse_check(
    record: Record,
    policy: DecisionPolicy,
    shot: Shot,
    samples: Sequence[Sample],
    decision: Decision,
    method: str,
) -> Check:
    """Convert the matcher's time-lapse `decision` on `samples`, the visit of `shot`, to a check."""
    is_first_visit = decision.score is None
    if is_first_visit and decision.other and _is_enrolled_after(record, decision.other, shot.week):
        # Of two IDs with one face, the later visit is the doubtful one.
        decision = Decision(Outcome.NEW)
    check = messages.build_check(messages.TIME_LAPSE, decision, method)
    if decision.outcome not in (Outcome.NEW, Outcome.INCONCLUSIVE, Outcome.NO_MATCH):
        return check
    candidates = policy.identify_subject(samples, excluded_subject=shot.subject).candidates
    if not candidates or candidates[0].score < max(_MIN_FORMER_ID_SCORE, decision.score or 0):
        return check
    best = candidates[0]
    if best.subject not in _list_former_ids(record, shot):
        return check
    return replace(
        check,
        verdict=Verdict.ALARM,
        message=messages.FORMER_ID_MESSAGE.format(best.subject),
        other=best.subject,
        scores={**check.scores, "other": round(best.score, 2)},
    )


def _is_enrolled_after(record: Record, subject: str, week: int) -> bool:
    visits = record.visits.list_visits(subject=subject, disputed=False)
    return all(visit.week > week for visit in visits if visit.accepted)


def _list_former_ids(record: Record, shot: Shot) -> list[str | None]:
    events = record.audit_log.list_events(week=shot.week, action="relabel")
    return [event.other for event in events if event.subject == shot.subject]
