"""Checks of the rig's geometry: the size of a face in each image, and the calibration."""

import math
from collections.abc import Iterator

from drivers.rig import Rig
from station.algorithms.quality.settings import QualityLimits
from station.calibration import store
from station.capture.diagnostics.results import Finding, Level
from station.capture.shot_builder import is_registered
from station.context import StudyContext

_MEAN_EYE_DISTANCE_M = 0.063
_SMALL_EYE_DISTANCE_M = 0.055
"""Almost every adult's eyes are at least this far apart."""
_FACE_HEIGHT_M = 0.18
"""From hairline to chin, which the `out_of_frame` check requires in the image."""


def check_optics(rig: Rig, limits: QualityLimits) -> Iterator[Finding]:
    """Check that a face at `subject_distance_m` meets `limits` and fits in the frame."""
    optics = rig.settings.optics
    distance_m = optics.subject_distance_m
    for modality, fov_deg, min_px in (
        ("thermal", optics.thermal_fov_deg, limits.min_thermal_inter_eye_distance_px),
        ("visible", optics.visible_fov_deg, limits.min_inter_eye_distance_px),
    ):
        camera = rig.cameras.get(modality)
        if not camera or camera.fault or camera.settings.aligned or camera.info.driver == "replay":
            continue
        focal_length_px = camera.info.width / (2 * math.tan(math.radians(fov_deg) / 2))
        px_per_m = focal_length_px / distance_m
        mean_px = _MEAN_EYE_DISTANCE_M * px_per_m
        topic = f"{modality} optics"
        message = f"the eyes are about {mean_px:.1f} px apart at a distance of {distance_m:g} m"
        if _SMALL_EYE_DISTANCE_M * px_per_m < min_px and "too_small" not in limits.ignore:
            max_distance_m = math.floor(20 * _SMALL_EYE_DISTANCE_M * focal_length_px / min_px) / 20
            level, extent = (Level.FAILED, "most") if mean_px < min_px else (Level.WARNING, "some")
            message += f", so {extent} faces will be too small ({min_px:g} px is the minimum)"
            remedy = f"Seat the subject within {max_distance_m:g} m, or use a narrower lens"
        elif _FACE_HEIGHT_M * px_per_m > camera.info.height and "out_of_frame" not in limits.ignore:
            min_distance_m = 1.25 * _FACE_HEIGHT_M * focal_length_px / camera.info.height
            level, message = Level.FAILED, f"{message}, so a face does not fit in the frame"
            remedy = f"Seat the subject at least {min_distance_m:.1f} m away, or use a wider lens"
        else:
            yield Finding(topic, Level.OK, message)
            continue
        yield Finding(topic, level, message, f"{remedy}. Then update optics in the rig file.")


def check_calibration(context: StudyContext, rig: Rig) -> Iterator[Finding]:
    """Check that a two-camera rig has a recent calibration that still matches it."""
    if not is_registered(rig):
        return
    age_days = store.get_calibration_age_days(context, rig.clock.utc())
    if age_days is None:
        problem = "the cameras have not been calibrated"
    elif not _has_matching_calibration(context, rig):
        problem = "it was made for other image sizes"
    elif drift_message := store.detect_calibration_drift(context):
        problem = drift_message.rstrip(".")
    elif age_days > context.settings.registration.max_calibration_age_days:
        problem = f"{age_days:.0f} days old"
    else:
        yield Finding("calibration", Level.OK, f"{age_days:.0f} days old")
        return
    yield Finding("calibration", Level.WARNING, problem, "Run station calibrate.")


def _has_matching_calibration(context: StudyContext, rig: Rig) -> bool:
    cameras = (rig.cameras["visible"], rig.cameras["thermal"])
    if any(camera.fault for camera in cameras):
        return True
    visible_size, thermal_size = ((camera.info.width, camera.info.height) for camera in cameras)
    return store.get_current_calibration(context, visible_size, thermal_size)[0] is not None
