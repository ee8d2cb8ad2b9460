import cv2
import numpy as np
import pytest

from drivers.cameras.raw_validation import validate_raw_counts
from drivers.cameras.settings import RawThermalSettings
from drivers.errors import DeviceError
from drivers.interfaces import CameraInfo, Frame

BYTES = np.random.default_rng(0).integers(40, 200, (24, 32)).astype(np.uint16)
STRETCHED = np.linspace(0, 4095, 24 * 32).astype(np.uint16).reshape(24, 32)


def validate_counts(counts, **settings):
    info = CameraInfo("any", "any", None, 32, 24, 8 * counts.itemsize, 60.0)
    validate_raw_counts(
        "thermal camera", RawThermalSettings(**settings), info, Frame(counts, 1, 0.0)
    )


@pytest.mark.parametrize(
    ("counts", "bit_depth", "message"),
    [
        (BYTES.astype(np.uint8), 12, "8-bit"),
        (BYTES, 12, "8-bit"),
        (BYTES << 4, 12, "8-bit"),
        (BYTES * 257, 16, "8-bit"),
        (STRETCHED, 12, "automatic gain"),
        (BYTES + 0xC000 + 7000, 14, "give a mask"),
    ],
)
def test_validate_non_raw_counts_raises(counts, bit_depth, message):
    with pytest.raises(DeviceError, match=message):
        validate_counts(counts, bit_depth=bit_depth)


def test_validate_accepts_declared_formats_and_bad_pixels():
    validate_counts(BYTES.astype(np.uint8), bit_depth=8)
    validate_counts(STRETCHED, auto_gain=True)
    counts = BYTES + 2000
    counts[0, :2] = 0, 4095
    validate_counts(counts)
    with pytest.raises(DeviceError):
        validate_counts(STRETCHED)


def test_validate_accepts_real_raw_frames(real_data):
    files = [file for file in (real_data / "thermal-raw").iterdir() if file.suffix != ".md"]
    frames = [cv2.imread(str(file), cv2.IMREAD_UNCHANGED) for file in files]
    assert len(frames) >= 4
    for counts in frames:
        validate_counts(counts, bit_depth=16)
