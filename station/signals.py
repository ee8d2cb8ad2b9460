"""Termination signals."""

import signal
from collections.abc import Callable


def register_stop_handler(handler: Callable[[int], object], *extra_signal_names: str) -> None:
    """Call `handler(signal_number)` on each termination signal that this platform defines.

    A signal that is ignored, as SIGHUP is under nohup, stays ignored.
    """
    for name in ("SIGTERM", "SIGHUP", "SIGBREAK", *extra_signal_names):
        stop_signal = getattr(signal, name, None)
        if stop_signal and signal.getsignal(stop_signal) != signal.SIG_IGN:
            signal.signal(stop_signal, lambda signal_number, _: handler(signal_number))
