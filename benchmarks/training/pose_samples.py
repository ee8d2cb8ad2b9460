"""Random training samples for the proposal and pose networks."""

import cv2
import numpy as np

from benchmarks.training import thermal_synthesis, visible_synthesis
from benchmarks.training.canvas import (
    Canvas,
    blend_overlay,
    degrade_image,
    draw_jitter,
    vary_lighting,
)
from benchmarks.training.samples import Sampler
from station.algorithms.detection.pose import find_poses
from station.algorithms.inference import inputs

_EYE_POSITIONS = np.array([-0.5, 0.5])


class PoseSampler(Sampler):
    """Inputs for the pose and the proposal network.

    Targets: whether there is a face, whether it wears glasses, its yaw, and the eyes' offsets.
    """

    modality: str
    _WINDOW = inputs.InputWindow(0.0, inputs.POSE_WINDOW.centre_v, 64, 14.0)

    def __init__(self, faces, dataset_shares, backgrounds):
        super().__init__(faces, Canvas(3.2, 20), dataset_shares)
        self._backgrounds = backgrounds
        self._false_detections = []

    def render_scene(self, rng, face, pixels):
        """Return the face in an augmented scene, and whether it wears glasses."""
        raise NotImplementedError

    def render_empty_scene(self, rng):
        """Return a scene with no face."""
        pixels = thermal_synthesis.draw_room(rng, self.canvas)
        if rng.random() < 0.6:
            pixels = thermal_synthesis.draw_body(rng, self.canvas, pixels)
        if rng.random() < 0.7:
            pixels = thermal_synthesis.draw_blank_head(rng, self.canvas, pixels)
        return pixels

    def draw_background(self, rng):
        """Return a random part of a real image that shows no face."""
        image = self._backgrounds[rng.integers(len(self._backgrounds))]
        size = int(rng.uniform(0.15, 1) * min(image.shape))
        top, left = (rng.integers(length - size + 1) for length in image.shape)
        part = np.rot90(image[top : top + size, left : left + size], rng.integers(4))
        return cv2.resize(part.astype(np.float32), self.canvas.u.shape)

    def mine_false_detections(self, rng, scene_count):
        """Collect the windows without a face that the current networks come close to accepting."""
        for _ in range(scene_count):
            face, pixels = self.draw_face(rng)
            has_face = rng.random() < 0.55
            if has_face and rng.random() < 0.7:
                pixels, _ = self.render_scene(rng, face, pixels)
            elif not has_face:
                is_real = rng.random() < 0.5
                pixels = self.draw_background(rng) if is_real else self.render_empty_scene(rng)
            if rng.random() < 0.25:
                pixels = self.canvas.crop_tightly(rng, pixels)
            for pose in find_poses(self.modality, pixels, 8, min_logit=-1.5):
                points = pose.eyes.points / self.canvas.eye_distance_px - self.canvas.radius
                left, right = points @ (1, 1j)
                shift, similarity = (left + right) / 2, right - left
                if not has_face or abs(shift) > 0.8 or not 0.5 < abs(similarity) < 2:
                    self._false_detections.append((face, pixels, shift, similarity))

    def draw_sample(self, rng):
        """Draw a roughly aligned face, or one of several kinds of window that hold none."""
        face, pixels = self.draw_face(rng)
        pixels, has_glasses = self.render_scene(rng, face, pixels)
        yaw_deg = face.yaw_deg
        if abs(yaw_deg) < 12 and rng.random() < 0.4:
            turn_deg = rng.uniform(-48, 48)
            pixels, yaw_deg = self.canvas.turn_head(pixels, turn_deg), yaw_deg + turn_deg
            # A turn shortens the eye distance and leaves the height of the face as it is.
            stretch = 1 / np.cos(np.radians(turn_deg))
        else:
            stretch = 1
        stretch *= np.exp(rng.normal(0, 0.05))
        matrix = np.array([[1, 0, 0], [0, stretch, (1 - stretch) * (self.canvas.size_px - 1) / 2]])
        pixels = cv2.warpAffine(pixels, matrix, pixels.shape, borderMode=cv2.BORDER_REPLICATE)
        if rng.random() < 0.2:
            pixels = self.canvas.crop_tightly(rng, pixels)
        if rng.random() < 0.5:
            pixels, yaw_deg = np.ascontiguousarray(pixels[:, ::-1]), -yaw_deg
        spread = rng.choice([0.25, 1])
        shift, similarity = draw_jitter(rng, 0.19 * spread, 0.18 * spread, 12 * spread)
        offsets = (_EYE_POSITIONS - shift) / similarity - _EYE_POSITIONS
        targets = [1, has_glasses, yaw_deg / inputs.YAW_UNIT_DEG, *offsets.view(float)]
        if (kind := rng.random()) < 0.42:
            targets = [0, *[np.nan] * 6]
            if self._false_detections and rng.random() < 0.45:
                index = rng.integers(len(self._false_detections))
                face, pixels, mined_shift, mined_similarity = self._false_detections[index]
                shift, similarity = draw_jitter(rng, 0.08, 0.08, 5)
                shift = mined_shift + mined_similarity * shift
                similarity *= mined_similarity
            elif kind < 0.13:
                shift = rng.uniform(0.95, 2.6) * np.exp(2j * np.pi * rng.random())
                similarity *= np.exp(rng.uniform(-0.7, 0.3))
            elif kind < 0.17:
                shift, similarity = complex(*rng.uniform(-1, 1.3, 2)), rng.uniform(0.25, 0.45)
            elif kind < 0.2:
                shift, similarity = shift + 0.6j, similarity * 1j ** rng.integers(1, 4)
            else:
                pixels = self.draw_background(rng) if kind < 0.3 else self.render_empty_scene(rng)
        patch = self.canvas.sample_window(pixels, self._WINDOW, shift, similarity)
        patch = degrade_image(rng, patch, 1.0, 0.25)
        coarse = inputs.normalise_frame(cv2.resize(patch, (32, 32), interpolation=cv2.INTER_AREA))
        return face, [inputs.normalise_patch(patch[8:-8, 8:-8]), coarse[4:-4, 4:-4]], targets


class VisiblePoseSampler(PoseSampler):
    """Visible faces, some of them occluded."""

    modality = "visible"

    def __init__(self, faces, backgrounds):
        shares = {"london": 3, "orl": 3, "csu-scraps": 1.6, "speakingfaces": 0.6, "simulated": 1.8}
        super().__init__(faces, shares, backgrounds)

    def render_scene(self, rng, face, pixels):
        """Vary the background, the accessories and the light."""
        if rng.random() < 0.4:
            head = self.canvas.draw_oval((0, 0.3), rng.uniform((1.2, 1.8), (1.6, 2.6)))
            background = self.draw_background(rng)
            background *= rng.uniform(0.2, 1.2) * pixels.max() / (background.max() + 1e-6)
            pixels = blend_overlay(background, pixels, head)
        pixels = self.add_accessories(rng, face, pixels)
        if rng.random() < 0.25:
            pixels, _ = visible_synthesis.draw_occluder(rng, self.canvas, pixels)
        return vary_lighting(rng, np.maximum(pixels, 0)), np.nan


class ThermalPoseSampler(PoseSampler):
    """Thermal faces in rooms with warm objects."""

    modality = "thermal"

    def __init__(self, faces, backgrounds):
        shares = {"puj-t360": 6, "speakingfaces": 1, "simulated": 3}
        super().__init__(faces, shares, backgrounds)

    def render_scene(self, rng, face, pixels):
        """Scale the face's levels, and put it in front of a body and a room."""
        skin_level = visible_synthesis.get_skin_level(self.canvas, pixels)
        room = thermal_synthesis.draw_room(rng, self.canvas)
        if face.dataset == "puj-t360":
            head = cv2.erode((pixels > 0.45 * skin_level).astype(np.float32), np.ones((3, 3)))
            levels = 1 + (pixels / skin_level - 1) * np.exp(rng.uniform(-0.7, 0.7))
            is_bare = rng.random() < 0.15
            scene = 0 * room if is_bare else thermal_synthesis.draw_body(rng, self.canvas, room)
        else:
            room_level = pixels.min()
            levels = (pixels - room_level) / (skin_level - room_level)
            head, scene = np.clip((levels - 0.15) / 0.15, 0, 1), room
        levels = thermal_synthesis.vary_skin(rng, self.canvas, levels)
        pixels = blend_overlay(scene, levels, self.canvas.blur(head, 0.03))
        has_glasses = "glasses" in face.tags
        if not has_glasses and abs(face.yaw_deg) < 15 and rng.random() < 0.22:
            pixels, has_glasses = thermal_synthesis.draw_lenses(rng, self.canvas, pixels), True
        if rng.random() < 0.3:
            # The tone curve of an 8-bit camera.
            pixels = np.clip(pixels, rng.uniform(-0.2, 0.6), 1.5) + 0.2
            pixels **= np.float32(np.exp(rng.normal(0, 0.6)))
        return pixels, has_glasses
