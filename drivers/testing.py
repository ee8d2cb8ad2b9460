"""Contract tests that every driver must pass. They need pytest.

Subclass a contract under a name that pytest collects, and provide its fixtures:

    class TestMyCamera(CameraContract):
        @pytest.fixture
        def camera(self, clock):
            with open_driver(MyCamera("camera", MySettings(driver="mine"), clock)) as camera:
                yield camera
"""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import TypeVar

import numpy as np
import pytest

from drivers.clock import Clock, SystemClock
from drivers.errors import DeviceError
from drivers.interfaces import LAMPS, Camera, Frame, Lights, ThermalCamera

Driver = TypeVar("Driver", bound=Camera | Lights)
_FRAME_TIMEOUT_S = 5.0


@contextmanager
def open_driver(driver: Driver) -> Iterator[Driver]:
    """Open `driver`, and close it when the block ends."""
    try:
        driver.open()
        yield driver
    finally:
        driver.close()


def _read_frame(camera: Camera) -> Frame:
    frame = camera.read(_FRAME_TIMEOUT_S)
    assert frame is not None, f"read() returned no frame in {_FRAME_TIMEOUT_S:g} s"
    return frame


class CameraContract:
    """Tests of a `Camera`. The fixture `camera` is the open driver. Each test leaves it open."""

    @pytest.fixture
    def clock(self) -> Clock:
        """Return the clock that `camera` was constructed with."""
        return SystemClock()

    def test_read_matches_described_format(self, camera: Camera) -> None:
        info, pixels = camera.describe(), _read_frame(camera).pixels
        assert info.model
        assert pixels.shape[:2] == (info.height, info.width)
        assert pixels.shape[2:] in [(), (3,)]
        assert pixels.dtype == (np.uint8 if info.bit_depth == 8 else np.uint16)
        assert pixels.max() < 2**info.bit_depth
        assert all(isinstance(value, str | int | float) for value in info.settings.values())

    def test_read_ids_and_host_times_increase(self, camera: Camera, clock: Clock) -> None:
        camera.flush()
        start_s = clock.now()
        frames = [_read_frame(camera) for _ in range(4)]
        assert all(first.frame_id < second.frame_id for first, second in pairwise(frames))
        assert all(first.host_time_s <= second.host_time_s for first, second in pairwise(frames))
        assert start_s <= frames[-1].host_time_s <= clock.now() + 1e-6

    def test_read_returns_unshared_pixels(self, camera: Camera) -> None:
        pixels = _read_frame(camera).pixels
        expected = pixels.copy()
        later_frames = [_read_frame(camera) for _ in range(3)]
        assert np.array_equal(pixels, expected)
        assert not any(np.shares_memory(pixels, frame.pixels) for frame in later_frames)

    def test_flush_discards_queued_frames(self, camera: Camera, clock: Clock) -> None:
        _read_frame(camera)
        clock.sleep(0.2)
        midpoint_s = clock.now()
        clock.sleep(0.2)
        camera.flush()
        assert _read_frame(camera).host_time_s > midpoint_s

    def test_close_is_idempotent_and_allows_reopening(self, camera: Camera) -> None:
        info = camera.describe()
        camera.close()
        camera.close()
        with pytest.raises(DeviceError):
            camera.read(1)
        camera.open()
        assert _read_frame(camera).pixels.shape[:2] == (info.height, info.width)


class ThermalCameraContract(CameraContract):
    """Tests of a `ThermalCamera`, in addition to those of `CameraContract`."""

    def test_read_returns_single_channel(self, camera: ThermalCamera) -> None:
        assert _read_frame(camera).pixels.ndim == 2

    def test_correct_keeps_stream_running(self, camera: ThermalCamera) -> None:
        previous = _read_frame(camera)
        assert isinstance(camera.correct(), bool)
        assert _read_frame(camera).frame_id > previous.frame_id


class LightsContract:
    """Tests of a `Lights` driver. The fixture `controller` is the open driver."""

    def get_lit_lamps(self) -> set[str] | None:
        """Return the lamps that are really on. Override this where a fake device can report it."""
        return None

    def test_set_switches_each_lamp_independently(self, controller: Lights) -> None:
        assert controller.describe().model
        for expected in ({"left"}, {"centre"}, {"left", "right"}, set()):
            controller.set(dict.fromkeys(expected, 1.0))
            levels = {lamp: float(lamp in expected) for lamp in LAMPS}
            assert controller.read_back() in (None, levels)
            assert self.get_lit_lamps() in (None, expected)

    def test_close_switches_off_and_allows_reopening(self, controller: Lights) -> None:
        controller.set(dict.fromkeys(LAMPS, 1.0))
        controller.close()
        controller.close()
        assert not self.get_lit_lamps()
        controller.open()
        assert controller.read_back() in (None, dict.fromkeys(LAMPS, 0.0))
