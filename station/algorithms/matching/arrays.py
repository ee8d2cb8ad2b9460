"""Array operations that the matchers share."""

import numpy as np

from station.algorithms.imaging.types import Floats as Floats


def normalise_rows(vectors: Floats) -> Floats:
    """Scale each row to unit length. A zero row stays zero, equidistant from all others."""
    lengths = np.sqrt(np.vecdot(vectors, vectors))[..., None]
    return np.asarray(vectors / np.maximum(lengths, 1e-20), np.float32)
