import gzip
import unicodedata
from datetime import date

import numpy as np
import pytest

from drivers.simulated import truth
from sessions.errors import StudyError
from sessions.model import Consent
from sessions.operations import corrections
from sessions.operations.withdrawal import withdraw_subject
from station.exchange.importing.importer import import_shots
from station.exchange.views import select_shots
from tests.support.records import enrol_subject
from tests.support.sheets import (
    build_row,
    encode_abs,
    encode_with_pillow,
    generate_noise,
    read_directory_files,
    write_manifest,
    write_rows,
)


def get_scopes(context):
    return {each.id: set(each.consent.scopes) for each in context.record.subjects.list_subjects()}


def test_import_shots_stores_files_bit_for_bit_with_labels(context, tmp_path):
    thermal = b"P5 64 80 4095\n" + generate_noise(1, dtype=">u2", top=4096).tobytes()
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / unicodedata.normalize("NFD", "é.dat")).write_bytes(thermal)
    row = build_row("007", 2, "fb|lf", thermal="in\\é.dat", aligned="thermal", tags="train probe")
    row["time"] = "2026-01-15T12:00:00Z"
    assert import_shots(context, write_manifest(tmp_path, [row])).imported == 1
    (shot,) = context.record.shots.list_shots()
    assert (shot.subject, shot.week, shot.condition) == ("007", 2, "FB-LF")
    assert (shot.tags, shot.taken_at.date()) == (("train", "probe"), date(2026, 1, 15))
    assert shot.images["thermal"].path.read_bytes() == thermal
    assert (shot.images["thermal"].aligned, shot.images["visible"].aligned) == (True, False)
    assert (shot.eyes("visible"), shot.eyes_by("visible")) == ((20, 30, 44, 30), "manifest")
    assert get_scopes(context) == {"007": {"matching"}}


def test_import_shots_without_eyes_detects_them_or_reports_no_face(context, tmp_path):
    pair = truth.pair("S1")
    (tmp_path / "face.png").write_bytes(encode_with_pillow(pair.visible, compress_level=0))
    (tmp_path / "flat.png").write_bytes(encode_with_pillow(np.full((80, 64), 99, np.uint8)))
    rows = [build_row("a", visible=name, visible_eyes="") for name in ("face.png", "flat.png")]
    assert import_shots(context, write_manifest(tmp_path, rows)).no_face == (3,)
    face, flat = context.record.shots.list_shots()
    assert face.eyes("visible") == pytest.approx(pair.visible_eyes, abs=4)
    assert flat.eyes("visible") is None


def test_import_shots_rows_with_same_labels_are_stored_once_in_order(context, tmp_path):
    rows = [build_row("a", visible=f"{n % 5}.png", tags=str(n)) for n in range(7)]
    path = write_manifest(tmp_path, rows)
    assert import_shots(context, path).imported == 7
    repeated = import_shots(context, path)
    assert (repeated.imported, repeated.already_present, repeated.amended) == (0, 7, 0)
    assert [shot.tags[0] for shot in context.record.shots.list_shots()] == list("0123456")


def test_import_shots_invalid_images_are_all_listed(context, tmp_path):
    (tmp_path / "cut.png").write_bytes(encode_with_pillow(generate_noise(1))[:900])
    rows = [
        build_row("a"),
        build_row("b", visible="cut.png"),
        build_row("c", visible_eyes="20 1000 44 30"),
    ]
    rows += [
        build_row("d", visible="missing.png"),
        build_row("e", visible_eyes="44 30 20 30"),
        build_row("f"),
    ]
    with pytest.raises(StudyError) as error:
        import_shots(context, write_manifest(tmp_path, rows))
    causes = ["cut.png is damaged", "outside the 64×80 image", "no such file", "must be left of"]
    lines = str(error.value).splitlines()[1:]
    for number, (line, cause) in enumerate(zip(lines, causes, strict=True), 3):
        assert line.startswith(f"  row {number}: ") and cause in line
    assert context.record.subjects.list_subjects() == context.record.audit_log.list_events() == []
    assert not [name for name in read_directory_files(context.path) if name.endswith(".png")]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([build_row("a", week="one")], "week is 'one'"),
        ([build_row("a", visible_eyes="1 2 3")], "has 3 numbers and needs 4"),
        ([build_row("a", thermal_eyes="1 2 3 4")], "that image is not named"),
        ([build_row("a", thermall="x.png")], "Did you mean thermal"),
        ([build_row("a", analysis='{"method": 3}')], "analysis.method"),
        ([build_row("a", visible_sha256="0" * 64)], "has changed"),
        ([build_row("a"), build_row("A")], "only by case"),
        ([build_row("a", simulated="yes"), build_row("b")], "never mix"),
        ([build_row("a", Consented="no")], "no scope of consent"),
        ([build_row("a", may_publish="no")], "may state consent"),
        ([build_row("a", frame=0)], "numbered from 1"),
        ([build_row("a", frame=2)], "one frame each"),
        ([build_row("a", transform="1 0 0 0 1 0")], "no visible and thermal pair"),
        ([build_row("a", transform="1 0 0 1 0 0")], "invertible"),
        ([build_row("a"), build_row("b", week="")], "week is empty"),
        ([build_row("a"), build_row("b", condition="")], "condition is empty"),
        ([build_row("a", scopes="none")], "no scope of consent"),
        ([build_row("a", retain_until="2001-01-01")], "only until 2001-01-01"),
        ([build_row("a", scopes="matching"), build_row("a", 2, scopes="all")], "differ in consent"),
    ],
)
def test_import_shots_invalid_manifest_is_rejected_with_cause(context, tmp_path, rows, cause):
    with pytest.raises(StudyError, match=cause):
        import_shots(context, write_manifest(tmp_path, rows))
    assert context.record.subjects.list_subjects() == []


def test_import_shots_cancelled_changes_nothing(context, tmp_path):
    def raise_interrupt(done, total):
        if done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        import_shots(
            context,
            write_manifest(tmp_path, [build_row("a"), build_row("b")]),
            progress=raise_interrupt,
        )
    assert context.record.subjects.list_subjects() == []
    assert not [name for name in read_directory_files(context.path) if name.endswith(".png")]


def test_import_shots_simulated_rows_in_real_study_are_rejected(context, tmp_path):
    import_shots(context, write_manifest(tmp_path, [build_row("a")]))
    with pytest.raises(StudyError, match="never mix"):
        import_shots(context, write_manifest(tmp_path, [build_row("b", simulated="yes")]))


def test_import_shots_withdrawn_subject_is_skipped_or_quarantined(context, tmp_path):
    import_shots(context, write_manifest(tmp_path, [build_row("a"), build_row("b")]))
    withdraw_subject(context.record, "a")
    rows = [
        build_row("a", 2),
        build_row("b"),
        build_row("z", visible=build_row("a")["visible"]),
        build_row("z", 2),
        build_row("c"),
    ]
    result = import_shots(context, write_manifest(tmp_path, rows))
    assert (result.imported, result.withdrawn) == (2, {"z": 2})
    assert result.quarantined == ("a",)
    assert [each.id for each in context.record.subjects.list_subjects("matching")] == ["b", "c"]


def test_import_shots_erased_shot_of_current_subject_is_skipped(context, tmp_path):
    import_shots(
        context, write_manifest(tmp_path, [build_row("a"), build_row("b"), build_row("b", 2)])
    )
    corrections.relabel_visit(context.record, "b", 2, to="a", reason="wrong id")
    withdraw_subject(context.record, "a")
    result = import_shots(
        context, write_manifest(tmp_path, [build_row("b"), build_row("b", 2), build_row("b", 3)])
    )
    assert (result.imported, result.withdrawn, result.erased) == (1, {}, (3,))
    assert result.held == 1 and context.record.shots.list_shots(week=3)[0].disputed
    assert [shot.week for shot in context.record.shots.list_shots()] == [1, 3]


def test_import_shots_scopes_option_only_narrows_stated_consent(context, tmp_path):
    rows = [build_row("a", scopes="matching"), build_row("b", scopes="all")]
    import_shots(context, write_manifest(tmp_path, rows), scopes="matching,sharing")
    assert get_scopes(context) == {"a": {"matching"}, "b": {"matching", "sharing"}}


def test_import_shots_recorded_consent_is_kept(context, tmp_path):
    enrol_subject(context.record, "a", consent=Consent(frozenset({"matching"})))
    enrol_subject(context.record, "b", consent=Consent())
    result = import_shots(
        context, write_manifest(tmp_path, [build_row("a"), build_row("b")]), scopes="all"
    )
    assert result.consent_kept == ("a",)
    assert get_scopes(context) == {"a": {"matching"}, "b": {"capture", "matching", "sharing"}}


def test_import_shots_narrower_consent_than_recorded_is_rejected(context, tmp_path):
    enrol_subject(context.record, "a")
    with pytest.raises(StudyError, match="not for sharing"):
        import_shots(context, write_manifest(tmp_path, [build_row("a", scopes="matching")]))
    context.record.subjects.update_subject("a", consent=Consent())
    with pytest.raises(StudyError, match="no valid consent"):
        import_shots(context, write_manifest(tmp_path, [build_row("a")]))


def test_import_shots_repeated_keeps_corrections(context, tmp_path):
    record, path = context.record, write_manifest(tmp_path, [build_row("a"), build_row("b", 2)])
    import_shots(context, path)
    corrections.relabel_visit(record, "a", 1, to="b", reason="wrong id")
    record.shots.correct_eyes(
        record.shots.list_shots()[0].uuid, "visible", (21, 31, 43, 31), operator="op"
    )
    before = record.shots.list_shots()
    assert import_shots(context, path).imported == 0
    assert record.shots.list_shots() == before


def test_import_shots_edited_manifest_updates_tags_and_eyes(context, tmp_path):
    import_shots(context, write_manifest(tmp_path, [build_row("a", tags="train")]))
    for x in (22, 23):
        edited = build_row("a", tags="", visible_eyes=f"{x} 30 44 30")
        assert import_shots(context, write_manifest(tmp_path, [edited])).amended == 1
        (shot,) = context.record.shots.list_shots()
        assert (shot.tags, shot.eyes("visible")) == ((), (x, 30, 44, 30))
    path = write_manifest(tmp_path, [build_row("b", visible=build_row("a")["visible"])])
    with pytest.raises(StudyError, match="has this image as subject a"):
        import_shots(context, path)
    assert import_shots(context, path, allow_repeats=True).imported == 1


def test_import_shots_abs_and_depth_scans_give_same_face(context, tmp_path):
    scan = truth.pair("S1").scan()
    counts, pitch = scan.counts[::2, ::2], 2 * scan.mm_per_pixel
    y, x = np.indices(counts.shape) * pitch
    text = encode_abs(np.dstack([x, -y, counts * -scan.mm_per_count]), counts > 0)
    (tmp_path / "s.abs.gz").write_bytes(gzip.compress(text, 1))
    (tmp_path / "s.png").write_bytes(encode_with_pillow(np.ascontiguousarray(counts)))
    landmarks = " ".join(str(value / 2) for value in scan.landmarks)
    labels = {"subject": "a", "week": 1, "condition": "FA-LM", "range_landmarks": landmarks}
    scales = {"range_mm_per_count": scan.mm_per_count, "range_mm_per_pixel": pitch}
    rows = [labels | {"range": "s.abs.gz"}, labels | {"range": "s.png"} | scales]
    assert import_shots(context, write_rows(tmp_path / "m.csv", rows)).no_face == ()
    faces, _ = select_shots(context.record).faces("range")
    assert np.corrcoef(faces.reshape(2, -1))[0, 1] > 0.999

    rows = [
        labels | {"range": "s.png"},
        labels | {"range": "s.abs.gz", "range_landmarks": "999 " * 8},
    ]
    rows = [each | {"subject": "b"} for each in rows]
    with pytest.raises(StudyError, match=r"(?s)range_mm_per_count.*outside the 320×240 scan"):
        import_shots(context, write_rows(tmp_path / "m.csv", rows), allow_repeats=True)


def test_import_shots_csu_eye_file_gives_subjects_eyes_and_tags(context, tmp_path):
    (tmp_path / "pgm").mkdir()
    for seed, name in enumerate(["00001aa", "00001ab", "00002aa"]):
        (tmp_path / "pgm" / f"{name}.pgm").write_bytes(
            encode_with_pillow(generate_noise(seed), "PPM")
        )
    eyes, listed = tmp_path / "eyes.txt", tmp_path / "g.srt"
    eyes.write_bytes(b"00001aa 20 30 44 30 \r\n00001ab 21 30 44 31\r\n\r\n00002aa 22 30 44 32")
    listed.write_text("00001ab.sfi \t\n00002aa.sfi\n")
    import_shots(context, eyes, lists={"gallery": listed})
    assert [
        (s.subject, s.eyes("visible")[0], s.tags) for s in context.record.shots.list_shots()
    ] == [
        ("00001", 20, ()),
        ("00001", 21, ("gallery",)),
        ("00002", 22, ("gallery",)),
    ]


def test_import_shots_published_csu_typo_is_rejected(context, real_data):
    with pytest.raises(StudyError, match=r"1 problem.*\n  row 3: The eye at \(81, 1000\)"):
        import_shots(context, real_data / "csu-scraps" / "eyes-as-published.txt")


def test_import_shots_without_stated_consent_logs_assumption(context, tmp_path):
    result = import_shots(context, write_manifest(tmp_path, [build_row("a")]), operator="Olga")
    (event,) = context.record.audit_log.list_events(action="consent")
    assert (event.subject, event.operator, event.detail) == (
        "a",
        "Olga",
        "matching assumed at import",
    )
    assert "matching is recorded as assumed" in result.list_notices()[0]
    stated = import_shots(context, write_manifest(tmp_path, [build_row("b")]), scopes="matching")
    assert stated.consent_assumed == ()


def test_import_shots_unused_columns_are_reported(context, tmp_path):
    path = write_manifest(tmp_path, [build_row("a", camera="A35", residual_px=1, faults="")])
    assert import_shots(context, path).ignored_columns == ("camera", "residual_px")


def test_import_shots_path_in_mixed_normalisation_is_found(context, tmp_path):
    (tmp_path / "séance").mkdir()
    file = tmp_path / "séance" / unicodedata.normalize("NFD", "côté.png")
    file.write_bytes(encode_with_pillow(generate_noise(1)))
    path = write_rows(tmp_path / "m.csv", [{"subject": "a", "visible": "séance/côté.png"}])
    assert import_shots(context, path).imported == 1
