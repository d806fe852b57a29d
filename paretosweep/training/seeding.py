"""The global random generators of Python, NumPy and torch."""

import contextlib
import random
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import nn

from paretosweep.errors import InputError
from paretosweep.training.problem import Problem


def seed_everything(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


def reseed(seed: int) -> None:
    """Seed just the generators that `isolated_randomness` puts back."""
    random.seed(seed)
    np.random.seed(seed)
    torch.default_generator.manual_seed(seed)
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed_all(seed)


def random_state() -> dict[str, Any]:
    return {
        "python": random.getstate(),
        "numpy": np.random.get_state(),
        "torch": torch.get_rng_state(),
        "cuda": torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else [],
    }


def set_random_state(state: Mapping[str, Any]) -> None:
    random.setstate(state["python"])
    np.random.set_state(state["numpy"])
    torch.set_rng_state(state["torch"])
    if torch.cuda.is_initialized():
        torch.cuda.set_rng_state_all(state["cuda"][: torch.cuda.device_count()])


@contextlib.contextmanager
def isolated_randomness(seed: int | None = None) -> Iterator[None]:
    """Whatever this block draws or seeds, the generators are afterwards as they were before."""
    state = random_state()
    try:
        if seed is not None:
            reseed(seed)
        yield
    finally:
        set_random_state(state)


def build_model(problem: Problem, seed: int) -> nn.Module:
    """A new model in training mode. This seeds the global generators."""
    seed_everything(seed)
    model = problem.model()
    if not isinstance(model, nn.Module):
        raise InputError(f"Problem: `model` returned a {type(model).__name__}. Return a torch.nn.Module.")
    if not model.training:  # from_pretrained gives a model in eval mode
        model.train()
    return model
