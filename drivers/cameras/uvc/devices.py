"""Enumeration of video devices with their model and serial number, without starting them."""

import ctypes
import sys
from dataclasses import dataclass
from pathlib import Path

import cv2

from drivers.cameras.settings import UvcSettings
from drivers.errors import DeviceError

SYSFS = Path("/sys/class/video4linux")
_MAX_INSTANCE_ID_LENGTH = 200


@dataclass(frozen=True)
class VideoDevice:
    """An attached camera. `path` is its device node on Linux, and its index on Windows."""

    path: str
    model: str
    serial: str | None


def list_video_devices() -> list[VideoDevice]:
    """Return the attached cameras. On macOS the list is empty."""
    platform: str = sys.platform
    return _list_directshow_devices() if platform == "win32" else _list_v4l2_devices()


def find_video_device(name: str, settings: UvcSettings) -> tuple[int | str, VideoDevice | None]:
    """Return the OpenCV source that `settings` selects, and its identity if that is known.

    Raises:
        DeviceError: The serial number or model name does not match exactly one device.
    """
    devices, selector = list_video_devices(), settings.device
    if selector is None:
        description = f"serial {settings.serial}"
        matches = [
            device
            for device in devices
            if (device.serial or "").upper() == str(settings.serial).upper()
        ]
    else:
        description = f"the model name {selector}"
        matches = [device for device in devices if device.model == selector]
        if not matches:
            source = _parse_source(str(selector))
            paths = (
                (str(source), f"/dev/video{source}")
                if isinstance(source, int)
                else (str(Path(source).resolve()),)
            )
            return source, next((device for device in devices if device.path in paths), None)
    if len(matches) != 1:
        raise DeviceError(
            name,
            f"{len(matches) or 'no'} video devices have {description}",
            "Check its cable, and compare the rig file with `station devices`. "
            "For cameras with equal serials, give device instead.",
        )
    return _parse_source(matches[0].path), matches[0]


def _parse_source(path: str) -> int | str:
    return int(path) if path.isdecimal() else path


def _list_v4l2_devices() -> list[VideoDevice]:
    return [
        VideoDevice(
            f"/dev/{node.name}",
            _read_attribute(node / "name") or "UVC camera",
            _read_attribute((node / "device").resolve().parent / "serial"),
        )
        for node in sorted(SYSFS.glob("video*"))
        if _read_attribute(node / "index") == "0"  # A camera's other nodes carry metadata.
    ]


def _read_attribute(file: Path) -> str | None:
    try:
        return file.read_bytes().decode(errors="replace").strip()
    except OSError:
        return None


def _list_directshow_devices() -> list[VideoDevice]:
    from cv2_enumerate_cameras import enumerate_cameras

    return [
        VideoDevice(str(camera.index), camera.name, _find_usb_serial(camera.path or ""))
        for camera in enumerate_cameras(cv2.CAP_DSHOW)
    ]


def _find_usb_serial(interface_path: str) -> str | None:
    r"""Return the serial for a path such as `\\?\usb#vid_1e4e&pid_0100&mi_00#6&1#{…}`."""
    parts = interface_path.upper().removeprefix("\\\\?\\").split("#")
    if len(parts) < 3 or parts[0] != "USB":
        return None
    instance_id = "\\".join(parts[:3])
    if "&MI_" in parts[1]:  # An interface of a composite device, whose parent has the serial.
        instance_id = _get_parent_instance_id(instance_id)
    serial = instance_id.rpartition("\\")[2]
    # For a device without a serial, Windows generates an ID that contains "&".
    return serial if serial and "&" not in serial else None


def _get_parent_instance_id(instance_id: str) -> str:
    manager = ctypes.CDLL("cfgmgr32")
    node, parent = ctypes.c_uint32(), ctypes.c_uint32()
    parent_id = ctypes.create_unicode_buffer(_MAX_INSTANCE_ID_LENGTH + 1)
    failed = (
        manager.CM_Locate_DevNodeW(ctypes.byref(node), instance_id, 0)
        or manager.CM_Get_Parent(ctypes.byref(parent), node, 0)
        or manager.CM_Get_Device_IDW(parent, parent_id, len(parent_id), 0)
    )
    return "" if failed else parent_id.value
