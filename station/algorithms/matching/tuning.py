"""Paper B's automatic choice of eigenvectors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from station.algorithms.imaging.types import Floats
from station.algorithms.matching import distances
from station.algorithms.matching.fusion import average_by_label
from station.algorithms.matching.settings import Distance


@dataclass(frozen=True)
class TuningResult:
    drop_leading: int
    drop_trailing: int
    rank1_before: float
    rank1_after: float
    """Both are optimistic, since the tuning set made the choice. Measure it on other probes."""


def tune_eigenvectors(
    eigenvalues: Floats,
    probes: Floats,
    probe_subjects: Sequence[str],
    gallery: Floats,
    gallery_subjects: Sequence[str],
    distance: Distance = "mahcosine",
) -> TuningResult:
    """Drop trailing vectors one by one until rank-1 would fall, and then leading ones.

    `probes` and `gallery` are face-space coordinates, from `FaceSpace.project`. A tie for the best
    distance counts as a miss. At least one vector stays.
    """
    count = len(eigenvalues)
    subjects = sorted(set(gallery_subjects))
    mated = np.nonzero(np.asarray(probe_subjects)[:, None] == np.array(subjects))

    def compute_rank1(leading: int, trailing: int) -> float:
        kept = slice(leading, count - trailing)
        pairwise = distances.compute_pairwise(
            distances.scale_coordinates(probes[:, kept], eigenvalues[kept], distance),
            distances.scale_coordinates(gallery[:, kept], eigenvalues[kept], distance),
            distance,
        )
        by_subject = (
            pairwise
            if gallery_subjects == subjects
            else average_by_label(pairwise, gallery_subjects)[1]
        )
        mated_distances, by_subject[mated] = by_subject[mated], np.inf
        return np.count_nonzero(mated_distances < by_subject.min(axis=1)[mated[0]]) / len(probes)

    before = compute_rank1(0, 0)
    trailing, rate = _drop_until_worse(lambda n: compute_rank1(0, n), before, count - 1)
    leading, rate = _drop_until_worse(
        lambda n: compute_rank1(n, trailing), rate, count - 1 - trailing
    )
    return TuningResult(leading, trailing, before, rate)


def _drop_until_worse(
    compute_rate: Callable[[int], float], rate: float, max_count: int
) -> tuple[int, float]:
    dropped = 0
    while dropped < max_count and (next_rate := compute_rate(dropped + 1)) >= rate:
        dropped, rate = dropped + 1, next_rate
    return dropped, rate
