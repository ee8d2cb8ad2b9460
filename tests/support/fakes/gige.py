"""Aravis's fake GigE Vision camera, in a network namespace that has only a loopback interface.

GigE Vision discovery broadcasts, so it must never run in the host's own namespace.
"""

import ctypes
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

PROGRAM = "arv-fake-gv-camera-0.8"
ADDRESS = "127.0.0.1"
THERMAL = {
    "driver": "gige",
    "address": ADDRESS,
    "bit_depth": 16,
    "auto_gain": True,  # The fake's moving ramp spans the full range.
    "features": {"PixelFormat": "Mono16", "Width": 320, "Height": 240, "AcquisitionFrameRate": 60},
}
_CLONE_NEWNET = 0x40000000
_READ_VERSION_REGISTER = bytes.fromhex("42 01 00 80 00 04 00 01 00 00 00 00")


class NamespaceUnavailableError(Exception):
    """The fake camera cannot run here. The message is the reason."""


@contextmanager
def enter_loopback_namespace():
    """Move this thread, and the threads and processes that it starts, to a new namespace."""
    if sys.platform != "linux":
        raise NamespaceUnavailableError(
            "Windows and Wine have no network namespaces or Aravis fake"
        )
    if not (shutil.which(PROGRAM) and shutil.which("ip")):
        raise NamespaceUnavailableError("Debian's aravis-tools and iproute2 are not installed")
    libc = ctypes.CDLL(None)
    with Path("/proc/thread-self/ns/net").open("rb") as original:
        if libc.unshare(_CLONE_NEWNET):
            raise NamespaceUnavailableError("a network namespace needs root, or `unshare -rn`")
        try:
            subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
            yield
        finally:
            libc.setns(original.fileno(), _CLONE_NEWNET)


class FakeGigeCamera:
    """The fake camera's process. Use it inside `enter_loopback_namespace`."""

    def __init__(self, serial="LWIR1", lost_packets_per_1000=0):
        self.serial = serial
        self.lost_packets_per_1000 = lost_packets_per_1000
        self._process = None

    def start(self):
        """Start the process, and wait until it replies to a register read."""
        options = ["-i", ADDRESS, "-s", self.serial, "-r", str(self.lost_packets_per_1000)]
        self._process = subprocess.Popen([PROGRAM, *options], stdout=subprocess.DEVNULL)
        deadline_s = time.monotonic() + 30
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
            probe.settimeout(0.05)
            while time.monotonic() < deadline_s:
                probe.sendto(_READ_VERSION_REGISTER, (ADDRESS, 3956))
                try:
                    probe.recv(64)
                except TimeoutError:
                    continue
                return
        self.kill()
        raise TimeoutError(f"{PROGRAM} did not start")

    def kill(self):
        self._process.kill()
        self._process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
