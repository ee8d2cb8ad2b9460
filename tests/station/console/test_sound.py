from functools import partial

import miniaudio
import numpy as np
import pytest
from PySide6.QtWidgets import QApplication

from station.console import sound
from station.console.sound import SAMPLE_RATE_HZ, Sound, SoundPlayer, _play_blocking
from tests.support.console_driver import wait_until


def test_synthesised_tick_has_its_frequency_and_duration():
    samples = np.frombuffer(sound.synthesise_sound(Sound.TICK), np.int16)
    assert len(samples) / SAMPLE_RATE_HZ == pytest.approx(0.07, abs=1e-4)
    assert np.abs(np.fft.rfft(samples, SAMPLE_RATE_HZ)).argmax() == pytest.approx(880, abs=2)


def test_playback_on_null_device_consumes_every_sample(monkeypatch):
    chunks, create_stream = [], miniaudio.stream_raw_pcm_memory

    class RecordingStream:
        def __init__(self, *arguments):
            self._stream = create_stream(*arguments)

        def send(self, frame_count):
            chunks.append(bytes(self._stream.send(frame_count)))
            return chunks[-1]

    null_device = partial(miniaudio.PlaybackDevice, backends=[miniaudio.Backend.NULL])
    monkeypatch.setattr(miniaudio, "PlaybackDevice", null_device)
    monkeypatch.setattr(miniaudio, "stream_raw_pcm_memory", RecordingStream)
    _play_blocking(Sound.TICK)
    assert b"".join(chunks) == sound.synthesise_sound(Sound.TICK)


def test_player_without_audio_device_rings_system_bell(monkeypatch):
    def raise_error(_):
        raise miniaudio.MiniaudioError("failed to init device")

    beeps = []
    monkeypatch.setattr(sound, "_play_blocking", raise_error)
    monkeypatch.setattr(QApplication, "beep", lambda: beeps.append(True))
    player = SoundPlayer()
    player.play_sound(Sound.ALARM)
    wait_until(lambda: beeps)
    player.close()
    assert len(beeps) == 1
