"""Recognising the false-colour palette of a thermal picture, and inverting it."""

import re
from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from sessions.formats.images import Pixels

WHITE_HOT = "white-hot"
BLACK_HOT = "black-hot"
BRIGHTNESS = "brightness"
"""Stands for any palette whose brightness rises with temperature."""

# Evenly spaced colours from cold to hot. FLIR's two are sampled from the tables in its JPEGs.
_CONTROL_POINTS = {
    "iron": (
        "001118 0f0163 410090 6c00a5 9103a7 b21199 cc2481 e03a60 f05440 fc6d22 ff890a ffa400 "
        "ffbf00 ffd618 ffeb46 fbfa94 f4ffff "
    ),
    "rainbow-hc": (
        "000000 3c003b 780179 b400b3 de01e4 a300cf 6700bc 2b00a7 00119f 004db2 0088c5 00c4da "
        "00d5cc 01ae91 008754 006019 206500 518400 86a800 bece00 ded700 c2a000 a96900 8f3100 "
        "7d0202 940d0d ab1918 c52527 d93536 e26767 eb9796 f3c8c7 fcf8f7 "
    ),
    "rainbow-hue": "0000ff 00ffff 00ff00 ffff00 ff0000",
}
_OPENCV_PALETTES = ("jet", "hot", "rainbow", "hsv", "ocean", "parula")
_MATPLOTLIB_PALETTES = (
    *("jet", "turbo", "inferno", "magma", "plasma", "viridis", "cividis", "hot", "afmhot"),
    *("gist_heat", "gnuplot", "gnuplot2", "rainbow", "gist_rainbow", "nipy_spectral", "hsv"),
    *("gist_ncar", "cool", "coolwarm", "bwr", "seismic", "RdBu_r", "RdYlBu_r", "Spectral_r"),
    *("twilight", "brg", "cubehelix", "CMRmap"),
)
_CYCLIC_PALETTES = ("hsv", "twilight")
_KNOWN_PALETTES = (
    *_MATPLOTLIB_PALETTES,
    *_CONTROL_POINTS,
    *(f"{name}-opencv" for name in _OPENCV_PALETTES),
)
_SPELLINGS = {
    **dict.fromkeys(("whitehot", "gray", "grey", "grayscale", "greyscale", "none"), WHITE_HOT),
    **dict.fromkeys(("blackhot", "grayr", "greyr"), BLACK_HOT),
    **dict.fromkeys(("ironbow", "ironred"), "iron"),
    **dict.fromkeys((BRIGHTNESS, "lava", "arctic", "glowbow", "sepia", "amber"), BRIGHTNESS),
}
_SAMPLE_SIDE = 96
_MIN_CHROMA = 24  # JPEG leaves less than this in a grey picture
_FLAT_GRADIENT = 8
_MIN_COLOURED_FRACTION = 0.02
_MAX_EXACT_DISTANCE = 2.0
_MAX_PALETTE_DISTANCE = 22.0
_MAX_LEVEL_STEP = 48
_MAX_JUMP_FRACTION = 0.1
_MAX_CHROMA_SPREAD = 22.0
_MAX_CHROMA_STEP = 70.0
_INLIER_FRACTION = 0.85  # the rest may be overlays or compression artefacts


def parse_palette(text: str) -> str:
    """Return the palette that `text` names: one of ours or of Matplotlib; "" for empty text."""
    if not text:
        return ""
    if (spelling := _normalise_name(text)) in _SPELLINGS:
        return _SPELLINGS[spelling]
    from matplotlib import colormaps

    own_names = (*_KNOWN_PALETTES, BRIGHTNESS)
    for name in (*own_names, *colormaps, *map(_reverse_palette, own_names)):
        if _normalise_name(name) == spelling:
            return name
    raise ValueError(
        f"palette is {text!r}. Use {WHITE_HOT}, {BLACK_HOT}, iron, rainbow, rainbow-hc, jet, "
        f"another of Matplotlib's colour maps, or {BRIGHTNESS}"
    )


def resolve_palette(pixels: Pixels, requested: str = "") -> str | None:
    """Return the palette of the 8-bit picture `pixels`, or None if it cannot be inverted.

    `requested` limits the search to that palette's variants, and fixes the polarity.
    """
    if requested in (WHITE_HOT, BLACK_HOT) or requested.startswith(BRIGHTNESS):
        return requested
    sample = _sample_pixels(pixels)
    coloured_fraction = (np.ptp(sample, axis=2) >= _MIN_CHROMA).mean() if sample.ndim == 3 else 0
    is_coloured = coloured_fraction >= _MIN_COLOURED_FRACTION
    palette = _match_palette(pixels, requested) if is_coloured else WHITE_HOT
    if palette and not requested and _has_cold_foreground(invert_palette(sample, palette)):
        return _reverse_palette(palette)
    return palette


def invert_palette(pixels: Pixels, palette: str) -> Pixels:
    """Return the matrix (H, W) that `palette` turned into `pixels`; it rises with temperature."""
    if pixels.ndim == 2 or palette in (WHITE_HOT, BLACK_HOT) or palette.startswith(BRIGHTNESS):
        grey = pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
        return np.invert(grey) if palette in (BLACK_HOT, _reverse_palette(BRIGHTNESS)) else grey
    codes, inverse = np.unique(_pack_colours(_convert_to_8_bits(pixels)), return_inverse=True)
    colours, table = _unpack_colours(codes), _get_colour_table(palette)
    chunks = np.array_split(colours, len(colours) // 1024 + 1)
    indices = np.concatenate([_compute_distances(chunk, table).argmin(1) for chunk in chunks])
    return indices.astype(np.uint8)[inverse].reshape(pixels.shape[:2])


def _normalise_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _reverse_palette(palette: str) -> str:
    if palette == WHITE_HOT:
        return BLACK_HOT
    return palette.removesuffix("_r") if palette.endswith("_r") else f"{palette}_r"


@cache
def _get_colour_table(palette: str) -> NDArray[np.float32]:
    """Return the 256 RGB colours of `palette`, from cold to hot."""
    name = palette.removesuffix("_r")
    table: Pixels
    if name in _CONTROL_POINTS:
        points = np.frombuffer(bytes.fromhex(_CONTROL_POINTS[name]), np.uint8).reshape(-1, 3)
        positions = np.linspace(0, 255, len(points))
        table = np.stack([np.interp(np.arange(256), positions, each) for each in points.T], 1)
    elif name.endswith("-opencv"):
        colour_map = getattr(cv2, f"COLORMAP_{name.removesuffix('-opencv').upper()}")
        table = cv2.applyColorMap(np.arange(256, dtype=np.uint8)[:, None], colour_map)[:, 0, ::-1]
    else:
        from matplotlib import colormaps

        table = colormaps[name](np.linspace(0, 1, 256), bytes=True)[:, :3]
    return np.array(table if name == palette else table[::-1], np.float32)


def _convert_to_8_bits(pixels: Pixels) -> Pixels:
    return pixels if pixels.dtype == np.uint8 else (pixels >> 8).astype(np.uint8)


def _sample_pixels(pixels: Pixels) -> Pixels:
    side = _SAMPLE_SIDE, _SAMPLE_SIDE
    return _convert_to_8_bits(cv2.resize(pixels, side, interpolation=cv2.INTER_NEAREST_EXACT))


def _pack_colours(pixels: Pixels) -> NDArray[np.int32]:
    red, green, blue = pixels.reshape(-1, 3).astype(np.int32).T
    return np.asarray(red << 16 | green << 8 | blue)


def _unpack_colours(codes: NDArray[np.int32]) -> NDArray[np.float32]:
    return np.stack([codes >> 16, codes >> 8 & 255, codes & 255], 1).astype(np.float32)


def _weigh_colours(pixels: Pixels) -> tuple[NDArray[np.float32], NDArray[np.float64]]:
    """Return the typical colours of `pixels` and their weights, which sum to 1."""
    sample = _sample_pixels(pixels)
    # Scaling and JPEG compression blend colours at edges, so only the smoother pixels count.
    gradient = cv2.morphologyEx(pixels, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    roughness = _sample_pixels(gradient).max(axis=2)
    if (roughness > _FLAT_GRADIENT).any():
        sample = sample[roughness <= np.median(roughness[roughness > _FLAT_GRADIENT])]
    codes = _pack_colours(sample >> 3)
    _, indices, counts = np.unique(codes, return_index=True, return_counts=True)
    # The cap keeps a uniform background, which suits many palettes, from outweighing the face.
    capped = np.minimum(counts, 0.005 * counts.sum())
    weights = 0.8 * capped / capped.sum() + 0.2 * counts / counts.sum()
    return sample.reshape(-1, 3)[indices].astype(np.float32), weights


def _compute_distances(colours: Pixels, table: Pixels) -> NDArray[np.float32]:
    """Return squared distances (colours, table), less each colour's own squared length."""
    distances = colours @ (-2 * table.T)
    distances += (table**2).sum(1)
    return np.asarray(distances)


def _match_palette(pixels: Pixels, requested: str) -> str | None:
    colours, weights = _weigh_colours(pixels)
    squared_lengths = (colours**2).sum(1)
    variants = [name for name in _KNOWN_PALETTES if requested in name]
    if requested:
        variants = [requested, *(name for name in variants if not name.endswith("_r"))]
    errors = {}
    for name in variants:
        nearest = _compute_distances(colours, _get_colour_table(name)).min(1)
        distances = np.sqrt((nearest + squared_lengths).clip(0))
        if weights[distances <= _MAX_PALETTE_DISTANCE].sum() >= _INLIER_FRACTION:
            errors[name] = weights @ distances.clip(max=2 * _MAX_PALETTE_DISTANCE)
    if not errors:
        if not _is_ordered_by_brightness(colours, weights):
            return None
        return _reverse_palette(BRIGHTNESS) if requested.endswith("_r") else BRIGHTNESS
    palette = min(errors, key=errors.__getitem__)
    if requested or errors[palette] <= _MAX_EXACT_DISTANCE:
        return palette
    # Compression confuses the two ends of a cyclic palette, and a similar palette can be a
    # repeating one, whose inversion is discontinuous.
    rows = invert_palette(pixels[:: max(len(pixels) // 16, 1)], palette).astype(np.int16)
    steps = np.abs(np.diff(rows))
    jump_fraction = (steps > _MAX_LEVEL_STEP).sum() / max(np.count_nonzero(steps), 1)
    is_unreliable = palette.startswith(_CYCLIC_PALETTES) or jump_fraction > _MAX_JUMP_FRACTION
    return None if is_unreliable else palette


def _is_ordered_by_brightness(colours: Pixels, weights: Pixels) -> bool:
    """Return whether hue is a continuous function of brightness, which then orders the colours."""
    converted = cv2.cvtColor(colours.astype(np.uint8)[None], cv2.COLOR_RGB2YCrCb)[0]
    levels, chroma = converted[:, 0] >> 3, converted[:, 1:].astype(np.float64)
    inlier_weight, centres = 0.0, []
    for level in np.unique(levels):
        members, member_weights = chroma[levels == level], weights[levels == level]
        centre = np.quantile(members, 0.5, 0, weights=member_weights, method="inverted_cdf")
        is_inlier = np.linalg.norm(members - centre, axis=1) <= _MAX_CHROMA_SPREAD
        inlier_weight += member_weights[is_inlier].sum()
        if member_weights.sum() >= 0.01:
            centres.append(centre)
    steps = np.linalg.norm(np.diff(centres, axis=0), axis=1)
    return inlier_weight >= _INLIER_FRACTION and bool((steps <= _MAX_CHROMA_STEP).all())


def _has_cold_foreground(sample: Pixels) -> bool:
    """Return whether a distinct dark object stands before a bright background.

    A head is warmer than its surroundings, so such a picture shows hot as dark.
    """
    _, mask = cv2.threshold(sample, 0, 1, cv2.THRESH_BINARY_INV | cv2.THRESH_OTSU)
    is_dark = mask.astype(bool)
    if not 0.03 <= is_dark.mean() <= 0.85:
        return False
    margin, shoulder_row = 2, 2 * _SAMPLE_SIDE // 3
    upper = is_dark[:shoulder_row]
    border = np.concatenate([upper[margin], upper[:, margin], upper[:, -1 - margin]])
    contrast = float(np.median(sample[~is_dark]) - np.median(sample[is_dark]))
    centre = is_dark[_SAMPLE_SIDE // 4 : -_SAMPLE_SIDE // 4, _SAMPLE_SIDE // 4 : -_SAMPLE_SIDE // 4]
    return bool(
        contrast >= 48 and border.mean() <= 0.2 and centre.mean() >= 2 * border.mean() + 0.1
    )
