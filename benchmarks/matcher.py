"""Accuracy of the matchers on real faces: rank-1 errors and open-set identification.

The features were chosen on the odd-numbered subjects, so the even-numbered half is the fair test.
"""

import argparse
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from benchmarks.harness import REAL_DATA, print_figure
from sessions.model import Consent, NewImage, NewShot, Scope, Subject
from station.context import StudyContext
from station.evaluation.evaluation import evaluate_experiment
from station.exchange.importing.importer import import_shots
from station.recognition.feature_store import FeatureStore
from station.recognition.service import RecognitionService

DATASETS = {"orl": ("visible", 4), "puj-t360": ("thermal", 2)}
"""The modality of each, and how many images of a subject are enrolled."""


@contextmanager
def create_study(subjects=(), **options):
    with (
        tempfile.TemporaryDirectory() as directory,
        StudyContext.create(Path(directory, "study"), **options) as context,
    ):
        with context.record.transaction():
            for subject in subjects:
                context.record.subjects.add_subject(
                    Subject(subject, consent=Consent(frozenset(Scope)))
                )
        yield context


@contextmanager
def import_dataset(name, settings="", find_eyes=False):
    """Import a real data set, and yield the study and each subject's shots.

    `find_eyes` ignores the manifest's `aligned` column. PUJ has whole heads, which that column
    would treat as face crops, to the disadvantage of `csu`.
    """
    with create_study() as context:
        manifest = REAL_DATA / name / "manifest.csv"
        if find_eyes:
            manifest = shutil.copytree(manifest.parent, context.path.parent / name) / manifest.name
            text = manifest.read_text().replace(",yes,", ",no,")
            manifest.chmod(0o600)
            manifest.write_text(text)
        import_shots(context, manifest)
        shots = {}
        for shot in context.record.shots.list_shots():
            shots.setdefault(shot.subject, []).append(shot)
        # Written after the import, so that dlib's landmarks do not change the eyes.
        (context.path / "study.yaml").write_text(settings)
        with StudyContext.open(context.path) as reopened:
            yield reopened, shots


def copy_shot(shot):
    images = {
        modality: NewImage(
            image.path.read_bytes(),
            image.path.suffix,
            image.size,
            image.aligned,
            shot.eyes(modality),
        )
        for modality, image in shot.images.items()
    }
    return NewShot(shot.subject, shot.week, shot.condition, images)


@contextmanager
def create_enrolled_study(shots):
    """Yield a new study with only these shots."""
    with create_study(dict.fromkeys(shot.subject for shot in shots)) as context:
        with context.record.shots.open_import_batch() as batch:
            for shot in shots:
                batch.add_shot(copy_shot(shot))
        yield context


def count_rank1_errors(context, subjects, modality, matcher):
    """Return the errors with the even-numbered and the odd-numbered subjects tested."""
    errors, probes = [], 0
    for tested, trained in (subjects[1::2], subjects[::2]), (subjects[::2], subjects[1::2]):
        experiment = {
            "matcher": matcher,
            "modalities": [modality],
            "train": {"subjects": trained},
            "gallery": {"subjects": tested, "per_subject": 1},
        }
        # A selector cannot say "all but the first image", so the rest are taken in two parts.
        probe_selectors = [
            {"visit": "later"},
            {"visit": "first", "conditions": ["FB-LM", "FA-LF", "FB-LF"]},
        ]
        results = [
            evaluate_experiment(
                context, experiment | {"probe": {"subjects": tested} | selector}
            ).results[0]
            for selector in probe_selectors
        ]
        errors.append(sum(round(result.probes * (1 - result.rank1)) for result in results))
        probes += sum(result.probes for result in results)
    return errors, probes


def measure_open_set(context, shots, images, seeds):
    feature_store = FeatureStore(context)
    samples = {
        subject: [feature_store.get_sample(shot) for shot in subject_shots]
        for subject, subject_shots in shots.items()
    }
    true_positive_rates, misidentification_rates, false_positive_rates = [], [], []
    for seed in seeds:
        enrolled, unenrolled = np.array_split(
            np.random.default_rng(seed).permutation(list(shots)), 2
        )
        with (
            create_enrolled_study(
                [shot for subject in enrolled for shot in shots[subject][:images]]
            ) as study,
            RecognitionService(study) as service,
        ):
            answers = [
                (subject, service.rank_candidates([sample]).subject)
                for subject in enrolled
                for sample in samples[subject][images:]
            ]
            non_mated_answers = [
                service.rank_candidates([sample]).subject
                for subject in unenrolled
                for sample in samples[subject]
            ]
        true_positive_rates.append(np.mean([subject == name for subject, name in answers]))
        misidentification_rates.append(
            np.mean([name not in (subject, None) for subject, name in answers])
        )
        false_positive_rates.append(np.mean([name is not None for name in non_mated_answers]))
    return (
        np.mean(true_positive_rates),
        np.mean(misidentification_rates),
        np.mean(false_positive_rates),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--splits", type=int, default=20)
    parser.add_argument("--models", type=Path, help="dlib's directory, to measure `deep` too")
    options = parser.parse_args()
    if not REAL_DATA.is_dir():
        print_figure("matcher", "skipped: the real image sets are not here")
        return
    settings = f"models: '{options.models.absolute()}'" if options.models else ""
    for name, (modality, images) in DATASETS.items():
        with import_dataset(name, settings, find_eyes=True) as (context, shots):
            found = [shot.eyes(modality) is not None for group in shots.values() for shot in group]
            print_figure(f"{name}: eyes found", f"{sum(found)} of {len(found)}")
            deep = ["deep"] if options.models and modality == "visible" else []
            for matcher in ["csu", "pca", *deep]:
                (even, odd), probes = count_rank1_errors(context, sorted(shots), modality, matcher)
                print_figure(
                    f"{name}, {matcher}: rank-1 errors of {probes}",
                    f"{even + odd} (even half {even}, odd half {odd})",
                )
            seeds = range(1000, 1000 + options.splits)
            rates = measure_open_set(context, shots, images, seeds)
            print_figure(
                f"{name}, half enrolled with {images} images, {options.splits} splits",
                "{:.1%} identified, {:.2%} misidentified; {:.2%} false positives".format(*rates),
            )


if __name__ == "__main__":
    main()
