"""Evaluation of an ensemble of convolutional networks with NumPy."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from station.algorithms.imaging.types import Floats

WEIGHTS_DIRECTORY = Path(__file__).parent / "weights"


class Layer(NamedTuple):
    """One unpadded convolution of every member of an ensemble."""

    weights: Floats
    """Shape (members, kernel_size * kernel_size * input channels, output channels)."""
    biases: Floats
    """Shape (members, 1, output channels)."""
    kernel_size: int
    stride: int


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Networks of one architecture: convolutions with a ReLU between them. Thread-safe."""

    layers: tuple[Layer, ...]

    @classmethod
    def from_file(cls, path: Path) -> Self:
        """Load 8-bit weights, with one scale for each output channel, from an .npz file."""
        with np.load(path) as arrays:
            return cls(
                tuple(
                    Layer(
                        arrays[f"weights_{index}"] * arrays[f"scales_{index}"],
                        arrays[f"biases_{index}"],
                        kernel_size,
                        stride,
                    )
                    for index, (kernel_size, stride) in enumerate(arrays["geometry"].tolist())
                )
            )

    def predict(self, inputs: Floats) -> Floats:
        """Return the members' mean output (N, rows, columns, outputs) for `inputs` (N, H, W, C)."""
        values = inputs[None]
        for layer in self.layers[:-1]:
            values = _apply_convolution(values, layer)
            np.maximum(values, 0, out=values)
        return np.asarray(_apply_convolution(values, self.layers[-1]).mean(axis=0))


@cache
def load_ensemble(name: str) -> Ensemble:
    """Return the shipped ensemble `name`, loading it on first use."""
    return Ensemble.from_file(WEIGHTS_DIRECTORY / f"{name}.npz")


def run_ensemble(name: str, inputs: Sequence[Floats]) -> Floats:
    """Return the output (N, rows, columns, outputs) of the ensemble `name` for N `inputs`."""
    return load_ensemble(name).predict(np.array(inputs, np.float32))


def to_probability(logit: float) -> float:
    """Apply the logistic function."""
    return 0.5 + 0.5 * math.tanh(logit / 2)


def _apply_convolution(values: Floats, layer: Layer) -> Floats:
    """Apply `layer` to `values` (members or 1, N, H, W, C) as one matrix product per member."""
    values = np.ascontiguousarray(values, np.float32)
    member_count, image_count, height, width, channel_count = values.shape
    size, stride = layer.kernel_size, layer.stride
    grid_shape = image_count, (height - size) // stride + 1, (width - size) // stride + 1
    member_step, image_step, row_step, column_step, channel_step = values.strides
    windows: Floats = np.ndarray(
        (member_count, *grid_shape, size, size * channel_count),
        np.float32,
        values.data,
        strides=(
            member_step,
            image_step,
            stride * row_step,
            stride * column_step,
            row_step,
            channel_step,
        ),
    )
    outputs = windows.reshape(member_count, -1, size * size * channel_count) @ layer.weights
    outputs += layer.biases
    return np.asarray(outputs.reshape(len(outputs), *grid_shape, -1))
