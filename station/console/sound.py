"""Synthesised sounds for the identity alarm, the countdown and the shutter."""

import logging
import time
from enum import Enum
from functools import partial

import numpy as np
from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QApplication

from station.console.workers import SerialWorker

_log = logging.getLogger(__name__)

SAMPLE_RATE_HZ = 44_100
_AMPLITUDE = 20_000
_BUFFER_MS = 40
_PLAYBACK_TIMEOUT_S = 3.0


class Sound(Enum):
    """A sequence of (frequency in Hz, duration in seconds). A frequency of 0 is white noise."""

    ALARM = ((988, 0.18), (659, 0.18)) * 3
    TICK = ((880, 0.07),)
    SHUTTER = ((0, 0.05), (0, 0.09))


def synthesise_sound(sound: Sound) -> bytes:
    """Return `sound` as mono, signed 16-bit PCM at `SAMPLE_RATE_HZ`."""
    segments = []
    for frequency_hz, duration_s in sound.value:
        times_s = np.arange(round(duration_s * SAMPLE_RATE_HZ)) / SAMPLE_RATE_HZ
        if frequency_hz:
            envelope = np.sqrt(np.sin(np.pi * times_s / duration_s))
            segments.append(envelope * np.sin(2 * np.pi * frequency_hz * times_s))
        else:
            noise = np.random.default_rng(0).uniform(-1, 1, len(times_s))
            segments.append(np.exp(-6 * times_s / duration_s) * noise)
    return np.asarray(_AMPLITUDE * np.concatenate(segments), np.int16).tobytes()


class SoundPlayer(QObject):
    """Plays sounds on the default audio device, or the system bell if there is none."""

    sound_requested = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self._has_device = True
        self._worker = SerialWorker("sound", self._use_system_bell)

    def play_sound(self, sound: Sound) -> None:
        """Start `sound`, and return immediately."""
        self.sound_requested.emit(sound)
        if self._has_device:
            self._worker.submit_task(partial(_play_blocking, sound))
        else:
            QApplication.beep()

    def close(self) -> None:
        """Wait for the current sound to end."""
        self._worker.close()

    def _use_system_bell(self, error: Exception) -> None:
        _log.info("No audio output (%s). Using the system bell.", error)
        self._has_device = False
        QApplication.beep()


def _play_blocking(sound: Sound) -> None:
    import miniaudio

    with miniaudio.PlaybackDevice(
        nchannels=1, sample_rate=SAMPLE_RATE_HZ, buffersize_msec=_BUFFER_MS
    ) as device:
        device.start(miniaudio.stream_raw_pcm_memory(synthesise_sound(sound), 1, 2))
        deadline_s = time.monotonic() + _PLAYBACK_TIMEOUT_S
        while device.callback_generator and time.monotonic() < deadline_s:
            time.sleep(_BUFFER_MS / 1000)
        time.sleep(3 * _BUFFER_MS / 1000)  # The device's buffers still hold the end of the sound.
