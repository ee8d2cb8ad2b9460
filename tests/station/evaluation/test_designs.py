"""Each design is compared with equivalent experiments of the design `single`."""

from collections import Counter

import numpy as np
import pytest
from scipy.stats import binomtest

from sessions.errors import StudyError
from station.algorithms.matching.facespace import FaceSpace
from station.evaluation.designs.exhibits import select_by_labels
from station.evaluation.evaluation import evaluate_experiment
from station.evaluation.experiment import (
    SHIPPED_EXPERIMENTS,
    UnsupportedExperimentError,
    load_experiment,
)
from station.evaluation.messages import format_setup
from station.evaluation.runner import ExperimentRunner
from station.recognition.faces import Failure
from tests.support.experiments import create_shots

VISIBLE = {"matcher": "csu", "keep": 1, "modalities": ["visible"]}


@pytest.fixture(scope="module")
def shipped(trimodal_study):
    outcomes = ExperimentRunner(trimodal_study).run_experiments(
        [load_experiment(name) for name in SHIPPED_EXPERIMENTS]
    )
    return dict(zip(SHIPPED_EXPERIMENTS, outcomes, strict=True))


@pytest.fixture
def run_single(trimodal_study):
    def run(gallery, probe, enrolled=1, probed=(2, 3), **keys):
        selectors = {
            "gallery": {"weeks": enrolled, "conditions": gallery},
            "probe": {"weeks": probed, "conditions": probe},
        }
        return evaluate_experiment(
            trimodal_study, VISIBLE | {"training": "disjoint"} | selectors | keys
        ).results[-1]

    return run


def get_result(evaluation, modality="visible", **labels):
    (result,) = [
        result
        for result in select_by_labels(evaluation.results, **labels)
        if result.modality == modality
    ]
    return result


def get_rows(evaluation, name):
    return evaluation.as_dict()["tables"][name]


def has_equal_ranks(first, second):
    return first.outcomes.ranks.tolist() == second.outcomes.ranks.tolist()


def test_shipped_experiments_run_with_unseen_probes(shipped):
    assert not [outcome for outcome in shipped.values() if isinstance(outcome, Failure)]
    assert not any(result.probes_seen for item in shipped.values() for result in item.results)


def test_published_table_has_own_figure_in_each_row(shipped):
    missing = [
        row["Measure"]
        for name in SHIPPED_EXPERIMENTS
        if load_experiment(name).published
        for row in get_rows(shipped[name], "published")
        if row["This study"] is None
    ]
    assert missing == ["Reference matcher, visible"]


def test_conditions_design_covers_every_pair(shipped, run_single):
    for name, pairs in (("same-session", 12), ("time-lapse", 16)):
        assert set(Counter(result.modality for result in shipped[name].results).values()) == {pairs}
    pair = {"gallery": "FB-LM", "probe": "FA-LF"}
    assert has_equal_ranks(
        get_result(shipped["same-session"], **pair), run_single(**pair, probed=1)
    )
    assert has_equal_ranks(
        get_result(shipped["time-lapse"], **pair), expected := run_single(**pair)
    )
    (row,) = [
        row
        for row in get_rows(shipped["time-lapse"], "conditions")
        if (row["Modality"], row["Gallery"]) == ("visible", "FB-LM")
    ]
    assert row["FA-LF"] == pytest.approx(expected.rank1)
    assert row["FA-LF (all matched at)"] == f"{expected.outcomes.ranks.max():.0f}"


def test_conditions_design_skips_pairs_with_trained_probes(trimodal_study):
    experiment = load_experiment("same-session").model_dump() | VISIBLE
    evaluation = evaluate_experiment(
        trimodal_study, experiment | {"train": {"weeks": 1, "conditions": "FA-LF"}}
    )
    assert (len(evaluation.results), len(evaluation.notes)) == (9, 3)


def test_session_against_lapse_compares_same_subjects(create_study):
    shots = {key: shot for key, shot in create_shots(5, 3).items() if key[:2] != ("s1", 3)}
    results = evaluate_experiment(create_study(shots), "session-against-lapse").results
    actual = [(*result.labels.values(), result.probes, result.gallery) for result in results]
    assert actual == [
        ("1", "same session", 5, 5),
        ("1", "time lapse", 5, 5),
        ("2", "same session", 4, 5),
        ("2", "time lapse", 4, 5),
    ]


def test_delays_design_pools_week_pairs(shipped, run_single):
    expected = np.mean([run_single("FA-LF", "FA-LF", week, week + 1).rank1 for week in (1, 2)])
    table = {
        (result["Gallery"], result["Delay in weeks"]): result
        for result in get_rows(shipped["time-dependence"], "delays")
    }
    assert table["week pairs", "1"]["visible"] == pytest.approx(expected)
    assert table["from enrolment", "2"]["visible"] == run_single("FA-LF", "FA-LF", 1, 3).rank1


def test_eye_error_changes_only_moved_results(shipped, run_single):
    pair = {"gallery": "FA-LM", "probe": "FB-LM"}
    placed, moved = (
        get_result(shipped["eye-error"], eyes=eyes, **pair) for eyes in ("as placed", "moved")
    )
    assert has_equal_ranks(placed, run_single(**pair))
    assert not has_equal_ranks(placed, moved)
    assert "range" not in {result.modality for result in shipped["eye-error"].results}


def test_training_set_design_reports_overlap(shipped):
    actual = {
        (result.labels["training"], result.training_overlap)
        for result in shipped["training-set"].results
    }
    assert actual == {("other subjects", "none"), ("gallery images", "images")}
    assert all(
        result.training_images == int(result.labels["images"])
        for result in shipped["training-set"].results
    )


def test_eigenvector_sweeps_match_explicit_options(shipped, run_single):
    assert has_equal_ranks(
        get_result(shipped["eigenvectors"], leading="2"),
        run_single("FA-LF", "FA-LF", drop_leading=2),
    )
    assert has_equal_ranks(
        get_result(shipped["eigenvectors"], kept="60"), run_single("FA-LF", "FA-LF", keep=0.6)
    )


def test_tuning_excludes_tuning_subjects(shipped):
    assert {(result.gallery, result.probe_subjects) for result in shipped["tuning"].results} == {
        (5, 5)
    }


def test_condition_tests_pair_probes_by_visit(shipped, run_single):
    matched, changed = (run_single("FA-LM", probe).outcomes.correct for probe in ("FA-LM", "FB-LM"))
    first, second = int(np.sum(matched & ~changed)), int(np.sum(changed & ~matched))
    (row,) = [
        row
        for row in get_rows(shipped["lighting-expression"], "expression")
        if (row["Modality"], row["Gallery"]) == ("visible", "FA-LM")
    ]
    assert (row["Changed to"], row["Visits"]) == ("FB-LM", 20)
    assert (row["Only same right"], row["Only changed right"]) == (first, second)
    assert row["p"] == pytest.approx(binomtest(first, first + second).pvalue)


def test_fusion_designs_cover_rules_of_both_papers(shipped, run_single):
    keys = {"modalities": ["visible", "thermal"], "fusion": "log_rank_sum"}
    actual = get_result(
        shipped["fusion"], "fused", gallery="FA-LM", probe="FB-LF", rule="log-rank sum"
    )
    assert has_equal_ranks(actual, run_single("FA-LM", "FB-LF", **keys))
    table = get_rows(shipped["three-modalities"], "rules")
    assert len(table) == 4 and all({"sum", "product", "minimum"} <= set(row) for row in table)
    assert len(select_by_labels(shipped["three-modalities"].results, part="modalities")) == 7


def test_samples_design_sums_all_distances(shipped, trimodal_study, tmp_path):
    conditions = ["FA-LM", "FA-LF"]
    experiment = VISIBLE | {
        "train": {"weeks": 1, "conditions": "FA-LM"},
        "gallery": {"weeks": 1, "conditions": conditions},
        "probe": {"visit": "later", "conditions": conditions},
    }
    evaluate_experiment(trimodal_study, experiment, scores=tmp_path / "s.csv")
    scores = np.loadtxt(tmp_path / "s.csv", delimiter=",", skiprows=1, usecols=3)
    correct = scores.reshape(20, 2, 10).sum(axis=1).argmax(axis=1) == np.arange(10).repeat(2)
    assert (
        get_result(shipped["multi-sample"], part="B", images="2").outcomes.correct.tolist()
        == correct.tolist()
    )


def test_open_set_design_does_not_train_on_non_mated_subjects(shipped):
    result = get_result(shipped["open-set"], "fused")
    assert (result.training_images, result.gallery, result.probes, result.strangers) == (
        5,
        5,
        40,
        40,
    )
    assert list(result.open_set) == ["0.1"]  # 40 strangers cannot measure 1%
    assert 0 < result.open_set["0.1"] <= result.rank1


def test_any_condition_substitutes_only_if_set(create_study):
    context = create_study(create_shots(4, 2, ["FB-LM"]))
    evaluation = evaluate_experiment(context, "time-dependence")
    assert evaluation.notes == ["The study has no FA-LF shots, so FB-LM is used."]
    with pytest.raises(UnsupportedExperimentError, match="matches no shot"):
        evaluate_experiment(context, {"gallery": {"conditions": "FA-LF"}})


def test_runner_shares_face_spaces_between_experiments(trimodal_study, monkeypatch):
    fits, fit = [], FaceSpace.fit
    monkeypatch.setattr(FaceSpace, "fit", lambda *given: fits.append(1) or fit(*given))
    names = ("same-session", "time-lapse", "lighting-expression", "fusion", "eigenvectors")
    ExperimentRunner(trimodal_study).run_experiments([load_experiment(name) for name in names])
    assert len(fits) == 2 * 3  # one for each fold and modality


@pytest.fixture
def score_file_run(trimodal_study, tmp_path):
    """Return a file of our own scores, and a function that evaluates it."""
    file = tmp_path / "theirs.csv"
    evaluate_experiment(trimodal_study, VISIBLE, scores=file)
    experiment = VISIBLE | {"design": "matchers", "score_files": {"theirs": file}}
    return file, lambda: evaluate_experiment(trimodal_study, experiment)


def test_score_file_result_equals_builtin_result(score_file_run):
    evaluation = score_file_run[1]()
    external, builtin = get_result(evaluation, "outside"), get_result(evaluation, matcher="csu")
    assert has_equal_ranks(external, builtin)
    assert external.eer == pytest.approx(builtin.eer)


def test_score_file_missing_probe_is_listed_miss(score_file_run):
    file, run = score_file_run
    file.write_text("\n".join(file.read_text().splitlines()[:-10]))
    evaluation = run()
    assert get_result(evaluation, "outside").outcomes.ranks[-1] == np.inf
    assert [exception.reason for exception in evaluation.left_out] == [
        "visible, scores missing from theirs.csv: counted as a miss"
    ]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [(",s0,s1,", ",s0,s1,x", "row 3: the score 'x"), (",s0,s1,", ",s5,s1,", "of s0, not of s5")],
)
def test_score_file_invalid_row_raises(score_file_run, old, new, message):
    file, run = score_file_run
    file.write_text(file.read_text().replace(old, new, 1))
    with pytest.raises(StudyError, match=message):
        run()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("same-session", "one shot each"),
        ("three-modalities", "two modalities"),
        ("tuning", "needs 10"),
        ("lighting-expression", "No two conditions"),
        ("multi-sample", "two conditions"),
    ],
)
def test_design_with_insufficient_data_raises(create_study, name, message):
    with pytest.raises(UnsupportedExperimentError, match=message):
        evaluate_experiment(create_study(create_shots(3, 2, ["FA-LM"])), name)


def test_each_caption_names_its_papers_training_method(shipped):
    for name, paper in (("time-lapse", "A"), ("matchers", "A"), ("verification", "B")):
        overlap = {"A": "none", "B": "images"}[paper]
        assert {result.training_overlap for result in shipped[name].results} == {overlap}
        assert all(f"as in paper {paper}" in item.caption for item in shipped[name].exhibits)
    captions = {table.name: table.caption for table in shipped["multi-sample"].tables}
    assert "paper A" in captions["two-probes"] and "paper B" not in captions["two-probes"]
    assert "paper B" in captions["samples"] and "paper A" not in captions["samples"]


def test_setup_text_distinguishes_equalisation_and_scaling(shipped):
    lapse, fusion, verification = (
        format_setup(shipped[name].results) for name in ("time-lapse", "fusion", "verification")
    )
    assert "not equalised, keep 1.0 (thermal, range)" in verification
    assert ", equalised, keep 1.0 (visible, thermal)" in lapse
    assert "fixed scale" in lapse and "each probe's own scale" in fusion


def test_minimum_rule_is_not_below_every_input(shipped):
    results = shipped["three-modalities"].results
    worst_input = min(result.rank1 for result in results if len(result.modalities) == 1)
    assert all(item.rank1 >= worst_input for item in select_by_labels(results, rule="minimum"))


def test_json_has_cmc_and_roc_points(shipped):
    result = shipped["time-lapse"].as_dict()["results"][-1]
    accepts, rejects = map(np.array, result["roc"].values())
    assert (result["cmc"][0], result["cmc"][-1]) == (result["rank1"], 1)
    assert np.interp(0, accepts - rejects, accepts) == pytest.approx(result["eer"])
