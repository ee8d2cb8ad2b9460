"""The time that checks, retraining and live identification take, in small and large studies."""

import argparse
import itertools
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.bulk import CONDITIONS, write_study
from benchmarks.harness import measure_best_time, print_figure
from drivers.simulated import truth
from sessions.formats.png import encode_png
from sessions.model import NewImage, NewShot, Status
from station.capture.devices import create_rig
from station.capture.live import LiveIdentifier
from station.context import StudyContext
from station.recognition.service import RecognitionService

SIZES = {12: 268, 488: 10_916, 500: 2000, 4880: 109_160}
"""The shot count for each subject count."""


def measure_check_times_s(context, service):
    """Time the checks of full-size pairs, from their pixels to the verdicts."""
    record, times_s = context.record, []
    week = record.visits.list_sessions()[-1].week + 1
    for subject in record.subjects.list_subjects()[:2]:
        record.visits.begin_visit(subject.id, week)
        for condition in CONDITIONS:
            pair = truth.pair(subject.id, week, condition, size=truth.FULL)
            pixels = {"visible": pair.visible, "thermal": pair.thermal}
            eyes = {"visible": pair.visible_eyes, "thermal": pair.thermal_eyes}
            images = {
                modality: NewImage(
                    encode_png(image), ".png", image.shape[1::-1], eyes=eyes[modality]
                )
                for modality, image in pixels.items()
            }
            shot = record.shots.save_shot(
                NewShot(subject.id, week, condition, images, simulated=True)
            )
            start = time.perf_counter()
            service.check_shot(shot, pixels)
            times_s.append(time.perf_counter() - start)
            record.shots.set_status(shot.uuid, Status.ACCEPTED)
    return times_s


def load_gallery(context):
    with RecognitionService(context) as service:
        service.prepare_gallery()


def measure_checks(context, label):
    with RecognitionService(context) as service:
        print_figure(
            f"{label}: first training, from images",
            f"{measure_best_time(service.train_gallery, 1):.1f} s",
        )
        print_figure(f"{label}: retraining", f"{measure_best_time(service.train_gallery, 2):.2f} s")
        times_s = measure_check_times_s(context, service)
    print_figure(f"{label}: a shot's checks, median", f"{1000 * np.median(times_s):.0f} ms")
    load_gallery(context)
    start_s = measure_best_time(lambda: load_gallery(context), 3)
    print_figure(f"{label}: a new process's gallery", f"{1000 * start_s:.0f} ms")


def measure_live_identification(context, label, seconds):
    rig_file = context.path / "rig.yaml"
    text = rig_file.read_text().replace("width: 640", "width: 1600")
    rig_file.write_text(text.replace("height: 480", "height: 1200"))
    subject = context.record.subjects.list_subjects()[0].id
    with RecognitionService(context) as service:
        service.prepare_gallery()
        for name, thermal_only in ("both cameras", False), ("thermal alone", True):
            with (
                create_rig(context) as rig,
                LiveIdentifier(context, rig, service, thermal_only=thermal_only) as identifier,
            ):
                rig.subject_actor.seat(subject, 1)
                rig.subject_actor.cue(CONDITIONS[0])
                first_s, dropped = identifier.answer().time_s, rig.thermal.statistics.dropped_count
                start_s = time.thread_time()
                answers = list(
                    itertools.takewhile(
                        lambda answer, origin_s=first_s: answer.time_s < origin_s + seconds,
                        identifier,
                    )
                )
                busy_ms = 1000 * (time.thread_time() - start_s) / len(answers)
                compared_count = sum(bool(answer.identity.candidates) for answer in answers)
                print_figure(
                    f"{label}: live, {name} (simulated)",
                    f"{compared_count / seconds:.1f} answers a second of {busy_ms:.0f} ms each, "
                    f"{rig.thermal.statistics.dropped_count - dropped} thermal frames dropped",
                )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--subjects", type=int, nargs="+", default=[12, 500], choices=SIZES)
    parser.add_argument("--seconds", type=float, default=5, help="of each live run")
    options = parser.parse_args()
    for subjects in options.subjects:
        label = f"{subjects} subjects, {SIZES[subjects]} shots"
        with tempfile.TemporaryDirectory() as directory:
            path = write_study(Path(directory, "study"), subjects, SIZES[subjects], tiny=True)
            with StudyContext.open(path) as context:
                measure_checks(context, label)
                measure_live_identification(context, label, options.seconds)


if __name__ == "__main__":
    main()
