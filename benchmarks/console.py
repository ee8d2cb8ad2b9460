"""The console under load: both previews, and consecutive visits.

The thermal camera is simulated. `--visible` chooses the other: simulated at 1600×1200, a
12-megapixel Motion JPEG stream, or a fake 24-megapixel DSLR with live view.
It opens a window. With no display, set QT_QPA_PLATFORM=offscreen.
"""

import argparse
import gc
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import psutil
import yaml
from PySide6.QtCore import Qt, QTimer

from benchmarks.bulk import write_study
from benchmarks.harness import print_figure
from benchmarks.portraits import SIZE_12_MP, attach_dslr, write_portrait_video
from station import Study
from station.capture.events import BurstAcquired
from station.capture.runner import VisitRunner
from station.console.application import create_garbage_collector
from tests.support.console_driver import ConsoleDriver, process_events

_TICK_MS = 5
_STREAM_RATE_HZ = 10
_OPEN_SCRIPT = """
import sys; from pathlib import Path
from tests.support.console_driver import ConsoleDriver, wait_until
with ConsoleDriver(Path(sys.argv[1])) as console:
    console.press_keys("F4")
    wait_until(lambda: console.window.review.detail.shot); print(flush=True)
"""


class StallMonitor:
    """Records the intervals between iterations of the GUI thread's event loop."""

    def __init__(self):
        self._gaps_s, self._last_tick_s = [], time.perf_counter()
        self._timer = QTimer(interval=_TICK_MS, timerType=Qt.TimerType.PreciseTimer)
        self._timer.timeout.connect(self._record_gap)
        self._timer.start()

    def _record_gap(self):
        now_s = time.perf_counter()
        self._gaps_s.append(now_s - self._last_tick_s)
        self._last_tick_s = now_s

    def stop(self):
        """Stop recording, and return a summary."""
        self._timer.stop()
        gaps_ms = 1000 * np.array(self._gaps_s or [0])
        return f"longest {gaps_ms.max():.0f} ms, {np.sum(gaps_ms > 50)} over 50 ms"


def configure_visible_camera(study_path, kind, exit_stack):
    """Give the study the simulated rig, with the visible camera `kind`."""
    with Study.open(study_path) as study:
        study.set_rig("simulated")
        study.recognition.prepare_gallery()
    rig = yaml.safe_load((study_path / "rig.yaml").read_text(encoding="utf-8"))
    if kind == "stream":
        video_path = study_path.parent / "stream.avi"
        write_portrait_video(video_path, SIZE_12_MP, _STREAM_RATE_HZ)
        rig["visible"] = {"driver": "replay", "video": str(video_path)}
    elif kind == "dslr":
        exit_stack.enter_context(attach_dslr())
        rig["visible"] = {"driver": "dslr"}
    (study_path / "rig.yaml").write_text(yaml.safe_dump(rig))


def measure_opening(path):
    start_s = time.perf_counter()
    command = [sys.executable, "-c", _OPEN_SCRIPT, path]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        return time.perf_counter() - start_s


def measure_scrolling(console):
    console.run_command("F4")
    process_events(300)
    monitor, scroll_bar = StallMonitor(), console.window.review.grid.verticalScrollBar()
    for step in range(200):
        scroll_bar.setValue(scroll_bar.maximum() * step // 200)
        process_events(16)
    for _ in range(60):
        console.press_keys("Down")
        process_events(30)
    print_figure("stalls while scrolling and stepping through Review", monitor.stop())


def capture_four_shots(console, subject):
    """Run a visit of exactly four triggers, whatever their verdicts."""
    visit_controller = console.capture.visit_controller
    console.open_visit(subject)
    for _ in range(4):
        console.capture_shot()
        if console.state.is_held:
            console.run_command("Alt+L")
        if console.state.step and console.state.step.condition == visit_controller.last_condition:
            visit_controller.submit_action(VisitRunner.skip)
            console.wait_until_idle()
    visit_controller.end_visit()
    console.wait_until_idle()


def measure_visits(console, duration_s):
    console.open_capture_page()
    visit_controller, rig = console.capture.visit_controller, console.controller.capture_run.rig
    views = console.capture.prompt_panel.view_row.views
    burst_times_s, verdict_delays_s, visit_durations_s, memory_mb = [], [], [], []

    def record_burst(event):
        if isinstance(event, BurstAcquired):
            burst_times_s.append(time.perf_counter())

    def record_verdict():
        if not visit_controller.is_busy and len(verdict_delays_s) < len(burst_times_s):
            verdict_delays_s.append(time.perf_counter() - burst_times_s[-1])

    console.controller.capture_event.connect(record_burst)
    visit_controller.updated.connect(record_verdict)
    subjects = [subject.id for subject in console.study.subjects()]
    cameras = {**rig.cameras, **rig.live_cameras}
    process_events(1000)
    initial_counts = {name: view.frame_count for name, view in views.items()}
    visible_before = cameras["visible"].statistics
    before, start_s, cpu_start_s = rig.thermal.statistics, time.perf_counter(), time.process_time()
    monitor = StallMonitor()
    while time.perf_counter() < start_s + duration_s and subjects:
        visit_start_s = time.perf_counter()
        capture_four_shots(console, subjects.pop())
        visit_durations_s.append(time.perf_counter() - visit_start_s)
        memory_mb.append(psutil.Process().memory_info().rss / 2**20)
        process_events(300)
    elapsed_s, after = time.perf_counter() - start_s, rig.thermal.statistics

    print_figure(f"{len(visit_durations_s)} visits in {elapsed_s:.0f} s, stalls", monitor.stop())
    frame_count = after.frame_count - before.frame_count
    print_figure(
        "thermal frames", f"{frame_count:,}, {after.dropped_count - before.dropped_count} dropped"
    )
    rates = (
        f"{name} {(view.frame_count - initial_counts[name]) / elapsed_s:.1f}"
        for name, view in views.items()
    )
    print_figure("previews, frames per second", ", ".join(rates))
    visible_count = cameras["visible"].statistics.frame_count - visible_before.frame_count
    print_figure("visible camera, frames per second", f"{visible_count / elapsed_s:.1f}")
    median_ms, p95_ms = 1000 * np.percentile(verdict_delays_s, (50, 95))
    print_figure(
        "end of burst to verdict on screen", f"median {median_ms:.0f} ms, 95% {p95_ms:.0f} ms"
    )
    print_figure(
        "a visit with no wait for people",
        f"median {np.median(visit_durations_s):.1f} s, maximum {max(visit_durations_s):.1f} s",
    )
    quarters = np.array_split(memory_mb, min(4, len(memory_mb)))
    print_figure("memory, by quarter", ", ".join(f"{np.median(part):.0f} MB" for part in quarters))
    print_figure(
        "CPU", f"{(time.process_time() - cpu_start_s) / elapsed_s:.2f} of {os.cpu_count()} cores"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--subjects", type=int, default=40)
    parser.add_argument("--shots", type=int, default=320, help="before today; 10916 is paper scale")
    parser.add_argument("--study", type=Path, help="add the visits to this simulated study instead")
    parser.add_argument("--visible", choices=("simulated", "stream", "dslr"), default="simulated")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory, ExitStack() as exit_stack:
        os.environ["XDG_CONFIG_HOME"] = directory  # for the list of recent studies
        path = options.study or write_study(
            Path(directory, "study"), options.subjects, options.shots
        )
        configure_visible_camera(path, options.visible, exit_stack)
        gc.collect()
        print_figure("a new process, to the Review page filled", f"{measure_opening(path):.1f} s")
        with ConsoleDriver(path) as console, create_garbage_collector(console.controller):
            measure_scrolling(console)
            console.press_keys("F1")
            measure_visits(console, options.seconds)


if __name__ == "__main__":
    main()
