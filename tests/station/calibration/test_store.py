from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from drivers.simulated import truth
from sessions.model import Analysis, CaptureMetadata
from station.calibration import store
from station.calibration.inputs import PointCorrespondence, calibrate_from_clicks
from station.calibration.store import CalibrationCandidate
from station.context import StudyContext
from station.errors import StationError
from tests.support.calibrating import (
    NOMINAL_CALIBRATION,
    THERMAL_SIZE,
    get_marker_centres_mm,
    measure_eye_error_px,
    observe_target,
    solve_simulated_calibration,
)
from tests.support.records import enrol_subject, get_session_time, save_captured_shot

SIZES = truth.SMALL, THERMAL_SIZE


@pytest.fixture
def context(tmp_path):
    with StudyContext.create(tmp_path / "study", rig="simulated-small") as opened:
        yield opened


def store_calibration(context, **options):
    return store.accept_calibration(
        context, CalibrationCandidate(solve_simulated_calibration(), "live"), **options
    )


def save_shots(context, calibration, residuals, face=True):
    """Save one shot for each of `residuals` (None for unsure), one minute apart."""
    record = context.record
    if not record.subjects.list_subjects():
        enrol_subject(record, "A")
    for residual_px in residuals:
        at = get_session_time(1) + timedelta(minutes=len(record.shots.list_shots(status=None)))
        shot = save_captured_shot(
            record, "A", capture=CaptureMetadata(calibration=calibration), taken_at=at
        )
        analysis = Analysis(
            "test",
            eyes={"visible": (20, 20, 40, 20)} if face else {},
            calibration=calibration,
            transform=tuple(map(tuple, np.eye(3).tolist())) if face else None,
            residual_px=residual_px,
        )
        record.shots.set_analysis(shot.uuid, analysis)


def test_current_calibration_defaults_to_nominal(context):
    assert store.get_current_calibration(context, *SIZES) == (None, NOMINAL_CALIBRATION)
    assert store.get_calibration_age_days(context) is None


def test_current_calibration_is_newest(context):
    created_at = datetime(2026, 3, 1, tzinfo=UTC)
    first, second = (
        store_calibration(context, at=created_at),
        store_calibration(context, at=created_at),
    )
    assert store.get_current_calibration(context, *SIZES) == (
        second,
        solve_simulated_calibration().calibration,
    )
    assert [stored.id for stored in context.record.calibrations.list_calibrations()] == [
        first,
        second,
    ]
    assert store.get_calibration_age_days(context, created_at + timedelta(hours=36)) == 1.5


def test_current_calibration_other_aspect_ratio_is_nominal(context):
    store_calibration(context)
    assert store.get_current_calibration(context, (1920, 1080), THERMAL_SIZE)[0] is None


def test_current_calibration_simulated_ignored_without_simulated_rig(context):
    store_calibration(context)
    (context.path / "rig.yaml").unlink()
    with StudyContext.open(context.path) as reopened:
        assert store.get_current_calibration(reopened, *SIZES)[0] is None


def test_accept_calibration_with_problems_requires_logged_override(context):
    poor = CalibrationCandidate(
        replace(solve_simulated_calibration(), problems=("It is poor.",)), "pairs"
    )
    with pytest.raises(StationError, match="It is poor"):
        store.accept_calibration(context, poor, override="  ")
    assert context.record.calibrations.list_calibrations() == []
    store.accept_calibration(context, poor, operator="kim", override="no other target")
    (event,) = context.record.audit_log.list_events(action="calibrate")
    assert (event.operator, event.reason) == ("kim", "no other target")


@pytest.mark.parametrize(
    ("residuals", "alarm"),
    [
        ([], None),
        ([0.3, 0.2, 6.0], None),
        ([0.3, 6.0, 0.2, 6.0], None),
        ([6.0, 6.0, 0.2], None),
        ([0.3, None, None, None], None),
        ([0.3, 6.0, 6.2], "6.2 thermal pixels"),
        ([0.3, 6.0, None, 6.2], "bumped"),
        ([0.3, None, None, None, None], "could not be matched"),
    ],
)
def test_detect_drift_requires_consecutive_shots(context, residuals, alarm):
    save_shots(context, store_calibration(context), residuals)
    message = store.detect_calibration_drift(context)
    assert alarm in message if alarm else message is None


def test_detect_drift_ignores_shots_without_face(context):
    save_shots(context, store_calibration(context), [None] * 5, face=False)
    assert store.detect_calibration_drift(context) is None


def test_detect_drift_cleared_by_new_calibration(context):
    save_shots(context, None, [5.0, 5.0])
    assert "not calibrated" in store.detect_calibration_drift(context)
    store_calibration(context)
    assert store.detect_calibration_drift(context) is None


def create_clicks(view):
    pixels = observe_target(view).visible_px.round(), observe_target(view).thermal_px.round()
    points = zip(*pixels, get_marker_centres_mm(view)[:, 2] / 1000, strict=True)
    return [
        PointCorrespondence(tuple(v), tuple(t), str(view), distance_m)
        for v, t, distance_m in points
    ]


@pytest.mark.parametrize("views", [1, 3])
def test_calibrate_from_clicks_maps_eyes_within_half_pixel(context, views):
    clicks = [click for view in range(views) for click in create_clicks(view)]
    solution = calibrate_from_clicks(context, clicks, *SIZES).solution
    assert solution.problems == ()
    assert measure_eye_error_px(solution.calibration) < 0.5


def test_calibrate_from_clicks_outlier_reports_problem(context):
    clicks = create_clicks(0)
    clicks[4] = replace(clicks[4], thermal_px=clicks[5].thermal_px)
    assert "above the limit" in calibrate_from_clicks(context, clicks, *SIZES).solution.problems[0]


def test_calibrate_from_clicks_collinear_reports_problem(context):
    clicks = [PointCorrespondence((200 + 20 * n, 240), (140 + 12 * n, 120)) for n in range(8)]
    assert "Spread them out" in calibrate_from_clicks(context, clicks, *SIZES).solution.problems[-1]


def test_calibrate_from_clicks_ignores_duplicates(context):
    with pytest.raises(StationError, match="there are 3"):
        calibrate_from_clicks(context, create_clicks(0)[:3] * 4, *SIZES)
