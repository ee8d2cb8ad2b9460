"""The rank-1 rate of `csu` on the simulator against paper A, and the simulator's CPU cost."""

import argparse
import itertools
import time
from functools import cache, partial
from pathlib import Path

import numpy as np

from benchmarks.bulk import CONDITIONS, create_process_pool
from benchmarks.harness import print_figure
from drivers.clock import SystemClock
from drivers.interfaces import LAMPS
from drivers.rig import Rig, RigSettings
from drivers.simulated import truth
from station.algorithms.detection.faces import FaceDetector
from station.algorithms.geometry.calibration import Calibration
from station.algorithms.geometry.registration import register_pair
from station.algorithms.geometry.registration_settings import RegistrationSettings
from station.algorithms.imaging.defects import correct_bad_pixels
from station.algorithms.matching.fusion import fuse_distances
from station.algorithms.matching.matchers import create_matcher
from station.algorithms.matching.settings import MatcherOptions
from station.settings import yaml_loader
from station.settings.shipped import find_shipped_file

_MODALITIES = ("visible", "thermal")
_CSU = create_matcher(MatcherOptions(matcher="csu", keep=1.0), "visible")
_get_detector = cache(FaceDetector)


def _extract_features(shot, seed, true_eyes):
    """Return a vector per modality. With no face they are zero, which counts as an error."""
    pair = truth.pair(*shot, seed=seed)
    thermal = correct_bad_pixels(pair.thermal)
    if true_eyes:
        eyes, thermal_eyes = pair.visible_eyes, pair.thermal_eyes
    elif faces := _get_detector().find_faces(pair.visible):
        eyes = faces[0].eyes
        rig = Calibration.from_optics(
            pair.visible_size, pair.thermal_size, **truth.OPTICS.model_dump()
        )
        registration = register_pair(pair.visible, thermal, rig, eyes, RegistrationSettings())
        thermal_eyes = registration.to_thermal(eyes).ravel()
    else:
        return np.zeros((2, _CSU.feature_count), np.float32)
    return np.stack(
        [_CSU.extract_features(pair.visible, eyes), _CSU.extract_features(thermal, thermal_eyes)]
    )


def measure_recognition(subjects, weeks, training, seed, every_condition, true_eyes):
    ids = truth.subjects(subjects + training, seed=seed)
    ids, training_ids = ids[:subjects], ids[subjects:]
    first = [(1, condition) for condition in CONDITIONS]
    later = [
        (week, condition)
        for week in range(2, weeks + 1)
        for condition in (CONDITIONS if every_condition else [CONDITIONS[week % 4]])
    ]
    shots = [(subject, *week_condition) for subject in ids for week_condition in first + later]
    shots += [(subject, 1, CONDITIONS[index % 4]) for index, subject in enumerate(training_ids)]
    with create_process_pool() as pool:
        extract = partial(_extract_features, seed=seed, true_eyes=true_eyes)
        vectors = np.array(list(pool.map(extract, shots, chunksize=len(first + later))))
    found = vectors.any(axis=(1, 2))
    print_figure("faces found", f"{found.sum()} of {len(found)}")

    tested = len(shots) - training
    models = [_CSU.fit(vectors[tested:, index][found[tested:]]) for index in range(2)]
    templates = [
        model.compute_templates(vectors[:tested, index]).reshape(subjects, len(first + later), -1)
        for index, model in enumerate(models)
    ]
    usable = found[:tested].reshape(subjects, -1)

    def compute_rank1(gallery, probe):
        distances = [
            model.compute_distances(subject_templates[:, probe], subject_templates[:, gallery])
            for model, subject_templates in zip(models, templates, strict=True)
        ]
        best_indices = np.argmin([*distances, fuse_distances(distances, "score_sum")], axis=2)
        return ((best_indices == np.arange(subjects)) & usable[:, probe] & usable[:, gallery]).mean(
            axis=1
        )

    same = np.array([compute_rank1(*each) for each in itertools.permutations(range(4), 2)])
    lapse = np.array(
        [
            np.mean(
                [
                    compute_rank1(gallery, 4 + offset)
                    for offset, (_, condition) in enumerate(later)
                    if condition == probe
                ],
                0,
            )
            for gallery in range(4)
            for probe in {condition for _, condition in later}
        ]
    )
    for name, table, paper in (
        ("same session", same, ("0.89–1.00", "0.94–1.00", "not given")),
        ("time lapse", lapse, ("0.71–0.93", "0.73–0.84", "0.87–0.97")),
    ):
        for modality, rates, paper_range in zip(
            (*_MODALITIES, "fused"), table.T, paper, strict=True
        ):
            print_figure(
                f"simulated rank-1, {name}, {modality} ({len(rates)} pairs)",
                f"{rates.mean():.3f} ({rates.min():.2f}–{rates.max():.2f}); paper A {paper_range}",
            )


def measure_streaming(seconds=3.0):
    settings = yaml_loader.load_model(find_shipped_file("rigs", "simulated"), RigSettings)
    with Rig(settings, SystemClock(), Path()) as rig:
        rig.lights.set_levels(dict.fromkeys(LAMPS, 1.0))
        rig.subject_actor.seat("S0001", 1)
        time.sleep(1)
        start_s = time.process_time()
        time.sleep(seconds)
        core_fraction = (time.process_time() - start_s) / seconds
        dropped = rig.thermal.statistics.dropped_count + rig.visible.statistics.dropped_count
    print_figure(
        "streaming 60 Hz thermal and 30 Hz 1600×1200",
        f"{core_fraction:.1%} of a core, {dropped} dropped",
    )


def measure_rendering(visits=8):
    for size in (truth.SMALL, truth.FULL):
        start_s = time.process_time()
        for subject, condition in itertools.product(truth.subjects(visits), CONDITIONS):
            pair = truth.pair(subject, 1, condition, size=size)
            _ = pair.visible, pair.thermal
        each_ms = 1000 * (time.process_time() - start_s) / (visits * len(CONDITIONS))
        print_figure(f"drawing a new pair at {size[0]}×{size[1]}", f"{each_ms:.0f} ms of CPU")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--subjects", type=int, default=64)
    parser.add_argument("--weeks", type=int, default=10)
    parser.add_argument("--training", type=int, default=240)
    parser.add_argument("--seed", type=int, default=2005)
    parser.add_argument(
        "--every-condition", action="store_true", help="four probes a week, and not one in turn"
    )
    parser.add_argument("--true-eyes", action="store_true", help="do not use the eye finder")
    measure_recognition(**vars(parser.parse_args()))
    measure_rendering()
    measure_streaming()


if __name__ == "__main__":
    main()
