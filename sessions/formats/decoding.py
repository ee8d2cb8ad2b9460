"""The one path from an image file to the pixels of a modality.

`inspect_file` decides how a file from outside encodes its values. The decision is stored as
`ImageFile.encoding` and `.frame`, and the `load_*` functions repeat it, so a stored shot always
decodes alike. An empty encoding means a plain picture, whose brightness serves as counts.
"""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from sessions.formats import images
from sessions.formats.images import Frame, ImageError, Pixels
from sessions.formats.palettes import (
    BLACK_HOT,
    BRIGHTNESS,
    WHITE_HOT,
    invert_palette,
    resolve_palette,
)
from sessions.formats.png import encode_png
from sessions.formats.signatures import CAMERA_RAW
from sessions.formats.thermal import (
    COUNTS,
    UNIT_SCALES,
    LinearScale,
    TemperatureScale,
    ThermalImage,
    get_temperature_scale,
    list_plausible_units,
)
from sessions.model import ImageFile, Shot

FLIR_COUNTS = "flir"
"""The encoding of a thermal image that is the sensor data in a FLIR radiometric JPEG."""
FLIR_PHOTO = "flir-photo"
"""The encoding of a visible image that is the photograph embedded in such a file."""
_COMMON_SUFFIXES = (".png", ".jpg", ".pgm", ".ppm", ".bmp")
_PLAUSIBLE_MEDIAN_K = (150, 2500)


@dataclass(frozen=True)
class DecodingHints:
    """What the user states about a file. Whatever is empty is detected.

    Attributes:
        frame: Number of the frame, from 1.
        unit: Unit of a thermal image's values, from `parse_thermal_unit`.
        matrix_unit: Unit for a floating-point or text matrix that states none itself.
        palette: Palette of a thermal picture, from `parse_palette`.
        scale: Conversion of a thermal image's values to kelvin.
        is_exported: Whether a study exported the file, so that `scale` needs no check.
        needs_colour: If false, a visible JPEG is decoded in greyscale.
    """

    frame: int = 0
    unit: str = ""
    matrix_unit: str = ""
    palette: str = ""
    scale: TemperatureScale | None = None
    is_exported: bool = False
    needs_colour: bool = True


@dataclass(frozen=True, eq=False)
class DecodedFile:
    """The result of `inspect_file`.

    Attributes:
        pixels: What the algorithms take: grey or RGB, or a thermal image's counts.
        suffix: File name ending of the format.
        encoding: The value for `ImageFile.encoding`.
        frame: The value for `ImageFile.frame`: 0 unless the file has several frames.
        frame_count: Number of frames in the file.
        thermal: The thermal image, for that modality.
    """

    pixels: Pixels
    suffix: str
    encoding: str = ""
    frame: int = 0
    frame_count: int = 1
    thermal: ThermalImage | None = None

    @property
    def size(self) -> tuple[int, int]:
        """Width and height."""
        return self.pixels.shape[1], self.pixels.shape[0]


def inspect_file(
    modality: str, data: bytes, name: str, hints: DecodingHints | None = None
) -> DecodedFile:
    """Decode a file from outside the study, detecting how it encodes its values.

    Args:
        modality: "thermal", or any other modality for a picture.
        data: The file's content.
        name: Its path, for error messages and for formats known only by their ending.
        hints: What the user states about it.

    Raises:
        ImageError: The file is unsupported, damaged or too large, or needs a hint.
    """
    hints = hints or DecodingHints()
    images.check_format_supported(data, name)
    suffix = images.detect_suffix(data, name)
    if suffix == ".tif":
        from sessions.formats.tiff import is_camera_raw

        if is_camera_raw(data, name):
            raise ImageError(f"{name} is {CAMERA_RAW}.")
    if _is_flir_jpeg(data) and (decoded := _inspect_flir_jpeg(modality, data, name, hints)):
        return decoded
    needs_colour = hints.needs_colour or modality == "thermal"  # for its palette
    frame = images.decode_frame(data, name, hints.frame, needs_colour=needs_colour)
    number = max(hints.frame, 1) if frame.frame_count > 1 else 0
    if frame.values.dtype.kind == "f" and not np.isfinite(frame.values).any():
        raise ImageError(f"{name} holds no finite value. Export it again.")
    if modality == "thermal":
        thermal = _interpret_thermal(frame, _detect_encoding(frame, name, hints), name)
        thermal = replace(thermal, scale=hints.scale or thermal.scale)
        if not hints.is_exported:
            _check_temperatures(thermal, name)
        return DecodedFile(
            thermal.counts, suffix, thermal.encoding, number, frame.frame_count, thermal
        )
    if suffix == ".csv" or (modality == "range" and frame.values.dtype.kind == "f"):
        raise ImageError(
            f"{name} is a matrix of numbers, which cannot be a {modality} image. "
            "Import it as thermal, or save it as a 16-bit PNG."
        )
    return DecodedFile(
        images.convert_to_picture(frame, name), suffix, "", number, frame.frame_count
    )


def decode_file(modality: str, source: bytes | Path, name: str = "The image") -> Pixels:
    """Return the pixels that `inspect_file` finds in `source` without hints."""
    return inspect_file(modality, *images.read_source(source, name)).pixels


def load_pixels(image: ImageFile, modality: str, data: bytes | None = None) -> Pixels:
    """Return a stored image as the algorithms take it. `data` is its content, if already read."""
    data, name = data or images.read_image_bytes(image.path), str(image.path)
    if modality == "thermal":
        return _decode_stored_thermal(image, data).counts
    if image.encoding == FLIR_PHOTO:
        return inspect_file(modality, data, name).pixels
    return images.convert_to_picture(images.decode_frame(data, name, image.frame), name)


def is_plain_jpeg(image: ImageFile) -> bool:
    """Return whether `load_reduced_pixels` can skip part of the decoding of `image`."""
    return image.path.suffix == ".jpg" and not (image.encoding or image.frame)


def load_reduced_pixels(
    image: ImageFile, max_reduction: float = 1, *, needs_colour: bool = True
) -> tuple[Pixels, int]:
    """Return a stored visible image and its reduction. See `images.decode_frame`."""
    if not is_plain_jpeg(image):
        return load_pixels(image, "visible"), 1
    data, name = images.read_image_bytes(image.path), str(image.path)
    reduction = images.choose_reduction(max_reduction)
    frame = images.decode_frame(data, name, reduction=reduction, needs_colour=needs_colour)
    return frame.values, reduction


def load_thermal(shot: Shot, data: bytes | None = None) -> ThermalImage:
    """Return the thermal image of `shot` with its temperature scale. `data` is as for pixels."""
    image = shot.images["thermal"]
    thermal = _decode_stored_thermal(image, data or images.read_image_bytes(image.path))
    return replace(thermal, scale=get_temperature_scale(shot.capture.frames.get("thermal")))


def get_count_scale(shot: Shot) -> LinearScale | None:
    """Return the linear scale of the thermal pixels that `load_pixels` gives for `shot`."""
    image = shot.images["thermal"]
    scale = get_temperature_scale(shot.capture.frames.get("thermal"))
    if scale is None or (isinstance(scale, LinearScale) and image.path.suffix in _COMMON_SUFFIXES):
        return scale
    return load_thermal(shot).count_scale


def encode_portable(image: ImageFile, modality: str, data: bytes) -> tuple[bytes, str] | None:
    """Re-encode a stored image that common tools would not read as the study does.

    Returns:
        The values that the study reads from `data`, with no metadata, and the file name ending:
        PNG, or TIFF for floating-point and signed values. None for a plain single picture in PNG,
        JPEG, PNM or BMP.
    """
    is_plain = image.encoding in ("", COUNTS) and not image.frame
    if is_plain and image.path.suffix in _COMMON_SUFFIXES:
        return None
    if modality == "thermal":
        return encode_values(_decode_stored_thermal(image, data).values)
    return encode_values(load_pixels(image, modality, data))


def encode_values(values: Pixels) -> tuple[bytes, str]:
    """Return `values` as a lossless PNG, or TIFF if they are signed or wide, with that ending."""
    if values.dtype in (np.uint8, np.uint16):
        return encode_png(values), ".png"
    from sessions.formats.tiff import encode_tiff

    return encode_tiff(values), ".tif"


def _is_flir_jpeg(data: bytes) -> bool:
    """Return whether a JPEG has a FLIR APP1 segment, without importing its parser."""
    position = 2 if data.startswith(b"\xff\xd8") else len(data)
    while data.startswith(b"\xff", position) and not data.startswith(b"\xff\xda", position):
        if data.startswith(b"\xe1", position + 1) and data.startswith(b"FLIR\0", position + 4):
            return True
        position += 2 + int.from_bytes(data[position + 2 : position + 4])
    return False


def _inspect_flir_jpeg(
    modality: str, data: bytes, name: str, hints: DecodingHints
) -> DecodedFile | None:
    """Return None if the file's main picture is to be used."""
    from sessions.formats import flir

    if modality != "thermal":
        if not flir.has_flir_counts(data, name):
            return None
        if (photo := flir.decode_flir_photo(data, name)) is None:
            raise ImageError(f"{name} is a FLIR thermal image. Import it as thermal.")
        return DecodedFile(photo, ".jpg", FLIR_PHOTO)
    try:
        counts, scale = flir.decode_flir_counts(data, name)
    except ImageError:
        if hints.palette:
            return None
        raise
    thermal = ThermalImage(counts, FLIR_COUNTS, hints.scale or scale)
    _check_temperatures(thermal, name)
    return DecodedFile(counts, ".jpg", FLIR_COUNTS, thermal=thermal)


def _decode_stored_thermal(image: ImageFile, data: bytes) -> ThermalImage:
    name = str(image.path)
    if image.encoding == FLIR_COUNTS:
        from sessions.formats.flir import decode_flir_counts

        return ThermalImage(decode_flir_counts(data, name)[0], FLIR_COUNTS)
    frame = images.decode_frame(data, name, image.frame)
    return _interpret_thermal(frame, image.encoding or COUNTS, name)


def _interpret_thermal(frame: Frame, encoding: str, name: str) -> ThermalImage:
    values = frame.values
    if values.ndim == 3:
        values = values[..., 0] if _is_grey(values) else images.convert_to_picture(frame, name)
    if encoding in UNIT_SCALES and values.ndim == 2:
        return ThermalImage(np.ascontiguousarray(values), encoding, UNIT_SCALES[encoding])
    values = images.narrow_to_unsigned(np.ascontiguousarray(values))
    return ThermalImage(
        invert_palette(values, WHITE_HOT if encoding == COUNTS else encoding), encoding
    )


def _is_grey(values: Pixels) -> bool:
    return values.ndim == 2 or all(np.array_equal(values[..., 0], values[..., i]) for i in (1, 2))


def _detect_encoding(frame: Frame, name: str, hints: DecodingHints) -> str:
    values = frame.values
    if not _is_grey(values):
        if hints.unit in UNIT_SCALES:
            raise ImageError(
                f"{name} is a false-colour picture, so its values are not in {hints.unit}. Empty "
                "thermal_unit; kelvin_per_count and kelvin_offset can scale its 256 levels."
            )
        return _detect_palette(images.convert_to_picture(frame, name), name, hints.palette)
    if hints.unit and not (hints.unit == COUNTS and hints.palette):
        return hints.unit
    if values.dtype.kind == "f":
        if hints.scale:
            return next((unit for unit, s in UNIT_SCALES.items() if s == hints.scale), COUNTS)
        return frame.unit or hints.matrix_unit or _infer_unit(values, name)
    if hints.matrix_unit and not hints.scale and hints.matrix_unit in list_plausible_units(values):
        return hints.matrix_unit
    if values.dtype == np.uint8 and (hints.palette or not hints.scale):
        return _detect_palette(values, name, hints.palette)
    if values.dtype == np.uint16 and hints.palette == BLACK_HOT:
        return BLACK_HOT
    return hints.matrix_unit if hints.matrix_unit == "centikelvin" and not hints.scale else COUNTS


def _detect_palette(pixels: Pixels, name: str, requested: str) -> str:
    palette = resolve_palette(pixels, requested)
    if palette is None:
        problem = f"is not in the palette {requested}" if requested else "has an unknown palette"
        raise ImageError(
            f"{name} {problem}, and its brightness does not follow temperature. Export it in grey "
            f"or as temperatures, or give its --palette ({BRIGHTNESS} uses the brightness anyway)."
        )
    return COUNTS if palette == WHITE_HOT else palette


def _infer_unit(values: Pixels, name: str) -> str:
    units = list_plausible_units(values)
    if len(units) == 1:
        return units[0]
    finite = values[np.isfinite(values)]
    if not units and (finite == np.rint(finite)).all():
        return COUNTS
    raise ImageError(
        f"{name} holds values from {finite.min():.4g} to {finite.max():.4g}, whose unit is "
        "unclear. Give it as --thermal-unit or in a thermal_unit column: "
        f"{', '.join(UNIT_SCALES)} or {COUNTS}."
    )


def _check_temperatures(thermal: ThermalImage, name: str) -> None:
    if thermal.scale is None:
        return
    measured = thermal.values[np.isfinite(thermal.values) & (thermal.values != 0)]
    if not measured.size:
        return
    (median_k,) = thermal.scale.convert_to_kelvin(np.percentile(measured, [50]))
    if not _PLAUSIBLE_MEDIAN_K[0] <= median_k <= _PLAUSIBLE_MEDIAN_K[1]:
        raise ImageError(
            f"{name} would have a median temperature of {median_k:.0f} K. "
            "Check its thermal_unit, or its kelvin_per_count and kelvin_offset."
        )
