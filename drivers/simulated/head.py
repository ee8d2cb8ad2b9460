"""The parts of a head that no expression changes: skull, nose, ears, neck and hair."""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from drivers.simulated.canvas import Canvas, FloatMap, compute_gaussian, compute_ramp
from drivers.simulated.person import Headwear, Person, WeeklyAppearance, create_rng

SIDES = (-1, 1)
_SKULL_DEPTH = 62.0
_EYE_DEPTH = 13.0
"""In mm behind the front of the skull. Relief is measured from the plane of the eyes."""
_OUTLINE_RELIEF_MM = -58.0
"""The relief at and outside the head's outline."""


@dataclass(frozen=True, eq=False)
class Head:
    canvas: Canvas
    relief: FloatMap
    """Millimetres towards the cameras."""
    cover: FloatMap
    """1 where there is head, neck or hair."""
    face: FloatMap
    ears: FloatMap
    hair: FloatMap
    """Hair, or the cloth that covers it."""
    strands: FloatMap
    """The zero-mean texture of the hair or cloth."""
    jaw_shadow: FloatMap
    facial_hair: FloatMap
    """The mask of the beard region."""


@lru_cache(maxsize=6)
def build_head(appearance: WeeklyAppearance, pitch_mm: float) -> Head:
    person = appearance.person
    canvas = Canvas.from_extent(112, -150, 200, pitch_mm)
    x, y = canvas.x, canvas.y

    half_width = person.half_width * canvas.interpolate_profile(
        (-60, -15, 15, 70, person.chin_y), (1.03, 0.99, 1.0, person.jaw, person.jaw - 0.1), 12
    )
    across = np.square(x / half_width)
    along = np.where(y < 0, -y / person.crown, y / person.chin_y)
    inside = (1 - across - along ** np.where(y < 0, 2.6, person.chin_squareness + 0.7)).astype("f4")
    inside_mm = inside * (person.half_width / 2)
    face = canvas.draw_mask(inside_mm)

    dome = 1 - across - np.where(y < 0, 0.95 * along**3, 0.5 * along**5)
    relief = _SKULL_DEPTH * (np.sqrt(np.maximum(dome, 0) + 0.02) - 1) + _EYE_DEPTH
    relief -= 7 * np.square(1 - compute_ramp(inside_mm - 5, 10)) * compute_ramp(y - 50, 40)
    relief += 0.55 * canvas.generate_noise(create_rng("bones", person.key), 22)
    relief += 0.55 * canvas.generate_noise(create_rng("puffiness", appearance.key), 22)
    _add_facial_relief(canvas, person, relief)

    neck_width = person.neck + canvas.interpolate_profile((60, 108, 130, 155), (2, 0, 4, 26), 8)
    neck = canvas.draw_mask(neck_width - np.abs(x)) * (y > 30)
    behind = (
        _OUTLINE_RELIEF_MM + 30 * np.sqrt(np.maximum(1 - np.square(x / neck_width), 0) + 0.02) - 4
    )
    ears = _build_ears(canvas, person, behind) * (1 - face)
    canvas.create_patch(compute_ramp(0.5 - inside_mm, 5)).paint_on(relief, behind)
    jaw_shadow = (1 - face) * compute_ramp(inside_mm + 22, 50) * compute_ramp(y - 45, 30)

    hair, strands = _build_hair(canvas, appearance, inside_mm, relief)
    cover = np.maximum(np.minimum(face + neck + ears, 1), hair)
    cheek_line = (
        person.nose_y
        + 10
        + 10 * compute_gaussian(np.abs(x) - 36, 13)
        - 42 * compute_ramp(np.abs(x) - 60, 22)
    )
    facial_hair = compute_ramp(y - cheek_line, 9) * compute_ramp(inside_mm + 5, 8) * (1 - ears)
    return Head(canvas, relief, cover, face, ears, hair, strands, jaw_shadow, facial_hair)


def _add_facial_relief(canvas: Canvas, person: Person, relief: FloatMap) -> None:
    for side in SIDES:
        canvas.create_blob(side * (person.eye_x - 4), -2, 15, 10.5).add_to(
            relief, -person.socket - 2
        )
        canvas.create_blob(side * person.eye_x, 0, 9.5, 6.5).add_to(relief, 4.5)
        canvas.create_blob(side * 28, person.brow_y - 1, 19, 7).add_to(relief, 2.2)
        canvas.create_blob(side * 47, 25, 15, 14).add_to(relief, person.cheekbone)
        canvas.create_blob(side * 64, -24, 9, 15).add_to(relief, -2.5)
    mouth_y = person.nose_y + person.philtrum
    canvas.create_blob(0, mouth_y - 4, 21, 16).add_to(relief, 5.5)
    canvas.create_blob(0, mouth_y + 17, 14, 4.5).add_to(relief, -2)
    canvas.create_blob(0, person.chin_y - 15, 17, 12).add_to(relief, person.chin_relief)
    canvas.create_blob(0, person.nose_y + 18, 2.4, 5).add_to(relief, -0.8)

    nose = canvas.crop_window(0, 14, 36, 48)
    tip = person.nose_y
    height = nose.interpolate_profile(
        (-24, -6, tip - 5, tip + 1, tip + 6, tip + 11),
        (
            0,
            person.nose_bridge * 0.5,
            person.nose_relief,
            person.nose_relief,
            0.55 * person.nose_relief,
            0,
        ),
        2.2,
    )
    width = nose.interpolate_profile(
        (-20, -4, tip - 12, tip + 8), (9, 6.2, 8.2, 0.52 * person.nose_half_width), 4
    )
    ridge = height * compute_gaussian(
        nose.x - person.nose_bend * compute_ramp(nose.y - 18, 40), width
    )
    wing = np.square((np.abs(nose.x) - person.nose_half_width + 7.5) / 7.5) + np.square(
        (nose.y - tip - 2) / 7
    )
    wings = nose.blur_map(9.5 * np.sqrt(np.maximum(1 - wing, 0)), 1.1)
    nose.create_patch(np.cbrt(ridge**3 + wings**3)).add_to(relief, 1)


def _build_ears(canvas: Canvas, person: Person, relief: FloatMap) -> FloatMap:
    ears = canvas.create_map(0)
    for side in SIDES:
        window = canvas.crop_window(side * person.half_width, 17, 22, 34)
        out = side * window.x - person.half_width + 2 + 0.16 * (window.y - 17)
        radius = np.hypot(out / (person.ear + 4), (window.y - 17) / 28)
        window.create_patch(window.draw_mask((1 - radius) * 12)).add_to(ears, 1)
        window.create_patch(compute_gaussian(radius - 0.82, 0.15)).add_to(relief, 3.5)
    return ears


def _build_hair(
    canvas: Canvas, appearance: WeeklyAppearance, skull_mm: FloatMap, relief: FloatMap
) -> tuple[FloatMap, FloatMap]:
    """Return the mask and texture of the hair or covering, and add its volume to `relief`."""
    person, x, y = appearance.person, canvas.x, canvas.y
    style = person.headwear
    strands = _build_hair_texture(canvas, appearance)
    depth = {
        Headwear.SHAVED: 1.0,
        Headwear.CURLY: 1.5 * person.hair_depth + 6,
        Headwear.TURBAN: 21.0,
    }.get(style, person.hair_depth)
    is_long = style in (Headwear.LONG, Headwear.SCARF)
    is_cloth = style in (Headwear.SCARF, Headwear.TURBAN)
    roughness = {Headwear.CURLY: 1.6, Headwear.SHAVED: 0.3}.get(style, 0.0 if is_cloth else 0.9)

    side_depth = depth * (1.2 if is_long else 0.7) + 3
    taper = (
        canvas.interpolate_profile((30, 120, 200), (1, 0.82 if is_cloth else 1.0, 1.05), 15)
        if is_long
        else canvas.interpolate_profile(
            (-30, 22), (1, person.half_width / (person.half_width + side_depth)), 8
        )
    )
    above = np.maximum(-y - 10, 0) / (person.crown + depth - 10)
    dome = 1 - np.square(x / ((person.half_width + side_depth) * taper)) - above**2.4
    outline = canvas.draw_mask(dome * 40 + roughness * strands, 2 * roughness)

    temple = np.abs(x) / (person.half_width - 4)
    if is_cloth:
        peak = 0.42 * np.abs(x) - 12 if style is Headwear.TURBAN else 0.004 * x * x
        hairline = -54 + 0.5 * appearance.fringe + peak + 32 * temple**6
    else:
        fringe = 0.0 if style is Headwear.SHAVED else 1.0
        loose = fringe * (appearance.fringe + (appearance.sweep - person.parting / 220) * x)
        parted = -9 * compute_gaussian(x - person.parting, 11) + 14 * temple**2 if is_long else 0
        hairline = -person.hairline + loose + parted + 50 * temple**7
    over = hairline - y
    if style is Headwear.SCARF:
        scalp = np.maximum(canvas.draw_mask(over), canvas.draw_mask(3.5 - skull_mm))
    elif is_long:
        beside = canvas.draw_mask(2 - skull_mm) * compute_ramp(np.abs(x) - person.neck + 3, 4)
        scalp = np.maximum(canvas.draw_mask(over + 2 * strands, 4) * (y < 45), beside)
        scalp *= compute_ramp(person.hair_length - y + 7 * strands, 10)
    else:
        sideburn = 14 - y - 2.2 * np.maximum(np.abs(x) - person.half_width + 3, 0) * (y > -14)
        sideburn = np.maximum(sideburn, -9 - y)
        scalp = canvas.draw_mask(
            np.minimum(over, sideburn) + 2 * roughness * strands, 0 if is_cloth else 5
        )
        scalp = np.maximum(scalp, canvas.draw_mask(2 - skull_mm) * compute_ramp(-y - 22, 8))
    hair = outline * scalp

    if style is not Headwear.SHAVED:
        bulk = (_SKULL_DEPTH + 6) * np.sqrt(np.maximum(dome, 0) + 0.02) + _OUTLINE_RELIEF_MM + 3
        bulk -= (20 if is_cloth else 30) * compute_ramp(y + 20, 70) * np.sqrt(np.maximum(dome, 0))
        canvas.create_patch(canvas.blur_map(hair, 1.5)).paint_on(
            relief, bulk + 1.1 * is_cloth * strands
        )
    return hair, strands


def _build_hair_texture(canvas: Canvas, appearance: WeeklyAppearance) -> FloatMap:
    person, x, y = appearance.person, canvas.x, canvas.y
    rng = create_rng("hair", appearance.key)
    if person.headwear in (Headwear.CURLY, Headwear.SHAVED):
        return canvas.generate_noise(rng, 2.6 if person.headwear is Headwear.CURLY else 1.3)
    if person.headwear is Headwear.TURBAN:
        return np.asarray(np.sin((y - 0.55 * np.abs(x - 4)) * 0.45))
    if person.headwear is Headwear.SCARF:
        rings = np.hypot(x * 1.35, y - 15)
        return np.asarray(
            np.sin(rings * 0.3 + 1.3 * canvas.generate_noise(rng, 45)) * compute_ramp(y - 50, 160)
        )
    # Strands follow a family of parabolas from the parting.
    fall = np.sqrt(np.maximum(y + person.crown + 24, 1))
    across = (
        260
        + 62 * np.arctan((x - person.parting * (1 - compute_ramp(y + 10, 160))) / (7 * fall)) * 2
    )
    grain = rng.standard_normal((16, 520), np.float32)
    grain = 0.8 * grain + 1.8 * cv2.blur(grain, (7, 1))
    along = (y + 150 + np.abs(x - person.parting)) * (1 / 36)
    return cv2.remap(grain, across, along, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
