"""Principal component analysis of face vectors."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from station.algorithms.imaging.types import Floats

_EIGENVALUE_TOLERANCE = 1e-6
"""Below this fraction of the largest, a float32 eigenvalue is rounding error."""
_MIN_SCIPY_ORDER = 1000
"""From this matrix order, float32 LAPACK repays SciPy's import. NumPy's releases the GIL."""


@dataclass(frozen=True, eq=False)
class FaceSpace:
    """The mean and the principal components of a set of face vectors.

    Attributes:
        mean: The mean image (D,).
        basis: One unit eigenvector per row (K, D), by descending eigenvalue.
        eigenvalues: Of the scatter matrix (K,), not divided by the number of images.
    """

    mean: Floats
    basis: Floats
    eigenvalues: Floats

    @classmethod
    def fit(cls, vectors: ArrayLike, keep: float = 0.6) -> Self:
        """Train a face space by principal component analysis.

        Args:
            vectors: (N, D), one image per row. It is not modified.
            keep: The fraction of the N − 1 eigenvectors to keep, above 0 and up to 1. Directions
                with no variance, which duplicate images cause, are never kept.

        Returns:
            The face space, in float32.

        Raises:
            ValueError: `vectors` is empty, is not 2-D or is not finite, or `keep` is out of range.
        """
        data = np.asarray(vectors, np.float32)
        if data.ndim != 2 or data.size == 0:
            raise ValueError(
                f"vectors needs one image per row, and at least one; got shape {data.shape}."
            )
        if not 0 < keep <= 1:
            raise ValueError(f"keep must be a fraction above 0 and up to 1, not {keep}.")
        image_count, feature_count = data.shape
        # Subtracting one image first makes identical images exactly zero.
        with np.errstate(invalid="ignore"):
            centred = data - data[0]
            offset = np.full(image_count, 1 / image_count, np.float32) @ centred
        if not np.isfinite(offset).all():
            raise ValueError("vectors contains NaN or infinite values.")
        centred -= offset

        uses_gram_matrix = image_count <= feature_count
        values, axes = _decompose_symmetric(
            centred @ centred.T if uses_gram_matrix else centred.T @ centred
        )
        count = min(
            get_fraction_count(min(image_count - 1, feature_count), keep),
            np.count_nonzero(values > values[0] * _EIGENVALUE_TOLERANCE),
        )
        values, basis = values[:count], np.ascontiguousarray(axes[:count])
        del axes
        if uses_gram_matrix:
            basis /= np.sqrt(values)[:, None]
            basis = basis @ centred
        return cls(data[0] + offset, basis, values)

    def project(self, vectors: ArrayLike) -> Floats:
        """Project images into the face space.

        Args:
            vectors: One image (D,), or one per row (N, D).

        Returns:
            The coordinates (K,) or (N, K) along the K eigenvectors.

        Raises:
            ValueError: D differs from that of the training images.
        """
        data = np.asarray(vectors, np.float32)
        if data.shape[-1:] != self.mean.shape:
            raise ValueError(
                f"This face space takes vectors of length {self.mean.size}; got shape {data.shape}."
            )
        return (data - self.mean) @ self.basis.T

    def trimmed(self, leading: int = 0, trailing: int = 0) -> Self:
        """Drop eigenvectors from both ends, without copying any array.

        Args:
            leading: How many of the largest to drop.
            trailing: How many of the smallest to drop.

        Returns:
            The smaller face space, which is empty if none remains.
        """
        kept = slice(leading, max(len(self.basis) - trailing, 0))
        return type(self)(self.mean, self.basis[kept], self.eigenvalues[kept])


def get_fraction_count(count: int, fraction: float) -> int:
    """Return `fraction` of `count`, rounded down, but at least 1 if `count` is positive."""
    return max(int(count * fraction + 1e-9), min(count, 1))


def _decompose_symmetric(scatter: Floats) -> tuple[Floats, Floats]:
    """Return eigenvalues and row eigenvectors in descending order. Overwrites `scatter`."""
    if len(scatter) < _MIN_SCIPY_ORDER:
        values, vectors = np.linalg.eigh(scatter)
    else:
        from scipy.linalg import eigh

        # The transpose is the same matrix in Fortran's order, which LAPACK takes with no copy.
        values, vectors = eigh(scatter.T, driver="evd", overwrite_a=True, check_finite=False)
    return np.asarray(values[::-1], np.float32), np.asarray(vectors.T[::-1], np.float32)
