"""Continuous identification from the cameras. No frame or feature is written to disk."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Self, TypeVar

from drivers.clock import Clock
from drivers.rig import Rig
from drivers.streaming.camera_stream import CameraStream
from sessions.parallel import limit_blas_threads
from station.algorithms.imaging.types import Face
from station.algorithms.matching.debounce import IdentityDebouncer
from station.algorithms.matching.samples import Sample
from station.algorithms.quality.liveness import Liveness, assess_liveness
from station.capture.devices import create_rig
from station.capture.pairing import FramePair, acquire_pairs
from station.context import StudyContext
from station.errors import StationError
from station.recognition.probe_extraction import Probe
from station.recognition.results import NO_FACE_MESSAGE, Identity, Verification
from station.recognition.service import RecognitionService

_Result = TypeVar("_Result", Identity, Verification)

_PERIOD_S = 0.05
_PROBE_WINDOW_S = 0.5
"""Samples this recent are averaged into one probe."""
_TRACK_TIMEOUT_S = 0.3
"""A blink or a turn may hide a face for this long. After that, the next face starts a new track."""
_DEBOUNCE_COUNT = 3
_SETTLED_PROBE_COUNT = 15
_MAX_FRAME_AGE_S = 0.2
_MAX_HALF_EXPOSURE_S = 0.02

_LIVENESS_MESSAGES = {
    Liveness.NOT_WARM: "No name: the thermal camera sees no warm face there. Is it a photograph?",
    Liveness.NO_STRUCTURE: "No name: the thermal image is not that of a face. "
    "Is it a photograph or a screen?",
}
_UNCHECKED_MESSAGE = "With no thermal camera, a photograph cannot be told from a person."


@dataclass(frozen=True)
class LiveAnswer:
    """The result for one pair of frames."""

    time_s: float
    """The frames' exposure time, on the rig's clock."""
    identity: Identity
    faces: Mapping[str, Face]
    """The face in each camera's frame, for drawing."""
    settled: bool
    """It names a subject, or one face has been tracked for long enough to give no name."""


class LiveIdentifier:
    """Identifies the seated person on an open rig. Not thread-safe.

    Entering sets the lamps, and leaving switches them off. With `thermal_only` they stay off.
    A stills camera contributes its live view, or its stills if the rig has no video at all.
    """

    def __init__(
        self,
        context: StudyContext,
        rig: Rig,
        recognition_service: RecognitionService,
        *,
        thermal_only: bool = False,
    ) -> None:
        self.rig = rig
        self._recognition_service = recognition_service
        self._probe_extractor = recognition_service.create_probe_extractor()
        self.cameras = _select_cameras(rig, thermal_only)
        first_step = context.protocol.get_step(context.protocol.shots[0])
        self._lamps = first_step.lamps if "visible" in self.cameras else {}
        self._aligned = [name for name, camera in self.cameras.items() if camera.settings.aligned]
        self._has_only_stills = all(camera.settings.stills for camera in self.cameras.values())
        self._samples: deque[tuple[float, Sample]] = deque()
        self._previous_probe = Probe({}, {})
        self._rejection_message = ""
        self._rejection_count = 0
        self._due_s = self._exposed_s = self._lamps_settled_s = 0.0
        self._reset_track()

    def __enter__(self) -> Self:
        self.rig.lights.set_levels(self._lamps)
        self._lamps_settled_s = self.rig.lights.settled_s if self._lamps else 0.0
        return self

    def __exit__(self, *_: object) -> None:
        self._reset_track()
        self.rig.lights.switch_off()

    def __iter__(self) -> Iterator[LiveAnswer]:
        while True:
            yield self.answer()

    def answer(self) -> LiveAnswer:
        """Identify the person in the newest frames. Blocks to give at most 20 answers a second.

        Raises:
            DeviceLost: A camera disconnected. Call again after `rig.wait_for_reconnect`.
        """
        pair = self._acquire_latest_pair()
        previous_s = self._exposed_s
        self._exposed_s = min(frame.exposed_s for frame in pair.values())
        probe = self._previous_probe = self._probe_extractor.extract_probe(
            {modality: frame.pixels for modality, frame in pair.items()},
            self._aligned,
            None if self._has_only_stills else self._previous_probe,
        )
        self._rejection_message = self._check_liveness(probe) if probe.sample else ""
        self._rejection_count = self._rejection_count + 1 if self._rejection_message else 0
        self._update_track({} if self._rejection_message else probe.sample, previous_s)
        if self._rejection_message:
            identity = Identity(None, self._rejection_message, liveness="failed")
            is_settled = self._has_only_stills or self._rejection_count >= _SETTLED_PROBE_COUNT
            return LiveAnswer(self._exposed_s, identity, probe.faces, is_settled)
        if not self._samples:
            identity = Identity(None, NO_FACE_MESSAGE)
            return LiveAnswer(self._exposed_s, identity, {}, settled=self._has_only_stills)

        candidate_list = self._recognition_service.rank_candidates(self._list_samples())
        subject = self._debouncer.update_identity(candidate_list)
        identity = Identity.from_candidate_list(candidate_list, subject)
        is_settled = self._has_only_stills or self._probe_count >= _SETTLED_PROBE_COUNT
        return LiveAnswer(
            self._exposed_s,
            self._add_liveness(identity, is_match=subject is not None),
            probe.faces,
            subject is not None or is_settled,
        )

    def verify_claim(self, subject: str) -> Verification:
        """Verify that the face of the latest answers is that of `subject`."""
        samples = [] if self._rejection_message else self._list_samples()
        verification = self._recognition_service.verify_samples(subject, samples)
        if self._rejection_message:
            return replace(verification, message=self._rejection_message, liveness="failed")
        return self._add_liveness(verification, verification.accepted) if samples else verification

    def _check_liveness(self, probe: Probe) -> str:
        """Return why `probe` is not of a living face, or an empty string."""
        if probe.thermal_counts is None:
            return ""
        camera = self.cameras["thermal"]
        if probe.thermal_eyes is None and not camera.settings.aligned:
            return _LIVENESS_MESSAGES[Liveness.NOT_WARM]
        info = camera.info
        scale = (info.kelvin_per_count, info.kelvin_offset) if info.kelvin_per_count else None
        liveness = assess_liveness(probe.thermal_counts, probe.thermal_eyes, scale)
        return _LIVENESS_MESSAGES.get(liveness, "")

    def _add_liveness(self, result: _Result, is_match: bool) -> _Result:
        if "thermal" in self.cameras:
            return replace(result, liveness="live")
        return (
            replace(result, message=f"{result.message} {_UNCHECKED_MESSAGE}")
            if is_match
            else result
        )

    def _list_samples(self) -> list[Sample]:
        return [sample for _, sample in self._samples]

    def _update_track(self, sample: Sample, previous_s: float) -> None:
        last_seen_s = self._samples[-1][0] if self._samples else self._exposed_s
        # A slow computer skips frames, which does not mean that the face was lost.
        is_consecutive = sample and last_seen_s == previous_s
        timeout_s = 4 * _PROBE_WINDOW_S if is_consecutive else _TRACK_TIMEOUT_S
        if self._has_only_stills or self._exposed_s - last_seen_s > timeout_s:
            self._reset_track()
        if sample:
            self._samples.append((self._exposed_s, sample))
            self._probe_count += 1
            while self._samples[0][0] < self._exposed_s - _PROBE_WINDOW_S:
                self._samples.popleft()

    def _reset_track(self) -> None:
        self._samples.clear()
        self._debouncer = IdentityDebouncer(1 if self._has_only_stills else _DEBOUNCE_COUNT)
        self._probe_count = 0

    def _acquire_latest_pair(self) -> FramePair:
        clock = self.rig.clock
        clock.sleep(max(self._due_s, self._lamps_settled_s) - clock.now())
        self._due_s = max(self._due_s + _PERIOD_S, clock.now() + _PERIOD_S / 2)
        after_s = max(self._exposed_s, self._lamps_settled_s, clock.now() - _MAX_FRAME_AGE_S)
        latest_frames = [camera.get_latest_frame() for camera in self.cameras.values()]
        if clock.virtual:
            after_s = clock.now()
        elif times_s := [frame.exposed_s for frame in latest_frames if frame]:
            after_s = max(after_s, min(times_s) - _MAX_HALF_EXPOSURE_S)
        return acquire_pairs(self.cameras, after_s + 1e-6)[0]


@contextmanager
def open_live_identifier(
    context: StudyContext,
    recognition_service: RecognitionService,
    *,
    thermal_only: bool = False,
    clock: Clock | None = None,
    prompt_operator: Callable[[str], object] | None = None,
) -> Iterator[LiveIdentifier]:
    """Open the study's rig for live identification. `prompt_operator` is for manual lamps."""
    rig = create_rig(context, clock, prompt_operator)
    if not rig.settings.simulated and context.record.get_lock_purpose() == "capture":
        raise StationError("A capture is using the cameras and lamps. Identify from its console.")
    with (
        limit_blas_threads(),
        rig,
        LiveIdentifier(context, rig, recognition_service, thermal_only=thermal_only) as live,
    ):
        yield live


def _select_cameras(rig: Rig, thermal_only: bool) -> dict[str, CameraStream]:
    if thermal_only and rig.thermal is None:
        raise StationError("This rig has no thermal camera. Identify with its visible one.")
    # The liveness check needs the thermal camera, even if it gives only stills.
    thermal = {"thermal": rig.thermal} if rig.thermal else {}
    return thermal if thermal_only else thermal | (rig.live_cameras or rig.cameras)
