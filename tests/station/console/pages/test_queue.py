from datetime import UTC, datetime, timedelta

from tests.support.console_driver import list_column_texts, process_events, wait_until


def test_queue_after_reload_keeps_selection_and_highlights_seated_subject(console):
    console.study.record_arrival("005", 2)
    console.open_capture_page()
    page, controller = console.capture, console.controller
    console.press_keys("Down", "Down")
    page.reload_data()
    console.wait_until_idle()
    console.run_command("Return")
    assert page.profile.subject.id == "002"
    assert page.queue.table.get_text(page.queue.table.current_row, 0) == "Volunteer 2\n002"

    controller.read_worker.submit_task(lambda: controller.closing_event.wait(0.3))  # A slow disk.
    console.scan_barcode("003")
    console.press_keys("Return")  # Some scanners send CR and LF.
    console.run_command("Space")
    assert (console.state, page.profile.subject.id) == (None, "003")

    console.press_keys("Esc")
    console.scan_barcode("00")
    console.wait_until_idle()
    assert page.profile is None


def test_time_indoors_can_be_restarted_and_cleared(console):
    now = datetime.now().astimezone()
    midnight = now.replace(hour=0, minute=0, second=0, microsecond=0)
    arrived_at = max(now - timedelta(minutes=20), midnight)
    console.study.record_arrival("005", 2, arrived_at)
    console.study.record_arrival("006", 2, datetime.now(UTC) - timedelta(days=1))
    console.open_capture_page()
    table = console.capture.queue.table
    assert console.capture.queue.counts_label.text() == "1 waiting, 7 expected"
    console.run_command("Ctrl+I")
    assert console.study.visits(subject="005", week=2)[0].arrived_at < arrived_at + timedelta(
        seconds=1
    )
    console.run_command("Ctrl+T")
    assert (table.get_text(0, 0), table.get_text(0, 1)) == ("Volunteer 5\n005", "▶ 0 min")
    console.run_command("Ctrl+Shift+T")
    assert console.capture.queue.counts_label.text() == "8 expected"


def test_queue_orders_by_slot_and_files_make_up_visit_under_its_week(console):
    study, now = console.study, datetime.now().astimezone()
    study.update_subject("008", slot="23:58")
    study.update_subject("007", slot="23:59")
    study.add_subject("009", "Absent Last Week", scopes="all")
    study.excuse_absence("009", 1, makeup_day=now.date())
    console.open_capture_page()
    table = console.capture.queue.table
    assert list_column_texts(table, 1)[:2] == ["expected\n23:58", "expected\n23:59"]
    console.type_text("absent")
    assert list_column_texts(table, 1) == ["expected\nfor week 1"]
    console.run_command("Return", "Space")
    assert (console.state.subject, console.state.week) == ("009", 1)


def test_walk_in_already_on_roster_is_offered_existing_id(console):
    console.study.add_subject("S27-040", "José Ñúñez-Wolański", scopes="all")
    console.open_capture_page()
    table = console.capture.queue.table
    console.type_text("jose")
    assert list_column_texts(table, 0) == ["José Ñúñez-Wolański\nS27-040"]
    assert table.columnWidth(0) > table.fontMetrics().horizontalAdvance("José Ñúñez-Wolański")

    console.press_keys("Esc", "Ctrl+N")
    dialog = wait_until(lambda: console.dialog)
    console.type_text("Jose Nunez-Wolanski")
    process_events(100)
    console.scan_barcode("002")  # The next subject walks in and scans their card.
    assert console.dialog is dialog and "id 002 was ignored" in dialog.error_label.text()
    console.click_button("Capture:")
    console.submit_dialog()
    assert "enrolled already" in dialog.error_label.text()
    console.click_button("Use S27-040")
    assert wait_until(lambda: console.capture.profile).subject.id == "S27-040"
    assert len(console.study.subjects()) == 9
