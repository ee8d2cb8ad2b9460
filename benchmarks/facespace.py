"""`FaceSpace` beside scikit-learn and OpenCV's eigenfaces, on the same pixels."""

import argparse
import time
import tracemalloc

import cv2
import numpy as np
from scipy.linalg import eigh
from sklearn.decomposition import PCA

from benchmarks.harness import measure_best_time, print_figure
from station.algorithms.matching.csu import CsuModel
from station.algorithms.matching.facespace import FaceSpace

PIXEL_COUNT = 17_244
_OPENCV_MAX_IMAGE_COUNT = 488
"""Beyond this it takes minutes, and is far behind scikit-learn."""


def create_vectors(count, seed=0):
    """Return vectors with a spectrum like that of faces. Timings depend on nothing else."""
    random = np.random.default_rng(seed)
    data = random.standard_normal((count, PIXEL_COUNT), np.float32)
    weights = random.standard_normal((count, 100), np.float32) / np.arange(1, 101, dtype=np.float32)
    patterns = 10 * random.standard_normal((100, PIXEL_COUNT), np.float32)
    for start in range(0, count, 500):
        data[start : start + 500] += weights[start : start + 500] @ patterns
    return data


def print_comparison(label, elapsed_s, peers_s):
    peer = min(peers_s, key=peers_s.get)
    peer_results = ", ".join(f"{name} {1000 * peer_s:.1f} ms" for name, peer_s in peers_s.items())
    print_figure(
        label, f"{1000 * elapsed_s:.2f} ms; {peer_results}: {peers_s[peer] / elapsed_s:.1f}× {peer}"
    )


def run_bare_calls(data, kept_count):
    """Compute the Gram matrix, its eigenvectors and the basis, with no centring or scaling."""
    _, vectors = eigh((data @ data.T).T, driver="evd", overwrite_a=True, check_finite=False)
    return vectors.T[-kept_count:] @ data


def compare_with_peers(count):
    data = create_vectors(count + 1)
    data, probe = data[:-1], data[-1:]
    kept = int(0.6 * (count - 1))
    peer, opencv = PCA(kept, whiten=True), cv2.face.EigenFaceRecognizer_create(kept)
    fits_s = {"scikit-learn": measure_best_time(lambda: peer.fit(data), 2)}
    if count <= _OPENCV_MAX_IMAGE_COUNT:
        fits_s["OpenCV"] = measure_best_time(
            lambda: opencv.train(list(data[:, None]), np.arange(count)), 1
        )
    fit_s = measure_best_time(lambda: FaceSpace.fit(data), 5 if count < 1000 else 3)
    print_comparison(f"fit on {count}", fit_s, fits_s)
    floor_s = measure_best_time(lambda: run_bare_calls(data, kept), 3)
    print_figure(
        "  floor: its bare BLAS and LAPACK calls",
        f"{1000 * floor_s:.0f} ms: {fit_s / floor_s:.2f}×",
    )
    if count > _OPENCV_MAX_IMAGE_COUNT:
        return

    model = CsuModel(FaceSpace.fit(data))
    gallery, peer_results = model.compute_templates(data), peer.transform(data)
    peer_results /= np.linalg.norm(peer_results, axis=1, keepdims=True)
    print_comparison(
        f"identify one among {count}",
        measure_best_time(
            lambda: model.compute_distances(model.compute_templates(probe), gallery).argmin(), 200
        ),
        {
            "scikit-learn": measure_best_time(
                lambda: (peer_results @ peer.transform(probe)[0]).argmax(), 200
            ),
            "OpenCV": measure_best_time(lambda: opencv.predict(probe), 50),
        },
    )
    basis = model.space.basis
    floor_s = measure_best_time(lambda: basis @ probe[0], 200)
    print_figure(
        f"  floor: one pass over the {basis.nbytes / 1e6:.0f} MB basis", f"{1000 * floor_s:.2f} ms"
    )


def time_paper_scale(count=10_916):
    tracemalloc.start()
    data = create_vectors(count)
    start = time.perf_counter()
    FaceSpace.fit(data)
    elapsed_s, peak = time.perf_counter() - start, tracemalloc.get_traced_memory()[1]
    print_figure(
        f"fit on {count}", f"{elapsed_s:.0f} s, {peak / 1e9:.2f} GB at most, the images included"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--paper-scale", action="store_true", help="only train on 10,916 images")
    if parser.parse_args().paper_scale:
        time_paper_scale()
    else:
        compare_with_peers(488)
        compare_with_peers(2000)


if __name__ == "__main__":
    main()
