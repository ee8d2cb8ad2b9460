import pytest

from drivers.clock import VirtualClock
from drivers.errors import DeviceLost
from station.algorithms.geometry import target
from station.calibration import store
from station.capture import calibration_guide
from station.capture.calibration_guide import CalibrationGuide
from station.capture.devices import create_rig
from station.capture.run import CaptureRun
from station.context import StudyContext
from station.errors import StationError
from station.recognition.service import RecognitionService
from tests.support.calibrating import solve_simulated_calibration
from tests.support.real_pair import shift_image
from tests.support.records import enrol_subject


@pytest.fixture
def uncalibrated_context(tmp_path):
    with StudyContext.create(tmp_path / "study", rig="simulated-small") as opened:
        yield opened


@pytest.fixture
def open_rig(uncalibrated_context):
    with create_rig(uncalibrated_context, VirtualClock()) as opened:
        yield opened


def test_drift_alarm_fires_at_second_shot_until_recalibration(uncalibrated_context):
    enrol_subject(uncalibrated_context.record, "S0001")
    store.accept_calibration(
        uncalibrated_context, store.CalibrationCandidate(solve_simulated_calibration(), "live")
    )
    with CaptureRun(
        uncalibrated_context, RecognitionService(uncalibrated_context), week=1, clock=VirtualClock()
    ) as run:

        def capture_shot(visit):
            visit.prepare()
            return visit.trigger(), visit.state.alarm

        with run.visit("S0001", override="test") as visit:
            assert capture_shot(visit)[1] is None
            run.rig.scene.act("bumped-camera")
            assert capture_shot(visit)[1] is None
            assert "bumped" in capture_shot(visit)[1]
        with CalibrationGuide(uncalibrated_context, run.rig, view_count=5) as guide:
            guide.capture_all_views()
        newest = store.accept_calibration(uncalibrated_context, guide.solve_calibration())
        with run.visit("S0001", override="test") as visit:
            shot, alarm = capture_shot(visit)
    assert (alarm, shot.analysis.calibration) == (None, newest)
    assert shot.analysis.residual_px < 1


def test_failed_view_repeats_prompt(uncalibrated_context, open_rig):
    with CalibrationGuide(uncalibrated_context, open_rig) as guide:
        first = guide.prompt
        open_rig.scene.leave()
        assert "no target" in guide.capture_view()
        assert guide.prompt == first
        assert guide.capture_view() is None
        assert guide.prompt.startswith("View 2 of 12")
        open_rig.scene.show_target(target.render_pattern(), target.SIZE_M, 1)
        assert "earlier view" in guide.capture_view()
        with pytest.raises(StationError, match="found in 1"):
            guide.solve_calibration()
    assert not any(open_rig.lights.levels.values())


def test_moving_target_is_rejected(uncalibrated_context, open_rig, monkeypatch):
    shifts = iter([(0, 0), (2, 1)])
    monkeypatch.setattr(
        calibration_guide, "correct_bad_pixels", lambda counts: shift_image(counts, next(shifts))
    )
    with CalibrationGuide(uncalibrated_context, open_rig) as guide:
        assert "moving" in guide.capture_view()


def test_observations_survive_disconnection(uncalibrated_context, open_rig):
    with CalibrationGuide(uncalibrated_context, open_rig) as guide:
        guide.capture_view()
        open_rig.scene.unplug("thermal", seconds=5)
        with pytest.raises(DeviceLost):
            guide.capture_view()
        assert open_rig.wait_for_reconnect(20)
        assert guide.capture_view() is None
        assert len(guide.observations) == 2


def test_unregistered_rig_is_refused(uncalibrated_context, open_rig):
    open_rig.settings = open_rig.settings.model_copy(update={"registered": False})
    with pytest.raises(StationError, match="nothing to calibrate"):
        CalibrationGuide(uncalibrated_context, open_rig)


def test_poll_view_captures_only_new_positions_with_marker_feedback(uncalibrated_context, open_rig):
    with CalibrationGuide(uncalibrated_context, open_rig) as guide:
        feedback = guide.poll_view()
        assert feedback.captured
        assert min(map(len, feedback.points_px.values())) >= 4
        open_rig.scene.show_target(target.render_pattern(), target.SIZE_M, 0)
        assert "move it" in guide.poll_view().message
        open_rig.scene.leave()
        feedback = guide.poll_view()
        assert (feedback.captured, len(feedback.points_px["visible"])) == (False, 0)
        assert len(guide.observations) == 1
