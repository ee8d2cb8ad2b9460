import sys

import pytest

from sessions.record import Record

pytestmark = pytest.mark.skipif(
    sys.platform != "win32", reason="access lists exist on Windows only"
)


def test_record_create_removes_access_of_other_users(tmp_path, monkeypatch):
    from sessions import windows_acl

    (directory := tmp_path / "study").mkdir()
    with monkeypatch.context() as patch:
        patch.setattr(windows_acl, "_SYSTEM_TRUSTEES", ("SY", "WD"))  # WD is Everyone.
        windows_acl._write_access_list(directory)
    assert not windows_acl._is_private(directory)
    Record.create(directory).close()
    assert windows_acl._is_private(directory)
    assert windows_acl._is_private(directory / "raw")
