import pytest

from sessions.model import Verdict
from station.capture.runner import IdentityAlarmError
from tests.support.visits import list_statuses, open_visit


@pytest.fixture
def held_visit(week_one_study):
    """Return a visit under ID 001 whose first shot shows subject 005."""
    with open_visit(week_one_study, hold_on_alarm=True) as (rig, visit):
        rig.scene.seat("005", 2)
        visit.trigger()
        yield visit


def test_alarm_holds_next_shot_until_acknowledged(week_one_study, held_visit):
    assert held_visit.state.is_held
    with pytest.raises(IdentityAlarmError, match="subject 001"):
        held_visit.trigger()
    assert len(list_statuses(week_one_study)) == 1
    held_visit.retake("FA-LM")
    assert not held_visit.state.is_held
    held_visit.cancel_retake()
    assert held_visit.state.is_held

    held_visit.acknowledge_alarm()
    held_visit.trigger()
    assert (held_visit.state.is_held, held_visit.state.disputed) == (False, True)


def test_relabel_to_best_candidate_releases_hold(held_visit):
    candidates = [candidate.subject for candidate in held_visit.list_candidates()]
    assert (candidates[0], len(candidates), "001" in candidates) == ("005", 3, False)
    held_visit.relabel(candidates[0], "wrong card")
    assert (held_visit.state.is_held, held_visit.state.disputed) == (False, False)


def test_resolved_dispute_covers_later_shots_of_same_person(held_visit):
    held_visit.resolve_dispute("identity card")
    assert not held_visit.trigger().disputed
    assert held_visit.state.verdict.verdict is Verdict.CONFIRMED


def test_alarm_does_not_hold_script_by_default(week_one_study):
    with open_visit(week_one_study) as (rig, visit):
        rig.scene.seat("005", 2)
        visit.trigger()
        assert visit.trigger().disputed


def test_relabel_to_mistyped_id_names_true_subject(week_one_study):
    week_one_study.add_subject("020", scopes="all")
    with open_visit(week_one_study, "002") as (_, visit):
        visit.trigger()
        visit.relabel("020", "mistyped")
        assert (visit.state.disputed, visit.state.verdict.other) == (True, "002")
    week_one_study.recheck()
    disputed = week_one_study.visits(disputed=True)
    assert [(visit.subject, visit.week) for visit in disputed] == [("020", 2)]
