import shutil
from pathlib import Path

import pytest

from tests.support.records import FORMAT_1_STUDY


@pytest.fixture(autouse=True)
def format_1_study(tmp_path):
    return shutil.copytree(FORMAT_1_STUDY, tmp_path / "study")


def test_subject_add_walk_in_then_consent_updates_record(command):
    added = command("subject add study --scopes capture --form v2 --set age=22 --json")
    assert added["id"].startswith("W-")
    changed = command(f"consent study {added['id']} --scopes all --retain-until 2999-01-01 --json")
    assert changed["consent"]["scopes"] == ["capture", "matching", "sharing"]
    assert (changed["consent"]["form_version"], changed["covariates"]) == ("v2", {"age": "22"})
    events = command(f"audit study --subject {added['id']} --json")
    assert [event["action"] for event in events] == ["enrol", "consent"]
    assert "not a scope" in command("subject add study x --scopes everything", code=1)


def test_subject_add_warns_of_duplicate_walk_in(command):
    command("subject add study --name 'ADA exámple' --scopes all --slot 'tue 2pm' --email a@b.org")
    assert "may be subject 007" in command.messages
    matches = command("subject search study example --json")
    assert [(each["slot"], each["email"]) for each in matches] == [
        (None, ""),
        ("Tue 14:00", "a@b.org"),
    ]


def test_annotate_stores_protocol_answers(command):
    Path("study/protocol.yaml").write_text(
        "lightings: {LM: {left: 1}}\nprompts: {FA: Look}\nshots: [FA-LM]\n"
        "questions:\n  fever: Do you have a fever?\n"
    )
    command("annotate study 007 --week 1 --note coughed --answer fever=Yes")
    assert "fever=yes; coughed" in command("visits study")
    assert "yes, no" in command("annotate study 007 --week 1 --answer fever=maybe", code=1)
