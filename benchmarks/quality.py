"""Good simulated shots refused and simulated faults caught, by skin tone."""

import argparse
from collections import Counter
from dataclasses import replace

import numpy as np

from benchmarks.bulk import create_process_pool
from benchmarks.eyes import format_percentage
from benchmarks.harness import print_figure
from drivers.interfaces import LAMPS
from drivers.simulated import truth
from station.algorithms.imaging.types import Eyes
from tests.support.assessment import (
    EXPECTED_FAULT_CODES,
    assess_pair,
    get_fault_codes,
    to_previous_shot,
)

CONDITIONS = ("FA-LM", "FB-LM", "FB-LF", "FA-LF")


def simulate_visit(subject, index, seed, size, last_visit):
    """Assess four good shots, then a retake with each fault. `last_visit` is the reference."""
    rng = np.random.default_rng([seed, index])
    options = {"seed": seed, "size": size, "lean_m": rng.uniform(-0.15, 0.15)}
    week = int(rng.integers(1, 11))
    good, faulty, previous_shots = [], {}, []
    for condition in CONDITIONS:
        pair = truth.pair(subject, week, condition, **options)
        assessment = assess_pair(pair, previous_shots=last_visit + previous_shots)
        eyes = assessment.eyes.get("visible")
        good.append(
            (
                get_fault_codes(assessment),
                eyes.measure_error(Eyes(*pair.visible_eyes)) if eyes else np.inf,
            )
        )
        previous_shots.append(to_previous_shot(pair, assessment))
    for fault in EXPECTED_FAULT_CODES:
        step = int(rng.integers(4))
        fault_options = {"faults": [fault], "take": 1, "dead_lamp": LAMPS[2 * index % 3]}
        if fault == "dead-lamp" and fault_options["dead_lamp"] == "centre":
            step %= 2  # The centre lamp is off in the other conditions.
        pair = truth.pair(subject, week, CONDITIONS[step], **options, **fault_options)
        faulty[fault] = get_fault_codes(
            assess_pair(pair, previous_shots=last_visit + previous_shots[:step])
        )
    return good, faulty, [replace(shot, same_visit=False) for shot in previous_shots]


def simulate_session(tone, count, seed, size):
    """Simulate `count` visits, after one that only serves as the first reference."""
    good, faulty, last_visit = [], [], []
    for index, subject in enumerate(truth.subjects(count + 1, seed=seed, tone=tone)):
        shots, retakes, last_visit = simulate_visit(subject, index, seed, size, last_visit)
        if index:
            person = truth.pair(subject, seed=seed).person
            covering = "beard" if person.beard else person.headwear.name.lower()
            good += [(covering, *shot) for shot in shots]
            faulty.append(retakes)
    return good, faulty


def report_good(label, shots):
    errors = np.array([error for *_, error in shots])
    reasons = Counter(code for _, codes, _ in shots for code in codes)
    print_figure(
        f"simulated, {label}: {len(shots)} good shots",
        f"face {format_percentage(np.isfinite(errors))}, "
        f"eyes within 0.1 {format_percentage(errors <= 0.1)} (median {np.median(errors):.3f}), "
        f"refused {format_percentage([bool(shot[1]) for shot in shots])} {dict(reasons) or ''}",
    )


def report_simulated(count, seed, size):
    with create_process_pool() as pool:
        jobs = [pool.submit(simulate_session, tone, count, seed, size) for tone in range(5)]
        tones = [job.result() for job in jobs]
    for tone, (good, _) in enumerate(tones):
        report_good(f"tone {tone}", good)
    all_shots = [shot for good, _ in tones for shot in good]
    for label, kinds in ("beards", {"beard"}), ("head coverings", {"scarf", "turban"}):
        if shots := [shot for shot in all_shots if shot[0] in kinds]:
            report_good(label, shots)
    for fault, expected_codes in EXPECTED_FAULT_CODES.items():
        reported = [[retakes[fault] for retakes in faulty] for _, faulty in tones]
        by_tone = " ".join(format_percentage([bool(codes) for codes in tone]) for tone in reported)
        named = format_percentage(
            [bool(expected_codes & set(codes)) for tone in reported for codes in tone]
        )
        print_figure(
            f"simulated {fault}: refused, of {count} in each tone", f"{by_tone}; named {named}"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--subjects", type=int, default=20, help="in each of the five skin tones")
    parser.add_argument("--seed", type=int, default=4300)
    parser.add_argument("--full", action="store_true", help="1600×1200 instead of 640×480")
    options = parser.parse_args()
    report_simulated(options.subjects, options.seed, truth.FULL if options.full else truth.SMALL)


if __name__ == "__main__":
    main()
