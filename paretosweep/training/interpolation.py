"""Weighted means of models.

Trained parameters and the running statistics of normalisation layers are averaged. Everything else,
such as counters, masks, codebooks and extra state, is taken whole from one model. Spectral norm's
vectors are recomputed for the mean.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils import parametrizations, parametrize
from torch.nn.utils.spectral_norm import SpectralNorm

from paretosweep.training.comparing import differ
from paretosweep.training.low_rank import mean_adapters
from paretosweep.training.model_state import ModelState
from paretosweep.training.weights import Weights

POWER_ITERATIONS = 30
CALIBRATION_BATCHES = 20


def averaged_names(model: nn.Module) -> set[str]:
    """The entries of the state dict that a mean is taken of."""
    statistics = {
        id(buffer)
        for module in model.modules()
        for name, buffer in module.named_buffers(recurse=False)
        if name in ("running_mean", "running_var")
    }
    return {
        name
        for name, value in model.state_dict(keep_vars=True).items()
        if id(value) in statistics or (isinstance(value, nn.Parameter) and value.requires_grad)
    }


def has_mean(value: Tensor) -> bool:
    """A mask that holds infinities has none."""
    return value.layout == torch.strided and bool(value.isfinite().all())


def interpolate(states: Sequence[Mapping[str, Any]], coefficients: Sequence[float], names: set[str]) -> Weights:
    """The weighted mean of the entries `names`. The others come from the state with the largest coefficient."""
    result = dict(states[int(np.argmax(coefficients))])
    for name in names & result.keys():
        values = [state[name].to(result[name].device) for state in states]
        if all(value.shape == values[0].shape and has_mean(value) for value in values):
            terms = [value * coefficient for value, coefficient in zip(values, coefficients, strict=True)]
            result[name] = sum(terms[1:], terms[0])
    return result


def load_mean(
    state: ModelState,
    states: Sequence[Mapping[str, Any]],
    coefficients: Sequence[float],
    forward_on_training_batch: Callable[[], object],
) -> None:
    """Load the weighted mean of separately trained models.

    Their BatchNorm statistics, observers and the like do not fit the mean, so those are measured again.
    Their LoRA factors need not match either, so the mean is taken of the products.
    """
    if len(states) == 1:
        state.load(states[0])
        return
    names = averaged_names(state.model)
    state.load(interpolate(states, coefficients, names) | mean_adapters(states, coefficients, names))
    refit_spectral_norms(state.model)
    normalises = any(getattr(module, "track_running_stats", False) for module in state.model.modules())
    first, *others = ([one[name] for name in sorted(one.keys() - names)] for one in states)
    if normalises or any(differ(first, other, 0.0) for other in others):
        for _ in range(CALIBRATION_BATCHES):
            forward_on_training_batch()


@torch.no_grad()
def refit_spectral_norms(model: nn.Module) -> None:
    """Let the power iteration of every trained spectral norm converge on the weights that the model holds now."""
    for module in model.modules():
        for hook in module._forward_pre_hooks.values():
            if isinstance(hook, SpectralNorm) and getattr(module, f"{hook.name}_orig").requires_grad:
                for _ in range(POWER_ITERATIONS):
                    hook.compute_weight(module, do_power_iteration=True)
        if isinstance(module, parametrize.ParametrizationList) and any(p.requires_grad for p in module.parameters()):
            _refit_parametrizations(module)


def _refit_parametrizations(steps: parametrize.ParametrizationList) -> None:
    for step in steps:
        if isinstance(step, parametrizations._SpectralNorm):
            training = step.training
            step.training = True
            for _ in range(POWER_ITERATIONS):
                steps()
            step.training = training
