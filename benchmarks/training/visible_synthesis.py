"""Synthetic changes to a visible face: eyelids, glasses, hair and occluders."""

import cv2
import numpy as np

from benchmarks.training.canvas import blend_overlay
from benchmarks.training.faces import EYELID_LANDMARKS


def get_skin_level(canvas, pixels):
    """Return the median level of the nose and cheeks."""
    (left, top), (right, bottom) = canvas.to_pixels([(-0.6, 0.2), (0.6, 0.6)]).astype(int)
    return float(np.median(pixels[top:bottom:2, left:right:2]))


def move_eyelids(rng, canvas, pixels, landmarks, side, opening):
    """Warp the lids of one eye until the fraction `opening` of its height remains.

    The lids slide over the eyeball, which keeps its position. Half of the results are relaxed
    (the upper lid drops) and half are squeezed (the cheek rises and the brow drops).
    """
    upper, lower = (canvas.to_pixels(landmarks[lid, :2]) for lid in EYELID_LANDMARKS[side])
    columns = np.arange(canvas.size_px)
    top, bottom = (np.interp(columns, *lid[lid[:, 0].argsort()].T) for lid in (upper, lower))
    unit = canvas.eye_distance_px
    squeezed = rng.random() < 0.5
    height = np.maximum(bottom - top, 0)
    bulge = cv2.GaussianBlur((height / (height.max() + 1e-6))[None], (0, 0), 0.03 * unit)[0]
    rise = rng.uniform(0.25, 0.75) if squeezed else rng.uniform(-0.15, 0.25)
    new_bottom = bottom - rise * (1 - opening) * height
    new_top = new_bottom - opening * height
    margin = (0 if opening else rng.uniform(0.012, 0.035)) * unit * np.sqrt(bulge)
    spread = np.exp(-(((columns - upper[4, 0]) / (0.35 * unit)) ** 2))
    brow_drop, cheek_rise = squeezed * rng.uniform(0, (0.11, 0.07)) * unit * (1 - opening)
    lid_height = rng.uniform(0.05, 0.13) * unit
    rows = np.arange(canvas.size_px)
    source_rows = np.repeat(rows[:, None], canvas.size_px, axis=1).astype(np.float32)
    for x in np.flatnonzero(spread > 0.05):
        fold, cheek = top[x] - margin[x] - lid_height, bottom[x] + 0.16 * unit
        lid_end = min(fold + brow_drop * spread[x], new_top[x] - 1)
        knots = [
            (0, 0),
            (lid_end, fold),
            (new_top[x], top[x] - margin[x]),
            (new_top[x] + 0.01, new_top[x] if opening else top[x] - margin[x]),
            (new_bottom[x] + 0.02, new_bottom[x] if opening else bottom[x] + margin[x]),
            (new_bottom[x] + 0.03, bottom[x] + margin[x]),
            (cheek - cheek_rise * spread[x], cheek),
            (rows[-1], rows[-1]),
        ]
        source_rows[:, x] = np.interp(rows, *np.transpose(knots))
    warped = cv2.remap(pixels, canvas.to_pixels(canvas.u), source_rows, cv2.INTER_LINEAR)
    if opening:
        return warped

    below = (rows[:, None] - new_top) / unit
    skin_level = get_skin_level(canvas, pixels)
    lid = np.exp(-(((below + 0.06) / 0.05) ** 2)) * bulge * rng.uniform(0, 0.4 if squeezed else 0.9)
    warped = blend_overlay(warped, skin_level * rng.uniform(0.65, 1.15), lid)
    thickness = rng.uniform(0.012, 0.04) * (0.5 + 0.5 * bulge)
    lashes = np.exp(-((below / np.where(below > 0, thickness, 0.6 * thickness)) ** 2))
    lashes *= np.minimum(3 * bulge, 1) * (1 + 0.15 * canvas.draw_noise(rng, 70, 8))
    if squeezed:
        creases = np.maximum(canvas.draw_noise(rng, 9, 70), 0) * np.exp(-((below / 0.12) ** 2))
        warped *= 1 - np.minimum(rng.uniform(0, 0.25) * creases * spread, 0.6)
    return blend_overlay(warped, 0.12 * skin_level, np.clip(lashes * rng.uniform(0.4, 1), 0, 1))


def draw_glasses(rng, canvas, pixels):
    """Draw spectacle frames with clear lenses, sometimes with a reflection."""
    skin_level = get_skin_level(canvas, pixels)
    radii, v = rng.uniform((0.34, 0.19), (0.46, 0.4)), rng.uniform(-0.02, 0.12)
    exponent, width = rng.uniform(2, 5), rng.uniform(0.015, 0.07)
    frame = canvas.draw_polygon([(-0.12, v - 0.1), (0.12, v - 0.1)], width)
    for sign in -1, 1:
        centre = sign * (radii[0] + 0.1), v
        temple = [(sign * (2 * radii[0] + 0.1), v - 0.1), (sign * 1.2, v - 0.08)]
        frame += canvas.draw_oval(centre, radii, exponent, width)
        frame += canvas.draw_polygon(temple, width)
        if rng.random() < 0.35:
            glint = canvas.draw_oval(centre + rng.normal(0, 0.13, 2), rng.uniform(0.02, 0.08, 2), 3)
            pixels = blend_overlay(pixels, 1.6 * skin_level, glint * rng.uniform(0.3, 1))
    return blend_overlay(
        pixels, skin_level * rng.choice([0.1, 0.2, 0.4, 1.4]), np.minimum(frame, 1)
    )


def draw_beard(rng, canvas, pixels):
    """Draw a moustache, a beard or both, from stubble to full, leaving the lower lip visible."""
    width, v = rng.uniform(0.4, 0.65), rng.uniform(0.88, 0.98)
    droop = rng.uniform(0.05, 0.25)
    half = [(0.22, v - 0.13), (width, v + droop - 0.1), (width, v + droop), (0.2, v + 0.08)]
    coverage = canvas.draw_polygon([*half, *((-u, v) for u, v in reversed(half))])
    if rng.random() < 0.65:
        jaw = canvas.draw_oval((0, 1.45), (rng.uniform(0.45, 1.15), rng.uniform(0.55, 0.8)))
        cheeks = canvas.draw_oval((0, 0.5), (rng.uniform(0.6, 0.9), 0.35))
        lips = canvas.draw_oval((0, 1.17), rng.uniform((0.3, 0.08), (0.48, 0.2)))
        coverage = np.maximum(coverage, jaw * (1 - lips) * (1 - cheeks))
    strands = canvas.draw_noise(rng, int(rng.integers(50, 110)), int(rng.integers(15, 60)))
    coverage = canvas.blur(coverage, rng.uniform(0.02, 0.07)) * rng.uniform(0.4, 1.1)
    level = get_skin_level(canvas, pixels) * rng.choice([0.15, 0.3, 0.5, 0.7, 1.15])
    hair = level * np.exp(rng.uniform(0.08, 0.3) * strands + 0.15 * canvas.draw_noise(rng, 12))
    return blend_overlay(pixels, hair, np.clip(coverage * (1 + 0.15 * strands), 0, 1))


def draw_hair(rng, canvas, pixels, covers_eyes):
    """Draw a fringe that ends above the eyes or, with `covers_eyes`, below at least one."""
    slope = rng.normal(0, 0.6 if covers_eyes else 0.15)
    lowest_v = rng.uniform(0.12, 0.6) if covers_eyes else rng.uniform(-0.55, -0.22)
    edge = lowest_v + slope * canvas.u - 0.5 * abs(slope)
    strands = canvas.draw_noise(rng, int(rng.integers(30, 110)), 4)
    raggedness = rng.uniform(0, 0.12 if covers_eyes else 0.04)
    coverage = np.clip((edge - canvas.v + raggedness * strands) / rng.uniform(0.02, 0.1), 0, 1)
    coverage *= np.clip(1 + rng.uniform(0, 0.2) * strands, 0, 1)
    level = get_skin_level(canvas, pixels) * np.exp(rng.uniform(-2.5, 0.2))
    hair = level * np.exp(rng.uniform(0, 0.3) * strands + 0.2 * canvas.draw_noise(rng, 6))
    return blend_overlay(pixels, hair, coverage), coverage


def draw_mask(rng, canvas, pixels):
    """Draw a face mask or a scarf over the mouth, and usually over the nose."""
    top, side = rng.uniform(0.2, 0.85), rng.uniform(0.8, 1.2)
    half = [(0.15, top), (side, top + rng.uniform(0, 0.3)), (side - 0.1, 1.4), (0.4, 1.95)]
    coverage = canvas.draw_polygon([*half, *((-u, v) for u, v in reversed(half))])
    pleats = canvas.draw_noise(rng, 4, int(rng.integers(8, 50))) * rng.uniform(0, 0.12)
    print_pattern = canvas.draw_noise(rng, 40) * rng.choice([0, 0.02, 0.02, 0.3])
    level = get_skin_level(canvas, pixels) * np.exp(rng.uniform(-2, 0.9))
    return blend_overlay(pixels, level * np.exp(pleats + print_pattern), coverage), coverage


def draw_hand(rng, canvas, pixels):
    """Draw a shaded hand, in about the skin's level, over the mouth, an eye or a cheek."""
    target = complex(*[(0, 1.1), (0, 0.9), (-0.5, 0), (0.5, 0), (0.45, 0.8)][rng.integers(5)])
    direction = np.exp(1j * (rng.uniform(-1.8, 1.8) - np.pi / 2))
    origin = target + complex(*rng.normal(0, 0.1, 2)) - direction * rng.uniform(-0.2, 0.7)
    level = get_skin_level(canvas, pixels) * np.exp(rng.normal(0.03, 0.2))
    skin = level * np.exp(0.06 * canvas.draw_noise(rng, 9) + 0.02 * canvas.draw_noise(rng, 60))
    spread, width, relief = rng.uniform(0, 0.16), rng.uniform(0.24, 0.32), rng.uniform(0, 0.6)
    strokes = [(-0.55, -0.25, 4 * width), (-2.5, -0.8, 3 * width)]
    for offset in np.arange(-1.5, 2) * width:
        tip = 1.25 - 0.5 * abs(offset) + 1j * offset * (1 + 4 * spread)
        strokes.append((1j * offset, tip, width))
    strokes.append((-0.7 + 0.5j, 0.1 + 1j * rng.uniform(0.7, 1.2), width))
    coverage = np.zeros_like(pixels)
    for *ends, stroke_width in strokes:
        points = origin + direction * np.array(ends)
        stroke = canvas.draw_polygon(np.column_stack([points.real, points.imag]), stroke_width)
        coverage = np.maximum(coverage, stroke if stroke_width > width else 0.999 * stroke)
        if stroke_width == width:
            outline = cv2.morphologyEx(stroke, cv2.MORPH_GRADIENT, np.ones((2, 2)))
            along = ((canvas.u + 1j * canvas.v - origin) / direction).real
            skin *= 1 - relief * outline * np.clip(4 * along, 0, 1)
    soft = canvas.blur(coverage, 0.07)
    shadowed = pixels * (1 - relief * np.roll(soft, 2, axis=0))
    return blend_overlay(shadowed, skin * (1 - relief * (1 - soft)), coverage), coverage


def draw_graphic(rng, canvas, pixels):
    """Draw a filled shape, an outline, a line or text across the eyes, the nose or the mouth."""
    centre = rng.uniform((-0.5, -0.1), (0.5, 1.25))
    radii = rng.uniform((0.25, 0.17), (0.95, 0.55))
    skin_level, kind = get_skin_level(canvas, pixels), rng.random()
    width = np.exp(rng.uniform(-4.0, -2.7))
    level = skin_level * rng.choice([rng.uniform(0, 0.7), rng.uniform(1.4, 2.2)], p=(0.7, 0.3))
    corners = centre + radii * np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])
    if kind < 0.4:
        coverage = canvas.draw_polygon(corners, width)
    elif kind < 0.52:
        points = centre + rng.normal(0, 0.6, (int(rng.integers(2, 6)), 2))
        points[1] = 2 * centre - points[0] + 0.5 * np.sign(centre - points[0])
        coverage = canvas.draw_polygon(points, 1.5 * width, closed=False)
    elif kind < 0.57:
        coverage = canvas.draw_oval((centre[0], max(centre[1], 0.6)), radii + 0.1, 2, 1.5 * width)
    elif kind < 0.65:
        text = "".join(rng.choice(list("ABCDEFGHKMPRSTX0123456789:"), rng.integers(4, 10)))
        mask = np.zeros(pixels.shape, np.uint8)
        origin = canvas.to_pixels(centre - (0.7, -0.1)).astype(int).tolist()
        cv2.putText(mask, text, origin, 0, rng.uniform(0.35, 0.8), 255, 1, cv2.LINE_AA)
        coverage = mask / np.float32(255)
    else:
        is_box = rng.random() < 0.5
        coverage = canvas.draw_polygon(corners) if is_box else canvas.draw_oval(centre, radii + 0.1)
        texture = canvas.draw_noise(rng, int(rng.integers(4, 60))) * rng.choice([0, 0.03, 0.3])
        level = skin_level * np.exp(rng.choice([rng.uniform(-3, 0.8), 0], p=(0.8, 0.2)) + texture)
    return blend_overlay(pixels, level, coverage), coverage


def draw_occluder(rng, canvas, pixels):
    """Return `pixels` with a random occluder, and the occluder's coverage."""
    kind = rng.random()
    if kind < 0.12:
        return draw_hair(rng, canvas, pixels, covers_eyes=True)
    draw = draw_mask if kind < 0.25 else draw_hand if kind < 0.5 else draw_graphic
    return draw(rng, canvas, pixels)
