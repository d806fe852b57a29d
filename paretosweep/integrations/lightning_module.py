"""A LightningModule as a Problem. This needs no import of Lightning, so it serves `pytorch_lightning` too."""

import copy
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from torch import Tensor, nn
from torch.optim import Optimizer

from paretosweep.errors import InputError, suggest
from paretosweep.training.problem import Problem
from paretosweep.training.trees import leaves


def from_lightning(
    module: Callable[[], nn.Module] | nn.Module,
    objectives: Sequence[str],
    datamodule: Any = None,
    *,
    metrics: Sequence[str] = (),
    **fields: Any,
) -> Problem:
    """A problem whose objectives are tensors that the module's `training_step` logs, or returns in a dict.

    Args:
        module: A LightningModule's class, a function that builds one, or one to copy for each trial.
        objectives: Their names. On `val` and `test` they also come from `training_step`, in eval mode.
        datamodule: A LightningDataModule. Without it or `train`, the module's own loaders are used.
        metrics: Names of numbers that `validation_step` logs or returns.
        fields: Other fields of the Problem, such as `train` and `val`.
    """
    if isinstance(objectives, str) or isinstance(metrics, str):
        raise InputError("from_lightning: give `objectives` and `metrics` as lists of names.")
    build = partial(copy.deepcopy, module) if isinstance(module, nn.Module) else module
    if "train" not in fields:
        fields = _loaders(build() if datamodule is None else datamodule) | fields
    fields.setdefault("parameters", _optimised_parameters)
    return Problem(
        model=build,
        step=partial(_reported, "training_step", objectives),
        metrics=partial(_reported, "validation_step", metrics) if metrics else None,
        **fields,
    )


def _reported(method: str, names: Sequence[str], module: Any, batch: Any) -> dict[str, Any]:
    """Call one of the module's steps, and catch what it logs."""
    if not module.automatic_optimization:
        raise InputError("from_lightning: this module steps its optimisers itself. Write a `step` for ps.Problem.")
    values = {}

    def log(name: str, value: Any, *_: Any, **__: Any) -> None:
        values[name] = value

    takes_index = getattr(module, method).__code__.co_argcount != 2
    module.log = log
    try:
        returned = getattr(module, method)(batch, 0) if takes_index else getattr(module, method)(batch)
    finally:
        del module.log
    if isinstance(returned, Mapping):
        values |= returned
    elif isinstance(returned, Tensor):
        values.setdefault("loss", returned)
    for name in names:
        if name not in values:
            raise InputError(f"from_lightning: {method} neither logs nor returns {name!r}. {suggest(name, values)}")
        if isinstance(values[name], nn.Module):
            raise InputError(f"from_lightning: {name!r} is a torchmetrics object. Log what calling it returns.")
    return {name: values[name] for name in names}


def _loaders(source: Any) -> dict[str, Any]:
    source.prepare_data()
    loaders = {}
    for stage, splits in {"fit": ["train", "val"], "test": ["test"]}.items():
        defined = [split for split in splits if _defines(source, f"{split}_dataloader")]
        if defined:
            source.setup(stage)
        for split in defined:
            loaders[split] = _one_loader(split, getattr(source, f"{split}_dataloader")())
    if not loaders.keys() >= {"train", "val"}:
        raise InputError(
            f"from_lightning: {type(source).__name__} lacks train_dataloader or val_dataloader. "
            "Pass a LightningDataModule that has both, or `train` and `val`."
        )
    return loaders


def _defines(source: Any, hook: str) -> bool:
    return not getattr(source, hook).__qualname__.startswith("DataHooks.")


def _one_loader(split: str, loader: Any) -> Any:
    if isinstance(loader, list | tuple) and len(loader) != 1:
        raise InputError(f"from_lightning: {split}_dataloader returns a list. Return one loader, or a dict of them.")
    return loader[0] if isinstance(loader, list | tuple) else loader


def _optimised_parameters(module: Any) -> list[Tensor]:
    """Those that `configure_optimizers` names. The optimiser itself is the job's."""
    try:
        configured = module.configure_optimizers()
    except RuntimeError as error:
        if "not attached to a `Trainer`" not in str(error):
            raise
        configured = None  # it asks for the number of steps
    optimizers = [leaf for leaf in leaves(configured) if isinstance(leaf, Optimizer)]
    named = [parameter for each in optimizers for group in each.param_groups for parameter in group["params"]]
    return list(dict.fromkeys(named or module.parameters()))
