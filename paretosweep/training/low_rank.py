"""Means of LoRA adapters. An adapter adds the product B·A, and the mean of products is not the product of means."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

FACTORS = {"lora_A": "lora_B", "lora_embedding_A": "lora_embedding_B"}  # as peft and loralib name them


def mean_adapters(states: Sequence[Mapping[str, Any]], coefficients: Sequence[float], names: set[str]) -> dict:
    """For each pair of factors among `names`, those of the same rank whose product is nearest to the mean product."""
    means = {}
    for down, up in _pairs(states[0], names):
        downs = [state[down].cpu().flatten(1).double() for state in states]
        ups = [state[up].cpu().flatten(1).double() for state in states]
        rank = len(downs[0])
        if ups[0].shape[1] != rank or rank > min(len(ups[0]), downs[0].shape[1]):
            continue
        new_down, new_up = _nearest_factors(downs, ups, coefficients)
        means[down] = new_down.reshape(states[0][down].shape).to(states[0][down].dtype)
        means[up] = new_up.reshape(states[0][up].shape).to(states[0][up].dtype)
    return means


def _pairs(state: Mapping[str, Any], names: set[str]) -> list[tuple[str, str]]:
    pairs = []
    for name in sorted(names & state.keys()):
        for down, up in FACTORS.items():
            has_third_factor = name.replace(down, "lora_E") in state  # AdaLoRA
            if down in name and name.replace(down, up) in names and state[name].dim() > 1 and not has_third_factor:
                pairs.append((name, name.replace(down, up)))
    return pairs


def _nearest_factors(downs: list[Tensor], ups: list[Tensor], coefficients: Sequence[float]) -> tuple[Tensor, Tensor]:
    """A truncated SVD, which never forms the product.

    Of all factors with that product, these have the size and orientation of the main parent's, so that training
    continues from them at the same learning rate.
    """
    rank = len(downs[0])
    basis, triangle = torch.linalg.qr(torch.cat(downs).T)
    weighted = [up * coefficient for up, coefficient in zip(ups, coefficients, strict=True)]
    product = torch.cat(weighted, dim=1) @ triangle.T  # the mean product is this times basis.T
    directions = torch.linalg.svd(product, full_matrices=False).Vh[:rank]
    main = downs[int(np.argmax(coefficients))]
    left, _, right = torch.linalg.svd(main @ basis @ directions.T)
    mixing = left * torch.linalg.svdvals(main) @ right
    return mixing @ directions @ basis.T, product @ directions.T @ torch.linalg.pinv(mixing)
