"""A study's calibrations: storing a new one, getting the current one, and detecting drift."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from sessions.model import StoredCalibration
from station.algorithms.geometry.calibration import Calibration, Size
from station.algorithms.geometry.calibration_result import CalibrationSolution
from station.context import StudyContext
from station.errors import StationError

_UNSURE_ALARM_SHOT_COUNT = 4
"""This many consecutive faces with an unsure registration also raise the alarm."""


@dataclass(frozen=True)
class CalibrationCandidate:
    """A calibration that has been computed and validated, but not stored."""

    solution: CalibrationSolution
    source: str
    """One of "live", "pairs" and "points"."""
    skipped: Mapping[str, str] = field(default_factory=dict)
    """The reason for each unused pair, by its name."""


def accept_calibration(
    context: StudyContext,
    candidate: CalibrationCandidate,
    *,
    operator: str = "",
    override: str = "",
    at: datetime | None = None,
) -> str:
    """Store `candidate` as the current calibration, and return its ID.

    Raises:
        StationError: `candidate` has problems, and `override` gives no reason to accept it.
    """
    solution = candidate.solution
    reason = override.strip() if solution.problems else ""
    if solution.problems and not reason:
        raise StationError(f"The calibration was not accepted. {' '.join(solution.problems)}")
    data = {
        "model": solution.calibration.to_dict(),
        "source": candidate.source,
        "simulated": _is_simulated(context),
        "rms_px": solution.rms_px,
        "pairs": [
            {"name": view.name, "distance_m": view.distance_m, "rms_px": view.rms_px}
            for view in solution.views
        ],
        "problems": solution.problems,
    }
    return context.record.calibrations.add_calibration(
        data, operator=operator, override=reason, created_at=at
    )


def get_latest_calibration(context: StudyContext) -> StoredCalibration | None:
    """Return the newest calibration. A simulated one never applies to a real rig, or vice versa."""
    simulated = _is_simulated(context)
    stored = reversed(context.record.calibrations.list_calibrations())
    return next((item for item in stored if item.data["simulated"] == simulated), None)


def create_nominal_calibration(
    context: StudyContext, visible_size: Size, thermal_size: Size
) -> Calibration:
    """Return the calibration that the rig file's optics imply."""
    optics = context.rig.optics.model_dump() if context.rig else {}
    return Calibration.from_optics(visible_size, thermal_size, **optics)


def get_current_calibration(
    context: StudyContext, visible_size: Size, thermal_size: Size
) -> tuple[str | None, Calibration]:
    """Return the ID and the current calibration at these sizes. The nominal one has the ID None."""
    if stored := get_latest_calibration(context):
        calibration = Calibration.from_dict(stored.data["model"])
        if resized := calibration.with_sizes(visible_size, thermal_size):
            return stored.id, resized
    return None, create_nominal_calibration(context, visible_size, thermal_size)


def get_calibration_age_days(context: StudyContext, now: datetime | None = None) -> float | None:
    """Return the age of the newest calibration, or None if there is none."""
    stored = get_latest_calibration(context)
    if stored is None:
        return None
    return max(((now or datetime.now(UTC)) - stored.created_at) / timedelta(days=1), 0.0)


def detect_calibration_drift(context: StudyContext) -> str | None:
    """Return an alarm message if the latest shots show that a camera has moved, or else None."""
    settings = context.settings.registration
    # Shots without a face have no residual, so more shots are read than are needed.
    shots = context.record.shots.list_latest_shots(
        4 * max(settings.alarm_shots, _UNSURE_ALARM_SHOT_COUNT)
    )
    pairs = [shot for shot in shots if {"visible", "thermal"} <= shot.images.keys()]
    if not pairs:
        return None
    images = pairs[0].images
    current_id, _ = get_current_calibration(context, images["visible"].size, images["thermal"].size)
    residuals = [
        analysis.residual_px
        for shot in pairs
        if (analysis := shot.analysis) and analysis.transform and shot.eyes("visible")
        # A shot that predates this calibration is no evidence about it, even if reprocessed.
        if analysis.calibration == shot.capture.calibration == current_id
    ]
    latest_residuals = [residual for residual in residuals if residual is not None][
        : settings.alarm_shots
    ]
    if residuals[:_UNSURE_ALARM_SHOT_COUNT] == [None] * _UNSURE_ALARM_SHOT_COUNT:
        finding = (
            f"The last {_UNSURE_ALARM_SHOT_COUNT} faces could not be matched "
            "between the two images."
        )
    elif (
        len(latest_residuals) == settings.alarm_shots
        and min(latest_residuals) > settings.max_residual_px
    ):
        finding = f"The two images are {latest_residuals[0]:.1f} thermal pixels out of line."
    else:
        return None
    cause = (
        "A camera has probably been bumped." if current_id else "The cameras are not calibrated."
    )
    return f"{finding} {cause} Check their mounts, and calibrate before the next subject."


def _is_simulated(context: StudyContext) -> bool:
    return bool(context.rig and context.rig.simulated)
