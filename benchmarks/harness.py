"""Timing and output that every benchmark shares."""

import subprocess
import sys
import time
from pathlib import Path

import cv2

from sessions.parallel import map_parallel

REAL_DATA = Path(__file__).parents[2] / "shared" / "data"


def measure_best_time(work, repeats=5):
    """Return the shortest wall time of `work()`, in seconds."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def measure_decoding_time(paths, repeats=1):
    """Return the seconds that OpenCV takes to decode `paths` at full size, on every core."""

    def decode_file(path):
        return cv2.imread(str(path), cv2.IMREAD_UNCHANGED).size

    return measure_best_time(lambda: map_parallel(decode_file, paths), repeats)


def run_station(*arguments):
    """Run `station` with `arguments` in a new process."""
    command = [sys.executable, "-m", "station", *map(str, arguments)]
    subprocess.run(command, check=True, capture_output=True)


def print_figure(label, result):
    print(f"{label:<58} {result}", flush=True)
