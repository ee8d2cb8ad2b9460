from pathlib import Path

import pytest

from tests.support.experiments import create_shots, remove_eyes, write_study


@pytest.fixture(autouse=True)
def bimodal_study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shots = create_shots(4, 2, ["FA-LM"], ("visible", "thermal"), change=0.1)
    shots["s0", 2, "FA-LM"] = remove_eyes(shots["s0", 2, "FA-LM"])
    write_study(tmp_path / "study", shots).close()
    Path("mine.yaml").write_text("matcher: csu\nkeep: 1\ngallery: {weeks: 1}\nprobe: {weeks: 2}\n")


def test_evaluate_json_has_result_per_modality(command):
    results = command("evaluate study mine.yaml --json")["results"]
    keys = ("modality", "gallery", "probes", "rank1", "eer")
    assert [[result[key] for key in keys] for result in results] == [
        ["visible", 4, 4, 0.75, pytest.approx(0.25)],
        ["thermal", 4, 4, 1, 0],
        ["fused", 4, 4, 1, 0],
    ]


def test_evaluate_prints_table_training_and_misses(command):
    text = " ".join(command("evaluate study mine.yaml --scores s.csv").split())
    assert "visible 4 4 0.750" in text and "Trained on the gallery (4 images)" in text
    assert "no face found: counted as a miss. s0 week 2 FA-LM" in text
    header = Path("s.csv").read_text().splitlines()[0]
    assert header == "probe_template_id,probe_subject_id,bio_ref_subject_id,score"
    exports = command("withdraw study s1 --yes --json")["exports"]
    assert "s.csv" in [Path(item["path"]).name for item in exports]


def test_evaluate_matcher_option_replaces_matcher(command):
    output = command("evaluate study time-lapse --matcher pca --json")
    assert output["results"][0]["settings"]["visible"]["matcher"] == "pca"


def test_report_compares_score_file(command):
    command("evaluate study mine.yaml --scores theirs.csv")
    Path("both.yaml").write_text("design: matchers\n")
    line = "report study --out new/r.html --experiment both.yaml --experiment tuning"
    output = command(f"{line} --score-file theirs.csv --json")
    assert (output["ran"], list(output["skipped"])) == (["both"], ["tuning"])
    assert "theirs,outside" in Path("new/r-files/both_summary.csv").read_text("utf-8")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("evaluate study timelapse", "time-lapse"),
        ("evaluate study mine.yaml --scores absent/s.csv", "directory that exists"),
        ("evaluate study mine.yaml --matcher facenet", "Use csu, pca, deep"),
        ("evaluate study mine.yaml --matcher arcface:absent.onnx", "absent.onnx"),
        ("evaluate study mine.yaml --breakdown age", "covariate 'age'"),
        ("report study --out r.html --breakdown age", "covariate 'age'"),
        ("report study --out r.html --score-file thermal:absent.csv", "absent.csv"),
        ("report study --out study/catalogue.sqlite", "ends in .html"),
    ],
)
def test_invalid_argument_error_has_remedy(command, line, message):
    assert message in command(line, code=1)


def test_experiments_lists_existing_files(command):
    experiments = command("experiments --json")
    assert len(experiments) == 16 and all(Path(item["file"]).is_file() for item in experiments)
