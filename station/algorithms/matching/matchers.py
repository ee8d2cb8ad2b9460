"""Construction of the built-in matchers."""

from pathlib import Path

from station.algorithms.matching import gabor
from station.algorithms.matching.csu import CsuMatcher
from station.algorithms.matching.deep import DeepMatcher
from station.algorithms.matching.interface import Matcher
from station.algorithms.matching.pca import PcaMatcher
from station.algorithms.matching.settings import MatcherOptions


def create_matcher(options: MatcherOptions, modality: str, models: Path | None = None) -> Matcher:
    """Create a matcher. `deep` loads from `models`, and is `pca` for non-visible modalities."""
    if options.matcher == "csu":
        return CsuMatcher(options)
    if options.matcher == "deep" and modality == "visible":
        return DeepMatcher(models)
    return PcaMatcher(
        options, gabor.THERMAL_WEIGHTS if modality == "thermal" else gabor.VISIBLE_WEIGHTS
    )
