"""Recorded images as a camera: a manifest's images on each trigger, or a video file in a loop."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from drivers.clock import Clock
from drivers.errors import DeviceError, DeviceLost, create_not_open_error
from drivers.interfaces import CameraInfo, Frame, NativeFile

_VIDEO_BACKLOG_FRAMES = 32
_DEFAULT_RATE_HZ = 30.0


@dataclass(frozen=True)
class Recording:
    """One image of a manifest."""

    subject: str
    week: int
    condition: str
    modality: str
    load: Callable[[], tuple[NDArray[Any], NativeFile | None]]
    """Returns the pixels, and their file if it can be stored as it is."""


ManifestReader = Callable[[Path], Iterable[Recording]]


class ReplayActor:
    """The current subject and week, and the conditions prompted so far."""

    def __init__(self) -> None:
        self.current_visit: tuple[str, int] | None = None
        self.cues: list[str] = []

    def seat(self, subject: str, week: int) -> None:
        self.current_visit, self.cues = (subject, week), []

    def cue(self, condition: str) -> None:
        self.cues.append(condition)

    def leave(self) -> None:
        self.current_visit, self.cues = None, []


class ManifestCamera:
    """Stills of the actor's subject. A retake returns that condition's next image, if any."""

    def __init__(
        self,
        name: str,
        modality: str,
        manifest: Path,
        read_manifest: ManifestReader,
        actor: ReplayActor,
        clock: Clock,
    ) -> None:
        self._name = name
        self._modality = modality
        self._manifest = manifest
        self._read_manifest = read_manifest
        self._actor = actor
        self._clock = clock
        self._visits: dict[tuple[str, int], list[Recording]] = {}
        self._frame_id = 0

    def open(self) -> None:
        visits = defaultdict(list)
        for recording in self._read_manifest(self._manifest):
            if recording.modality == self._modality:
                visits[recording.subject, recording.week].append(recording)
        if not visits:
            raise DeviceError(
                self._name,
                f"{self._manifest} names no {self._modality} image",
                "Give this camera another manifest, or remove it from the rig file.",
            )
        self._visits = dict(visits)
        self._blank_image = np.zeros_like(next(iter(visits.values()))[0].load()[0])

    def describe(self) -> CameraInfo:
        height, width = self._blank_image.shape[:2]
        return CameraInfo(
            "replay", "manifest", None, width, height, 8 * self._blank_image.itemsize, None
        )

    def read(self, timeout_s: float) -> Frame | None:
        if not self._visits:
            raise create_not_open_error(self._name)
        self._frame_id += 1
        pixels, native = self._load_image()
        return Frame(pixels, self._frame_id, self._clock.now(), native=native)

    def _load_image(self) -> tuple[NDArray[Any], NativeFile | None]:
        visit, cues = self._actor.current_visit, self._actor.cues
        if visit is None:
            return self._blank_image.copy(), None
        images = [
            image
            for image in self._visits.get(visit, [])
            if not cues or image.condition == cues[-1]
        ]
        if not images:
            shot = f"subject {visit[0]}, week {visit[1]}" + (f", {cues[-1]}" if cues else "")
            raise DeviceError(
                self._name,
                f"{self._manifest} has no {self._modality} image of {shot}",
                "Skip this shot, or add it to the manifest.",
            )
        retake_count = cues.count(cues[-1]) - 1 if cues else 0
        return images[retake_count % len(images)].load()

    def flush(self) -> None:
        """Do nothing: stills are not queued."""

    def correct(self) -> bool:
        return False

    def close(self) -> None:
        self._visits = {}


class VideoCamera:
    """A video file, played in a loop at its own rate by the station's clock."""

    def __init__(self, name: str, video: Path, clock: Clock, *, grayscale: bool) -> None:
        self._name = name
        self._video = video
        self._clock = clock
        self._conversion = cv2.COLOR_BGR2GRAY if grayscale else cv2.COLOR_BGR2RGB
        self._capture = cv2.VideoCapture()
        self._next_id = 0

    def open(self) -> None:
        if not (self._video.is_file() and self._capture.open(str(self._video))):
            raise self._create_read_error()
        self._rate_hz = self._capture.get(cv2.CAP_PROP_FPS) or _DEFAULT_RATE_HZ
        self._start_s = self._clock.now() - self._next_id / self._rate_hz

    def describe(self) -> CameraInfo:
        width = int(self._capture.get(cv2.CAP_PROP_FRAME_WIDTH))
        height = int(self._capture.get(cv2.CAP_PROP_FRAME_HEIGHT))
        return CameraInfo("replay", "video", None, width, height, 8, self._rate_hz)

    def read(self, timeout_s: float) -> Frame | None:
        self._next_id = max(self._next_id, self._count_due_frames() - _VIDEO_BACKLOG_FRAMES)
        due_s = self._start_s + self._next_id / self._rate_hz
        wait_s = due_s - self._clock.now()
        self._clock.sleep(min(wait_s, timeout_s))
        if wait_s > timeout_s:
            return None
        success, pixels = self._capture.read()
        if not success:
            self._capture.set(cv2.CAP_PROP_POS_FRAMES, 0)
            success, pixels = self._capture.read()
        if not success:
            raise self._create_read_error()
        self._next_id += 1
        return Frame(cv2.cvtColor(pixels, self._conversion), self._next_id, due_s)

    def flush(self) -> None:
        self._next_id = max(self._next_id, self._count_due_frames())

    def correct(self) -> bool:
        return False

    def close(self) -> None:
        self._capture.release()

    def _count_due_frames(self) -> int:
        return int((self._clock.now() - self._start_s) * self._rate_hz) + 1

    def _create_read_error(self) -> DeviceLost:
        return DeviceLost(
            self._name, f"cannot play {self._video}", "Name a video file in the rig file."
        )
