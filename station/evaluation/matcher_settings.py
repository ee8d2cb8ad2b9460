"""How an experiment names a matcher. Importing this loads no array library."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Discriminator,
    Field,
    Tag,
    model_validator,
)

from sessions.model import MODALITIES
from station.algorithms.matching.settings import MatcherName
from station.evaluation.selector import Keyword, Modality

if TYPE_CHECKING:
    from importlib.metadata import EntryPoints

BUILTIN_MATCHERS: tuple[MatcherName, ...] = get_args(MatcherName)
ENTRY_POINT_GROUP = "face_station.matchers"

_ARCFACE_CROP = {"crop_size": (112, 112), "eye_positions": (38.2946, 51.6963, 73.5318, 51.5014)}
_PRESETS = {
    "arcface": _ARCFACE_CROP | {"channels": "rgb", "mean": 127.5, "std": 127.5},
    "sface": _ARCFACE_CROP | {"channels": "rgb", "mean": 0, "std": 1},
}
_PositiveFloat = Annotated[float, Field(gt=0)]


class OnnxSettings(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """An ONNX network and the input that it expects. A preset supplies the keys left out."""

    onnx: Path
    preset: Keyword[Literal["arcface", "sface"]] | None = None
    name: str | None = None
    crop_size: int | tuple[int, int]
    eye_positions: tuple[float, float, float, float] | None = None
    channels: Keyword[Literal["rgb", "bgr", "grey"]]
    layout: Keyword[Literal["nchw", "nhwc"]] = "nchw"
    mean: float | tuple[float, float, float]
    std: _PositiveFloat | tuple[_PositiveFloat, _PositiveFloat, _PositiveFloat]
    """The network receives (pixel − mean) / std, for pixels from 0 to 255."""
    distance: Keyword[Literal["cosine", "euclidean", "cityblock"]] = "cosine"

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, keys: Any) -> Any:
        if not isinstance(keys, Mapping):
            return keys
        preset = dict(_PRESETS.get(str(keys.get("preset")).strip().lower(), {}))
        if "crop_size" in keys:  # the preset's eyes hold for its own crop size only
            preset.pop("eye_positions", None)
        return preset | dict(keys)


class ScoreFileSettings(BaseModel, frozen=True, extra="forbid"):
    """An external matcher's scores: `FILE`, `MODALITY:FILE`, or these keys."""

    file: Path
    modality: Modality | None = None

    @model_validator(mode="before")
    @classmethod
    def _parse_path(cls, value: Any) -> Any:
        if not isinstance(value, str | Path):
            return value
        prefix, separator, file = str(value).partition(":")
        is_prefixed = separator and prefix in MODALITIES
        return {"file": file, "modality": prefix} if is_prefixed else {"file": value}


def find_entry_points() -> "EntryPoints":
    from importlib.metadata import entry_points

    return entry_points(group=ENTRY_POINT_GROUP)


def _parse_matcher_text(value: object) -> object:
    """Expand `PRESET:FILE` to the keys of `OnnxSettings`."""
    if not isinstance(value, str | Path):
        return value
    text = str(value).strip()
    preset, separator, file = text.partition(":")
    if separator and preset.lower() in _PRESETS:
        return {"onnx": file, "preset": preset}
    return text.lower() if text.lower() in BUILTIN_MATCHERS else text


def _validate_matcher_name(name: str) -> str:
    if name.lower().endswith(".onnx"):
        raise ValueError(
            f"an ONNX file needs its crop and scaling: write arcface:{name} or sface:{name}, or "
            "give the keys onnx, crop_size, channels, mean and std"
        )
    if name not in BUILTIN_MATCHERS and name not in (installed := find_entry_points().names):
        raise ValueError(
            f"no matcher has this name. Use {', '.join([*BUILTIN_MATCHERS, *sorted(installed)])} "
            f"or PRESET:FILE.onnx, or install a package with an entry point in {ENTRY_POINT_GROUP}"
        )
    return name


def _get_matcher_tag(value: object) -> str:
    if isinstance(value, Mapping | OnnxSettings):
        return "file"
    return "object" if callable(value) or hasattr(value, "fit") else "name"


MatcherChoice = Annotated[
    Annotated[str, AfterValidator(_validate_matcher_name), Tag("name")]
    | Annotated[OnnxSettings, Tag("file")]
    | Annotated[Any, Tag("object")],
    Discriminator(_get_matcher_tag),
    BeforeValidator(_parse_matcher_text),
]
"""A built-in or installed matcher's name, an ONNX file, or a Python object. YAML yields no objects,
so an experiment file cannot import code."""


def resolve_matcher_path(matcher: MatcherChoice, directory: Path) -> MatcherChoice:
    """Return `matcher` with its ONNX path, if it has one, taken as relative to `directory`."""
    if isinstance(matcher, OnnxSettings):
        return matcher.model_copy(update={"onnx": directory / matcher.onnx})
    return matcher
