from dataclasses import replace

import pytest

from sessions.model import Status
from station import Study
from station.analysis.analyser import ShotAnalyser
from station.capture.assessment import get_rejection_message, get_warning_message
from tests.support.visits import list_codes, list_statuses, open_visit


def inject_smile_scores(study, monkeypatch, scores):
    """Give the next shots these `scores` in place of the measured ones."""
    analyse_shot, remaining_scores = ShotAnalyser.analyse_shot, iter(scores)

    def analyse_with_score(*args, **kwargs):
        shot = analyse_shot(*args, **kwargs)
        quality = {**shot.analysis.quality, "smile_score": next(remaining_scores)}
        return study.record.shots.set_analysis(shot.uuid, replace(shot.analysis, quality=quality))

    monkeypatch.setattr(ShotAnalyser, "analyse_shot", analyse_with_score)


@pytest.mark.parametrize("override", ["", "unattended"])
def test_later_shot_exposes_accepted_smile(week_one_study, monkeypatch, override):
    inject_smile_scores(week_one_study, monkeypatch, [3.0, 3.0, -3.0])
    week_one_study.add_subject("new", scopes="all")
    with open_visit(week_one_study, "new", override=override) as (_, visit):
        assert list_codes(visit.trigger()) == []
        assert "Retake FA-LM" in get_warning_message(visit.trigger())
        neutral = week_one_study.record.shots.list_shots(subject="new", status=None)[0]
        assert list_codes(neutral) == ["wrong_expression"]
        if override:
            assert (neutral.status, neutral.override) == (Status.ACCEPTED, override)
            return
        assert visit.state.refused.step.condition == "FA-LM"
        visit.trigger()
        assert not visit.state.conditions[1].accepted.analysis.faults
    expected = [("FA-LM", "refused"), ("FB-LM", "accepted"), ("FA-LM", "accepted")]
    assert list_statuses(week_one_study, "new") == expected


def test_accepted_wrong_expression_is_not_refused_again(week_one_study, monkeypatch):
    inject_smile_scores(week_one_study, monkeypatch, [-3.0, -3.0, -3.0])
    week_one_study.add_subject("new", scopes="all")
    with open_visit(week_one_study, "new") as (_, visit):
        visit.trigger()
        assert "Retake FB-LM" in get_rejection_message(visit.trigger())
        visit.accept("FB-LM", "cannot smile")
        visit.trigger()
        assert visit.state.missing == ["FB-LF"]


def test_protocol_can_disable_expression_check(first_week, monkeypatch):
    with (first_week / "protocol.yaml").open("a") as file:
        file.write("expressions: {FB: any}\n")
    with Study.open(first_week) as study, open_visit(study) as (_, visit):
        inject_smile_scores(study, monkeypatch, [-3.0, -3.0])
        assert [list_codes(visit.trigger()) for _ in range(2)] == [[], []]
