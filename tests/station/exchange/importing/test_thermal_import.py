"""Thermal files keep their values and temperatures through import, export and reprocessing."""

import numpy as np
import pytest
from matplotlib import colormaps

from sessions.errors import StudyError
from sessions.formats.decoding import load_thermal
from sessions.formats.png import encode_png
from sessions.model import NewImage, NewShot
from station import Study
from tests.support.records import enrol_subject
from tests.support.sheets import generate_noise, write_rows
from tests.support.thermal_files import (
    FLIR_COUNTS,
    FLIR_KELVIN,
    HEAD,
    HEAD_CELSIUS,
    encode_flir_jpeg,
    encode_npy,
    encode_tiff,
)

KELVIN = HEAD_CELSIUS + 273.15
CENTIKELVIN = np.rint(100 * KELVIN).astype(np.uint16)
STACK = encode_tiff(np.stack([FLIR_COUNTS, FLIR_COUNTS + 1]), photometric="minisblack")
JET = encode_png(colormaps["jet"](HEAD, bytes=True)[..., :3])


@pytest.fixture
def empty_study(tmp_path):
    with Study.create(tmp_path / "study") as study:
        yield study


@pytest.fixture
def import_thermal(empty_study, tmp_path):
    def import_rows(data, *rows, **options):
        (tmp_path / "thermal").write_bytes(data)
        base = {"subject": "a", "thermal": "thermal", "aligned": "yes", "scopes": "all"}
        path = write_rows(tmp_path / "m.csv", [base | row for row in rows or [{}]])
        return empty_study.import_shots(path, **options)

    return import_rows


@pytest.mark.parametrize(
    ("data", "cells", "values", "kelvin"),
    [
        (encode_flir_jpeg(), {}, FLIR_COUNTS, FLIR_KELVIN),
        (encode_npy(HEAD_CELSIUS), {}, HEAD_CELSIUS, KELVIN),
        (encode_tiff(HEAD_CELSIUS + 40), {"thermal_unit": "C"}, HEAD_CELSIUS + 40, KELVIN + 40),
        (encode_png(CENTIKELVIN), {"kelvin_per_count": "0,01"}, CENTIKELVIN, KELVIN),
        (encode_tiff(HEAD.astype("i2") - 99), {}, HEAD.astype(int) - 99, None),
        (STACK, {"frame": 2}, FLIR_COUNTS + 1, None),
        (encode_png(~HEAD), {}, HEAD, None),
        (encode_png(~HEAD), {"palette": "white-hot"}, ~HEAD, None),
    ],
    ids=["flir", "npy", "unit", "scale", "signed", "frame", "black-hot", "white-hot"],
)
def test_import_shots_thermal_values_survive_export_and_import(
    empty_study, import_thermal, tmp_path, data, cells, values, kelvin
):
    import_thermal(data, cells)
    assert empty_study.shots()[0].metadata.images["thermal"].path.read_bytes() == data
    empty_study.export(tmp_path / "export")
    assert empty_study.import_shots(tmp_path / "export").already_present == 1
    with Study.create(tmp_path / "copy") as copy:
        copy.import_shots(tmp_path / "export")
        for shot in (empty_study.shots()[0], copy.shots()[0]):
            assert np.array_equal(shot.thermal, values)
            assert shot.kelvin == (None if kelvin is None else pytest.approx(kelvin, abs=0.006))


def test_import_shots_stack_without_frame_reports_unused_frames(import_thermal):
    assert "Unused frames: 1 in" in import_thermal(STACK).list_notices()[0]
    result = import_thermal(STACK, {"frame": 1}, {"frame": 2})
    assert (result.imported, result.already_present, result.unused_frames) == (1, 1, {})


def test_import_shots_stack_of_two_subjects_is_stored_by_frame(empty_study, import_thermal):
    import_thermal(STACK, {"frame": 1}, {"subject": "b", "frame": 2})
    empty_study.withdraw("a", reason="asked")
    (shot,) = empty_study.shots()
    assert shot.metadata.images["thermal"].path.read_bytes() == encode_png(FLIR_COUNTS + 1)


def test_import_shots_repeated_with_palette_or_scale_changes_decoding(empty_study, import_thermal):
    assert import_thermal(encode_png(~HEAD)).encodings == {"black-hot": 1}
    for expected_count in (1, 0):
        result = import_thermal(
            encode_png(~HEAD), {"kelvin_per_count": 0.1, "kelvin_offset": 290}, palette="grey"
        )
        assert result.amended == expected_count
    assert empty_study.shots()[0].kelvin == pytest.approx(290 + 0.1 * ~HEAD, abs=1e-3)


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ({"kelvin_offset": 273}, "needs kelvin_per_count"),
        ({"kelvin_per_count": 1}, "median temperature"),
        ({"thermal_unit": "celsius", "kelvin_per_count": 0.01}, "Empty one"),
        ({"thermal_unit": "rankine"}, "Use one of"),
        ({"palette": "jot"}, "palette is 'jot'"),
    ],
)
def test_import_shots_invalid_thermal_column_is_rejected(import_thermal, cells, cause):
    with pytest.raises(StudyError, match=cause):
        import_thermal(encode_png(CENTIKELVIN), cells)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ({"registered": "yes"}, [[0.5, 0, -0.25], [0, 0.5, -0.25], [0, 0, 1]]),
        ({"transform": "0.4 0 3 0 0.4 2"}, [[0.4, 0, 3], [0, 0.4, 2], [0, 0, 1]]),
    ],
)
def test_import_shots_stated_transform_survives_reprocess(
    empty_study, import_thermal, tmp_path, cells, expected
):
    (tmp_path / "visible").write_bytes(encode_png(generate_noise(1, (96, 128))))
    pair = {"visible": "visible", "visible_eyes": "50 40 80 40", "aligned": "no"}
    import_thermal(encode_png(HEAD), pair | cells)
    empty_study.reprocess()
    shot = empty_study.shots()[0]
    assert shot.transform.tolist() == expected
    assert shot.eyes("thermal")[0] == pytest.approx(50 * expected[0][0] + expected[0][2])


def test_reprocess_images_stored_without_encoding_are_decoded_anew(empty_study):
    enrol_subject(empty_study.record, "a")
    flir = NewImage(encode_flir_jpeg(), ".jpg", (128, 96), eyes=(50.5, 40.5, 80.5, 40.5))
    with empty_study.record.shots.open_import_batch() as batch:
        batch.add_shot(NewShot("a", 1, "FA-LM", {"thermal": flir}))
        batch.add_shot(NewShot("a", 2, "FA-LM", {"thermal": NewImage(JET, ".png", (64, 48))}))
    assert empty_study.shots()[0].thermal.shape == (96, 128)
    empty_study.reprocess()
    radiometric, false_colour = empty_study.record.shots.list_shots()
    assert load_thermal(radiometric).kelvin == pytest.approx(FLIR_KELVIN, abs=0.001)
    assert radiometric.eyes("thermal") == (25, 20, 40, 20)
    assert radiometric.images["thermal"].path.read_bytes() == flir.data
    assert np.abs(load_thermal(false_colour).values.astype(int) - HEAD).max() <= 3
