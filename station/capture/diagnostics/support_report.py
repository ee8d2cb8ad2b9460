"""The archive of `doctor --report`, for a bug report. It holds no image, name or host name."""

import getpass
import json
import os
import platform
import re
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from importlib import metadata
from pathlib import Path

from drivers.errors import DeviceError
from drivers.interfaces import InspectableCamera
from drivers.rig import Rig
from drivers.streaming.camera_stream import CameraStream
from sessions.filesystem import replace_atomically, translate_os_errors
from station.capture.diagnostics.results import DiagnosticReport, Level
from station.errors import StationError

_DISTRIBUTION = "face-station"
_REDACTED = "[redacted]"
_IDENTIFYING_KEY = re.compile(
    r"artist|author|owner|copyright|comment|user(?!set|output)|nickname|host|password|gps|ssid"
    r"|ftp|smtp|mail|manifest|video$",
    re.IGNORECASE,
)
"""Features that hold text typed by a person, and the paths of replayed recordings."""
_DIRECTORY = re.compile(r"""(?<![\w/.:])(?:[A-Za-z]:[\\/]|~?/(?!dev/)|\\\\)(?:[^\\/\n"']+[\\/])+""")
"""The directory part of an absolute path. A device node is kept."""


def validate_report_path(path: Path) -> None:
    """Raise `StationError` unless `path` is a .zip file in an existing directory."""
    if path.suffix.lower() != ".zip" or os.path.isdir(path):  # noqa: PTH112 (pathlib's can raise)
        raise StationError(f"The report must be a .zip file, not {path}. Give FILE.zip.")
    if not os.path.isdir(path.parent):  # noqa: PTH112
        raise StationError(f"{path.parent} is not a directory. Create it, or give another path.")


def write_support_report(
    path: Path, study_directory: Path, rig: Rig, results: DiagnosticReport
) -> None:
    """Write the versions, the settings and cameras of the closed `rig`, and `results` to `path`."""
    documents = {
        "versions": _collect_versions(),
        "rig": rig.settings.model_dump(mode="json"),
        "cameras": {modality: _describe_camera(camera) for modality, camera in rig.cameras.items()},
        "timings": {
            "open_s": rig.open_durations_s,
            "streams": {modality: asdict(counts) for modality, counts in results.cameras.items()},
            "visible_latency_ms": results.visible_latency_ms,
        },
        "checks": [asdict(finding) for finding in results.findings],
        "errors": [
            asdict(finding) for finding in results.findings if finding.level is not Level.OK
        ],
    }
    redactor = _Redactor(study_directory, rig)
    with (
        translate_os_errors(path),
        replace_atomically(path) as temporary_path,
        zipfile.ZipFile(temporary_path, "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        for name, document in documents.items():
            text = json.dumps(redactor.redact_value(document), indent=2, ensure_ascii=False)
            archive.writestr(f"{name}.json", text.encode(errors="replace"))


def _collect_versions() -> dict[str, object]:
    packages: dict[str, str] = {}
    with suppress(metadata.PackageNotFoundError):
        for requirement in (_DISTRIBUTION, *(metadata.requires(_DISTRIBUTION) or ())):
            name = re.split(r"[^\w.-]", requirement)[0]
            with suppress(metadata.PackageNotFoundError):  # An extra, or another platform's.
                packages[name] = metadata.version(name)
    return {
        "python": platform.python_version(),
        "system": f"{platform.system()} {platform.release()} {platform.machine()}",
        "cpu_count": os.cpu_count(),
        "packages": packages,
    }


def _describe_camera(camera: CameraStream) -> dict[str, object]:
    has_opened = hasattr(camera, "info")
    description: dict[str, object] = {"info": asdict(camera.info) if has_opened else None}
    if isinstance(camera.driver, InspectableCamera):
        try:
            camera.settings.reject_placeholders(camera.name)
            description["features"] = camera.driver.read_features()
        except DeviceError as error:
            description["features_error"] = error.problem
    return description


class _Redactor:
    """Removes directories, the user and host names, and identifying features from a document."""

    def __init__(self, study_directory: Path, rig: Rig) -> None:
        host = platform.node()
        names = {host, host.partition(".")[0]}
        with suppress(OSError, KeyError, ImportError):  # The process has no user name.
            names.add(getpass.getuser())
        # `_DIRECTORY` misses a relative path, and a last component that is a person's name.
        paths = {str(study_directory.absolute()), str(Path.home())}
        for camera in rig.cameras.values():
            paths |= {str(value) for _, value in camera.settings if isinstance(value, Path)}
        producers = map(Path, rig.settings.producers)
        paths |= {str(producer.parent) for producer in producers if not producer.is_absolute()}
        terms = sorted((term for term in paths | names if len(term) > 1), key=len, reverse=True)
        alternatives = "|".join(map(re.escape, terms))
        self._terms = re.compile(rf"(?<![^\W_])(?:{alternatives})(?![^\W_])", re.IGNORECASE)

    def redact_value(self, value: object) -> object:
        if isinstance(value, Mapping):
            return {
                key: _REDACTED
                if isinstance(item, str) and item and _IDENTIFYING_KEY.search(key)
                else self.redact_value(item)
                for key, item in value.items()
            }
        if isinstance(value, list | tuple):
            return list(map(self.redact_value, value))
        if isinstance(value, str):
            return self._terms.sub(_REDACTED, _DIRECTORY.sub(f"{_REDACTED}/", value))
        return value
