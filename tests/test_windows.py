"""Behaviour that differs on Windows. These tests run everywhere, and under Wine in `.ci/wine`."""

import os
import subprocess
import sys

# In text mode, Microsoft's C runtime removes a final 0x1A (Ctrl-Z) byte and translates newlines.
IMAGE = b"P5\n64 48\n255\n" + bytes(index % 251 for index in range(64 * 48 - 1)) + b"\x1a"


def import_images(command, directory, images):
    rows = ["subject,week,condition,visible"]
    for week, data in enumerate(images, 1):
        (directory / f"{week}.pgm").write_bytes(data)
        rows.append(f"001,{week},FA-LM,{week}.pgm")
    (directory / "manifest.csv").write_text("\n".join(rows))
    command("init study")
    command("subject add study 001 --scopes all")
    command("import study manifest.csv --operator test")


def read_images(directory):
    return [path.read_bytes() for path in directory.rglob("*.pgm")]


def test_final_ctrl_z_survives_import_backup_merge_and_export(command, tmp_path):
    import_images(command, tmp_path, [IMAGE])
    command("backup study backup")
    command("init merged")
    command("merge merged study --operator test")
    command("export merged exported --operator test")
    for name in ("study", "backup", "merged", "exported"):
        assert read_images(tmp_path / name) == [IMAGE], name


def test_withdraw_with_one_open_image_deletes_all_others(command, tmp_path):
    import_images(command, tmp_path, [IMAGE[:-1] + bytes([value]) for value in range(3)])
    command("backup study backup")
    with min((tmp_path / "study").rglob("*.pgm")).open("rb"):  # As a viewer or virus scanner does.
        command("withdraw study 001 --yes --operator test", code=None)
        assert len(read_images(tmp_path / "study")) == (sys.platform == "win32")
        assert read_images(tmp_path / "backup") == []
    command("status study")
    assert read_images(tmp_path / "study") == []


def test_redirected_output_is_utf8_in_any_code_page(command, tmp_path):
    command("init study")
    command("subject add study 001 --name Łukasz --scopes all")
    environment = os.environ | {"PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "LC_ALL": "C"}
    arguments = [sys.executable, "-m", "station", "subject", "show", "study", "001"]
    result = subprocess.run(arguments, capture_output=True, cwd=tmp_path, env=environment)
    assert "Łukasz" in result.stdout.decode()
