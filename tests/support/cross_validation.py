"""Evaluation of the shipped ensembles on subjects that they were not trained on."""

import zlib
from contextlib import contextmanager
from functools import cache
from unittest import mock

from station.algorithms.inference import network

FOLD_COUNT = 3

_load_ensemble = network.load_ensemble


def get_fold(dataset, subject):
    """Return the index of the ensemble member that is trained without `subject`."""
    return zlib.crc32(f"{dataset}/{subject}".encode()) % FOLD_COUNT


@cache
def _load_member(name, fold):
    layers = _load_ensemble(name).layers
    member = slice(fold, fold + 1) if len(layers[0].weights) > 1 else slice(None)
    return network.Ensemble(
        tuple(
            layer._replace(weights=layer.weights[member], biases=layer.biases[member])
            for layer in layers
        )
    )


@contextmanager
def hold_out_subject(dataset, subject):
    """Use only the members that never saw `subject`. The proposal networks have one member."""
    fold = get_fold(dataset, subject)
    with mock.patch.object(network, "load_ensemble", lambda name: _load_member(name, fold)):
        yield
