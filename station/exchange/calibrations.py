"""calibrations.json, which accompanies the manifest of a `folder` export."""

from collections.abc import Iterable
from typing import Any

from pydantic import AwareDatetime, BaseModel, TypeAdapter, ValidationError

from sessions.formats.tables import read_text
from sessions.record import Record
from station.errors import StationError
from station.exchange.manifest import Manifest

CALIBRATIONS_FILE = "calibrations.json"
_MAX_BYTES = 100_000_000


class ExportedCalibration(BaseModel, frozen=True, extra="forbid"):
    """One entry of calibrations.json."""

    id: str
    created_at: AwareDatetime
    operator: str
    override: str
    data: dict[str, Any]

    def add_to_record(self, record: Record) -> None:
        """Store the calibration as another rig's, so that it never becomes the active one."""
        record.calibrations.add_calibration(**dict(self), local=False)


_LIST_ADAPTER = TypeAdapter(list[ExportedCalibration])


def serialise_calibrations(calibrations: Iterable[ExportedCalibration]) -> bytes:
    """Return the contents of calibrations.json."""
    return _LIST_ADAPTER.dump_json(list(calibrations), indent=2) + b"\n"


def read_calibrations(manifest: Manifest, record: Record) -> list[ExportedCalibration]:
    """Return the calibrations that `manifest` refers to and the study lacks.

    Raises:
        StationError: calibrations.json is invalid, or lacks one of them.
    """
    required_ids = {row.capture.calibration for row in manifest.rows}
    required_ids |= {row.analysis.calibration for row in manifest.rows if row.analysis}
    required_ids -= {None, *(each.id for each in record.calibrations.list_calibrations(local=None))}
    if not required_ids:
        return []
    path = manifest.path.with_name(CALIBRATIONS_FILE)
    try:
        calibrations = _LIST_ADAPTER.validate_json(read_text(path, _MAX_BYTES, "utf-8")[0])
    except ValidationError as error:
        raise StationError(
            f"{path} is damaged ({error.errors()[0]['msg']}). Copy it again from the export."
        ) from error
    if missing_ids := required_ids - {each.id for each in calibrations}:
        raise StationError(
            f"{path} lacks calibration {missing_ids.pop()}. Copy it from the export."
        )
    return [each for each in calibrations if each.id in required_ids]
