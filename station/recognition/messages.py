"""The verdicts of the identity checks, with their messages for the operator."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from sessions.model import ACTIVE_STATUSES, Check, Shot, Verdict
from station.algorithms.matching.decisions import Decision, Outcome
from station.algorithms.matching.thresholds import MIN_SUBJECT_COUNT

SAME_SESSION, TIME_LAPSE = "same-session", "time-lapse"

TOO_FEW_SUBJECTS_MESSAGE = (
    "Not enough data yet: "
    f"matching starts once {MIN_SUBJECT_COUNT} subjects have been photographed."
)
NO_CONSENT_MESSAGE = "Not checked: this subject's consent does not cover matching."
NO_FACE_MESSAGE = "Not checked: no face was found."
REBUILDING_MESSAGE = "Not enough data yet: the gallery is being rebuilt. The check follows."

_VERDICTS = {
    Outcome.CONFIRMED: Verdict.CONFIRMED,
    Outcome.INCONCLUSIVE: Verdict.UNSURE,
    Outcome.MATCHES_OTHER: Verdict.ALARM,
    Outcome.NO_MATCH: Verdict.ALARM,
    Outcome.NEW: Verdict.NO_DATA,
    Outcome.TOO_FEW_SUBJECTS: Verdict.NO_DATA,
    Outcome.NO_REFERENCE: Verdict.NO_DATA,
}
_MESSAGES: Mapping[str, Mapping[Outcome, str]] = {
    SAME_SESSION: {
        Outcome.CONFIRMED: "Confirmed: the same person as in this visit's other shots.",
        Outcome.INCONCLUSIVE: "Unsure that this is the person in this visit's other shots.",
        Outcome.MATCHES_OTHER: "Looks like subject {}, and unlike this visit's other shots.",
        Outcome.NO_MATCH: "Does not look like this visit's other shots. Has someone else sat down?",
        Outcome.NO_REFERENCE: "Not enough data yet: this visit has no other shot to compare.",
        Outcome.TOO_FEW_SUBJECTS: TOO_FEW_SUBJECTS_MESSAGE,
    },
    TIME_LAPSE: {
        Outcome.CONFIRMED: "Confirmed: the same person as in earlier weeks.",
        Outcome.INCONCLUSIVE: "Unsure. Compare the subject with their earlier photograph.",
        Outcome.MATCHES_OTHER: "Looks like subject {}. Check the id.",
        Outcome.NO_MATCH: "Does not look like this subject's earlier weeks. Check the id.",
        Outcome.NEW: "Not enough data yet: no earlier week to compare, and like nobody enrolled.",
        Outcome.NO_REFERENCE: "Not enough data yet: earlier weeks have no such image.",
        Outcome.TOO_FEW_SUBJECTS: TOO_FEW_SUBJECTS_MESSAGE,
    },
}
_DUPLICATE_ENROLMENT_MESSAGE = (
    "Looks like subject {}, who is enrolled already. Ask if they have been before."
)
FORMER_ID_MESSAGE = "Looks like subject {}, the id that this visit was moved from. Check the id."
_STALE_MESSAGE = "Not checked yet: the checks are to be made again after a change."
_RESEMBLANCE_MESSAGE = "Unsure: resembles subject {}. Ask the person for their id."


def build_check(kind: str, decision: Decision, method: str) -> Check:
    message = _MESSAGES[kind][decision.outcome]
    if decision.other and decision.outcome is Outcome.INCONCLUSIVE:
        message = _RESEMBLANCE_MESSAGE
    elif decision.other and decision.score is None:
        message = _DUPLICATE_ENROLMENT_MESSAGE
    scores = {"own": decision.score, "threshold": decision.threshold, "other": decision.other_score}
    return Check(
        kind,
        _VERDICTS[decision.outcome],
        message.format(decision.other),
        decision.other,
        {name: round(score, 2) for name, score in scores.items() if score is not None},
        method,
    )


def build_undecided_checks(verdict: Verdict, message: str) -> tuple[Check, ...]:
    return tuple(Check(kind, verdict, message) for kind in (SAME_SESSION, TIME_LAPSE))


def get_visit_verdict(shots: Iterable[Shot]) -> Check:
    """Combine the checks of a visit's `shots`, given in capture order, into one.

    Any alarm takes precedence, then an unsure result among the latest check of each kind, then
    the latest time-lapse check, which covered all of the shots.
    """
    active = [shot for shot in shots if shot.status in ACTIVE_STATUSES]
    checks = [check for shot in reversed(active) for check in shot.checks]
    completed = [check for check in checks if check.verdict is not Verdict.NOT_CHECKED]
    if not completed:
        is_stale = any(shot.checks_stale for shot in active)
        message = _STALE_MESSAGE if is_stale else checks[0].message if checks else "Not checked."
        return Check("visit", Verdict.NOT_CHECKED, message)
    if alarms := [check for check in completed if check.verdict is Verdict.ALARM]:
        alarm = max(alarms, key=lambda check: (check.other is not None, check.kind == TIME_LAPSE))
        if any(shot.disputed for shot in active):
            return replace(alarm, kind="visit")
        return Check("visit", Verdict.CONFIRMED, "Confirmed by an operator, who settled an alarm.")
    latest = {check.kind: check for check in reversed(completed)}
    unsure = [check for check in latest.values() if check.verdict is Verdict.UNSURE]
    return replace(next(iter(unsure), latest.get(TIME_LAPSE, completed[0])), kind="visit")
