from datetime import date


def test_schedule_commands_run_one_session(command):
    today = date.today()  # noqa: DTZ011
    command("init study")
    for subject in "abc":
        command(f"subject add study {subject} --scopes all")
    assert len(command(f"plan study --start {today} --weeks 3 --json")) == 3
    command("arrive study c")
    assert command("excuse study a --week 1 --reason exam --json")[0]["status"] == "excused"
    queue = command("queue study --json")
    assert [(each["subject"], each["status"]) for each in queue] == [
        ("c", "waiting"),
        ("b", "expected"),
        ("a", "excused"),
    ]
    command("arrive study c --clear")
    assert command("session study --json")["no_shows"] == ["b", "c"]
    assert "exam" in command("subject weeks study a")
    assert command("cards study cards.pdf --subject b --json")["cards"] == 1
    assert command("attendance-sheet study pay.csv --week 1 --json")["subjects"] == 3
