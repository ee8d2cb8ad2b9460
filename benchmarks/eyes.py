"""Accuracy of the face detectors, and the time that a shot's assessment takes."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np

from benchmarks.harness import REAL_DATA, measure_best_time, print_figure
from drivers.simulated import truth
from sessions.formats import images
from sessions.formats.png import encode_png
from station.algorithms.detection.faces import FaceDetector
from station.algorithms.detection.thermal import find_thermal_faces
from station.algorithms.imaging.types import Eyes
from station.algorithms.quality.burst import select_best_pair
from station.algorithms.quality.guide import FramingGuide
from station.exchange.manifest import read_manifest
from tests.support.assessment import DETECTOR, LIMITS, assess_pair, to_input_images
from tests.support.cross_validation import hold_out_subject

SEED = 4200


def format_percentage(outcomes):
    return f"{np.mean(outcomes):.1%}"


def load_real_images(name):
    """Return each image of the dataset `name`, with its manifest row."""
    rows = read_manifest(REAL_DATA / name / "manifest.csv").rows
    return [(images.decode_image(file.path), row) for row in rows for file in row.images.values()]


def report_eye_accuracy(label, detector):
    errors = []
    for image, row in load_real_images("csu-scraps"):
        with hold_out_subject("csu-scraps", row.subject):
            faces = detector.find_faces(image)
        errors.append(measure_eye_error(faces, row.images["visible"].eyes))
    print_figure(
        f"csu-scraps, {label}: both eyes within 0.1",
        f"{format_percentage(np.array(errors) <= 0.1)} of {len(errors)}",
    )


def measure_eye_error(faces, true_eyes):
    return faces[0].eyes.measure_error(Eyes(*true_eyes)) if faces else np.inf


def report_real_images():
    report_eye_accuracy("no download", DETECTOR)
    if find_spec("dlib") and (models := find_spec("face_recognition_models")):
        report_eye_accuracy("dlib", FaceDetector(Path(models.origin).parent / "models"))
    orl = load_real_images("orl")
    for label, divisor in ("full", 1), ("quarter", 4):
        detections = []
        for image, row in orl:
            with hold_out_subject("orl", row.subject):
                detections.append(bool(DETECTOR.find_faces(image // divisor)))
        print_figure(
            f"orl at {label} brightness: a face found",
            f"{format_percentage(detections)} of {len(detections)}",
        )


def report_thermal_detector():
    pairs = [truth.pair(subject, seed=SEED) for subject in truth.subjects(100, seed=SEED)]
    errors = [measure_eye_error(find_thermal_faces(p.thermal), p.thermal_eyes) for p in pairs]
    print_figure(
        "simulated, thermal detector alone: eyes within 0.1",
        f"{format_percentage(np.array(errors) <= 0.1)} of {len(errors)}; "
        f"median {np.median(errors):.3f}",
    )


def report_warm_rooms():
    """Count false and missed faces among a radiator, a mug and a monitor."""
    false_faces, misses = [], []
    for index, subject in enumerate(truth.subjects(300, seed=SEED)):
        is_empty = index % 3 == 0
        faults = ["radiator", "mug", "monitor", *["empty-chair"] * is_empty]
        pair = truth.pair(subject, 1 + index, faults=faults, seed=SEED)
        faces = find_thermal_faces(pair.thermal)
        errors = [np.inf if is_empty else measure_eye_error([f], pair.thermal_eyes) for f in faces]
        false_faces.append(max(errors, default=0) > 0.5)
        if not is_empty:
            misses.append(min(errors, default=np.inf) > 0.5)
    print_figure(
        "simulated, rooms with warm objects: false faces, misses",
        f"{sum(false_faces)} of {len(false_faces)}, {sum(misses)} of {len(misses)}",
    )


def measure_timings(subject, size):
    pair = truth.pair(subject, seed=SEED, size=size)
    visible, thermal = pair.visible, pair.thermal
    face, guide = DETECTOR.find_faces(visible)[0], FramingGuide(LIMITS)
    work = {
        "PNG encoding of the pair": lambda: [encode_png(i) for i in (visible, thermal)],
        "eyes, registration and quality": lambda: assess_pair(pair),
        "best pair of three": lambda: select_best_pair([(visible, thermal)] * 3),
        "finding the visible face": lambda: DETECTOR.find_faces(visible),
        "following the visible face": lambda: DETECTOR.find_faces(visible, face),
        "finding the thermal face": lambda: find_thermal_faces(thermal),
        "a live hint": lambda: guide.evaluate_frame(*to_input_images(pair)),
    }
    return {label: measure_best_time(job, repeats=3) for label, job in work.items()}


def report_speed():
    for size in truth.FULL, truth.SMALL:
        runs = [measure_timings(subject, size) for subject in truth.subjects(6, seed=SEED)]
        medians = {label: np.median([run[label] for run in runs]) for label in runs[0]}
        floor = medians["PNG encoding of the pair"]
        for label, seconds in medians.items():
            result = f"{1000 * seconds:.1f} ms, {seconds / floor:.2f}× the encoding"
            print_figure(f"{size[0]}×{size[1]}: {label}", result)


def main():
    report_speed()
    report_thermal_detector()
    report_warm_rooms()
    if REAL_DATA.is_dir():
        report_real_images()
    else:
        print_figure("real images", "skipped: they are not here")


if __name__ == "__main__":
    main()
