"""The real faces that the quality checks are measured on, and synthetic blurs for them."""

import csv

import cv2
import numpy as np

from tests.support.assessment import DETECTOR

ORL_CLOSED_EYES = frozenset(
    ["s8/7", "s11/4", "s11/9", "s22/6", "s24/8", "s26/6", "s27/6", "s27/9", "s36/5"]
)
"""Model-labelled: MediaPipe's eyelid ratio is at most 0.14 in one eye or both."""
ORL_HALF_OPEN_EYES = frozenset(
    ["s3/3", "s3/4", "s3/5", "s3/6", "s4/9", "s7/2", "s8/3", "s27/5", "s32/6", "s37/10"]
)
"""Ratios between 0.14 and 0.195, which count as neither open nor closed."""


def read_rows(data_directory, dataset, table="manifest.csv"):
    """Return the rows of a dataset's table, with its images as paths."""
    with (data_directory / dataset / table).open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    for row in rows:
        for modality in {"visible", "thermal"} & row.keys():
            row[modality] = row[modality] and data_directory / dataset / row[modality]
    return rows


def read_visible(path):
    return cv2.cvtColor(cv2.imread(str(path)), cv2.COLOR_BGR2RGB)


def read_thermal(path):
    return cv2.imread(str(path), cv2.IMREAD_ANYDEPTH)


def measure_eye_distance_px(image):
    return DETECTOR.find_faces(image)[0].eyes.distance


def defocus_image(image, eye_distance_px):
    """Apply a Gaussian blur of 1.5% of the eye distance."""
    return cv2.GaussianBlur(image, (0, 0), 0.015 * eye_distance_px)


def smear_image(image, eye_distance_px, angle_deg):
    """Apply a linear motion blur of 7% of the eye distance."""
    length_px = 0.07 * eye_distance_px
    radius = int(length_px / 2) + 2
    kernel = np.zeros((2 * radius + 1, 2 * radius + 1), np.float32)
    kernel[radius] = np.clip((length_px + 1) / 2 - np.abs(np.arange(-radius, radius + 1)), 0, 1)
    rotation = cv2.getRotationMatrix2D((radius, radius), angle_deg, 1)
    kernel = cv2.warpAffine(kernel, rotation, kernel.shape)
    return cv2.filter2D(image, -1, kernel / kernel.sum())


def resample_image(image, size_px, rng):
    """Return a square `image` as a camera of `size_px` with a noise of two levels would give it."""
    interpolation = cv2.INTER_AREA if size_px < len(image) else cv2.INTER_CUBIC
    resized = cv2.resize(image, (size_px, size_px), interpolation=interpolation)
    noise = 2 * rng.standard_normal((size_px, size_px, 1), np.float32)
    return np.clip(resized + noise + 0.5, 0, 255).astype(np.uint8)
