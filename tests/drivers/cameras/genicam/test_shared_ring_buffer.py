from collections import deque

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from drivers.cameras.genicam import shared_ring_buffer
from drivers.cameras.genicam.child_process import SPAWN
from drivers.cameras.genicam.shared_ring_buffer import (
    FrameHeader,
    FrameShape,
    RingSemaphores,
    SharedRingBuffer,
)


@given(st.lists(st.booleans(), min_size=20, max_size=80))
def test_ring_behaves_as_bounded_queue_that_drops_new_frames(operations):
    shape, expected = FrameShape((2, 3), "<u2"), deque()
    semaphores = RingSemaphores(SPAWN.Semaphore(0), SPAWN.Semaphore(0))
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(shared_ring_buffer, "MAX_SLOT_COUNT", 3)
        reader = SharedRingBuffer(shape, semaphores)
        writer = SharedRingBuffer(shape, semaphores, reader.memory.name)
    reader.memory.unlink()
    for frame_id, is_write in enumerate(operations):
        if is_write:
            data = memoryview(np.full((2, 3), frame_id, np.uint16).tobytes())
            writer.write_frame(FrameHeader(frame_id, 0.0, 0, 0.0), data)
            expected.extend([frame_id] * (len(expected) < 3))
        elif expected:
            header, pixels = reader.read_frame(0)
            assert {header.frame_id, *pixels.ravel()} == {expected.popleft()}
        else:
            assert reader.read_frame(0) is None
    reader.memory.close()
    writer.memory.close()
