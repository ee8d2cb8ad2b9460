"""Reading the files of a manifest's rows, and converting them to shots."""

import hashlib
import threading
from collections import Counter
from collections.abc import Container, Mapping
from dataclasses import replace
from pathlib import Path

from sessions.formats import images
from sessions.formats.decoding import DecodedFile, encode_values, inspect_file
from sessions.formats.scans import detect_abs_suffix
from sessions.formats.tables import RowErrorCollector
from sessions.formats.thermal import COUNTS, UNIT_SCALES
from sessions.model import CAMERA_MODALITIES, CaptureMetadata, NewImage, NewShot
from sessions.operations.decoding_update import replace_thermal_scale
from sessions.validation import validate_eyes
from station.algorithms.imaging.range_image import render_range_image
from station.algorithms.imaging.types import Eyes
from station.algorithms.quality.findings import InputImage
from station.analysis.analyser import ShotAnalyser
from station.analysis.scans import decode_scan
from station.context import StudyContext
from station.exchange.importing.admission import HashedRow
from station.exchange.manifest import ManifestImage, ManifestRow, Transform

_MAX_ASPECT_RATIO_ERROR = 0.02


def hash_row(row: ManifestRow, errors: RowErrorCollector) -> HashedRow | None:
    """Return `row` with the hashes and EXIF time of its files, or None after an error."""
    hashes, exif_time = {}, None
    for modality in sorted(row.images, key=lambda name: name != "visible"):
        image = row.images[modality]
        with errors.catch_row_errors(row.number):
            data = images.read_image_bytes(image.path)
            hashes[modality] = _verify_hash(data, image.path, image.sha256)
            if not (row.time or row.analysis or exif_time):
                exif_time = images.read_capture_time(data)
    return HashedRow(row, hashes, exif_time) if len(hashes) == len(row.images) else None


def resolve_transform(row: ManifestRow, sizes: Mapping[str, tuple[int, int]]) -> Transform | None:
    """Return the transform that `row` states for images of `sizes` (width, height), or None."""
    if not (row.transform or row.registered) or not set(CAMERA_MODALITIES) <= sizes.keys():
        if row.transform:
            raise ValueError("transform is filled in, but the row has no visible and thermal pair")
        return None
    if row.transform:
        return row.transform
    scale_x, scale_y = (
        new / old for new, old in zip(sizes["thermal"], sizes["visible"], strict=True)
    )
    if abs(scale_x / scale_y - 1) > _MAX_ASPECT_RATIO_ERROR:
        raise ValueError(
            "registered is yes, but the visible image is {}×{} and the thermal one {}×{}. "
            "Give their transform instead".format(*sizes["visible"], *sizes["thermal"])
        )
    return (scale_x, 0.0, (scale_x - 1) / 2), (0.0, scale_y, (scale_y - 1) / 2), (0.0, 0.0, 1.0)


def replace_transform(capture: CaptureMetadata, transform: Transform | None) -> CaptureMetadata:
    """Return `capture` with `transform`, if there is one, as the pair's fixed registration."""
    if transform is None:
        return capture
    return replace(capture, extra={**capture.extra, "transform": list(map(list, transform))})


class RowLoader:
    """Decodes and analyses rows, on any number of threads.

    Args:
        context: The study.
        shared_hashes: Hashes of the files that several subjects' rows name. Of such a file only
            the row's frame is stored, so that erasing one subject removes all of their frames.
        errors: Collects the errors by row.

    Attributes:
        rows_without_face: Numbers of the rows with an image in which no face was found.
        unused_frames: Number of frames that are not read, by file, where no row chooses one.
        encodings: Number of images by encoding, other than plain pictures and counts.
    """

    def __init__(
        self, context: StudyContext, shared_hashes: Container[str], errors: RowErrorCollector
    ) -> None:
        self._analyser = ShotAnalyser(context)
        self._shared_hashes = shared_hashes
        self._errors = errors
        self._lock = threading.Lock()
        self.rows_without_face: set[int] = set()
        self.unused_frames: dict[str, int] = {}
        self.encodings: Counter[str] = Counter()

    def load_shot(self, shot_id: str, hashed_row: HashedRow) -> NewShot | None:
        """Return the shot of `hashed_row`, or None once any row has an error."""
        row = hashed_row.row
        files, decoded_files = {}, {}
        for modality, image in row.images.items():
            with self._errors.catch_row_errors(row.number):
                data = images.read_image_bytes(image.path)
                sha256 = _verify_hash(data, image.path, hashed_row.hashes[modality])
                if modality == "range":
                    files[modality] = self._load_scan(data, image, row.number)
                else:
                    hints = replace(image.hints, needs_colour=False)
                    decoded = inspect_file(modality, data, str(image.path), hints)
                    files[modality] = self._build_image(data, sha256, image, decoded)
                    decoded_files[modality] = decoded
        if len(files) == len(row.images):
            with self._errors.catch_row_errors(row.number):
                return self._build_shot(shot_id, row, files, decoded_files)
        return None

    def _build_image(
        self, data: bytes, sha256: str, image: ManifestImage, decoded: DecodedFile
    ) -> NewImage:
        eyes = image.eyes and validate_eyes(image.eyes, decoded.size)
        file = NewImage(data, decoded.suffix, decoded.size, image.aligned, eyes, image.eyes_by)
        file = replace(file, frame=decoded.frame, encoding=decoded.encoding)
        if image.original_eyes:  # the correction is repeated once the shot is stored
            original_eyes = validate_eyes(image.original_eyes, decoded.size)
            file = replace(file, eyes=original_eyes, eyes_by="manifest")
        if decoded.frame and sha256 in self._shared_hashes:
            data, suffix = encode_values(
                decoded.thermal.values if decoded.thermal else decoded.pixels
            )
            is_palette = decoded.thermal and decoded.encoding not in UNIT_SCALES
            encoding = COUNTS if is_palette else decoded.encoding
            file = replace(file, data=data, suffix=suffix, frame=0, encoding=encoding)
        with self._lock:
            if decoded.frame and not image.hints.frame:
                self.unused_frames[str(image.path)] = decoded.frame_count - 1
            if decoded.encoding not in ("", COUNTS) and not image.hints.is_exported:
                self.encodings[decoded.encoding] += 1
        return file

    def _build_shot(
        self,
        shot_id: str,
        row: ManifestRow,
        files: Mapping[str, NewImage],
        decoded_files: Mapping[str, DecodedFile],
    ) -> NewShot | None:
        if row.frame > 1 and not any(decoded.frame for decoded in decoded_files.values()):
            raise ValueError(f"frame is {row.frame}, but the row's files have one frame each")
        transform = resolve_transform(row, {name: file.size for name, file in files.items()})
        if self._errors:
            return None  # the other rows are still decoded, so that all errors are listed at once
        capture, analysis = replace_transform(row.capture, transform), row.analysis
        if "thermal" in decoded_files and (thermal := decoded_files["thermal"].thermal):
            capture = replace_thermal_scale(capture, thermal.scale)
            is_reinterpreted = thermal.encoding not in (COUNTS, *UNIT_SCALES)
            analysis = None if is_reinterpreted else analysis
        inputs = {
            modality: _build_input(row.images[modality], decoded)
            for modality, decoded in decoded_files.items()
        }
        if analysis is None or transform:
            fixed_transform = capture.extra.get("transform")
            analysis = self._analyser.analyse_import(inputs, row.condition, fixed_transform)
        if not all(each.aligned or each.eyes or m in analysis.eyes for m, each in inputs.items()):
            self.rows_without_face.add(row.number)
        return NewShot(
            row.subject,
            row.week,
            row.condition,
            files,
            taken_at=row.time,
            simulated=row.simulated,
            capture=capture,
            tags=row.tags,
            analysis=analysis,
            status=row.status,
            override=row.override,
            uuid=shot_id,
        )

    def _load_scan(self, data: bytes, image: ManifestImage, row_number: int) -> NewImage:
        name, landmarks = str(image.path), image.landmarks
        suffix = detect_abs_suffix(data)
        if suffix is None:
            decoded = inspect_file("range", data, name)
            suffix, (width, height) = decoded.suffix, decoded.size
            if decoded.frame:
                self.unused_frames[name] = decoded.frame_count - 1
        if landmarks or not image.aligned or detect_abs_suffix(data):
            scan = decode_scan(data, name, landmarks, image.mm_per_count, image.mm_per_pixel)
            height, width = scan.valid.shape
            limits = zip(landmarks or (), (width - 1, height - 1) * 4, strict=False)
            if not all(0 <= coordinate <= limit for coordinate, limit in limits):
                raise ValueError(f"a point of range_landmarks is outside the {width}×{height} scan")
            try:
                render_range_image(scan, landmarks or ())
            except ValueError:
                self.rows_without_face.add(row_number)
        file = NewImage(data, suffix, (width, height), image.aligned, landmarks=landmarks)
        return replace(file, mm_per_count=image.mm_per_count, mm_per_pixel=image.mm_per_pixel)


def _verify_hash(data: bytes, path: Path, expected: str) -> str:
    sha256 = hashlib.sha256(data).hexdigest()
    if expected not in ("", sha256):
        raise ValueError(f"{path} has changed: its SHA-256 is not the one listed. Copy it again")
    return sha256


def _build_input(image: ManifestImage, decoded: DecodedFile) -> InputImage:
    slope, offset = (decoded.thermal and decoded.thermal.count_scale) or (None, 0.0)
    return InputImage(
        decoded.pixels,
        eyes=Eyes(*image.eyes) if image.eyes else None,
        aligned=image.aligned,
        kelvin_per_count=slope,
        kelvin_offset=offset,
    )
