"""OpenCV's face cascade, thread-safe and independent of skin tone.

A cascade skips any window whose standard deviation is under 10 grey levels, which is most of a dark
face, and it expects the eyes and mouth to be darker than the skin. Its input is therefore always
contrast-normalised.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from station.algorithms.imaging.patches import downscale_image, stretch_contrast, to_log_luminance
from station.algorithms.imaging.types import Eyes, Floats, Image, Matrix

# Eye offsets from the centre of the face cascade's window, as fractions of its size.
_EYES_IN_BOX = np.array([[-0.18, -0.12], [0.18, -0.12]])

_CASCADE_FILE = Path(cv2.__file__).parent / "data" / "haarcascade_frontalface_alt2.xml"

_thread_state = threading.local()


@dataclass(frozen=True)
class FaceDetection:
    """A cluster of windows that the face cascade accepted."""

    eyes: Eyes
    """The eye positions of an average face in that window."""
    vote_count: int


def _run_cascade(pixels: Image) -> Matrix:
    """Return each window that the cascade accepts, as a row of centre x, centre y and size."""
    if not hasattr(_thread_state, "cascade"):
        # OpenCV cannot open a non-ASCII path on Windows, so Python reads the file.
        text = _CASCADE_FILE.read_text("utf-8")
        storage = cv2.FileStorage(text, cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
        _thread_state.cascade = cv2.CascadeClassifier()
        _thread_state.cascade.read(storage.getFirstTopLevelNode())
    detections = _thread_state.cascade.detectMultiScale(pixels, 1.15, 0)
    boxes = np.array(sorted(map(tuple, detections)), np.float64).reshape(-1, 4)
    return np.column_stack([boxes[:, :2] + (boxes[:, 2:] - 1) / 2, boxes[:, 2]])


def suppress_highlights(levels: Floats) -> Floats:
    """Return log luminance with small highlights, such as the sclera, inverted."""
    shading = to_log_luminance(levels)
    highlights = cv2.morphologyEx(shading, cv2.MORPH_TOPHAT, np.ones((3, 3), np.uint8))
    return np.asarray(shading - 1.6 * highlights, np.float32)


def enhance_local_contrast(levels: Floats) -> Floats:
    """Amplify weak features relative to strong outlines, for a dark face in light clothing."""
    shading = suppress_highlights(levels)
    coarse = stretch_contrast(shading)
    detail = coarse.astype(np.float32) - cv2.medianBlur(coarse, 15)
    return np.asarray(np.tanh(detail / 25) + 0.8 * shading, np.float32)


def detect_faces(
    image: Image,
    scale: float,
    preprocess: Callable[[Floats], Floats] = suppress_highlights,
    roll_deg: float = 0.0,
) -> list[FaceDetection]:
    """Detect faces with a roll near `roll_deg` in `image` scaled by `scale`, most votes first."""
    small, pixel_size = downscale_image(image, scale)
    # The cascade's window extends past a tightly cropped face.
    margin = min(10, min(small.shape) // 4)
    height, width = small.shape
    rotation = cv2.getRotationMatrix2D((width / 2, height / 2), roll_deg, 1.0)
    rotation[:, 2] += margin
    size = width + 2 * margin, height + 2 * margin
    cascade_input = cv2.warpAffine(
        stretch_contrast(preprocess(small)), rotation, size, borderMode=cv2.BORDER_REPLICATE
    )
    inverse = cv2.invertAffineTransform(rotation)

    detections = []
    for (x, y, side), vote_count in _cluster_windows(_run_cascade(cascade_input)):
        points = (_EYES_IN_BOX * side + (x, y)) @ inverse[:, :2].T + inverse[:, 2]
        detections.append(
            FaceDetection(Eyes.from_points((points + 0.5) * pixel_size - 0.5), vote_count)
        )
    return detections


def _cluster_windows(windows: Matrix) -> list[tuple[Matrix, int]]:
    """Return the mean and size of each cluster of similar windows outside any larger one."""
    clusters = []
    while len(windows):
        sides = windows[:, 2]
        distances = np.linalg.norm(windows[:, None, :2] - windows[None, :, :2], axis=2)
        is_similar = (distances < 0.2 * sides) & (np.abs(np.log(sides[:, None] / sides)) < 0.35)
        members = is_similar[is_similar.sum(axis=1).argmax()]
        mean = windows[members].mean(axis=0)
        clusters.append((mean, int(members.sum())))
        inside = np.linalg.norm(windows[:, :2] - mean[:2], axis=1) < 0.5 * mean[2]
        windows = windows[~(members | inside)]
    return clusters
