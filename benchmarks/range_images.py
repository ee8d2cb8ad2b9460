"""Repeatability of simulated range images under head rotation, and the time for one."""

import argparse
import itertools

import numpy as np

from benchmarks.harness import measure_best_time, print_figure
from drivers.simulated import truth
from station.algorithms.imaging.normalise import get_face_mask
from station.algorithms.imaging.range_image import RangeScan, render_range_image

TURNS_DEG = list(itertools.product((-15, 15), repeat=3))


def render_scan_image(scan, with_pitch=True):
    # Clicked landmarks are whole pixels.
    landmarks = np.round(scan.landmarks)
    pitch = scan.mm_per_pixel if with_pitch else None
    return render_range_image(
        RangeScan.from_depth(scan.counts, scan.mm_per_count, landmarks, pitch), landmarks
    )


def compute_rms_mm(one, other):
    return np.sqrt(np.mean((one - other)[get_face_mask()] ** 2))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=417)
    parser.add_argument("--subjects", type=int, default=30)
    options = parser.parse_args()
    errors, frontals = {True: [], False: []}, []
    for subject in truth.subjects(options.subjects, seed=options.seed):
        pair = truth.pair(subject, seed=options.seed)
        frontal, *turned = map(pair.scan, [(0, 0, 0), *TURNS_DEG])
        frontals.append(render_scan_image(frontal))
        for with_pitch, results in errors.items():
            reference = render_scan_image(frontal, with_pitch)
            results.extend(
                compute_rms_mm(render_scan_image(scan, with_pitch), reference) for scan in turned
            )
    for name, values in zip(("known", "guessed"), errors.values(), strict=True):
        within = sum(value <= 1 for value in values)
        print_figure(
            f"turned 15° about all axes, pixel width {name}",
            f"median {np.median(values):.2f}, worst {max(values):.2f} mm RMS; "
            f"{within} of {len(values)} within 1 mm",
        )
    apart = [compute_rms_mm(*two) for two in itertools.combinations(frontals, 2)]
    print_figure("different people", f"median {np.median(apart):.2f} mm RMS")
    print_figure(
        "one 640×480 scan", f"{1000 * measure_best_time(lambda: render_scan_image(frontal)):.1f} ms"
    )


if __name__ == "__main__":
    main()
