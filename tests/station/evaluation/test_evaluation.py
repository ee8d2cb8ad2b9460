import csv
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA
from sklearn.metrics import roc_curve

from sessions.model import Consent
from sessions.operations.withdrawal import withdraw_subject
from station.algorithms.imaging.normalise import normalise_face
from station.algorithms.matching.facespace import FaceSpace
from station.context import StudyContext
from station.evaluation import distance_cache, splits, trial_scores
from station.evaluation.engine import MemoryBudget
from station.evaluation.evaluation import compute_weekly_rank1, evaluate_experiment
from station.evaluation.experiment import Experiment, UnsupportedExperimentError
from station.evaluation.runner import ExperimentRunner
from station.evaluation.selection import ShotDataset, get_subjects
from station.exchange.importing.importer import import_shots
from tests.support.experiments import (
    EYES,
    create_face,
    create_image,
    create_shots,
    dispute_visit,
    remove_eyes,
)
from tests.support.records import CONDITIONS

CSU = {"matcher": "csu", "keep": 1}
ONE_CONDITION = ["FA-LM"]
TAGGED = {"train": {"tag": "train"}, "gallery": {"tag": "gallery"}, "probe": {"tag": "probe"}}


def read_distances(path):
    """Return the (probes, subjects) distances, and each probe's mated column."""
    rows = list(csv.DictReader(path.read_text().splitlines()))
    subjects = list(dict.fromkeys(row["bio_ref_subject_id"] for row in rows))
    mated_columns = [subjects.index(row["probe_subject_id"]) for row in rows[:: len(subjects)]]
    return -np.reshape([float(row["score"]) for row in rows], (-1, len(subjects))), np.array(
        mated_columns
    )


def get_exceptions(evaluation):
    return {
        (exception.role, exception.subject, exception.week, exception.reason)
        for exception in evaluation.left_out
    }


@pytest.fixture(scope="module")
def scraps_study(real_data, tmp_path_factory):
    with StudyContext.create(tmp_path_factory.mktemp("scraps") / "study") as context:
        import_shots(context, real_data / "csu-scraps" / "manifest.csv")
        yield context


@pytest.mark.parametrize(
    ("distance", "correct_count"),
    [("mahcosine", 8), ("euclidean", 6), ("cityblock", 6), ("mahalanobis", 3)],
)
def test_csu_rank1_matches_reference_within_one_probe(scraps_study, distance, correct_count):
    experiment = {"matcher": "csu", "distance": distance, "allow_overlap": True} | TAGGED
    (result,) = evaluate_experiment(scraps_study, experiment).results
    assert (result.gallery, result.probes, result.training_images) == (30, 30, 173)
    assert abs(round(30 * result.rank1) - correct_count) <= 1


def test_csu_mahcosine_distances_match_reference(scraps_study, real_data, tmp_path):
    evaluate_experiment(
        scraps_study, {"matcher": "csu", "allow_overlap": True} | TAGGED, scores=tmp_path / "s.csv"
    )
    reference = real_data / "csu-scraps" / "reference" / "MahCosine.csv"
    expected = np.loadtxt(reference, delimiter=",", skiprows=1, usecols=range(1, 31))
    assert np.abs(read_distances(tmp_path / "s.csv")[0] - expected).max() < 0.03


@pytest.mark.parametrize(("leading", "trailing"), [(0, 0), (2, 5)])
def test_distances_match_scikit_learn_pca(trimodal_study, tmp_path, leading, trailing):
    def create_vectors(week):
        return [
            normalise_face(create_face(f"s{subject}", week, condition, "thermal"), EYES)
            for subject in range(10)
            for condition in CONDITIONS
        ]

    peer = PCA(39, whiten=True, svd_solver="full").fit(create_vectors(1))
    probes, gallery = (
        peer.transform(create_vectors(w))[:, leading : 39 - trailing] for w in (3, 1)
    )
    expected = (cdist(probes, gallery, "cosine") - 1).reshape(40, 10, 4).mean(axis=2)

    experiment = CSU | {"modalities": ["thermal"], "probe": {"weeks": [3]}}
    experiment |= {"drop_leading": leading, "drop_trailing": trailing}
    (result,) = evaluate_experiment(trimodal_study, experiment, scores=tmp_path / "s.csv").results
    assert read_distances(tmp_path / "s.csv")[0] == pytest.approx(expected, abs=2e-3)
    assert (result.gallery, result.gallery_subjects, result.probes) == (40, 10, 40)


def test_figures_match_score_files(trimodal_study, tmp_path):
    evaluation = evaluate_experiment(trimodal_study, CSU, scores=tmp_path / "s.csv")
    assert [item.modality for item in evaluation.results] == [
        "visible",
        "thermal",
        "range",
        "fused",
    ]
    assert [file.stem for file in evaluation.score_files] == [
        "s-visible",
        "s-thermal",
        "s-range",
        "s",
    ]
    for result, file in zip(evaluation.results, evaluation.score_files, strict=True):
        distances, mated_columns = read_distances(file)
        accepts, hits, _ = roc_curve(
            (np.arange(10) == mated_columns[:, None]).ravel(), -distances.ravel()
        )
        assert result.rank1 == np.mean(distances.argmin(axis=1) == mated_columns)
        assert result.eer == pytest.approx(np.interp(1, accepts + hits, accepts))
        assert result.eer_interval[0] <= result.eer < result.eer_interval[1]
        assert result.distributions.non_mated_fractions.sum() == pytest.approx(1)
    assert 0.3 < evaluation.results[0].rank1 < evaluation.results[-1].rank1


def test_fused_score_is_independent_of_other_probes(trimodal_study, tmp_path):
    evaluate_experiment(trimodal_study, CSU, scores=tmp_path / "all.csv")
    alone = {"probe": {"subjects": ["s0"], "visit": "later"}}
    evaluate_experiment(trimodal_study, CSU | alone, scores=tmp_path / "one.csv")
    all_distances, single = (read_distances(tmp_path / name)[0] for name in ("all.csv", "one.csv"))
    assert single == pytest.approx(all_distances[:8], abs=1e-2)
    assert np.ptp(all_distances.min(axis=1)) > 10  # and no probe is scaled to its own best


@pytest.mark.parametrize("keys", [{"scaling": "probe"}, {"fusion": "rank_sum"}])
def test_per_probe_fusion_has_no_eer(trimodal_study, keys):
    assert [
        single.eer is None for single in evaluate_experiment(trimodal_study, CSU | keys).results
    ] == [
        0,
        0,
        0,
        1,
    ]


def test_figures_are_independent_of_block_size_and_memory(trimodal_study, monkeypatch):
    def compute_figures(budget):
        (evaluation,) = ExperimentRunner(trimodal_study, budget=budget).run_experiments(
            [Experiment(**CSU)]
        )
        return [(r.rank1, r.all_matched_rank, r.eer, *r.eer_interval) for r in evaluation.results]

    expected = compute_figures(MemoryBudget())
    monkeypatch.setattr(trial_scores, "BLOCK_CELLS", 300)
    assert np.array(compute_figures(MemoryBudget(0, 0, 0))) == pytest.approx(np.array(expected))


def test_seen_probe_raises_unless_overlap_allowed(trimodal_study):
    for keys, role in (({"train": {}}, "training"), ({"probe": {}}, "gallery")):
        with pytest.raises(UnsupportedExperimentError, match=f"is a {role} image.*allow_overlap"):
            evaluate_experiment(trimodal_study, CSU | keys)
    result = evaluate_experiment(
        trimodal_study, CSU | {"train": {}, "allow_overlap": True}
    ).results[0]
    assert (result.probes_seen, result.training_overlap) == (80, "images")


def test_failure_to_acquire_is_counted_and_listed(create_study):
    shots = create_shots(6, 2, ONE_CONDITION, change=0.1)
    for key in (("s0", 2, "FA-LM"), ("s1", 1, "FA-LM")):
        shots[key] = remove_eyes(shots[key])
    gallery = {"weeks": [1], "subjects": ["s0", "s1", "s2", "s3", "s4"]}
    evaluation = evaluate_experiment(create_study(shots), CSU | {"gallery": gallery})
    (result,) = evaluation.results
    assert (result.gallery, result.probes, result.rank1) == (4, 5, 3 / 5)
    assert result.all_matched_rank is None
    assert result.eer == pytest.approx(2 / 5)
    assert get_exceptions(evaluation) == {
        ("probe", "s0", 2, "visible, no face found: counted as a miss"),
        ("gallery", "s1", 1, "visible, no face found: left out"),
        ("probe", "s1", 2, "no visible face in the gallery: counted as a miss"),
        ("probe", "s5", 2, trial_scores.NON_MATED_REASON),
    }


def test_fusion_with_missing_modality_uses_the_rest(create_study):
    shots = create_shots(5, 2, ONE_CONDITION, ("visible", "thermal"), change=0.1)
    shots["s0", 2, "FA-LM"] = remove_eyes(shots["s0", 2, "FA-LM"], "thermal")
    shots["s1", 2, "FA-LM"] = create_shots(["s1"], 2, ONE_CONDITION, change=0.1)["s1", 2, "FA-LM"]
    actual = [
        (single.probes, single.rank1)
        for single in evaluate_experiment(create_study(shots), CSU).results
    ]
    assert actual == [(5, 1), (4, 3 / 4), (5, 1)]


def test_identical_images_identify_nobody(create_study):
    images = {"visible": create_image(create_face("x", 1, "FA-LM", "visible"))}
    shots = {
        key: replace(shot, images=images) for key, shot in create_shots(4, 2, ONE_CONDITION).items()
    }
    (result,) = evaluate_experiment(create_study(shots), CSU).results
    assert (result.rank1, result.eer) == (0, 0.5)


def test_subject_without_matching_consent_is_excluded(create_study):
    context = create_study(
        create_shots(5, 2, ONE_CONDITION), {"s2": Consent(frozenset({"capture", "sharing"}))}
    )
    evaluation = evaluate_experiment(context, CSU)
    (result,) = evaluation.results
    assert (result.training_images, result.gallery, result.probes) == (4, 4, 4)
    assert "1 subject(s) take no part" in evaluation.notes[0]


def test_disputed_visit_is_probe_only(create_study):
    context = create_study(create_shots(4, 3, ONE_CONDITION))
    dispute_visit(context.record, "s0", 1)
    dispute_visit(context.record, "s1", 3)
    evaluation = evaluate_experiment(context, CSU)
    outcomes = evaluation.results[0].outcomes
    assert [shot.week for shot in outcomes.gallery] == [2, 1, 1, 1]
    assert ("probe", "s1", 3, "visit disputed: counted as it is labelled") in get_exceptions(
        evaluation
    )
    assert "s0, week 1; s1, week 3" in evaluation.notes[0]
    by_week = evaluate_experiment(context, CSU | {"gallery": {"weeks": 1}, "probe": {"weeks": 2}})
    assert (by_week.results[0].training_images, by_week.results[0].probes) == (3, 3)


def test_subjects_tagged_train_are_not_tested(create_study):
    shots = {
        key: replace(shot, tags=("train",) * (key[0] in ("s0", "s1")))
        for key, shot in create_shots(5, 2, ONE_CONDITION).items()
    }
    (result,) = evaluate_experiment(create_study(shots), CSU).results
    assert (result.training_images, result.training_overlap, result.gallery) == (4, "none", 3)


def test_large_gallery_training_set_covers_every_subject(trimodal_study, monkeypatch):
    monkeypatch.setattr(splits, "MAX_TRAINING_COUNT", 12)
    dataset, experiment = ShotDataset.from_record(trimodal_study.record), Experiment(**CSU)
    factory = splits.SplitFactory(experiment, dataset, "gallery")
    (fold,) = factory.create_split(dataset.select_shots(experiment.gallery), ()).folds
    assert (len(fold.train), len(get_subjects(fold.train)), len(fold.gallery)) == (12, 10, 40)


@pytest.mark.parametrize(
    ("shots", "keys", "message"),
    [
        ({}, {}, "no accepted shot"),
        (create_shots(3, 1, ONE_CONDITION), {}, "no subject has come back"),
        (create_shots(1, 2, ONE_CONDITION), {}, "needs two at least"),
        (create_shots(3, 2, ONE_CONDITION), {"modalities": "thermal"}, "needs thermal images"),
        (create_shots(3, 2, ONE_CONDITION), {"drop_leading": 5}, "leave none"),
        (create_shots(3, 2, ONE_CONDITION), {"matcher": "deep"}, "models. in study.yaml"),
    ],
)
def test_insufficient_data_raises_with_reason(create_study, shots, keys, message):
    with pytest.raises(UnsupportedExperimentError, match=message):
        evaluate_experiment(create_study(shots), CSU | keys)


@pytest.fixture
def fit_sizes(monkeypatch):
    """Return a list that receives each training set's size. Small tables are cached too."""
    sizes, fit = [], FaceSpace.fit
    monkeypatch.setattr(distance_cache, "_MIN_TRAINING_COUNT", 2)
    monkeypatch.setattr(
        FaceSpace, "fit", lambda rows, keep: sizes.append(len(rows)) or fit(rows, keep)
    )
    return sizes


def test_distance_cache_is_reused_until_eyes_change(create_study, fit_sizes):
    context = create_study(create_shots(5, 2, ONE_CONDITION))
    first, second = (evaluate_experiment(context, CSU).as_dict() for _ in range(2))
    assert (fit_sizes, first) == ([5], second)
    for week in (2, 1):
        shot = context.record.shots.list_shots(subject="s0", week=week)[0]
        context.record.shots.correct_eyes(shot.uuid, "visible", (9, 12, 38, 24), operator="op")
        evaluate_experiment(context, CSU)
    assert fit_sizes == [5, 5, 5]


def test_distance_cache_corrupt_file_is_recomputed(create_study, fit_sizes):
    context = create_study(create_shots(5, 2, ONE_CONDITION))
    expected = evaluate_experiment(context, CSU).as_dict()
    (file,) = context.path.glob("cache/shared/distances-*")
    file.write_bytes(file.read_bytes()[:300])
    assert evaluate_experiment(context, CSU).as_dict() == expected


def test_distance_cache_evicts_above_limit(create_study, fit_sizes, monkeypatch):
    context = create_study(create_shots(5, 2, ONE_CONDITION))
    evaluate_experiment(context, CSU)
    (old,) = context.path.glob("cache/shared/distances-*")
    monkeypatch.setattr(distance_cache, "MAX_BYTES", old.stat().st_size + 1)
    evaluate_experiment(context, CSU | {"keep": 0.8})
    (new,) = context.path.glob("cache/shared/distances-*")
    assert new != old


@pytest.mark.parametrize(("limit", "files"), [(5 * 5 * 4, 1), (5 * 5 * 4 - 1, 0)])
def test_distance_cache_skips_oversized_table(create_study, fit_sizes, monkeypatch, limit, files):
    context = create_study(create_shots(5, 2, ONE_CONDITION))
    monkeypatch.setattr(distance_cache, "MAX_TABLE_BYTES", limit)
    evaluate_experiment(context, CSU)
    assert len(list(context.path.glob("cache/shared/distances-*"))) == files


def test_distance_cache_stays_empty_after_concurrent_withdrawal(create_study, fit_sizes):
    context = create_study(create_shots(5, 2, ONE_CONDITION))

    def progress(done, total):
        if done == total:
            withdraw_subject(context.record, "s0", operator="op")

    evaluate_experiment(context, CSU, progress=progress)
    assert not list(context.path.glob("cache/shared/*"))


def test_weekly_rank1_matches_single_week_experiment(trimodal_study):
    rates = {(rate.week, rate.modality): rate for rate in compute_weekly_rank1(trimodal_study)}
    assert {week for week, _ in rates} == {2, 3}
    week = {"gallery": {"visit": "first", "per_subject": 1}, "probe": {"weeks": 3}}
    for result in evaluate_experiment(trimodal_study, week).results:
        assert (rates[3, result.modality].rank1, rates[3, result.modality].probes) == (
            result.rank1,
            40,
        )


def test_weekly_rank1_first_week_is_empty(create_study):
    assert compute_weekly_rank1(create_study(create_shots(3, 1, ONE_CONDITION))) == []


def test_progress_is_reported_for_each_cached_block(create_study, monkeypatch):
    context = create_study(create_shots(5, 3))

    def count_progress_calls():
        calls = []
        actual = evaluate_experiment(
            context, {"matcher": "csu"}, progress=lambda *_: calls.append(1)
        )
        return len(calls), actual.results[0].probes

    count_progress_calls()  # stores the distances
    in_one_block, probes = count_progress_calls()
    monkeypatch.setattr(trial_scores, "BLOCK_CELLS", 1)
    assert count_progress_calls()[0] >= in_one_block + probes
