"""Random training samples for the eye, smile and occlusion models.

A sampler's `draw_sample` returns the face that it used, the inputs, and the targets. A target
that is unknown is NaN.
"""

from collections import Counter

import cv2
import numpy as np
from sklearn.linear_model import LogisticRegression

from benchmarks.training import visible_synthesis
from benchmarks.training.canvas import Canvas, degrade_image, draw_jitter, vary_lighting
from benchmarks.training.faces import MAX_CLOSED_EYELID_RATIO, MIN_OPEN_EYELID_RATIO
from station.algorithms.inference import inputs


class Sampler:
    """Draws faces so that each dataset has the given share of the samples."""

    def __init__(self, faces, canvas, dataset_shares):
        self.faces = [face for face in faces if face.dataset in dataset_shares]
        self.canvas = canvas
        self.pixels = {face: canvas.extract_face(face.image, face.eyes) for face in self.faces}
        counts = Counter(face.dataset for face in self.faces)
        weights = [dataset_shares[face.dataset] / counts[face.dataset] for face in self.faces]
        self._cumulative_weights = np.cumsum(weights) / sum(weights)

    def draw_face(self, rng):
        """Return a random face and its pixels on the canvas."""
        face = self.faces[np.searchsorted(self._cumulative_weights, rng.random())]
        return face, self.pixels[face]

    def add_accessories(self, rng, face, pixels):
        """Sometimes add glasses, a beard or a fringe, none of which is a fault."""
        may_have_glasses = face.dataset == "orl" or "glasses" in face.tags
        if not may_have_glasses and rng.random() < 0.15:
            pixels = visible_synthesis.draw_glasses(rng, self.canvas, pixels)
        if rng.random() < 0.2:
            pixels = visible_synthesis.draw_beard(rng, self.canvas, pixels)
        if rng.random() < 0.12:
            pixels, _ = visible_synthesis.draw_hair(rng, self.canvas, pixels, covers_eyes=False)
        return pixels


class EyeSampler(Sampler):
    """Target: whether the eye is open."""

    def __init__(self, faces):
        shares = {
            "london": 4,
            "orl": 3.5,
            "csu-scraps": 0.6,
            "speakingfaces": 0.3,
            "simulated": 1.6,
        }
        super().__init__(faces, Canvas(1.1, 70), shares)
        self._closed_faces = [
            face
            for face in self.faces
            if face.dataset == "orl" and np.mean(face.eyelid_ratios) < MAX_CLOSED_EYELID_RATIO
        ]
        self._blinks = [face for face in self.faces if "blink" in face.tags]

    def draw_sample(self, rng):
        """Draw an open eye, a narrowed one, a synthetically closed one or a real closed one."""
        face, pixels = self.draw_face(rng)
        side, is_open = int(rng.integers(2)), rng.random() < 0.55
        if face.dataset == "simulated" or (not is_open and rng.random() < 0.15):
            if not is_open:
                face = rng.choice(self._blinks if face.landmarks is None else self._closed_faces)
            pixels, is_open = self.pixels[face], is_open and "blink" not in face.tags
        elif (ratio := face.eyelid_ratios[side]) < MIN_OPEN_EYELID_RATIO:
            return self.draw_sample(rng)
        elif not is_open or (face.dataset == "london" and rng.random() < 0.55):
            opening = min(rng.uniform(0.13, 0.24) / ratio, 1) if is_open else 0
            pixels = visible_synthesis.move_eyelids(
                rng, self.canvas, pixels, face.landmarks, side, opening
            )
        pixels = self.add_accessories(rng, face, pixels)
        pixels = np.ascontiguousarray(pixels[:, ::-1]) if side else pixels
        shift, similarity = draw_jitter(rng, rng.choice([0.02, 0.05]), 0.08, 5)
        patch = self.canvas.sample_window(
            pixels, inputs.EYE_WINDOW, shift + (similarity - 1) / 2, similarity
        )
        max_blur_px = 1.3 if face.dataset in ("london", "simulated") else 0.6
        patch = degrade_image(rng, vary_lighting(rng, patch), max_blur_px, 0.2)
        return face, [inputs.normalise_patch(patch)], [is_open]


class SmileSampler(Sampler):
    """Target: the probability of a smile."""

    def __init__(self, faces):
        shares = {"london": 6, "orl": 1.6, "csu-scraps": 0.6, "simulated": 3}
        super().__init__([face for face in faces if abs(face.yaw_deg) < 15], Canvas(2, 54), shares)
        self._smile_probabilities = _label_smiles(self.faces)

    def draw_sample(self, rng):
        """Draw a face, with a small change of pose."""
        face, pixels = self.draw_face(rng)
        if rng.random() < 0.3:
            pixels = self.canvas.turn_head(pixels, rng.normal(0, 5))
        if rng.random() < 0.3:
            pixels = self.add_accessories(rng, face, pixels)
        patch = self.canvas.sample_window(
            pixels, inputs.SMILE_WINDOW, *draw_jitter(rng, 0.02, 0.025, 1.5)
        )
        patch = patch[:, ::-1] if rng.random() < 0.5 else patch
        patch = degrade_image(rng, vary_lighting(rng, patch), 0.8, 0.08)
        histograms = inputs.compute_gradient_histograms(np.maximum(patch, 0))
        return face, [histograms], [self._smile_probabilities[face]]


def _label_smiles(faces):
    """Return each face's smile probability: its condition, or else an estimate from its mesh."""

    def compute_features(face):
        points = face.landmarks
        width = np.linalg.norm(points[61] - points[291])
        corners_v = points[[61, 291], 1].mean()
        lifts = points[[0, 13, 14, 17], 1] - corners_v
        return 20 * np.array([width, *lifts])

    probabilities = {face: float("FB" in face.tags) for face in faces}
    for fold in {face.fold for face in faces}:
        known = [face for face in faces if face.dataset == "london" and face.fold != fold]
        teacher = LogisticRegression().fit(
            [compute_features(face) for face in known], ["FB" in face.tags for face in known]
        )
        for face in faces:
            if face.fold == fold and face.dataset not in ("london", "simulated"):
                probabilities[face] = teacher.predict_proba([compute_features(face)])[0, 1]
    return probabilities


class OcclusionSampler(Sampler):
    """Targets: whether the face is occluded, then the coverage on a 4×4 grid as an auxiliary."""

    def __init__(self, faces):
        shares = {"london": 4, "orl": 3, "csu-scraps": 0.8, "speakingfaces": 0.4, "simulated": 1.8}
        super().__init__(
            [face for face in faces if "whole" not in face.tags], Canvas(2, 36), shares
        )

    def draw_sample(self, rng):
        """Draw a face with or without an occluder."""
        face, pixels = self.draw_face(rng)
        if face.landmarks is not None and rng.random() < 0.05:
            for side in range(int(rng.integers(2)), 2):
                pixels = visible_synthesis.move_eyelids(
                    rng, self.canvas, pixels, face.landmarks, side, 0
                )
        pixels = self.add_accessories(rng, face, pixels)
        if rng.random() < 0.15:
            pixels = self.canvas.turn_head(pixels, rng.normal(0, 14))
        if rng.random() < 0.15:
            pixels = self.canvas.crop_tightly(rng, pixels)
        is_occluded, coverage = rng.random() < 0.5, np.zeros_like(pixels)
        if is_occluded:
            pixels, coverage = visible_synthesis.draw_occluder(rng, self.canvas, pixels)
        jitter = draw_jitter(rng, *((0.025, 0.04, 2), (0.06, 0.08, 5))[int(rng.random() < 0.3)])
        patch, coverage = (
            self.canvas.sample_window(layer, inputs.OCCLUSION_WINDOW, *jitter)
            for layer in (pixels, coverage)
        )
        if rng.random() < 0.5:
            patch, coverage = patch[:, ::-1], coverage[:, ::-1]
        patch = degrade_image(rng, vary_lighting(rng, patch), 0.8, 0.15)
        grid = np.sqrt(cv2.resize(coverage, (4, 4), interpolation=cv2.INTER_AREA))
        return face, [inputs.normalise_patch(patch)], [is_occluded, *grid.ravel()]
