from tests.support.console_driver import wait_until


def test_live_identification_names_enrolled_subject_only(console):
    console.start_session()
    console.press_keys("F3")
    page = console.window.identify
    console.scene.seat("006", 2)
    wait_until(lambda: page.name_label.text() == "✓ 006  Volunteer 6")
    console.scene.leave()
    wait_until(lambda: page.name_label.text() == "—")
    console.scene.seat("not enrolled", 2)
    wait_until(lambda: page.name_label.text() == "? Unknown")
    console.press_keys("Alt+D")
    wait_until(lambda: not any(console.controller.capture_run.rig.lights.levels.values()))
    assert page.view_row.views["thermal"].frame_count > 0
