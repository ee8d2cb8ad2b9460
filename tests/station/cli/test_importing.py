import pytest

from tests.support.sheets import (
    build_row,
    encode_with_pillow,
    generate_noise,
    read_rows,
    write_manifest,
)


@pytest.fixture(autouse=True)
def initialise_study(command):
    command("init study")


def test_import_without_stated_consent_allows_only_internal_export(command, tmp_path):
    write_manifest(tmp_path, [build_row("007", week) for week in (1, 2, 3, 5)])
    assert command("import study manifest.csv --json")["imported"] == 4

    assert "Nothing was exported" in command("export study out", code=1)
    assert command("export study out --json", code=1)["left_out"][0]["subject"] == "007"
    command("export study out --week 3-1", code=2)

    result = command("export study out --internal --week 2-3,5 --json")
    assert result["shots"] == 3
    assert [each["week"] for each in read_rows(tmp_path / "out/manifest.csv")] == ["2", "3", "5"]


def test_import_dry_run_prints_rows_and_changes_nothing(command, tmp_path):
    (tmp_path / "set").mkdir()
    for name in ("007_3.png", "readme.png"):
        (tmp_path / "set" / name).write_bytes(encode_with_pillow(generate_noise(1)))
    arguments = "import study set --pattern {subject}_{week}.png --modality thermal"
    output = command(f"{arguments} --dry-run")
    assert ["007", "3", "FA-LM", "007_3.png"] in [line.split() for line in output.splitlines()]
    assert "1 files did not match: readme.png" in output
    assert command("roster list study --json") == []
    assert command(f"{arguments} --json")["imported"] == 1
