"""Reads shots' faces in batches, normalised to 130×150 pixels as CSU does it."""

from collections.abc import Iterator, Sequence

from sessions.model import Progress, Shot
from sessions.record import Record
from station.algorithms.imaging.normalise import to_face_image
from station.algorithms.imaging.types import Floats
from station.algorithms.matching.matchers import create_matcher
from station.algorithms.matching.settings import MatcherOptions
from station.recognition.faces import FeatureSpec, extract_feature_matrix

_BATCH_SIZE = 256  # 20 MB of faces


def create_feature_spec(modality: str) -> FeatureSpec:
    """Return the spec of the `csu` matcher, whose features are the normalised face."""
    return FeatureSpec(modality, create_matcher(MatcherOptions(matcher="csu"), modality))


class FaceBatchReader:
    """Reads normalised faces, and reports progress over `total` images.

    Attributes:
        omitted: Each shot that had no usable face, with the modality and the reason.
    """

    def __init__(self, record: Record, total: int, progress: Progress | None) -> None:
        self._record = record
        self._total = total
        self._progress = progress
        self._done = 0
        self.omitted: list[tuple[Shot, str]] = []

    def iter_batches(
        self, shots: Sequence[Shot], modality: str
    ) -> Iterator[tuple[list[Shot], Floats]]:
        """Yield the shots of each batch that have a face, with those faces (N, 150, 130)."""
        for start in range(0, len(shots), _BATCH_SIZE):
            batch = shots[start : start + _BATCH_SIZE]
            matrix = extract_feature_matrix(
                self._record, batch, create_feature_spec(modality), self._report_progress
            )
            self._done += len(batch)
            face_shots = []
            for shot in batch:
                if reason := matrix.failure_reasons.get(shot.uuid):
                    self.omitted.append((shot, f"{modality}: {reason}"))
                else:
                    face_shots.append(shot)
            if face_shots:
                yield face_shots, to_face_image(matrix.vectors[matrix.found])

    def advance_progress(self, image_count: int) -> None:
        """Count further work on `image_count` images as done."""
        self._report_progress(image_count, image_count)
        self._done += image_count

    def _report_progress(self, done: int, _: int) -> None:
        if self._progress:
            self._progress(self._done + done, self._total)
