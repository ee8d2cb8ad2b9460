"""Through the command line: wall time, cores used, memory, and the answer to Ctrl-C."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.harness import measure_best_time
from benchmarks.scale.steps import STEPS

LISTINGS = (
    "--help",
    "status study",
    "shots study --subject S0001",
    "visits study --week 2",
    "session study 2",
    "roster list study",
)
_INTERRUPTED_AFTER_S = 1.5
_STATION = Path(sys.executable).with_name("station")


def run_command(directory, command):
    """Wall and processor seconds, and peak megabytes."""
    start = time.perf_counter()
    with tempfile.TemporaryFile() as error_output:
        arguments = [_STATION, *command.split()]
        process = subprocess.Popen(
            arguments, cwd=directory, stdout=subprocess.DEVNULL, stderr=error_output
        )
        _, process.returncode, usage = os.wait4(process.pid, 0)
        error_output.seek(0)
        if process.returncode:
            raise SystemExit(f"station {command} failed:\n{error_output.read().decode()[-2000:]}")
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def format_cost(directory, command):
    wall_s, cpu_s, peak_mb = run_command(directory, command)
    return f"{wall_s:.1f} s, {cpu_s / wall_s:.1f} cores, {peak_mb:.0f} MB"


def measure_interruption(directory, command):
    """Seconds from Ctrl-C to a quiet end, or None if the command was done before it."""
    with subprocess.Popen(
        [_STATION, *command.split()],
        cwd=directory,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        # A shell starts background jobs with SIGINT ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            process.wait(_INTERRUPTED_AFTER_S)
        except subprocess.TimeoutExpired:
            start = time.perf_counter()
            process.send_signal(signal.SIGINT)
            error_output = process.communicate()[1].decode()
            if "Traceback" in error_output:
                raise SystemExit(
                    f"station {command} did not stop cleanly:\n{error_output}"
                ) from None
            return time.perf_counter() - start
    return None


def run_measurements(directory, is_selected, report_figure):
    if is_selected("listings"):
        for command in LISTINGS:
            # Timed beside each command, since a shared machine's speed drifts.
            numpy_s = measure_best_time(
                lambda: subprocess.run([sys.executable, "-c", "import numpy"]), 7
            )
            elapsed_s = measure_best_time(
                lambda command=command: run_command(directory, command), 7
            )
            report_figure(command, f"{elapsed_s:.2f} s, {elapsed_s / numpy_s:.1f}× import numpy")
    for step in STEPS:
        if is_selected(step.name):
            step.prepare_study(directory)
            report_figure(step.name, format_cost(directory, step.command))
            step.delete_outputs(directory)
    if is_selected("recheck"):
        run_command(directory, "train study")
        report_figure("recheck a week", format_cost(directory, "recheck study --week 5"))
    if is_selected("capture"):
        run_command(directory, "train study")
        report_figure(
            "capture, one visit",
            f"{run_command(directory, 'capture study S0001 --week 50 --yes')[0]:.1f} s",
        )
    if is_selected("Ctrl-C"):
        time_interruptions(directory, report_figure)


def time_interruptions(directory, report_figure):
    """Each command is stopped in its first seconds. The study must verify afterwards."""
    run_command(directory, "export study given --week 1")
    run_command(directory, "backup study saved")
    run_command(directory, "init empty")
    commands = (
        *("verify study", "train study", "evaluate study time-lapse", "report study --out r.html"),
        *(f"export study {kind} --format {kind}" for kind in ("folder", "csu", "bob", "npz")),
        *("import empty given", "backup study other", "merge empty saved", "restore saved back"),
        *("reprocess study", "recheck study --all"),
    )
    delays_s = {command.split()[0]: 0.0 for command in commands}
    for command in commands:
        name = command.split()[0]
        delays_s[name] = max(delays_s[name], measure_interruption(directory, command) or 0)
    for study in ("study", "empty"):
        run_command(directory, f"verify {study}")
    slowest = max(delays_s, key=delays_s.get)
    report_figure("Ctrl-C to the end, at most", f"{delays_s[slowest]:.1f} s ({slowest})")
