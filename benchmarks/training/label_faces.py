"""Label the real faces with MediaPipe's face mesh, as input for `benchmarks.training.train`.

Run it in an environment that has `mediapipe==0.10.21`. It imports nothing from the station.
"""

import argparse
import csv
from pathlib import Path

import cv2
import numpy as np
from mediapipe.python.solutions.face_mesh import FaceMesh

DATASETS = {
    "london": "visible",
    "orl": "visible",
    "csu-scraps": "visible",
    "speakingfaces": "visible",
    "puj-t360": "thermal",
}
"""The manifest column that is labelled. The SpeakingFaces pairs are aligned."""
INPUT_SIZE_PX = 480


def iter_variants(image, modality):
    """Yield RGB versions of `image` for the mesh, which was trained on visible faces."""
    if modality == "visible":
        yield cv2.cvtColor(image, cv2.COLOR_BGR2RGB)
        return
    levels = image[..., 0].astype(np.float32)
    low, high = np.percentile(levels[levels > 40], (1, 99.5))
    stretched = np.clip((levels - low) / (high - low), 0, 1)
    for variant in 0.25 + 0.7 * stretched, 0.95 - 0.7 * stretched:
        yield (255 * (variant * (levels > 40))[..., None] * (1, 0.8, 0.7)).astype(np.uint8)


def find_landmarks(mesh, image):
    """Return the 478 landmarks (x, y, z) in pixels of `image`, or None if no face is found."""
    margin_px = max(image.shape) // 4
    padded = cv2.copyMakeBorder(image, *[margin_px] * 4, cv2.BORDER_REPLICATE)
    scale = max(INPUT_SIZE_PX / max(padded.shape), 1)
    faces = mesh.process(cv2.resize(padded, None, fx=scale, fy=scale)).multi_face_landmarks
    if not faces:
        return None
    height, width = padded.shape[:2]
    points = np.array([(point.x, point.y, point.z) for point in faces[0].landmark])
    return points * (width, height, width) - (margin_px + 0.5, margin_px + 0.5, 0)


def main():
    """Write the landmarks of every image to one .npz file, keyed by path in the data directory."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("output_file", type=Path)
    options = parser.parse_args()
    mesh = FaceMesh(static_image_mode=True, refine_landmarks=True, min_detection_confidence=0.2)
    labels = {}
    for dataset, modality in DATASETS.items():
        with (options.data_directory / dataset / "manifest.csv").open(encoding="utf-8") as file:
            names = [f"{dataset}/{row[modality]}" for row in csv.DictReader(file) if row[modality]]
        for name in names:
            variants = iter_variants(cv2.imread(str(options.data_directory / name)), modality)
            results = [find_landmarks(mesh, variant) for variant in variants]
            if found := [points for points in results if points is not None]:
                labels[name] = np.mean(found, axis=0).astype(np.float32)
        print(f"{dataset}: {sum(name in labels for name in names)} of {len(names)} labelled")
    np.savez(options.output_file, **labels)


if __name__ == "__main__":
    main()
