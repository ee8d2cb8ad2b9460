"""The quality checks and the thermal detector on real images, cross-validated over subjects."""

import argparse
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

from benchmarks.harness import REAL_DATA, print_figure
from benchmarks.matcher import count_rank1_errors
from station import Study
from station.algorithms.detection.thermal import find_thermal_faces
from station.algorithms.geometry.calibration import Calibration, get_image_size
from station.algorithms.quality.settings import QualityLimits
from tests.support import real_faces
from tests.support.assessment import LIMITS, assess_held_out, get_fault_codes
from tests.support.cross_validation import hold_out_subject
from tests.support.real_faces import read_rows, read_thermal, read_visible

CROP_LIMITS = QualityLimits(ignore=["out_of_frame"])


def format_count(outcomes):
    return f"{sum(map(bool, outcomes))} of {len(outcomes)}"


def count_codes(code_lists):
    return dict(Counter(code for codes in code_lists for code in codes).most_common())


def report_london(size_px):
    subjects = read_rows(REAL_DATA, "london", "subjects.csv")
    ethnicities = {row["subject"]: row["ethnicity"] for row in subjects}
    rng = np.random.default_rng(size_px)
    codes, by_ethnicity = defaultdict(list), defaultdict(list)
    for row in read_rows(REAL_DATA, "london"):
        image = read_visible(row["visible"])
        eye_distance_px = real_faces.measure_eye_distance_px(image)
        variants = {
            "good": image,
            "defocus": real_faces.defocus_image(image, eye_distance_px),
            "motion": real_faces.smear_image(image, eye_distance_px, rng.uniform(0, 180)),
        }
        for name, variant in variants.items():
            resampled = real_faces.resample_image(variant, size_px, rng)
            codes[name].append(
                get_fault_codes(assess_held_out("london", row["subject"], resampled))
            )
        by_ethnicity[ethnicities[row["subject"]]].append(codes["good"][-1])
    label = f"london at {size_px} px"
    print_figure(
        f"{label}: good shots refused",
        f"{format_count(codes['good'])} {count_codes(codes['good'])}",
    )
    print_figure(
        "  by ethnicity", {name: format_count(group) for name, group in by_ethnicity.items()}
    )
    for name in "defocus", "motion":
        print_figure(
            f"{label}: {name} reported as blurred",
            format_count(["blurred" in c for c in codes[name]]),
        )


def report_orl():
    closed, opened, occluded = [], [], []
    for row in read_rows(REAL_DATA, "orl"):
        name = f"{row['visible'].parent.name}/{row['visible'].stem}"
        measures = assess_held_out("orl", row["subject"], read_visible(row["visible"])).measures
        occluded.append(measures.get("occlusion", 0) > LIMITS.max_occlusion)
        if name not in real_faces.ORL_HALF_OPEN_EYES:
            outcomes = closed if name in real_faces.ORL_CLOSED_EYES else opened
            outcomes.append(measures.get("eyes_open", 1) < LIMITS.min_eyes_open)
    print_figure("orl: closed or winking eyes caught", format_count(closed))
    print_figure("orl: open eyes called closed", format_count(opened))
    print_figure("orl: uncovered faces called occluded", format_count(occluded))


def report_pairs(registered):
    outcomes = defaultdict(list)
    for row in read_rows(REAL_DATA, "speakingfaces"):
        if not row["visible"]:
            continue
        images = read_visible(row["visible"]), read_thermal(row["thermal"])
        calibration = Calibration.from_optics(*map(get_image_size, images)) if registered else None
        assessment = assess_held_out(
            "speakingfaces", row["subject"], *images, CROP_LIMITS, calibration=calibration
        )
        codes, tags = get_fault_codes(assessment), row["tags"].split()
        if "turned" in tags:
            outcomes["turned heads reported as head_turned"].append("head_turned" in codes)
        elif "glasses" in tags:
            outcomes["frontal glasses reported"].append("glasses" in codes)
        else:
            outcomes["drawn rectangle reported as occluded"].append("occluded" in codes)
        if "glasses" not in tags:
            outcomes["glasses reported without any"].append("glasses" in codes)
        if registered and "frontal" in tags:
            registration = assessment.registration
            outcomes["frontal pairs registered"].append(registration and registration.refined)
    for name, values in outcomes.items():
        print_figure(
            f"speakingfaces, {'' if registered else 'un'}registered: {name}", format_count(values)
        )


def report_faceless_frames():
    patterns = "thermal-raw/[cr]*", "thermal-raw/floor.png", "calibration-board/*_thermal.png"
    paths = [path for pattern in patterns for path in REAL_DATA.glob(pattern)]
    faces = [find_thermal_faces(read_thermal(path)) for path in paths]
    print_figure("real thermal frames with no face: a face reported", format_count(faces))


def report_thermal_identification():
    """Import the PUJ heads with the held-out detector's eyes, and identify them."""
    rows, lines = read_rows(REAL_DATA, "puj-t360"), ["subject,week,condition,thermal,thermal_eyes"]
    detections = []
    for row in rows:
        with hold_out_subject("puj-t360", row["subject"]):
            detections.append(faces := find_thermal_faces(read_thermal(row["thermal"])))
        eyes = " ".join(f"{value:.2f}" for value in faces[0].eyes) if faces else ""
        lines.append(f"{row['subject']},{row['week']},{row['condition']},{row['thermal']},{eyes}")
    print_figure(
        "puj-t360: exactly one face found", format_count([len(f) == 1 for f in detections])
    )
    with tempfile.TemporaryDirectory() as directory, Study.create(Path(directory, "s")) as study:
        (manifest := Path(directory, "manifest.csv")).write_text("\n".join(lines))
        study.import_shots(manifest, scopes="all")
        subjects = sorted({row["subject"] for row in rows})
        errors, probe_count = count_rank1_errors(study.context, subjects, "thermal", "pca")
    print_figure(
        "puj-t360: rank-1 errors of pca with detected eyes", f"{sum(errors)} of {probe_count}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="*", default=[1350, 900, 450])
    options = parser.parse_args()
    if not REAL_DATA.is_dir():
        print_figure("real images", "skipped: they are not here")
        return
    for size_px in options.sizes:
        report_london(size_px)
    report_orl()
    report_pairs(registered=True)
    report_pairs(registered=False)
    report_faceless_frames()
    report_thermal_identification()


if __name__ == "__main__":
    main()
