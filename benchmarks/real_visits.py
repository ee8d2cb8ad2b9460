"""Visits of real subjects through a replayed capture and a streaming camera, cross-validated."""

import argparse
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import cv2
import numpy as np

from benchmarks.harness import REAL_DATA, print_figure
from benchmarks.real_faces import count_codes, format_count
from station import Study, VirtualClock
from tests.support import real_faces
from tests.support.cross_validation import hold_out_subject

CONDITIONS = "FA-LA", "FB-LA"
# The image that the camera shows for each condition, and the conditions that are then wrong.
SCENARIOS = {
    "good": (("FA", "FB"), set()),
    "swapped": (("FB", "FA"), set(CONDITIONS)),
    "no smile": (("FA", "FA"), {"FB-LA"}),
    "two smiles": (("FB", "FB"), {"FA-LA"}),
    "blurred": (("FA defocus", "FB motion"), set(CONDITIONS)),
}
FRAME_RATE_HZ = 30


def render_shot(subject, image_name, size_px, rng):
    """Return one of the subject's images as a BGR frame, with new noise and a new position."""
    expression, _, blur = image_name.partition(" ")
    image = cv2.imread(str(REAL_DATA / "london" / "images" / f"{subject}_{expression}.jpg"))
    if blur == "defocus":
        image = real_faces.defocus_image(image, real_faces.measure_eye_distance_px(image))
    elif blur == "motion":
        image = real_faces.smear_image(
            image, real_faces.measure_eye_distance_px(image), rng.uniform(0, 180)
        )
    return real_faces.resample_image(np.roll(image, rng.integers(-9, 10), axis=1), size_px, rng)


@contextmanager
def open_manifest_source(directory, frames):
    """Write `frames` as files. Yield the camera's settings, and a function that selects one."""
    lines = ["subject,week,condition,visible"]
    for (subject, condition), frame in frames.items():
        cv2.imwrite(str(directory / f"{subject}-{condition}.jpg"), frame)
        lines.append(f"{subject},1,{condition},{subject}-{condition}.jpg")
    (directory / "manifest.csv").write_text("\n".join(lines))
    yield "{driver: replay, manifest: manifest.csv}", lambda key: None


class FakeVideoCapture:
    """Stands in for `cv2.VideoCapture`: it streams the selected frame, drifting by a pixel."""

    def __init__(self, frames):
        self._frames, self._frame_count = frames, 0
        self.select_frame(next(iter(frames)))

    def select_frame(self, key):
        self._frame = self._frames[key]

    def get(self, property_id):
        return FRAME_RATE_HZ if property_id == cv2.CAP_PROP_FPS else len(self._frame)

    def open(self, path):
        return True

    def read(self):
        self._frame_count += 1
        return True, np.roll(self._frame, self._frame_count % 2, axis=1)

    def release(self):
        pass


@contextmanager
def open_stream_source(directory, frames):
    """As `open_manifest_source`, for a camera that streams through the ring buffer."""
    (directory / "video.avi").touch()
    capture = FakeVideoCapture(frames)
    with mock.patch.object(cv2, "VideoCapture", lambda: capture):
        yield "{driver: replay, video: video.avi}", capture.select_frame


def capture_visits(directory, subjects, camera, select_frame):
    """Capture each subject's visit, and return the codes that refuse each of its shots."""
    (directory / "rig.yaml").write_text(f"visible: {camera}\nlights: {{driver: replay}}\n")
    refusals = []
    with Study.create(directory / "study", directory / "rig.yaml", "ambient") as study:
        for subject in subjects:
            study.add_subject(subject, scopes="all")
        with study.sitting(week=1, clock=VirtualClock()) as run:
            for subject in subjects:
                with hold_out_subject("london", subject), run.visit(subject) as visit:
                    for condition in CONDITIONS:
                        select_frame((subject, condition))
                        if visit.step.condition != condition:
                            visit.skip()
                        visit.trigger()
                shots = study.record.shots.list_shots(subject=subject, status=None)
                refusals.append(
                    {
                        shot.condition: [each.code for each in shot.analysis.faults if each.refuses]
                        for shot in shots
                    }
                )
    return refusals


def report_scenario(source_name, open_source, size_px, scenario):
    subjects = [row["subject"] for row in real_faces.read_rows(REAL_DATA, "london", "subjects.csv")]
    image_names, wrong_conditions = SCENARIOS[scenario]
    rng = np.random.default_rng(size_px)
    frames = {
        (subject, condition): render_shot(subject, image_name, size_px, rng)
        for subject in subjects
        for condition, image_name in zip(CONDITIONS, image_names, strict=True)
    }
    with tempfile.TemporaryDirectory() as name, open_source(Path(name), frames) as source:
        visits = capture_visits(Path(name), subjects, *source)
    label = f"{source_name} at {size_px} px, {scenario}"
    code_lists = [codes for visit in visits for codes in visit.values()]
    if scenario in ("good", "blurred"):
        print_figure(
            f"{label}: shots refused", f"{format_count(code_lists)} {count_codes(code_lists)}"
        )
        return
    named = [
        {key for key, codes in visit.items() if "wrong_expression" in codes} for visit in visits
    ]
    print_figure(
        f"{label}: caught; wrong shot named; only it",
        f"{format_count(named)}; {format_count([each & wrong_conditions for each in named])}; "
        f"{format_count([each and each <= wrong_conditions for each in named])}",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replay-sizes", type=int, nargs="*", default=[900])
    parser.add_argument("--stream-sizes", type=int, nargs="*", default=[640])
    parser.add_argument("--scenarios", nargs="*", default=list(SCENARIOS), choices=SCENARIOS)
    options = parser.parse_args()
    if not REAL_DATA.is_dir():
        print_figure("real images", "skipped: they are not here")
        return
    for source_name, open_source, sizes in (
        ("replay", open_manifest_source, options.replay_sizes),
        ("stream", open_stream_source, options.stream_sizes),
    ):
        for size_px in sizes:
            for scenario in options.scenarios:
                report_scenario(source_name, open_source, size_px, scenario)


if __name__ == "__main__":
    main()
