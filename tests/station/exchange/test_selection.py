import numpy as np
import pytest

from sessions.errors import StudyError
from sessions.model import Fault, Status
from station.context import StudyContext
from station.errors import StationError
from station.exchange.selection import Selection, select_subjects
from tests.support.exports import capture_shot
from tests.support.records import enrol_subject


@pytest.fixture(scope="module")
def ten_shot_record(tmp_path_factory):
    with StudyContext.create(tmp_path_factory.mktemp("selection") / "study") as context:
        record = context.record
        for subject in ("7", "b"):
            enrol_subject(record, subject)
            for week in (1, 2):
                for condition in ("FA-LF", "FB-LM"):
                    capture_shot(record, subject, week, condition)
        capture_shot(record, "7", 3, faults=(Fault("blurred", ""),), tags=("odd",))
        capture_shot(record, "b", 3, status=Status.REFUSED)
        yield record


@pytest.mark.parametrize(
    ("filters", "expected_count"),
    [
        ({}, 9),
        ({"subjects": "7", "weeks": [2, 3]}, 3),
        ({"subjects": 7}, 5),
        ({"subjects": np.array(["b"])}, 4),
        ({"conditions": ["fa_lf"], "weeks": 1}, 2),
        ({"tags": "odd"}, 1),
        ({"quality": "good"}, 8),
        ({"quality": "faulty"}, 1),
        ({"statuses": "refused"}, 1),
        ({"statuses": None}, 10),
        *(({name: []}, 0) for name in ("subjects", "weeks", "conditions", "tags", "statuses")),
        ({"subjects": np.array([], str)}, 0),
        ({"weeks": iter(())}, 0),
    ],
)
def test_list_shots_filters_select_matching_shots(ten_shot_record, filters, expected_count):
    assert len(Selection(**filters).list_shots(ten_shot_record)) == expected_count


@pytest.mark.parametrize(
    ("weeks", "expected"),
    [
        *((week, (2,)) for week in (2, "2", 2.0, np.int64(2), np.float32(2), np.array(2))),
        *((weeks, (1, 2)) for weeks in ("1-2", "1, 2", range(1, 3), np.array([1, 2, 2]), ["1", 2])),
        (0, (0,)),
    ],
)
def test_selection_any_week_type_gives_integers(weeks, expected):
    parsed = Selection(weeks=weeks).weeks
    assert parsed == expected and {type(week) for week in parsed} == {int}


@pytest.mark.parametrize(
    "filters",
    [
        *({"weeks": week} for week in ("two", "4-1", "", 1.5, -1, 10**30, np.nan, True, [[1]])),
        *({"subjects": subject} for subject in ("", 1.5, [None], b"7")),
        {"statuses": "acepted"},
        {"quality": "best"},
        {"conditions": "?"},
    ],
)
def test_selection_invalid_value_raises_user_error(filters):
    with pytest.raises((StationError, StudyError)):
        Selection(**filters)


def test_select_subjects_unknown_scope_lists_valid_scopes(ten_shot_record):
    assert [each.id for each in select_subjects(ten_shot_record, "Sharing")] == ["7", "b"]
    assert select_subjects(ten_shot_record, []) == []
    with pytest.raises(StationError, match=r"'shareing'.*capture, matching, sharing"):
        select_subjects(ten_shot_record, ["shareing"])


def test_list_visits_and_events_apply_the_same_filters(ten_shot_record):
    selection = Selection(subjects=np.array(["b"]), weeks=[3, 1])
    visits = selection.list_visits(ten_shot_record)
    assert [(visit.subject, visit.week) for visit in visits] == [("b", 1), ("b", 3)]
    assert [event.week for event in selection.list_events(ten_shot_record, "confirm")] == [1, 1, 3]
    assert Selection(subjects=[]).list_visits(ten_shot_record) == []
    assert Selection().list_events(ten_shot_record, []) == []
