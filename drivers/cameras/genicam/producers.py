"""GenTL producers and their cameras. Only a producer that the user names is loaded."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from drivers.cameras.genicam.child_process import (
    ignore_interrupts,
    query_child_process,
    summarize_error,
)
from drivers.cameras.genicam.transport import DiscoveredCamera, select_camera
from drivers.cameras.settings import TEST_PRODUCER, TEST_PRODUCER_FILE
from drivers.errors import DeviceError

PATH_VARIABLE = "GENICAM_GENTL64_PATH"
_PRODUCER_REMEDY = (
    "For a GigE Vision camera, use driver: gige. Otherwise install the vendor's GenTL producer, "
    f"and give its .cti file as producer in the rig file, or its directory in {PATH_VARIABLE}."
)


def list_environment_producers() -> list[Path]:
    """Return the producer files in the directories of `PATH_VARIABLE`."""
    directories = dict.fromkeys(filter(None, os.environ.get(PATH_VARIABLE, "").split(os.pathsep)))
    files = (file for directory in directories for file in sorted(Path(directory).glob("*.cti")))
    # The test producer's frames must not be stored as real data.
    return [file for file in files if file.name != TEST_PRODUCER_FILE]


def find_producers(device: str, producer: str | None, base_directory: Path) -> list[Path]:
    """Return the files that the `producer` setting selects, or raise `DeviceError` for `device`."""
    wheel = find_spec("genicam")
    if wheel is None or wheel.origin is None or find_spec("harvesters") is None:
        raise DeviceError(
            device, "harvesters is not installed", "Install it with `pip install harvesters`."
        )
    if producer is None:
        if files := list_environment_producers():
            return files
        raise DeviceError(device, "no GenTL producer is named", _PRODUCER_REMEDY)
    if producer == TEST_PRODUCER:
        file = Path(wheel.origin).with_name(TEST_PRODUCER_FILE)
    else:
        file = base_directory / os.path.expanduser(producer)  # noqa: PTH111 (pathlib's can raise)
    if not os.path.isfile(file):  # noqa: PTH113 (pathlib's can raise)
        raise DeviceError(device, f"there is no GenTL producer at {file}", _PRODUCER_REMEDY)
    return [file.resolve()]


def discover_cameras(producer: Path) -> list[DiscoveredCamera]:
    """Return the cameras of `producer`. A GigE producer broadcasts on every network interface."""
    return list(query_child_process(producer.name, _send_cameras, producer))


@contextmanager
def open_acquirer(
    device: str, producers: Sequence[Path], serial: str | None
) -> Iterator[tuple[Any, DiscoveredCamera]]:
    """Yield the harvesters acquirer of the camera with `serial`. Call this in a child process."""
    harvester = _create_harvester(device, producers)
    cameras = list(map(_identify_camera, harvester.device_info_list))
    index = select_camera(device, cameras, serial)
    with harvester.create(index) as acquirer:
        ignore_interrupts()  # `create` has replaced the SIGINT handler.
        yield acquirer, cameras[index]


def _send_cameras(connection: Connection, producer: Path) -> None:
    harvester = _create_harvester(producer.name, [producer])
    connection.send(list(map(_identify_camera, harvester.device_info_list)))


def _create_harvester(device: str, producers: Sequence[Path]) -> Any:
    from harvesters.core import Harvester

    harvester = Harvester()
    problems = []
    for file in producers:
        try:
            harvester.add_file(str(file), check_validity=True)
        except OSError as error:
            problems.append(f"{file} cannot be loaded ({summarize_error(error)})")
    if not harvester.files:
        raise DeviceError(device, "; ".join(problems), _PRODUCER_REMEDY)
    harvester.update()
    return harvester


def _identify_camera(device_info: Any) -> DiscoveredCamera:
    properties = device_info.property_dict
    model = " ".join(filter(None, (properties["vendor"], properties["model"])))
    return DiscoveredCamera(model, properties["serial_number"] or properties["id_"])
