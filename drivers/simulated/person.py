"""The traits of a simulated person, and their variation between weeks.

Lengths are millimetres from the point between the eyes, x to the image's right and y down.
"""

import hashlib
from dataclasses import dataclass, field, fields
from enum import StrEnum
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np

Colour = tuple[float, float, float]
"""sRGB, from 0 to 255."""

SKIN_TONES: tuple[Colour, ...] = (
    (232, 194, 172),
    (210, 164, 132),
    (172, 124, 92),
    (116, 78, 56),
    (62, 42, 32),
)
"""From lightest to darkest, as they appear facing all three lamps."""

_HAIR: tuple[Colour, ...] = (
    (22, 19, 19), (40, 29, 24), (70, 48, 34), (112, 62, 36), (168, 134, 88),
)  # fmt: skip
_GREY_HAIR: Colour = (150, 147, 144)
_IRISES: tuple[Colour, ...] = (
    (44, 28, 20), (66, 42, 26), (96, 70, 38), (84, 100, 74), (88, 116, 140),
)  # fmt: skip
_CLOTH: tuple[Colour, ...] = (
    (44, 62, 98), (122, 42, 48), (52, 88, 72), (196, 196, 200), (46, 46, 50),
    (150, 122, 72), (92, 70, 118), (88, 130, 164), (34, 98, 110),
)  # fmt: skip

T = TypeVar("T")


def create_rng(*keys: object) -> np.random.Generator:
    """Create a generator that depends only on `keys`, in any process and on any platform."""
    return np.random.default_rng(int.from_bytes(hashlib.sha256(repr(keys).encode()).digest()))


def _declare_normal_field(mean: float, deviation: float) -> Any:
    return field(metadata={"normal": (mean, deviation)})


def sample_traits(traits_class: type[T], rng: np.random.Generator, **fixed: object) -> T:
    """Create an instance whose normal fields are sampled, truncated at 2.2 deviations."""
    traits = {f.name: f.metadata["normal"] for f in fields(traits_class) if f.metadata}  # type: ignore[arg-type]
    scores = rng.standard_normal(len(traits)).clip(-2.2, 2.2).tolist()
    sampled = {name: m + sd * z for (name, (m, sd)), z in zip(traits.items(), scores, strict=True)}
    return traits_class(**sampled, **fixed)


class Headwear(StrEnum):
    SHAVED = "shaved"
    SHORT = "short"
    CURLY = "curly"
    LONG = "long"
    SCARF = "scarf"
    TURBAN = "turban"


@dataclass(frozen=True, eq=False)
class Person:
    key: tuple[int, str]
    tone: int
    """Index into `SKIN_TONES`."""
    skin: Colour
    hair: Colour
    iris: Colour
    cloth: Colour
    """The colour of a head covering."""
    headwear: Headwear
    shaves: bool
    beard: bool

    half_width: float = _declare_normal_field(70, 3.2)
    jaw: float = _declare_normal_field(0.95, 0.04)
    chin_y: float = _declare_normal_field(114, 4.5)
    chin_squareness: float = _declare_normal_field(2.5, 0.22)
    chin_relief: float = _declare_normal_field(7, 2)
    crown: float = _declare_normal_field(104, 4)
    cheekbone: float = _declare_normal_field(4.5, 1.5)
    neck: float = _declare_normal_field(50, 3)
    ear: float = _declare_normal_field(7, 1.8)

    eye_x: float = _declare_normal_field(31.5, 1.4)
    eye_half_width: float = _declare_normal_field(14, 0.7)
    eye_opening: float = _declare_normal_field(4.9, 0.45)
    eye_slant: float = _declare_normal_field(0.7, 0.7)
    socket: float = _declare_normal_field(7.5, 1.4)
    crease: float = _declare_normal_field(3.2, 0.7)
    brow_y: float = _declare_normal_field(-18, 1.8)
    brow_arch: float = _declare_normal_field(2.8, 1.0)
    brow_slant: float = _declare_normal_field(0.6, 1.0)
    brow_thickness: float = _declare_normal_field(3.2, 0.6)
    brow_density: float = _declare_normal_field(0.8, 0.09)

    nose_y: float = _declare_normal_field(37, 2.6)
    nose_relief: float = _declare_normal_field(20, 2.5)
    nose_bridge: float = _declare_normal_field(4.5, 1.6)
    nose_half_width: float = _declare_normal_field(17.5, 1.8)
    nose_bend: float = _declare_normal_field(0, 0.8)

    philtrum: float = _declare_normal_field(30, 1.9)
    """From the tip of the nose to the line of the lips."""
    mouth_half_width: float = _declare_normal_field(25, 1.9)
    lip: float = _declare_normal_field(7.6, 1.2)
    mouth_droop: float = _declare_normal_field(0, 0.9)
    smile_gap: float = _declare_normal_field(6, 2)
    lines: float = _declare_normal_field(0.5, 0.22)
    """The depth of the facial folds."""

    hairline: float = _declare_normal_field(66, 6)
    hair_depth: float = _declare_normal_field(10, 2.5)
    hair_length: float = _declare_normal_field(150, 25)
    parting: float = _declare_normal_field(0, 22)

    skin_c: float = _declare_normal_field(34.0, 0.3)
    nose_k: float = _declare_normal_field(-1.1, 0.7)
    cheeks_k: float = _declare_normal_field(-0.7, 0.4)
    forehead_k: float = _declare_normal_field(0.4, 0.2)
    chin_k: float = _declare_normal_field(-0.3, 0.3)
    eye_corner_k: float = _declare_normal_field(1.2, 0.2)
    veins_k: float = _declare_normal_field(0.54, 0.1)


@lru_cache(maxsize=256)
def generate_person(seed: int, subject: str) -> Person:
    rng = create_rng("person", seed, subject)
    tone = int(rng.integers(len(SKIN_TONES)))
    shaves = bool(rng.random() < 0.5)
    probabilities = (0.14, 0.52, 0.16, 0.08, 0, 0.1) if shaves else (0, 0.1, 0.15, 0.55, 0.2, 0)
    shade_count = max(len(_HAIR) - 2 * tone + (tone > 0), 2)
    red, green, blue = np.multiply(SKIN_TONES[tone], rng.uniform(0.96, 1.03)).tolist()
    return sample_traits(
        Person,
        rng,
        key=(seed, subject),
        tone=tone,
        skin=(red, green * rng.uniform(0.985, 1.015), blue * rng.uniform(0.97, 1.03)),
        hair=_GREY_HAIR if rng.random() < 0.06 else _HAIR[rng.integers(shade_count)],
        iris=_IRISES[rng.integers(shade_count)],
        cloth=_CLOTH[rng.integers(len(_CLOTH))],
        headwear=list(Headwear)[rng.choice(len(probabilities), p=probabilities)],
        shaves=shaves,
        beard=shaves and bool(rng.random() < 0.35),
    )


@dataclass(frozen=True, eq=False)
class WeeklyAppearance:
    """A person's appearance in one week."""

    person: Person
    key: tuple[int, str, int]
    shirt: Colour

    # Posture.
    x_mm: float = _declare_normal_field(0, 12)
    y_mm: float = _declare_normal_field(0, 10)
    z_mm: float = _declare_normal_field(0, 20)
    yaw_deg: float = _declare_normal_field(0, 3.3)
    pitch_deg: float = _declare_normal_field(0, 3.0)
    roll_deg: float = _declare_normal_field(0, 1.8)

    # Resting expression, complexion and grooming.
    smile: float = _declare_normal_field(0.95, 0.1)
    mouth_droop: float = _declare_normal_field(0, 0.7)
    lip_fullness: float = _declare_normal_field(1, 0.07)
    lip_colour: float = _declare_normal_field(1, 0.15)
    brow_lift: float = _declare_normal_field(0, 1.1)
    eye_opening: float = _declare_normal_field(1, 0.05)
    tiredness: float = _declare_normal_field(0.5, 0.22)
    tan: float = _declare_normal_field(1, 0.015)
    flush: float = _declare_normal_field(0.5, 0.22)
    shine: float = _declare_normal_field(1, 0.25)
    stubble: float = _declare_normal_field(0.17, 0.075)
    fringe: float = _declare_normal_field(2, 5)
    sweep: float = _declare_normal_field(0, 0.08)

    # Room temperature and perfusion, which varies most at the extremities.
    room_c: float = _declare_normal_field(22, 0.7)
    skin_k: float = _declare_normal_field(0, 0.35)
    nose_k: float = _declare_normal_field(0, 1.1)
    cheeks_k: float = _declare_normal_field(0, 0.55)
    forehead_k: float = _declare_normal_field(0, 0.2)
    chin_k: float = _declare_normal_field(0, 0.3)
    breath_k: float = _declare_normal_field(-0.9, 0.5)
    vein_dilation: float = _declare_normal_field(1, 0.3)


@lru_cache(maxsize=64)
def generate_appearance(seed: int, subject: str, week: int) -> WeeklyAppearance:
    rng = create_rng("look", seed, subject, week)
    shirt = _CLOTH[rng.integers(len(_CLOTH))]
    return sample_traits(
        WeeklyAppearance,
        rng,
        person=generate_person(seed, subject),
        key=(seed, subject, week),
        shirt=shirt,
    )


@dataclass(frozen=True)
class Face:
    """An appearance with an expression: the cache key of a head's maps."""

    appearance: WeeklyAppearance
    smiling: bool = False
    eyes_closed: bool = False
    glasses: bool = False
    cold: bool = False

    @property
    def smile(self) -> float:
        return self.appearance.smile if self.smiling else 0.0
