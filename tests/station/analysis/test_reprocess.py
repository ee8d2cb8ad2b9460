import numpy as np

from station import Study, VirtualClock
from station.capture.calibration_guide import CalibrationGuide


def test_reprocess_selects_best_calibration_keeping_manual_eyes(first_week):
    with Study.open(first_week) as study:
        old = study.record.shots.list_shots(subject="001")[0]
        manual_eyes = tuple(np.add(old.eyes("visible"), 2.0))
        study.correct_eyes(old.uuid, "visible", manual_eyes)
        assert study.record.shots.get_shot(old.uuid).eyes("thermal") != old.eyes("thermal")

        clock = VirtualClock()
        with study.sitting(week=2, clock=clock) as run:
            run.rig.scene.act("bumped-camera")
            with run.visit("001", override="bumped") as visit:
                bumped = [visit.trigger() for _ in range(2)]
                assert "bumped" in visit.state.alarm
            with CalibrationGuide(study.context, run.rig, view_count=6) as guide:
                guide.capture_all_views()
                new = study.accept_calibration(guide.solve_calibration(), at=clock.utc())

        result = study.reprocess(subjects=["001"])
        assert (result.shots, result.recalibrated) == (6, 2)
        for shot in bumped:
            reprocessed = study.record.shots.get_shot(shot.uuid)
            assert reprocessed.analysis.calibration == new
            assert reprocessed.analysis.residual_px < 1 < shot.analysis.residual_px
            assert (reprocessed.status, reprocessed.capture) == (shot.status, shot.capture)
        kept = study.record.shots.get_shot(old.uuid)
        assert kept.analysis.calibration == old.analysis.calibration
        assert (kept.eyes("visible"), kept.eyes_by("visible")) == (manual_eyes, "operator")


def test_reprocess_unchanged_images_keeps_eyes(first_week, command):
    with Study.open(first_week) as study:
        before = [shot.eyes("thermal") for shot in study.record.shots.list_shots(subject="002")]
        assert command("reprocess study --subject 002 --json") == {
            "shots": 4,
            "recalibrated": 0,
            "eyes_moved": 0,
        }
        assert [
            shot.eyes("thermal") for shot in study.record.shots.list_shots(subject="002")
        ] == before


def test_reprocess_missing_file_is_reported_and_skipped(first_week, command):
    with Study.open(first_week) as study:
        file = study.record.shots.list_shots(subject="002")[0].images["thermal"].path
    file.unlink()
    output = command("reprocess study --subject 002", code=1)
    assert "Reprocessed 3 shots" in output
    assert file.name in output
