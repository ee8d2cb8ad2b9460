"""Fitting a convolutional network with PyTorch, and saving an ensemble of them."""

from dataclasses import dataclass

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from torch import nn
from torch.nn import functional

from station.algorithms.inference.network import Ensemble

_BATCH_SIZE = 96


@dataclass(frozen=True)
class Architecture:
    """The layers of a network and the meaning of its outputs."""

    layers: tuple
    """Kernel size, stride and channel count of each hidden layer."""
    logit_count: int
    """The first outputs are logits, and the others are regressed."""
    regression_weights: tuple
    """The loss weight of each regressed output."""
    saved_output_count: int
    """Outputs after these only help the training."""


def create_network(architecture, output_count):
    """Return an untrained network with batch normalisation."""
    modules, channel_count = [], 2
    for kernel_size, stride, layer_width in architecture.layers:
        convolution = nn.Conv2d(channel_count, layer_width, kernel_size, stride, bias=False)
        modules += [convolution, nn.BatchNorm2d(layer_width), nn.ReLU(inplace=True)]
        channel_count = layer_width
    return nn.Sequential(*modules, nn.Conv2d(channel_count, output_count, 1))


def load_network(path, member_index, output_count):
    """Return a saved member for further training. Outputs that were not saved start at zero."""
    layers, modules = Ensemble.from_file(path).layers, []
    for layer in layers:
        size, weights = layer.kernel_size, torch.tensor(layer.weights[member_index])
        kernels = weights.reshape(size, size, -1, weights.shape[1]).permute(3, 2, 0, 1)
        width = output_count if layer is layers[-1] else len(kernels)
        convolution = nn.Conv2d(kernels.shape[1], width, size, layer.stride)
        convolution.weight.data.zero_()[: len(kernels)] = kernels
        convolution.bias.data.zero_()[: len(kernels)] = torch.tensor(layer.biases[member_index, 0])
        modules += [convolution, nn.ReLU(inplace=True)]
    return nn.Sequential(*modules[:-1])


def fit_network(network, architecture, inputs, targets, indices, step_count, learning_rate):
    """Train on the samples at `indices` of `inputs` (N, H, W, 2) and `targets` (N, outputs)."""
    network = network.to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.08, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, learning_rate, step_count, pct_start=0.15
    )
    inputs, targets, indices = map(torch.from_numpy, (inputs, targets, indices))
    for _ in range(step_count):
        batch = indices[torch.randint(len(indices), (_BATCH_SIZE,))]
        outputs = network(inputs[batch].float().permute(0, 3, 1, 2)).flatten(1)
        optimiser.zero_grad()
        _compute_loss(architecture, outputs, targets[batch]).backward()
        optimiser.step()
        schedule.step()
    return network.eval()


def fit_linear_model(inputs, probabilities, indices, inverse_penalty):
    """Fit a logistic regression to soft labels, and return it as a network of one layer."""
    features = inputs[indices].reshape(len(indices), -1).astype(np.float32)
    mean = features.mean(axis=0)
    labels = np.random.default_rng(0).random(len(indices)) < probabilities[indices]
    model = LogisticRegression(C=inverse_penalty, max_iter=300).fit(features - mean, labels)
    layer = nn.Conv2d(inputs.shape[3], 1, inputs.shape[1])
    layer.weight.data[0] = torch.tensor(model.coef_.reshape(inputs.shape[1:])).permute(2, 0, 1)
    layer.bias.data[0] = float(model.intercept_[0] - model.coef_[0] @ mean)
    return nn.Sequential(layer)


def _compute_loss(architecture, outputs, targets):
    is_known, targets, split = ~targets.isnan(), targets.nan_to_num(), architecture.logit_count
    # Label smoothing keeps the logits of the members on one scale.
    classification = functional.binary_cross_entropy_with_logits(
        outputs[:, :split], 0.002 + 0.996 * targets[:, :split], reduction="none"
    )
    regression = functional.smooth_l1_loss(
        outputs[:, split:], targets[:, split:], reduction="none", beta=0.03
    ) * torch.tensor(architecture.regression_weights)
    return (torch.cat([classification, regression], dim=1) * is_known).sum(dim=1).mean()


def _fold_batch_norms(network):
    convolutions = []
    for module in network:
        if isinstance(module, nn.BatchNorm2d):
            convolutions[-1] = nn.utils.fuse_conv_bn_eval(convolutions[-1], module)
        elif isinstance(module, nn.Conv2d):
            convolutions.append(module)
    return convolutions


def save_ensemble(path, networks, output_count):
    """Write the first `output_count` outputs of `networks` for `Ensemble.from_file`."""
    members = [_fold_batch_norms(network) for network in networks]
    arrays = {
        "geometry": np.array([(layer.kernel_size[0], layer.stride[0]) for layer in members[0]])
    }
    for index, layers in enumerate(zip(*members, strict=True)):
        kept = slice(output_count if index == len(members[0]) - 1 else None)
        weights = np.array(
            [layer.weight[kept].detach().permute(2, 3, 1, 0).flatten(0, 2) for layer in layers]
        )
        scales = np.abs(weights).max(axis=1, keepdims=True) / 127 + 1e-12
        arrays[f"weights_{index}"] = np.rint(weights / scales).astype(np.int8)
        arrays[f"scales_{index}"] = scales
        arrays[f"biases_{index}"] = np.array([layer.bias[None, kept].detach() for layer in layers])
    np.savez_compressed(path, **arrays)
