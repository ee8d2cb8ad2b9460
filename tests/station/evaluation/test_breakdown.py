import pytest

from station.evaluation.breakdown import _choose_suppressed_groups
from station.evaluation.evaluation import evaluate_experiment
from station.evaluation.report.writing import write_report
from tests.support.experiments import create_shots

VISIBLE = {"title": "t", "matcher": "csu", "modalities": "visible"}


def test_group_figures_equal_those_of_covariate_selector(trimodal_study):
    rows = evaluate_experiment(trimodal_study, VISIBLE, breakdown="hand").as_dict()["tables"]
    assert [(row["hand"], row["Probe subjects"]) for row in rows["by-hand"]] == [
        ("left", 3),
        ("right", 7),
    ]
    for row in rows["by-hand"]:
        probe = {"visit": "later", "covariates": {"hand": row["hand"]}}
        (expected,) = evaluate_experiment(trimodal_study, VISIBLE | {"probe": probe}).results
        assert (row["Rank-1"], row["EER %"]) == pytest.approx((expected.rank1, 100 * expected.eer))
        assert row["Rank-1 (95% interval)"] == "{:.3f}–{:.3f}".format(*expected.rank1_interval)


def test_numeric_covariate_is_grouped_by_quartile(trimodal_study):
    rows = evaluate_experiment(trimodal_study, VISIBLE, breakdown="age").as_dict()["tables"]
    assert [(row["age"], row["Probe subjects"]) for row in rows["by-age"]] == [
        ("under 23", 3),
        ("23 to under 25", 2),
        ("25 to under 27", 2),
        ("27 or more", 3),
    ]


def test_visit_answer_groups_probes_by_visit(create_study):
    context = create_study(create_shots(4, 3, ["FA-LM"]))
    context.record.visits.annotate_visit("s0", 2, answers={"coffee": "yes"}, operator="op")
    rows = evaluate_experiment(context, VISIBLE, breakdown="coffee").as_dict()["tables"]
    assert [(row["coffee"], row["Probe count"]) for row in rows["by-coffee"]] == [
        ("yes", 1),
        ("not stated", 7),
    ]


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [((9, 5), ""), ((9, 6, 1), "bc"), ((9, 3, 2), "bc"), ((9, 6, 2, 2), "bcd")],
)
def test_suppressed_groups_hold_five_subjects_together(sizes, expected):
    groups = {
        name: {f"{name}{index}" for index in range(size)}
        for name, size in zip("abcd", sizes, strict=False)
    }
    assert _choose_suppressed_groups(groups, 5) == set(expected)


def test_report_suppresses_groups_under_five_subjects(trimodal_study, tmp_path):
    tables_only = VISIBLE | {"design": "condition_tests"}
    small_group = tables_only | {"probe": {"visit": "later", "covariates": {"hand": "left"}}}
    report = write_report(
        trimodal_study,
        tmp_path / "r.html",
        experiments=[tables_only, small_group],
        breakdown="hand",
    )
    lines = (report.files_directory / "t_by-hand.csv").read_text("utf-8-sig").splitlines()
    assert lines[1:] == ["visible,2 group(s) suppressed,,,"]
    assert "fewer than 5 subjects" in report.skipped["t-again"]
