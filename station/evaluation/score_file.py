"""An external matcher, represented by its score file."""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from sessions.formats.tables import RowErrorCollector, TableSchema, read_table
from sessions.model import MODALITIES, Shot
from station.algorithms.imaging.types import Floats
from station.algorithms.matching.fusion import DistanceScale
from station.errors import StationError
from station.evaluation.experiment import UnsupportedExperimentError
from station.evaluation.matcher_settings import ScoreFileSettings
from station.evaluation.selection import ShotDataset, Shots, get_subjects, select_undisputed
from station.exchange.exporting.scores import SCORE_COLUMNS

_SCHEMA = TableSchema("score file", SCORE_COLUMNS, {}, max_rows=6_000_000, max_bytes=600 * 10**6)


class ScoreFile:
    """Scores in Bob's CSV layout. Higher is better, and those of one comparison are averaged.

    Attributes:
        modality: From the settings, or else from the file's `modality` column. None if unstated.
        scale: The range of all distances in the file.
    """

    def __init__(self, name: str, settings: ScoreFileSettings, dataset: ShotDataset) -> None:
        self.name, self.path = name, settings.file
        self._disclosure = dataset.disclosure
        subjects = sorted(get_subjects(dataset.shots))
        self._columns = {subject: index for index, subject in enumerate(subjects)}
        self._scored_subjects: set[str] = set()
        totals: dict[str, NDArray[np.float64]] = {}
        probe_subjects = {shot.uuid: shot.subject for shot in dataset.shots}
        modalities: set[str] = {settings.modality or ""}
        errors = RowErrorCollector(self.path)
        for row in read_table(self.path, _SCHEMA).rows:
            probe, subject, reference, text = map(row.cells.get, SCORE_COLUMNS)
            modality = row.cells.get("modality", "").lower()
            if settings.modality and modality in MODALITIES and modality != settings.modality:
                continue
            modalities.add(modality)
            # Other rows belong to other studies, or to subjects who no longer take part.
            if probe not in probe_subjects or reference not in self._columns:
                continue
            if subject != probe_subjects[probe]:
                expected = probe_subjects[probe]
                errors.add_error(row.number, f"shot {probe} is of {expected}, not of {subject}")
            try:
                score = float((text or "nan").replace(",", "."))
            except ValueError:
                errors.add_error(row.number, f"the score {text!r} is not a number")
                continue
            if probe not in totals:
                totals[probe] = np.zeros((2, len(subjects)))
            self._scored_subjects.add(reference)
            if math.isfinite(score):
                totals[probe][:, self._columns[reference]] += score, 1
        errors.raise_if_any()
        modalities.discard("")
        if len(modalities) > 1 or not modalities <= set(MODALITIES):
            raise StationError(
                f"{self.path} states the modality {', '.join(sorted(modalities)[:5])}. "
                f"State one of {', '.join(MODALITIES)}, or write MODALITY:FILE to read its rows."
            )
        self.modality = min(modalities, default=None)
        self._rows = {probe: index for index, probe in enumerate(totals)}
        # The last row stands for every probe that the file lacks.
        sums, counts = np.stack([*totals.values(), np.zeros((2, len(subjects)))], axis=1)
        self._distances = np.divide(-sums, counts, np.full(sums.shape, np.inf), where=counts > 0)
        self.scale = DistanceScale.from_distances(self._distances)

    def get_distances(self, probes: Shots, subjects: Iterable[str]) -> Floats:
        rows = [self._rows.get(shot.uuid, -1) for shot in probes]
        columns = [self._columns[subject] for subject in subjects]
        return np.asarray(self._distances[np.ix_(rows, columns)])

    def require_subjects(self, subjects: Iterable[str]) -> None:
        if absent := set(subjects) - self._scored_subjects:
            names = ", ".join(self._disclosure.format_subjects(absent)[:5])
            raise UnsupportedExperimentError(
                f"{self.path.name} has no score of any shot of this study against {names}. It "
                "needs the shot's UUID as probe_template_id, and every gallery subject's id as "
                "bio_ref_subject_id."
            )


class ScoreFileComparator:
    """Looks distances up in a score file."""

    train: Shots = ()

    def __init__(self, score_file: ScoreFile, gallery: Shots) -> None:
        self._score_file, self.scale = score_file, score_file.scale
        self.gallery = select_undisputed(gallery)
        self.subjects = sorted(get_subjects(self.gallery))
        score_file.require_subjects(self.subjects)

    def compute_distances(self, probes: Shots) -> Floats:
        return self._score_file.get_distances(probes, self.subjects)

    def get_failure_reason(self, shot: Shot, modality: str) -> str | None:
        is_complete = np.isfinite(self.compute_distances((shot,))).all()
        return None if is_complete else f"scores missing from {self._score_file.path.name}"
