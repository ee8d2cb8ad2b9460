"""Shots as a pandas DataFrame. pandas is an optional dependency."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from sessions.model import Shot
from sessions.record import Record
from station.algorithms.imaging.regions import REGIONS
from station.errors import StationError
from station.exchange.covariates import read_covariates

if TYPE_CHECKING:
    import pandas

_PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d{0,8})(\.\d+)?")
"""Excludes codes such as "007", which must stay text."""
_COLUMNS: dict[str, tuple[str, Callable[[Shot], Any]]] = {
    "id": ("string", lambda shot: shot.uuid),
    "subject": ("string", lambda shot: shot.subject),
    "week": ("int64", lambda shot: shot.week),
    "condition": ("string", lambda shot: shot.condition),
    "time": ("datetime64[us, UTC]", lambda shot: shot.taken_at),
    "status": ("string", lambda shot: shot.status.value),
    "tags": ("string", lambda shot: " ".join(shot.tags)),
    "modalities": ("string", lambda shot: " ".join(shot.images)),
    "disputed": ("bool", lambda shot: shot.disputed),
    "simulated": ("bool", lambda shot: shot.simulated),
    "faults": (
        "string",
        lambda shot: shot.analysis and " ".join(f.code for f in shot.analysis.faults),
    ),
    "room_temperature_c": ("float64", lambda shot: shot.capture.room_temperature_c),
    "indoors_s": ("float64", lambda shot: shot.capture.indoors_s),
    "residual_px": ("float64", lambda shot: shot.analysis and shot.analysis.residual_px),
}


def create_dataframe(
    record: Record,
    shots: Sequence[Shot],
    measure_regions: Callable[[], Sequence[Mapping[str, float] | None]] | None,
) -> "pandas.DataFrame":
    """Return one row per shot. `measure_regions`, if given, returns each shot's temperatures."""
    try:
        from pandas import DataFrame, Series
    except ImportError as error:
        raise StationError("to_dataframe needs pandas. Run: pip install pandas") from error

    columns = {
        name: Series(list(map(get_value, shots)), dtype=dtype)
        for name, (dtype, get_value) in _COLUMNS.items()
    }
    measures = [shot.analysis.quality if shot.analysis else {} for shot in shots]
    for name in sorted(set().union(*measures) - columns.keys()):
        columns[name] = Series([values.get(name) for values in measures], dtype="float64")
    if measure_regions:
        regions = [values or {} for values in measure_regions()]
        for name in REGIONS:
            columns[f"{name}_c"] = Series([values.get(name) for values in regions], dtype="float64")
    for name, by_visit in sorted(read_covariates(record, shots).items()):
        is_numeric = all(map(_PLAIN_NUMBER.fullmatch, by_visit.values()))
        column = Series([by_visit.get(shot.visit) for shot in shots], dtype="string")
        key = f"covariate_{name}" if name in columns else name
        columns[key] = column.astype("float64") if is_numeric else column
    return DataFrame(columns)
