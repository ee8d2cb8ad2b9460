"""Writes the scores of an evaluation's trials as files."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from sessions.record import Record
from station.evaluation.selection import get_subjects
from station.evaluation.trial_scores import TrialScores
from station.exchange.exporting.scores import ScoreMatrix, write_scores


def export_scores(record: Record, trials: Sequence[TrialScores], path: Path) -> list[Path]:
    """Write the last trial to `path` and the others beside it. Return the paths in trial order."""
    paths = [
        path.with_stem("-".join([path.stem, *re.findall(r"[^\W_]+", " ".join(words))]))
        for words in ([*scores.trial.labels.values(), scores.trial.name] for scores in trials[:-1])
    ] + [path]
    # `path` comes first, so that no file is left behind if it cannot be written.
    for scores, file in reversed(list(zip(trials, paths, strict=True))):
        write_scores(file, _iter_matrices(scores))
        gallery = (shot for fold in scores.trial.split.folds for shot in fold.gallery)
        uuids = [shot.uuid for shot in (*scores.probes, *gallery)]
        record.exports.log_export(file, "scores", shots=uuids, internal=True)
    return paths


def _iter_matrices(scores: TrialScores) -> Iterator[ScoreMatrix]:
    for fold in scores.folds:
        probes = [group[0] for group in fold.probes]
        # A subject with no gallery face gets a column too, so that their probes count as misses.
        unenrolled = sorted(get_subjects(probes) - set(fold.subjects))
        for rows, distances in fold.iter_distances(fold.probes):
            yield ScoreMatrix(
                [shot.uuid for shot in probes[rows]],
                [shot.subject for shot in probes[rows]],
                fold.subjects + unenrolled,
                np.pad(distances, ((0, 0), (0, len(unenrolled))), constant_values=np.inf),
            )
