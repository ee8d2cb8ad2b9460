import sys
from types import SimpleNamespace

import pytest

from drivers.cameras.settings import UvcVisibleSettings
from drivers.cameras.uvc import devices
from drivers.errors import DeviceError
from tests.support.fakes.cameras import WEBCAM

CLASS_GUID = r"{65e8773d-8f56-11d0-a3b9-00a0c9223196}\global"


def find_device(**selector):
    return devices.find_video_device("camera", UvcVisibleSettings(**WEBCAM | selector))


@pytest.mark.skipif(sys.platform != "linux", reason="Windows and Wine have no sysfs")
def test_find_video_device_linux_selects_by_serial(tmp_path, monkeypatch):
    for node, index, serial in (("video0", 0, "AAA"), ("video2", 0, "BBB"), ("video3", 1, "BBB")):
        interface = tmp_path / "usb" / serial / "interface"
        interface.mkdir(parents=True, exist_ok=True)
        (interface.parent / "serial").write_text(f"{serial}\n")
        (tmp_path / node).mkdir()
        (tmp_path / node / "index").write_text(f"{index}\n")
        (tmp_path / node / "device").symlink_to(interface)
    monkeypatch.setattr(devices, "SYSFS", tmp_path)
    assert [device.path for device in devices.list_video_devices()] == [
        "/dev/video0",
        "/dev/video2",
    ]
    source, device = find_device(device=None, serial="BBB")
    assert (source, device.serial) == ("/dev/video2", "BBB")
    assert find_device(device=2)[1] == find_device(device="/dev/video2")[1] == device


def test_find_video_device_windows_selects_by_serial_name_or_index(monkeypatch):
    paths = {
        "Laptop camera": rf"\\?\usb#vid_04f2&pid_b711&mi_00#6&11&0&0000#{CLASS_GUID}",
        "FLIR Video": rf"\\?\usb#vid_09cb&pid_4007&mi_00#7&22&0&0000#{CLASS_GUID}",
        "Plain camera": rf"\\?\usb#vid_1e4e&pid_0100#8001a#{CLASS_GUID}",
        "Virtual camera": None,
    }
    parents = {
        r"USB\VID_04F2&PID_B711&MI_00\6&11&0&0000": r"USB\VID_04F2&PID_B711\5&3A&0&6",
        r"USB\VID_09CB&PID_4007&MI_00\7&22&0&0000": r"USB\VID_09CB&PID_4007\93588",
    }
    cameras = [
        SimpleNamespace(index=index, name=name, path=path)
        for index, (name, path) in enumerate(paths.items())
    ]
    library = SimpleNamespace(enumerate_cameras=lambda api: cameras)
    monkeypatch.setitem(sys.modules, "cv2_enumerate_cameras", library)
    monkeypatch.setattr(devices, "_get_parent_instance_id", parents.get)
    monkeypatch.setattr(devices, "sys", SimpleNamespace(platform="win32"))
    serials = [device.serial for device in devices.list_video_devices()]
    assert serials == [None, "93588", "8001A", None]
    expected = (1, devices.VideoDevice("1", "FLIR Video", "93588"))
    assert find_device(device=None, serial="93588") == expected
    assert find_device(device="FLIR Video") == find_device(device="1") == expected
    with pytest.raises(DeviceError, match="no video devices have serial 5"):
        find_device(device=None, serial="5")
