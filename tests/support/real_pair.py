"""The one real visible and thermal pair, at the size of the papers' thermal camera."""

import cv2
import numpy as np

from sessions.formats.decoding import decode_file
from sessions.formats.images import decode_image
from station.algorithms.imaging.normalise import compute_similarity_transform

SIZE = (320, 240)
EYES = (137.9, 98.6, 184.8, 96.6)
"""In the visible image. Model-labelled."""


def load_real_pair(data):
    directory = data / "real-pair"
    images = (
        decode_image(directory / "visible.png"),
        decode_file("thermal", directory / "thermal-false-colour.png"),
    )
    return [cv2.resize(image, SIZE, interpolation=cv2.INTER_AREA) for image in images]


def shift_image(image, shift_px):
    matrix = np.column_stack([np.eye(2), shift_px])
    return cv2.warpAffine(image, matrix, image.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)


def iter_non_mated_faces(data):
    """Yield other subjects' portraits, aligned to the pair's eye positions."""
    directory = data / "csu-scraps"
    for row in (directory / "eyes.txt").read_text().splitlines():
        name, *eyes = row.split()
        image = decode_image(next((directory / "images").glob(f"{name}.*")))
        matrix = compute_similarity_transform([float(value) for value in eyes], EYES)
        yield cv2.warpAffine(image, matrix, SIZE, borderMode=cv2.BORDER_REPLICATE)
