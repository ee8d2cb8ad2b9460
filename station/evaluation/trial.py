"""A trial: one split, scored by one method or by a fusion of several."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from sessions.model import Shot
from station.algorithms.imaging.types import Floats
from station.algorithms.matching.custom import CustomMatcher
from station.algorithms.matching.fusion import DistanceScale
from station.algorithms.matching.settings import FusionRule, MatcherOptions
from station.evaluation.score_file import ScoreFile
from station.evaluation.selection import Shots
from station.evaluation.splits import DatasetSplit

AnyMatcher = MatcherOptions | CustomMatcher | ScoreFile


@dataclass(frozen=True)
class Method:
    """How the probes of one modality are compared with the gallery."""

    modality: str
    gallery_modality: str
    matcher: AnyMatcher
    eye_seed: int | None = None
    """If given, each eye is first moved at random within 3×3 pixels."""
    projection: str | None = None
    """Between different modalities: "cca" or "none"."""

    @property
    def matcher_name(self) -> str:
        matcher = self.matcher
        return matcher.matcher if isinstance(matcher, MatcherOptions) else matcher.name

    def get_settings(self) -> dict[str, object]:
        """Return the settings that a result records."""
        matcher = self.matcher
        settings: dict[str, object]
        if isinstance(matcher, ScoreFile):
            return {"score_file": matcher.path.name}
        if isinstance(matcher, MatcherOptions):
            settings = matcher.model_dump()
        else:
            distance = matcher.distance if isinstance(matcher.distance, str) else "own distance"
            settings = {"matcher": matcher.name, "distance": distance, "version": matcher.version}
            settings["crop"] = matcher.crop and vars(matcher.crop)
        if self.eye_seed is not None:
            settings["eye_seed"] = self.eye_seed
        if self.projection:
            settings |= {"gallery_modality": self.gallery_modality, "projection": self.projection}
        return settings


@dataclass(frozen=True)
class Fusion:
    rule: FusionRule = "score_sum"
    per_probe: bool = False

    @property
    def ranks_only(self) -> bool:
        """Whether a score depends on the probe's other scores, so that no threshold applies."""
        return self.per_probe or "rank" in self.rule or self.rule.startswith("weighted")


@dataclass(frozen=True, eq=False)
class Trial:
    name: str
    split: DatasetSplit
    methods: tuple[Method, ...]
    fusion: Fusion = Fusion()
    labels: Mapping[str, str] = field(default_factory=dict)
    detailed: bool = False
    """Also compute the score distributions, the EER interval and the open-set rates."""

    @property
    def modalities(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(method.modality for method in self.methods))

    @property
    def gallery_modalities(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(method.gallery_modality for method in self.methods))

    @property
    def ranks_only(self) -> bool:
        return len(self.methods) > 1 and self.fusion.ranks_only

    @property
    def key(self) -> Hashable:
        """Equal for trials whose scores are equal."""
        fusion = self.fusion if len(self.methods) > 1 else None
        return self.split.key, self.methods, fusion, self.detailed

    def get_settings(self) -> dict[str, object]:
        """Return each method's settings by modality, and the fusion settings."""
        settings: dict[str, object] = {}
        for method in self.methods:
            is_taken = method.modality in settings
            key = f"{method.modality} ({method.matcher_name})" if is_taken else method.modality
            settings[key] = method.get_settings()
        if len(self.methods) > 1:
            scaling = "probe" if self.fusion.per_probe else "fixed"
            settings |= {"fusion": self.fusion.rule, "scaling": scaling}
        return settings


class Comparator(Protocol):
    """One method with the gallery of one fold enrolled."""

    @property
    def train(self) -> Shots:
        """The usable training shots. Empty if the method is not trained."""

    @property
    def gallery(self) -> Shots:
        """The usable gallery shots."""

    @property
    def subjects(self) -> list[str]:
        """The sorted subjects of `gallery`."""

    @property
    def scale(self) -> DistanceScale:
        """The scale for fusion, which is the same for every probe."""

    def compute_distances(self, probes: Shots) -> Floats:
        """Return a new (probes, subjects) array. The row of an unusable probe is infinite."""

    def get_failure_reason(self, shot: Shot, modality: str) -> str | None:
        """Return why the shot's image of this modality is unusable, or None."""
