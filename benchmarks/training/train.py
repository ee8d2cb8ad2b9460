"""Train the networks: `python -m benchmarks.training.train DATA_DIRECTORY LABELS_FILE [NAME ...]`.

Member k of an ensemble is trained without the subjects of fold k, so the shipped weights can be
cross-validated as they are. Needs PyTorch and scikit-learn, and about an hour of one core.
It overwrites the weights in the checkout.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np
import torch

from benchmarks.training import samples
from benchmarks.training.faces import load_real_faces, render_simulated_faces
from benchmarks.training.fitting import (
    Architecture,
    create_network,
    fit_linear_model,
    fit_network,
    load_network,
    save_ensemble,
)
from benchmarks.training.pose_samples import ThermalPoseSampler, VisiblePoseSampler
from station.algorithms.inference.network import WEIGHTS_DIRECTORY, load_ensemble
from tests.support.cross_validation import FOLD_COUNT

SIMULATED_SUBJECT_COUNT = 180

_SMILE_INVERSE_PENALTY = 0.05
_POSE_LOSS_WEIGHTS = 1.0, 2.5, 2.5, 2.5, 2.5
POSE = Architecture(
    ((4, 2, 20), (3, 2, 32), (3, 1, 40), (3, 2, 48), (4, 1, 48), (1, 1, 48)),
    2,
    _POSE_LOSS_WEIGHTS,
    7,
)
PROPOSAL = Architecture(
    ((4, 2, 12), (3, 2, 24), (3, 1, 24), (3, 1, 40)), 2, (0.0, 1.0, 1.0, 1.0, 1.0), 7
)
EYE = Architecture(((4, 2, 20), (3, 1, 24), (3, 2, 32), (3, 1, 32), (4, 1, 24)), 1, (), 1)
OCCLUSION = Architecture(
    ((4, 2, 20), (3, 2, 32), (3, 1, 32), (3, 2, 32), (5, 1, 40)), 1, (0.3,) * 16, 1
)


_POSE_SAMPLERS = {"visible": VisiblePoseSampler, "thermal": ThermalPoseSampler}
# The sampler, the architecture, and the sample and step counts of each round.
_CLASSIFIERS = {
    "eye": (samples.EyeSampler, EYE, [(36_000, 1200), (36_000, 1200)]),
    "occlusion": (samples.OcclusionSampler, OCCLUSION, [(60_000, 2000), (30_000, 1000)]),
}
ROUND_COUNTS = {"visible": 1, "thermal": 2, "eye": 2, "occlusion": 2, "smile": 1}


def load_backgrounds(data_directory):
    """Return real images, and parts of them, that show no face."""

    def read_images(pattern):
        paths = sorted(data_directory.glob(pattern))
        return [cv2.imread(str(path), cv2.IMREAD_ANYDEPTH) for path in paths]

    rooms = read_images("thermal-raw/[cr]*") + 3 * read_images("thermal-raw/floor.png")
    outdoors = [image[:, 270:] for image in read_images("speakingfaces/outdoor_group_b*")]
    trees = [image[:100] for image in read_images("speakingfaces/outdoor_group_a*")]
    shoulders = [image[700:] for image in read_images("london/images/00*")]
    boards = read_images("calibration-board/0[135]_*")
    return [*rooms, *(4 * outdoors), *(4 * trees), *shoulders, *boards]


def draw_samples(sampler, sample_count, seed):
    """Return the fold of each sample, one array for each of its inputs, and the targets."""
    rng = np.random.default_rng(seed)
    folds, inputs, targets = [], None, []
    for index in range(sample_count):
        face, arrays, target = sampler.draw_sample(rng)
        inputs = inputs or [np.empty((sample_count, *array.shape), np.float16) for array in arrays]
        for stack, array in zip(inputs, arrays, strict=True):
            stack[index] = array
        folds.append(face.fold)
        targets.append(target)
    return np.array(folds), inputs, np.array(targets, np.float32)


def split_folds(folds):
    """Return the indices of the training samples of each member."""
    return [np.flatnonzero(folds != fold) for fold in range(FOLD_COUNT)]


def train_ensemble(name, architecture, inputs, targets, subsets, step_count, round_index):
    """Train a member on each of `subsets`. A round after the first continues from the last."""
    path, output_count, members = WEIGHTS_DIRECTORY / f"{name}.npz", targets.shape[1], []
    for member_index, indices in enumerate(subsets):
        if round_index:
            network, learning_rate = load_network(path, member_index, output_count), 1.5e-3
        else:
            network, learning_rate = create_network(architecture, output_count), 8e-3
        members.append(
            fit_network(network, architecture, inputs, targets, indices, step_count, learning_rate)
        )
    save_ensemble(path, members, architecture.saved_output_count)


def train_detector(modality, faces, backgrounds, round_index):
    """Train the pose ensemble of `modality`, and its single proposal network on all folds."""
    sampler = _POSE_SAMPLERS[modality](faces, backgrounds)
    if round_index:
        sampler.mine_false_detections(np.random.default_rng(round_index), scene_count=4000)
    folds, (fine, coarse), targets = draw_samples(sampler, 60_000, round_index)
    everyone = [np.arange(len(folds))]
    train_ensemble(f"{modality}_proposal", PROPOSAL, coarse, targets, everyone, 4000, round_index)
    train_ensemble(f"{modality}_pose", POSE, fine, targets, split_folds(folds), 2600, round_index)


def train_smile_model(faces):
    """Train a linear model, which ranked unseen subjects' shots better than a network did."""
    folds, (inputs,), targets = draw_samples(samples.SmileSampler(faces), 12_000, 0)
    members = [
        fit_linear_model(inputs, targets[:, 0], indices, _SMILE_INVERSE_PENALTY)
        for indices in split_folds(folds)
    ]
    save_ensemble(WEIGHTS_DIRECTORY / "smile.npz", members, 1)


def train_model(name, faces, backgrounds, round_index):
    """Run one round of training for `name`, one of `ROUND_COUNTS`."""
    torch.manual_seed(round_index)
    if name in _POSE_SAMPLERS:
        train_detector(name, faces[name], backgrounds, round_index)
    elif name in _CLASSIFIERS:
        sampler_class, architecture, rounds = _CLASSIFIERS[name]
        sample_count, step_count = rounds[round_index]
        sampler = sampler_class(faces["visible"])
        folds, (inputs,), targets = draw_samples(sampler, sample_count, round_index)
        subsets = split_folds(folds)
        train_ensemble(name, architecture, inputs, targets, subsets, step_count, round_index)
    else:
        train_smile_model(faces["visible"])
    load_ensemble.cache_clear()


def main():
    """Train the named models, or all of them."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument(
        "labels_file", type=Path, help="written by benchmarks/training/label_faces.py"
    )
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(ROUND_COUNTS)}")
    options = parser.parse_args()
    real = load_real_faces(options.data_directory, options.labels_file)
    simulated = render_simulated_faces(SIMULATED_SUBJECT_COUNT)
    faces = {modality: real[modality] + simulated[modality] for modality in real}
    backgrounds = load_backgrounds(options.data_directory)
    for name in options.names or ROUND_COUNTS:
        for round_index in range(ROUND_COUNTS[name]):
            train_model(name, faces, backgrounds, round_index)
        print(f"Trained {name}.")


if __name__ == "__main__":
    main()
