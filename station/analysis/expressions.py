"""The `wrong_expression` faults of a visit, which depend on all of its shots and earlier weeks."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import median

from sessions.model import ACTIVE_STATUSES, Fault, Shot, Status
from station.algorithms.quality.smile_comparison import (
    MAX_SAMPLE_COUNT,
    SmileSample,
    find_wrong_expressions,
)
from station.context import StudyContext

FAULT_CODE = "wrong_expression"

_SCORE = "smile_score"
_UNRELIABLE_SCORE_CODES = frozenset(
    {"underexposed", "overexposed", "no_face", "occluded", "blurred", "head_turned"}
)
_MAX_HISTORY_SHOT_COUNT = 16


def update_expression_faults(context: StudyContext, subject: str, week: int) -> list[Shot]:
    """Store or clear the `wrong_expression` fault of each shot in use. Statuses do not change.

    A pending shot that exposes an earlier one as wrong gets a warning that names that one.

    Returns:
        The accepted shots that have the fault now and did not before.
    """
    shots = context.record.shots.list_shots(subject=subject, status=None)
    scored = [shot for shot in shots if _has_usable_score(context, shot)]
    history = list(_iter_history_samples(context, [shot for shot in scored if shot.week < week]))
    visit_shots = [shot for shot in scored if shot.week == week][len(history) - MAX_SAMPLE_COUNT :]
    current = {
        shot.uuid if shot.imported else shot.condition: shot
        for shot in visit_shots
        if shot.status in ACTIVE_STATUSES
    }.values()
    samples = [_create_sample(context, shot, shot in current) for shot in visit_shots]
    wrong_shots = [visit_shots[index] for index in find_wrong_expressions([*samples, *history])]
    exposed_shots = [
        shot for shot in wrong_shots if shot.status is Status.ACCEPTED and not _is_flagged(shot)
    ]
    for shot in current:
        named_shots = [shot] if shot in wrong_shots else []
        if shot.status is Status.PENDING:
            named_shots = exposed_shots + named_shots
        message = " ".join(_format_message(context, each.condition) for each in named_shots)
        fault = Fault(FAULT_CODE, message, refuses=shot in wrong_shots) if message else None
        _store_fault(context, shot, fault)
    return exposed_shots


def _has_usable_score(context: StudyContext, shot: Shot) -> bool:
    analysis, protocol = shot.analysis, context.protocol
    if not (analysis and _SCORE in analysis.quality and protocol.get_expression(shot.condition)):
        return False
    limits = protocol.get_quality_limits(shot.condition, context.settings.quality)
    return (
        shot.status is not Status.EXCLUDED
        and limits.checks_expression
        and _UNRELIABLE_SCORE_CODES.isdisjoint(fault.code for fault in analysis.faults)
    )


def _is_flagged(shot: Shot) -> bool:
    faults = shot.analysis.faults if shot.analysis else ()
    return any(fault.code == FAULT_CODE and fault.refuses for fault in faults)


def _create_sample(context: StudyContext, shot: Shot, is_current: bool) -> SmileSample:
    assert shot.analysis
    return SmileSample(
        shot.analysis.quality[_SCORE],
        context.protocol.get_expression(shot.condition) == "smiling",
        is_current,
        is_suspect=not is_current and _is_flagged(shot),
    )


def _iter_history_samples(context: StudyContext, shots: Sequence[Shot]) -> Iterator[SmileSample]:
    """Yield the median score of each expression over the latest accepted, undisputed `shots`."""
    trusted = [shot for shot in shots if shot.status is Status.ACCEPTED and not shot.disputed]
    samples = [_create_sample(context, shot, False) for shot in trusted[-_MAX_HISTORY_SHOT_COUNT:]]
    for is_smile_expected in (False, True):
        if group := [each for each in samples if each.is_smile_expected == is_smile_expected]:
            unflagged = [each for each in group if not each.is_suspect]
            score = median(each.score for each in unflagged or group)
            yield SmileSample(score, is_smile_expected, False, True, is_suspect=not unflagged)


def _format_message(context: StudyContext, condition: str) -> str:
    if context.protocol.get_expression(condition) == "smiling":
        return f"{condition} does not seem to show a smile. Retake {condition} with a broad smile."
    return f"{condition} seems to show a smile. Retake {condition} with a relaxed face."


def _store_fault(context: StudyContext, shot: Shot, fault: Fault | None) -> None:
    assert shot.analysis
    faults = tuple(each for each in shot.analysis.faults if each.code != FAULT_CODE)
    faults += (fault,) if fault else ()
    if faults != shot.analysis.faults:
        context.record.shots.set_analysis(shot.uuid, replace(shot.analysis, faults=faults))
