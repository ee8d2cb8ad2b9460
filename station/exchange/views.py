"""A study's shots for Python code, with arrays that are read on demand."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from sessions.formats.decoding import load_pixels, load_thermal
from sessions.formats.images import Pixels
from sessions.formats.thermal import COUNTS, LinearScale
from sessions.model import MODALITIES, Eyes, Progress, Scope, Shot
from sessions.parallel import map_parallel
from sessions.record import Record
from station.algorithms.geometry.warping import warp_image
from station.algorithms.imaging.defects import correct_bad_pixels
from station.algorithms.imaging.normalise import HEIGHT, WIDTH
from station.algorithms.imaging.range_image import RangeScan
from station.algorithms.imaging.regions import measure_region_temperatures
from station.algorithms.imaging.types import Floats
from station.algorithms.matching.crops import FaceCrop
from station.analysis.scans import load_scan
from station.errors import StationError
from station.exchange.dataframe import create_dataframe
from station.exchange.normalised import FaceBatchReader, create_feature_spec
from station.exchange.selection import Exclusion, Selection, count_exclusions, partition_by_consent
from station.recognition.faces import load_image

if TYPE_CHECKING:
    import pandas

_ZERO_CELSIUS_K = 273.15


class _RecordHandle:
    """Refers to an open record. It is pickled as a path, which the other process reopens."""

    def __init__(self, path: Path, record: Record | None = None) -> None:
        self._path, self._record = path, record

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return type(self), (self._path,)

    def open_record(self) -> AbstractContextManager[Record]:
        if self._record:
            return nullcontext(self._record)
        return Record.open(self._path, read_only=True)


@dataclass(frozen=True, repr=False)
class ShotView:
    """One shot. It can be pickled, and so passed to a worker process.

    Each array is read-only, is read on access and is not kept, so a long loop needs no memory.
    A property is None if the shot lacks its data. Reading a missing or corrupt image file raises
    `StudyError`.

    Attributes:
        metadata: All that the study records: `.capture`, `.analysis`, `.checks`, `.images`, …
    """

    _handle: _RecordHandle
    metadata: Shot

    def __repr__(self) -> str:
        return f"<shot {self.id[:8]}: subject {self.subject}, week {self.week}, {self.condition}>"

    @property
    def id(self) -> str:
        """The shot's UUID."""
        return self.metadata.uuid

    @property
    def subject(self) -> str:
        """The subject's id."""
        return self.metadata.subject

    @property
    def week(self) -> int:
        """The week number of the visit."""
        return self.metadata.week

    @property
    def condition(self) -> str:
        """Expression and lighting, such as "FA-LM"."""
        return self.metadata.condition

    @property
    def tags(self) -> tuple[str, ...]:
        """The tags from an import's manifest."""
        return self.metadata.tags

    @property
    def time(self) -> datetime | None:
        """The capture time, in UTC."""
        return self.metadata.taken_at

    @property
    def simulated(self) -> bool:
        """Whether the simulator made the images."""
        return self.metadata.simulated

    @property
    def quality(self) -> Mapping[str, float]:
        """The quality measures by name. Empty if the shot was not analysed."""
        return self.metadata.analysis.quality if self.metadata.analysis else {}

    @property
    def visible(self) -> Pixels | None:
        """Upright RGB (H, W, 3) or grey (H, W)."""
        image = self.metadata.images.get("visible")
        return None if image is None else _make_read_only(load_pixels(image, "visible"))

    @property
    def thermal(self) -> Pixels | None:
        """The values as stored (H, W), usually raw counts, including bad pixels."""
        if "thermal" not in self.metadata.images:
            return None
        return _make_read_only(load_thermal(self.metadata).values)

    @property
    def kelvin(self) -> Floats | None:
        """Apparent temperatures (H, W), if the scale is known.

        The bad pixels of raw counts are corrected. A FLIR file or a temperature matrix is
        returned as it is, since its camera has corrected it.
        """
        if "thermal" not in self.metadata.images:
            return None
        kelvin = load_kelvin(self.metadata)
        return None if kelvin is None else _make_read_only(kelvin)

    @property
    def celsius(self) -> Floats | None:
        """`kelvin` in degrees Celsius."""
        kelvin = self.kelvin
        return None if kelvin is None else _make_read_only(kelvin - _ZERO_CELSIUS_K)

    @property
    def scan(self) -> RangeScan | None:
        """The range scan, as points in millimetres."""
        image = self.metadata.images.get("range")
        return None if image is None else load_scan(image)

    @property
    def transform(self) -> Pixels | None:
        """The 3×3 matrix from visible pixels to thermal pixels."""
        rows = self.metadata.analysis and self.metadata.analysis.transform
        return _make_read_only(np.array(rows)) if rows else None

    @property
    def coregistered(self) -> tuple[Pixels, Pixels] | None:
        """The visible image warped into the thermal frame, and the thermal image."""
        transform = self.transform
        if transform is None:
            return None
        visible, thermal = self.visible, self.thermal
        if visible is None or thermal is None:
            return None
        warped = warp_image(visible, transform, self.metadata.images["thermal"].size)
        return _make_read_only(warped), thermal

    def eyes(self, modality: str = "visible") -> Eyes | None:
        """Return the eye positions in one image.

        Args:
            modality: "visible", "thermal" or "range".

        Returns:
            x1, y1, x2, y2 in pixels, the image-left eye first. None if no eyes are known.

        Raises:
            StationError: `modality` is unknown.
        """
        return self.metadata.eyes(_validate_modality(modality))

    def face(self, modality: str = "visible", **crop_options: Any) -> Floats | None:
        """Return the aligned face of one image.

        Args:
            modality: "visible", "thermal" or "range".
            **crop_options: `size`, `eye_positions`, `colour` and `equalise` of `ShotViews.faces`.

        Returns:
            One face as `ShotViews.faces` describes it, or None if the shot has none.

        Raises:
            StationError: `modality` or an option is invalid.
        """
        faces, found = ShotViews(self._handle, [self.metadata]).faces(modality, **crop_options)
        return faces[0] if found else None

    def get_region_temperatures(self) -> dict[str, float] | None:
        """Measure the apparent skin temperature of six regions of the face.

        Returns:
            Degrees Celsius for `forehead`, `left_inner_eye_corner`, `right_inner_eye_corner`,
            `nose`, `left_cheek` and `right_cheek`, where left is the subject's. A region that is
            partly outside the image is NaN. None without `celsius` or without thermal eyes.
        """
        eyes = self.eyes("thermal")
        if eyes is None or (celsius := self.celsius) is None:
            return None
        return measure_region_temperatures(celsius, eyes)


def load_kelvin(shot: Shot) -> Floats | None:
    """Return the temperatures of the thermal image of `shot`, as `ShotView.kelvin` describes."""
    thermal = load_thermal(shot)
    is_raw = thermal.encoding == COUNTS and thermal.values.dtype in (np.uint8, np.uint16)
    if is_raw and isinstance(thermal.scale, LinearScale):
        thermal = replace(thermal, values=correct_bad_pixels(thermal.values))
    return thermal.kelvin


class ShotViews(Sequence[ShotView]):
    """Shots in order of subject, week and time, with the labels that they had when selected.

    Attributes:
        left_out: The selected shots that consent does not cover, counted by subject.
    """

    def __init__(
        self, handle: _RecordHandle, shots: Sequence[Shot], left_out: tuple[Exclusion, ...] = ()
    ) -> None:
        self._handle = handle
        self._shots = shots
        self.left_out = left_out

    def __repr__(self) -> str:
        excluded_count = sum(exclusion.shots for exclusion in self.left_out)
        note = f", and {excluded_count} that consent does not cover" if excluded_count else ""
        return f"<{len(self)} shots of {len(set(self.subjects))} subjects{note}>"

    def __len__(self) -> int:
        return len(self._shots)

    def __iter__(self) -> Iterator[ShotView]:
        return (ShotView(self._handle, shot) for shot in self._shots)

    @overload
    def __getitem__(self, index: int) -> ShotView: ...
    @overload
    def __getitem__(self, index: slice) -> "ShotViews": ...
    def __getitem__(self, index: int | slice) -> "ShotView | ShotViews":
        if isinstance(index, slice):
            return ShotViews(self._handle, self._shots[index])
        return ShotView(self._handle, self._shots[index])

    @property
    def subjects(self) -> list[str]:
        """The subject of each shot."""
        return [shot.subject for shot in self._shots]

    def faces(
        self,
        modality: str = "visible",
        progress: Progress | None = None,
        *,
        size: int | Sequence[int] | None = None,
        eye_positions: Sequence[float] | None = None,
        colour: bool = False,
        equalise: bool | None = None,
    ) -> tuple[Floats, "ShotViews"]:
        """Return the aligned faces of one modality.

        By default they are the papers' normalised faces: masked, equalised and standardised. With
        `size`, `eye_positions`, `colour` or `equalise=False`, they are unmasked crops in the
        image's own units, with a thermal image's bad pixels corrected.

        Args:
            modality: "visible", "thermal" or "range".
            progress: Progress callback.
            size: One side, or (width, height), in pixels. The default is (130, 150).
            eye_positions: x1, y1, x2, y2 in the crop. The default centres the papers' face.
            colour: Return three channels, in RGB order.
            equalise: Equalise the histogram of a crop, onto a scale of 0 to 255.

        Returns:
            A float32 array (N, H, W) or (N, H, W, 3), and the N shots that have a face.

        Raises:
            StationError: `modality`, `size` or `eye_positions` is invalid.
        """
        _validate_modality(modality)
        if crop := FaceCrop.from_options(size, eye_positions, colour, equalise):
            return self._crop_faces(modality, crop, progress)
        faces = np.empty((len(self), HEIGHT, WIDTH), np.float32)
        found: list[Shot] = []
        with self._handle.open_record() as record:
            reader = FaceBatchReader(record, len(self), progress)
            for shots, batch in reader.iter_batches(self._shots, modality):
                faces[len(found) : len(found) + len(shots)] = batch
                found += shots
        return faces[: len(found)], ShotViews(self._handle, found)

    def to_dataframe(
        self, *, temperatures: bool = True, progress: Progress | None = None
    ) -> "pandas.DataFrame":
        """Return a table with one row per shot. docs/python.md lists its columns.

        Args:
            temperatures: Add the region temperatures, which reads every thermal image.
            progress: Progress callback.

        Returns:
            Labels, with ids as text, then one column per measure and per covariate.

        Raises:
            StationError: pandas is not installed.
        """

        def measure_regions() -> Sequence[Mapping[str, float] | None]:
            return map_parallel(ShotView.get_region_temperatures, self, progress)

        with self._handle.open_record() as record:
            return create_dataframe(record, self._shots, measure_regions if temperatures else None)

    def _crop_faces(
        self, modality: str, crop: FaceCrop, progress: Progress | None
    ) -> tuple[Floats, "ShotViews"]:
        spec = create_feature_spec(modality)
        shots = [shot for shot in self._shots if not spec.get_failure_reason(shot)]
        faces = np.empty((len(shots), *crop.shape), np.float32)

        def crop_shot(index: int) -> bool:
            try:
                image = load_image(shots[index].images[modality], modality)
            except ValueError:  # a range scan with too few valid points
                return False
            faces[index] = crop.extract_face(image, spec.get_eyes(shots[index]))
            return True

        has_face = map_parallel(crop_shot, range(len(shots)), progress)
        found = [shot for shot, is_found in zip(shots, has_face, strict=True) if is_found]
        return faces if all(has_face) else faces[has_face], ShotViews(self._handle, found)


def select_shots(record: Record, selection: Selection | None = None) -> ShotViews:
    """Return the selected shots of subjects who consented to matching. No image is read."""
    shots, omitted = partition_by_consent(record, selection or Selection(), Scope.MATCHING)
    return ShotViews(_RecordHandle(record.path, record), shots, count_exclusions(omitted))


def _validate_modality(modality: str) -> str:
    if modality not in MODALITIES:
        raise StationError(f"{modality!r} is not a modality. Use {', '.join(MODALITIES)}.")
    return modality


def _make_read_only(array: Any) -> Pixels:
    array.flags.writeable = False
    return np.asarray(array)
