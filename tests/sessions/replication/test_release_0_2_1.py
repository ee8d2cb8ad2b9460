"""release_0_2_1/ is a simulated study and its backup, as version 0.2.1 wrote them.

Never write them anew. In order: five IDs got a shot each, W-1 was joined into 001, everything was
exported, 004 withdrew, and the study was backed up. Then 001 got a shot in week 2 and 002 revoked
`sharing`, neither of which reached the backup.
"""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from station import Study
from tests.support.records import find_files_containing
from tests.support.sheets import read_directory_files

BACKED_UP_SHOTS = [
    ("001", 1, "FA-LM"),
    ("001", 1, "FB-LM"),
    ("002", 1, "FA-LM"),
    ("003", 1, "FA-LM"),
]
ALL_SHOTS = sorted([*BACKED_UP_SHOTS, ("001", 2, "FA-LM")])


@pytest.fixture
def release_paths(tmp_path):
    """Return copies of the study and the backup, whose stored paths name each other."""
    root = shutil.copytree(Path(__file__).with_name("release_0_2_1"), tmp_path.resolve() / "lab")
    study_path, backup_path = root / "study", root / "backup"
    for path, owner in ((study_path, None), (backup_path, str(study_path))):
        with closing(sqlite3.connect(path / "catalogue.sqlite")) as db, db:
            db.execute("UPDATE backups SET path = ?", (str(backup_path),))
            db.execute("UPDATE state SET backup_of = ?", (owner,))
    return study_path, backup_path


def check_contents(study, expected_shots):
    shots = study.record.shots.list_shots()
    assert sorted((shot.subject, shot.week, shot.condition) for shot in shots) == expected_shots
    assert [(s.id, s.name, s.aliases, s.covariates) for s in study.subjects()] == [
        ("001", "Ada Example", ("W-1",), {"age": "30"}),
        ("002", "Ben Sample", (), {"age": "30"}),
        ("003", "Cy Specimen", (), {"age": "30"}),
    ]
    assert study.record.subjects.list_withdrawn_ids() == {"004"}
    assert [export.shots for export in study.record.exports.list_exports()] == [5]
    assert [each.data for each in study.record.calibrations.list_calibrations()] == [{"k": 1}]
    assert [event.other for event in study.audit(action="join")] == ["W-1"]
    assert study.shots()[0].kelvin.shape == (8, 8)
    assert (study.verify().ok, study.verify().strays) == (True, ())


def test_open_study_keeps_everything_and_updates_backup(release_paths, tmp_path):
    study_path, backup_path = release_paths
    with Study.open(study_path) as study:
        check_contents(study, ALL_SHOTS)
        assert study.export(tmp_path / "export").subjects == 2
    with Study.open(backup_path) as backup:
        check_contents(backup, BACKED_UP_SHOTS)
        assert [subject.id for subject in backup.subjects("sharing")] == ["001", "003"]


def test_backup_to_old_backup_is_incremental_and_reached_by_withdrawal(release_paths):
    study_path, backup_path = release_paths
    with Study.open(study_path) as study:
        assert (study.backup().files_copied, study.get_backup_status().unbacked_shots) == (2, 0)
        assert study.withdraw("003").backups_purged == (backup_path,)
    assert find_files_containing(study_path.parent, "Specimen") == []


def test_open_and_merge_backup_leave_it_unchanged(release_paths, tmp_path):
    _, backup_path = release_paths
    files = read_directory_files(backup_path)
    with Study.open(backup_path) as backup:
        check_contents(backup, BACKED_UP_SHOTS)
    with Study.create(tmp_path / "new") as study:
        assert (study.merge([backup_path]).shots, study.verify().ok) == (4, True)
    assert read_directory_files(backup_path) == files


@pytest.mark.parametrize("study_state", ["lost", "intact", "corrupt"])
def test_restore_old_backup_keeps_everything_readable(release_paths, study_state):
    study_path, backup_path = release_paths
    if study_state == "lost":
        shutil.rmtree(study_path)
    elif study_state == "corrupt":
        with closing(sqlite3.connect(study_path / "catalogue.sqlite")) as db, db:
            db.execute("DELETE FROM visits")
    Study.restore(backup_path, study_path)
    with Study.open(study_path) as study:
        check_contents(study, BACKED_UP_SHOTS if study_state == "lost" else ALL_SHOTS)
        assert study.get_backup_status().unbacked_shots == (study_state != "lost")
        assert study.status().backups[0].at is not None
        assert study.subject("002").consent.allows("sharing") == (study_state == "lost")
