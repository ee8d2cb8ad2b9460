"""Decoding of a shot's range file into 3D points."""

from sessions.formats import images, scans
from sessions.model import ImageFile
from station.algorithms.imaging.range_image import RangeScan


def decode_scan(
    data: bytes,
    name: str,
    landmarks: tuple[float, ...] | None,
    mm_per_count: float | None,
    mm_per_pixel: float | None,
) -> RangeScan:
    """Decode an `.abs` file, or a depth image, which needs `landmarks` and `mm_per_count`."""
    if scans.detect_abs_suffix(data):
        return RangeScan(*scans.decode_abs(data, name))
    counts = images.decode_image(data, name)
    if counts.ndim == 3:
        raise images.ImageError(f"{name} is in colour. A depth image has one count a pixel.")
    if landmarks is None or mm_per_count is None:
        raise images.ImageError(
            f"{name} is a depth image: give its range_landmarks and range_mm_per_count."
        )
    return RangeScan.from_depth(counts, mm_per_count, landmarks, mm_per_pixel)


def load_scan(image: ImageFile) -> RangeScan:
    data, name = images.read_image_bytes(image.path), str(image.path)
    return decode_scan(data, name, image.landmarks, image.mm_per_count, image.mm_per_pixel)
