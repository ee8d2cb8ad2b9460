"""The thermal counts and their conversion to kelvin, which every export format carries."""

from collections.abc import Callable, Sequence

from sessions.formats.decoding import load_thermal
from sessions.formats.thermal import (
    PlanckScale,
    TemperatureScale,
    ThermalImage,
    get_temperature_scale,
)
from sessions.model import Progress, Shot
from sessions.parallel import map_parallel
from station.exchange.exporting.context import LABEL_COLUMNS, ExportContext
from station.exchange.exporting.image_files import encode_plain_png, read_verified_image

CONVERSION_GUIDE = """\
kelvin = value × `kelvin_per_count` + `kelvin_offset` or, where `planck` gives `R B F O`,
  kelvin = B / ln(R / (value + O) + F)"""
_CONVERSION_COLUMNS = ("kelvin_per_count", "kelvin_offset", "planck")
_TEMPERATURES_FILE = "temperatures.csv"


def get_shot_scale(shot: Shot) -> TemperatureScale | None:
    """Return the conversion of a shot's thermal values to kelvin, if it has both."""
    frame = shot.capture.frames.get("thermal") if "thermal" in shot.images else None
    return get_temperature_scale(frame)


def get_exact_count_scale(thermal: ThermalImage) -> TemperatureScale | None:
    """Return the scale of `thermal.counts`. Unlike `count_scale`, it keeps a Planck curve."""
    return thermal.scale if thermal.counts is thermal.values else thermal.count_scale


def format_scale_cells(scale: TemperatureScale | None) -> dict[str, object]:
    """Return the cells that state `scale`, by column."""
    if isinstance(scale, PlanckScale):
        return {"planck": " ".join(map(repr, scale))}
    return scale._asdict() if scale else {}


def write_temperatures(
    context: ExportContext,
    shots: Sequence[Shot],
    progress: Progress | None,
    get_path: Callable[[Shot], str] | None = None,
) -> str:
    """Write the counts of each radiometric shot as a PNG, and temperatures.csv.

    Args:
        context: The export.
        shots: Those that have no conversion to kelvin are skipped.
        progress: Progress callback.
        get_path: Gives the path of a shot's PNG. By default it is under counts/.

    Returns:
        The description for the datasheet, or "" if there was nothing to write.
    """

    def write_counts(shot: Shot) -> tuple[object, ...]:
        image, data = shot.images["thermal"], read_verified_image(shot, "thermal")
        path = get_path(shot) if get_path else f"counts/{context.get_file_stem(shot)}_thermal.png"
        context.directory.write_file(path, encode_plain_png(image, "thermal", data))
        scale = get_shot_scale(shot)
        if image.path.suffix not in (".png", ".jpg"):  # floating-point values were quantised
            scale = get_exact_count_scale(load_thermal(shot, data))
        cells = format_scale_cells(scale)
        return path, *context.get_labels(shot), *map(cells.get, _CONVERSION_COLUMNS)

    rows = map_parallel(write_counts, list(filter(get_shot_scale, shots)), progress)
    if not rows:
        return ""
    header = ("path", *LABEL_COLUMNS, *_CONVERSION_COLUMNS)
    context.directory.write_csv(_TEMPERATURES_FILE, header, rows)
    return (
        f"- `{_TEMPERATURES_FILE}` names a PNG of the counts of each radiometric image, for which\n"
        f"  {CONVERSION_GUIDE}.\n"
    )
