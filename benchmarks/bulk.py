"""Write a large simulated study directly, with no runner, for other benchmarks to work on.

python -m benchmarks.bulk STUDY --subjects 488 --shots 10916 [--range] [--tiny]
"""

import argparse
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from benchmarks.harness import print_figure
from drivers.simulated import truth
from drivers.simulated.person import create_rng
from sessions.formats.png import encode_png
from sessions.model import Consent, NewImage, NewShot, Scope, Subject
from station.context import StudyContext

CONDITIONS = ("FA-LM", "FB-LM", "FB-LF", "FA-LF")
TINY_SIZE = (64, 80)
_FIRST_DAY = datetime(2026, 1, 13, 12, tzinfo=UTC)
_SUBJECTS_PER_BATCH = 32


def write_study(
    path, subjects=488, shots=10_916, *, seed=0, range_scans=False, tiny=False, progress=None
):
    """Create a study on the small rig, of accepted shots with their true eyes, from week 1 on.

    `tiny` writes 64×80 crops, and renders each subject once, not each week. It is for timing
    at ten times the papers' scale: accuracy on such a study means nothing.
    """
    ids = truth.subjects(subjects, seed=seed)
    counts = _distribute_shots(subjects, shots)
    render = partial(_render_subject, seed=seed, range_scans=range_scans, tiny=tiny)
    consent = Consent(frozenset(Scope))
    written_count = 0
    with (
        StudyContext.create(path, rig="simulated-small") as study,
        create_process_pool() as pool,
    ):
        rig_file = study.path / "rig.yaml"
        rig_file.write_text(rig_file.read_text().replace("seed: 0", f"seed: {seed}"))
        for start in range(0, subjects, _SUBJECTS_PER_BATCH):
            batch_slice = slice(start, start + _SUBJECTS_PER_BATCH)
            rendered = pool.map(render, ids[batch_slice], counts[batch_slice])
            with study.record.shots.open_import_batch(operator="benchmark") as batch:
                for subject, subject_shots in zip(ids[batch_slice], rendered, strict=True):
                    batch.add_subject(Subject(subject, f"Volunteer {subject[1:]}", consent))
                    for shot in subject_shots:
                        batch.add_shot(shot)
                    written_count += len(subject_shots)
                    if progress:
                        progress(written_count, shots)
    return Path(path)


def create_process_pool():
    """Return two worker processes: rendering a face is many small steps that hold the GIL."""
    context = multiprocessing.get_context("spawn")
    return ProcessPoolExecutor(2, context, initializer=cv2.setNumThreads, initargs=(1,))


def _distribute_shots(subjects, shots):
    """Return each subject's shot count: complete visits evenly, and the remainder to the last."""
    visits, remainder = divmod(shots, len(CONDITIONS))
    visits_per_subject, extra = divmod(visits, subjects)
    counts = [len(CONDITIONS) * (visits_per_subject + (index < extra)) for index in range(subjects)]
    counts[-1] += remainder
    return counts


def _render_subject(subject, count, *, seed, range_scans, tiny):
    shots = []
    crops = _create_crops(truth.pair(subject, seed=seed)) if tiny else None
    for index in range(count):
        week, condition = 1 + index // len(CONDITIONS), CONDITIONS[index % len(CONDITIONS)]
        pair = truth.pair(subject, week, condition, seed=seed)
        if crops:
            rng = create_rng(seed, subject, index)
            images = {
                name: _create_image(*_add_variation(*crop, rng)) for name, crop in crops.items()
            }
        else:
            images = {
                "visible": _create_image(pair.visible, pair.visible_eyes),
                "thermal": _create_image(pair.thermal, pair.thermal_eyes),
            }
        if range_scans:
            scan = pair.scan()
            scale = {"mm_per_count": scan.mm_per_count, "mm_per_pixel": scan.mm_per_pixel}
            images["range"] = _create_image(scan.counts, None, landmarks=scan.landmarks, **scale)
        taken_at = _FIRST_DAY + timedelta(weeks=week - 1, seconds=10 * index)
        shots.append(NewShot(subject, week, condition, images, taken_at, simulated=True))
    return shots


def _create_image(pixels, eyes, **fields):
    return NewImage(encode_png(pixels), ".png", pixels.shape[1::-1], eyes=eyes, **fields)


def _create_crops(pair):
    crops = {}
    for name, pixels, eyes in (
        ("visible", pair.visible, pair.visible_eyes),
        ("thermal", cv2.medianBlur(pair.thermal, 3), pair.thermal_eyes),
    ):
        points = np.reshape(eyes, (2, 2))
        scale = 24 / np.linalg.norm(points[1] - points[0])
        shift = (32, 30) - scale * points.mean(axis=0)
        smooth = cv2.GaussianBlur(pixels, None, 0.4 / scale)
        crop = cv2.warpAffine(smooth, np.c_[scale * np.eye(2), shift], TINY_SIZE)
        crops[name] = crop, tuple((scale * points + shift).ravel().tolist())
    return crops


def _add_variation(pixels, eyes, rng):
    """Add low-frequency noise, so that every file is different."""
    noise = rng.standard_normal((8, 6, *pixels.shape[2:]), np.float32) * (
        0.02 * int(np.ptp(pixels))
    )
    varied = pixels + cv2.resize(noise, TINY_SIZE)
    return varied.clip(0, np.iinfo(pixels.dtype).max).astype(pixels.dtype), eyes


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("study", type=Path)
    parser.add_argument("--subjects", type=int, default=488)
    parser.add_argument("--shots", type=int, default=10_916)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--range", action="store_true", help="add a range scan to each shot")
    parser.add_argument("--tiny", action="store_true", help="64×80 images, for timing only")
    options = parser.parse_args()
    start = time.perf_counter()
    write_study(
        options.study,
        options.subjects,
        options.shots,
        seed=options.seed,
        range_scans=options.range,
        tiny=options.tiny,
    )
    print_figure(f"wrote {options.shots} simulated shots", f"{time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    main()
