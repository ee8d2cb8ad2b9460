import cv2
import numpy as np
import pytest

from drivers.simulated import truth


def read_landmarks_mm(scan):
    """Return the eye corners, the chin and the nose tip, with their depths read from the scan."""
    points = []
    for x, y in np.reshape(scan.landmarks, (4, 2)):
        near = scan.counts[round(y) - 2 : round(y) + 3, round(x) - 2 : round(x) + 3]
        depth = np.median(near[near > 0]) * scan.mm_per_count
        points.append((x * scan.mm_per_pixel, y * scan.mm_per_pixel, depth))
    return np.array(points)


def test_scan_has_facial_proportions():
    left, right, chin, nose = read_landmarks_mm(truth.pair("A").scan((0, 0, 0)))
    assert 80 < right[0] - left[0] < 102
    assert left[1] < nose[1] < chin[1]
    assert 25 < left[2] - nose[2] < 55


@pytest.mark.parametrize("angles_deg", [(15, 0, 0), (0, -15, 0), (-12, 12, 15)])
def test_rotated_scan_is_rigid(angles_deg):
    pair = truth.pair("A")
    straight, turned = (read_landmarks_mm(pair.scan(angles)) for angles in ((0, 0, 0), angles_deg))
    assert np.abs(turned - straight).max() > 5
    distances = [np.linalg.norm(p[:, None] - p, axis=2) for p in (straight, turned)]
    assert distances[1] == pytest.approx(distances[0], abs=1)


def test_scan_has_holes_and_spikes():
    scan = truth.pair("A").scan()
    face = scan.counts[225:320, 280:360]
    errors_mm = np.abs(face.astype(int) - cv2.medianBlur(face, 5))[face > 0] * scan.mm_per_count
    assert 0.002 < np.mean(face == 0) < 0.1
    assert 2 <= np.sum(errors_mm > 7) < 0.02 * face.size
