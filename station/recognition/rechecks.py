"""Recomputation of identity checks after a correction, or on request."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from sessions.model import ACTIVE_STATUSES, Progress, Shot, Visit
from station.algorithms.matching.trials import FOLD_COUNT
from station.context import StudyContext
from station.recognition.messages import get_visit_verdict
from station.recognition.service import RecognitionService


@dataclass(frozen=True)
class DisputedVisit:
    subject: str
    week: int
    message: str


@dataclass(frozen=True)
class RecheckResult:
    shots: int
    """The number of shots checked."""
    disputed: tuple[DisputedVisit, ...]
    """The selected visits that are disputed afterwards."""


def recheck_visits(
    context: StudyContext,
    service: RecognitionService,
    *,
    subjects: Iterable[str] | None,
    weeks: Iterable[int] | None,
    all_visits: bool,
    progress: Progress | None = None,
) -> RecheckResult:
    """Recheck the visits that the filters select. With no filter, only stale shots are."""
    record = context.record
    ids = None if subjects is None else {record.subjects.get_subject(each).id for each in subjects}
    week_numbers = None if weeks is None else set(weeks)

    def filter_visits(visits: Iterable[Visit]) -> list[tuple[str, int]]:
        return [
            (visit.subject, visit.week)
            for visit in visits
            if (ids is None or visit.subject in ids)
            and (week_numbers is None or visit.week in week_numbers)
        ]

    is_selective = all_visits or ids is not None or week_numbers is not None
    visits = filter_visits(record.visits.list_visits()) if is_selective else None
    shot_count = recheck_shots(context, service, visits=visits, progress=progress)
    disputed = []
    for subject, week in filter_visits(record.visits.list_visits(disputed=True)):
        verdict = get_visit_verdict(record.shots.list_shots(subject=subject, week=week))
        disputed.append(DisputedVisit(subject, week, verdict.message))
    return RecheckResult(shot_count, tuple(disputed))


def recheck_shots(
    context: StudyContext,
    service: RecognitionService,
    *,
    visits: Iterable[tuple[str, int]] | None = None,
    progress: Progress | None = None,
) -> int:
    """Recompute and store identity checks.

    Args:
        context: The open study.
        service: The study's recognition service.
        visits: (subject, week) pairs. None selects the shots that corrections left stale.
        progress: Called with (done, total).

    Returns:
        The number of shots checked.
    """
    record = context.record
    if visits is None:
        stale = record.shots.list_stale_shots()
        shots = record.shots.list_shots(uuids=stale, status=None) if stale else []
    else:
        shots = [
            shot
            for subject, week in sorted(set(visits))
            for shot in record.shots.list_shots(subject=subject, week=week, status=ACTIVE_STATUSES)
        ]
    if not shots:
        return 0
    checked_count = 0
    service.prepare_gallery(progress)
    for group in _iter_holdout_groups(shots):
        for uuid in group:
            service.recheck_shot(uuid, group)
            checked_count += 1
            if progress:
                progress(checked_count, len(shots))
    return checked_count


def _iter_holdout_groups(shots: Sequence[Shot]) -> Iterator[list[str]]:
    """Yield groups of UUIDs that one model can leave out, each the size of a threshold fold.

    Groups go week by week, since a week's disputes decide what the next is compared with.
    Undisputed first visits come last: while a mislabelled later visit is in the gallery, its
    true subject appears to be enrolled twice.
    """
    first_weeks = {shot.subject: shot.week for shot in reversed(shots)}

    def get_order(shot: Shot) -> tuple[bool, int]:
        return shot.week == first_weeks[shot.subject] and not shot.disputed, shot.week

    for _, week_shots in groupby(sorted(shots, key=get_order), key=get_order):
        visits = [list(visit) for _, visit in groupby(week_shots, key=lambda shot: shot.visit)]
        for start in range(FOLD_COUNT):
            yield [shot.uuid for visit in visits[start::FOLD_COUNT] for shot in visit]
