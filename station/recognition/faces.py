"""Feature extraction for a study's shots, in parallel and cached on disk."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from sessions.formats import decoding, images
from sessions.model import Eyes, ImageFile, Progress, Shot
from sessions.parallel import limit_blas_threads, map_parallel
from sessions.record import Record
from sessions.worker_pool import run_in_worker
from station.algorithms.imaging.defects import correct_bad_pixels
from station.algorithms.imaging.range_image import render_range_image
from station.algorithms.imaging.types import Floats, Image
from station.algorithms.matching.csu import CsuMatcher
from station.algorithms.matching.interface import Matcher
from station.algorithms.matching.pca import PcaMatcher
from station.analysis.scans import load_scan

PREPROCESSING_VERSION = 1
"""Increment it when the processing of an image before feature extraction changes."""
_FINGERPRINT_BYTES = 16
_QUANTISATION_LEVELS = 32767
_MIN_OVERSAMPLING = 2
"""The least ratio of the decoded eye distance to that of the matcher's face crop."""


@dataclass(frozen=True)
class Failure:
    """A failure to acquire: why a shot has no features."""

    reason: str


@dataclass(frozen=True)
class FeatureSpec:
    """A modality and the matcher that extracts its features."""

    modality: str
    matcher: Matcher
    jitter: int | None = None
    """If not None, the seed of a random shift of each eye within 3×3 source pixels."""

    @cached_property
    def kind(self) -> str:
        suffix = "" if self.jitter is None else f"-moved{self.jitter}"
        return f"{self.modality}-{self.matcher.key}{suffix}"

    def get_failure_reason(self, shot: Shot) -> str | None:
        """Return why `shot` has no usable face, judged from its metadata, or None."""
        image = shot.images.get(self.modality)
        if image is None:
            return f"no {self.modality} image"
        if self.modality == "range":
            return None if image.landmarks or image.aligned else "no range landmarks"
        return None if image.aligned or shot.eyes(self.modality) else "no face found"

    def get_eyes(self, shot: Shot) -> Eyes | None:
        """Return the eyes to align by. A face crop has none unless they were placed manually."""
        image = shot.images[self.modality]
        eyes = shot.get_manual_eyes(self.modality) if image.aligned else shot.eyes(self.modality)
        if eyes is None or self.jitter is None:
            return eyes
        rng = np.random.default_rng([self.jitter, int(image.sha256[:16], 16)])
        x1, y1, x2, y2 = (eyes + rng.integers(-1, 2, 4)).tolist()
        return x1, y1, x2, y2

    def get_reduction(self, eyes: Eyes | None) -> int:
        """Return the factor by which a JPEG is reduced while decoding, which is much faster."""
        # CSU's definition samples the full image with no low-pass filter.
        if eyes is None or self.matcher.key.startswith("csu"):
            return 1
        oversampling = math.dist(eyes[:2], eyes[2:]) / self.matcher.eye_distance_px
        return images.choose_reduction(oversampling / _MIN_OVERSAMPLING)

    def compute_fingerprint(self, shot: Shot) -> bytes:
        """Return a hash of every input of the shot's features."""
        source: tuple[object, ...] = ()
        if image := shot.images.get(self.modality):
            eyes = shot.eyes(self.modality), shot.get_manual_eyes(self.modality)
            scan = image.landmarks, image.mm_per_count, image.mm_per_pixel
            source = image.sha256, image.frame, image.encoding, image.aligned, eyes, scan
        text = repr((PREPROCESSING_VERSION, self.kind, source))
        return hashlib.blake2b(text.encode(), digest_size=_FINGERPRINT_BYTES).digest()


@dataclass(frozen=True, eq=False)
class FeatureMatrix:
    vectors: Floats
    """One row per shot, all zero where it has no face."""
    found: NDArray[np.bool_]
    failure_reasons: Mapping[str, str]
    """Why a shot has no face, by UUID."""


def extract_feature_matrix(
    record: Record, shots: Sequence[Shot], spec: FeatureSpec, progress: Progress | None = None
) -> FeatureMatrix:
    """Extract the features of `shots` in parallel. An unreadable file raises `ImageError`."""
    vectors = np.zeros((len(shots), spec.matcher.feature_count), np.float32)
    failure_reasons: dict[str, str] = {}
    # Cached rows are read on this thread, since each read would pass the GIL to another.
    missing = []
    for index, shot in enumerate(shots):
        if stored := _read_stored_features(record, shot, spec):
            _dequantise_vector(stored, vectors[index])
        else:
            missing.append(index)

    def extract_row(index: int) -> None:
        result = extract_features(record, shots[index], spec, {})
        if isinstance(result, Failure):
            failure_reasons[shots[index].uuid] = result.reason
        else:
            vectors[index] = result

    if missing:
        with limit_blas_threads():
            map_parallel(extract_row, missing, progress)
    elif progress and shots:
        progress(len(shots), len(shots))
    found = np.array([shot.uuid not in failure_reasons for shot in shots], bool)
    return FeatureMatrix(vectors, found, failure_reasons)


def extract_features(
    record: Record, shot: Shot, spec: FeatureSpec, decoded_images: dict[str, Image]
) -> Floats | Failure:
    """Return one shot's features, or the reason why it has none.

    `decoded_images` caches the preprocessed images by modality, and is updated in place.
    """
    (stored,) = store_features(record, shot, [spec], decoded_images)
    # New features are dequantised too, so that no result depends on the state of the cache.
    return stored if isinstance(stored, Failure) else _dequantise_vector(stored)


def store_features(
    record: Record, shot: Shot, specs: Sequence[FeatureSpec], decoded_images: dict[str, Image]
) -> list[bytes | Failure]:
    """Cache the features of `shot` for each of `specs`, and return each file's content."""
    results: dict[str, bytes | Failure] = {}
    for spec in specs:
        if reason := spec.get_failure_reason(shot):
            results[spec.kind] = Failure(reason)
        elif stored := _read_stored_features(record, shot, spec):
            results[spec.kind] = stored
    if missing := [spec for spec in specs if spec.kind not in results]:
        compute = partial(_compute_features, shot, missing, decoded_images)
        # Other matchers hold a model, which is large or cannot be pickled.
        is_portable = all(isinstance(spec.matcher, CsuMatcher | PcaMatcher) for spec in missing)
        computed = run_in_worker(compute) if is_portable else compute()
        results |= computed
        files = {kind: data for kind, data in computed.items() if isinstance(data, bytes)}
        record.cache.write_shot(shot.uuid, files)
    return [results[spec.kind] for spec in specs]


def _read_stored_features(record: Record, shot: Shot, spec: FeatureSpec) -> bytes | None:
    stored = record.cache.read_shot(shot.uuid, spec.kind)
    if stored is None or len(stored) != _FINGERPRINT_BYTES + 4 + 2 * spec.matcher.feature_count:
        return None
    return stored if stored.startswith(spec.compute_fingerprint(shot)) else None


def _compute_features(
    shot: Shot, specs: Sequence[FeatureSpec], decoded_images: dict[str, Image]
) -> dict[str, bytes | Failure]:
    results: dict[str, bytes | Failure] = {}
    for spec in specs:
        try:
            image, eyes = _load_face(shot, spec, decoded_images)
        except images.ImageError as error:
            raise images.ImageError(
                f"The {spec.modality} image of subject {shot.subject}, week {shot.week}, "
                f"{shot.condition} is missing or corrupt. Run: station verify --repair"
            ) from error
        except ValueError as error:
            results[spec.kind] = Failure(f"unusable scan: {error}")
        else:
            vector = spec.matcher.extract_features(image, eyes)
            results[spec.kind] = spec.compute_fingerprint(shot) + _quantise_vector(vector)
    return results


def preprocess_image(modality: str, pixels: Image) -> Image:
    """Return a camera's raw pixels as the matchers expect them."""
    return correct_bad_pixels(pixels) if modality == "thermal" else pixels


def load_image(image: ImageFile, modality: str) -> Image:
    """Decode and preprocess a stored image."""
    if modality == "range" and image.landmarks:
        return render_range_image(load_scan(image), image.landmarks)
    return preprocess_image(modality, decoding.load_pixels(image, modality))


def _load_face(
    shot: Shot, spec: FeatureSpec, decoded_images: dict[str, Image]
) -> tuple[Image, Eyes | None]:
    """Return the image at the size that `spec` decodes it at, and the eyes in its coordinates."""
    file, eyes = shot.images[spec.modality], spec.get_eyes(shot)
    if spec.modality != "visible" or not decoding.is_plain_jpeg(file):
        if spec.modality not in decoded_images:
            decoded_images[spec.modality] = load_image(file, spec.modality)
        return decoded_images[spec.modality], eyes
    reduction, needs_colour = spec.get_reduction(eyes), spec.matcher.needs_colour
    key = f"visible/{reduction}/{needs_colour}"
    if key not in decoded_images:
        pixels, _ = decoding.load_reduced_pixels(file, reduction, needs_colour=needs_colour)
        decoded_images[key] = pixels
    if eyes is not None:
        x1, y1, x2, y2 = ((value + 0.5) / reduction - 0.5 for value in eyes)
        eyes = x1, y1, x2, y2
    return decoded_images[key], eyes


def _quantise_vector(vector: Floats) -> bytes:
    """Quantise to 16 bits, which halves the file with an error far below sensor noise."""
    step = np.array(np.abs(vector).max() / _QUANTISATION_LEVELS or 1, "<f4")
    return step.tobytes() + np.asarray(np.rint(vector / step), "<i2").tobytes()


def _dequantise_vector(stored: bytes, out: Floats | None = None) -> Floats:
    step = np.frombuffer(stored, "<f4", 1, _FINGERPRINT_BYTES)
    levels = np.frombuffer(stored, "<i2", offset=_FINGERPRINT_BYTES + 4)
    return np.asarray(np.multiply(levels, step, out=out, dtype=np.float32))
