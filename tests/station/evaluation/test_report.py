import base64
import csv
import gc
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from html import unescape
from xml.etree import ElementTree

import pytest

from sessions.model import Analysis, Consent, Fault, Status
from sessions.operations.withdrawal import withdraw_subject
from station.algorithms.matching.facespace import FaceSpace
from station.errors import StationError
from station.evaluation.evaluation import evaluate_experiment
from station.evaluation.experiment import SHIPPED_EXPERIMENTS
from station.evaluation.report.writing import write_report
from tests.support.experiments import (
    create_face,
    create_image,
    create_shots,
    dispute_visit,
    remove_eyes,
)
from tests.support.records import find_files_containing

ONE_CONDITION = ["FA-LM"]
SKIPPED = [{"title": "Quick", "matcher": "csu", "design": "open_set", "gallery": {"weeks": 1}}]
"""Unsupported for lack of non-mated probes, so that a test draws no experiment's chart."""
CSU = {"matcher": "csu"}
TABLES_ONLY = [
    {"title": "Quick", "matcher": "csu", "design": "condition_tests", "training": "gallery"}
]
NO_SHARING = Consent(frozenset({"capture", "matching"}))


def read_images(report):
    """Return the report's PNG files by label."""
    matches = re.findall(
        r'<img alt="([^"]*)" src="data:image/png;base64,([^"]*)"', read_page(report)
    )
    return {unescape(label): base64.b64decode(data) for label, data in matches}


def read_page(report):
    return report.path.read_text(encoding="utf-8")


def read_table(report, name):
    return list(csv.DictReader((report.files_directory / name).read_text("utf-8-sig").splitlines()))


@pytest.fixture(scope="module")
def full_report(trimodal_study, tmp_path_factory):
    """Return a report that was made on a worker thread, as in the console, and its progress."""
    out, steps = tmp_path_factory.mktemp("report") / "r.html", []
    with ThreadPoolExecutor(1) as worker:
        job = worker.submit(
            write_report, trimodal_study, out, progress=lambda *step: steps.append(step)
        )
    return job.result(), steps


def test_report_runs_every_experiment_with_monotonic_progress(full_report):
    report, steps = full_report
    assert (tuple(report.ran), report.skipped) == (SHIPPED_EXPERIMENTS, {})
    assert steps == sorted(steps) and steps[-1] == (1000, 1000)
    assert "SIMULATED" not in read_page(report)


def test_page_is_self_contained(full_report):
    text = read_page(full_report[0])
    assert set(re.findall(r'(?:src|href)="(data:|#|[^"]*)', text)) == {"data:", "#"}
    assert "<script" not in text and "url(" not in text


def test_every_exhibit_has_a_file(full_report):
    report = full_report[0]
    names = re.findall(r'download="([^"]*)"', read_page(report))
    assert sorted([*names, "contents.txt"]) == sorted(
        p.name for p in report.files_directory.iterdir()
    )
    charts = [ElementTree.parse(path) for path in report.files_directory.glob("*.svg")]
    assert len(charts) == read_page(report).count('class="chart"') > 10
    rows = read_table(report, "time-lapse_all-results.csv")
    expected = [result.rank1 for result in report.ran["time-lapse"].results]
    assert [float(row["Rank-1"]) for row in rows] == pytest.approx(expected)
    assert {(row["Probe count"], row["Overlap with gallery"]) for row in rows} == {("20", "none")}


@pytest.mark.parametrize("is_report", [False, True])
def test_face_spaces_are_freed_without_garbage_collection(create_study, tmp_path, is_report):
    def count_face_spaces():
        return sum(type(item) is FaceSpace for item in gc.get_objects())

    context = create_study(create_shots(5, 2, ONE_CONDITION))
    gc.disable()
    try:
        before = count_face_spaces()
        if is_report:
            assert write_report(context, tmp_path / "r.html", experiments=[*SKIPPED, CSU]).skipped
        else:
            assert evaluate_experiment(context, CSU).results
        assert count_face_spaces() == before
    finally:
        gc.enable()


def test_report_contains_no_name(full_report):
    assert not find_files_containing(full_report[0].path.parent, "Name of")


def test_unsupported_experiment_is_skipped_with_reason(create_study, tmp_path):
    report = write_report(create_study(create_shots(3, 1)), tmp_path / "r.html")
    assert list(report.ran) == [
        "same-session",
        "eye-error",
        "fusion",
        "verification",
        "open-set",
        "matchers",
    ]
    assert (
        len(report.skipped)
        == read_page(report).count("<b>Not run.</b>")
        == len(SHIPPED_EXPERIMENTS) - 6
    )
    assert "no subject has come back" in report.skipped["time-lapse"]


def test_images_are_independent_of_non_sharing_subject(create_study, tmp_path):
    def create_report(pattern):
        shots = create_shots(6, 2, ONE_CONDITION)
        for key in [key for key in shots if key[0] == "s0"]:
            shots[key] = replace(
                shots[key], images={"visible": create_image(create_face(pattern, 1, "", ""))}
            )
        return write_report(
            create_study(shots, {"s0": NO_SHARING}), tmp_path / "r.html", experiments=SKIPPED
        )

    first, second = read_images(create_report("one")), read_images(create_report("another"))
    assert len(first) == 7 and first == second


def test_mismatch_figure_withholds_restricted_faces(create_study, tmp_path):
    shots = create_shots(5, 2, change=0.1)
    for condition in ("FA-LM", "FB-LM", "FA-LF", "FB-LF"):
        for subject, lookalike in (("s0", "s1"), ("s2", "s3")):
            images = shots[lookalike, 2, condition].images
            shots[subject, 2, condition] = replace(shots[subject, 2, condition], images=images)
    context = create_study(shots, {"s1": NO_SHARING})
    dispute_visit(context.record, "s2", 2)
    report = write_report(context, tmp_path / "r.html", experiments=TABLES_ONLY)
    shown = {label.split("\n")[1][:10] for label in read_images(report) if "\n" in label}
    assert shown == {"s0, week 2", "s0, week 1", "s2, week 1", "s3, week 1"}
    assert read_page(report).count('class="withheld"') == 2
    (logged,) = context.record.exports.list_exports(
        containing=[context.record.shots.list_shots(subject="s4")[0].uuid]
    )
    assert logged.path == str(report.path)


def test_report_without_sharing_has_no_face(create_study, tmp_path):
    context = create_study(create_shots(4, 2), {f"s{number}": NO_SHARING for number in range(4)})
    report = write_report(context, tmp_path / "r.html", experiments=TABLES_ONLY)
    assert "image/png" not in read_page(report)


def test_ids_are_escaped_in_page_and_csv(create_study, tmp_path):
    shots = create_shots(["<b>x</b>", "=1+1", "$a_{$", "ok"], 2)
    for subject in ("<b>x</b>", "=1+1"):
        shots[subject, 2, "FA-LM"] = remove_eyes(shots[subject, 2, "FA-LM"])
    experiment = TABLES_ONLY[0] | {"title": "../<i>t</i>"}
    report = write_report(create_study(shots), tmp_path / "r.html", experiments=[experiment])
    assert "<b>x" not in read_page(report) and "<i>t<" not in read_page(report)
    assert "&lt;b&gt;x" in read_page(report)
    assert {row["Subject"] for row in read_table(report, "i-t-i_left-out.csv")} == {
        "<b>x</b>",
        "'=1+1",
    }


def test_simulated_data_is_marked_in_every_file(create_study, tmp_path):
    shots = {key: replace(shot, simulated=True) for key, shot in create_shots(4, 2).items()}
    report = write_report(create_study(shots), tmp_path / "r.html", experiments=TABLES_ONLY)
    files = [
        report.path,
        *report.files_directory.glob("*.csv"),
        *report.files_directory.glob("*.svg"),
    ]
    assert len(files) > 4
    assert all("simulated" in file.read_text("utf-8").lower() for file in files)


def test_collection_tables_match_record(create_study, tmp_path):
    shots = create_shots(3, 2)
    for key in [key for key in shots if key[:2] == ("s2", 1)]:
        del shots[key]
    blink = Analysis("test", faults=(Fault("eyes_closed", "The eyes are closed."),))
    shots["s0", 2, "FA-LM"] = replace(
        shots["s0", 2, "FA-LM"], status=Status.REFUSED, analysis=blink
    )
    for condition, residual in (("FA-LM", 0.2), ("FB-LM", 0.6), ("FA-LF", None)):
        analysis = Analysis(
            "test", residual_px=residual, registration="refined" if residual else "unsure"
        )
        shots["s1", 2, condition] = replace(shots["s1", 2, condition], analysis=analysis)
    report = write_report(create_study(shots), tmp_path / "r.html", experiments=SKIPPED)

    week = read_table(report, "collection_attendance.csv")[1]
    counts = [week[key] for key in ("Date", "Visits", "New", "Complete", "Shots", "Retakes")]
    assert counts == ["2026-01-14", "3", "1", "2", "11", "1"]
    week = read_table(report, "collection_quality.csv")[1]
    assert (week["Faulty, % of taken"], week["Commonest faults"]) == ("25.0", "eyes closed 1")
    week = read_table(report, "collection_registration.csv")[1]
    assert (week["Pairs"], week["Median residual, px"]) == ("3", "0.4")


@pytest.mark.parametrize("step", [1, 600, 950, 1000])
def test_cancelled_report_keeps_earlier_one(create_study, tmp_path, step):
    def cancel(done, _):
        if done >= step:
            raise KeyboardInterrupt

    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "r.html").write_text("earlier")
    with pytest.raises(KeyboardInterrupt):
        write_report(
            create_study(create_shots(3, 2)),
            tmp_path / "out" / "r.html",
            experiments=TABLES_ONLY,
            progress=cancel,
        )
    assert [path.read_text() for path in (tmp_path / "out").iterdir()] == ["earlier"]


@pytest.mark.parametrize("withdrawing", [True, False])
def test_consent_change_during_report_raises(create_study, tmp_path, withdrawing):
    context = create_study(create_shots(4, 2, ONE_CONDITION))

    def progress(done, total):
        if done == total and withdrawing:
            withdraw_subject(context.record, "s0", operator="op")
        elif done == total:
            context.record.subjects.update_subject(
                "s0", consent=NO_SHARING, operator="op", reason="asked"
            )

    with pytest.raises(StationError, match="consent changed"):
        write_report(context, tmp_path / "r.html", experiments=SKIPPED, progress=progress)
    assert not list(tmp_path.glob("r*"))


def test_new_report_deletes_only_earlier_reports_files(create_study, tmp_path):
    context = create_study(create_shots(3, 2))
    directory = write_report(context, tmp_path / "r.html", experiments=TABLES_ONLY).files_directory
    (directory / "mine.csv").write_text("mine")
    assert list(directory.glob("quick*"))
    write_report(context, tmp_path / "r.html", experiments=SKIPPED)
    assert not list(directory.glob("quick*")) and (directory / "mine.csv").exists()


def test_non_sharing_subjects_appear_only_under_aliases(create_study, tmp_path):
    hidden = ["hidden-a", "hidden-b"]
    shots = create_shots([*hidden, "s0", "s1", "s2"], 3, ONE_CONDITION, change=0.1)
    shots["hidden-a", 2, "FA-LM"] = remove_eyes(shots["hidden-a", 2, "FA-LM"])
    for subject, lookalike in (("s0", "hidden-a"), ("hidden-b", "s1")):
        images = shots[lookalike, 3, "FA-LM"].images
        shots[subject, 3, "FA-LM"] = replace(shots[subject, 3, "FA-LM"], images=images)
    context = create_study(shots, dict.fromkeys(hidden, NO_SHARING))
    dispute_visit(context.record, "hidden-b", 2)
    experiments = [
        {"title": "t", "design": "fusion_rules", "train": {"subjects": hidden, "weeks": 1}},
        {"title": "overlap", "probe": {"subjects": "hidden-a"}},
        {"title": "absent", "probe": {"subjects": "hidden-c"}},
    ]
    report = write_report(context, tmp_path / "out" / "r.html", experiments=experiments)
    assert len(report.skipped) == 2 and not find_files_containing(tmp_path / "out", "hidden-")
    exceptions = read_table(report, "t_left-out.csv")
    assert {(row["Subject"], row["Shot"]) for row in exceptions} == {
        ("anonymous-1", ""),
        ("anonymous-2", ""),
    }
    assert not re.search(r"probe\nanonymous", read_page(report))
    exports = withdraw_subject(context.record, "hidden-a", operator="op").exports
    assert [export.path for export in exports] == [str(report.path)]


def test_empty_experiment_list_runs_none(create_study, tmp_path):
    context = create_study(create_shots(2, 1, ONE_CONDITION))
    assert not write_report(context, tmp_path / "r.html", experiments=[]).ran


def test_report_has_curve_points_and_papers_face_figures(full_report):
    report = full_report[0]
    result = report.ran["verification"].results[0]
    for name, column, expected in (
        ("cmc", "Identification rate", result.cmc),
        ("roc", "False reject rate", result.roc.false_reject),
    ):
        rows = read_table(report, f"verification_{name}-points.csv")
        actual = [float(row[column]) for row in rows if row["Modality"] == "visible"]
        assert actual == pytest.approx(expected)
    page = unescape(read_page(report))
    assert all(
        f"paper {figure}" in page for figure in ("A's figure 5", "B's figure 5", "B's figure 7")
    )
