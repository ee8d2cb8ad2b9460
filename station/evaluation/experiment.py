"""The model of an experiment file. Importing this loads no array library."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, Field, model_validator

from station.algorithms.matching.settings import Distance, FusionRule, MatcherOptions
from station.errors import StationError
from station.evaluation.matcher_settings import (
    BUILTIN_MATCHERS,
    MatcherChoice,
    OnnxSettings,
    ScoreFileSettings,
    resolve_matcher_path,
)
from station.evaluation.selector import Keyword, Modality, OneOrMany, Selector
from station.settings import yaml_loader
from station.settings.shipped import find_shipped_file

DesignName = Literal[
    "single",
    "conditions",
    "session_against_lapse",
    "delays",
    "eye_error",
    "training_set",
    "eigenvectors",
    "tuning",
    "condition_tests",
    "fusion_rules",
    "samples",
    "modality_sets",
    "verification",
    "matchers",
    "open_set",
]
TrainingSource = Literal["disjoint", "gallery"]

EIGENFACE_DESIGNS: tuple[DesignName, ...] = ("eigenvectors", "tuning")
"""These select eigenvectors of `csu`, and accept no other matcher."""
SHIPPED_EXPERIMENTS = (
    "same-session",
    "time-lapse",
    "session-against-lapse",
    "time-dependence",
    "eye-error",
    "training-set",
    "eigenvectors",
    "tuning",
    "lighting-expression",
    "fusion",
    "multi-sample",
    "three-modalities",
    "verification",
    "open-set",
    "matchers",
    "cross-spectral",
)
"""The files in config/experiments, in report order."""


class UnsupportedExperimentError(StationError):
    """The study's data cannot support an experiment. The message names what is missing."""


class PublishedResult(BaseModel, frozen=True, extra="forbid", coerce_numbers_to_str=True):
    """A figure from a paper, and the filter of the study's results to print beside it."""

    what: str
    value: str
    source: str
    measure: str = "rank1"
    """`rank1`, `eer`, or a key of the design's findings."""
    modalities: OneOrMany[Modality] = ()
    labels: dict[str, str] = {}


class ThresholdSettings(BaseModel, frozen=True, extra="forbid"):
    """A verification threshold that is chosen on some probes and applied to the others."""

    false_accept_rate: float = Field(0.01, gt=0, lt=1)
    development: Selector | None = None
    """The probes that choose it. None is the other folds, or without folds, half the subjects."""


class Experiment(BaseModel, frozen=True, extra="forbid", coerce_numbers_to_str=True):
    """The keys of an experiment file; docs/experiments.md describes each."""

    title: str = ""
    description: str = ""
    design: Keyword[DesignName] = "single"

    matcher: MatcherChoice = "pca"
    matchers: tuple[MatcherChoice, ...] = ()
    """More matchers for the `matchers` design."""
    score_files: dict[str, ScoreFileSettings] = {}
    modalities: OneOrMany[Modality] | None = Field(None, min_length=1)
    """None is every modality of the study."""
    distance: Keyword[Distance] = "mahcosine"
    keep: float | None = Field(None, gt=0, le=1)
    drop_leading: int = Field(0, ge=0)
    drop_trailing: int = Field(0, ge=0)
    equalise: OneOrMany[Modality] = ("visible", "thermal")
    fusion: Keyword[FusionRule] = "score_sum"
    scaling: Keyword[Literal["fixed", "probe"]] = "fixed"
    """How distances are mapped to 0–100 for fusion. `probe` is valid for ranks only."""
    projection: Keyword[Literal["cca", "none"]] = "cca"
    """How a probe is compared with a gallery of another modality."""

    train: Selector | None = None
    training: Keyword[TrainingSource] | None = None
    """Applies without `train` and without subjects tagged `train`. None is the design's default."""
    folds: int | None = Field(None, ge=2, le=100)
    gallery: Selector = Selector(visit="first")
    probe: Selector = Selector(visit="later")
    allow_overlap: bool = False
    any_condition: bool = False
    """If the study has none of a selector's conditions, substitute its most frequent one."""
    same_session_fallback: bool = False
    """If no subject has a second visit, use FA as the gallery and FB as the probes."""

    threshold: ThresholdSettings | None = None
    breakdown: OneOrMany[str] = ()
    """Covariates by which the results are grouped."""
    seed: int = Field(0, ge=0)
    """For folds, eye offsets, tuning subjects and training subsets."""
    published: tuple[PublishedResult, ...] = ()

    @model_validator(mode="after")
    def _validate_keys(self) -> Self:
        if self.design in EIGENFACE_DESIGNS:
            if self.matcher != "csu":
                raise ValueError(f"the design {self.design} needs 'matcher: csu'")
            if self.score_files or self.is_cross_spectral:
                raise ValueError(
                    f"the design {self.design} takes neither 'score_files' nor a different "
                    "'modality' in 'gallery' and 'probe'"
                )
        if self.matchers and self.design != "matchers":
            raise ValueError("'matchers' needs 'design: matchers'")
        if self.train and self.training:
            raise ValueError("give 'train' or 'training', not both")
        if self.modalities and (self.gallery.modality or self.probe.modality):
            raise ValueError("give 'modalities', or 'modality' in the selectors, not both")
        builtin_keys = self.model_dump(
            include=set(MatcherOptions.model_fields) - {"matcher"}, exclude_defaults=True
        )
        if builtin_keys and self.matcher not in BUILTIN_MATCHERS:
            raise ValueError(
                f"'{min(builtin_keys)}' applies to the built-in matchers only. Remove it; a custom "
                "matcher states its own crop and distance"
            )
        return self

    @property
    def is_cross_spectral(self) -> bool:
        return len({self.gallery.modality, self.probe.modality} - {None}) == 2

    def get_matcher_options(self, modality: str) -> MatcherOptions:
        """Return the options for one modality. `matcher` must be a built-in one."""
        shared_keys = self.model_dump(include=set(MatcherOptions.model_fields))
        return MatcherOptions(**shared_keys | {"equalise": modality in self.equalise})

    def replace_matcher(self, matcher: MatcherChoice) -> "Experiment":
        """Return the experiment with a validated `matcher`, at that matcher's default options.

        The `matchers` design adds it to its comparison. An eigenface design keeps `csu` in place
        of another built-in matcher.
        """
        is_builtin = matcher in BUILTIN_MATCHERS
        if matcher == self.matcher or (is_builtin and self.design in EIGENFACE_DESIGNS):
            return self
        if self.design == "matchers":
            return self.model_copy(update={"matchers": (*self.matchers, matcher)})
        defaults = MatcherOptions().model_dump(exclude={"equalise"})
        return self.model_copy(update=defaults | {"matcher": matcher})


ExperimentLike = Experiment | Mapping[str, object] | str | Path


def load_experiment(name_or_path: str | Path) -> Experiment:
    """Load an experiment file, or a shipped experiment by name."""
    path = find_shipped_file("experiments", name_or_path)
    experiment = yaml_loader.load_model(path, Experiment)
    if not experiment.model_fields_set:
        raise StationError(f"{path} is empty. Give at least a 'gallery' and a 'probe' selector.")
    return experiment.model_copy(
        update={
            "title": experiment.title or path.stem,
            "matcher": resolve_matcher_path(experiment.matcher, path.parent),
            "matchers": tuple(
                resolve_matcher_path(matcher, path.parent) for matcher in experiment.matchers
            ),
            "score_files": {
                name: settings.model_copy(update={"file": path.parent / settings.file})
                for name, settings in experiment.score_files.items()
            },
        }
    )


def resolve_experiment(
    experiment: ExperimentLike, matcher: object = None, breakdown: object = None
) -> Experiment:
    """Validate an experiment in any of its forms, and apply a caller's overrides.

    Args:
        experiment: A value, its keys, a file, or the name of a shipped experiment.
        matcher: A replacement matcher, or a YAML file with the keys of an ONNX matcher.
        breakdown: One or more covariates, added to the experiment's own.
    """
    if isinstance(experiment, str | Path):
        experiment = load_experiment(experiment)
    elif not isinstance(experiment, Experiment):
        experiment = yaml_loader.validate_model(experiment, Experiment, "The experiment")
    if isinstance(matcher, str | Path) and (path := Path(matcher)).suffix in (".yaml", ".yml"):
        matcher = resolve_matcher_path(yaml_loader.load_model(path, OnnxSettings), path.parent)
    keys = {"matcher": matcher, "breakdown": breakdown}
    overrides = yaml_loader.validate_model(
        {key: value for key, value in keys.items() if value is not None},
        Experiment,
        "Invalid option",
    )
    if matcher is not None:
        experiment = experiment.replace_matcher(overrides.matcher)
    covariates = tuple(dict.fromkeys(experiment.breakdown + overrides.breakdown))
    return experiment.model_copy(update={"breakdown": covariates})
