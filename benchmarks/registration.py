"""Accuracy of calibration and of each pair's registration, on simulated and on real images."""

import argparse
import tempfile
from pathlib import Path

import cv2
import numpy as np

from benchmarks.harness import REAL_DATA, measure_best_time, print_figure
from drivers.simulated import truth
from sessions.formats.png import encode_png
from station.algorithms.detection.faces import FaceDetector
from station.algorithms.geometry import target
from station.algorithms.geometry.calibration import Calibration, transform_points
from station.algorithms.geometry.calibration_solver import solve_target
from station.algorithms.geometry.registration import register_pair
from station.algorithms.geometry.registration_settings import RegistrationSettings
from station.algorithms.geometry.target_finder import find_target
from station.algorithms.imaging.defects import correct_bad_pixels
from station.calibration.inputs import calibrate_from_pairs
from station.context import StudyContext
from tests.support import real_pair

SETTINGS = RegistrationSettings()
CONDITIONS = ("FA-LM", "FB-LM", "FA-LF", "FB-LF")


def report_simulated_calibration(seed):
    """Return the station's calibration, and the single homography that best fits the same views."""
    observations = {}
    for view in range(12):
        pair = truth.create_target_pair(
            target.render_pattern(), target.SIZE_M, view, seed=seed, size=truth.FULL
        )
        observations[str(view)] = find_target(pair.visible, correct_bad_pixels(pair.thermal))
    nominal = Calibration.from_optics(truth.FULL, (320, 240), **truth.OPTICS.model_dump())
    solution = solve_target(observations, nominal, SETTINGS)
    verdict = "not accepted" if solution.problems else "accepted"
    print_figure("simulated calibration, held-out RMS", f"{solution.rms_px:.2f} px, {verdict}")
    visible = np.vstack([observation.visible_px for observation in observations.values()])
    thermal = np.vstack([observation.thermal_px for observation in observations.values()])
    return solution.calibration, cv2.findHomography(visible, thermal)[0]


def report_simulated_eyes(seed, shots):
    calibration, homography = report_simulated_calibration(seed)
    detector, rng = FaceDetector(None), np.random.default_rng(seed)
    errors = {"found eyes, refined": [], "true eyes, refined": [], "found eyes, one homography": []}
    residuals, missed = [], 0
    for index, subject in enumerate(truth.subjects(shots, seed=seed)):
        lean_m = rng.uniform(-0.15, 0.15)
        condition = CONDITIONS[index % 4]
        pair = truth.pair(subject, 1, condition, lean_m=lean_m, seed=seed, size=truth.FULL)
        if not (faces := detector.find_faces(pair.visible)):
            missed += 1
            continue
        eyes, thermal = faces[0].eyes, correct_bad_pixels(pair.thermal)
        registration = register_pair(pair.visible, thermal, calibration, eyes, SETTINGS)
        residuals.append(registration.residual_px)
        mapped = (
            registration.to_thermal(eyes),
            registration.to_thermal(pair.visible_eyes),
            transform_points(homography, eyes),
        )
        for results, points in zip(errors.values(), mapped, strict=True):
            results.extend(np.linalg.norm(points - np.reshape(pair.thermal_eyes, (2, 2)), axis=1))
    for name, values in errors.items():
        median, high = np.percentile(values, (50, 95))
        print_figure(
            f"simulated thermal eye error, {name}", f"median {median:.2f}, 95% {high:.2f} px"
        )
    sure = [residual for residual in residuals if residual is not None]
    print_figure(f"of {shots} shots: no face, unsure", f"{missed}, {len(residuals) - len(sure)}")
    print_figure("largest residual with cameras in place", f"{max(sure):.2f} px")

    bumped = []
    for subject in truth.subjects(10, seed=seed):
        moved = truth.pair(subject, faults=["bumped-camera"], seed=seed, size=truth.FULL)
        images = moved.visible, correct_bad_pixels(moved.thermal)
        bumped.append(register_pair(*images, calibration, moved.visible_eyes, SETTINGS).residual_px)
    over = sum(residual is None or residual > SETTINGS.max_residual_px for residual in bumped)
    print_figure("shots over the residual limit after a bump", f"{over} of {len(bumped)}")

    seconds = measure_best_time(
        lambda: register_pair(pair.visible, thermal, calibration, eyes, SETTINGS)
    )
    floor = measure_best_time(lambda: (encode_png(pair.visible), encode_png(pair.thermal)))
    print_figure(
        "register a 1600×1200 pair", f"{1000 * seconds:.1f} ms (PNG: {1000 * floor:.0f} ms)"
    )


def report_real_shifts(seed):
    visible, thermal = real_pair.load_real_pair(REAL_DATA)
    calibration = Calibration.from_optics(real_pair.SIZE, real_pair.SIZE)
    eyes = FaceDetector(None).find_faces(visible)[0].eyes

    def locate_eye(visible, thermal):
        registration = register_pair(visible, thermal, calibration, eyes, SETTINGS)
        return registration.to_thermal(eyes)[0] if registration.refined else np.full(2, np.inf)

    start = locate_eye(visible, thermal)
    print_figure("real pair, offset found", "({:+.1f}, {:+.1f}) px".format(*(start - eyes[:2])))
    errors = [
        np.linalg.norm(locate_eye(visible, real_pair.shift_image(thermal, shift)) - start - shift)
        for shift in np.random.default_rng(seed).uniform(-8, 8, (100, 2))
    ]
    print_figure("real pair, worst error over 100 shifts of up to 8 px", f"{max(errors):.2f} px")
    unsure = [
        np.isinf(locate_eye(other, thermal)[0])
        for other in real_pair.iter_non_mated_faces(REAL_DATA)
    ]
    print_figure(
        "real pair, other people's faces that give unsure", f"{sum(unsure)} of {len(unsure)}"
    )


def report_real_board():
    with (
        tempfile.TemporaryDirectory() as directory,
        StudyContext.create(Path(directory, "s")) as context,
    ):
        candidate = calibrate_from_pairs(context, REAL_DATA / "calibration-board")
    solution = candidate.solution
    verdict = "not accepted" if solution.problems else "accepted"
    print_figure("real board, held-out RMS", f"{solution.rms_px:.2f} px, {verdict}")
    print_figure(
        "real board, pairs used and left out", f"{len(solution.views)}, {candidate.skipped}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=417)
    parser.add_argument("--shots", type=int, default=150)
    options = parser.parse_args()
    report_simulated_eyes(options.seed, options.shots)
    if not REAL_DATA.is_dir():
        print_figure("real images", "skipped: ../shared/data is not here")
        return
    report_real_shifts(options.seed)
    report_real_board()


if __name__ == "__main__":
    main()
