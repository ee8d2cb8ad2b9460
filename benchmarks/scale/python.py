"""Through `Study`: wall time, and the longest wait for progress, which is also that to cancel."""

import time
from contextlib import chdir

import numpy as np

from benchmarks.harness import measure_best_time
from benchmarks.scale.steps import STEPS
from station import Study
from station.capture.events import BurstAcquired


def run_measurements(directory, is_selected, report_figure):
    with chdir(directory):
        if is_selected("open"):
            report_figure(
                "open", f"{1000 * measure_best_time(lambda: Study.open('study').close()):.1f} ms"
            )
            with Study.open("study") as study:
                report_figure("shots()", f"{measure_best_time(study.shots, 2):.2f} s")
        for step in STEPS:
            if is_selected(step.name):
                step.prepare_study(directory)
                progress_times = [time.perf_counter()]
                with Study.open(step.study) as study:
                    step.call(
                        study,
                        lambda *_, progress_times=progress_times: progress_times.append(
                            time.perf_counter()
                        ),
                    )
                delays_s = np.diff([*progress_times, time.perf_counter()])
                report_figure(
                    step.name, f"{delays_s.sum():.1f} s, silent for {delays_s.max():.1f} s at most"
                )
                step.delete_outputs(directory)
        if is_selected("trigger"):
            time_shots(report_figure)


def time_shots(report_figure):
    burst_times, total_durations, assessment_durations = [], [], []

    def record_burst_time(event):
        if isinstance(event, BurstAcquired):
            burst_times.append(time.perf_counter())

    with Study.open("study") as study:
        study.set_rig("simulated")
        with study.sitting(week=60, listener=record_burst_time) as run:
            run.process_pending_shots()
            for subject in study.subjects()[4:8]:
                with run.visit(subject.id, override="benchmark") as visit:
                    while visit.prepare():
                        time.sleep(0.5)  # the lamps settle while the subject reads the prompt
                        start = time.perf_counter()
                        visit.trigger()
                        total_durations.append(time.perf_counter() - start)
                        assessment_durations.append(time.perf_counter() - burst_times[-1])
    total_s, assessment_s = np.median(total_durations), np.median(assessment_durations)
    result = f"median {total_s:.2f} s, {assessment_s:.2f} s of it after the burst"
    report_figure("trigger to verdict, 1600×1200", result)
