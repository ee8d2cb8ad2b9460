"""The driver interface: the protocols that cameras and light controllers implement."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

if TYPE_CHECKING:  # Loading a protocol file needs LAMPS, and must not import NumPy.
    from numpy.typing import NDArray

    from drivers.settings import CameraSettings

LAMPS = ("left", "centre", "right")
"""The lamp names, as seen from behind the cameras."""

LampLevels = Mapping[str, float]
"""Level by lamp name, from 0 (off) to 1 (full). An omitted lamp is off."""

SettingValue = str | float | bool


@dataclass(frozen=True)
class NativeFile:
    """An image file as the camera encoded it.

    Attributes:
        data: The file's bytes.
        suffix: Lower-case extension with its dot, such as ".jpg".
    """

    data: bytes = field(repr=False)
    suffix: str


@dataclass(frozen=True, eq=False)
class Frame:
    """One image from a camera.

    Attributes:
        pixels: Upright array that no other frame shares. Thermal: raw counts, (H, W).
            Visible: RGB (H, W, 3), or grayscale (H, W).
        frame_id: Increases by 1 for each frame that the device acquired, so a gap is a dropped
            frame. It never wraps.
        host_time_s: Arrival time on the station's clock.
        device_time_ns: Timestamp on the device's clock, if it has one.
        native: The file that `pixels` was decoded from. It is stored instead of a PNG.
        sidecar: A second file of the same exposure, such as a DSLR's RAW file.
    """

    pixels: "NDArray[Any]"
    frame_id: int
    host_time_s: float
    device_time_ns: int | None = None
    native: NativeFile | None = None
    sidecar: NativeFile | None = None


@dataclass(frozen=True)
class CameraInfo:
    """The identity and configuration of an open camera.

    Attributes:
        driver: The `driver` name of the rig file.
        model: Vendor and model name.
        serial: Serial number, if the device reports one.
        width: Frame width in pixels.
        height: Frame height in pixels.
        bit_depth: Significant bits of a pixel value.
        rate_hz: Frame rate. None for a stills camera, where each `read` triggers one exposure.
        kelvin_per_count: Scale in kelvin = count × `kelvin_per_count` + `kelvin_offset`.
            None if the counts are not radiometric.
        kelvin_offset: Offset in the same formula.
        settings: Values read back from the device, stored with each shot. A name states its unit.
        warnings: Pairs of problem and remedy that do not prevent acquisition. `doctor` lists them.
        simulated: Whether the device turned out to be a test device. Its shots are marked so.
    """

    driver: str
    model: str
    serial: str | None
    width: int
    height: int
    bit_depth: int
    rate_hz: float | None
    kelvin_per_count: float | None = None
    kelvin_offset: float = 0.0
    settings: Mapping[str, SettingValue] = field(default_factory=dict)
    warnings: tuple[tuple[str, str], ...] = ()
    simulated: bool = False


@dataclass(frozen=True)
class CameraControl:
    """A camera setting that can be changed during acquisition.

    Attributes:
        name: The setting's name in the rig file.
        label: Text for the operator, with the unit.
        value: The current value: a number within `limits`, or one of `choices`.
        limits: Minimum and maximum, if the control takes a number.
        choices: The text values that it takes, such as "auto".
    """

    name: str
    label: str
    value: float | str
    limits: tuple[float, float] | None = None
    choices: tuple[str, ...] = ()


class Camera(Protocol):
    """A blocking camera driver, used from one thread at a time. It raises only `DeviceError`."""

    def open(self) -> None:
        """Connect, configure the device and start acquisition. Callable again after `close`.

        Raises:
            DeviceError: The device is absent, or rejects a setting.
        """

    def describe(self) -> CameraInfo:
        """Describe the open camera.

        Returns:
            Its identity, frame format and settings.
        """

    def read(self, timeout_s: float) -> Frame | None:
        """Wait for the next frame.

        Args:
            timeout_s: Maximum wait in seconds.

        Returns:
            The oldest unread frame, or None on timeout.

        Raises:
            DeviceLost: The camera is closed or disconnected. Reopening may succeed.
            DeviceError: The camera's output is unusable.
        """

    def flush(self) -> None:
        """Discard the frames that have arrived and were not read."""

    def close(self) -> None:
        """Release the device. This is idempotent, and never raises."""


class ThermalCamera(Camera, Protocol):
    """A camera that delivers raw thermal counts."""

    def correct(self) -> bool:
        """Start a shutter (flat-field) correction.

        Returns:
            False if the camera has no such command.

        Raises:
            DeviceLost: The camera did not acknowledge the command.
        """


@runtime_checkable
class AdjustableCamera(Protocol):
    """Optional methods of a camera whose controls can be changed during acquisition."""

    def list_controls(self) -> Sequence[CameraControl]:
        """List the controls of the open camera.

        Returns:
            Each control with its current value.
        """

    def set_control(self, name: str, value: float | str) -> "CameraSettings":
        """Apply a value now, and at every later `open`.

        Args:
            name: `CameraControl.name` of a listed control.
            value: A number within its limits, or one of its choices.

        Returns:
            The camera's section of the rig file with the new value.

        Raises:
            DeviceError: The camera rejects `value`.
        """


@runtime_checkable
class InspectableCamera(Protocol):
    """Optional method of a camera that can list all of its features for a support report."""

    def read_features(self) -> Mapping[str, object]:
        """Connect to the closed camera without configuring it, and read every feature.

        Returns:
            A JSON-compatible value by feature name.

        Raises:
            DeviceError: The device is absent.
        """


@runtime_checkable
class LiveViewCamera(Protocol):
    """Optional method of a stills camera that streams a preview between exposures."""

    def get_live_view(self) -> Camera | None:
        """Return the preview of the open camera.

        Returns:
            A closed video camera that another thread may use, or None if there is no preview.
        """


@dataclass(frozen=True)
class LightsInfo:
    """The identity of an open light controller. The fields are as in `CameraInfo`."""

    driver: str
    model: str
    serial: str | None


class Lights(Protocol):
    """A light controller driver, used from one thread at a time. It raises only `DeviceError`."""

    def open(self) -> None:
        """Connect to the controller. Callable again after `close`.

        Raises:
            DeviceError: The controller is absent, or does not reply.
        """

    def describe(self) -> LightsInfo:
        """Describe the open controller.

        Returns:
            Its identity.
        """

    def set(self, levels: LampLevels) -> None:
        """Set every lamp.

        Args:
            levels: Level by lamp name, from 0 to 1. An omitted lamp is switched off.

        Raises:
            DeviceLost: The controller does not reply. Reopening may succeed.
            DeviceError: The controller cannot produce one of the `levels`.
        """

    def read_back(self) -> LampLevels | None:
        """Query the controller's state.

        Returns:
            The level of each lamp, or None if the controller does not report it.

        Raises:
            DeviceLost: The controller does not reply.
        """

    def close(self) -> None:
        """Switch the lamps off and release the controller. This is idempotent, and never raises."""


class SubjectActor(Protocol):
    """The simulated or replayed subject, who follows the prompts of a visit."""

    def seat(self, subject: str, week: int) -> None:
        """Put a subject in front of the cameras.

        Args:
            subject: Subject ID.
            week: Week number of the visit.
        """

    def cue(self, condition: str) -> None:
        """Follow the prompt of a condition.

        Args:
            condition: Condition code, such as `FB-LM`.
        """

    def leave(self) -> None:
        """Remove the subject from the scene."""
