import gzip

import pytest

from sessions.formats.images import ImageError
from sessions.formats.scans import decode_abs, detect_abs_suffix

SCAN = b"""2 rows\r
3 columns\r
pixels (flag X Y Z):\r
1 1 0 1 1 1 \r
1 2 -999999.000000 4 5 6 \r
10 20 -999999.000000 40 50 60 \r
-100.5 -200 -999999.000000 -400 -500 -999999.000000 \r
"""


@pytest.mark.parametrize(("data", "suffix"), [(SCAN, ".abs"), (gzip.compress(SCAN), ".abs.gz")])
def test_decode_abs_reads_flag_x_y_z_planes(data, suffix):
    points, valid = decode_abs(data, "scan")
    assert detect_abs_suffix(data) == suffix
    assert valid.tolist() == [[True, True, False], [True, True, False]]
    assert points[0, 0].tolist() == [1, 10, -100.5]
    assert points[1, 1].tolist() == [5, 50, -500]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (SCAN[:-30], "cut short"),
        (SCAN[:42], "cut short"),
        (SCAN.replace(b"50 ", b"fifty "), "not a number"),
        (SCAN.replace(b"X Y Z", b"Z Y X"), "not an .abs scan"),
        (SCAN.replace(b"2 rows\r\n3", b"90000 rows\r\n90000"), "8,000,000 points"),
        (gzip.compress(SCAN)[:-12], "damaged gzip"),
    ],
    ids=range(6),
)
def test_decode_abs_invalid_scan_is_rejected_with_cause(data, cause):
    with pytest.raises(ImageError, match=cause):
        decode_abs(data, "scan")
