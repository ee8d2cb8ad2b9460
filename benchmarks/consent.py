"""Random sequences of commands on two stations and a backup, checked against a consent model."""

import argparse
import sys
import traceback

from benchmarks.harness import print_figure
from tests.support.consent_machine import run_sequences

_SEQUENCES_PER_SEED = 25


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sequences", type=int, default=50)
    parser.add_argument("--seed", type=int, default=1, help="the first; each runs 25 sequences")
    options = parser.parse_args()
    passed_count = failed_count = 0
    for seed in range(options.seed, options.seed + -(-options.sequences // _SEQUENCES_PER_SEED)):
        try:
            passed_count += run_sequences(_SEQUENCES_PER_SEED, seed)
        except Exception:
            failed_count += 1
            traceback.print_exc()
        print_figure(
            f"after seed {seed}", f"{passed_count} sequences passed, {failed_count} seeds failed"
        )
    sys.exit(failed_count > 0)


if __name__ == "__main__":
    main()
