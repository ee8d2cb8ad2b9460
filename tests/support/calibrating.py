"""Simulated views of calibration targets, and a calibration made from them."""

from functools import cache

import cv2
import numpy as np

from drivers.simulated import truth
from station.algorithms.geometry import target
from station.algorithms.geometry.calibration import Calibration
from station.algorithms.geometry.calibration_solver import solve_target
from station.algorithms.geometry.registration_settings import RegistrationSettings
from station.algorithms.geometry.target_finder import find_target
from station.algorithms.imaging.defects import correct_bad_pixels

THERMAL_SIZE = (320, 240)
NOMINAL_CALIBRATION = Calibration.from_optics(
    truth.SMALL, THERMAL_SIZE, **truth.OPTICS.model_dump()
)


def create_checkerboard():
    """Return a board of 9×6 squares of 28 mm with a white border, and its size in metres."""
    squares = np.pad(np.indices((6, 9)).sum(axis=0) % 2 * 255, 1, constant_values=255)
    return squares.astype(np.uint8).repeat(40, 0).repeat(40, 1), (11 * 0.028, 8 * 0.028)


def create_foreign_marker_board():
    """Return a board of 5×5-bit markers that is not the station's, and its size in metres."""
    dictionary = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_5X5_100)
    board = cv2.aruco.GridBoard((3, 3), 7, 2, dictionary, np.arange(40, 49))
    return board.generateImage((580, 580), marginSize=40), (0.29, 0.29)


@cache
def render_target_view(number, board=None, warm_ink=True):
    """Return the visible and the thermal image of the station's target, or of `board()`."""
    pattern, size_m = board() if board else (target.render_pattern(), target.SIZE_M)
    pair = truth.create_target_pair(pattern, size_m, number, warm_ink=warm_ink)
    return pair.visible, correct_bad_pixels(pair.thermal)


def get_marker_centres_mm(number):
    """Return the true marker centres of view `number`, in the thermal camera's frame."""
    _, pose = truth.create_target_pair(target.render_pattern(), target.SIZE_M, number).state.target
    return pose.transform_to_world(
        [(63 * x, 63 * y, 0) for y in (-1, 0, 1) for x in (-1.5, -0.5, 0.5, 1.5)]
    )


def measure_eye_error_px(calibration, lean_m=0.15):
    """Return the error of a subject's mapped eyes at the best distance, as registration would."""
    pair = truth.pair("S0001", lean_m=lean_m)
    true_px = np.reshape(pair.thermal_eyes, (2, 2))
    distances_m = 1.5 - lean_m + np.linspace(-0.06, 0.06, 61)
    mapped = np.array(
        [calibration.to_thermal(pair.visible_eyes, distance_m) for distance_m in distances_m]
    )
    return np.abs(mapped - true_px).max(axis=(1, 2)).min()


@cache
def observe_target(number, board=None):
    return find_target(*render_target_view(number, board))


def observe_targets(numbers=range(6), board=None):
    return {f"{number:02}": observe_target(number, board) for number in numbers}


@cache
def solve_simulated_calibration():
    return solve_target(observe_targets(), NOMINAL_CALIBRATION, RegistrationSettings())
