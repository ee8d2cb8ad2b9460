"""The visible reflectance of a head, before shading."""

from functools import lru_cache

import numpy as np

from drivers.simulated.canvas import FloatMap, Patch, compute_gaussian, compute_ramp
from drivers.simulated.features import Eye, FacialFeatures, build_facial_features, build_glasses
from drivers.simulated.head import SIDES, build_head
from drivers.simulated.person import Face, Headwear, WeeklyAppearance, create_rng
from drivers.simulated.surface import Surface, convert_to_reflectance

_GLOSS = 0.02
_SHADOW = (0.62, 0.53, 0.52)
"""Creases are redder than the adjacent skin, because of subsurface scattering."""


@lru_cache(maxsize=6)
def build_visible_surface(face: Face, pitch_mm: float) -> Surface:
    features = build_facial_features(face, pitch_mm)
    head, person = features.head, face.appearance.person
    base_colour, grain, gloss = _build_complexion(face.appearance, pitch_mm)
    colour, gloss = base_colour.copy(), gloss.copy()

    features.folds.tint_on(colour, _SHADOW, 0.4)
    if person.shaves:
        at = features.facial_hair.region
        density = (0.86 if person.beard else face.appearance.stubble) * (1 + 0.16 * grain[at])
        facial_hair = Patch(at, np.minimum(features.facial_hair.weights * density, 1))
        facial_hair.paint_on(colour, np.multiply(person.hair, 1 if person.beard else 0.6))
        facial_hair.paint_on(gloss, 0)
    _paint_mouth(features, face.appearance, colour, gloss)
    for eye in features.eyes:
        _paint_eye(eye, face, colour, grain)
        eye.opening.paint_on(gloss, 0)
        eye.brow.paint_on(gloss, 0)
    if face.glasses:
        lenses, frame = build_glasses(head.canvas, face)
        lenses.paint_on(colour, (150, 165, 170), 0.07)
        frame.paint_on(colour, (34, 28, 28))
    return Surface(head.canvas, features.relief, head.cover, convert_to_reflectance(colour), gloss)


@lru_cache(maxsize=3)
def _build_complexion(
    appearance: WeeklyAppearance, pitch_mm: float
) -> tuple[FloatMap, FloatMap, FloatMap]:
    """Return the colour of skin and hair, the skin's fine texture, and the gloss."""
    head, person = build_head(appearance, pitch_mm), appearance.person
    canvas = head.canvas
    person_rng, weekly_rng = create_rng("skin", person.key), create_rng("skin", appearance.key)
    grain = canvas.generate_noise(person_rng, 1.2)
    mottle = (
        0.008 * canvas.generate_noise(person_rng, 14)
        + 0.012 * canvas.generate_noise(weekly_rng, 16)
        + 0.014 * grain
    )
    # A skin tone includes the specular term, which would otherwise lighten dark skin twice.
    matte = np.sqrt(np.square(person.skin, dtype=np.float32) - 0.38 * _GLOSS * 255**2)
    colour = matte[:, None, None] * (appearance.tan + mottle)

    for side in SIDES:
        canvas.create_blob(side * 42, 32, 16, 14).tint_on(
            colour, (1.0, 0.9, 0.91), appearance.flush
        )
        canvas.create_blob(side * (person.eye_x - 2), -2, 14, 9).tint_on(colour, _SHADOW, 0.27)
        canvas.create_blob(side * (person.eye_x - 4), 10, 10, 3.5).tint_on(
            colour, _SHADOW, 0.3 * appearance.tiredness
        )
        nostril_x = side * 0.5 * person.nose_half_width + person.nose_bend
        canvas.create_blob(nostril_x, person.nose_y + 6.3, 3.1, 1.5).tint_on(
            colour, (0.25, 0.17, 0.17)
        )
    canvas.create_blob(0, person.nose_y - 2, 11, 10).tint_on(
        colour, (1.0, 0.93, 0.93), appearance.flush
    )
    canvas.create_blob(0, person.nose_y + 10, 11, 3).tint_on(colour, _SHADOW, 0.3)
    for rng, factors in ((person_rng, (0.55, 0.48, 0.45)), (weekly_rng, (0.95, 0.8, 0.8))):
        for x, y, size in rng.uniform((-55, -50, 0.6), (55, 100, 1.3), (3, 3)).tolist():
            canvas.create_blob(x, y, size, size).tint_on(colour, factors, 0.7)
    canvas.create_patch(head.ears).tint_on(colour, (0.93, 0.84, 0.83))
    canvas.create_patch(head.jaw_shadow).tint_on(colour, _SHADOW, 0.75)

    cloth = person.headwear in (Headwear.SCARF, Headwear.TURBAN)
    tone = np.array(person.cloth if cloth else person.hair, np.float32)[:, None, None]
    texture = 1 + (0.04 if cloth else 0.15) * head.strands
    opacity = 0.55 if person.headwear is Headwear.SHAVED else 1.0
    # Outside the outline only the hair colour is painted, to avoid a skin-coloured rim.
    hair_fraction = np.where(head.cover > head.hair + 1e-3, head.hair, 1) * opacity
    canvas.create_patch(hair_fraction * np.maximum(head.cover > 0, 1 - head.face)).paint_on(
        colour, tone * texture
    )

    oily = 0.55 + 0.6 * compute_gaussian(canvas.x, 30) * compute_ramp(55 - canvas.y, 30)
    gloss = _GLOSS * appearance.shine * oily * (1 + 0.15 * grain) * head.face
    canvas.create_patch(head.hair).paint_on(
        gloss, 0 if cloth else 0.012 * np.maximum(1 + head.strands, 0)
    )
    return colour, grain, gloss


def _paint_mouth(
    features: FacialFeatures, appearance: WeeklyAppearance, colour: FloatMap, gloss: FloatMap
) -> None:
    mouth = features.mouth
    mouth.upper_lip.tint_on(colour, (0.82, 0.62, 0.67), appearance.lip_colour)
    mouth.lower_lip.tint_on(colour, (0.94, 0.73, 0.78), appearance.lip_colour)
    mouth.gap.paint_on(colour, (44, 18, 20))
    mouth.teeth.paint_on(colour, (218, 210, 194))
    mouth.seam.tint_on(colour, (0.42, 0.3, 0.3))
    mouth.gap.paint_on(gloss, 0)


def _paint_eye(eye: Eye, face: Face, colour: FloatMap, grain: FloatMap) -> None:
    person, window = face.appearance.person, eye.window
    x, y = window.x - eye.x, window.y
    hairs = window.create_patch(np.minimum(eye.brow.weights * (1 + 0.2 * grain[window.region]), 1))
    hairs.paint_on(
        colour,
        np.minimum(np.multiply(person.hair, 0.75), np.multiply(person.skin, 0.42)),
        person.brow_density,
    )
    eye.creases.tint_on(colour, _SHADOW, 0.7)

    radius = np.hypot(x, y)
    sclera = np.multiply((214, 206, 200), 1 - 0.05 * person.tone)
    eye.opening.paint_on(colour, sclera)
    iris = np.array(person.iris, np.float32)[:, None, None] * (
        1.1 - 0.6 * compute_ramp(radius - 5.2, 2)
    )
    window.create_patch(eye.opening.weights * window.draw_mask(5.9 - radius)).paint_on(colour, iris)
    window.create_patch(eye.opening.weights * window.draw_mask(2.2 - radius)).paint_on(
        colour, (9, 8, 9)
    )
    if not face.eyes_closed:
        eye.lid_shadow.tint_on(colour, (0.58, 0.5, 0.5))
    glint = eye.opening.weights * window.draw_stroke(x, 0.55) * window.draw_stroke(y + 1.3, 0.55)
    window.create_patch(glint).paint_on(colour, (255, 255, 255), 0.9)
    eye.lashes.paint_on(colour, (18, 14, 14), 0.9)
