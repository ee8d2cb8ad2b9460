"""Settings of the matchers and of the checks. Importing this loads no array library."""

from typing import Literal

from pydantic import BaseModel, Field

MatcherName = Literal["csu", "pca", "deep"]
Distance = Literal["euclidean", "cityblock", "mahalanobis", "mahcosine"]
FusionRule = Literal[
    "score_sum",
    "rank_sum",
    "log_rank_sum",
    "linear_sum",
    "linear_product",
    "linear_minimum",
    "logarithmic_sum",
    "logarithmic_product",
    "logarithmic_minimum",
    "exponential_sum",
    "exponential_product",
    "exponential_minimum",
    "weighted_sum",
    "weighted_product",
    "weighted_minimum",
]


class MatcherOptions(BaseModel, frozen=True, extra="forbid"):
    """The options of one built-in matcher."""

    matcher: MatcherName = "pca"
    distance: Distance = "mahcosine"
    keep: float | None = Field(None, gt=0, le=1)
    """The fraction of eigenvectors kept. None is the matcher's default: 0.6 for `csu`."""
    drop_leading: int = Field(0, ge=0)
    drop_trailing: int = Field(0, ge=0)
    equalise: bool = True
    """Whether `csu` equalises the histogram. Paper B does not for thermal and range."""


class MatchingSettings(BaseModel, frozen=True, extra="forbid"):
    """The `matching` section of study.yaml, which governs checks and identification."""

    matcher: MatcherName = "pca"
    """`deep` serves visible images only, and thermal ones then use `pca`."""
    false_name_rate: float = Field(0.003, ge=1e-9, le=0.5)
    """The target false-positive identification rate."""
    false_confirm_rate: float = Field(0.003, ge=1e-9, le=0.5)
    """The target false match rate of verification."""
    candidates: int = Field(5, ge=1, le=100)
    """The length of the candidate list."""
