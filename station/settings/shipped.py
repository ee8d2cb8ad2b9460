"""Lookup of the rig, protocol and experiment files that ship with the station."""

from pathlib import Path
from typing import Literal

from station.errors import StationError

ShippedKind = Literal["rigs", "protocols", "experiments"]


def get_config_directory() -> Path:
    """Return the directory of the shipped files: inside an installed wheel, or the checkout's."""
    package_directory = Path(__file__).parents[1]
    installed = package_directory / "_config"
    return installed if installed.is_dir() else package_directory.parent / "config"


def list_shipped_names(kind: ShippedKind) -> list[str]:
    """Return the names of the shipped files of one `kind`, sorted."""
    return sorted(path.stem for path in (get_config_directory() / kind).glob("*.yaml"))


def find_shipped_file(kind: ShippedKind, name_or_path: str | Path) -> Path:
    """Return `name_or_path` if it is a file, and otherwise the shipped file of that name."""
    if Path(name_or_path).is_file():
        return Path(name_or_path)
    names = list_shipped_names(kind)
    name = str(name_or_path).lower().removesuffix(".yaml").replace("_", "-")
    if name not in names:
        raise StationError(
            f"'{name_or_path}' is neither a file nor one of the shipped {kind}. "
            f"Give the path of a YAML file, or one of: {', '.join(names)}."
        )
    return get_config_directory() / kind / f"{name}.yaml"
