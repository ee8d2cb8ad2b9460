"""Error rates of the liveness and ghost checks."""

import argparse
import tempfile
from pathlib import Path

import cv2
import numpy as np

from benchmarks.harness import REAL_DATA, print_figure
from drivers.simulated import truth
from drivers.simulated.sensors import ZERO_CELSIUS_K
from station import Study
from station.algorithms.detection.thermal import find_thermal_faces
from station.algorithms.imaging.types import Eyes
from station.algorithms.quality.ghost import measure_ghost_contrast
from station.algorithms.quality.liveness import Liveness, assess_liveness
from station.algorithms.quality.settings import QualityLimits

_KELVIN_SCALE = (0.02, ZERO_CELSIUS_K)
_LIVE_FAULTS = ([], [], ["glasses"], ["cold-face"], ["radiator", "mug", "monitor"], ["motion"])
_CONDITIONS = ("FA-LM", "FB-LF")


def iter_pairs(count, seed, fault_lists):
    for index, subject in enumerate(truth.subjects(count, seed=seed)):
        faults = fault_lists[index % len(fault_lists)]
        yield truth.pair(subject, 1 + index % 11, _CONDITIONS[index % 2], faults=faults, seed=seed)


def report_simulated(extractor, count, seed):
    """Count the frames that pass, with the detection and registration of a live answer."""
    for label, fault_lists in (
        ("seated people", _LIVE_FAULTS),
        ("printed photographs", [["photograph"]]),
        ("warm screens", [["warm-screen"]]),
    ):
        results = []
        for pair in iter_pairs(count, seed, fault_lists):
            probe = extractor.extract_probe({"visible": pair.visible, "thermal": pair.thermal}, ())
            if probe.thermal_eyes:
                results.append(
                    [
                        assess_liveness(probe.thermal_counts, probe.thermal_eyes, scale)
                        is Liveness.LIVE
                        for scale in (_KELVIN_SCALE, None)
                    ]
                )
        radiometric_count, raw_count = np.sum(results, axis=0)
        print_figure(
            f"simulated {label}, passed as live",
            f"{radiometric_count} of {len(results)}; with no kelvin scale, {raw_count}",
        )


def report_real_heads():
    heads = [cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in REAL_DATA.glob("puj*/*.tiff")]
    results = [
        assess_liveness(head, faces[0].eyes) is Liveness.LIVE
        for head in heads
        if (faces := find_thermal_faces(head))
    ]
    print_figure("real thermal heads (PUJ), passed as live", f"{sum(results)} of {len(results)}")


def report_ghosts(count, seed):
    for label, fault_lists in (("with a ghost", [["ghost"]]), ("with none", _LIVE_FAULTS)):
        flagged_count = sum(
            measure_ghost_contrast(pair.thermal, Eyes(*pair.thermal_eyes))
            > QualityLimits().max_ghost_contrast
            for pair in iter_pairs(count, seed, fault_lists)
        )
        print_figure(f"simulated frames {label}, flagged", f"{flagged_count} of {count}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=300, help="frames of each kind")
    parser.add_argument("--seed", type=int, default=7311)
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as directory,
        Study.create(Path(directory, "study"), "simulated-small") as study,
    ):
        report_simulated(study.recognition.create_probe_extractor(), options.count, options.seed)
    if REAL_DATA.is_dir():
        report_real_heads()
    report_ghosts(options.count, options.seed)


if __name__ == "__main__":
    main()
