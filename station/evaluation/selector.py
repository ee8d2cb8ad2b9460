"""The selector of an experiment file. Importing this loads no array library."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Discriminator,
    Field,
    Tag,
    model_validator,
)

from station.settings.protocol import Condition


def _convert_to_list(value: object) -> object:
    value = getattr(value, "tolist", lambda: value)()  # NumPy and pandas values
    if isinstance(value, Iterable) and not isinstance(value, str | Mapping):
        return [getattr(item, "item", lambda item=item: item)() for item in value]
    return [value]


def _normalise_keyword(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


_Item = TypeVar("_Item")
Keyword = Annotated[_Item, BeforeValidator(_normalise_keyword)]
"""A case-insensitive literal."""
OneOrMany = Annotated[
    tuple[_Item, ...],
    BeforeValidator(_convert_to_list),
    AfterValidator(lambda items: tuple(dict.fromkeys(items))),
]
"""A list without duplicates, or a single item."""
Modality = Keyword[Literal["visible", "thermal", "range"]]


class Bounds(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """An inclusive range of numbers."""

    min: float | None = None
    max: float | None = None

    def contains_value(self, value: float | None) -> bool:
        return (
            value is not None
            and (self.min is None or value >= self.min)
            and (self.max is None or value <= self.max)
        )


CovariateFilter = Annotated[
    Annotated[Bounds, Tag("bounds")] | Annotated[OneOrMany[str], Tag("values")],
    Discriminator(lambda value: "bounds" if isinstance(value, Mapping | Bounds) else "values"),
]


class Selector(BaseModel, frozen=True, extra="forbid", coerce_numbers_to_str=True):
    """A filter of accepted shots. A shot must satisfy every key; an empty list selects nothing."""

    tag: str | None = None
    weeks: OneOrMany[int] | None = None
    conditions: OneOrMany[Condition] | None = None
    subjects: OneOrMany[str] | None = None
    visit: Keyword[Literal["first", "later"]] | None = None
    modality: Modality | None = None
    quality: Keyword[Literal["any", "good", "faulty"]] = "any"
    measures: dict[str, Bounds] = {}
    """Bounds on quality measures, by name."""
    covariates: dict[str, CovariateFilter] = {}
    per_subject: int | None = Field(None, ge=1)
    """Keeps this many of each subject's earliest shots."""
    share: float | None = Field(None, gt=0, le=1)
    """Keeps this fraction of the subjects, sampled with `seed`."""
    seed: int = Field(0, ge=0)
    rest: bool = False
    """Keeps the complement of the `share` sample."""

    @model_validator(mode="after")
    def _validate_sampling(self) -> Self:
        if self.share is None and (self.rest or self.seed):
            raise ValueError("'rest' and 'seed' need a 'share', such as 0.5")
        return self

    def replace_keys(self, **changes: object) -> "Selector":
        return self.model_copy(update=changes)

    def __str__(self) -> str:
        """Format as YAML, with a count in place of subject ids, since reports print this."""
        keys = self.model_dump(exclude_defaults=True)
        if self.subjects:
            keys["subjects"] = (f"{len(self.subjects)} ids",)
        return _format_yaml(keys)


def _format_yaml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_format_yaml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, tuple):
        return f"[{', '.join(map(str, value))}]"
    return "true" if value is True else str(value)
