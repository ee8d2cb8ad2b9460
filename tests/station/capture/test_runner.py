from datetime import UTC, datetime, timedelta

import cv2
import numpy as np
import pytest

from drivers.errors import DeviceLost
from drivers.simulated import truth
from sessions.errors import ConsentError, DiskFullError, NotFoundError, StudyLockedError
from sessions.model import Status, Verdict
from station import StationError, Study, VirtualClock
from station.capture.events import BurstAcquired, DeviceDisconnected, DeviceReconnected, ShotSaved
from tests.support.visits import capture_remaining_shots, list_statuses, open_visit

CONDITIONS = ["FA-LM", "FB-LM", "FA-LF", "FB-LF"]
ALL_OFF = {"left": 0.0, "centre": 0.0, "right": 0.0}


def test_visit_captures_four_lit_pairs_of_confirmed_subject(week_one_study):
    week_one_study.record.visits.record_arrival("001", 2, datetime.now(UTC) - timedelta(minutes=10))
    with open_visit(week_one_study) as (rig, visit):
        shots = capture_remaining_shots(visit)
        for shot in shots:
            frame_truths = {
                name: truth.of_frame(rig.scene, name, metadata.frame_id)
                for name, metadata in shot.capture.frames.items()
            }
            assert {each.state.condition for each in frame_truths.values()} == {shot.condition}
            assert (
                abs(frame_truths["visible"].exposed_s - frame_truths["thermal"].exposed_s)
                <= 0.5 / 60
            )
            assert (
                min(each.exposed_s for each in frame_truths.values())
                > shot.capture.extra["trigger_s"]
            )
            assert shot.capture.lamps["centre"] == shot.condition.endswith("LM")
            assert (
                np.abs(np.subtract(shot.eyes("thermal"), frame_truths["thermal"].eyes)).max() < 1.5
            )
        assert visit.state.verdict.verdict is Verdict.CONFIRMED
    assert [(shot.condition, shot.status) for shot in shots] == [
        (c, "accepted") for c in CONDITIONS
    ]
    assert [check.verdict for check in shots[-1].checks] == [Verdict.CONFIRMED] * 2
    capture = shots[0].capture
    assert (capture.operator, capture.calibration) == (
        "op",
        week_one_study.record.calibrations.list_calibrations()[0].id,
    )
    assert 600 <= capture.indoors_s < 700
    assert 0 < capture.since_correction_s < 5
    assert shots[0].simulated
    assert rig.lights.levels == ALL_OFF


def test_trigger_stores_frames_bit_for_bit(week_one_study):
    with open_visit(week_one_study) as (rig, visit):
        shot = visit.trigger()
        for modality, camera in rig.cameras.items():
            expected_id = shot.capture.frames[modality].frame_id
            frame = next(f for f in camera.iter_frames_after(0) if f.frame_id == expected_id)
            stored = cv2.imread(str(shot.images[modality].path), cv2.IMREAD_UNCHANGED)
            assert np.array_equal(stored[..., ::-1] if stored.ndim == 3 else stored, frame.pixels)


def test_trigger_with_failing_analysis_keeps_saved_shot(week_one_study, monkeypatch, caplog):
    def raise_defect(*_, **__):
        raise RuntimeError("a bug")

    monkeypatch.setattr("station.capture.acquirer.select_best_pair", raise_defect)
    monkeypatch.setattr("station.analysis.analyser.assess_shot", raise_defect)
    monkeypatch.setattr("station.recognition.service.RecognitionService.check_shot", raise_defect)
    events = []
    with open_visit(week_one_study, listener=events.append) as (_, visit):
        shot = visit.trigger()
        assert [type(event) for event in events] == [BurstAcquired, ShotSaved]
        assert events[1].shot.status is Status.PENDING
        assert (shot.status, shot.checks[0].verdict) == (Status.REFUSED, Verdict.NOT_CHECKED)
        assert visit.accept("FA-LM", "it looks fine").status is Status.ACCEPTED
    assert "a bug" in caplog.text
    assert week_one_study.verify().ok


def test_refused_shot_stays_next_until_accepted_with_reason(week_one_study):
    with open_visit(week_one_study) as (rig, visit):
        rig.scene.act("glasses")
        assert "glasses" in [fault.code for fault in visit.trigger().analysis.faults]
        assert visit.step.condition == "FA-LM"
        with pytest.raises(StationError, match="Give a reason"):
            visit.accept("FA-LM", " ")
        visit.accept("fa|lm", "cannot see without them")
        assert visit.step.condition == "FB-LM"
    assert week_one_study.audit(action="override")[-1].reason == "cannot see without them"


def test_retake_supersedes_only_when_accepted(week_one_study):
    with open_visit(week_one_study) as (rig, visit):
        visit.trigger()
        visit.retake("FA-LM")
        rig.scene.act("empty-chair")
        visit.trigger()
        assert list_statuses(week_one_study) == [("FA-LM", "accepted"), ("FA-LM", "refused")]
        rig.scene.stop("empty-chair")
        visit.trigger()
        assert visit.step.condition == "FB-LM"
    assert [status for _, status in list_statuses(week_one_study)] == [
        "superseded",
        "refused",
        "accepted",
    ]


def test_second_visit_in_week_captures_only_missing_shots(week_one_study):
    with open_visit(week_one_study) as (_, visit):
        visit.skip()
        capture_remaining_shots(visit)
        assert visit.state.missing == ["FA-LM"]
    with open_visit(week_one_study) as (_, visit):
        assert [shot.condition for shot in capture_remaining_shots(visit)] == ["FA-LM"]


def test_visit_interrupted_after_save_assesses_shot_on_resume(week_one_study):
    def interrupt_after_save(event):
        if isinstance(event, ShotSaved):
            raise KeyboardInterrupt

    with (
        pytest.raises(KeyboardInterrupt),
        open_visit(week_one_study, listener=interrupt_after_save) as (rig, visit),
    ):
        visit.trigger()
    assert rig.lights.levels == ALL_OFF
    assert list_statuses(week_one_study) == [("FA-LM", "pending")]
    with open_visit(week_one_study) as (_, visit):
        assert visit.step.condition == "FB-LM"
    assert list_statuses(week_one_study) == [("FA-LM", "accepted")]


@pytest.mark.parametrize("device", ["thermal", "visible", "lights"])
def test_trigger_after_reconnect_captures_same_step(week_one_study, device):
    events = []
    with open_visit(week_one_study, listener=events.append) as (rig, visit):
        visit.prepare()
        rig.scene.unplug(device, seconds=8)
        assert visit.trigger().condition == "FA-LM"
    assert [type(event) for event in events] == [
        DeviceDisconnected,
        DeviceReconnected,
        BurstAcquired,
        ShotSaved,
    ]
    assert device in events[0].error.device


def test_trigger_without_reconnect_raises_with_nothing_stored(week_one_study):
    with open_visit(week_one_study) as (rig, visit):
        rig.scene.unplug("visible")
        with pytest.raises(DeviceLost, match="visible camera"):
            visit.trigger()
    assert list_statuses(week_one_study) == []


def test_trigger_after_full_disk_saves_acquired_pair(week_one_study, monkeypatch):
    def raise_disk_full(_):
        raise DiskFullError("full")

    events = []
    with open_visit(week_one_study, listener=events.append) as (rig, visit):
        with monkeypatch.context() as patch, pytest.raises(DiskFullError):
            patch.setattr(week_one_study.record.shots, "save_shot", raise_disk_full)
            visit.trigger()
        rig.scene.act("empty-chair")
        assert visit.trigger().status is Status.ACCEPTED
    assert [type(event) for event in events] == [BurstAcquired, ShotSaved]


def test_relabel_keeps_claimed_subjects_own_shots(week_one_study):
    with open_visit(week_one_study) as (_, visit):
        visit.trigger()
    with open_visit(week_one_study) as (rig, visit):
        rig.scene.seat("005", 2)
        visit.trigger()
        assert (visit.state.disputed, visit.state.verdict.other) == (True, "005")
        visit.relabel("005", "wrong card")
        assert visit.state.verdict.verdict is Verdict.CONFIRMED
        assert visit.step.condition == "FA-LM"
    assert list_statuses(week_one_study) == [("FA-LM", "accepted")]
    assert list_statuses(week_one_study, "005") == [("FB-LM", "accepted")]
    assert not any(visit.disputed for visit in week_one_study.visits())


def test_relabel_after_restart_moves_disputed_shots(week_one_study):
    with open_visit(week_one_study) as (rig, visit):
        rig.scene.seat("005", 2)
        visit.trigger()
    with open_visit(week_one_study) as (_, visit):
        visit.relabel("005", "wrong card")
    assert (list_statuses(week_one_study), list_statuses(week_one_study, "005")) == (
        [],
        [("FA-LM", "accepted")],
    )


def test_relabel_before_first_shot_moves_consent_confirmation(week_one_study):
    with open_visit(week_one_study) as (_, visit):
        visit.relabel("005", "wrong card")
    assert [visit.subject for visit in week_one_study.visits(week=2) if visit.confirmed_at] == [
        "005"
    ]


def test_assess_shot_keeps_decided_status(week_one_study):
    events = []
    with (
        week_one_study.sitting(week=2, clock=VirtualClock(), listener=events.append) as run,
        run.visit("001") as visit,
    ):
        run.rig.scene.act("glasses")
        visit.trigger()
        visit.accept("FA-LM", "cannot see without them")
        run.assessor.assess_shot(events[-1].shot)  # as it was listed while it was pending
    assert list_statuses(week_one_study) == [("FA-LM", "accepted")]


def test_run_open_into_next_week_refuses_visit(week_one_study):
    clock = VirtualClock()
    with week_one_study.sitting(week=2, clock=clock) as run:
        clock.sleep(7 * 24 * 3600)
        with pytest.raises(StationError, match="week 2 began on"), run.visit("001"):
            pass


def test_first_shot_with_lamp_dead_since_last_week_is_refused(week_one_study):
    with open_visit(week_one_study) as (rig, visit):
        rig.scene.kill_lamp("left")
        assert [fault.code for fault in visit.trigger().analysis.faults] == ["wrong_lamps"]


def test_run_with_manual_lamps_requires_prompt(tmp_path):
    with (
        Study.create(tmp_path / "study", "frame-grabber") as study,
        pytest.raises(StationError, match="by hand"),
    ):
        study.sitting()


def test_watch_identifies_subject_then_switches_lamps_off(week_one_study):
    with week_one_study.watch(clock=VirtualClock()) as live:
        live.rig.subject_actor.seat("006", 2)
        assert next(each for each in live if each.settled).identity.subject == "006"
    assert live.rig.lights.levels == ALL_OFF


def test_capture_without_consent_is_refused_also_mid_visit(week_one_study):
    week_one_study.add_subject("shy", scopes="matching")
    for subject, error in (("shy", ConsentError), ("1", NotFoundError)):
        with pytest.raises(error), open_visit(week_one_study, subject):
            pass
    with open_visit(week_one_study) as (_, visit):
        week_one_study.record.subjects.update_subject(
            "001", consent=week_one_study.subject("shy").consent
        )
        with pytest.raises(ConsentError):
            visit.trigger()
    assert week_one_study.record.shots.list_shots(week=2, status=None) == []


def test_visit_without_matching_consent_is_not_checked(week_one_study):
    week_one_study.add_subject("private", scopes="capture")
    with open_visit(week_one_study, "private") as (_, visit):
        assert {check.verdict for check in visit.trigger().checks} == {Verdict.NOT_CHECKED}


def test_second_concurrent_run_is_refused(week_one_study):
    with (
        open_visit(week_one_study),
        pytest.raises(StudyLockedError, match="Another capture"),
        open_visit(week_one_study, "002"),
    ):
        pass


def test_replayed_real_images_raise_no_false_alarm(real_data, tmp_path):
    """The people are composites: an ORL face beside a PUJ head."""
    rows, people = ["subject,week,condition,visible,thermal"], range(1, 9)
    for person in people:
        heads = sorted((real_data / "puj-t360").glob(f"S{person:02d}_*"))
        for take in range(4):
            face = real_data / "orl" / f"s{person}" / f"{take + 1}.pgm"
            rows.append(f"{person},{1 + take // 2},{CONDITIONS[take % 2]},{face},{heads[take]}")
    (tmp_path / "m.csv").write_text("\n".join(rows))
    (tmp_path / "rig.yaml").write_text(
        "thermal: {driver: replay, manifest: m.csv, aligned: true}\n"
        "visible: {driver: replay, manifest: m.csv}\nlights: {driver: replay}\nregistered: false\n"
    )
    with Study.create(tmp_path / "study", tmp_path / "rig.yaml") as study:
        verdicts = []
        for week in (1, 2):
            with study.sitting(week=week, clock=VirtualClock()) as run:
                for person in map(str, people):
                    if week == 1:
                        study.add_subject(person, scopes="all")
                    with run.visit(person, override="replayed") as visit:
                        visit.trigger(), visit.trigger()
                        verdicts.append(visit.state.verdict.verdict)
        assert Verdict.ALARM not in verdicts
        assert verdicts[8:].count(Verdict.CONFIRMED) >= 7
        assert study.record.shots.simulated


def test_undo_skip_restores_latest_skipped_condition(week_one_study):
    with open_visit(week_one_study) as (_, visit):
        visit.skip()
        visit.skip()
        assert visit.state.skipped == ("FA-LM", "FB-LM")
        assert [visit.undo_skip(), visit.step.condition] == ["FB-LM", "FB-LM"]
        assert [visit.undo_skip(), visit.undo_skip()] == ["FA-LM", None]


def test_cancel_retake_returns_to_protocol_order(week_one_study):
    with open_visit(week_one_study) as (_, visit):
        visit.retake("FB-LF")
        assert visit.state.retakes == ("FB-LF",)
        assert [visit.cancel_retake(), visit.cancel_retake()] == ["FB-LF", None]
        assert visit.step.condition == "FA-LM"


def test_makeup_visit_is_filed_under_its_own_week(week_one_study):
    with week_one_study.sitting(week=3, clock=VirtualClock()) as run:
        with run.visit("001", week=2) as visit:
            assert visit.trigger().week == 2
        assert run.week == 3


@pytest.mark.parametrize("celsius", [float("nan"), 295.0])
def test_run_with_impossible_room_temperature_is_refused(week_one_study, celsius):
    with pytest.raises(StationError, match="degrees Celsius"):
        week_one_study.sitting(week=2, room_temperature_c=celsius)
