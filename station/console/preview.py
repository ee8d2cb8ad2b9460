"""Live preview frames and framing hints, computed off the GUI thread."""

import logging
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from drivers.rig import Rig
from drivers.streaming.camera_stream import CameraStream
from drivers.streaming.timeline import TimedFrame
from station.algorithms.geometry.calibration import get_image_size
from station.algorithms.geometry.warping import create_scaling
from station.algorithms.imaging.types import Image, Matrix
from station.algorithms.quality.findings import InputImage, PreviousShot
from station.algorithms.quality.guide import FramingGuide, FramingHint
from station.algorithms.quality.settings import QualityLimits
from station.console import display
from station.console.display import ThermalDisplay

_log = logging.getLogger(__name__)

_RENDER_INTERVAL_S = 1 / 120
_HINT_INTERVAL_S = 0.15
_MAX_PREVIEW_WIDTH_PX = 800
_RANGE_SMOOTHING = 0.1


@dataclass(frozen=True, eq=False)
class PreviewFrame:
    """One frame, ready to paint.

    Attributes:
        pixels: RGB, possibly downscaled.
        values: The full-size image: the visible pixels, or the thermal °C or counts.
        is_celsius: Whether `values` are temperatures.
        value_range: For a thermal frame, the values at the ends of the palette.
    """

    pixels: Image
    values: Image
    is_celsius: bool = False
    value_range: tuple[float, float] | None = None


@dataclass(frozen=True)
class FramingTarget:
    """The expression and quality limits of the next shot, and the visit's accepted shots."""

    expression: str | None
    limits: QualityLimits
    references: Sequence[PreviousShot] = ()


def get_preview_cameras(rig: Rig) -> Mapping[str, CameraStream]:
    """Return, by modality, the live stream of each camera, or the camera itself if it has none."""
    return {**rig.cameras, **rig.live_cameras}


class PreviewWorker:
    """Renders the frames of `rig` on background threads. Each attribute is replaced atomically.

    Attributes:
        previews: The latest frames by view name: "visible", "thermal" and "overlay".
        hint: The latest hint, with the target that it was computed for.
        target: What to compute hints for. None stops them.
        transform: Maps visible pixels to thermal pixels. None omits the overlay.
        guide_centres: By modality, where a face has the most margin in both images, as
            fractions of the image's width and height.
        thermal_display: Palette and range of the thermal frames.
    """

    def __init__(self) -> None:
        self.rig: Rig | None = None
        self.previews: Mapping[str, PreviewFrame] = {}
        self.hint: tuple[FramingTarget, FramingHint] | None = None
        self.target: FramingTarget | None = None
        self.transform: Matrix | None = None
        self.guide_centres: Mapping[str, tuple[float, float]] = {}
        self.thermal_display = ThermalDisplay()
        self._guide: FramingGuide | None = None
        self._rendered_frames: dict[str, TimedFrame | None] = {}
        self._evaluated_frames: list[TimedFrame] = []
        self._smoothed_range: tuple[float, float] | None = None
        self._render_lock = threading.Lock()
        self._active_event, self._stop_event = threading.Event(), threading.Event()
        loops = ((self._render_previews, _RENDER_INTERVAL_S), (self._update_hint, _HINT_INTERVAL_S))
        self._threads = [
            threading.Thread(
                target=self._run_periodically, args=loop, name=loop[0].__name__, daemon=True
            )
            for loop in loops
        ]
        for thread in self._threads:
            thread.start()

    def set_rig(self, rig: Rig | None) -> None:
        """Preview `rig` from now on. Thread-safe."""
        with self._render_lock:
            self.rig = rig
            self.transform, self.guide_centres, self._smoothed_range = None, {}, None
            self.previews, self._rendered_frames = {}, {}

    def set_active(self, is_active: bool) -> None:
        """Resume or pause rendering. Pausing discards the frames, which would become stale."""
        if is_active:
            self._active_event.set()
        else:
            self._active_event.clear()
            self.discard_frames()

    def discard_frames(self) -> None:
        """Never show a frame that has already been acquired. Thread-safe.

        A stills camera otherwise shows its last subject to the next one.
        """
        with self._render_lock:
            cameras = get_preview_cameras(self.rig) if self.rig else {}
            self._rendered_frames = {
                modality: camera.get_latest_frame() for modality, camera in cameras.items()
            }
            self.previews = {}

    def close(self) -> None:
        """Stop and join the threads."""
        self._stop_event.set()
        self._active_event.set()
        for thread in self._threads:
            thread.join()

    def _run_periodically(self, step: Callable[[], None], interval_s: float) -> None:
        while self._active_event.wait() and not self._stop_event.wait(interval_s):
            try:
                step()
            except Exception:  # One malformed frame must not end the preview.
                _log.exception("Cannot process a preview frame")
                self._stop_event.wait(1)

    def _get_new_frame(self, rig: Rig, modality: str) -> TimedFrame | None:
        camera = get_preview_cameras(rig).get(modality)
        frame = camera.get_latest_frame() if camera else None
        if frame is None or frame is self._rendered_frames.get(modality):
            return None
        self._rendered_frames[modality] = frame
        return frame

    def _render_previews(self) -> None:
        with self._render_lock:
            if self.rig is None or not self._active_event.is_set():
                return
            previews = dict(self.previews)
            if visible := self._get_new_frame(self.rig, "visible"):
                previews["visible"] = _render_visible(visible.pixels)
            if thermal := self._get_new_frame(self.rig, "thermal"):
                celsius = display.convert_to_celsius(
                    thermal.pixels, self.rig.cameras["thermal"].info
                )
                previews["thermal"] = self._render_thermal(thermal.pixels, celsius)
            # The overlay follows the visible camera, which has the lower frame rate.
            transform = self.transform
            if visible and "thermal" in previews and transform is not None:
                shot_width = self.rig.cameras["visible"].info.width
                previews["overlay"] = _render_overlay(previews, transform, shot_width)
            self.previews = previews

    def _render_thermal(self, counts: Image, celsius: Image | None) -> PreviewFrame:
        values, settings = counts if celsius is None else celsius, self.thermal_display
        current = np.array(display.get_display_range(values))
        previous = np.array(self._smoothed_range or current)
        low, high = previous + _RANGE_SMOOTHING * (current - previous)
        self._smoothed_range = float(low), float(high)
        value_range = settings.fixed_range or self._smoothed_range
        pixels = display.apply_palette(values, value_range, settings.palette)
        return PreviewFrame(pixels, values, celsius is not None, value_range)

    def _update_hint(self) -> None:
        rig, target = self.rig, self.target
        live_frames = {
            modality: (camera, frame)
            for modality, camera in (rig.live_cameras if rig else {}).items()
            if not camera.fault and (frame := camera.get_latest_frame())
        }
        frames = [frame for _, frame in live_frames.values()]
        if target is None or not frames:
            self.hint = None
            return
        if any(frame in self._evaluated_frames for frame in frames):
            return
        self._evaluated_frames = frames
        guide = self._guide = self._guide or FramingGuide(target.limits)
        if self.hint is None or self.hint[0] is not target:
            guide.reset()
        inputs = {
            modality: InputImage(
                frame.pixels,
                aligned=camera.settings.aligned,
                kelvin_per_count=camera.info.kelvin_per_count,
                kelvin_offset=camera.info.kelvin_offset,
                bit_depth=camera.info.bit_depth,
            )
            for modality, (camera, frame) in live_frames.items()
        }
        hint = guide.evaluate_frame(
            inputs.get("visible"),
            inputs.get("thermal"),
            target.expression,
            target.references,
        )
        self.hint = target, hint


def _render_visible(pixels: Image) -> PreviewFrame:
    # Subsampling first bounds the cost of the averaging, whatever the camera's resolution.
    step = max(1, pixels.shape[1] // (2 * _MAX_PREVIEW_WIDTH_PX))
    preview = pixels
    if step > 1:
        preview = cv2.resize(
            preview, None, fx=1 / step, fy=1 / step, interpolation=cv2.INTER_NEAREST
        )
    while preview.shape[1] > _MAX_PREVIEW_WIDTH_PX:
        preview = cv2.resize(preview, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return PreviewFrame(display.convert_for_display("visible", preview), pixels)


def _render_overlay(
    previews: Mapping[str, PreviewFrame], transform: Matrix, shot_width: int
) -> PreviewFrame:
    """Draw the overlay. `transform` applies to visible images of width `shot_width`."""
    visible, thermal = previews["visible"], previews["thermal"]
    upscaling = create_scaling(shot_width / get_image_size(visible.pixels)[0])
    pixels = display.draw_overlay(visible.pixels, thermal.pixels, transform @ upscaling)
    return PreviewFrame(pixels, thermal.values, thermal.is_celsius)
