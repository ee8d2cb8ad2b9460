"""Identifying the format of an image file from its first bytes."""

import re

_SUPPORTED_FORMATS = (
    (rb"\x89PNG", ".png"),
    (rb"\xff\xd8\xff", ".jpg"),
    (rb"II[*+]\0|MM\0[*+]", ".tif"),
    (rb"P[25]\s", ".pgm"),
    (rb"P[36]\s", ".ppm"),
    (rb"BM....\0\0\0\0|BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0", ".bmp"),
    (rb"GIF8", ".gif"),
    (rb"RIFF....WEBP", ".webp"),
    (rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51", ".jp2"),
    (rb"....ftyp(?:avi[fs]|mif1.{4,20}avif)", ".avif"),
    (rb"....ftyp(?:hei[cxms]|hev[cx]|mif1|msf1)", ".heic"),
    (rb"\x93NUMPY", ".npy"),
)
SUPPORTED_FORMAT_NAMES = "PNG, TIFF, JPEG, HEIC, WebP, AVIF, JPEG 2000, PGM, BMP or GIF"
PICTURE_SUFFIXES = frozenset(
    {suffix for _, suffix in _SUPPORTED_FORMATS} - {".npy"}
    | {".jpeg", ".jpe", ".tiff", ".btf", ".pnm", ".heif", ".hif", ".j2k"}
)
"""File name endings of the supported formats other than matrices."""

CAMERA_RAW = (
    "camera RAW. Develop it to a 16-bit TIFF (with darktable, RawTherapee or `dcraw -T -6`), "
    "or use the camera's JPEG"
)
_CAMERA_RAW_SUFFIXES = (
    *(".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dcr", ".dng", ".erf", ".iiq", ".kdc", ".mef"),
    *(".mos", ".mrw", ".nef", ".nrw", ".orf", ".pef", ".raf", ".rw2", ".sr2", ".srw", ".x3f"),
)
_FLIR_SEQUENCE = (
    "a FLIR sequence (.seq, .csq or .fff). Export its frames as radiometric JPEG, TIFF or CSV "
    "with FLIR Thermal Studio or Research Studio, or split a .seq with flirpy's split_seqs"
)
_VIDEO = "a video. Extract the frames, for example with `ffmpeg -i FILE frame_%04d.png`"
_VENDOR_REMEDY = "Export its temperatures as CSV or TIFF with the camera's software"
_ARRAY_REMEDY = "Save the image's array alone, as .npy, TIFF or CSV"
_PICTURE_REMEDY = "Convert it to PNG or TIFF, for example with ImageMagick"
_UNSUPPORTED_FORMATS = (
    (rb"[AF]FF\0", _FLIR_SEQUENCE),
    (
        rb"II\*\0....CR|IIR[OS]|MMOR|IIU\0|FUJIFILM|FOVb|\0MRM|II\x1a\0\0\0HEAP|....ftypcrx",
        CAMERA_RAW,
    ),
    (rb"....(?:ftyp|moov|mdat)|RIFF....AVI|\x1aE\xdf\xa3|0&\xb2u|\0\0\x01[\xba\xb3]|FLV", _VIDEO),
    (rb"MATLAB", f"a MATLAB file. {_ARRAY_REMEDY}"),
    (rb"\x89HDF", f"an HDF5 file. {_ARRAY_REMEDY}"),
    (rb"SIMPLE  =", f"a FITS file. {_ARRAY_REMEDY}"),
    (rb"v/1\x01", f"an OpenEXR image. {_ARRAY_REMEDY}"),
    (rb"P[fF]\s", f"a PFM image. {_ARRAY_REMEDY}"),
    (rb".{128}DICM", f"a DICOM image. {_PICTURE_REMEDY}"),
    (rb"\xff\x0a|\0\0\0\x0cJXL ", f"a JPEG XL image. {_PICTURE_REMEDY}"),
    (rb"8BPS", f"a Photoshop document. {_PICTURE_REMEDY}"),
    (rb"P[147]\s", f"a PBM or PAM image. {_PICTURE_REMEDY}"),
    (rb"%PDF", f"a PDF document. {_PICTURE_REMEDY}"),
    (rb"PK\x03\x04|\xd0\xcf\x11\xe0", f"a workbook or an archive. {_ARRAY_REMEDY}"),
    (rb"version https://git-lfs", "a Git LFS pointer. Fetch the image with `git lfs pull`"),
)
_UNSUPPORTED_SUFFIXES = {
    **dict.fromkeys(_CAMERA_RAW_SUFFIXES, CAMERA_RAW),
    **dict.fromkeys((".seq", ".csq", ".fff"), _FLIR_SEQUENCE),
    **dict.fromkeys((".mp4", ".mov", ".avi", ".mkv", ".wmv", ".mts", ".webm"), _VIDEO),
    **dict.fromkeys((".ats", ".ptw", ".sfmov"), f"a FLIR recording. {_VENDOR_REMEDY}"),
    **dict.fromkeys((".is2", ".is3"), f"a Fluke thermogram. {_VENDOR_REMEDY}"),
    ".bmt": f"a Testo thermogram. {_VENDOR_REMEDY}",
    ".irb": f"an InfraTec thermogram. {_VENDOR_REMEDY}",
    ".ravi": f"an Optris recording. {_VENDOR_REMEDY}",
    ".npz": f"a NumPy archive. {_ARRAY_REMEDY}",
    ".raw": f"a headerless pixel dump or camera RAW. {_ARRAY_REMEDY}",
}
_SAMPLE_BYTE_COUNT = 16_384
_NON_DIGITS = bytes(set(range(256)) - set(b"0123456789"))


def find_supported_suffix(data: bytes) -> str | None:
    """Return the file name ending of the format of `data`, or None if it is not supported."""
    for signature, suffix in _SUPPORTED_FORMATS:
        if re.match(signature, data, re.DOTALL):
            return suffix
    return ".csv" if _is_numeric_text(data) else None


def describe_unsupported_format(data: bytes, name: str) -> str | None:
    """Return the name of a known but unsupported format, with a way to convert it, or None."""
    for suffix, description in _UNSUPPORTED_SUFFIXES.items():
        if name.lower().endswith(suffix):
            return description
    is_supported = find_supported_suffix(data) not in (None, ".csv", ".tif")
    for signature, description in () if is_supported else _UNSUPPORTED_FORMATS:
        if re.match(signature, data, re.DOTALL):
            return description
    return None


def _is_numeric_text(data: bytes) -> bool:
    sample = data[-_SAMPLE_BYTE_COUNT:].replace(b"\0", b"")  # NUL is every other byte of UTF-16
    has_control_bytes = re.search(rb"[\x01-\x08\x0e-\x19]", sample)
    return not has_control_bytes and 4 * len(sample.translate(None, _NON_DIGITS)) > len(sample)
