from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from drivers.errors import DeviceError
from station.capture.pairing import acquire_pairs, get_pair_gap_s


def create_camera(rate_hz, phase=0.0, is_missing=lambda time_s: False):
    times = [t for n in range(int(20 * rate_hz)) if not is_missing(t := (n + phase) / rate_hz)]
    return SimpleNamespace(
        name=f"{rate_hz} Hz camera",
        times=times,
        settings=SimpleNamespace(stills=False),
        info=SimpleNamespace(rate_hz=rate_hz),
        statistics=SimpleNamespace(rate_hz=None),
        iter_frames_after=lambda after_s: (
            SimpleNamespace(exposed_s=t) for t in times if t > after_s
        ),
    )


@given(
    thermal_hz=st.sampled_from([9, 30, 60]),
    visible_hz=st.sampled_from([5, 15, 30, 90]),
    phase=st.floats(0, 1),
    after_s=st.floats(0, 2),
    shut_s=st.floats(0, 3),
)
def test_acquire_pairs_follows_trigger_within_half_frame(
    thermal_hz, visible_hz, phase, after_s, shut_s
):
    cameras = {
        "thermal": create_camera(thermal_hz, is_missing=lambda time_s: 1 < time_s < 1 + shut_s),
        "visible": create_camera(visible_hz, phase),
    }
    burst = acquire_pairs(cameras, after_s, 3, 0.1)
    assert len(burst) == 3
    for pair in burst:
        assert min(frame.exposed_s for frame in pair.values()) > after_s
        assert get_pair_gap_s(pair) <= 0.5 / max(thermal_hz, visible_hz) + 0.0003
    times_s = [pair["visible"].exposed_s for pair in burst]
    assert times_s == sorted(set(times_s))


def test_acquire_pairs_without_coincident_frames_raises():
    intermittent = create_camera(60, is_missing=lambda time_s: round(time_s * 60) % 6 != 3)
    with pytest.raises(DeviceError, match="60 Hz camera: gave no frame within 9 ms"):
        acquire_pairs({"thermal": intermittent, "visible": create_camera(10)}, 0.0)
