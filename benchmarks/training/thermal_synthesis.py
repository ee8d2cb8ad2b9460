"""Synthetic thermal scenes. Levels run from 0 (the room) to 1 (warm skin)."""

import numpy as np

from benchmarks.training.canvas import blend_overlay


def draw_room(rng, canvas):
    """Draw a background with gradients and objects, some of them hotter than skin."""
    pixels = rng.uniform(0, 0.15) * canvas.draw_noise(rng, int(rng.integers(2, 7)))
    for _ in range(rng.choice([0, 0, 1, 2, 4, 7])):
        radii = np.exp(rng.uniform(-2, 1, 2))
        shape = canvas.draw_oval(rng.uniform(-2.5, 2.5, 2), radii, rng.choice([2, 4, 30]))
        texture = rng.uniform(0, 0.15) * canvas.draw_noise(rng, *rng.integers(2, 40, 2).tolist())
        level = rng.choice([rng.uniform(-0.3, 1.2), rng.uniform(1, 3)], p=(0.8, 0.2))
        pixels = blend_overlay(pixels, level + texture, shape)
    return pixels


def draw_body(rng, canvas, pixels):
    """Draw hair and shoulders, to go behind a head that has neither."""
    texture = 0.05 * canvas.draw_noise(rng, 30, 10)
    if rng.random() < 0.8:
        length = rng.choice([0, rng.uniform(0, 1)])
        radii = rng.uniform(1.15, 1.55), rng.uniform(1.6, 1.9) + length
        hair = canvas.blur(canvas.draw_oval((0, length - 0.3), radii, 2.4), 0.05)
        pixels = blend_overlay(pixels, rng.uniform(0.15, 0.8) + texture, hair)
    torso = canvas.draw_oval((0, rng.uniform(3.6, 4.4)), (rng.uniform(2.5, 3.5), 2), 2.5)
    return blend_overlay(pixels, rng.uniform(0.2, 1) + texture, torso)


def draw_blank_head(rng, canvas, pixels):
    """Draw a warm shape of a head's size with texture but no facial features."""
    radii = rng.uniform((0.8, 1.0), (1.5, 2.2))
    shape = canvas.draw_oval((0, 0.2), radii, rng.choice([2, 2, 3, 6, 30]))
    texture = rng.uniform(0, 0.1) * canvas.draw_noise(rng, *rng.integers(3, 35, 2).tolist())
    if rng.random() < 0.5:
        texture = (texture + texture[:, ::-1]) / 2
    return blend_overlay(pixels, 1 + texture, canvas.blur(shape, rng.uniform(0.02, 0.2)))


def draw_lenses(rng, canvas, pixels):
    """Draw spectacles, which are opaque and cooler than skin in LWIR."""
    radii, v = rng.uniform((0.33, 0.17), (0.47, 0.4)), rng.uniform(-0.03, 0.12)
    exponent, width = rng.uniform(2, 5), rng.uniform(0.02, 0.07)
    coverage = canvas.draw_polygon([(-1.15, v - 0.12), (1.15, v - 0.12)], width)
    for sign in -1, 1:
        coverage += canvas.draw_oval((sign * (radii[0] + 0.09), v), radii, exponent)
    level = rng.uniform(0.05, 0.65) + 0.03 * canvas.draw_noise(rng, 14)
    return blend_overlay(pixels, level, np.minimum(coverage, 1))


def vary_skin(rng, canvas, pixels):
    """Cool random parts of a face: the nose, the cheeks, a beard or a fringe."""
    parts = (
        (0.25, (0, 0.5), (0.22, 0.3), 0.08),
        (0.2, (0.62, 0.55), (0.28, 0.3), 0.13),
        (0.15, (0, 1.55), (0.8, 0.35), 0.08),
        (0.12, (0, 0.9), (0.45, 0.1), 0.04),
        (0.25, (rng.normal(0, 0.5), -1.1), (1.2, rng.uniform(0.4, 0.9)), 0.04),
    )
    for probability, centre, radii, softness in parts:
        if rng.random() < probability:
            part = canvas.blur(canvas.draw_oval(centre, radii), softness)
            part = np.maximum(part, part[:, ::-1]) if centre[1] > 0 else part
            pixels = pixels * (1 - rng.uniform(0.1, 0.6) * part)
    return pixels * (1 + rng.uniform(0, 0.04) * canvas.draw_noise(rng, 14))
