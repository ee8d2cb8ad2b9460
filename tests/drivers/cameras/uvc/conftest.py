import pytest

from drivers.clock import VirtualClock
from tests.support.fakes.cameras import FakeVideoCapture, write_video


@pytest.fixture
def video_capture(tmp_path, monkeypatch):
    clock = VirtualClock()
    clock.sleep(100)
    monkeypatch.setattr("drivers.cameras.uvc.camera.monotonic", clock.now)
    return FakeVideoCapture(write_video(tmp_path / "video.avi"), clock, monkeypatch)
