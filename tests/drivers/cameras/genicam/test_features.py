from types import SimpleNamespace

import pytest

from drivers.cameras.genicam.features import FeatureMap
from drivers.errors import DeviceError


def create_constant_features(**values):
    """Return the features of a camera that ignores every write."""
    transport = SimpleNamespace(
        has_feature=values.__contains__,
        is_command=lambda name: False,
        read_value=values.get,
        write_value=lambda name, value: None,
    )
    return FeatureMap("camera", transport)


def test_write_value_accepts_rounded_rate_and_emissivity():
    features = create_constant_features(AcquisitionFrameRateAbs=59.5, ObjectEmissivity=8028 / 8192)
    features.write_value("AcquisitionFrameRate", 60)
    features.write_value("ObjectEmissivity", 0.98)
    assert features.read_value("AcquisitionFrameRate") == 59.5


@pytest.mark.parametrize(
    ("name", "actual", "requested"),
    [("ObjectEmissivity", 0.97, 0.98), ("ReflectedTemperature", 293.15, 295.15), ("Width", 8, 9)],
)
def test_write_value_ignored_by_camera_raises(name, actual, requested):
    with pytest.raises(
        DeviceError, match=f"reads back {name} = {actual} after writing {requested}"
    ):
        create_constant_features(**{name: actual}).write_value(name, requested)
