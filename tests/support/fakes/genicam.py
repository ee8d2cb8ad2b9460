"""A fake harvesters acquirer with 12- to 16-bit formats, which runs in the camera's process.

No available producer sends more than 8 bits. The buffers are packed here from the definitions in
the GenICam pixel format naming convention. A file in `fault_directory` injects that fault.
"""

import os
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from drivers.cameras.genicam.transport import DiscoveredCamera

PIXEL_FORMAT_CODES = {
    "Mono8": 0x01080001,
    "Mono12": 0x01100005,
    "Mono12Packed": 0x010C0006,
    "Mono12p": 0x010C0047,
    "Mono14": 0x01100025,
    "Mono16": 0x01100007,
}
SIZE = (320, 240)
RATE_HZ = 60


def pack_buffer(counts, pixel_format, padding=0):
    """Return a buffer's bytes. Without `padding`, packing continues across rows."""
    rows = counts if padding else counts.reshape(1, -1)
    return b"".join(_pack_row(row, pixel_format) + b"\xff" * padding for row in rows)


def _pack_row(row, pixel_format):
    if pixel_format == "Mono12p":
        bits = (row[:, None] >> np.arange(12, dtype=np.uint16) & 1).astype(np.uint8)
        return np.packbits(bits, bitorder="little").tobytes()
    if pixel_format == "Mono12Packed":
        first, second = np.append(row, 0)[: len(row) + len(row) % 2].reshape(-1, 2).T
        triples = np.stack([first >> 4, first & 15 | (second & 15) << 4, second >> 4], axis=1)
        return triples.astype(np.uint8).tobytes()[: (3 * len(row) + 1) // 2]
    return row.astype(np.uint8 if pixel_format == "Mono8" else "<u2").tobytes()


def create_counts(number):
    """Return a frame that starts with every 12-bit value, and ends with `number`."""
    counts = np.full(SIZE[0] * SIZE[1], 2000, np.uint16)
    counts[:4096] = np.arange(4096)
    counts[-1] = number % 4096
    return counts.reshape(SIZE[::-1])


@dataclass(frozen=True)
class FakeGenICamCamera:
    fault_directory: Path
    pixel_format: str = "Mono12"
    padding: int = 0
    spare_bits: int = 0
    first_id: int = 1

    def install(self, monkeypatch):
        monkeypatch.setattr("drivers.cameras.genicam.camera.open_acquirer", self)
        return self

    def inject_fault(self, fault):
        (self.fault_directory / fault).touch()

    @contextmanager
    def __call__(self, device, producers, serial):
        yield _Acquirer(self), DiscoveredCamera("Fake LWIR", "F1")


class _Acquirer:
    min_num_buffers = 3

    def __init__(self, camera):
        self._camera = camera
        self._frozen_until_s = 0.0
        self._frame_count = 0
        self._buffers = [
            pack_buffer(create_counts(n) | camera.spare_bits, camera.pixel_format, camera.padding)
            for n in range(3)
        ]
        self._buffer_index = 0
        self.device = SimpleNamespace(timestamp_frequency=125_000_000)
        nodes = SimpleNamespace(
            NUCAction=SimpleNamespace(execute=self._close_shutter),
            SensorTemperature=SimpleNamespace(value=31.5),
            GainAuto=SimpleNamespace(
                value="Continuous" if self._consume_fault("auto-gain") else "Off"
            ),
        )
        self.remote_device = SimpleNamespace(node_map=nodes)

    def start(self):
        self._start_s = time.perf_counter()

    def try_fetch(self, timeout, is_raw):
        if self._consume_fault("crash"):
            os._exit(1)
        if self._consume_fault("hang"):
            time.sleep(600)
        if self._consume_fault("freeze"):
            self._close_shutter()
        self._frame_count += 1 + 5 * self._consume_fault("gap")
        time.sleep(max(self._start_s + self._frame_count / RATE_HZ - time.perf_counter(), 0))
        if time.perf_counter() > self._frozen_until_s:
            self._buffer_index += 1
        data = self._buffers[self._buffer_index % 3]
        return SimpleNamespace(
            raw_buffer=data,
            size_filled=len(data) // (2 if self._consume_fault("short") else 1),
            image_offset=0,
            pixel_format=PIXEL_FORMAT_CODES[self._camera.pixel_format],
            pixel_endianness=1,
            width=SIZE[0],
            height=SIZE[1],
            padding_x=self._camera.padding,
            frame_id=(self._camera.first_id + self._frame_count - 2) % 65535 + 1,
            timestamp_ns=0,
            timestamp=self._frame_count * 125_000_000 // RATE_HZ,
            parent=SimpleNamespace(queue_buffer=lambda buffer: None),
        )

    def _close_shutter(self):
        self._frozen_until_s = time.perf_counter() + 0.4

    def _consume_fault(self, name):
        """Return whether the fault `name` is pending, and clear it."""
        try:
            (self._camera.fault_directory / name).unlink()
        except FileNotFoundError:
            return False
        return True
