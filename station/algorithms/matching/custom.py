"""Adapts a user's function or scikit-learn transformer to the `Matcher` interface."""

import copy
import hashlib
import inspect
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from types import CodeType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from station.algorithms.imaging.normalise import to_face_image
from station.algorithms.imaging.types import Floats
from station.algorithms.matching import distances
from station.algorithms.matching.arrays import normalise_rows
from station.algorithms.matching.crops import FaceCrop
from station.algorithms.matching.csu import CsuMatcher
from station.algorithms.matching.settings import Distance, MatcherOptions
from station.errors import StationError

DistanceFunction = Callable[[Floats, Floats], ArrayLike]

_DISTANCES: dict[str, Distance] = {
    "cosine": "mahcosine",
    "euclidean": "euclidean",
    "cityblock": "cityblock",
}
_MAX_BATCH_VALUES = 2_500_000
"""Pixel values per call, which bounds a network's activations: 66 colour faces of 112×112."""
_CONSTANT_TYPES = (str, bytes, int, float, np.number, type(None))
_PAPERS_FACE = CsuMatcher(MatcherOptions(matcher="csu"))


class MatcherError(StationError):
    """A user's matcher raised an exception or returned an unusable array."""


class TrainingError(MatcherError):
    """A user's transformer could not be fitted to one training set."""


class CustomMatcher:
    """A matcher of your own, with the crop and the distance that it needs.

    An option that is left out is read from the attribute of the same name on `model`. With no crop
    option, `model` receives the papers' normalised faces (N, 150, 130). With any, it receives
    unmasked float32 crops on a scale of 0 to 255, to which images of over 8 bits are stretched.

    Args:
        model: A function from an array of N faces to an (N, D) array, or an object with
            scikit-learn's `fit` and `transform`. A copy is fitted to each training set.
        name: Label in results. The default is the name of the function or class.
        crop_size: One side, or (width, height), in pixels.
        eye_positions: x1, y1, x2, y2 in the crop, the image-left eye first.
        colour: Whether the faces are (N, H, W, 3) in RGB order, or (N, H, W).
        equalise: Whether the histogram of each face is equalised.
        distance: "cosine" (the default), "euclidean", "cityblock", or a function from probe
            features (P, D) and gallery features (G, D) to distances (P, G).
        version: Any text. Cached features are not reused after it changes.

    Raises:
        StationError: `model` is neither of those types, or an option is invalid.
    """

    def __init__(
        self,
        model: Any,
        *,
        name: str | None = None,
        crop_size: int | Sequence[int] | None = None,
        eye_positions: Sequence[float] | None = None,
        colour: bool | None = None,
        equalise: bool | None = None,
        distance: str | DistanceFunction | None = None,
        version: str | None = None,
    ) -> None:
        def get_option(key: str, value: Any) -> Any:
            return getattr(model, key, None) if value is None else value

        self.is_trainable = hasattr(model, "fit") and hasattr(model, "transform")
        if isinstance(model, type) or not (self.is_trainable or callable(model)):
            raise StationError(
                f"{model!r:.80} is not a matcher. Give a function from an array of faces to an "
                "(N, D) array, or an instance with fit and transform methods."
            )
        self.model = model
        default_name = getattr(model, "__name__", type(model).__name__).strip("<>")
        self.name = str(get_option("name", name) or default_name)
        self.version = str(get_option("version", version) or "")
        self.crop = FaceCrop.from_options(
            get_option("crop_size", crop_size),
            get_option("eye_positions", eye_positions),
            get_option("colour", colour),
            get_option("equalise", equalise),
        )
        self.distance: str | DistanceFunction = get_option("distance", distance) or "cosine"
        if not callable(self.distance) and self.distance not in tuple(_DISTANCES):
            raise StationError(
                f"The matcher {self.name} has distance={self.distance!r}. Use a function, or one "
                f"of {', '.join(_DISTANCES)}."
            )

    @cached_property
    def key(self) -> str:
        """Identifies the crop, which is what this matcher's feature vectors hold."""
        if self.crop is None:
            return _PAPERS_FACE.key
        return "crop1" + hashlib.sha256(repr(self.crop).encode()).hexdigest()[:12]

    @property
    def feature_count(self) -> int:
        return math.prod(self.crop.shape) if self.crop else _PAPERS_FACE.feature_count

    @property
    def eye_distance_px(self) -> float:
        if self.crop is None:
            return _PAPERS_FACE.eye_distance_px
        return math.dist(self.crop.eye_positions[:2], self.crop.eye_positions[2:])

    @property
    def needs_colour(self) -> bool:
        return self.crop is not None

    @property
    def model_key(self) -> bytes:
        """A digest of the model's name, version, code and constants."""
        digest = hashlib.sha256(repr((self.name, self.version, self.distance == "cosine")).encode())
        for part in _iter_identity(self.model, set()):
            digest.update(part)
        return digest.digest()

    def extract_features(self, image: NDArray[Any], eyes: Sequence[float] | None) -> Floats:
        if self.crop is None:
            return _PAPERS_FACE.extract_features(image, eyes)
        face = self.crop.extract_face(image, eyes).ravel()
        if image.dtype == np.uint8:
            return face
        return np.asarray((face - face.min()) * (255 / (np.ptp(face) or 1)), np.float32)

    def fit(self, features: Floats, subjects: Sequence[str] | None = None) -> "CustomModel":
        if not self.is_trainable:
            return CustomModel(self, self.model)
        errors: list[Exception] = []
        # scikit-learn's own transformers accept only one row of pixels per face.
        for is_flat in (False, True):
            try:
                estimator = copy.deepcopy(self.model)
                takes_labels = len(inspect.signature(estimator.fit).parameters) > 1
                faces = self.reshape_faces(features, is_flat)
                estimator.fit(faces, *[np.array(subjects)] * takes_labels)
                model = CustomModel(self, estimator.transform, is_flat)
                model.compute_templates(features[:2])
            except Exception as error:
                errors.append(error)
            else:
                return model
        raise TrainingError(
            f"The matcher {self.name} could not be fitted to {len(features)} faces. As images: "
            f"{errors[0]!r:.300}. As rows of pixels: {errors[1]!r:.300}. Fix the matcher, or "
            "choose a larger training set."
        ) from errors[0]

    def reshape_faces(self, features: Floats, is_flat: bool) -> Floats:
        """Return a copy of feature rows as images, or as one row of pixels per image."""
        faces = (
            features.reshape(-1, *self.crop.shape).copy() if self.crop else to_face_image(features)
        )
        return faces.reshape(len(faces), -1) if is_flat else faces

    def restore_model(self, arrays: Sequence[Floats]) -> "CustomModel":
        raise MatcherError(f"The matcher {self.name} cannot be stored. Use it in experiments only.")


@dataclass(frozen=True, eq=False)
class CustomModel:
    matcher: CustomMatcher
    transform: Callable[[Floats], Any]
    is_flat: bool = False

    def compute_templates(self, features: Floats) -> Floats:
        batch_size = max(_MAX_BATCH_VALUES // features.shape[1], 1)
        batches = []
        for start in range(0, len(features), batch_size):
            faces = self.matcher.reshape_faces(features[start : start + batch_size], self.is_flat)
            batches.append(self._call_checked(partial(self.transform, faces), len(faces)))
        if len({batch.shape[1] for batch in batches}) > 1:
            raise self._create_error("returned a different feature count for each batch")
        templates = np.concatenate(batches)
        return normalise_rows(templates) if self.matcher.distance == "cosine" else templates

    def compute_distances(self, probes: Floats, gallery: Floats) -> Floats:
        if probes.shape[1] != gallery.shape[1]:
            raise self._create_error("returned a different feature count for each batch")
        distance = self.matcher.distance
        if isinstance(distance, str):
            return distances.compute_pairwise(probes, gallery, _DISTANCES[distance])
        return self._call_checked(partial(distance, probes, gallery), len(probes), len(gallery))

    def get_arrays(self) -> Sequence[Floats]:
        return ()

    def _call_checked(
        self, function: Callable[[], Any], row_count: int, column_count: int | None = None
    ) -> Floats:
        try:
            values = np.array(function(), np.float32)
        except Exception as error:
            raise self._create_error(f"raised {error!r:.300}") from error
        is_matrix = values.ndim == 2 and values.size > 0
        if not is_matrix or values.shape != (row_count, column_count or values.shape[1]):
            expected = f"({row_count}, {column_count or 'D'})"
            raise self._create_error(f"returned shape {values.shape}; expected {expected}")
        if not np.isfinite(values).all():
            raise self._create_error("returned NaN or infinite values")
        return values

    def _create_error(self, problem: str) -> MatcherError:
        return MatcherError(f"The matcher {self.matcher.name} {problem}. Fix the matcher.")


def _iter_identity(value: object, visited: set[int]) -> Iterator[bytes]:
    """Yield the code and constants that `value` refers to, following functions of its module.

    Other mutable state is invisible here, so the cache also recomputes a sample of its rows.
    """
    parts: list[object] = []
    if isinstance(value, _CONSTANT_TYPES):
        yield repr(value).encode()
    elif isinstance(value, np.ndarray):
        yield value.tobytes()
    elif isinstance(value, tuple):
        parts = list(value)
    elif isinstance(value, CodeType):
        yield value.co_code
        parts = [value.co_names, value.co_consts]
    elif isinstance(value, partial):
        parts = [value.func, value.args, *value.keywords.items()]
    elif inspect.ismethod(value):
        parts = [value.__func__]
        if id(state := getattr(value.__self__, "__dict__", None)) not in visited:
            visited.add(id(state))
            parts += (state or {}).items()
    elif inspect.isfunction(value) and id(value) not in visited:
        visited.add(id(value))
        variables = inspect.getclosurevars(value)
        parts = [value.__code__, value.__defaults__, *(value.__kwdefaults__ or {}).items()] + [
            item
            for _, item in sorted({**variables.globals, **variables.nonlocals}.items())
            if not inspect.isfunction(item) or item.__module__ == value.__module__
        ]
    elif callable(value) and id(value) not in visited:
        visited.add(id(value))
        parts = [value.__call__] if inspect.ismethod(value.__call__) else []
    for part in parts:
        yield from _iter_identity(part, visited)
