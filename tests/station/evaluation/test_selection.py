from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest

from sessions.model import Analysis, Fault
from station.evaluation.experiment import UnsupportedExperimentError
from station.evaluation.selection import ShotDataset, get_subjects
from station.evaluation.selector import Selector
from tests.support.experiments import create_shots


def select_labels(dataset, **keys):
    return [
        (shot.subject, shot.week, shot.condition) for shot in dataset.select_shots(Selector(**keys))
    ]


def test_first_visit_is_per_subject(create_study):
    shots = create_shots(2, 3, ["FA-LM"])
    del shots["s1", 1, "FA-LM"]
    dataset = ShotDataset.from_record(create_study(shots).record)
    assert select_labels(dataset, visit="first") == [("s0", 1, "FA-LM"), ("s1", 2, "FA-LM")]
    assert select_labels(dataset, visit="later", per_subject=1) == [
        ("s0", 2, "FA-LM"),
        ("s1", 3, "FA-LM"),
    ]


def test_selector_keys_are_conjunctive(trimodal_study):
    labels = select_labels(
        ShotDataset.from_record(trimodal_study.record),
        weeks=[2],
        conditions=["FB-LF"],
        subjects=["s3"],
    )
    assert labels == [("s3", 2, "FB-LF")]


def test_share_and_rest_partition_subjects(trimodal_study):
    def sample_subjects(**keys):
        return get_subjects(
            ShotDataset.from_record(trimodal_study.record).select_shots(Selector(share=0.3, **keys))
        )

    assert (len(sample_subjects()), len(sample_subjects(rest=True))) == (3, 7)
    assert not sample_subjects() & sample_subjects(rest=True)
    assert sample_subjects() == sample_subjects() != sample_subjects(seed=1)


def test_per_subject_counts_each_modality(create_study):
    shots = create_shots(1, 2, ["FA-LM"], ["visible"])
    shots["thermal"] = create_shots(1, 1, ["FA-LM"], ["thermal"])["s0", 1, "FA-LM"]
    selected = ShotDataset.from_record(create_study(shots).record).select_shots(
        Selector(per_subject=1)
    )
    assert [(shot.week, *shot.images) for shot in selected] == [(1, "visible"), (1, "thermal")]


def test_delay_uses_dates_if_known(create_study):
    shots = create_shots(1, 3, ["FA-LM"])
    after_holiday = shots["s0", 2, "FA-LM"].taken_at + timedelta(days=13)
    shots["s0", 2, "FA-LM"] = replace(shots["s0", 2, "FA-LM"], taken_at=after_holiday)
    shots["s0", 3, "FA-LM"] = replace(shots["s0", 3, "FA-LM"], taken_at=None)
    dataset = ShotDataset.from_record(create_study(shots).record)
    assert [dataset.get_delay_weeks(dataset.shots[0], later) for later in dataset.shots[1:]] == [
        3,
        2,
    ]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"tag": "galery"}, "{tag: galery} matches no shot.*weeks 1, 2, 3"),
        ({"subjects": "x"}, "x,"),
    ],
)
def test_empty_selection_error_lists_study_contents(trimodal_study, keys, message):
    with pytest.raises(UnsupportedExperimentError, match=message):
        ShotDataset.from_record(trimodal_study.record).require_shots("gallery", Selector(**keys))


@pytest.mark.parametrize("key", ["subjects", "weeks", "conditions"])
def test_empty_filter_selects_nothing(trimodal_study, key):
    assert select_labels(ShotDataset.from_record(trimodal_study.record), **{key: []}) == []


def test_numpy_values_select_as_python_values_do(trimodal_study):
    dataset = ShotDataset.from_record(trimodal_study.record)
    expected = select_labels(dataset, weeks=2, subjects="s1")
    assert select_labels(dataset, weeks=np.int64(2), subjects=np.array(["s1"])) == expected


def test_covariate_filter_takes_values_and_bounds(trimodal_study):
    selector = Selector(covariates={"HAND": "Right", "age": {"min": 21, "max": 24}})
    dataset = ShotDataset.from_record(trimodal_study.record)
    assert get_subjects(dataset.select_shots(selector)) == {"s3", "s4"}


def test_quality_filter_takes_verdict_and_measures(create_study):
    shots = create_shots(4, 1, ["FA-LM"])
    for number, faults in enumerate([(), (), (Fault("blur", "Blurred."),)]):
        analysis = Analysis("test", quality={"sharpness": number}, faults=faults)
        shots[f"s{number}", 1, "FA-LM"] = replace(
            shots[f"s{number}", 1, "FA-LM"], analysis=analysis
        )
    dataset = ShotDataset.from_record(create_study(shots).record)
    assert get_subjects(dataset.select_shots(Selector(quality="good"))) == {"s0", "s1"}
    sharp = Selector(measures={"sharpness": {"min": 1}})
    assert get_subjects(dataset.select_shots(sharp)) == {"s1", "s2"}
