"""Score files in Bob's CSV layout."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sessions.formats.tables import save_csv

SCORE_COLUMNS = ("probe_template_id", "probe_subject_id", "bio_ref_subject_id", "score")


class ScoreMatrix(NamedTuple):
    probe_ids: Sequence[str]
    probe_subjects: Sequence[str]
    gallery_subjects: Sequence[str]
    distances: NDArray[Any]
    """(probes, gallery subjects)."""


def write_scores(path: Path, matrices: Iterable[ScoreMatrix]) -> None:
    """Write one row for each comparison, with minus the distance as its score.

    A distance that is not finite, as for a probe with no face, gives -inf, which Bob counts as a
    miss. Bob's CMC would count NaN as a hit.
    """

    def iter_rows() -> Iterator[tuple[str, str, str, float]]:
        for probe_ids, probe_subjects, gallery_subjects, distances in matrices:
            for probe, subject, row in zip(probe_ids, probe_subjects, distances, strict=True):
                scores = np.where(np.isfinite(row), -row, -np.inf).tolist()
                for reference, score in zip(gallery_subjects, scores, strict=True):
                    yield probe, subject, reference, score

    save_csv(path, SCORE_COLUMNS, iter_rows())
