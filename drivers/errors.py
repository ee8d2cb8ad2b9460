"""Device errors. Each names the device, the problem and a remedy."""

from collections.abc import Sequence


class DeviceError(Exception):
    """A device failed, or its configuration is unusable."""

    def __init__(self, device: str, problem: str, remedy: str) -> None:
        super().__init__(device, problem, remedy)
        self.device = device
        self.problem = problem
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.device}: {self.problem}. {self.remedy}"


class DeviceLost(DeviceError):
    """An open device stopped responding. Reopening it may succeed."""


def create_not_open_error(device: str) -> DeviceLost:
    """Return the error for an operation on the closed `device`."""
    return DeviceLost(device, "is not open", "Open the rig first.")


class RigError(DeviceError):
    """The errors of all devices of a rig that failed to open."""

    def __init__(self, failures: Sequence[DeviceError]) -> None:
        super().__init__(
            ", ".join(failure.device for failure in failures),
            "; ".join(failure.problem for failure in failures),
            " ".join(failure.remedy for failure in failures),
        )
        self.failures = tuple(failures)

    def __str__(self) -> str:
        return "\n".join(map(str, self.failures))
