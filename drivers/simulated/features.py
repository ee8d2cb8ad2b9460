"""The facial features that depend on the expression, and glasses."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from drivers.simulated.canvas import Canvas, FloatMap, Patch, compute_gaussian, compute_ramp
from drivers.simulated.head import SIDES, Head, build_head
from drivers.simulated.person import Face


@dataclass(frozen=True, eq=False)
class Eye:
    window: Canvas
    x: float
    opening: Patch
    lid_shadow: Patch
    lashes: Patch
    creases: Patch
    brow: Patch


@dataclass(frozen=True, eq=False)
class Mouth:
    window: Canvas
    upper_lip: Patch
    lower_lip: Patch
    gap: Patch
    teeth: Patch
    seam: Patch
    margin: Patch
    """The lips and the adjacent skin, which have no facial hair."""


@dataclass(frozen=True, eq=False)
class FacialFeatures:
    head: Head
    relief: FloatMap
    """The head's relief with the expression applied."""
    eyes: tuple[Eye, ...]
    mouth: Mouth
    folds: Patch
    facial_hair: Patch


@lru_cache(maxsize=8)
def build_facial_features(face: Face, pitch_mm: float) -> FacialFeatures:
    head = build_head(face.appearance, pitch_mm)
    canvas, person = head.canvas, face.appearance.person
    relief = head.relief.copy()
    for side in SIDES:
        canvas.create_blob(side * 39, 29, 14, 12).add_to(relief, 5.5 * face.smile)
    folds = _build_nasolabial_folds(canvas, face, relief)
    mouth = _build_mouth(canvas, face, relief)
    facial_hair = head.facial_hair.copy()
    mouth.margin.paint_on(facial_hair, 0)
    lower = canvas.crop_window(0, 75, person.half_width + 6, 75)
    eyes = tuple(_build_eye(canvas, face, side) for side in SIDES)
    return FacialFeatures(
        head, relief, eyes, mouth, folds, lower.create_patch(facial_hair[lower.region])
    )


def _build_eye(canvas: Canvas, face: Face, side: int) -> Eye:
    appearance, person = face.appearance, face.appearance.person
    window = canvas.crop_window(side * person.eye_x, -7, 30, 26)
    outward, y = side * window.x - person.eye_x, window.y
    u = (outward + 0.3) / person.eye_half_width
    arc = np.maximum(1 - u * u, 0)
    within = compute_ramp(1.06 - np.abs(u), 0.2)
    corners = 0.9 - person.eye_slant * u
    lower = corners + (0.8 - 0.2 * face.smile) * person.eye_opening * arc * (1 + 0.2 * u)
    height = (person.eye_opening * appearance.eye_opening + 0.5) * (1 - 0.07 * face.smile)
    raised = corners - height * arc**0.75 * (1 - 0.14 * u)
    upper = lower - 0.4 * arc if face.eyes_closed else raised
    opening = window.draw_mask(np.minimum(y - upper, lower - y)) * compute_ramp(arc - 0.04, 0.08)
    lashes = window.draw_stroke(y - upper + 0.3, 0.75) * compute_ramp(1.1 - np.abs(u - 0.05), 0.25)
    creases = (
        (0.3 if face.eyes_closed else 1) * window.draw_stroke(y - raised + person.crease, 0.7)
        + 0.7 * window.draw_stroke(y - lower - 0.3, 0.55)
        + (0.25 * person.lines + 0.25 * face.smile) * compute_gaussian(y - lower - 5, 1.3)
    ) * within

    t = (outward - 2) / 23
    spine = (
        person.brow_y - appearance.brow_lift + person.brow_arch * (np.square(t - 0.15) * 1.5 - 0.5)
    )
    thickness = person.brow_thickness * (1 - 0.55 * compute_ramp(t - 0.55, 0.9))
    brow = compute_ramp(thickness - np.abs(y - spine - person.brow_slant * t), 3) * (
        compute_ramp(t + 0.92, 0.3) * compute_ramp(0.95 - t, 0.3)
    )
    return Eye(
        window,
        side * person.eye_x,
        opening=window.create_patch(opening * (not face.eyes_closed)),
        lid_shadow=window.create_patch(
            opening * np.minimum(compute_gaussian(y - upper, 1.9) + 0.7 * u**4, 1)
        ),
        lashes=window.create_patch(lashes),
        creases=window.create_patch(creases),
        brow=window.create_patch(brow),
    )


def _build_mouth(canvas: Canvas, face: Face, relief: FloatMap) -> Mouth:
    person, smile = face.appearance.person, face.smile
    centre_y = person.nose_y + person.philtrum
    window = canvas.crop_window(0, centre_y + 2, 46, 27)
    x, y = window.x, window.y
    u = x / (person.mouth_half_width + 6 * smile)
    arc = np.maximum(1 - u * u, 0)
    within = compute_ramp(arc - 0.03, 0.06)
    lift = 5 * smile - person.mouth_droop - face.appearance.mouth_droop
    top = (
        centre_y
        - 1.5 * smile
        - lift * np.minimum(u * u, 1.3)
        + 0.7 * compute_gaussian(x, 4) * (1 - smile)
    )
    bottom = top + (person.smile_gap + 1.5) * smile * arc**0.8
    lip = person.lip * face.appearance.lip_fullness * (1 - 0.25 * smile)
    upper = 0.88 * lip * arc**0.9 * (1 - 0.2 * compute_gaussian(x, 2.8))
    lower = 1.25 * lip * arc**0.7

    window.create_patch(compute_gaussian(y - top + 0.55 * lip, 0.45 * lip) * arc).add_to(
        relief, 1.9
    )
    window.create_patch(compute_gaussian(y - bottom - 0.55 * lip, 0.5 * lip) * arc).add_to(
        relief, 2.6
    )
    for side in SIDES:
        corner_x = side * (person.mouth_half_width + 6 * smile + 1)
        canvas.create_blob(corner_x, centre_y - lift - 1.5 * smile, 3.5, 3.5).add_to(
            relief, -1.2 - smile
        )

    gap = window.draw_mask(np.minimum(y - top, bottom - y)) * within * face.smiling
    between = 1 - 0.3 * window.draw_stroke((x + 3.8) % 7.6 - 3.8, 0.4)
    teeth = gap * compute_ramp(top + 7 - y, 1.2) * compute_ramp(0.72 - np.abs(u), 0.45) * between
    outside = np.maximum(
        np.maximum(top - upper - y, y - bottom - lower - 1), (np.abs(u) - 0.95) * 25
    )
    return Mouth(
        window,
        upper_lip=window.create_patch(
            window.draw_mask(y - top + upper, 1.6) * window.draw_mask(top + 0.5 - y) * within
        ),
        lower_lip=window.create_patch(
            window.draw_mask(bottom + lower - y, 2.4) * window.draw_mask(y - top) * within
        ),
        gap=window.create_patch(gap),
        teeth=window.create_patch(teeth),
        seam=window.create_patch(
            window.draw_stroke(y - top, 0.65) * compute_ramp(1.06 - np.abs(u), 0.12)
        ),
        margin=window.create_patch(compute_ramp(0.3 - outside, 3)),
    )


def _build_nasolabial_folds(canvas: Canvas, face: Face, relief: FloatMap) -> Patch:
    """Add the nasolabial folds to `relief`, and return their shading."""
    person = face.appearance.person
    window = canvas.crop_window(0, person.nose_y + 20, 62, 34)
    t = np.maximum((window.y - person.nose_y + 3) / (person.philtrum + 3), 0)
    spread_mm = person.mouth_half_width + 5 + 8 * face.smile - person.nose_half_width
    offset = (
        np.abs(window.x) - person.nose_half_width - 1 - spread_mm * np.sin(np.minimum(t, 1.4) * 1.4)
    )
    depth = (
        (0.5 * person.lines + 0.75 * face.smile)
        * compute_ramp(t - 0.15, 0.3)
        * compute_ramp(1.0 - t, 0.7)
    )
    window.create_patch(
        depth * (compute_gaussian(offset - 6, 4.5) - 0.6 * compute_gaussian(offset, 2.2))
    ).add_to(relief, 1.5)
    return window.create_patch(depth * compute_gaussian(offset, 1.7))


def build_glasses(canvas: Canvas, face: Face) -> tuple[Patch, Patch]:
    """Return the masks of the lenses and of the frame."""
    person = face.appearance.person
    window = canvas.crop_window(0, 2, person.half_width + 2, 26)
    x, y = np.abs(window.x), window.y
    inside = 17 * (
        1 - np.cbrt(np.abs((x - person.eye_x - 1) / 25) ** 3 + np.abs((y - 2) / 18) ** 3)
    )
    bridge_and_arms = window.draw_mask(1.3 - np.abs(y + 5)) * (inside < 0)
    frame = np.maximum(window.draw_mask(1.1 - np.abs(inside)), bridge_and_arms)
    return window.create_patch(window.draw_mask(inside)), window.create_patch(frame)
