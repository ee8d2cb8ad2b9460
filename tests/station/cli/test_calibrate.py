import re

import pytest

from sessions.formats.images import decode_image
from sessions.formats.png import encode_png
from station.context import StudyContext
from tests.support.calibrating import observe_target, render_target_view


@pytest.fixture
def study_directory(tmp_path):
    StudyContext.create(tmp_path / "study").close()
    return tmp_path / "study"


@pytest.fixture
def pairs_directory(tmp_path):
    (directory := tmp_path / "pairs").mkdir()
    for number in range(5):
        for camera, image in zip(("visible", "thermal"), render_target_view(number), strict=True):
            (directory / f"{number:02}_{camera}.png").write_bytes(encode_png(image))
    return directory


def test_calibrate_real_board_is_rejected(command, study_directory, real_data):
    result = command(f"calibrate study --pairs '{real_data}/calibration-board' --json", code=1)
    assert (result["pairs_used"], result["accepted"]) == (9, False)
    assert result["skipped"] == {"02": "the visible image is blurred"}
    assert 1.5 < result["rms_px"] <= 4.5
    assert decode_image(study_directory / "calibration.png").shape[1] > 800
    assert command("calibrate study --list --json") == []


def test_calibrate_simulated_rig_is_accepted(command):
    command("init s --rig simulated-small")
    result = command("calibrate s --views 6 --json")
    assert (result["pairs_used"], result["accepted"]) == (6, True)
    assert result["rms_px"] < 0.3
    assert "View 6 of 6" in command.messages


def test_calibrate_override_reports_skipped_pairs(command, study_directory, pairs_directory):
    (pairs_directory / "04_thermal.png").write_bytes(b"not an image")
    (pairs_directory / "07_Visible.PNG").write_bytes(b"")
    (pairs_directory / "._00_visible.png").write_bytes(b"")
    output = command("calibrate study --pairs pairs --override 'only four'")
    assert re.search(r"Pair 04 was left out: .*04_thermal.png is not a PNG", output)
    assert "Pair 07 was left out: it has no thermal image" in output
    assert "Accepted by override" in output
    assert "only four" in command("calibrate study --list")


def test_calibrate_points_reads_table(command, study_directory, pairs_directory, tmp_path):
    points = zip(observe_target(0).visible_px, observe_target(0).thermal_px, strict=True)
    rows = [";".join(f"{value:.1f}".replace(".", ",") for value in (*v, *t)) for v, t in points]
    table, line = tmp_path / "points.csv", "calibrate study --pairs pairs --points points.csv"
    table.write_text("\n".join(["Visible X;Visible Y;Thermal X;Thermal Y", *rows]))
    assert command(f"{line} --json")["accepted"]

    table.write_text("visible_x,visible_y,thermal_x,thermal_y\n1,2,3,\n1,2,400,4\n")
    command(line, code=1)
    assert "row 2: thermal_y" in command.messages
    assert "row 3: (400, 4) lies outside the 320×240 thermal image" in command.messages


def test_calibrate_missing_input_prints_remedy(command, study_directory, pairs_directory):
    assert "--pairs DIR" in command("calibrate study", code=1)
    assert "is not a directory" in command("calibrate study --pairs none", code=1)
    assert "01_thermal.png" in command("calibrate study --pairs .", code=1)
    (pairs_directory / "01_thermal.tif").touch()
    assert "Remove one" in command("calibrate study --pairs pairs", code=1)


@pytest.mark.parametrize(("paper", "points"), [("a4", (841.9, 595.3)), ("letter", (792, 612))])
def test_target_pdf_has_paper_size(command, tmp_path, paper, points):
    command(f"target t.pdf --paper {paper}")
    box = re.search(rb"/MediaBox \[ 0 0 (\S+) (\S+) \]", (tmp_path / "t.pdf").read_bytes())
    assert tuple(map(float, box.groups())) == pytest.approx(points, abs=0.1)
