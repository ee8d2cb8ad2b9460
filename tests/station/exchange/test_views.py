import multiprocessing
import sys
from dataclasses import replace
from operator import methodcaller

import numpy as np
import pytest

from sessions.formats.png import encode_png
from sessions.model import Analysis, CaptureMetadata, Consent, FrameMetadata, NewImage, NewShot
from station.errors import StationError
from station.exchange.views import select_shots
from tests.support.experiments import write_study
from tests.support.exports import DETECTED_EYES, capture_shot, create_image_pair
from tests.support.records import enrol_subject

EYES = (40.0, 50.0, 80.0, 50.0)
SCALE = CaptureMetadata(frames={"thermal": FrameMetadata(kelvin_per_count=0.01)})


def encode_image(pixels, eyes=EYES):
    return NewImage(encode_png(pixels), ".png", pixels.shape[1::-1], eyes=eyes)


@pytest.fixture(scope="module")
def views(tmp_path_factory):
    """Return three shots: a face at known temperatures, one cut by the frame, one with no eyes."""
    celsius = np.full((120, 120), 30.0)
    celsius[15:38] = 35  # forehead
    celsius[44:57, 64:76] = 36  # the subject's left inner eye corner
    celsius[62:80, 54:67] = 28  # nose
    celsius[62:80, 74:93] = 32  # the subject's left cheek
    celsius[70, 84] = celsius[25, 60] = 82  # stuck pixels
    counts = np.rint(100 * (celsius + 273.15)).astype(np.uint16)
    colour = np.zeros((120, 120, 3), np.uint8)
    colour[..., 0], colour[..., 1] = np.arange(120), np.arange(120)[:, None]
    images = {"visible": encode_image(colour), "thermal": encode_image(counts)}
    shot = NewShot("007", 1, "FA-LM", images, capture=SCALE)
    shots = [
        replace(shot, analysis=Analysis("test", quality={"sharpness": 0.5})),
        replace(shot, week=2, images={"thermal": encode_image(counts[:70])}),
        replace(shot, subject="8", images={"visible": encode_image(colour[1:], eyes=None)}),
    ]
    covariates = {"007": {"Age": "31", "week": "odd", "room": "012"}, "8": {"Age": "NA"}}
    path = tmp_path_factory.mktemp("views") / "study"
    with write_study(path, dict(enumerate(shots)), covariates=covariates) as context:
        yield select_shots(context.record)


def test_arrays_are_lazy_and_read_only(semester):
    enrol_subject(semester, "c", consent=Consent(frozenset({"capture"})))
    capture_shot(semester, "c")
    semester.shots.list_shots()[0].images["visible"].path.unlink()
    with semester.lock_study("capture"):
        views = select_shots(semester)
        view = views[1:][0]
        visible, thermal = create_image_pair(1)
        assert (len(views), views.left_out[0].subject) == (8, "c")
        assert (view.subject, view.week, view.condition) == ("a", 1, "FB-LM")
        assert np.array_equal(view.visible, visible) and np.array_equal(view.thermal, thermal)
        assert view.kelvin == pytest.approx(273 + thermal / 50)
        assert np.array_equal(view.coregistered[0], visible[::2, ::2])
        assert (view.eyes("thermal"), view.scan) == (DETECTED_EYES["thermal"], None)
    with pytest.raises(ValueError, match="read-only"):
        view.thermal[0, 0] = 0


def test_temperatures_exclude_stuck_pixels_and_counts_keep_them(views):
    assert views[0].celsius[70, 84] == pytest.approx(32, abs=1e-3)
    assert views[0].kelvin.max() == pytest.approx(273.15 + 36)
    assert views[0].thermal[70, 84] == 35515


def test_region_temperatures_match_image(views):
    expected = {"forehead": 35, "nose": 28, "left_cheek": 32, "right_cheek": 30}
    expected |= {"left_inner_eye_corner": 36, "right_inner_eye_corner": 30}
    assert views[0].get_region_temperatures() == pytest.approx(expected, abs=1e-3)
    assert np.isnan(views[1].get_region_temperatures()["nose"])
    assert views[2].get_region_temperatures() is None


def test_crop_keeps_colours_and_units_at_stated_eye_positions(views):
    faces, found = views.faces(size=(90, 60), eye_positions=(20, 25, 70, 25), colour=True)
    assert (faces.shape, found.subjects) == ((1, 60, 90, 3), ["007"])
    assert faces[0, 25, [20, 70]] == pytest.approx(np.array([[40, 50, 0], [80, 50, 0]]), abs=0.05)
    thermal = views[0].face("thermal", equalise=False)
    assert (thermal.shape, thermal.max()) == ((150, 130), pytest.approx(30915))
    assert np.median(views[0].face(size=64, equalise=True)) == pytest.approx(127.5, abs=3)


@pytest.mark.parametrize(
    "options",
    [
        {"size": 0},
        {"size": 9999},
        {"size": "big"},
        {"size": 20.5},
        {"eye_positions": (90, 9, 9, 9)},
    ],
)
def test_invalid_crop_option_raises(views, options):
    with pytest.raises(StationError, match="is invalid"):
        views.faces(**options)


def test_dataframe_has_text_ids_and_column_per_measure(views):
    frame = views.to_dataframe()
    assert frame["subject"].tolist() == ["007", "007", "8"]
    first = frame.iloc[0]
    assert (first["sharpness"], first["age"], first["room"]) == (0.5, 31, "012")
    assert (first["week"], first["covariate_week"]) == (1, "odd")
    assert frame["forehead_c"].tolist() == pytest.approx([35, 35, np.nan], abs=1e-3, nan_ok=True)
    assert len(views[:0].to_dataframe(temperatures=False)) == 0


def test_dataframe_without_pandas_raises_with_remedy(views, monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(StationError, match="pip install pandas"):
        views.to_dataframe()


def test_views_work_in_worker_process(views):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        face = pool.apply(methodcaller("face"), [views[0]])
        _, found = pool.apply(methodcaller("faces", "thermal"), [views])
    assert np.array_equal(face, views[0].face())
    assert [shot.week for shot in found] == [1, 2]
