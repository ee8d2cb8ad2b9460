"""The interface of every matcher: `csu`, `pca`, `deep` and custom ones."""

from collections.abc import Sequence
from typing import Any, Protocol

from numpy.typing import NDArray

from station.algorithms.imaging.types import Floats


class Model(Protocol):
    """A trained matcher. Its templates are not comparable with another model's."""

    def compute_templates(self, features: Floats) -> Floats:
        """Return one template per row of `features`."""

    def compute_distances(self, probes: Floats, gallery: Floats) -> Floats:
        """Return the (probes, gallery) distances between templates. Smaller is more similar."""

    def get_arrays(self) -> Sequence[Floats]:
        """Return the trained parameters, for `Matcher.restore_model`."""


class Matcher(Protocol):
    """A feature extractor and trainer for one modality. It is thread-safe."""

    @property
    def key(self) -> str:
        """Identifies the feature extraction and its version, for caches."""

    @property
    def feature_count(self) -> int:
        """The length of a feature vector."""

    @property
    def eye_distance_px(self) -> float:
        """The distance between the eyes in its crop, which bounds the resolution that it needs."""

    @property
    def needs_colour(self) -> bool:
        """Whether its features depend on more than the luminance."""

    def extract_features(self, image: NDArray[Any], eyes: Sequence[float] | None) -> Floats:
        """Return the feature vector of one face. Without `eyes`, `image` is a face crop."""

    def fit(self, features: Floats, subjects: Sequence[str] | None = None) -> Model:
        """Train on one face per row. `subjects` labels the rows, which improves `pca`."""

    def restore_model(self, arrays: Sequence[Floats]) -> Model:
        """Return the model whose `get_arrays` returned `arrays`."""
