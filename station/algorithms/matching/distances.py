"""The four distances of CSU's evaluation system, between every probe and every gallery image."""

import numpy as np

from station.algorithms.imaging.types import Floats
from station.algorithms.matching.arrays import normalise_rows
from station.algorithms.matching.settings import Distance


def is_whitened(distance: Distance) -> bool:
    return distance in ("mahalanobis", "mahcosine")


def scale_coordinates(coordinates: Floats, eigenvalues: Floats, distance: Distance) -> Floats:
    """Convert face-space coordinates to templates, scaled once for `compute_pairwise`."""
    if not is_whitened(distance):
        return coordinates
    scaled = np.asarray(coordinates / np.sqrt(eigenvalues), np.float32)
    return normalise_rows(scaled) if distance == "mahcosine" else scaled


def compute_pairwise(probes: Floats, gallery: Floats, distance: Distance) -> Floats:
    """Return the (probes, gallery) distances between templates."""
    if distance == "mahcosine":
        return -(probes @ gallery.T)
    if distance == "cityblock":
        from scipy.spatial.distance import cdist

        return cdist(probes, gallery, "cityblock").astype(np.float32)
    # In float32, this expansion would leave a rounding error between duplicates.
    first, second = probes.astype(np.float64), gallery.astype(np.float64)
    squares = first @ second.T
    squares *= -2
    squares += np.einsum("ij,ij->i", first, first)[:, None]
    squares += np.einsum("ij,ij->i", second, second)
    return np.asarray(np.sqrt(np.maximum(squares, 0, out=squares), out=squares), np.float32)
