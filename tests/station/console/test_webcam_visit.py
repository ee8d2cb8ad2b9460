"""The README's way to a first visit, on a fake webcam that shows a simulated face."""

import cv2
import numpy as np

from drivers.clock import SystemClock
from drivers.simulated import truth
from tests.support.console_driver import ConsoleDriver, wait_until
from tests.support.fakes.cameras import FakeVideoCapture, write_video


def test_webcam_preset_leads_to_complete_visit(command, tmp_path, monkeypatch):
    webcam = FakeVideoCapture(write_video(tmp_path / "video.avi"), SystemClock(), monkeypatch)
    rng = np.random.default_rng(0)

    def show_face(condition):
        frame = cv2.cvtColor(truth.pair("S1", 1, condition).visible, cv2.COLOR_RGB2BGR)
        webcam.create_frame = lambda: frame + (rng.random((len(frame), 1, 1)) < 0.01)

    show_face("FA-LM")
    command("init study --rig webcam")
    with ConsoleDriver(tmp_path / "study") as console:
        console.open_capture_page()
        console.click_button("Walk-in")
        console.type_text("Fay Walker")
        console.click_button("Capture:")
        console.submit_dialog()
        wait_until(lambda: console.capture.profile)
        console.run_command("Space", "Space")
        show_face("FB-LM")
        console.capture_shot()
        shots = console.study.record.shots.list_shots()
    assert [(shot.condition, shot.simulated) for shot in shots] == [
        ("FA-LA", False),
        ("FB-LA", False),
    ]
