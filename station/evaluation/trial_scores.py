"""The distance matrices of a trial, produced in blocks of probes to bound memory."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from sessions.model import Shot
from sessions.parallel import map_parallel
from station.algorithms.imaging.types import RealArray
from station.algorithms.matching.fusion import average_by_label, fuse_distances
from station.evaluation import metrics
from station.evaluation.experiment import UnsupportedExperimentError
from station.evaluation.results import ShotException
from station.evaluation.selection import Shots, exclude_shots, get_subjects, select_undisputed
from station.evaluation.splits import Fold
from station.evaluation.trial import Comparator, Method, Trial

BLOCK_CELLS = 4_000_000
NON_MATED_REASON = "subject not in the gallery: in no closed-set figure"
_FUSION_CELLS = 60_000
"""Few enough for fusion's temporary arrays to fit in the processor's cache."""


class FoldScores:
    """The distances from one fold's probes to its gallery subjects.

    Attributes:
        subjects: The columns: every subject with a usable gallery face in any modality.
        probes: The mated probes. Each is one shot, or a visit's shots in a joined split.
        non_mated_probes: The probes whose subject has no gallery shot.
        mated_columns: Each probe's column, or −1 if its subject's gallery shots have no face.
    """

    def __init__(self, trial: Trial, fold: Fold, comparators: Sequence[Comparator]) -> None:
        self._trial, self._fold, self.comparators = trial, fold, comparators
        self.subjects = sorted(set().union(*(comparator.subjects for comparator in comparators)))
        self._columns = {subject: index for index, subject in enumerate(self.subjects)}
        enrolled = get_subjects(
            select_undisputed(_select_modalities(fold.gallery, trial.gallery_modalities))
        )
        shots = _select_modalities(fold.probes, trial.modalities)
        if trial.split.joined:
            groups = [tuple(group) for _, group in groupby(shots, lambda shot: shot.visit)]
        else:
            groups = [(shot,) for shot in shots]
        self.probes = [group for group in groups if group[0].subject in enrolled]
        self.non_mated_probes = [group for group in groups if group[0].subject not in enrolled]
        self.mated_columns = np.array(
            [self._columns.get(group[0].subject, -1) for group in self.probes], int
        )

    @property
    def gallery(self) -> Shots:
        return max((comparator.gallery for comparator in self.comparators), key=len)

    def iter_distances(self, probes: Sequence[Shots]) -> Iterator[tuple[slice, RealArray]]:
        """Yield a slice of `probes` and its (probes, subjects) distances."""
        step = max(BLOCK_CELLS // len(self.subjects), 1)
        for start in range(0, len(probes), step):
            rows = slice(start, min(start + step, len(probes)))
            matrices = [
                self._compare_probes(comparator, probes[rows]) for comparator in self.comparators
            ]
            yield rows, matrices[0] if len(matrices) == 1 else self._fuse_matrices(matrices)

    def iter_exceptions(self, unranked_probes: Sequence[Shot]) -> Iterator[ShotException]:
        """Yield the shots that were left out or missed. `unranked_probes` have an infinite rank."""
        create, fold = ShotException.from_shot, self._fold
        for group in self.non_mated_probes:
            yield create(group[0], "probe", NON_MATED_REASON)
        for group, column in zip(self.probes, self.mated_columns.tolist(), strict=True):
            if group[0].disputed:
                yield create(group[0], "probe", "visit disputed: counted as it is labelled")
            if column < 0:
                reason = f"no {' or '.join(self._trial.gallery_modalities)} face in the gallery"
                yield create(group[0], "probe", f"{reason}: counted as a miss")
        if len(self.comparators) > 1:
            return  # each modality's own trial lists the rest

        comparator, method = self.comparators[0], self._trial.methods[0]

        def get_reason(shot: Shot, modality: str) -> str:
            if modality not in shot.images:
                return f"no {modality} image: left out"
            if shot.disputed:
                return "visit disputed: left out"
            return f"{modality}, {comparator.get_failure_reason(shot, modality)}: left out"

        for shot in exclude_shots(fold.gallery, comparator.gallery):
            yield create(shot, "gallery", get_reason(shot, method.gallery_modality))
        if comparator.train and fold.train is not fold.gallery and not method.projection:
            for shot in exclude_shots(fold.train, comparator.train):
                yield create(shot, "training", get_reason(shot, method.modality))
        for shot in fold.probes:
            if method.modality not in shot.images:
                yield create(shot, "probe", get_reason(shot, method.modality))
        for shot in unranked_probes:
            if failure := comparator.get_failure_reason(shot, method.modality):
                yield create(shot, "probe", f"{method.modality}, {failure}: counted as a miss")

    def _fuse_matrices(self, matrices: Sequence[RealArray]) -> RealArray:
        fusion, step = self._trial.fusion, max(_FUSION_CELLS // len(self.subjects), 1)
        scales = None if fusion.per_probe else [comparator.scale for comparator in self.comparators]

        def fuse_rows(start: int) -> RealArray:
            rows = [matrix[start : start + step] for matrix in matrices]
            return fuse_distances(rows, fusion.rule, scales)

        return np.concatenate(map_parallel(fuse_rows, range(0, len(matrices[0]), step)))

    def _compare_probes(self, comparator: Comparator, probes: Sequence[Shots]) -> RealArray:
        shots = tuple(shot for group in probes for shot in group)
        distances: RealArray = comparator.compute_distances(shots)
        if len(shots) > len(probes):
            labels = [f"{index:09}" for index, group in enumerate(probes) for _ in group]
            distances = average_by_label(distances, labels, axis=0)[1]
        if len(comparator.subjects) == len(self.subjects):
            return distances
        padded = np.full((len(probes), len(self.subjects)), np.inf, distances.dtype)
        padded[:, [self._columns[subject] for subject in comparator.subjects]] = distances
        return padded


@dataclass(frozen=True, eq=False)
class ScoreBlock:
    """The distances of some mated probes of one fold."""

    rows: slice
    """Into `TrialScores.probes`."""
    subjects: Sequence[str]
    ranks: RealArray
    mated: RealArray
    non_mated: RealArray
    """(probes, subjects), with each mated distance replaced by infinity."""


class TrialScores:
    """The folds of a trial that can be scored, with their mated probes concatenated.

    Raises:
        UnsupportedExperimentError: No fold has two gallery subjects and a mated probe.
    """

    def __init__(self, trial: Trial, get_comparator: Callable[[Method, Fold], Comparator]) -> None:
        self.trial = trial
        folds = [
            FoldScores(trial, fold, [get_comparator(method, fold) for method in trial.methods])
            for fold in trial.split.folds
        ]
        self.folds = [fold for fold in folds if len(fold.subjects) > 1]
        self._skipped_folds = [fold for fold in folds if len(fold.subjects) < 2]
        if not self.folds:
            raise UnsupportedExperimentError(
                f"The gallery has a usable {' or '.join(trial.gallery_modalities)} face of "
                f"{max(len(fold.subjects) for fold in folds)} subject(s)"
                f"{' per fold' * (len(folds) > 1)}, and identification needs two at least."
            )
        self.probes = tuple(group[0] for fold in self.folds for group in fold.probes)
        if not self.probes:
            raise UnsupportedExperimentError(
                f"No {' or '.join(trial.modalities)} probe is of a subject in the gallery."
            )
        self.non_mated_counts = np.concatenate(
            [len(fold.subjects) - (fold.mated_columns >= 0) for fold in self.folds]
        )
        """The non-mated comparisons of each probe."""
        self._blocks: list[ScoreBlock] = []

    def iter_blocks(self) -> Iterator[ScoreBlock]:
        """Iterate over all mated probes. A trial within `BLOCK_CELLS` is computed only once."""
        if self.non_mated_counts.sum() > BLOCK_CELLS:
            return self._compute_blocks()
        self._blocks = self._blocks or list(self._compute_blocks())
        return iter(self._blocks)

    def iter_exceptions(self, ranks: RealArray) -> Iterator[ShotException]:
        offset = 0
        for fold in self.folds:
            unranked = np.flatnonzero(np.isinf(ranks[offset : offset + len(fold.probes)]))
            yield from fold.iter_exceptions([fold.probes[index][0] for index in unranked])
            offset += len(fold.probes)
        for fold in self._skipped_folds:
            for group in (*fold.probes, *fold.non_mated_probes):
                reason = "its fold has under two gallery subjects: left out"
                yield ShotException.from_shot(group[0], "probe", reason)

    def _compute_blocks(self) -> Iterator[ScoreBlock]:
        offset = 0
        for fold in self.folds:
            for rows, distances in fold.iter_distances(fold.probes):
                columns = fold.mated_columns[rows]
                ranks = np.where(columns >= 0, metrics.compute_ranks(distances, columns), np.inf)
                enrolled = np.flatnonzero(columns >= 0)
                mated = np.full(len(columns), np.inf)
                mated[enrolled] = distances[enrolled, columns[enrolled]]
                distances[enrolled, columns[enrolled]] = np.inf
                trial_rows = slice(offset + rows.start, offset + rows.stop)
                yield ScoreBlock(trial_rows, fold.subjects, ranks, mated, distances)
            offset += len(fold.probes)


def _select_modalities(shots: Shots, modalities: Sequence[str]) -> Shots:
    """Return the shots that have an image of at least one of `modalities`."""
    requested = set(modalities)
    return tuple(shot for shot in shots if not requested.isdisjoint(shot.images))
