import pytest


@pytest.fixture(autouse=True)
def initialise_study(command):
    command("init study")


def test_roster_commands_keep_ids_as_text(command, tmp_path):
    (tmp_path / "roster.csv").write_text("id;name\n007;<b>Zoë\n=1+1;Bo\n", encoding="utf-8")
    assert "No consent is on record" in command("roster import study roster.csv")
    command("roster import study roster.csv --scopes capture --retain-until 2099-01-01")
    listed = command("roster list study --json")
    assert [(each["id"], each["name"], each["retain_until"]) for each in listed] == [
        ("007", "<b>Zoë", "2099-01-01"),
        ("=1+1", "Bo", "2099-01-01"),
    ]
    command("roster attendance study --out seen.csv")
    assert (tmp_path / "seen.csv").read_text() == "id,weeks_attended\n007,0\n'=1+1,0\n"
    command("roster attendance study --out seen.xlsx", code=2)


def test_roster_import_unclear_column_is_resolved_with_column_option(command, tmp_path):
    (tmp_path / "roster.csv").write_text("Student ID,Publish\n1,no\n", encoding="utf-8")
    assert '--column "Publish=FIELD"' in command("roster import study roster.csv", code=1)
    command("roster import study roster.csv --column Publish", code=2)
    output = command("roster import study roster.csv --scopes all --column Publish=sharing")
    assert "Publish     sharing" in output
    assert command("roster list study --json")[0]["scopes"] == ["capture", "matching"]
