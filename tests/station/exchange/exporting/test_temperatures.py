import io

import numpy as np
import pytest
import tifffile
from PIL import Image

from sessions.model import CaptureMetadata, FrameMetadata, NewImage
from tests.support.exports import FORMATS
from tests.support.records import enrol_subject, find_files_containing, save_captured_shot
from tests.support.sheets import encode_with_pillow, generate_noise, read_rows

COUNTS = generate_noise(0, (48, 64), np.uint16, 2000) + 17000
R, B, F, O = 1_700_000.0, 1500.0, 1.0, -5000.0  # noqa: E741


def build_thermal_file(scale_type):
    """Return an image, the metadata of its frame, and the temperatures that they stand for."""
    if scale_type == "celsius":
        celsius = (COUNTS - 15000) / 100.3
        file = io.BytesIO()
        np.save(file, celsius)
        image = NewImage(file.getvalue(), ".npy", (64, 48), aligned=True, encoding="celsius")
        return image, FrameMetadata(kelvin_per_count=1, kelvin_offset=273.15), celsius + 273.15
    image = NewImage(encode_with_pillow(COUNTS), ".png", (64, 48), aligned=True)
    if scale_type == "planck":
        return image, FrameMetadata(planck=(R, B, F, O)), B / np.log(R / (COUNTS + O) + F)
    return image, FrameMetadata(kelvin_per_count=0.01, kelvin_offset=125), COUNTS / 100 + 125


def read_exported_temperatures(export_path):
    """Apply the datasheet's formula, as a recipient would."""
    is_folder = (export_path / "manifest.csv").exists()
    (row,) = read_rows(export_path / ("manifest.csv" if is_folder else "temperatures.csv"))
    path = export_path / row["thermal" if is_folder else "path"]
    values = tifffile.imread(path) if path.suffix == ".tif" else np.array(Image.open(path), float)
    if row["planck"]:
        r, b, f, o = map(float, row["planck"].split())
        return values, b / np.log(r / (values + o) + f)
    return values, values * float(row["kelvin_per_count"]) + float(row["kelvin_offset"])


@pytest.mark.parametrize("export_format", FORMATS)
@pytest.mark.parametrize("scale_type", ["linear", "planck", "celsius"])
def test_export_every_format_carries_temperatures(
    empty_study, export_path, export_format, scale_type
):
    image, frame, expected_k = build_thermal_file(scale_type)
    enrol_subject(empty_study.record, "a")
    capture = CaptureMetadata(frames={"thermal": frame})
    save_captured_shot(empty_study.record, "a", images={"thermal": image}, capture=capture)
    empty_study.export(export_path, export_format)
    assert read_exported_temperatures(export_path)[1] == pytest.approx(expected_k, abs=0.0051)


def test_export_flir_jpeg_keeps_counts_and_temperatures(
    empty_study, recipient_study, real_data, tmp_path
):
    source = real_data / "formats" / "flir_example.jpg"
    manifest_path = tmp_path / "manifest.csv"
    manifest_path.write_text(f"subject,week,condition,thermal,aligned\na,1,FA-LM,{source},yes\n")
    empty_study.import_shots(manifest_path, scopes="all")
    for export_format in FORMATS:
        empty_study.export(tmp_path / export_format, export_format)
        counts, kelvin = read_exported_temperatures(tmp_path / export_format)
        assert (counts.shape, counts.min(), counts.max()) == ((320, 240), 12501, 20042)
        assert (kelvin.min(), kelvin.max()) == pytest.approx((299.10, 335.47), abs=0.1)  # flyr's
        assert not find_files_containing(tmp_path / export_format, b"FLIR\0")
    recipient_study.import_shots(tmp_path / "folder")
    assert np.array_equal(recipient_study.shots()[0].kelvin, empty_study.shots()[0].kelvin)
