import numpy as np
import pytest
from PIL import Image

from sessions.model import (
    Check,
    Verdict,
)
from station.exchange.selection import Selection
from station.exchange.views import select_shots
from tests.support.exports import DETECTED_EYES, capture_shot, create_image_pair
from tests.support.records import enrol_subject
from tests.support.sheets import read_directory_files, read_rows


def test_folder_coregistered_image_is_visible_in_thermal_frame(empty_study, export_path):
    enrol_subject(empty_study.record, "a")
    capture_shot(empty_study.record, "a", simulated=True)
    empty_study.export(export_path)
    (row,) = read_rows(export_path / "manifest.csv")
    with Image.open(export_path / row["coregistered"]) as image:
        assert np.array_equal(image, create_image_pair(0)[0][::2, ::2])
    assert row["simulated"] == "yes" and "SIMULATED" in (export_path / "DATASHEET.md").read_text(
        "utf-8"
    )


def test_csu_writes_sfi_images_and_protocol_lists(two_week_study, export_path):
    two_week_study.export(export_path, "csu")
    header, pixels = (export_path / "thermal/sfi/00002ad.sfi").read_bytes().split(b"\n", 1)
    assert header == b"CSU_SFI 130 150 1"
    face = np.frombuffer(pixels, ">f4").reshape(150, 130)
    assert np.array_equal(face, select_shots(two_week_study.record)[-1].face("thermal"))
    lists = read_directory_files(export_path / "visible/lists")
    assert lists["time-lapse/gallery.srt"] == b"00001aa.sfi\n00002aa.sfi\n"
    assert lists["time-lapse/probe.srt"] == b"00001ac.sfi 00001ad.sfi\n00002ac.sfi 00002ad.sfi\n"
    assert lists["same-session_FA-LF_FB-LM/probe.srt"] == b"00001ab.sfi\n00002ab.sfi\n"
    assert (export_path / "visible/eyes.txt").read_text().startswith("00001aa 20.1235 30.5 44 30\n")


def test_bob_writes_right_eye_first_and_template_ids(two_week_study, export_path):
    two_week_study.export(export_path, "bob")
    directory = export_path / "protocols" / "thermal_time-lapse_FA-LF_FB-LM" / "dev"
    assert [row["template_id"] for row in read_rows(directory / "for_enrolling.csv")] == ["a", "b"]
    first, _ = read_rows(directory / "for_probing.csv")
    assert (first["reye_x"], first["leye_x"]) == ("9.8", "21.75")
    assert first["template_id"] == two_week_study.record.shots.list_shots()[3].uuid
    with Image.open(export_path / first["path"]) as image:
        assert np.array_equal(image, create_image_pair(3)[1])


def test_npz_omits_and_reports_missing_faces_and_disputed_visits(two_week_study, export_path):
    capture_shot(two_week_study.record, "a", 3, eyes={"thermal": DETECTED_EYES["thermal"]})
    two_week_study.record.shots.set_checks(
        capture_shot(two_week_study.record, "b", 3).uuid, [Check("k", Verdict.ALARM, "")]
    )
    result = two_week_study.export(export_path, "npz", covariates=["age"])
    assert [each.reason for each in result.left_out] == [
        "visible: no face found",
        "the visit is disputed",
    ]
    with (
        np.load(export_path / "visible.npz") as visible,
        np.load(export_path / "thermal.npz") as thermal,
    ):
        assert visible["labels"].tolist() == [0] * 4 + [1] * 4
        assert (thermal["faces"].shape, thermal["covariate_age"][0]) == ((9, 150, 130), "31")
        inside = visible["faces"][:, visible["mask"]]
    assert inside.shape[1] == 17_244 and inside.std(axis=1) == pytest.approx(1, abs=1e-3)


def read_csu_numbers(study, path, **options):
    study.export(path, "csu", **options)
    return {row["subject"]: row["name"][:5] for row in read_rows(path / "names.csv")}


def test_csu_numbers_survive_withdrawal_enrolment_and_selection(two_week_study, tmp_path):
    assert read_csu_numbers(two_week_study, tmp_path / "1") == {"a": "00001", "b": "00002"}
    two_week_study.withdraw("a")
    enrol_subject(two_week_study.record, "0")
    capture_shot(two_week_study.record, "0", 3)
    assert read_csu_numbers(two_week_study, tmp_path / "2") == {"0": "00003", "b": "00002"}
    selection = Selection(weeks=3)
    assert read_csu_numbers(two_week_study, tmp_path / "3", selection=selection) == {"0": "00003"}


def test_csu_cross_spectral_lists_are_subject_disjoint(two_week_study, export_path):
    two_week_study.export(export_path, "csu")
    files = read_directory_files(export_path / "cross-spectral")
    assert files["lists/fold1/gallery.srt"] == b"00001aav.sfi\n"
    assert files["lists/fold1/probe.srt"] == b"00001abt.sfi 00001act.sfi 00001adt.sfi\n"
    assert files["lists/fold1/train.srt"].decode().split() == [
        f"00002a{shot}{modality}.sfi" for shot in "abcd" for modality in "vt"
    ]
    assert files["sfi/00001abt.sfi"] == (export_path / "thermal/sfi/00001ab.sfi").read_bytes()
    assert {f"sfi/{name}" for name in files["all.srt"].decode().split()} <= files.keys()


def test_bob_cross_spectral_probes_are_thermal_and_gallery_is_visible(two_week_study, export_path):
    two_week_study.export(export_path, "bob")

    def list_images(name):
        rows = read_rows(export_path / "protocols" / "cross-spectral_fold2" / name)
        return [(row["subject_id"], row["path"].rpartition("_")[2], row["reye_y"]) for row in rows]

    visible, thermal = ("visible.png", "30.5"), ("thermal.png", "15.0")
    assert list_images("dev/for_enrolling.csv") == [("b", *visible)]
    assert list_images("dev/for_probing.csv") == [("b", *thermal)] * 3
    assert list_images("train/for_background_model.csv") == [("a", *visible), ("a", *thermal)] * 4
