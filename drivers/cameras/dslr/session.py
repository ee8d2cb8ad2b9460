"""A connection to a tethered camera: gphoto2's calls, its errors and its locale."""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from drivers.errors import DeviceError, DeviceLost

CONNECTION_REMEDY = (
    "Check its cable, battery and card, switch off its sleep timer and autofocus, "
    "and close any file manager that shows it."
)
_MAX_EVENT_COUNT = 200
# Sony's names for the choices of capturetarget.
_CHOICE_ALIASES = {"internal ram": "sdram", "memory card": "card"}


@dataclass(frozen=True)
class TetheredCamera:
    """An attached camera. `serial` is None while another program has it open."""

    model: str
    serial: str | None
    port: str


class CameraFile(NamedTuple):
    """The location of a file on the camera."""

    directory: str
    name: str


def list_tethered_cameras(device: str) -> list[TetheredCamera]:
    """Return the attached cameras. Errors name `device`."""
    cameras = []
    with _call_gphoto2(device) as library:
        for model, port in library.Camera.autodetect().items():
            serial = None
            with suppress(DeviceLost):
                session = GPhotoSession(device, port)
                serial = session.read_setting("serialnumber")
                session.close()
            cameras.append(TetheredCamera(model, serial, port))
    return cameras


class GPhotoSession:
    """An open camera at a gphoto2 `port`. It is not thread-safe, and raises `DeviceLost`."""

    def __init__(self, device: str, port: str) -> None:
        self._device = device
        with _call_gphoto2(device) as library:
            ports = library.PortInfoList()
            ports.load()
            self.handle = library.Camera()
            self.handle.set_port_info(ports[ports.lookup_path(port)])
            self.handle.init()

    def close(self) -> None:
        """Release the camera. This never raises."""
        with suppress(DeviceLost), _call_gphoto2(self._device):
            self.handle.exit()

    def list_settings(self) -> list[str]:
        """Return the names of all settings."""
        with _call_gphoto2(self._device):
            return sorted(set(self.handle.list_config().keys()))

    def read_setting(self, name: str) -> str | None:
        """Return a setting's value as text, or None if the camera does not report it."""
        with suppress(DeviceLost), _call_gphoto2(self._device):
            return str(self.handle.get_single_config(name).get_value())
        return None

    def list_choices(self, name: str) -> list[str]:
        """Return the values of a menu setting, or nothing for another or a missing setting."""
        with suppress(DeviceLost), _call_gphoto2(self._device) as library:
            widget = self.handle.get_single_config(name)
            if widget.get_type() in (library.GP_WIDGET_RADIO, library.GP_WIDGET_MENU):
                return list(widget.get_choices())
        return []

    def write_setting(self, name: str, value: str | float) -> None:
        """Write `value` and verify it by reading back, or raise `DeviceError`."""
        choices = self.list_choices(name)
        with suppress(DeviceLost, ValueError, TypeError), _call_gphoto2(self._device):
            widget = self.handle.get_single_config(name)
            current = widget.get_value()
            expected = _match_choice(str(value), choices) if choices else type(current)(value)
            if current != expected:
                widget.set_value(expected)
                self.handle.set_single_config(name, widget)
            if self.handle.get_single_config(name).get_value() == expected:
                return
        raise DeviceError(
            self._device,
            f"rejected {name} = {value}"
            + (f" (it offers {', '.join(choices)})" if choices else ""),
            "Set its mode dial to M, and compare the rig file with "
            "`LC_ALL=C gphoto2 --list-all-config`.",
        )

    def capture_image(self) -> CameraFile:
        """Release the shutter, and return the first file of the exposure."""
        with _call_gphoto2(self._device) as library:
            path = self.handle.capture(library.GP_CAPTURE_IMAGE)
            return CameraFile(path.folder, path.name)

    def capture_preview(self) -> bytes:
        """Return one live view frame as a JPEG."""
        with _call_gphoto2(self._device):
            preview = self.handle.capture_preview()
            return bytes(preview.get_data_and_size())

    def poll_new_files(self, timeout_s: float) -> list[CameraFile]:
        """Return the files announced until the camera has sent no event for `timeout_s`."""
        files = []
        with _call_gphoto2(self._device) as library:
            for _ in range(_MAX_EVENT_COUNT):
                event_type, path = self.handle.wait_for_event(round(1000 * timeout_s))
                if event_type == library.GP_EVENT_TIMEOUT:
                    break
                if event_type == library.GP_EVENT_FILE_ADDED:
                    files.append(CameraFile(path.folder, path.name))
        return files

    def download_file(self, file: CameraFile) -> bytes:
        """Return the bytes of `file`."""
        with _call_gphoto2(self._device) as library:
            download = self.handle.file_get(*file, library.GP_FILE_TYPE_NORMAL)
            return bytes(download.get_data_and_size())

    def delete_file(self, file: CameraFile) -> None:
        """Delete `file`. An error is ignored, because some cameras delete it on download."""
        with suppress(DeviceLost), _call_gphoto2(self._device):
            self.handle.file_delete(*file)


def _match_choice(value: str, choices: list[str]) -> str:
    """Return the camera's spelling of `value`, or `value` itself if it has none."""

    def normalize_choice(choice: str) -> str:
        return _CHOICE_ALIASES.get(choice.lower(), choice.lower())

    matches = (choice for choice in choices if normalize_choice(choice) == normalize_choice(value))
    return value if value in choices else next(matches, value)


@contextmanager
def _call_gphoto2(device: str) -> Iterator[Any]:
    """Yield the gphoto2 module with this thread in the C locale, and translate its errors.

    Qt sets the process locale, in which gphoto2 would translate choices and decimal separators.
    """
    try:
        import gphoto2
    except ImportError:
        raise DeviceError(
            device,
            "gphoto2 is not installed",
            "Install it with `pip install gphoto2`. It has no Windows build.",
        ) from None
    platform: str = sys.platform
    use_locale, c_locale = _load_locale_api() if platform != "win32" else (lambda _: None, None)
    previous_locale = use_locale(c_locale)
    try:
        yield gphoto2
    except gphoto2.GPhoto2Error as error:
        raise DeviceLost(device, f"gphoto2 reports: {error.string}", CONNECTION_REMEDY) from None
    finally:
        use_locale(previous_locale)


@cache
def _load_locale_api() -> tuple[Any, int]:
    """Return POSIX `uselocale`, which affects only the calling thread, and the C locale."""
    libc = ctypes.CDLL(None)
    libc.newlocale.restype = libc.uselocale.restype = ctypes.c_void_p
    libc.uselocale.argtypes = [ctypes.c_void_p]
    return libc.uselocale, libc.newlocale(0, b"C", None)
