"""The simulated devices as a stream sees them."""

import threading
from itertools import pairwise

import cv2
import numpy as np
import pytest

from drivers.clock import SystemClock, VirtualClock
from drivers.errors import DeviceError, DeviceLost
from drivers.settings import Optics
from drivers.simulated import render, truth
from drivers.simulated.cameras import SimulatedThermal, SimulatedVisible
from drivers.simulated.lights import SimulatedLights
from drivers.simulated.scene import Scene
from drivers.simulated.scene_state import Fault
from drivers.simulated.settings import (
    SimulatedLightsSettings,
    SimulatedThermalSettings,
    SimulatedVisibleSettings,
    SimulationSettings,
)

ALL_ON = {"left": 1, "centre": 1, "right": 1}


@pytest.fixture
def scene():
    return Scene(SimulationSettings(), Optics(), VirtualClock())


def open_device(device):
    device.open()
    return device


def open_thermal(scene, **settings):
    return open_device(SimulatedThermal(SimulatedThermalSettings(**settings), scene))


def open_visible(scene, **settings):
    small = SimulatedVisibleSettings(width=320, height=240, **settings)
    return open_device(SimulatedVisible(small, scene))


def read_frames(camera, count):
    return [camera.read(1) for _ in range(count)]


def read_fresh_frame(scene, camera):
    scene.clock.sleep(0.2)
    camera.flush()
    return camera.read(1)


def list_repeats(frames):
    return [np.array_equal(a.pixels, b.pixels) for a, b in pairwise(frames)]


def is_occupied(frame):
    return (frame.pixels * 0.02 > 31).sum() > 1000


def test_thermal_frames_are_distinct_at_60_hz(scene):
    frames = read_frames(open_thermal(scene), 61)
    assert [frame.frame_id for frame in frames] == list(range(61))
    assert frames[-1].host_time_s - frames[0].host_time_s == pytest.approx(1)
    assert not any(list_repeats(frames))
    assert frames[0].pixels.max() == 4095


def test_frame_arrives_after_true_latency():
    scene = Scene(SimulationSettings(visible_latency_ms=130), Optics(), VirtualClock())
    frame = open_visible(scene, latency_ms=0).read(1)
    exposed_s = truth.of_frame(scene, "visible", frame.frame_id).exposed_s
    assert scene.clock.now() == pytest.approx(frame.host_time_s) == exposed_s + 0.13


def test_read_timeout_loses_no_frame(scene):
    camera = open_thermal(scene)
    assert camera.read(0.005) is None
    assert scene.clock.now() == pytest.approx(0.005)
    assert camera.read(1).frame_id == 0


def test_late_read_shows_past_scene(scene):
    camera = open_thermal(scene)
    scene.clock.sleep(0.11)
    scene.seat("A", 1)
    scene.clock.sleep(0.5)
    assert [is_occupied(frame) for frame in read_frames(camera, 10)] == [False] * 7 + [True] * 3


def test_unread_frames_expire(scene):
    camera = open_thermal(scene)
    scene.clock.sleep(7 * 86_400)
    assert 0 < scene.clock.now() - camera.read(1).host_time_s <= 2


def test_still_is_exposed_after_request(scene):
    camera = open_visible(scene, stills=True)
    scene.clock.sleep(1)
    assert truth.of_frame(scene, "visible", camera.read(1).frame_id).exposed_s > 1 + 1 / 80
    assert camera.describe().rate_hz is None


def test_stream_matches_direct_pair(scene):
    thermal, visible = open_thermal(scene), open_visible(scene)
    scene.seat("A", 3)
    scene.cue("FB-LM")
    direct = truth.pair("A", 3, "FB-LM", size=(320, 240))
    assert np.abs(read_fresh_frame(scene, visible).pixels.astype(int) - direct.visible).max() <= 8
    frame = read_fresh_frame(scene, thermal)
    assert np.abs(frame.pixels.astype(int) - direct.thermal).max() < 25
    assert truth.of_frame(scene, "thermal", frame.frame_id).eyes == direct.thermal_eyes


def test_retake_moves_head_slightly(scene):
    camera, eyes = open_thermal(scene), []
    scene.seat("A", 1)
    for _ in range(2):
        scene.cue("FA-LM")
        eyes.append(truth.of_frame(scene, "thermal", read_fresh_frame(scene, camera).frame_id).eyes)
    assert 0 < np.abs(np.subtract(*eyes)).max() < 8


def test_correction_repeats_frame_for_half_second(scene):
    camera = open_thermal(scene)
    frames = read_frames(camera, 3)
    assert camera.correct()
    frames += read_frames(camera, 45)
    assert sum(list_repeats(frames)) == 30
    assert not any(list_repeats(frames[-10:]))


def test_camera_corrects_itself_periodically(scene):
    camera = open_thermal(scene, correction_interval_s=2, width=64, height=48)
    assert sum(list_repeats(read_frames(camera, 270))) == pytest.approx(60, abs=2)


def test_fixed_pattern_drifts_until_correction(scene):
    camera = open_thermal(scene)

    def measure_offset_and_pattern():
        scene.clock.sleep(1)
        camera.flush()
        mean = np.mean(
            [frame.pixels for frame in read_frames(camera, 16)], axis=0, dtype=np.float32
        )
        return np.median(mean), np.median(np.abs(mean - cv2.medianBlur(mean, 5)))

    early = measure_offset_and_pattern()
    scene.clock.sleep(160)
    late = measure_offset_and_pattern()
    camera.correct()
    assert late[0] > early[0] + 5
    assert late[1] > early[1] * 1.4
    assert measure_offset_and_pattern() == pytest.approx(early, abs=0.5)


def test_lamps_settle_within_rig_delay(scene):
    camera, lights = (
        open_visible(scene),
        open_device(SimulatedLights(SimulatedLightsSettings(), scene)),
    )
    assert camera.read(1).pixels.mean() < 25
    lights.set(ALL_ON)
    settled_s = scene.clock.now() + 0.4
    frames = read_frames(camera, 20)
    means = np.array([frame.pixels.mean() for frame in frames])
    truths = [truth.of_frame(scene, "visible", frame.frame_id) for frame in frames]
    assert np.sum((means > 30) & (means < means[-1] - 3)) >= 3
    for mean, frame_truth in zip(means, truths, strict=True):
        if frame_truth.exposed_s > settled_s:
            assert frame_truth.lamps == ALL_ON
            assert mean == pytest.approx(means[-1], abs=0.1)


def test_controller_reports_dead_lamp_as_on(scene):
    camera, lights = (
        open_visible(scene),
        open_device(SimulatedLights(SimulatedLightsSettings(), scene)),
    )
    lights.set({"centre": 1})
    scene.kill_lamp("centre")
    assert lights.read_back()["centre"] == 1
    assert read_fresh_frame(scene, camera).pixels.mean() < 25


def test_dropped_frames_leave_id_gap(scene):
    camera = open_thermal(scene)
    first = camera.read(1)
    scene.drop_frames("thermal", 5)
    assert [frame.frame_id - first.frame_id for frame in read_frames(camera, 2)] == [6, 7]


def test_unplugged_camera_reopens_after_timeout(scene):
    camera = open_visible(scene)
    scene.unplug("visible", seconds=3)
    with pytest.raises(DeviceLost, match="visible camera"):
        camera.read(1)
    with pytest.raises(DeviceError, match="unplugged"):
        camera.open()
    scene.clock.sleep(3)
    camera.open()
    assert camera.read(1).host_time_s > 3


def test_unplugged_lights_fail_until_reopened(scene):
    lights = open_device(SimulatedLights(SimulatedLightsSettings(), scene))
    scene.unplug("lights")
    scene.plug("lights")
    with pytest.raises(DeviceLost):
        lights.set(ALL_ON)
    lights.open()
    lights.set(ALL_ON)
    assert lights.read_back() == ALL_ON


def test_fault_lasts_until_timeout_or_stop(scene):
    camera = open_thermal(scene)
    scene.seat("A", 1)
    scene.act("empty-chair", seconds=0.3)
    assert [is_occupied(read_fresh_frame(scene, camera)) for _ in range(2)] == [False, True]
    scene.act(Fault.EMPTY_CHAIR)
    scene.clock.sleep(100)
    assert not is_occupied(read_fresh_frame(scene, camera))
    scene.stop(Fault.EMPTY_CHAIR)
    assert is_occupied(read_fresh_frame(scene, camera))


def test_next_subject_inherits_only_rig_faults(scene):
    scene.seat("A", 1)
    scene.act(Fault.GLASSES)
    scene.act(Fault.BUMPED_CAMERA)
    scene.leave()
    scene.seat("B", 1)
    assert scene.get_state_at(0).faults == {Fault.BUMPED_CAMERA}


def test_range_scan_needs_setting_and_subject(scene):
    scanning = Scene(SimulationSettings(range_scans=True), Optics(), VirtualClock())
    assert scanning.render_range_scan() is None
    for each in (scene, scanning):
        each.seat("A", 1)
    assert scene.render_range_scan() is None
    assert np.array_equal(scanning.render_range_scan().counts, truth.pair("A").scan().counts)


def test_real_time_scene_prerenders_on_caller_thread(monkeypatch):
    scene = Scene(SimulationSettings(), Optics(), SystemClock())
    camera, render_threads, seen = open_thermal(scene), [], []
    scene.seat("A", 1)
    render_image = render.render_thermal_image

    def record_thread(state, size):
        if state.subject:
            render_threads.append(threading.current_thread())
        return render_image(state, size)

    def read_until_seated():
        while "B" not in seen:
            seen.append(truth.of_frame(scene, "thermal", camera.read(1).frame_id).state.subject)

    monkeypatch.setattr(render, "render_thermal_image", record_thread)
    reader = threading.Thread(target=read_until_seated, daemon=True)
    reader.start()
    scene.seat("B", 1)
    reader.join()
    assert render_threads == [threading.current_thread()]
