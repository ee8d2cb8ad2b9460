from datetime import UTC, datetime, timedelta

import pytest

from sessions.errors import StudyError
from station import StationError, Study, VirtualClock
from tests.support.visits import open_visit


def test_run_with_reset_clock_needs_explicit_week(week_one_study):
    clock = VirtualClock(datetime(2000, 1, 1, 12, tzinfo=UTC))
    with pytest.raises(StudyError, match="clock"):
        week_one_study.sitting(clock=clock)
    with week_one_study.sitting(week=2, clock=clock) as run, run.visit("001") as visit:
        assert "2000" in run.clock_warning
        visit.trigger()
    assert [(each.subject, each.week) for each in week_one_study.flags().misdated] == [("001", 2)]


def test_arrival_on_earlier_day_gives_no_time_indoors(week_one_study):
    week_one_study.record.visits.record_arrival("001", 2, datetime.now(UTC) - timedelta(days=1))
    with open_visit(week_one_study) as (_, visit):
        assert visit.trigger().capture.indoors_s is None


def test_answer_is_stored_as_visit_covariate(first_week):
    with (first_week / "protocol.yaml").open("a") as file:
        file.write("questions: {makeup: 'Wearing make-up?'}\n")
    with Study.open(first_week) as study, open_visit(study) as (_, visit):
        visit.answer_question("makeup", "yes")
        with pytest.raises(StudyError, match="yes, no"):
            visit.answer_question("makeup", "perhaps")
        assert visit.state.answers == study.visits(week=2)[0].covariates == {"makeup": "yes"}


def test_still_is_discarded_when_visit_ends(tmp_path):
    rig_path = tmp_path / "rig.yaml"
    rig_path.write_text(
        "visible: {driver: simulated, width: 320, height: 240, stills: true}\n"
        "lights: {driver: simulated}"
    )
    with Study.create(tmp_path / "study", rig_path) as study:
        study.add_subject("001", scopes="all")
        with open_visit(study) as (rig, visit):
            visit.trigger()
            assert rig.visible.get_latest_frame()
        assert rig.visible.get_latest_frame() is None


def test_lit_protocol_on_rig_without_lamps_is_refused(tmp_path):
    protocol_path = tmp_path / "protocol.yaml"
    protocol_path.write_text("lightings: {LM: {left: 1}}\nprompts: {FA: Relax}\nshots: [FA-LM]")
    with (
        Study.create(tmp_path / "study", "webcam", protocol_path) as study,
        pytest.raises(StationError, match="this rig has none"),
    ):
        study.sitting(week=1)
