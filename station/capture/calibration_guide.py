"""Live calibration: guides an operator through views of the target."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from drivers.interfaces import LAMPS
from drivers.rig import Rig
from sessions.model import Progress
from station.algorithms.geometry import target
from station.algorithms.geometry.target_finder import (
    TargetNotFoundError,
    TargetObservation,
    find_target,
    find_target_points,
)
from station.algorithms.imaging.defects import correct_bad_pixels
from station.algorithms.imaging.types import Image, Points
from station.calibration.inputs import calibrate_from_observations
from station.calibration.store import CalibrationCandidate
from station.capture.pairing import acquire_pairs
from station.context import StudyContext
from station.errors import StationError

TARGET_POSITIONS = (
    "where the subject's face will be, facing the cameras",
    "20 cm nearer the cameras, facing them",
    "20 cm behind the chair, facing the cameras",
    "at the chair, to the left of the image, turned 20° to the right",
    "at the chair, to the right of the image, turned 20° to the left",
    "at the chair, high in the image, tipped 20° forward",
    "at the chair, low in the image, tipped 20° back",
    "20 cm nearer the cameras, in the top left of the image, a little turned",
    "20 cm nearer the cameras, in the bottom right of the image, a little turned",
    "20 cm behind the chair, in the top right of the image, a little turned",
    "20 cm behind the chair, in the bottom left of the image, a little turned",
    "where the subject's face will be, with one corner raised",
)

_STILLNESS_INTERVAL_S = 0.1
_MAX_DRIFT_PX = 1.0
"""Within `_STILLNESS_INTERVAL_S`, since the two exposures are not simultaneous."""
_DUPLICATE_VIEW_DISTANCE_PX = 3.0
_MIN_MOVEMENT = 0.06
"""Between consecutive hands-free views, as a fraction of the target's extent."""
_MAX_FAILED_ATTEMPT_COUNT = 10


@dataclass(frozen=True, eq=False)
class ViewFeedback:
    captured: bool
    message: str
    """Why the view was not captured, or a confirmation."""
    points_px: Mapping[str, Points]
    """The marker centres (N, 2) found in each camera's frame, even if the view failed."""


class CalibrationGuide:
    """One live calibration on an open rig. Leaving its `with` block switches the lamps off.

    Show `prompt` and call `capture_view` or `poll_view` until `is_complete`. Then store the result
    of `solve_calibration` with `Study.accept_calibration`. The calls block and may raise
    `DeviceLost`, which keeps the views captured so far.
    """

    def __init__(
        self,
        context: StudyContext,
        rig: Rig,
        *,
        view_count: int = len(TARGET_POSITIONS),
        side_mm: float | None = None,
    ) -> None:
        if not (rig.visible and rig.thermal and rig.settings.registered):
            raise StationError(
                "This rig does not have two cameras that see one scene, so there is nothing to "
                "calibrate. Check `thermal`, `visible` and `registered` in its file."
            )
        self.view_count = view_count
        self.observations: dict[str, TargetObservation] = {}
        self._context, self._rig, self._side_mm = context, rig, side_mm
        self._thermal = rig.thermal
        self._position_index = 0
        self._pose_count = 0
        self._pattern = target.render_pattern()

    def __enter__(self) -> Self:
        try:
            self._thermal.run_shutter_correction()
            self._switch_lamps_on()
            self._move_simulated_target()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._rig.lights.switch_off()
        if scene := self._rig.scene:
            scene.leave()

    @property
    def is_complete(self) -> bool:
        return len(self.observations) >= self.view_count

    @property
    def prompt(self) -> str:
        position = TARGET_POSITIONS[self._position_index % len(TARGET_POSITIONS)]
        number = len(self.observations) + 1
        return f"View {number} of {self.view_count}: hold the warm target {position}."

    def capture_view(self) -> str | None:
        """Capture a view. Return None on success, or else the reason, keeping the prompt."""
        return self._add_view(*self._acquire_images(), min_movement=0.0)

    def poll_view(self) -> ViewFeedback:
        """Capture a view if the target is visible, still and moved. Call it in a loop."""
        visible, thermal, later_thermal = self._acquire_images()
        reason = self._add_view(visible, thermal, later_thermal, _MIN_MOVEMENT)
        visible_px, thermal_px = find_target_points(visible, thermal)
        message = f"Not taken: {reason}" if reason else f"View {len(self.observations)} taken."
        return ViewFeedback(not reason, message, {"visible": visible_px, "thermal": thermal_px})

    def capture_all_views(
        self, show_message: Callable[[str], object] = str, pause_s: float = 0.0
    ) -> None:
        """Capture views `pause_s` apart, until complete or ten attempts in a row fail."""
        failure_count = 0
        while not self.is_complete and failure_count < _MAX_FAILED_ATTEMPT_COUNT:
            show_message(self.prompt)
            self._rig.clock.sleep(pause_s)
            reason = self.capture_view()
            failure_count = failure_count + 1 if reason else 0
            if reason:
                show_message(f"Not taken: {reason}")

    def skip_position(self) -> None:
        """Prompt for the next position, when this one cannot be reached or seen."""
        self._position_index += 1

    def solve_calibration(self, progress: Progress | None = None) -> CalibrationCandidate:
        """Solve with the views so far. More may be captured afterwards."""
        return calibrate_from_observations(
            self._context,
            self.observations,
            source="live",
            skipped={},
            side_mm=self._side_mm,
            progress=progress,
        )

    def _add_view(
        self, visible: Image, thermal: Image, later_thermal: Image, min_movement: float
    ) -> str | None:
        self._move_simulated_target()
        try:
            observation = find_target(visible, thermal)
        except TargetNotFoundError as error:
            return str(error)
        if _measure_drift_px(observation, thermal, later_thermal) > _MAX_DRIFT_PX:
            return "the target was moving; rest it on something"
        others = list(self.observations.values())
        if any(_is_same_view(observation, other) for other in others) or (
            others and _measure_movement(observation, others[-1]) < min_movement
        ):
            return "the target is where it was for an earlier view; move it"
        self.observations[f"{len(others) + 1:02}"] = observation
        self._position_index += 1
        return None

    def _switch_lamps_on(self) -> None:
        self._rig.lights.set_levels(dict.fromkeys(LAMPS, 1.0))

    def _move_simulated_target(self) -> None:
        """On a simulated rig, show the target in its next pose."""
        if scene := self._rig.scene:
            scene.show_target(self._pattern, target.SIZE_M, self._pose_count)
            self._pose_count += 1

    def _acquire_images(self) -> tuple[Image, Image, Image]:
        """Acquire a visible image, its paired thermal image, and a slightly later thermal one."""
        self._switch_lamps_on()
        start_s = max(self._rig.clock.now(), self._rig.lights.settled_s)
        (pair,) = acquire_pairs(self._rig.cameras, start_s)
        thermal = later_frame = pair["thermal"]
        if not self._thermal.settings.stills:
            later_frame = next(
                self._thermal.iter_frames_after(thermal.exposed_s + _STILLNESS_INTERVAL_S)
            )
        return (
            pair["visible"].pixels,
            correct_bad_pixels(thermal.pixels),
            correct_bad_pixels(later_frame.pixels),
        )


def _measure_drift_px(observation: TargetObservation, before: Image, after: Image) -> float:
    """Measure how far the target moved between two thermal images."""
    left, top, width, height = cv2.boundingRect(observation.thermal_px.astype(np.float32))
    first, second = (
        image[max(top, 0) : top + height, max(left, 0) : left + width].astype(np.float32)
        for image in (before, after)
    )
    window = cv2.createHanningWindow(first.shape[::-1], cv2.CV_32F)
    shift, _ = cv2.phaseCorrelate(first - first.mean(), second - second.mean(), window)
    return float(np.linalg.norm(shift))


def _measure_movement(current: TargetObservation, previous: TargetObservation) -> float:
    """Measure the largest shift of the bounding box's edges, as a fraction of its size."""
    box, previous_box = (
        np.array([each.thermal_px.min(axis=0), each.thermal_px.max(axis=0)])
        for each in (current, previous)
    )
    return float(np.abs(box - previous_box).max() / np.ptp(previous_box, axis=0).max())


def _is_same_view(first: TargetObservation, other: TargetObservation) -> bool:
    distances_px = np.linalg.norm(first.thermal_px[:, None] - other.thermal_px, axis=2).min(axis=1)
    return bool(distances_px.max() < _DUPLICATE_VIEW_DISTANCE_PX)
