"""The devices of a rig file, constructed, opened and closed together."""

from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Self, assert_never

from drivers.cameras.raw_validation import validate_raw_counts
from drivers.cameras.settings import (
    DslrSettings,
    GenTLSettings,
    GigeSettings,
    RawThermalSettings,
    ReplaySettings,
    UvcThermalSettings,
    UvcVisibleSettings,
)
from drivers.clock import Clock
from drivers.errors import DeviceError, RigError
from drivers.interfaces import Camera, Lights, SubjectActor
from drivers.lights.manual import ManualLights, OperatorPrompt
from drivers.lights.passive import NoLights, ReplayLights
from drivers.lights.service import LightingService
from drivers.lights.settings import (
    EnttecSettings,
    ManualLightsSettings,
    ModbusSettings,
    NoLightsSettings,
    RelaySettings,
    ReplayLightsSettings,
)
from drivers.plugins import LightsPlugin, ThermalCameraPlugin, VisibleCameraPlugin
from drivers.replay import ManifestCamera, ManifestReader, ReplayActor, VideoCamera
from drivers.rig_settings import AnyThermalSettings, AnyVisibleSettings, RigSettings
from drivers.simulated.settings import (
    SimulatedLightsSettings,
    SimulatedThermalSettings,
    SimulatedVisibleSettings,
)
from drivers.streaming.camera_stream import RECONNECT_INTERVAL_S, CameraStream

if TYPE_CHECKING:
    from drivers.simulated.scene import Scene

__all__ = ["Rig", "RigSettings"]


class Rig:
    """One or two cameras and a light controller.

    Args:
        settings: The parsed rig file.
        clock: The time source of every device.
        base_directory: The directory that paths in `settings` are relative to.
        prompt_operator: Shows an instruction for manual lamps, and blocks until it is confirmed.
        read_manifest: Lists the images of a replayed manifest.
    """

    def __init__(
        self,
        settings: RigSettings,
        clock: Clock,
        base_directory: Path,
        *,
        prompt_operator: OperatorPrompt | None = None,
        read_manifest: ManifestReader | None = None,
    ) -> None:
        self.settings = settings
        self.clock = clock
        self.prompt_operator = prompt_operator
        self.open_durations_s: dict[str, float] = {}
        """How long the last attempt to open each device took, by device name."""
        self._base_directory = base_directory
        self._read_manifest = read_manifest
        self._replay_actor: ReplayActor | None = None
        self.thermal = self._create_stream("thermal", settings.thermal)
        self.visible = self._create_stream("visible", settings.visible)
        is_manual = isinstance(settings.lights, ManualLightsSettings)
        self.lights = LightingService(
            self._create_controller(), settings.lights, clock, is_manual=is_manual
        )

    def __enter__(self) -> Self:
        self.open()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def cameras(self) -> dict[str, CameraStream]:
        """The cameras that take the shots, by modality."""
        streams = {"thermal": self.thermal, "visible": self.visible}
        return {modality: stream for modality, stream in streams.items() if stream}

    @property
    def live_cameras(self) -> dict[str, CameraStream]:
        """The video streams by modality, for previews, hints and live identification.

        A stills camera is represented by its live view, whose frames are smaller than its shots,
        and is omitted if it has none.
        """
        streams = {
            modality: camera.live_view if camera.settings.stills else camera
            for modality, camera in self.cameras.items()
        }
        return {modality: stream for modality, stream in streams.items() if stream}

    @property
    def simulated(self) -> bool:
        """Whether the settings, or a camera that has been opened, indicate simulated data."""
        return self.settings.simulated or any(camera.simulated for camera in self.cameras.values())

    @cached_property
    def scene(self) -> "Scene | None":
        """The scene of the simulated devices, or None if the rig has none."""
        settings = self.settings
        devices = (settings.thermal, settings.visible, settings.lights)
        if not any(device and device.driver == "simulated" for device in devices):
            return None
        from drivers.simulated.scene import Scene

        return Scene(settings.simulation, settings.optics, self.clock)

    @property
    def subject_actor(self) -> SubjectActor | None:
        """The simulated or replayed subject, or None on a real rig."""
        actors: list[SubjectActor] = [actor for actor in (self.scene, self._replay_actor) if actor]
        return _CompositeActor(actors) if len(actors) > 1 else next(iter(actors), None)

    @property
    def faults(self) -> list[DeviceError]:
        """The current error of each device that is not operational."""
        return [fault for device in self._devices if (fault := device.fault)]

    def open(self) -> None:
        """Open all devices, or close them and raise a `RigError` that lists each failure."""
        if failures := self.open_available_devices():
            self.close()
            raise RigError(failures)

    def open_available_devices(self) -> list[DeviceError]:
        """Open each device independently, and return the errors of those that failed."""
        failures = []
        try:
            for device in self._devices:
                start_s = self.clock.now()
                try:
                    device.open()
                except DeviceError as error:
                    failures.append(error)
                self.open_durations_s[device.name] = self.clock.now() - start_s
        except BaseException:
            self.close()
            raise
        return failures

    def wait_for_reconnect(self, timeout_s: float) -> bool:
        """Wait up to `timeout_s` for all devices to be operational, and return whether they are.

        The lamp levels are restored.
        """
        deadline_s = self.clock.now() + timeout_s
        devices = self._devices
        devices += [view for camera in self.cameras.values() if (view := camera.live_view)]
        while [device for device in devices if not device.try_reconnect()]:
            remaining_s = deadline_s - self.clock.now()
            if remaining_s <= 1e-6:
                return False
            self.clock.sleep(min(RECONNECT_INTERVAL_S / 2, remaining_s))
        return True

    def close(self) -> None:
        """Switch the lamps off, then close the cameras."""
        for device in reversed(self._devices):
            device.close()

    @property
    def _devices(self) -> list[CameraStream | LightingService]:
        return [*self.cameras.values(), self.lights]

    def _create_stream(
        self, modality: str, settings: AnyThermalSettings | AnyVisibleSettings | None
    ) -> CameraStream | None:
        if settings is None:
            return None
        name = f"{modality} camera"
        return CameraStream(
            name,
            self._create_camera(name, modality, settings),
            settings,
            self.clock,
            thermal=modality == "thermal",
            validate_first_frame=partial(validate_raw_counts, name, settings)
            if isinstance(settings, RawThermalSettings)
            else None,
        )

    # Each driver is imported on demand, because some are slow to load or optional.
    def _create_camera(
        self, name: str, modality: str, settings: AnyThermalSettings | AnyVisibleSettings
    ) -> Camera:
        match settings:
            case SimulatedThermalSettings():
                from drivers.simulated.cameras import SimulatedThermal

                assert self.scene
                return SimulatedThermal(settings, self.scene)
            case SimulatedVisibleSettings():
                from drivers.simulated.cameras import SimulatedVisible

                assert self.scene
                return SimulatedVisible(settings, self.scene)
            case GenTLSettings() | GigeSettings():
                from drivers.cameras.genicam.camera import GenICamCamera

                return GenICamCamera(name, settings, self.clock, self._base_directory)
            case UvcVisibleSettings() | UvcThermalSettings():
                from drivers.cameras.uvc.camera import UvcCamera

                return UvcCamera(name, settings, self.clock)
            case DslrSettings():
                from drivers.cameras.dslr.camera import DslrCamera

                return DslrCamera(name, settings, self.clock)
            case ReplaySettings():
                return self._create_replay_camera(name, modality, settings)
            case ThermalCameraPlugin() | VisibleCameraPlugin():
                return settings.create_camera(name, self.clock)
            case _:
                assert_never(settings)

    def _create_replay_camera(self, name: str, modality: str, settings: ReplaySettings) -> Camera:
        if settings.video:
            video = self._base_directory / settings.video
            return VideoCamera(name, video, self.clock, grayscale=modality == "thermal")
        if self._read_manifest is None or settings.manifest is None:
            raise ValueError("a rig that replays a manifest needs read_manifest")
        actor = self._replay_actor = self._replay_actor or ReplayActor()
        manifest = self._base_directory / settings.manifest
        return ManifestCamera(name, modality, manifest, self._read_manifest, actor, self.clock)

    def _create_controller(self) -> Lights:
        match settings := self.settings.lights:
            case SimulatedLightsSettings():
                from drivers.simulated.lights import SimulatedLights

                assert self.scene
                return SimulatedLights(settings, self.scene)
            case EnttecSettings():
                from drivers.lights.enttec import EnttecLights

                return EnttecLights(settings)
            case ModbusSettings():
                from drivers.lights.modbus import ModbusLights

                return ModbusLights(settings)
            case RelaySettings():
                from drivers.lights.relays import RelayLights

                return RelayLights(settings)
            case ManualLightsSettings():
                return ManualLights(
                    lambda text: self.prompt_operator and self.prompt_operator(text)
                )
            case ReplayLightsSettings():
                return ReplayLights()
            case NoLightsSettings():
                return NoLights()
            case LightsPlugin():
                return settings.create_controller()
            case _:
                assert_never(settings)


class _CompositeActor:
    """One subject in front of both a simulated and a replayed camera."""

    def __init__(self, actors: Sequence[SubjectActor]) -> None:
        self._actors = actors

    def seat(self, subject: str, week: int) -> None:
        for actor in self._actors:
            actor.seat(subject, week)

    def cue(self, condition: str) -> None:
        for actor in self._actors:
            actor.cue(condition)

    def leave(self) -> None:
        for actor in self._actors:
            actor.leave()
