"""Presentation attacks: a life-size portrait of the subject, printed or on a warm screen."""

import numpy as np
from numpy.typing import NDArray

from drivers.simulated.canvas import Canvas
from drivers.simulated.head import SIDES
from drivers.simulated.person import WeeklyAppearance, create_rng
from drivers.simulated.room import generate_panel_celsius
from drivers.simulated.surface import Surface, create_flat_surface

_BACKDROP_LEVEL = 150
_FINGER_CELSIUS = 31.5


def build_portrait(head: Surface, shaded_head: NDArray[np.uint8]) -> Surface:
    """Flatten a head, which `shaded_head` (H, W, 3) shows under the lamps, onto a board."""
    planes = np.moveaxis(shaded_head, 2, 0) * head.cover + _BACKDROP_LEVEL * (1 - head.cover)
    return create_flat_surface(head.canvas, head.canvas.create_map(1), planes)


def build_thermal_board(canvas: Canvas, appearance: WeeklyAppearance, is_screen: bool) -> Surface:
    """Build the portrait's temperature, with the fingers that hold it and the warmth they leave."""
    rng = create_rng("board", appearance.key)
    if is_screen:
        celsius = generate_panel_celsius(canvas, rng)
    else:
        celsius = appearance.room_c + rng.uniform(0, 4) + 0.25 * canvas.generate_noise(rng, 60)
    for side in SIDES:
        x, y = side * float(canvas.x.max()), rng.uniform(0, 140)
        canvas.create_blob(x, y, 30, 30).paint_on(celsius, _FINGER_CELSIUS, 0.4)
        thumb_mm = 10 - np.hypot(np.maximum(np.abs(canvas.x - x) - 22, 0), canvas.y - y)
        canvas.create_patch(canvas.draw_mask(thumb_mm)).paint_on(celsius, _FINGER_CELSIUS)
    return create_flat_surface(canvas, canvas.create_map(1), celsius)
