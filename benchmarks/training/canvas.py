"""A face on a square canvas in face coordinates, and the camera effects that augment it."""

from functools import cache

import cv2
import numpy as np

from station.algorithms.imaging.patches import Region, extract_patch


class Canvas:
    """A square grid centred on the midpoint of the eyes. Points are (u, v) in eye distances."""

    def __init__(self, radius, eye_distance_px):
        self.radius = radius
        self.eye_distance_px = eye_distance_px
        self.size_px = round(2 * radius * eye_distance_px) + 1
        grid = np.indices((self.size_px, self.size_px), np.float32) / eye_distance_px - radius
        self.v, self.u = grid

    def extract_face(self, image, eyes):
        """Return the face at `eyes` in `image`, resampled onto this canvas."""
        region = Region(-self.radius, -self.radius, self.radius, self.radius)
        return extract_patch(image, eyes, region, self.eye_distance_px).pixels

    def to_pixels(self, points):
        """Convert face coordinates to pixel coordinates."""
        return (np.asarray(points) + self.radius) * self.eye_distance_px

    def draw_polygon(self, points, width=None, closed=True):
        """Return the coverage, from 0 to 1, of a polygon or of its outline of this `width`."""
        mask = np.zeros(self.u.shape, np.uint8)
        vertices = [np.rint(16 * self.to_pixels(points)).astype(np.int32)]
        if width is None:
            cv2.fillPoly(mask, vertices, 255, cv2.LINE_AA, 4)
            return mask / np.float32(255)
        width_px = width * self.eye_distance_px
        cv2.polylines(mask, vertices, closed, 255, max(round(width_px), 1), cv2.LINE_AA, 4)
        return mask * np.float32(min(width_px, 1) / 255)

    def draw_oval(self, centre, radii, exponent=2.0, width=None):
        """Return the coverage of a superellipse. A larger `exponent` squares its corners."""
        angles = np.linspace(0, 2 * np.pi, 28, endpoint=False)
        unit = np.column_stack([np.cos(angles), np.sin(angles)])
        outline = np.sign(unit) * np.abs(unit) ** (2 / exponent) * radii + centre
        return self.draw_polygon(outline, width)

    def draw_noise(self, rng, columns, rows=None):
        """Return smooth noise of about unit variance, interpolated from a coarse grid."""
        coarse = rng.standard_normal((rows or columns, columns), np.float32)
        return cv2.resize(coarse, self.u.shape, interpolation=cv2.INTER_CUBIC)

    def blur(self, pixels, sigma):
        """Apply a Gaussian blur whose `sigma` is in eye distances."""
        return cv2.GaussianBlur(pixels, (0, 0), sigma * self.eye_distance_px)

    def turn_head(self, pixels, yaw_deg):
        """Rotate an average head shape about the vertical axis. The eyes keep their positions."""
        return cv2.remap(
            pixels,
            _create_yaw_map(self, round(yaw_deg)),
            self.to_pixels(self.v).astype(np.float32),
            cv2.INTER_LINEAR,
            borderMode=cv2.BORDER_REPLICATE,
        )

    def sample_window(self, pixels, window, shift=0j, similarity=1 + 0j):
        """Sample `window` as if the eyes were at `shift` ± `similarity` / 2, as complex numbers."""
        corner = shift + similarity * complex(*window.region[:2])
        # Sampling at twice the resolution and averaging prevents aliasing.
        step = similarity / window.eye_distance_px / 2
        corner -= step * (0.5 + 0.5j)
        step *= self.eye_distance_px
        x, y = self.to_pixels((corner.real, corner.imag))
        matrix = np.array([[step.real, -step.imag, x], [step.imag, step.real, y]])
        size = window.size_px
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        sampled = cv2.warpAffine(
            pixels, matrix, (2 * size, 2 * size), flags=flags, borderMode=cv2.BORDER_REPLICATE
        )
        return cv2.resize(sampled, (size, size), interpolation=cv2.INTER_AREA)

    def crop_tightly(self, rng, pixels):
        """Replace the area outside a random frame by its edge, as sampling past an image does."""
        low = self.to_pixels((-rng.uniform(0.75, 1.7), -rng.uniform(0.7, 1.8)))
        high = self.to_pixels((rng.uniform(0.75, 1.7), rng.uniform(1.5, 2.3)))
        (left, top), (right, bottom) = np.clip([low, high], 0, self.size_px).astype(int)
        borders = top, self.size_px - bottom, left, self.size_px - right
        return cv2.copyMakeBorder(pixels[top:bottom, left:right], *borders, cv2.BORDER_REPLICATE)


@cache
def _create_yaw_map(canvas, yaw_deg):
    """Return the source column of each pixel. Positive yaw moves the nose to the image's right."""
    u, v = canvas.u, canvas.v
    skull = 1.15 * np.sqrt(np.maximum(1 - (u / 1.3) ** 2 - ((v - 0.2) / 2.6) ** 2, 0)) - 1.06
    nose = 0.4 * np.exp(-((u / 0.2) ** 2) - ((v - 0.55) / np.where(v < 0.55, 0.55, 0.22)) ** 2)
    mouth = 0.14 * np.exp(-((u / 0.45) ** 2) - ((v - 1.2) / 0.6) ** 2)
    shifted = u + (skull + nose + mouth) * np.tan(np.radians(abs(yaw_deg)))
    # The near surface hides what the rotation moves behind it.
    shifted = np.maximum.accumulate(shifted, axis=1)
    columns = np.array([np.interp(u[0], row, np.arange(canvas.size_px)) for row in shifted])
    return (columns if yaw_deg >= 0 else canvas.size_px - 1 - columns[:, ::-1]).astype(np.float32)


def blend_overlay(pixels, overlay, coverage):
    """Return `pixels` with `overlay` composited on it."""
    return (pixels + (overlay - pixels) * coverage).astype(np.float32)


def draw_jitter(rng, shift_sigma, scale_sigma, roll_sigma_deg):
    """Return a random error of the eye positions, as the arguments of `sample_window`."""
    shift = complex(*rng.normal(0, shift_sigma, 2))
    log_similarity = complex(rng.normal(0, scale_sigma), np.radians(rng.normal(0, roll_sigma_deg)))
    return shift, np.exp(log_similarity)


def vary_lighting(rng, pixels):
    """Apply a random gamma, uneven light and, sometimes, a side shadow or clipping."""
    size = len(pixels)
    levels = (pixels / (pixels.max() + 1e-6) + 1e-4) ** np.float32(np.exp(rng.normal(0, 0.35)))
    field = rng.normal(0, rng.uniform(0, 0.3), (3, 3)).astype(np.float32)
    levels *= np.exp(cv2.resize(field, (size, size), interpolation=cv2.INTER_CUBIC))
    if rng.random() < 0.15:
        ramp = np.linspace(-1, 1, size, dtype=np.float32) * rng.choice([-1, 1])
        edge = np.tanh((ramp + rng.normal(0, 0.15)) * rng.uniform(2, 8))
        levels *= 1 - rng.uniform(0.1, 0.42) * (1 + edge)
    if rng.random() < 0.12:
        levels = np.minimum(levels, np.quantile(levels[::3, ::3], rng.uniform(0.6, 1)))
    return levels.astype(np.float32)


def degrade_image(rng, pixels, max_blur_px, max_noise):
    """Blur or sharpen `pixels`, and add noise of up to `max_noise` of the middle's deviation."""
    choice = rng.random()
    if choice < 0.55:
        sigma_x, sigma_y = rng.uniform(0.3, max_blur_px) * np.exp(rng.normal(0, 0.2, 2))
        pixels = cv2.GaussianBlur(pixels, (0, 0), sigma_x, sigmaY=sigma_y)
    elif choice < 0.7:
        pixels = pixels + rng.uniform(0, 1) * (pixels - cv2.GaussianBlur(pixels, (0, 0), 1))
    margin = len(pixels) // 3
    sigma = max_noise * rng.random() ** 2 * pixels[margin:-margin, margin:-margin].std()
    return (pixels + sigma * rng.standard_normal(pixels.shape, np.float32)).astype(np.float32)
