"""Aligned face crops of any size, in grayscale or colour."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from station.algorithms.imaging.normalise import EYES, HEIGHT, WIDTH, crop_face, equalise_histogram
from station.algorithms.imaging.types import Floats
from station.errors import StationError

MIN_SIDE_PX, MAX_SIDE_PX = 8, 2048


@dataclass(frozen=True)
class FaceCrop:
    """The geometry and photometry of an unmasked crop."""

    size: tuple[int, int]
    """Width and height in pixels."""
    eye_positions: tuple[float, ...]
    """x1, y1, x2, y2 in the crop, the image-left eye first."""
    colour: bool = False
    equalise: bool = False

    @classmethod
    def from_options(
        cls,
        size: int | Sequence[int] | None = None,
        eye_positions: Sequence[float] | Sequence[Sequence[float]] | None = None,
        colour: bool | None = None,
        equalise: bool | None = None,
    ) -> Self | None:
        """Validate a caller's options. Return None if they ask for the papers' normalised face.

        The default `eye_positions` centre the papers' face in the crop, as large as it fits.

        Raises:
            StationError: `size` or `eye_positions` is malformed or out of range.
        """
        if size is None and eye_positions is None and not colour and equalise in (None, True):
            return None
        sides = _parse_numbers((WIDTH, HEIGHT) if size is None else size)
        if (
            sides.size not in (1, 2)
            or not np.isin(sides, range(MIN_SIDE_PX, MAX_SIDE_PX + 1)).all()
        ):
            raise StationError(
                f"The crop size {size!r} is invalid. Give one side or (width, height), in whole "
                f"pixels from {MIN_SIDE_PX} to {MAX_SIDE_PX}."
            )
        sides = np.broadcast_to(sides, 2)
        if eye_positions is None:
            scale = (sides / (WIDTH, HEIGHT)).min()
            eyes = np.tile(sides / 2, 2) + scale * (np.array(EYES) - (WIDTH / 2, HEIGHT / 2) * 2)
        else:
            eyes = _parse_numbers(eye_positions)
        is_inside = eyes.size == 4 and ((eyes >= 0) & (eyes < np.tile(sides, 2))).all()
        if not is_inside or eyes[2] - eyes[0] < 2:
            raise StationError(
                f"eye_positions={eye_positions!r} is invalid. Give x1, y1, x2, y2 in pixels inside "
                f"the {sides[0]:g}×{sides[1]:g} crop, the image-left eye first."
            )
        width, height = map(int, sides)
        return cls((width, height), tuple(eyes.tolist()), bool(colour), bool(equalise))

    @property
    def shape(self) -> tuple[int, ...]:
        """The array shape: (H, W), or (H, W, 3) in RGB order."""
        return self.size[::-1] + (3,) * self.colour

    def extract_face(self, image: NDArray[Any], eyes: Sequence[float] | None) -> Floats:
        """Return the crop in the units of `image`, or on a scale of 0 to 255 if it is equalised.

        If `eyes` is None, `image` is a face crop already and is only resized.
        """
        planes = np.moveaxis(image, -1, 0) if self.colour and image.ndim == 3 else [image]
        face = np.dstack(
            [crop_face(plane, eyes, self.size, self.eye_positions, smooth=True) for plane in planes]
        )
        if self.equalise:
            face = 255 * equalise_histogram(face.ravel()).reshape(face.shape)
        return np.repeat(face, 3 // len(planes), axis=2) if self.colour else face[..., 0]


def _parse_numbers(values: object) -> NDArray[np.float64]:
    """Return `values` as a flat array, which is empty if they are not numbers."""
    try:
        return np.array(values, np.float64).ravel()
    except (TypeError, ValueError):
        return np.empty(0)
