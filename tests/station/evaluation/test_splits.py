"""Cross-fitting, folds, thresholds across splits, and the same-session fallback."""

import csv
from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_curve

from station.evaluation.evaluation import evaluate_experiment
from station.evaluation.experiment import Experiment, UnsupportedExperimentError
from station.evaluation.selection import ShotDataset
from station.evaluation.splits import SplitFactory
from tests.support.experiments import create_shots, remove_eyes

VISIBLE = {"matcher": "csu", "modalities": "visible"}
SUBJECTS = {f"s{number}" for number in range(10)}


def read_scores(path):
    """Return arrays of each comparison's probe subject, gallery subject and distance."""
    rows = list(csv.reader(path.read_text().splitlines()))[1:]
    _, probes, references, scores = map(np.array, zip(*rows, strict=True))
    return probes, references, -scores.astype(float)


def get_ranks(*results):
    return {
        shot.uuid: rank
        for result in results
        for shot, rank in zip(result.outcomes.probes, result.outcomes.ranks, strict=True)
    }


def test_cross_fitting_equals_explicit_disjoint_experiments(trimodal_study, tmp_path):
    experiment = VISIBLE | {"matcher": "pca", "training": "disjoint"}
    (pooled,) = evaluate_experiment(trimodal_study, experiment, scores=tmp_path / "s.csv").results
    probes, references, distances = read_scores(tmp_path / "s.csv")
    fold = set(references[probes == "s0"].tolist())
    expected = [
        evaluate_experiment(
            trimodal_study,
            VISIBLE
            | {
                "matcher": "pca",
                "train": {"subjects": SUBJECTS - tested},
                "gallery": {"subjects": tested, "weeks": 1},
                "probe": {"subjects": tested, "visit": "later"},
            },
        ).results[0]
        for tested in (fold, SUBJECTS - fold)
    ]
    assert get_ranks(pooled) == get_ranks(*expected)
    assert (pooled.folds, pooled.ranked_subjects, pooled.probe_subjects) == (2, 5, 10)
    assert (pooled.training_overlap, len(distances), len(pooled.cmc)) == ("none", 80 * 5, 5)
    accepts, hits, _ = roc_curve(probes == references, -distances)
    assert pooled.eer == pytest.approx(np.interp(1, accepts + hits, accepts))


@pytest.mark.parametrize(("subject_count", "visit_count"), [(44, 22), (20, 20), (6, 9)])
def test_eigenface_training_set_avoids_second_shot_of_visit(
    create_study, subject_count, visit_count
):
    shots = create_shots(subject_count, 3, ["FA-LM", "FB-LM"])
    dataset = ShotDataset.from_record(create_study(shots).record)
    factory = SplitFactory(Experiment(matcher="csu"), dataset, "disjoint")
    train = factory.create_split((), ()).folds[0].train
    assert len({shot.visit for shot in train}) == visit_count
    assert len(train) == {44: 22, 20: 20, 6: 18}[subject_count]
    assert {shot.condition for shot in train} == {"FA-LM", "FB-LM"}


def test_fold_with_one_usable_gallery_subject_is_left_out(create_study):
    shots = create_shots(4, 2, ["FA-LM"])
    shots["s0", 1, "FA-LM"] = remove_eyes(shots["s0", 1, "FA-LM"])
    evaluation = evaluate_experiment(create_study(shots), "time-lapse")
    assert (evaluation.results[0].probes, evaluation.results[0].folds) == (2, 1)
    assert sum("under two gallery subjects" in item.reason for item in evaluation.left_out) == 2


def test_three_subjects_train_on_gallery_without_papers_figures(create_study):
    evaluation = evaluate_experiment(create_study(create_shots(3, 2, ["FA-LM"])), "time-lapse")
    assert evaluation.results[0].training == "the gallery"
    assert "needs 4 subjects" in evaluation.notes[0]
    assert "published" not in [table.name for table in evaluation.tables]


def test_subjects_tagged_train_replace_cross_fitting(create_study):
    shots = {
        key: replace(shot, tags=("train",) * (key[0] < "s3"))
        for key, shot in create_shots(7, 2, ["FA-LM"]).items()
    }
    (result,) = evaluate_experiment(create_study(shots), "time-lapse").results
    assert (result.folds, result.gallery, result.training_overlap) == (1, 4, "none")


def test_folds_table_averages_to_pooled_result(trimodal_study):
    evaluation = evaluate_experiment(trimodal_study, VISIBLE | {"folds": 5})
    rows = evaluation.as_dict()["tables"]["folds"]
    assert [row["Probe subjects"] for row in rows] == [2] * 5
    assert np.mean([row["Rank-1"] for row in rows]) == pytest.approx(evaluation.results[0].rank1)
    with pytest.raises(UnsupportedExperimentError, match="6 folds need 12"):
        evaluate_experiment(trimodal_study, VISIBLE | {"folds": 6})


def test_threshold_is_chosen_on_development_probes_only(trimodal_study, tmp_path):
    development = ["s0", "s1", "s2", "s3"]
    keys = {"threshold": {"false_accept_rate": 0.1, "development": {"subjects": development}}}
    evaluation = evaluate_experiment(trimodal_study, VISIBLE | keys, scores=tmp_path / "s.csv")
    probes, references, distances = read_scores(tmp_path / "s.csv")
    is_test, is_mated = ~np.isin(probes, development), probes == references
    threshold = np.sort(distances[~is_test & ~is_mated])[28]  # 10% of 32 × 9 comparisons
    (row,) = evaluation.as_dict()["tables"]["threshold"]
    assert (row["Test probes"], row["Distance below"]) == (48, pytest.approx(threshold, abs=1e-6))
    assert row["FAR %"] == pytest.approx(100 * np.mean(distances[is_test & ~is_mated] < threshold))
    assert row["FRR %"] == pytest.approx(100 * np.mean(distances[is_test & is_mated] >= threshold))


def test_threshold_with_folds_is_applied_to_each_fold(trimodal_study):
    evaluation = evaluate_experiment(trimodal_study, VISIBLE | {"folds": 2, "threshold": {}})
    rows = evaluation.as_dict()["tables"]["threshold"]
    assert [(row["Chosen on"], row["Test probes"]) for row in rows] == [
        ("all but fold 1", 40),
        ("all but fold 2", 40),
    ]


@pytest.mark.parametrize("modalities", [("visible",), ("visible", "thermal")])
def test_one_week_study_runs_fa_against_fb(create_study, modalities):
    context = create_study(create_shots(6, 1, ["FA-LM", "FB-LM"], modalities))
    for name in ("verification", "open-set", "fusion", "matchers"):
        evaluation = evaluate_experiment(context, name)
        for result in evaluation.results:
            assert {shot.condition for shot in result.outcomes.gallery} == {"FA-LM"}
            assert {shot.condition for shot in result.outcomes.probes} == {"FB-LM"}
        assert all("same session" in exhibit.caption for exhibit in evaluation.exhibits)
        assert "published" not in [table.name for table in evaluation.tables]


def test_one_shot_per_subject_raises_with_reason(create_study):
    with pytest.raises(UnsupportedExperimentError, match="one shot"):
        evaluate_experiment(create_study(create_shots(4, 1, ["FA-LM"])), "verification")
