"""The temperature of a head's surface, in degrees Celsius."""

from functools import lru_cache

import cv2
import numpy as np

from drivers.simulated.canvas import Canvas, FloatMap
from drivers.simulated.features import build_facial_features, build_glasses
from drivers.simulated.head import SIDES, build_head
from drivers.simulated.person import Face, Headwear, Person, WeeklyAppearance, create_rng
from drivers.simulated.surface import Surface

PITCH_MM = 1.5

_INSULATION = {Headwear.SHAVED: 0.15, Headwear.SHORT: 0.5, Headwear.SCARF: 0.45}
"""A covered scalp's temperature drop, as a fraction of skin minus room temperature."""

_VESSELS = (
    # Where each starts (x, y), its heading from straight down in radians, and its length.
    (9, -12, 3.0, 60),  # supratrochlear
    (24, -22, 2.7, 45),  # supraorbital
    (64, -6, -2.6, 65),  # temporal
    (13, 6, 0.4, 55),  # angular
    (52, 88, -2.6, 55),  # facial
    (36, 118, -0.1, 60),  # jugular
)


@lru_cache(maxsize=6)
def build_thermal_surface(face: Face) -> Surface:
    features = build_facial_features(face, PITCH_MM)
    head, appearance, person = features.head, face.appearance, face.appearance.person
    canvas = head.canvas
    celsius = _build_perfusion_map(appearance).copy()

    for side in SIDES:
        canvas.create_blob(side * 39, 30, 13, 11).add_to(celsius, -0.15 * face.smile)
    features.folds.add_to(celsius, 0.45)
    features.facial_hair.add_to(
        celsius, -2.6 if person.beard else -1.5 * appearance.stubble * person.shaves
    )
    features.mouth.upper_lip.add_to(celsius, 0.25)
    features.mouth.seam.add_to(celsius, 1.2)
    features.mouth.gap.add_to(celsius, 0.6)
    features.mouth.teeth.add_to(celsius, -1.9)
    for eye in features.eyes:
        eye.brow.add_to(celsius, -1.7 * person.brow_density)
        eye.opening.add_to(celsius, -0.7)
        eye.lashes.add_to(celsius, -1.0)
        eye.creases.add_to(celsius, 0.3)
    if face.cold:
        _apply_cold_exposure(canvas, person, celsius, head.face + head.ears)

    covered = appearance.room_c + (person.skin_c - appearance.room_c) * (
        1 - _INSULATION.get(person.headwear, 0.62)
    )
    canvas.create_patch(head.hair).paint_on(celsius, covered + 0.3 * head.strands)
    if face.glasses:
        for patch in build_glasses(canvas, face):
            patch.paint_on(celsius, appearance.room_c + 3.5)

    # Skin emits less, and reflects more of the room, where it is seen at a grazing angle.
    facing = -Surface(canvas, features.relief, head.cover, celsius).normals[..., 2]
    celsius -= (celsius - appearance.room_c) * 0.2 * (1 - facing) ** 3
    return Surface(canvas, features.relief, head.cover, celsius)


@lru_cache(maxsize=3)
def _build_perfusion_map(appearance: WeeklyAppearance) -> FloatMap:
    """Return the temperature of bare skin: the person's pattern plus the week's perfusion."""
    head, person = build_head(appearance, PITCH_MM), appearance.person
    canvas = head.canvas
    person_rng, weekly_rng = create_rng("heat", person.key), create_rng("heat", appearance.key)
    celsius = canvas.create_map(person.skin_c + appearance.skin_k)
    celsius += 0.18 * canvas.generate_noise(person_rng, 20) + 0.06 * canvas.generate_noise(
        person_rng, 9
    )
    celsius += 0.35 * canvas.generate_noise(weekly_rng, 24) + 0.195 * canvas.generate_noise(
        weekly_rng, 11
    )
    celsius += person.veins_k * appearance.vein_dilation * _build_vein_map(person)
    celsius += 0.6 * head.jaw_shadow - 2.8 * head.ears

    canvas.create_blob(0, -42, 36, 17).add_to(celsius, person.forehead_k + appearance.forehead_k)
    canvas.create_blob(0, person.nose_y - 5, 10.5, 15).add_to(
        celsius, min(person.nose_k + appearance.nose_k, 0.5)
    )
    canvas.create_blob(0, person.chin_y - 14, 18, 12).add_to(
        celsius, person.chin_k + appearance.chin_k
    )
    for side in SIDES:
        uneven_k = weekly_rng.normal(0, 0.15)
        canvas.create_blob(side * 43, 36, 16, 19).add_to(
            celsius, person.cheeks_k + appearance.cheeks_k + uneven_k
        )
    # A soft limit keeps exposed skin cooler than the inner corners of the eyes.
    celsius -= 0.25 * np.logaddexp(0, 2 * (celsius - person.skin_c - appearance.skin_k - 0.6))
    for side in SIDES:
        canvas.create_blob(side * (person.eye_x - 16), 0, 5.5, 7).add_to(
            celsius, person.eye_corner_k
        )
        canvas.create_blob(side * person.eye_x, -1, 14, 9).add_to(celsius, 0.5)
        canvas.create_blob(side * 0.5 * person.nose_half_width, person.nose_y + 6, 3.5, 2.5).add_to(
            celsius, appearance.breath_k
        )
    return celsius


@lru_cache(maxsize=8)
def _build_vein_map(person: Person) -> FloatMap:
    """Return the vessels: branching random walks from anatomical starting points."""
    canvas = Canvas.from_extent(112, -150, 200, PITCH_MM)
    rng = create_rng("veins", person.key)
    vessels = np.zeros(canvas.shape, np.uint8)
    step_mm, fraction_bits = 5.0, 4
    for side in SIDES:
        for x, y, heading, length in _VESSELS:
            start = rng.normal((x, y), 4)
            for scale in (1.0, 0.6):
                steps = int(scale * length / step_mm)
                headings = (
                    heading + rng.normal(0, 0.25 / scale**2) + rng.normal(0, 0.25, steps).cumsum()
                )
                path = start + step_mm * np.c_[np.sin(headings), np.cos(headings)].cumsum(axis=0)
                cells = np.c_[canvas.locate_cell(side * path[:, 0], path[:, 1])] * 2**fraction_bits
                warmth = 255 * scale * rng.uniform(0.5, 1)
                cv2.polylines(
                    vessels, [cells.astype(np.int32)], False, warmth, 2, cv2.LINE_AA, fraction_bits
                )
                start = path[steps // 3]
    return canvas.blur_map(vessels * np.float32(1.4 / 255), 2.0)


def _apply_cold_exposure(
    canvas: Canvas, person: Person, celsius: FloatMap, exposed: FloatMap
) -> None:
    """Cool `celsius` as after a walk in winter, most at the nose and cheeks."""
    celsius -= 2.2 * exposed
    canvas.create_blob(0, person.nose_y - 5, 12, 17).add_to(celsius, -6)
    canvas.create_blob(0, person.chin_y - 14, 18, 12).add_to(celsius, -2.5)
    for side in SIDES:
        canvas.create_blob(side * 44, 34, 17, 20).add_to(celsius, -4)
        canvas.create_blob(side * (person.eye_x - 12), 0, 10, 9).add_to(celsius, 1.5)
