"""London's portraits at a real camera's resolution: as files, as a video and from a fake DSLR."""

import csv
from contextlib import contextmanager
from functools import cache
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from benchmarks.harness import REAL_DATA
from tests.support.fakes.dslr import FakeDslr

SIZE_12_MP, SIZE_24_MP = (4000, 3000), (6000, 4000)
_LIVE_VIEW_SIZE = (960, 640)
_NOISE_COUNTS = 1.5


def read_portrait_rows(subject_count):
    """Return the manifest rows of the first subjects: one neutral and one smiling each."""
    with (REAL_DATA / "london" / "manifest.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))[: 2 * subject_count]


@cache
def _create_noise(size):
    noise = np.random.default_rng(0).standard_normal((*size[::-1], 3), np.float32)
    return (_NOISE_COUNTS * noise).astype(np.int16)


def enlarge_portrait(row, size):
    """Return a BGR frame of `size` with sensor noise, without which it would compress too well."""
    width, height = size
    face = cv2.resize(cv2.imread(str(REAL_DATA / "london" / row["visible"])), (height, height))
    margin = (width - height) // 2
    frame = cv2.copyMakeBorder(face, 0, 0, margin, margin, cv2.BORDER_REPLICATE)
    return cv2.add(frame, _create_noise(size), dtype=cv2.CV_8U)


def write_portraits(directory, subject_count, size, suffix):
    """Write enlarged portraits and their manifest.csv. Return the paths by subject."""
    lines, paths = ["subject,week,condition,visible"], {}
    for index, row in enumerate(read_portrait_rows(subject_count)):
        path = directory / f"{index}{suffix}"
        cv2.imwrite(str(path), enlarge_portrait(row, size))
        lines.append(f"{row['subject']},1,{row['condition']},{path.name}")
        paths.setdefault(row["subject"], []).append(path)
    (directory / "manifest.csv").write_text("\n".join(lines))
    return paths


def write_portrait_video(path, size, rate_hz):
    """Write Motion JPEG, which costs as much to decode as a USB camera's stream."""
    frame = enlarge_portrait(read_portrait_rows(1)[0], size)
    video = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), rate_hz, size)
    for shift_px in range(rate_hz):
        video.write(np.roll(frame, shift_px, axis=1))
    video.release()


class RecordedDslr(FakeDslr):
    """Delivers `jpeg` and a live view with no delay, so that only the station's time counts."""

    def __init__(self, monkeypatch):
        super().__init__(monkeypatch)
        row = read_portrait_rows(1)[0]
        self.jpeg = _encode_jpeg(enlarge_portrait(row, SIZE_24_MP))
        preview = enlarge_portrait(row, _LIVE_VIEW_SIZE)
        self._previews = [_encode_jpeg(np.roll(preview, shift_px, 1)) for shift_px in range(2)]

    def capture(self, capture_type):
        self.shot_count += 1
        name = f"DSC_{self.shot_count:04}.JPG"
        self.card[name] = self.jpeg
        return SimpleNamespace(folder="/DCIM", name=name)

    def capture_preview(self):
        self._previews.reverse()
        return SimpleNamespace(get_data_and_size=lambda: self._previews[0])


@contextmanager
def attach_dslr():
    with pytest.MonkeyPatch.context() as monkeypatch:
        yield RecordedDslr(monkeypatch)


def _encode_jpeg(pixels):
    return cv2.imencode(".jpg", pixels)[1].tobytes()
