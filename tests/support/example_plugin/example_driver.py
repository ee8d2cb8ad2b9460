"""A thermal camera and a light controller in a package of their own."""

import numpy as np

from drivers.errors import create_not_open_error
from drivers.interfaces import LAMPS, CameraInfo, Frame, LightsInfo
from drivers.plugins import LightsPlugin, ThermalCameraPlugin

RATE_HZ = 50


class NoiseCameraSettings(ThermalCameraPlugin):
    mean_count: int = 2000

    @property
    def is_test_device(self):
        return True

    def create_camera(self, name, clock):
        return NoiseCamera(name, self, clock)


class NoiseCamera:
    def __init__(self, name, settings, clock):
        self._name, self._settings, self._clock = name, settings, clock
        self._random = None
        self._frame_id = 0

    def open(self):
        self._random = np.random.default_rng(0)

    def describe(self):
        settings = self._settings
        return CameraInfo(
            settings.driver, "Noise camera", "N1", 64, 48, settings.bit_depth, RATE_HZ
        )

    def read(self, timeout_s):
        if self._random is None:
            raise create_not_open_error(self._name)
        self._clock.sleep(1 / RATE_HZ)
        self._frame_id += 1
        counts = self._random.normal(self._settings.mean_count, 3, (48, 64)).astype(np.uint16)
        return Frame(counts, self._frame_id, self._clock.now())

    def flush(self):
        pass

    def correct(self):
        return False

    def close(self):
        self._random = None


class MemoryLightsSettings(LightsPlugin):
    def create_controller(self):
        return MemoryLights()


class MemoryLights:
    def open(self):
        self.set({})

    def describe(self):
        return LightsInfo("memory", "Memory dimmer", None)

    def set(self, levels):
        self._levels = {lamp: levels.get(lamp, 0.0) for lamp in LAMPS}

    def read_back(self):
        return self._levels

    def close(self):
        self.set({})
