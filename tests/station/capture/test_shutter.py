from types import SimpleNamespace

import pytest

from drivers.simulated import truth
from station.capture.shutter import correct_until_clean


class FakeCamera:
    """A thermal stream whose first `ghost_count` corrections leave a ghost."""

    settings = SimpleNamespace(stills=False, aligned=False)

    def __init__(self, ghost_count, takes_commands):
        self.correction_count = 0
        self._ghost_count, self._takes_commands = ghost_count, takes_commands

    def run_shutter_correction(self):
        self.correction_count += 1
        return self._takes_commands

    def get_latest_frame(self):
        faults = ["ghost"] if self.correction_count <= self._ghost_count else []
        return SimpleNamespace(pixels=truth.pair("A", faults=faults).thermal)


@pytest.mark.parametrize(
    ("ghost_count", "takes_commands", "expected_count", "has_ghost"),
    [(0, True, 1, False), (1, True, 2, False), (9, True, 3, True), (9, False, 1, True)],
)
def test_correction_is_repeated_while_ghost_remains(
    ghost_count, takes_commands, expected_count, has_ghost
):
    camera = FakeCamera(ghost_count, takes_commands)
    assert correct_until_clean(camera, 30) == (takes_commands, has_ghost)
    assert camera.correction_count == expected_count
