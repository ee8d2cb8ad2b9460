from sessions.text import format_truncated_list


def test_format_truncated_list_counts_omitted_items():
    assert format_truncated_list("abc", 3) == "a, b, c"
    assert format_truncated_list("abcd", 2) == "a, b and 2 more"
    assert format_truncated_list("abc", 2, "\n") == "a\nb\nand 1 more"
