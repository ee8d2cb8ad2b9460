"""Conversion of raw images for display. No result is ever stored as study data."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from drivers.interfaces import CameraInfo
from sessions.errors import StudyError
from sessions.formats import images
from sessions.formats.decoding import load_reduced_pixels
from sessions.formats.png import encode_png
from sessions.formats.thermal import ZERO_CELSIUS_K
from sessions.model import CAMERA_MODALITIES, Shot
from sessions.record import Record
from station.algorithms.geometry.calibration import get_image_size
from station.algorithms.geometry.warping import create_scaling, create_translation, warp_image
from station.algorithms.imaging.defects import correct_bad_pixels
from station.algorithms.imaging.types import Eyes, Image, Matrix
from station.analysis.analyser import read_image

THUMBNAIL_SIZE = (160, 200)
PALETTE_NAMES = ("Skin", "Iron", "Rainbow", "White hot", "Black hot")

_LEVELS = np.arange(256, dtype=np.uint8)
_LOG_TABLE = np.round(255 * np.log1p(_LEVELS / 12) / np.log1p(255 / 12)).astype(np.uint8)
_HEAD_WIDTH_EYE_DISTANCES = 3.3
_MIN_RANGE_C = 4.0
_MIN_RANGE_COUNTS = 8
_EDGE_COLOUR = (120, 255, 255)


@dataclass(frozen=True)
class ThermalDisplay:
    """How thermal images are coloured.

    Attributes:
        palette: One of `PALETTE_NAMES`.
        fixed_range: Values at the ends of the palette, in °C or, for an image with no temperature
            scale, in counts. None follows the image.
    """

    palette: str = PALETTE_NAMES[0]
    fixed_range: tuple[float, float] | None = None


@cache
def get_palette(name: str) -> Image:
    """Return the RGB lookup table (256, 1, 3) of the palette `name`."""
    # Skin is the warmest object in view, so its palette spends most colours on the warm end.
    warm_biased = np.round(255 * (0.3 * (_LEVELS / 255) + 0.7 * (_LEVELS / 255) ** 4))
    levels, colour_map = {
        "Skin": (warm_biased.astype(np.uint8), cv2.COLORMAP_INFERNO),
        "Iron": (_LEVELS, cv2.COLORMAP_INFERNO),
        "Rainbow": (_LEVELS, cv2.COLORMAP_TURBO),
        "White hot": (_LEVELS, None),
        "Black hot": (255 - _LEVELS, None),
    }[name]
    if colour_map is None:
        return cv2.cvtColor(levels.reshape(256, 1), cv2.COLOR_GRAY2RGB)
    return cv2.applyColorMap(levels.reshape(256, 1), colour_map)[:, :, ::-1].copy()


def create_colour_bar(palette: str) -> Image:
    """Return a horizontal RGB strip of `palette`, with the low end on the left."""
    return np.repeat(get_palette(palette).transpose(1, 0, 2), 41, axis=0)


def get_display_range(values: Image) -> tuple[float, float]:
    """Return the (low, high) range of `values` to display, ignoring isolated outliers."""
    sample = values[::4, ::4]
    sample = np.sort(sample[np.isfinite(sample)])
    low, high = float(sample[sample.size // 100]), float(sample[-1 - sample.size // 500])
    # An empty room would otherwise be stretched until it shows only noise.
    min_width = _MIN_RANGE_C if values.dtype.kind == "f" else _MIN_RANGE_COUNTS
    return low, low + max(1.02 * (high - low), min_width)


def convert_to_celsius(counts: Image, camera: CameraInfo) -> Image | None:
    """Return `counts` in °C as float32, or None if `camera` has no temperature scale."""
    if camera.kelvin_per_count is None:
        return None
    offset = camera.kelvin_offset - ZERO_CELSIUS_K
    return counts.astype(np.float32) * np.float32(camera.kelvin_per_count) + np.float32(offset)


def format_thermal_value(value: float, is_celsius: bool) -> str:
    """Format a temperature or a raw count."""
    return f"{value:.1f} °C" if is_celsius else f"{value:.0f}"


def stretch_contrast(pixels: Image, low: float, high: float) -> Image:
    """Map the range from `low` to `high` linearly to uint8, saturating outside it."""
    gain = 255 / (high - low)
    return cv2.addWeighted(pixels, gain, pixels, 0, -low * gain, dtype=cv2.CV_8U)


def apply_palette(values: Image, value_range: tuple[float, float], palette: str) -> Image:
    """Return `values` (H, W) as RGB, with `value_range` spread over `palette`."""
    return cv2.applyColorMap(stretch_contrast(values, *value_range), get_palette(palette))


def convert_for_display(modality: str, pixels: Image) -> Image:
    """Return a raw image as 8-bit RGB."""
    if modality == "thermal":
        counts = correct_bad_pixels(pixels)
        return apply_palette(counts, get_display_range(counts), PALETTE_NAMES[0])
    if pixels.dtype != np.uint8:
        pixels = stretch_contrast(pixels, 0, get_display_range(pixels)[1])
    return pixels if pixels.ndim == 3 else cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)


def draw_overlay(visible: Image, coloured_thermal: Image, transform: Matrix) -> Image:
    """Draw the edges of `visible`, mapped by `transform`, on `coloured_thermal`."""
    grayscale = cv2.cvtColor(visible, cv2.COLOR_RGB2GRAY)
    warped = warp_image(grayscale, transform, get_image_size(coloured_thermal), extend=True)
    # The logarithm makes edges equally strong on dark and on light skin.
    edges = cv2.Canny(cv2.LUT(cv2.GaussianBlur(warped, (3, 3), 0), _LOG_TABLE), 30, 70)
    overlay = cv2.convertScaleAbs(coloured_thermal, alpha=0.8)
    overlay[edges > 0] = _EDGE_COLOUR
    return overlay


def load_thumbnails(record: Record, shot: Shot) -> Mapping[str, Image]:
    """Return a crop of the head by modality, omitting any image that cannot be read."""
    thumbnails = {}
    for modality in CAMERA_MODALITIES:
        if modality in shot.images:
            try:
                thumbnails[modality] = _load_thumbnail(record, shot, modality)
            except StudyError:
                continue
    return thumbnails


def _load_thumbnail(record: Record, shot: Shot, modality: str) -> Image:
    eyes, image = shot.eyes(modality), shot.images[modality]
    digest = hashlib.sha256(repr((eyes, image.frame, image.encoding)).encode()).hexdigest()
    cache_key = f"thumbnail-{modality}-{digest[:8]}"
    if cached := record.cache.read_shot(shot.uuid, cache_key):
        return images.decode_image(cached)
    width, height = image.size
    centre = (width / 2, height / 2)
    scale = min(THUMBNAIL_SIZE[0] / width, THUMBNAIL_SIZE[1] / height)
    if eyes:
        (x, y), distance = Eyes(*eyes).centre, Eyes(*eyes).distance
        centre = (x, y + 0.15 * distance)
        scale = THUMBNAIL_SIZE[0] / (_HEAD_WIDTH_EYE_DISTANCES * distance)
    pixels, reduction = (
        load_reduced_pixels(image, 1 / scale)
        if modality == "visible"
        else (read_image(shot, modality), 1)
    )
    transform = (
        create_translation(np.divide(THUMBNAIL_SIZE, 2))
        @ create_scaling(scale)
        @ create_translation(np.negative(centre))
        @ create_scaling(reduction)
    )
    thumbnail = warp_image(convert_for_display(modality, pixels), transform, THUMBNAIL_SIZE)
    record.cache.write_shot(shot.uuid, {cache_key: encode_png(thumbnail)})
    return thumbnail
