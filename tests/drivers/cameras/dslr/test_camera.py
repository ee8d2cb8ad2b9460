import locale
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from drivers.cameras.dslr.camera import DslrCamera
from drivers.cameras.settings import DslrSettings
from drivers.clock import SystemClock, VirtualClock
from drivers.errors import DeviceError, DeviceLost
from drivers.rig import Rig, RigSettings
from drivers.testing import open_driver
from tests.support.fakes.dslr import FakeDslr, install_virtual_dslr


@pytest.fixture
def open_dslr():
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(
            open_driver(
                DslrCamera("camera", DslrSettings(driver="dslr", **settings), VirtualClock())
            )
        )


@pytest.fixture
def virtual_jpeg(tmp_path, monkeypatch):
    return install_virtual_dslr(tmp_path / "card", monkeypatch)


@pytest.fixture
def german_locale(tmp_path, monkeypatch):
    """Set the process locale, as QApplication does."""
    command = ["localedef", "-i", "de_DE", "-f", "ISO-8859-1", tmp_path / "de_DE"]
    if not shutil.which("localedef") or subprocess.run(command, capture_output=True).returncode:
        pytest.skip("Debian's locales package is not installed")
    monkeypatch.setenv("LOCPATH", str(tmp_path))
    previous = locale.setlocale(locale.LC_ALL)
    locale.setlocale(locale.LC_ALL, "de_DE")
    yield
    locale.setlocale(locale.LC_ALL, previous)


def open_rig(clock, **settings):
    settings = RigSettings(visible={"driver": "dslr", **settings}, lights={"driver": "none"})
    rig = Rig(settings, clock, Path())
    rig.open()
    return closing(rig)


def test_read_keeps_native_file_and_empties_card(virtual_jpeg, open_dslr):
    camera = open_dslr(serial="0.1")
    frames = [camera.read(1) for _ in range(3)]
    handle, card = camera._session.handle, "/store_00010001/DCIM"
    directories = handle.folder_list_folders(card).keys()
    assert len(directories) > 0
    assert not any(len(handle.folder_list_files(f"{card}/{name}")) for name in directories)
    assert (frames[-1].native.data, frames[-1].sidecar) == (virtual_jpeg, None)
    assert frames[-1].pixels[60, 20] == pytest.approx((255, 0, 0), abs=4)


def test_read_applies_exif_orientation(virtual_jpeg, open_dslr, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (160, 120)).save(tmp_path / "card" / "picture.jpg", exif=exif)
    camera = open_dslr()
    assert camera.read(1).pixels.shape == (160, 120, 3)
    assert (camera.describe().width, camera.describe().height) == (120, 160)


def test_open_applies_and_records_config(virtual_jpeg, open_dslr):
    camera = open_dslr(config={"f-number": "f/8"})
    assert camera.describe().settings["f-number"] == "f/8"
    assert camera.get_live_view() is None


def test_open_in_german_locale_accepts_english_config(virtual_jpeg, german_locale, open_dslr):
    config = {"capturetarget": "Internal RAM", "f-number": "f/3.5"}
    assert open_dslr(config=config).describe().settings.items() >= config.items()
    assert locale.localeconv()["decimal_point"] == ","


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"serial": "42"}, "no tethered camera has serial 42"),
        ({"config": {"iso": 200}}, "rejected iso = 200"),
        ({"config": {"capturetarget": "Cloud"}}, "it offers Internal RAM"),
    ],
)
def test_open_invalid_settings_raises(virtual_jpeg, open_dslr, settings, message):
    with pytest.raises(DeviceError, match=message):
        open_dslr(**settings)


def test_open_without_gphoto2_names_package(monkeypatch, open_dslr):
    monkeypatch.setitem(sys.modules, "gphoto2", None)
    with pytest.raises(DeviceError, match="pip install gphoto2"):
        open_dslr()


def test_open_maps_internal_ram_to_sony_choice(monkeypatch, open_dslr):
    FakeDslr(monkeypatch, raw_delay_s=0)
    camera = open_dslr(config={"capturetarget": "Internal RAM"})
    assert camera.describe().settings["capturetarget"] == "sdram"


@pytest.mark.parametrize("raw_delay_s", [0.0, 0.15])
def test_read_returns_raw_file_of_same_shot(monkeypatch, open_dslr, raw_delay_s):
    fake = FakeDslr(monkeypatch, raw_delay_s=raw_delay_s)
    camera = open_dslr()
    for shot_number in (2, 3):  # The first shot is the test shot of `open`.
        sidecar = camera.read(1).sidecar
        assert (sidecar.data, sidecar.suffix) == (f"raw data {shot_number}".encode(), ".nef")
        assert fake.card == {}


def test_unexpected_raw_file_is_deleted_reported_and_then_awaited(monkeypatch, open_dslr, caplog):
    fake = FakeDslr(monkeypatch)
    camera = open_dslr()
    fake.raw_delay_s = 0.2  # The operator has switched to RAW+JPEG.
    camera._session.poll_new_files = lambda timeout_s: []
    assert camera.read(1).sidecar is None
    del camera._session.poll_new_files
    fake.add_file("DSC_9000.JPG", b"taken with the shutter button", 0)
    time.sleep(0.2)
    assert camera.read(1).sidecar.data == b"raw data 3"
    assert list(fake.card) == ["DSC_9000.JPG"]
    assert "DSC_0002.NEF arrived after its shot was saved" in caplog.text


def test_reopen_deletes_files_of_interrupted_shot(monkeypatch, open_dslr):
    fake = FakeDslr(monkeypatch, raw_delay_s=0)
    camera = open_dslr()
    with monkeypatch.context() as patch, pytest.raises(DeviceLost):
        patch.setattr(fake, "file_get", lambda *_: fake.disconnect())
        camera.read(1)
    camera.close()
    assert len(fake.card) == 2
    fake.is_connected = True
    camera.open()
    assert fake.card == {}


def test_set_control_updates_camera_and_settings(monkeypatch):
    fake = FakeDslr(monkeypatch, raw_delay_s=0)
    with open_rig(VirtualClock(), live_view=False) as rig:
        assert rig.live_cameras == {}
        [control] = rig.visible.list_controls()
        assert (control.name, control.value, control.choices) == ("iso", "100", ("100", "200"))
        rig.visible.set_control("iso", "200")
    assert fake.values["iso"] == rig.visible.info.settings["iso"] == "200"
    assert rig.visible.settings.config == {"iso": "200"}


def test_live_view_streams_upright_frames_around_stills(monkeypatch):
    pixels = np.zeros((120, 160, 3), np.uint8)
    pixels[:, :80] = 200  # Orientation 6 turns the left half into the top half.
    fake = FakeDslr(monkeypatch, pixels, raw_delay_s=0, orientation=6)
    with open_rig(clock := SystemClock()) as rig:
        frames = rig.live_cameras["visible"].iter_frames_after(clock.now())
        preview = next(frames).pixels
        still = next(rig.visible.iter_frames_after(clock.now()))
        assert next(frame for frame in frames if frame.exposed_s > still.exposed_s)
    assert (preview.shape, still.pixels.shape) == ((80, 60, 3), (160, 120, 3))
    assert preview[:35].mean() == pytest.approx(still.pixels[:70].mean(), abs=3)
    assert fake.shot_count == 2


def test_live_view_reconnects_after_disconnection(monkeypatch):
    fake = FakeDslr(monkeypatch, raw_delay_s=0)
    with open_rig(clock := VirtualClock(), silence_s=1) as rig:
        live_view = rig.live_cameras["visible"]
        fake.is_connected = False
        with pytest.raises(DeviceLost):
            next(live_view.iter_frames_after(clock.now()))
        assert not rig.wait_for_reconnect(1)
        fake.is_connected = True
        assert rig.wait_for_reconnect(1)
        assert next(live_view.iter_frames_after(clock.now()))
        assert next(rig.visible.iter_frames_after(clock.now())).native
