"""Captured shots with all their metadata, for exporting."""

import numpy as np

from sessions.model import (
    Analysis,
    CaptureMetadata,
    FrameMetadata,
    NewImage,
)
from tests.support.records import save_captured_shot
from tests.support.sheets import encode_with_pillow, generate_noise

FORMATS = ("folder", "csu", "bob", "npz", "imagefolder")
UNUSUAL_IDS = ("007", "7", "=1+1", "-3", "'=x", "../x", "CON", "<b>", "a b", "a_b", "Ünï,;")
HALF_SCALE_TRANSFORM = ((0.5, 0.0, -0.25), (0.0, 0.5, -0.25), (0.0, 0.0, 1.0))
DETECTED_EYES = {"visible": (20.123456789, 30.5, 44.0, 30.0), "thermal": (9.8, 15.0, 21.75, 14.75)}


def create_image_pair(seed):
    visible = np.kron(generate_noise(seed, (40, 32, 3)), np.ones((2, 2, 1), np.uint8))
    return visible, generate_noise(seed, (40, 32), np.uint16, 4096)


def capture_shot(
    record, subject, week=1, condition="FA-LM", faults=(), eyes=DETECTED_EYES, lamps=(), **changes
):
    """Save and analyse a shot. The pixels of the study's shot n are `create_image_pair(n)`."""
    visible, thermal = create_image_pair(len(record.shots.list_shots(status=None)))
    files = {
        "visible": NewImage(encode_with_pillow(visible), ".png", (64, 80)),
        "thermal": NewImage(encode_with_pillow(thermal), ".png", (32, 40)),
    }
    camera = FrameMetadata(
        "A35", "123", {"gain": 1}, 12, kelvin_per_count=0.02, kelvin_offset=273.0
    )
    calibration = record.calibrations.add_calibration(
        {"f": [1.5]}, id="c1", operator="Olga Operator"
    )
    capture = CaptureMetadata(
        "Olga Operator", frames={"thermal": camera}, lamps=dict(lamps), calibration=calibration
    )
    shot = save_captured_shot(
        record, subject, week, condition, images=files, capture=capture, **changes
    )
    analysis = Analysis(
        "m1", eyes, {}, calibration, HALF_SCALE_TRANSFORM, 0.2, "refined", {"blur": 0.1}, faults
    )
    return record.shots.set_analysis(shot.uuid, analysis)
