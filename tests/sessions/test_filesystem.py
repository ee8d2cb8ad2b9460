import os
import sys

import pytest

from sessions import filesystem, fsync_batch
from sessions.errors import StudyError
from sessions.filesystem import read_limited, resolve_path
from tests.support.records import enrol_subject, save_captured_shot


def test_read_limited_returns_none_past_limit(tmp_path):
    (tmp_path / "file").write_bytes(b"12345")
    assert [read_limited(tmp_path / "file", limit) for limit in (4, 5)] == [None, b"12345"]


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no byte paths")
@pytest.mark.parametrize("name", ["loop", "loop/child", "caf\udce9", "null\0byte"])
def test_resolve_path_invalid_path_raises(tmp_path, name):
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(StudyError):
        resolve_path(tmp_path / name)


@pytest.mark.skipif(sys.platform == "win32", reason="simulates O_BINARY, which Windows really has")
def test_image_files_are_opened_in_binary_mode(record, monkeypatch):
    flag, modes, os_open = 1 << 30, [], os.open

    def record_open(path, flags, *arguments, **options):
        if str(path).endswith(".png"):
            modes.append(bool(flags & flag))
        return os_open(path, flags & ~flag, *arguments, **options)

    for module in (filesystem, fsync_batch):
        monkeypatch.setattr(module, "O_BINARY", flag)
    monkeypatch.setattr(os, "open", record_open)
    enrol_subject(record, "a")
    save_captured_shot(record, "a")
    assert modes == [True] * 4  # two images, each written and then synced
