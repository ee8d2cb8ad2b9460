"""A child process for a camera library, so that its hang or crash does not affect the station."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from types import ModuleType
from typing import Any

from drivers.errors import DeviceError, DeviceLost

SPAWN = multiprocessing.get_context("spawn")
_EXIT_TIMEOUT_S = 2.0
_QUERY_TIMEOUT_S = 60.0
_REMEDY = "Check the camera's cable and power, and that no other program has it open."
_start_lock = threading.Lock()


class ChildProcess:
    """Runs `target(connection, *arguments)` in a new process, and exchanges messages with it."""

    def __init__(self, device: str, target: Callable[..., None], *arguments: object) -> None:
        self._device = device
        self._connection, child_connection = SPAWN.Pipe()
        self._process = SPAWN.Process(
            target=_run_target,
            args=(device, target, child_connection, *arguments),
            name=device,
            daemon=True,
        )
        with _start_lock, child_connection:
            # Spawning imports `__main__`, which would run a user's script a second time.
            main, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
            try:
                self._process.start()
            finally:
                sys.modules["__main__"] = main

    def send_message(self, message: object) -> None:
        """Send `message`. If the child has exited, the next `receive_message` reports it."""
        with suppress(OSError):
            self._connection.send(message)

    def receive_message(self, timeout_s: float) -> Any:
        """Return the next message. Raise the child's error, or `DeviceLost` on timeout or exit."""
        try:
            if not self._connection.poll(timeout_s):
                problem = f"its driver process did not reply in {timeout_s:g} s"
                raise DeviceLost(self._device, problem, _REMEDY)
            message = self._connection.recv()
        except (EOFError, OSError):
            raise DeviceLost(self._device, "its driver process crashed", _REMEDY) from None
        if isinstance(message, DeviceError):
            raise message
        return message

    def raise_if_failed(self) -> None:
        """Raise the child's error if it has sent one or has exited."""
        with suppress(OSError):
            if not self._connection.poll():
                return
        self.receive_message(0)

    def terminate(self) -> None:
        """Close the connection, which asks the child to exit, and kill it after a timeout."""
        self._connection.close()
        self._process.join(_EXIT_TIMEOUT_S)
        self._process.kill()
        self._process.join(_EXIT_TIMEOUT_S)


def query_child_process(device: str, target: Callable[..., None], *arguments: object) -> Any:
    """Run `target(connection, *arguments)` in a child process, and return the message it sends."""
    child = ChildProcess(device, target, *arguments)
    try:
        return child.receive_message(_QUERY_TIMEOUT_S)
    finally:
        child.terminate()


def summarize_error(error: Exception) -> str:
    """Return the first line of a library's error, without the C++ source location."""
    return str(error).split("\n")[0].split(" : ")[0].strip().rstrip(".") or type(error).__name__


def ignore_interrupts() -> None:
    """Ignore Ctrl-C, which a terminal sends to every process. The station stops its children."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _run_target(
    device: str, target: Callable[..., None], connection: Connection, *arguments: Any
) -> None:
    ignore_interrupts()
    with suppress(OSError):
        os.dup2(2, 1)  # Some producers print to standard output, which would corrupt --json.
    with suppress(OSError):  # The station has closed the connection.
        try:
            target(connection, *arguments)
        except EOFError:
            pass
        except DeviceError as error:
            connection.send(error)
        except Exception as error:  # The libraries' exceptions share no narrower base class.
            connection.send(DeviceLost(device, summarize_error(error), _REMEDY))
    os._exit(0)  # Unloading a producer may hang.
