"""The figures of faces in a report. Only shots that consent allows to be shared go into one."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from sessions.formats.png import encode_png
from sessions.model import Shot
from station.algorithms.imaging.normalise import get_face_mask, to_face_image
from station.algorithms.imaging.types import Floats
from station.algorithms.matching.facespace import FaceSpace
from station.evaluation.results import Evaluation, Result
from station.evaluation.runner import ExperimentRunner
from station.evaluation.selector import Selector

_EIGENFACE_COUNT = 7
_MAX_EIGENFACE_SUBJECTS = 500
_EXAMPLE_COUNT = 3
_MAX_WEEK_COUNT = 10


@dataclass(frozen=True)
class FaceImage:
    label: str
    png: bytes | None
    """None if the face may not be shown, or was not found."""


@dataclass(frozen=True)
class FaceRow:
    title: str
    images: Sequence[FaceImage]


@dataclass(frozen=True)
class FaceFigure:
    kind: str
    """Its CSS class."""
    caption: str
    rows: Sequence[FaceRow]


class FaceRenderer:
    """Renders the figures of faces.

    Attributes:
        shown: By UUID, every shot that went into an image.
    """

    def __init__(self, runner: ExperimentRunner) -> None:
        self._runner, self._dataset = runner, runner.dataset
        self._disclosure = runner.dataset.disclosure
        self.shown: dict[str, Shot] = {}

    def render_figures(self, evaluations: Mapping[str, Evaluation]) -> list[FaceFigure]:
        """Return each figure for which there is a face to show."""
        figures = [
            FaceFigure(
                "eigenfaces",
                "The mean face and the first eigenfaces, with their shares of the variance, from "
                "the first shot of each subject who allows sharing.",
                list(self._render_eigenfaces()),
            ),
            FaceFigure(
                "weeks",
                "One subject's normalised face in one condition, week by week, as in paper A's "
                "figure 5.",
                list(self._render_weeks()),
            ),
        ]
        ordered = [evaluations[name] for name in sorted(evaluations, key="time-lapse".__ne__)]
        for kind, caption, render_rows in (
            (
                "mismatches",
                "The worst mismatches ({}): a probe, its own subject's gallery image, and the "
                "image that ranked first.",
                self._render_mismatches,
            ),
            (
                "fusion-gains",
                "Probes that fusion identifies and a single modality does not ({}), as in paper "
                "B's figure 5: the gallery images, then the probe images with their ranks.",
                self._render_fusion_gains,
            ),
        ):
            for evaluation in ordered:
                if rows := list(render_rows(evaluation.results)):
                    figures.append(FaceFigure(kind, caption.format(evaluation.title), rows))
                    break
        return [figure for figure in figures if figure.rows]

    def _render_eigenfaces(self) -> Iterator[FaceRow]:
        """Fit a separate face space: an experiment's may include subjects who do not share."""
        first_shots = self._dataset.select_shots(Selector(visit="first", per_subject=1))
        allowed = tuple(filter(self._disclosure.allows_face, first_shots))
        for modality in self._dataset.modalities:
            candidates = tuple(shot for shot in allowed if modality in shot.images)
            shots, vectors = self._runner.get_normalised_faces(
                modality, candidates[:_MAX_EIGENFACE_SUBJECTS]
            )
            if vectors is not None and len(shots) > 2:
                self.shown |= {shot.uuid: shot for shot in shots}
                space = FaceSpace.fit(vectors, keep=1)
                fractions = space.eigenvalues / space.eigenvalues.sum()
                eigenfaces = (
                    FaceImage(f"{index + 1} ({fractions[index]:.0%})", _encode_face(vector))
                    for index, vector in enumerate(space.basis[:_EIGENFACE_COUNT])
                )
                title = f"{modality.capitalize()}, from {len(shots)} subjects"
                yield FaceRow(title, [FaceImage("mean", _encode_face(space.mean)), *eigenfaces])

    def _render_weeks(self) -> Iterator[FaceRow]:
        """Show the subject and condition with the most images, preferring FA-LM as paper A does."""
        shots = {
            (shot.subject, shot.condition, modality, shot.week): shot
            for shot in filter(self._disclosure.allows_face, self._dataset.shots)
            for modality in shot.images
        }
        counts = Counter(key[:2] for key in shots)
        best = max(counts, key=lambda key: (counts[key], key[1] == "FA-LM"), default=None)
        for modality in self._dataset.modalities:
            weekly = [shot for key, shot in shots.items() if key[:2] == best and key[2] == modality]
            if len(weekly) > 1:
                yield FaceRow(
                    f"{modality.capitalize()}: {weekly[0].subject}, {weekly[0].condition}",
                    [
                        self._render_face(modality, shot, f"week {shot.week}")
                        for shot in weekly[:_MAX_WEEK_COUNT]
                    ],
                )

    def _render_mismatches(self, results: Sequence[Result]) -> Iterator[FaceRow]:
        """Show the worst-ranked probes of each modality, at most one per subject.

        A subject who does not share is never the probe: their lookalike would describe them.
        """
        for modality in self._dataset.modalities:
            errors = [
                (rank, index, result.outcomes)
                for result in results
                if result.modality == modality
                for index, rank in enumerate(result.outcomes.ranks.tolist())
                if 1 < rank < np.inf
                and self._disclosure.allows_subject(result.outcomes.probes[index].subject)
            ]
            subjects: set[str] = set()
            for rank, index, outcomes in sorted(errors, key=lambda error: -error[0]):
                probe = outcomes.probes[index]
                if probe.subject not in subjects and len(subjects) < _EXAMPLE_COUNT:
                    subjects.add(probe.subject)
                    references = {shot.subject: shot for shot in reversed(outcomes.gallery)}
                    shots = {
                        "probe": probe,
                        f"own, rank {rank:.0f}": references[probe.subject],
                        "rank 1": references[outcomes.best_non_mated[index]],
                    }
                    images = [self._render_shot(modality, *item) for item in shots.items()]
                    yield FaceRow(modality.capitalize(), images)

    def _render_fusion_gains(self, results: Sequence[Result]) -> Iterator[FaceRow]:
        """Show the probes with fused rank 1 on which the most modalities fail."""
        gains = []
        for fused in (result for result in results if result.modality == "fused"):
            ranks = {
                result.modality: _index_ranks(result)
                for result in results
                if result.labels == fused.labels and result.modality in fused.modalities
            }
            for probe, is_correct in zip(
                fused.outcomes.probes, fused.outcomes.correct, strict=True
            ):
                own_ranks = {name: ranks[name].get(probe.uuid, np.inf) for name in ranks}
                is_gain = is_correct and 1 < max(own_ranks.values(), default=1) < np.inf
                if is_gain and self._disclosure.allows_face(probe):
                    gains.append((probe, own_ranks, fused.outcomes.gallery))
        gains.sort(key=lambda gain: sorted(gain[1].values()), reverse=True)
        subjects: set[str] = set()
        for probe, own_ranks, gallery in gains:
            if probe.subject not in subjects and len(subjects) < _EXAMPLE_COUNT:
                subjects.add(probe.subject)
                reference = next((shot for shot in gallery if shot.subject == probe.subject), None)
                if reference:
                    images = [self._render_shot(name, "gallery", reference) for name in own_ranks]
                    images += [
                        self._render_shot(name, f"probe, rank {rank:.0f}", probe)
                        for name, rank in own_ranks.items()
                    ]
                    failed = " and ".join(name for name, rank in own_ranks.items() if rank > 1)
                    yield FaceRow(f"Wrong in {failed}; right when fused", images)

    def _render_shot(self, modality: str, role: str, shot: Shot) -> FaceImage:
        subject = self._disclosure.format_subject(shot.subject)
        label = f"{role}\n{subject}, week {shot.week}\n{shot.condition}"
        return self._render_face(modality, shot, label)

    def _render_face(self, modality: str, shot: Shot, label: str) -> FaceImage:
        if self._disclosure.allows_face(shot):
            _, vectors = self._runner.get_normalised_faces(modality, (shot,))
            if vectors is not None:
                self.shown[shot.uuid] = shot
                return FaceImage(label, _encode_face(vectors[0]))
        return FaceImage(label, None)


def _index_ranks(result: Result) -> dict[str, float]:
    uuids = (shot.uuid for shot in result.outcomes.probes)
    return dict(zip(uuids, result.outcomes.ranks.tolist(), strict=True))


def _encode_face(vector: Floats) -> bytes:
    low, high = np.percentile(vector, [0.5, 99.5])
    image = to_face_image(255 * np.clip((vector - low) / (high - low or 1), 0, 1))
    return encode_png(np.where(get_face_mask(), image, 255).astype(np.uint8))
