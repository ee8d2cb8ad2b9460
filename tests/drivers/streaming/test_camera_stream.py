import threading
from itertools import islice

import numpy as np
import pytest

from drivers.clock import SystemClock, VirtualClock
from drivers.errors import DeviceError, DeviceLost
from drivers.interfaces import Frame
from drivers.settings import CameraSettings
from drivers.streaming import camera_stream
from drivers.streaming.camera_stream import CameraStream
from drivers.streaming.timeline import FrameTimeline
from tests.support.fakes.cameras import ScriptedCamera


@pytest.fixture
def open_stream():
    streams = []

    def open_stream(clock=None, shape=(4, 4), **settings):
        clock = clock or VirtualClock()
        camera = ScriptedCamera(clock, shape)
        stream = CameraStream(
            "thermal camera", camera, CameraSettings(**settings), clock, thermal=True
        )
        streams.append(stream)
        stream.open()
        return stream, camera, clock

    yield open_stream
    for stream in streams:
        stream.close()


def read_frames(stream, time_s, count):
    return list(islice(stream.iter_frames_after(time_s), count))


def wait_until(condition):
    for _ in range(2000):
        if condition():
            return
        threading.Event().wait(0.01)
    pytest.fail("the condition was not met in 20 s")


def test_iter_frames_after_starts_at_first_later_exposure(open_stream):
    stream, camera, clock = open_stream(latency_ms=70)
    camera.get_delay_s = lambda frame_id: 0.07
    clock.sleep(10.005)
    assert [frame.frame_id for frame in read_frames(stream, 10.105, 3)] == [506, 507, 508]


def test_device_timestamps_remove_arrival_jitter(open_stream):
    stream, camera, _ = open_stream(latency_ms=20)
    jitter_s = np.random.default_rng(1).exponential(0.01, 400)
    camera.get_delay_s = lambda frame_id: 0.02 + jitter_s[frame_id]
    frames = read_frames(stream, 1.0, 300)
    assert max(abs(f.exposed_s - camera.get_exposure_s(f.frame_id)) for f in frames) < 0.001


def test_timeline_device_clock_reset_uses_host_time():
    timeline = FrameTimeline(0.0, thermal=True, stills=True)
    timeline.add_frame(Frame(np.zeros((2, 2)), 1, 50.0, 900 * 10**9))
    assert timeline.add_frame(Frame(np.zeros((2, 2)), 2, 51.0, 10**6)).exposed_s == 51.0


def test_dropped_count_excludes_unrequested_frames(open_stream):
    stream, camera, clock = open_stream()
    frames = stream.iter_frames_after(0)
    next(frames)
    camera.drop_count = 3
    next(frames)
    clock.sleep(5)
    read_frames(stream, clock.now(), 2)
    assert stream.statistics.dropped_count == 3


def test_frozen_frames_are_withheld_after_unobserved_onset(open_stream):
    stream, camera, clock = open_stream()
    clock.sleep(1)
    camera.frozen_until_s = 2.0
    frames = read_frames(stream, clock.now(), 3)
    assert [frame.pixels[0, 0] for frame in frames] == [100, 101, 102]
    assert frames[2].since_correction_s == pytest.approx(0.04)
    assert stream.statistics.frozen_count == 48


def test_timeline_black_visible_frames_are_not_frozen():
    timeline = FrameTimeline(0.0, thermal=False, stills=False)
    black, image = np.zeros((16, 16), np.uint8), np.tri(16, dtype=np.uint8) * 99
    images = (black, black, image, image)
    results = [timeline.add_frame(Frame(pixels, n, n / 30)) for n, pixels in enumerate(images)]
    assert [frame is not None for frame in results] == [False, True, True, False]


@pytest.mark.parametrize("clock", [VirtualClock, SystemClock])
def test_shutter_correction_returns_after_freeze_ends(open_stream, clock):
    stream, camera, clock = open_stream(clock())
    assert read_frames(stream, clock.now(), 1)[0].since_correction_s is None
    assert stream.run_shutter_correction()
    assert clock.now() >= camera.frozen_until_s
    frame = stream.get_latest_frame()
    assert frame.exposed_s - frame.since_correction_s == pytest.approx(
        camera.frozen_until_s, abs=0.021
    )


@pytest.mark.parametrize(
    ("fault", "value", "message"),
    [
        ("is_silent", True, "sent no frame for 2 s"),
        ("frozen_until_s", 20.0, "frozen"),
        ("is_connected", False, "unplugged"),
    ],
)
def test_lost_camera_raises_then_reconnects(open_stream, fault, value, message):
    stream, camera, clock = open_stream(silence_s=2)
    setattr(camera, fault, value)
    with pytest.raises(DeviceLost, match=f"thermal camera: .*{message}"):
        read_frames(stream, 0, 1)
    assert stream.fault
    camera.is_connected = True
    clock.sleep(20)
    assert stream.try_reconnect()
    assert read_frames(stream, clock.now(), 1)
    assert (stream.statistics.reconnect_count, stream.statistics.dropped_count) == (1, 0)


def test_reconnect_rejects_different_camera(open_stream):
    stream, camera, _ = open_stream()
    camera.is_connected = False
    with pytest.raises(DeviceLost):
        read_frames(stream, 0, 1)
    camera.is_connected, camera.serial = True, "B"
    assert not stream.try_reconnect()
    assert "reconnected as Scripted B" in str(stream.fault)


@pytest.mark.parametrize(("attribute", "broken"), [("is_connected", False), ("get_delay_s", None)])
def test_reader_thread_reconnects_failed_driver(open_stream, attribute, broken):
    stream, camera, clock = open_stream(SystemClock())
    original = getattr(camera, attribute)
    setattr(camera, attribute, broken)
    wait_until(lambda: stream.fault)
    setattr(camera, attribute, original)
    wait_until(lambda: not stream.fault)
    assert read_frames(stream, clock.now(), 2)


def test_hung_driver_times_out_consumer(open_stream):
    stream, camera, clock = open_stream(SystemClock(), silence_s=0.2)
    release = threading.Event()
    camera.get_delay_s = lambda frame_id: release.wait(30) * 0.0
    with pytest.raises(DeviceLost, match="sent no frame"):
        read_frames(stream, clock.now() + 0.1, 1)
    release.set()


def test_close_unblocks_consumer_and_closes_driver(open_stream):
    stream, camera, clock = open_stream(SystemClock())
    closer = threading.Timer(0.05, stream.close)
    closer.start()
    with pytest.raises(DeviceError, match="closed"):
        read_frames(stream, clock.now() + 600, 1)
    closer.join()
    assert not camera.is_open
    assert not stream.try_reconnect()


def test_ring_overflow_skips_slow_consumer_ahead(open_stream, monkeypatch):
    monkeypatch.setattr(camera_stream, "THERMAL_MAX_BYTES", 5 * 2 * 100 * 100)
    stream, _, _ = open_stream(shape=(100, 100))
    slow = stream.iter_frames_after(0)
    next(slow)
    newest = read_frames(stream, 0, 50)[-1].frame_id
    assert next(slow).frame_id == newest - 4


@pytest.mark.parametrize("stills", [True, False])
def test_discard_stills_clears_only_stills_camera(open_stream, stills):
    stream, _, clock = open_stream(stills=stills)
    read_frames(stream, 0, 1)
    stream.discard_stills()
    assert (stream.get_latest_frame() is None) == stills
    assert read_frames(stream, clock.now(), 1)


def test_set_control_without_controls_raises(open_stream):
    stream, _, _ = open_stream()
    assert not stream.list_controls()
    with pytest.raises(DeviceError, match="has no control focus"):
        stream.set_control("focus", 3)
