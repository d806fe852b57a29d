"""Losses and metrics on whole splits."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from paretosweep.errors import InputError
from paretosweep.training.data import Batch, leaves, tree_map
from paretosweep.training.problem import Problem

GATHER_LIMIT = 4 << 30  # bytes of outputs and targets
RESAMPLES = 400


def call(model: nn.Module, inputs: Any) -> Any:
    return model() if inputs is None else model(inputs)


def full_precision(output: Any) -> Any:
    return tree_map(lambda t: t.float() if t.dtype in (torch.float16, torch.bfloat16) else t, output)


@torch.no_grad()
def gather(problem: Problem, model: nn.Module, batches: Iterable[Batch]) -> Batch:
    """The outputs and targets of all batches, joined. The model runs in eval mode."""
    modes = [(module, module.training) for module in model.modules()]
    model.eval()
    parts, size = [], 0
    try:
        for inputs, target in batches:
            part = full_precision(call(model, inputs)), target
            parts.append(part if problem.summary is None else problem.summary(*part))
            size += sum(tensor.nbytes for tensor in leaves(parts[-1]))
            if size > GATHER_LIMIT:
                raise InputError(
                    f"A split's outputs take over {GATHER_LIMIT >> 30} GiB. Give the Problem a `summary` "
                    "that shrinks each batch; see 'Large outputs' in docs/problems.md."
                )
    finally:
        for module, mode in modes:
            module.training = mode
    return parts[0] if len(parts) == 1 else tree_map(_join, *parts)


def _join(*parts: Tensor) -> Tensor:
    if parts[0].dim() == 0:  # one number for a whole batch, such as a learnt temperature
        if all(torch.equal(part, parts[0]) for part in parts):
            return parts[0]
    elif all(part.shape[1:] == parts[0].shape[1:] for part in parts):
        return torch.cat(parts)
    raise InputError(
        f"Outputs or targets of shapes {sorted({tuple(part.shape) for part in parts})[:3]} cannot be joined "
        "into a whole split. Give each a first dimension of rows and pad the others to one size, or give the "
        "Problem a `summary`; see 'Large outputs' in docs/problems.md."
    )


@torch.no_grad()
def score(problem: Problem, gathered: Batch, with_metrics: bool = True) -> dict[str, float]:
    """The objectives, and the metrics if they are wanted."""
    values = {} if problem.summary else _numbers("losses", problem.losses(*gathered))
    if problem.metrics is not None and (with_metrics or problem.summary):
        metrics = _numbers("metrics", problem.metrics(*gathered))
        if twice := sorted(values.keys() & metrics.keys()):
            raise InputError(f"metrics: {twice[0]!r} is also the name of a loss. Rename one of them.")
        values |= metrics
    return values


def _numbers(source: str, values: Any) -> dict[str, float]:
    if not isinstance(values, Mapping):
        raise InputError(f"{source}: got a {type(values).__name__}. Return a dict from names to values.")
    for name, value in values.items():
        if not isinstance(name, str) or not name:
            raise InputError(f"{source}: the name {name!r} must be a non-empty string.")
        if (shape := tuple(np.shape(value))) and np.prod(shape) != 1:
            raise InputError(f"{source}: {name!r} has shape {shape}. Make it a scalar, as with .mean().")
    return {name: float(value) for name, value in values.items()}


def bootstrap(problem: Problem, gathered: Batch, names: list[str], count: int = RESAMPLES) -> list[list[float]]:
    """The objectives on resamples of the rows. Every model gets the same resamples, so they pair up."""
    rows = max(len(tensor) for tensor in leaves(gathered) if tensor.dim())
    generator, results = torch.Generator().manual_seed(0), []
    for _ in range(count):
        index = torch.randint(rows, (rows,), generator=generator)

        def resample(t: Tensor, index: Tensor = index) -> Tensor:
            return t.index_select(0, index.to(t.device)) if t.dim() and len(t) == rows else t

        values = score(problem, tree_map(resample, gathered), with_metrics=False)
        results.append([values.get(name, np.nan) for name in names])
    return results


def standard_errors(problem: Problem, gathered: Batch, names: list[str]) -> dict[str, float]:
    """Rough ones, from few resamples. There are none for losses that cannot be taken on resampled rows."""
    try:
        errors = np.std(bootstrap(problem, gathered, names, 16), axis=0, ddof=1).tolist()
    except Exception:
        return {}
    return {name: error for name, error in zip(names, errors, strict=True) if np.isfinite(error)}
