from sessions.model import Status
from station import Study
from station.capture.assessment import get_rejection_message
from tests.support.visits import list_codes, open_visit


def test_missing_smile_refuses_smiling_shot(week_one_study):
    with open_visit(week_one_study) as (rig, visit):
        rig.scene.act("no-smile")
        neutral, unsmiling = visit.trigger(), visit.trigger()
        assert (list_codes(neutral), list_codes(unsmiling)) == ([], ["wrong_expression"])
        assert "Retake FB-LM" in get_rejection_message(unsmiling)
        rig.scene.stop("no-smile")
        assert visit.trigger().status is Status.ACCEPTED


def test_smile_in_neutral_shot_is_refused_by_comparison_with_earlier_week(week_one_study):
    with open_visit(week_one_study) as (rig, visit):
        rig.scene.act("smile")
        assert "Retake FA-LM" in get_rejection_message(visit.trigger())


def test_protocol_rule_allows_glasses_in_one_condition(first_week):
    with (first_week / "protocol.yaml").open("a") as file:
        file.write("quality: {FA-LM: {ignore: [glasses]}}\n")
    with Study.open(first_week) as study, open_visit(study) as (rig, visit):
        rig.scene.act("glasses")
        assert [list_codes(visit.trigger()) for _ in range(2)] == [[], ["glasses"]]


def test_ghost_refuses_shot_until_next_correction(week_one_study):
    with open_visit(week_one_study) as (rig, visit):
        visit.prepare()
        rig.scene.act("ghost")
        assert list_codes(visit.trigger())[0] == "thermal_ghost"
        assert visit.trigger().status is Status.ACCEPTED
