import pytest

from station.console.messages import format_remedy


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Run station calibrate.", "Use “Calibrate” on the Start page."),
        ("If so, run `station calibrate`.", "If so, use “Calibrate” on the Start page."),
        ("Damaged. Run: station verify --repair", "Damaged. Use “Verify” on the Finish page"),
        ("`station devices` lists them", "“Detect devices” on the Setup page lists them"),
        (
            "Give it a rig with: station rig STUDY NAME_OR_FILE",
            "Give it a rig with: the Setup page",
        ),
        (
            "Delete them with `erase --strays`.",
            "Delete them with “Resolve” in Review's flagged list.",
        ),
        ("Add --network to search.", "Use “Search the network too” to search."),
        ("Choose one with --sheet.", "Choose one with “Sheet”."),
        ("`station doctor --report` lists them", "`station doctor --report` lists them"),
        ("The station flags it.", "The station flags it."),
        ("Use: station restore BACKUP STUDY", "Use: station restore BACKUP STUDY"),
    ],
)
def test_format_remedy_names_button_for_command(text, expected):
    assert format_remedy(text) == expected
