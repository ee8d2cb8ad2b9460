import zlib
from datetime import date

import pytest
from PIL import Image

from sessions.errors import StudyError
from station.errors import StationError
from station.exchange.importing.directories import read_directory
from station.exchange.importing.importer import import_shots
from tests.support.sheets import encode_with_pillow, generate_noise, write_rows


def write_images(directory, *names, **options):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        pixels = generate_noise(zlib.crc32(name.encode()), (24, 20))
        (directory / name).write_bytes(encode_with_pillow(pixels, **options))
    return directory


def list_rows(manifest):
    return [
        (
            row.subject,
            row.week,
            row.condition,
            *(f"{m[0]}:{i.path.name}" for m, i in row.images.items()),
        )
        for row in manifest.rows
    ]


def list_weeks(context):
    return [(shot.subject, shot.week) for shot in context.record.shots.list_shots()]


def test_read_directory_without_pattern_takes_subdirectories_as_subjects(tmp_path):
    write_images(tmp_path, "007/10.pgm", "007/2.PNG", "b/x/1.png", "top.png", "b/notes.txt")
    write_images(tmp_path, "b/._1.png", ".cache/1.png", "__MACOSX/b/1.png", "b/Thumbs.db")
    (tmp_path / "b" / "loop").symlink_to(tmp_path)
    manifest = read_directory(tmp_path, None, None, None)
    assert list_rows(manifest) == [
        ("007", 1, "FA-LM", "v:2.PNG"),
        ("007", 1, "FA-LM", "v:10.pgm"),
        ("b", 1, "FA-LM", "v:1.png"),
    ]
    assert manifest.unmatched_files == ("b/notes.txt", "top.png")


def test_read_directory_files_differing_in_modality_are_paired(tmp_path):
    write_images(tmp_path, "IR/a_w2_FB_LF_1.tif", "rgb/a_w2_FB_LF_1.jpg", "rgb/a_w2_FB_LF_2.jpg")
    write_images(tmp_path, "uv/a_w2_FB_LF_1.jpg")
    manifest = read_directory(tmp_path, "{modality}/{subject}_w{week}_{condition}_*", None, None)
    assert list_rows(manifest) == [
        ("a", 2, "FB-LF", "t:a_w2_FB_LF_1.tif", "v:a_w2_FB_LF_1.jpg"),
        ("a", 2, "FB-LF", "v:a_w2_FB_LF_2.jpg"),
    ]
    assert manifest.unmatched_files == ("uv/a_w2_FB_LF_1.jpg",)


@pytest.mark.parametrize("text", ["2026-01-31", "20260131", "2026_01_31", "31.01.26", "31Jan2026"])
def test_read_directory_date_field_accepts_usual_spellings(tmp_path, text):
    write_images(tmp_path, f"a/{text}_FA-LM_1.png")
    (row,) = read_directory(tmp_path, "{subject}/{date}_{condition}_*.png", None, None).rows
    assert row.day == date(2026, 1, 31)


@pytest.mark.parametrize(
    ("name", "pattern", "cause"),
    [
        ("a/1.png", "{person}/*", "{person}, which is not a field"),
        ("a/1.png", "*/*.png", "no {subject}"),
        ("a/1.png", "{subject}_*.png", "No image .* It holds: a/1.png"),
        ("a/1.seq", None, "FLIR sequence"),
        ("a/thermal/1.png", None, "Give --modality"),
        ("a/2026-02-30.png", "{subject}/{date}.png", "a/2026-02-30.png: date is"),
    ],
)
def test_read_directory_invalid_input_is_rejected_with_cause(tmp_path, name, pattern, cause):
    with pytest.raises((StationError, StudyError), match=cause):
        read_directory(write_images(tmp_path, name), pattern, None, None)


def test_import_shots_directory_with_manifest_or_catalogue_is_not_scanned(context, tmp_path):
    source = write_images(tmp_path / "in", "raw/1.png")
    write_rows(source / "Manifest.CSV", [{"subject": "a", "visible": "raw/1.png"}])
    import_shots(context, source)
    assert list_weeks(context) == [("a", 1)]
    with pytest.raises(StationError, match="is a study"):
        import_shots(context, context.path)


def test_import_shots_dates_give_consecutive_weeks(context, tmp_path):
    source, pattern = tmp_path / "in", "{subject}/{date}.png"
    write_images(source, "a/2026-03-02.png", "b/2026-03-06.png", "a/2026-03-23.png")
    import_shots(context, source, pattern=pattern)
    write_images(source, "b/2026-03-24.png", "b/2026-03-30.png")
    assert import_shots(context, source, pattern=pattern).imported == 2
    assert list_weeks(context) == [("a", 1), ("a", 2), ("b", 1), ("b", 2), ("b", 3)]
    assert context.record.shots.list_shots()[0].taken_at.date() == date(2026, 3, 2)
    with pytest.raises(StudyError, match="in no session's calendar week"):
        import_shots(context, write_images(source, "c/2026-03-10.png"), pattern=pattern)


def test_import_shots_manifest_dates_follow_stated_weeks(context, tmp_path):
    write_images(tmp_path, "1.png", "2.png", "3.png")
    rows = [
        {"subject": "a", "visible": "1.png", "week": 4, "date": "2026-03-02", "time": "10:15"},
        {"subject": "b", "visible": "2.png", "date": "2026-03-03"},
        {"subject": "c", "visible": "3.png", "time": "2026-03-10T12:00Z"},
    ]
    import_shots(context, write_rows(tmp_path / "m.csv", rows))
    assert list_weeks(context) == [("a", 4), ("b", 4), ("c", 5)]
    assert context.record.shots.list_shots()[0].taken_at.isoformat() == "2026-03-02T10:15:00+00:00"


@pytest.mark.parametrize(
    ("pattern", "weeks", "day_count"), [(None, [1, 2], 2), ("{subject}/{week}.jpg", [3, 10], 0)]
)
def test_import_shots_exif_times_give_weeks_only_if_none_is_stated(
    context, tmp_path, pattern, weeks, day_count
):
    for day in (3, 10):
        exif = Image.Exif()
        exif[0x8769] = {0x9003: f"2026:03:{day:02} 12:00:00"}
        write_images(tmp_path / "in", f"a/{day}.jpg", kind="JPEG", exif=exif.tobytes())
    import_shots(context, tmp_path / "in", pattern=pattern)
    shots = context.record.shots.list_shots()
    assert ([shot.week for shot in shots], [shot.taken_at.day for shot in shots]) == (
        weeks,
        [3, 10],
    )
    assert sum(len(each.days) for each in context.record.visits.list_sessions()) == day_count
