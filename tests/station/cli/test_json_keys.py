"""Programs read the `--json` keys, and later versions read the stored JSON keys.

json_keys.json lists those of version 0.2.1, without the entries of `faults`, `scores` and
`quality`, which depend on the shot. A key may be added, but none removed or renamed.
"""

import json
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from serial.tools.list_ports_common import ListPortInfo

from sessions.model import Check, Verdict
from sessions.record import Record

EXPECTED_KEYS_PATH = Path(__file__).with_name("json_keys.json")
COMMANDS = """
rigs
experiments
init empty
rig empty simulated-small
settings study
devices
target target.pdf
doctor study --yes
calibrate study --list
calibrate study --yes --views 8 --override test
subject add study 101 --name Ana --scopes all --set group=a --retain-until 2099-01-01
subject edit study 101 --name Anna
subject show study 001
roster import study roster.csv --scopes all
roster list study
roster attendance study
train study
capture study 001 --week 2 --yes
capture study 002 --week 2 --yes
identify study --visible {visible}
identify study --visible {visible} --claim 001
recheck study --subject 001
reprocess study --subject 001 --week 2
note study text --week 1
evaluate study experiment.yaml
report study --out report.html --experiment experiment.yaml
export study out --subject 003 --subject 004 --raw-only
import imported out
backup study copy
restore copy second
swap study 001 002 --week 2 --reason test
flags study
status study
session study 2
settle study 001 --week 2 --reason test
relabel study 002 --week 2 --to-week 3 --reason test
join study 101 102 --reason test
separate study 102 --reason test
exclude study {shot} --reason test
include study {shot} --reason test
eyes study {shot} --visible 200 200 300 200 --reason test
consent study 003 --scopes capture,matching
sessions study
visits study
shots study
audit study
verify study
merge second study
withdraw study 004 --yes
expire study --yes
"""
STORED_COLUMNS = (
    ("details", "images"),
    ("details", "capture"),
    ("details", "analysis"),
    ("checks", "results"),
    ("calibrations", "data"),
    ("facts", "value"),
)


def collect_key_paths(value, prefix=""):
    """Return the dotted path of every key in `value`, with `*` for a key that is data."""
    if isinstance(value, list):
        return {path for item in value for path in collect_key_paths(item, prefix)}
    if not isinstance(value, dict):
        return set()
    paths = set()
    for key, item in value.items():
        path = prefix + (key if re.fullmatch(r"[a-z][a-z0-9_.]*", key) else "*")
        paths |= {path, *collect_key_paths(item, f"{path}.")}
    return paths


def collect_stored_keys(study_directory):
    keys = {"markers.json": json.loads((study_directory / "markers.json").read_text())}
    with closing(sqlite3.connect(study_directory / "catalogue.sqlite")) as database:
        for table, column in STORED_COLUMNS:
            rows = database.execute(f"SELECT {column} FROM {table} WHERE {column} NOT NULL")
            keys[f"{table}.{column}"] = [json.loads(text) for (text,) in rows]
    return {name: collect_key_paths(value) for name, value in keys.items()}


def raise_alarm(study_directory):
    """Dispute a swapped visit. In so small a gallery, its own check may be only unsure."""
    with Record.open(study_directory) as record:
        shot = record.shots.list_shots(subject="001", week=2)[0]
        record.shots.set_checks(shot.uuid, [Check("time-lapse", Verdict.ALARM, "Swapped.", "002")])


def collect_all_keys(command, study_directory):
    Path("roster.csv").write_text("id,name\n102,Bo\n")
    Path("experiment.yaml").write_text("matcher: csu\n")
    command("init imported")
    shot = command("shots study --subject 001 --json")[0]["uuid"]
    visible = next(study_directory.glob(f"raw/*/{shot}.visible.*")).as_posix()
    keys = {}
    for line in COMMANDS.strip().splitlines():
        if line == "flags study":
            raise_alarm(study_directory)
        output = command(f"{line.format(shot=shot, visible=visible)} --json", None)
        keys[line] = collect_key_paths(output)
    return keys | collect_stored_keys(study_directory)


@pytest.mark.slow
@pytest.mark.usefixtures("virtual_rig_clock")
def test_json_keys_include_released_keys(command, first_week, monkeypatch):
    port = ListPortInfo("COM9", skip_link_detection=True)
    monkeypatch.setattr("serial.tools.list_ports.comports", lambda: [port])
    actual = collect_all_keys(command, first_week)
    expected = json.loads(EXPECTED_KEYS_PATH.read_text())
    missing = {name: sorted(set(keys.split()) - actual[name]) for name, keys in expected.items()}
    assert {name: keys for name, keys in missing.items() if keys} == {}
