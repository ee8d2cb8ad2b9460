"""The detection rate of wrong ids and the false alarm rate of the identity checks."""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

from benchmarks.bulk import write_study
from benchmarks.harness import REAL_DATA, print_figure
from benchmarks.matcher import copy_shot, create_enrolled_study, create_study, import_dataset
from drivers.clock import VirtualClock
from sessions.model import Status, Verdict
from sessions.parallel import map_parallel
from station.algorithms.matching.decisions import DecisionPolicy, Outcome
from station.capture.run import CaptureRun
from station.context import StudyContext
from station.recognition.feature_store import FeatureStore
from station.recognition.gallery_manager import GalleryManager
from station.recognition.messages import get_visit_verdict
from station.recognition.service import RecognitionService

ALARMS = (Outcome.MATCHES_OTHER, Outcome.NO_MATCH)


def create_decision_policy(context):
    """Create a decision policy on the current gallery, which ignores later changes."""
    with GalleryManager(FeatureStore(context)).lock_gallery() as state:
        return DecisionPolicy(state.gallery, context.settings.matching)


def verify_claim(policy, subject, samples):
    means = policy.gallery.means.get(subject, {})
    return policy.verify_claim(
        subject, samples, {modality: mean.astype(np.float32) for modality, mean in means.items()}
    ).outcome


def report_mated_visits(label, verdicts):
    counts = Counter(verdicts)
    alarms, unsure = counts[Verdict.ALARM], counts[Verdict.UNSURE]
    print_figure(label, f"{len(verdicts)}: {alarms} alarms, {unsure} unsure")


def report_non_mated_claims(label, outcomes):
    counts, total = Counter(outcomes), len(outcomes)
    print_figure(
        label,
        f"{total}: {sum(counts[each] for each in ALARMS) / total:.1%} alarms "
        f"({counts[Outcome.MATCHES_OTHER] / total:.1%} with a name), "
        f"{counts[Outcome.INCONCLUSIVE] / total:.1%} unsure",
    )


def capture_visit(record, service, shots):
    """Save and check one visit shot by shot as the runner does, and return its verdict."""
    subject, week = shots[0].subject, shots[0].week
    record.visits.begin_visit(subject, week)
    for original in shots:
        shot = record.shots.save_shot(copy_shot(original))
        record.shots.set_checks(shot.uuid, service.check_shot(shot))
        record.shots.set_status(shot.uuid, Status.ACCEPTED)
    service.refresh_gallery()
    return get_visit_verdict(record.shots.list_shots(subject=subject, week=week)).verdict


def measure_orl(splits):
    with import_dataset("orl") as (source, shots):
        feature_store = FeatureStore(source)
        second_samples = {
            subject: list(filter(None, map(feature_store.get_sample, subject_shots[4:8])))
            for subject, subject_shots in shots.items()
        }
        with create_study(shots) as study, RecognitionService(study) as service:
            first = [
                capture_visit(study.record, service, subject_shots[:4])
                for subject_shots in shots.values()
            ]
            policy = create_decision_policy(study)
            later = [
                capture_visit(study.record, service, subject_shots[4:8])
                for subject_shots in shots.values()
            ]
        report_mated_visits("orl, honest first visits", first)
        report_mated_visits("orl, honest second visits", later)
        swaps = [
            verify_claim(policy, claimed_id, second_samples[true_id])
            for true_id in shots
            for claimed_id in policy.gallery.subjects
            if true_id != claimed_id
        ]
        report_non_mated_claims("orl, swapped ids", swaps)
        report_non_mated_claims(
            "orl, enrolled again",
            [verify_claim(policy, "new", each) for each in second_samples.values()],
        )

        outcomes = []
        for seed in range(1000, 1000 + splits):
            enrolled_ids, non_mated = np.split(
                np.random.default_rng(seed).permutation(list(shots)), 2
            )
            with create_enrolled_study(
                [shot for subject in enrolled_ids for shot in shots[subject][:4]]
            ) as study:
                policy = create_decision_policy(study)
            outcomes += [
                verify_claim(policy, claimed_id, second_samples[true_id])
                for true_id in non_mated
                for claimed_id in enrolled_ids
            ]
        report_non_mated_claims("orl, half enrolled: strangers under an enrolled id", outcomes)


def measure_semester(subjects, weeks):
    """Measure the checks through the visit runner, with detected eyes."""
    ids = [f"V{number:03}" for number in range(subjects)]
    rng = np.random.default_rng(1000)
    mated_verdicts, swaps, repeats = [], [], []
    with create_study(ids, rig="simulated-small") as study, RecognitionService(study) as service:
        feature_store = FeatureStore(study)
        for week in range(1, weeks + 1):
            policy = create_decision_policy(study)
            with CaptureRun(study, service, week=week, clock=VirtualClock()) as run:
                for subject in ids:
                    with run.visit(subject, override="benchmark") as visit:
                        while visit.prepare():
                            visit.trigger()
                        mated_verdicts.append(visit.state.verdict.verdict)
            for subject in policy.gallery.subjects:
                samples = list(
                    map(
                        feature_store.get_sample,
                        study.record.shots.list_shots(subject=subject, week=week),
                    )
                )
                others = [other for other in policy.gallery.subjects if other != subject]
                swaps += [verify_claim(policy, other, samples) for other in rng.choice(others, 4)]
                repeats.append(verify_claim(policy, "new", samples))
    label = f"simulated, {subjects} subjects over {weeks} weeks"
    report_mated_visits(f"{label}: honest visits", mated_verdicts)
    report_non_mated_claims(f"{label}: swapped ids", swaps)
    report_non_mated_claims(f"{label}: enrolled again", repeats)


def measure_large_study(subjects):
    """Measure with one enrolled week, true eyes, and a quarter as many non-mated people."""
    person_count = subjects + subjects // 4
    with tempfile.TemporaryDirectory() as directory:
        path = write_study(Path(directory, "study"), person_count, 8 * person_count, seed=5113)
        with StudyContext.open(path) as source:
            shots = source.record.shots.list_shots()
            samples = map_parallel(FeatureStore(source).get_sample, shots)
            with create_enrolled_study(
                [shot for shot in shots[: 8 * subjects] if shot.week == 1]
            ) as study:
                policy = create_decision_policy(study)
    visits = [
        (shots[start].subject, samples[start : start + 4]) for start in range(0, len(shots), 4)
    ]
    mated, non_mated = visits[1 : 2 * subjects : 2], visits[2 * subjects :]
    label = f"simulated, {subjects} subjects with one week"
    report_non_mated_claims(
        f"{label}: enrolled again",
        [verify_claim(policy, "new", subject_shots) for _, subject_shots in mated],
    )
    report_non_mated_claims(
        f"{label}: honest newcomers",
        [verify_claim(policy, "new", subject_shots) for _, subject_shots in non_mated],
    )
    for modalities in (["visible"], ["thermal"], ["visible", "thermal"]):
        names = [
            [
                (
                    subject,
                    policy.identify_subject(
                        [{modality: sample[modality] for modality in modalities}]
                    ).subject,
                )
                for subject, subject_shots in group
                for sample in subject_shots
            ]
            for group in (mated, non_mated)
        ]
        recognised = np.mean([subject == name for subject, name in names[0]])
        named = np.mean([name is not None for _, name in names[1]])
        print_figure(
            f"{label}: one shot, {' and '.join(modalities)}",
            f"{recognised:.1%} recognised; {named:.2%} of {len(names[1])} strangers' shots named",
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--splits", type=int, default=5, help="of ORL; 0 skips it")
    parser.add_argument("--subjects", type=int, default=64)
    parser.add_argument("--weeks", type=int, default=2, help="10 is a semester; 0 skips it")
    parser.add_argument("--large", type=int, default=0, help="subjects of a large study")
    options = parser.parse_args()
    if options.large:
        measure_large_study(options.large)
    if not REAL_DATA.is_dir():
        print_figure("orl", "skipped: the real image sets are not here")
    elif options.splits:
        measure_orl(options.splits)
    if options.weeks > 1:
        measure_semester(options.subjects, options.weeks)


if __name__ == "__main__":
    main()
