"""Reanalysis of stored shots from their raw images, after a new calibration or detector."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from sessions.formats.images import ImageError
from sessions.model import Progress, Shot, Status, StoredCalibration
from sessions.operations.decoding_update import upgrade_decoding
from sessions.worker_pool import map_with_workers
from station.algorithms.geometry.registration import register_pair
from station.algorithms.imaging.defects import correct_bad_pixels
from station.algorithms.imaging.types import Eyes, Image
from station.analysis.analyser import MIN_POOL_SHOT_COUNT, ShotAnalyser, read_pixels
from station.analysis.expressions import update_expression_faults
from station.context import StudyContext

# Residuals within this tolerance are equivalent, and the newer calibration is preferred.
_RESIDUAL_TOLERANCE_PX = 0.3
_EYE_MOVEMENT_TOLERANCE = 0.005


@dataclass(frozen=True)
class ReprocessResult:
    shots: int
    recalibrated: int
    """The number of shots that now use another calibration."""
    moved: int
    """The number of shots whose eyes moved, which invalidates their subjects' checks."""
    unreadable: tuple[str, ...]
    """The error message of each shot that was skipped."""


def reanalyse_shots(
    context: StudyContext,
    shots: Sequence[Shot],
    *,
    calibration: str | None = None,
    progress: Progress | None = None,
) -> ReprocessResult:
    """Recompute the analysis of `shots`, keeping their statuses and manually placed eyes.

    A camera may have moved since a shot was taken. Unless `calibration` is given, each shot takes
    the one with the lowest residual among its own, the next and the newest.
    """
    record, analyser = context.record, ShotAnalyser(context)
    if calibration is not None:
        calibration = record.calibrations.get_calibration(calibration).id
    history = record.calibrations.list_calibrations()
    unreadable: list[str] = []

    def read_or_report(shot: Shot) -> Mapping[str, Image]:
        try:
            return read_pixels(shot, needs_colour=False)
        except ImageError as error:
            unreadable.append(str(error))
            return {}

    def reanalyse_visit(visit: Sequence[Shot]) -> list[tuple[Shot, Shot]]:
        visit_shots = record.shots.list_shots(
            subject=visit[0].subject, week=visit[0].week, status=None
        )
        requested_uuids = {shot.uuid for shot in visit}
        accepted_shots: list[Shot] = []
        changes = []
        for before in visit_shots:
            after = before
            if before.uuid in requested_uuids:
                after = upgrade_decoding(record, before)
            if before.uuid in requested_uuids and (pixels := read_or_report(after)):
                calibration_id = (
                    calibration
                    if calibration and analyser.get_calibration(before, calibration)
                    else _select_calibration(context, analyser, before, pixels, history)
                )
                previous_shots = [
                    shot for shot in accepted_shots if shot.condition != before.condition
                ]
                after = analyser.analyse_shot(
                    after, pixels, calibration_id=calibration_id, previous_shots=previous_shots
                )
                changes.append((before, after))
            if after.status is Status.ACCEPTED:
                accepted_shots.append(after)
        return changes

    def reanalyse_and_count(visit: Sequence[Shot]) -> tuple[int, int, int]:
        changes = reanalyse_visit(visit)
        recalibrated = sum(
            _get_calibration_id(old) != _get_calibration_id(new) for old, new in changes
        )
        moved = sum(_have_eyes_moved(old, new) for old, new in changes)
        if moved:  # Immediately, so that an interrupted run leaves no outdated check.
            record.shots.invalidate_checks(visit[0].subject)
        return len(changes), recalibrated, moved

    ordered = sorted(shots, key=lambda shot: shot.visit)
    visits = [list(visit) for _, visit in groupby(ordered, lambda shot: shot.visit)]
    results = map_with_workers(
        reanalyse_and_count, visits, progress, uses_processes=len(shots) >= MIN_POOL_SHOT_COUNT
    )
    # In week order, because a visit is compared with the new scores of its earlier weeks.
    for week, subject in sorted({(shot.week, shot.subject) for shot in shots}):
        update_expression_faults(context, subject, week)
    return ReprocessResult(
        sum(count for count, _, _ in results),
        sum(count for _, count, _ in results),
        sum(count for _, _, count in results),
        tuple(sorted(unreadable)),
    )


def correct_eyes(
    context: StudyContext,
    uuid: str,
    eyes: Mapping[str, Sequence[float] | None],
    *,
    operator: str = "",
    reason: str = "",
) -> Shot:
    """Set a shot's `eyes` by modality in one transaction. None restores the detected eyes."""
    record = context.record
    with record.transaction():
        for modality, positions in eyes.items():
            record.shots.correct_eyes(uuid, modality, positions, operator=operator, reason=reason)
    # Thermal eyes that come from the registration depend on the visible ones.
    reanalyse_shots(context, [record.shots.get_shot(uuid)])
    return record.shots.get_shot(uuid)


def _get_calibration_id(shot: Shot) -> str | None:
    return shot.analysis.calibration if shot.analysis else shot.capture.calibration


def _select_calibration(
    context: StudyContext,
    analyser: ShotAnalyser,
    shot: Shot,
    pixels: Mapping[str, Image],
    history: Sequence[StoredCalibration],
) -> str | None:
    current_id = _get_calibration_id(shot)
    later_ids = [
        stored.id for stored in history if shot.taken_at and stored.created_at > shot.taken_at
    ]
    eyes = shot.eyes("visible")
    candidates = {
        key: model
        for key in (*later_ids[-1:], *later_ids[:1], current_id)
        if (model := analyser.get_calibration(shot, key))
    }
    if eyes is None or not candidates.keys() - {current_id}:
        return current_id
    thermal = correct_bad_pixels(pixels["thermal"])
    residuals = {}
    for key, model in candidates.items():
        registration = register_pair(
            pixels["visible"], thermal, model, eyes, context.settings.registration
        )
        residuals[key] = math.inf if registration.residual_px is None else registration.residual_px
    lowest = min(residuals.values())
    if math.isinf(lowest):
        return current_id
    return next(
        key for key, residual in residuals.items() if residual <= lowest + _RESIDUAL_TOLERANCE_PX
    )


def _have_eyes_moved(before: Shot, after: Shot) -> bool:
    for modality in before.images:
        old, new = before.eyes(modality), after.eyes(modality)
        if old is None or new is None:
            if old != new:
                return True
        elif Eyes(*new).measure_error(Eyes(*old)) > _EYE_MOVEMENT_TOLERANCE:
            return True
    return False
