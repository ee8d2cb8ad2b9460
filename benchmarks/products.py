"""Runs a `station` command, and counts the matrix products that it cannot avoid.

A row that meets the same matrix twice counts once. The last line of output is the count of
multiplications.
"""

import atexit
from collections import defaultdict

import numpy as np

from benchmarks.harness import measure_best_time
from station.__main__ import run_command
from station.algorithms.matching import distances
from station.algorithms.matching.facespace import FaceSpace
from station.algorithms.matching.pca import PcaModel


def measure_multiplication_rate():
    """Return the multiplications per second of a large float32 product on every core."""
    rows = np.random.default_rng(0).standard_normal((2000, 17_244), np.float32)
    basis = rows[:1000].copy()
    return len(rows) * basis.size / measure_best_time(lambda: rows @ basis.T)


def hash_rows(rows):
    """Return two values of each row, as one integer."""
    columns = [rows.shape[1] // 3, rows.shape[1] // 2]
    return np.ascontiguousarray(rows[:, columns], np.float32).view(np.uint64).ravel()


def main():
    row_hashes = defaultdict(list)

    def count_calls(owner, name, describe_product):
        function = getattr(owner, name)

        def call_function(*arguments, **options):
            rows, matrix, cost_per_row = describe_product(*arguments, **options)
            if rows.size and matrix.size:
                key = name, hash(hash_rows(matrix).tobytes()), cost_per_row
                row_hashes[key].append(hash_rows(rows))
            return function(*arguments, **options)

        setattr(owner, name, call_function)

    def print_count():
        counts = (len(np.unique(np.concatenate(each))) * key[2] for key, each in row_hashes.items())
        print(sum(counts))

    count_calls(FaceSpace, "project", lambda self, rows: (rows, self.basis, self.basis.size))
    count_calls(
        PcaModel, "compute_templates", lambda self, rows: (rows, self.basis, 2 * self.basis.size)
    )
    count_calls(distances, "compute_pairwise", lambda rows, other, _: (rows, other, other.size))
    # Half a Gram matrix, and the basis.
    count_calls(FaceSpace, "fit", lambda rows, keep=0.6: (rows, rows, (0.5 + keep) * rows.size))
    atexit.register(print_count)
    run_command()


if __name__ == "__main__":
    main()
