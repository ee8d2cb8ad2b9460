"""The validated options of an export."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sessions.model import Scope
from station.errors import StationError
from station.exchange.selection import ExportFormat

SPLIT_NAMES = ("train", "validation", "test")
DEFAULT_TEMPERATURE_RANGE_C = (20.0, 40.0)


@dataclass(frozen=True)
class ExportOptions:
    """What an export contains. `Study.export` documents each field.

    Raises:
        StationError: A value is out of range, or does not apply to `format`.
    """

    format: str = ExportFormat.FOLDER
    internal: bool = False
    coregistered: bool = True
    notes: bool = False
    covariates: Sequence[str] = ()
    recipient: str | None = None
    splits: Mapping[str, float] | None = None
    temperature_range_c: Sequence[float] | None = None

    def __post_init__(self) -> None:
        if self.format not in tuple(ExportFormat):
            raise StationError(
                f"Unknown export format {self.format!r}. Use one of: {', '.join(ExportFormat)}."
            )
        if self.covariates and self.format in (ExportFormat.CSU, ExportFormat.BOB):
            raise StationError(
                f"The {self.format} format cannot store covariates. Use folder, npz or imagefolder."
            )
        if self.recipient is not None and not (
            isinstance(self.recipient, str) and self.recipient.strip()
        ):
            raise StationError(
                f"Invalid recipient {self.recipient!r}. Name the recipient of the pseudonymised "
                'export, such as "Smith lab".'
            )
        is_imagefolder = self.format == ExportFormat.IMAGEFOLDER
        if not is_imagefolder and (self.splits, self.temperature_range_c) != (None, None):
            raise StationError(
                f"The {self.format} format has no splits or temperature range. Use imagefolder."
            )
        if self.splits is not None:
            _check_splits(self.splits)
        if self.temperature_range_c is not None:
            _check_temperature_range(self.temperature_range_c)

    @property
    def scope(self) -> Scope:
        """The consent scope that every exported subject must have."""
        return Scope.MATCHING if self.internal else Scope.SHARING

    @property
    def allows_disputed(self) -> bool:
        """Whether disputed visits are exported.

        Such a visit may show someone who refused sharing, and only a manifest can mark it.
        """
        return self.internal and self.format == ExportFormat.FOLDER


def parse_splits(text: str) -> dict[str, float]:
    """Parse text such as "train=0.8,test=0.2" into the fraction of subjects by split name."""
    try:
        pairs = [part.split("=") for part in text.split(",")]
        return {name.strip().lower(): float(fraction) for name, fraction in pairs}
    except ValueError:
        raise StationError(
            f"Invalid splits {text!r}. Write them as NAME=FRACTION, such as train=0.8,test=0.2."
        ) from None


def _check_splits(splits: Mapping[str, float]) -> None:
    if unknown := set(splits) - set(SPLIT_NAMES):
        raise StationError(f"Unknown split {min(unknown)!r}. Use: {', '.join(SPLIT_NAMES)}.")
    fractions = list(splits.values())
    if not (all(f > 0 for f in fractions) and math.isclose(sum(fractions), 1, abs_tol=0.011)):
        raise StationError(
            f"The split fractions {fractions} must be positive and add up to 1, "
            "as in train=0.8,test=0.2."
        )


def _check_temperature_range(limits_c: Sequence[float]) -> None:
    if len(limits_c) != 2 or not -273.15 <= limits_c[0] < limits_c[1] < math.inf:
        raise StationError(
            f"Invalid temperature range {tuple(limits_c)}. Give the lower and then the upper "
            "limit in °C, such as 20 40."
        )
