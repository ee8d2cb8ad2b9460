import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms

from sessions.model import CaptureMetadata, FrameMetadata, NewImage
from station.exchange.exporting.imagefolder import assign_splits
from tests.support.exports import capture_shot, create_image_pair
from tests.support.records import enrol_subject, save_captured_shot
from tests.support.sheets import encode_with_pillow


def read_metadata(split_path):
    return [json.loads(line) for line in (split_path / "metadata.jsonl").read_text().splitlines()]


def read_rgb(path):
    """Decode as torchvision's default loader does."""
    with Image.open(path) as image:
        return np.asarray(image.convert("RGB"))


def save_thermal_ramp(record, week, counts, frame=None):
    """Save an image whose columns have the given counts."""
    image = NewImage(encode_with_pillow(np.tile(counts, (8, 1))), ".png", (len(counts), 8))
    capture = CaptureMetadata(frames={"thermal": frame} if frame else {})
    save_captured_shot(record, "a", week, images={"thermal": image}, capture=capture)


def read_thermal_rows(export_path):
    rows = read_metadata(export_path / "train")
    return [read_rgb(export_path / "train" / row["file_name"])[0, :, 0].tolist() for row in rows]


@pytest.mark.parametrize(
    ("temperature_range_c", "expected"),
    [(None, [0, 0, 51, 102, 153, 204, 255, 255]), ((16, 67), [0, 20, 40, 60, 80, 100, 120, 140])],
)
def test_imagefolder_radiometric_levels_follow_stated_range(
    empty_study, export_path, temperature_range_c, expected
):
    enrol_subject(empty_study.record, "a")
    centikelvin = np.arange(16, 48, 4, dtype=np.uint16) * 100 + 27315
    save_thermal_ramp(empty_study.record, 1, centikelvin, FrameMetadata(kelvin_per_count=0.01))
    empty_study.export(export_path, "imagefolder", temperature_range_c=temperature_range_c)
    assert read_thermal_rows(export_path) == [expected]
    minimum, maximum = temperature_range_c or (20, 40)
    assert f"{minimum} °C to {maximum} °C" in (export_path / "DATASHEET.md").read_text("utf-8")


def test_imagefolder_unscaled_images_share_one_count_range(empty_study, export_path):
    enrol_subject(empty_study.record, "a")
    save_thermal_ramp(empty_study.record, 1, np.array([1000, 1100, 1200], np.uint16))
    save_thermal_ramp(empty_study.record, 2, np.array([1310, 1410, 1510], np.uint16))
    save_thermal_ramp(empty_study.record, 3, np.array([7, 8, 9], np.uint8))
    empty_study.export(export_path, "imagefolder")
    assert read_thermal_rows(export_path) == [[0, 50, 100], [155, 205, 255], [7, 8, 9]]


def test_imagefolder_splits_hold_coregistered_pairs_of_disjoint_subjects(empty_study, export_path):
    for subject in ("007", "7", "test", "dev-1"):
        enrol_subject(empty_study.record, subject, age="31")
        capture_shot(empty_study.record, subject)
    splits = {"train": 0.75, "test": 0.25}
    empty_study.export(export_path, "imagefolder", splits=splits, covariates="age")
    rows = {r["subject"]: (name, r) for name in splits for r in read_metadata(export_path / name)}
    assert sorted(name for name, _ in rows.values()) == ["test", "train", "train", "train"]
    split, row = rows["007"]
    assert (row["label"], row["coregistered"], row["covariate_age"]) == (0, True, "31")
    visible = read_rgb(export_path / split / row["visible_file_name"])
    assert np.array_equal(visible, create_image_pair(0)[0][::2, ::2])
    assert read_rgb(export_path / split / row["thermal_file_name"]).shape == visible.shape
    names = [path.name for path in export_path.glob("*/*/*")]  # Globs ignore case on Windows.
    assert not [name for name in names if name.startswith(("subject-test", "subject-dev"))]


@pytest.mark.parametrize("export_format", ["imagefolder", "bob"])
def test_export_reencoded_photograph_keeps_icc_profile(empty_study, export_path, export_format):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    photo = encode_with_pillow(create_image_pair(0)[0], "JPEG", icc_profile=profile)
    enrol_subject(empty_study.record, "a")
    image = NewImage(photo, ".jpg", (64, 80), aligned=True)
    save_captured_shot(empty_study.record, "a", images={"visible": image})
    empty_study.export(export_path, export_format)
    (path,) = export_path.rglob("*.png")
    with Image.open(path) as exported:
        assert exported.info["icc_profile"] == profile


@given(st.integers(3, 60), st.lists(st.integers(1, 100), min_size=3, max_size=3))
def test_assign_splits_fills_every_split_in_proportion(subject_count, weights):
    fractions = dict(
        zip(("train", "validation", "test"), np.divide(weights, sum(weights)), strict=True)
    )
    splits = list(assign_splits([str(n) for n in range(subject_count)], fractions).values())
    assert len(splits) == subject_count
    for name, fraction in fractions.items():
        assert splits.count(name) >= 1 and abs(splits.count(name) - fraction * subject_count) <= 2
