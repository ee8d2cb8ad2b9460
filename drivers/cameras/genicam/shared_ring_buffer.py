"""A ring buffer in shared memory, from a camera's process to the station's.

A pipe delivers a frame in many small reads, and the reader would wait for the GIL after each.
This reader releases the GIL only when the buffer is empty.
"""

import math
import struct
from dataclasses import dataclass
from multiprocessing.shared_memory import SharedMemory
from multiprocessing.synchronize import Semaphore
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

MAX_SLOT_COUNT = 128
_MIN_SLOT_COUNT = 3
_TARGET_SIZE_BYTES = 24 << 20
_HEADER = struct.Struct("=qdqd")


class FrameHeader(NamedTuple):
    """The metadata of a frame."""

    frame_id: int
    arrived_s: float
    """From `time.perf_counter`, which all processes share."""
    device_time_ns: int
    """0 if unknown."""
    temperature: float
    """The sensor temperature, or NaN if unknown."""


@dataclass(frozen=True)
class FrameShape:
    """The array shape and type of every frame."""

    dimensions: tuple[int, ...]
    dtype: str

    @property
    def slot_bytes(self) -> int:
        return _HEADER.size + math.prod(self.dimensions) * np.dtype(self.dtype).itemsize

    @property
    def slot_count(self) -> int:
        return min(max(_TARGET_SIZE_BYTES // self.slot_bytes, _MIN_SLOT_COUNT), MAX_SLOT_COUNT)


@dataclass(frozen=True)
class RingSemaphores:
    """The counts of frames written and of frames read, each since the other end last looked."""

    filled: Semaphore
    consumed: Semaphore


class SharedRingBuffer:
    """One end of a single-producer, single-consumer ring. `name` attaches to an existing ring.

    The writer restarts at the first slot whenever the ring is empty, so that a reader that keeps
    up touches only cached memory. A table at the end of the memory holds each frame's slot index.
    """

    def __init__(
        self, shape: FrameShape, semaphores: RingSemaphores, name: str | None = None
    ) -> None:
        self._shape = shape
        self._semaphores = semaphores
        self._slot_bytes, self._slot_count = shape.slot_bytes, shape.slot_count
        self._table_offset = self._slot_bytes * self._slot_count
        self._frame_count = self._unread_count = self._next_slot = 0
        size_bytes = self._table_offset + self._slot_count
        self.memory = SharedMemory(name, create=name is None, size=size_bytes)
        assert self.memory.buf is not None
        self._buffer = self.memory.buf

    def write_frame(self, header: FrameHeader, data: memoryview) -> None:
        """Append a frame, or drop it if the ring is full: blocking would delay later timestamps."""
        while self._unread_count and self._semaphores.consumed.acquire(False):
            self._unread_count -= 1
        if self._unread_count == self._slot_count:
            return
        slot = self._next_slot % self._slot_count if self._unread_count else 0
        start, buffer = slot * self._slot_bytes, self._buffer
        _HEADER.pack_into(buffer, start, *header)
        buffer[start + _HEADER.size : start + self._slot_bytes] = data
        buffer[self._table_offset + self._frame_count % self._slot_count] = slot
        self._frame_count += 1
        self._unread_count += 1
        self._next_slot = slot + 1
        self._semaphores.filled.release()

    def read_frame(self, timeout_s: float) -> tuple[FrameHeader, NDArray[Any]] | None:
        """Remove the oldest frame and return a copy of it, or return None after `timeout_s`."""
        if not self._semaphores.filled.acquire(True, timeout_s):
            return None
        buffer = self._buffer
        start = buffer[self._table_offset + self._frame_count % self._slot_count] * self._slot_bytes
        data = bytearray(buffer[start : start + self._slot_bytes])
        self._frame_count += 1
        self._semaphores.consumed.release()
        pixels = np.ndarray(self._shape.dimensions, self._shape.dtype, data, _HEADER.size)
        return FrameHeader._make(_HEADER.unpack_from(data)), pixels
