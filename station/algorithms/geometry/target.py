"""The station's own calibration target: a grid of ArUco markers that fits A4 and Letter paper."""

import cv2
import numpy as np
from numpy.typing import NDArray

DICTIONARY = cv2.aruco.DICT_4X4_50
COLUMNS, ROWS = 4, 3
CELL_MM = 9.0
"""Over four pixels of a 320x240 thermal camera with a 24 degree lens, at 1.5 m."""
MARKER_CELLS = 6
MARKER_MM = MARKER_CELLS * CELL_MM
_PITCH_CELLS = MARKER_CELLS + 1
SIZE_M = (
    (COLUMNS * _PITCH_CELLS + 1) * CELL_MM / 1000,
    (ROWS * _PITCH_CELLS + 1) * CELL_MM / 1000,
)
"""The width and height of the pattern, with its white border."""


def render_pattern(pixels_per_cell: int = 24) -> NDArray[np.uint8]:
    """Return the target as an image: 0 is ink, which a lamp warms, and 255 is paper."""
    dictionary = cv2.aruco.getPredefinedDictionary(DICTIONARY)
    cells = np.full((ROWS * _PITCH_CELLS + 1, COLUMNS * _PITCH_CELLS + 1), 255, np.uint8)
    for marker in range(ROWS * COLUMNS):
        top, left = (1 + _PITCH_CELLS * index for index in divmod(marker, COLUMNS))
        image = dictionary.generateImageMarker(marker, MARKER_CELLS)
        cells[top : top + MARKER_CELLS, left : left + MARKER_CELLS] = image
    return cells.repeat(pixels_per_cell, axis=0).repeat(pixels_per_cell, axis=1)


def get_marker_centres() -> dict[int, NDArray[np.float64]]:
    """Return each marker's centre by its ID, in marker sides."""
    return {
        marker: np.array(divmod(marker, COLUMNS)[::-1]) * _PITCH_CELLS / MARKER_CELLS
        for marker in range(ROWS * COLUMNS)
    }
