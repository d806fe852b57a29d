"""Checks a problem against its job, with one training step and one evaluation."""

import itertools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from paretosweep.errors import InputError, suggest
from paretosweep.front.bounds import Bound
from paretosweep.methods.base import require_loss
from paretosweep.methods.jacobian import Jacobian
from paretosweep.methods.ray import Ray
from paretosweep.sweep.job import Job, extremes
from paretosweep.sweep.records import Findings
from paretosweep.sweep.workshop import Workshop, describe
from paretosweep.training import weights
from paretosweep.training.data import LoaderSplit, TensorSplit, leaves
from paretosweep.training.loop import Trainer, build_model, method_options, seed_everything
from paretosweep.training.optimizers import build_optimizers
from paretosweep.training.problem import Problem

MAX_OBJECTIVES = 64


def checked(job: Job, workshop: Workshop, device: str, baseline: bytes | None = None) -> Findings:
    """The findings. Whatever goes wrong, in the user's code too, becomes an InputError."""
    try:
        return _inspect(job, workshop, device, baseline)
    except (Exception, SystemExit) as error:
        line, traceback = describe(error)
        if isinstance(error, FileNotFoundError):
            line += ". Relative paths start from the job file's folder."
        elif traceback:
            line = f"{job.problem.factory} failed in its first step:\n{traceback.rstrip()}"
        raise InputError(line) from None


def _inspect(job: Job, workshop: Workshop, device: str, baseline: bytes | None) -> Findings:
    problem = workshop.problem(job)
    trainer = Trainer(problem, job.train, device)
    _require_new_model(problem, trainer)
    scores = None
    if baseline is not None:
        weights.restore(trainer.model, weights.from_bytes(baseline), "--from: the weights")
        scores = {split: trainer.evaluate(split) for split in trainer.splits}
    scales = _scales(trainer)
    initial = scores["val"] if scores else trainer.evaluate("val")
    objectives = list(scales if problem.summary else problem.losses(*trainer.gathered("val")))
    if len(objectives) > MAX_OBJECTIVES:
        raise InputError(f"losses: there are {len(objectives)} objectives. The limit is {MAX_OBJECTIVES}.")
    for name in [*scales, *objectives]:
        if not math.isfinite(initial.get(name, math.nan)):
            source = "`metrics` must return it, since there is a `summary`" if problem.summary else "Check the data"
            raise InputError(f"losses: {name!r} is {initial.get(name, 'missing')} on the validation split. {source}.")
    typical = float(np.median([scale for scale in scales.values() if scale > 0] or [1.0]))
    findings = Findings(
        objectives=objectives,
        metrics=[name for name in initial if name not in objectives],
        initial=initial,
        scales={name: scales.get(name) or typical for name in objectives},
        data=fingerprint(trainer),
        steps=trainer.steps,
        parameters=sum(p.numel() for p in trainer.model.parameters() if p.requires_grad),
        notes=list(problem.notes),
        baseline=scores,
    )
    require_names(job, findings)
    for method in job.method:
        trainer.aim(Ray.of(dict.fromkeys(objectives, 1)), method, options_for(job, method))
    for key, values in job.tune.space.items() if job.tune else ():
        for value in extremes(values):
            _try_setting(job.changed({key: value}), key, workshop, trainer)
    trainer.eval_every = trainer.steps = 3
    trainer.run(until=1)
    return findings


def _try_setting(job: Job, key: str, workshop: Workshop, trainer: Trainer) -> None:
    """Refuse a misspelt key or choice in `tune.space` now, and not in the middle of the search."""
    if key.startswith("problem."):
        workshop.factory(job)
    elif key.startswith("options."):
        trainer.aim(trainer.method.ray, job.method[0], options_for(job, job.method[0]))
    else:
        build_optimizers(trainer.problem, trainer.model, job.train)


def options_for(job: Job, method: str) -> dict[str, Any]:
    """The job's options for one of its methods. An option that none of them has is left in, to be refused."""
    others = set().union(*map(method_options, job.method)) - method_options(method)
    return {key: value for key, value in job.options.items() if key not in others}


def require_names(job: Job, findings: Findings) -> None:
    for i, given in enumerate(job.rays if isinstance(job.rays, list) else ()):
        try:
            given.ray().require(findings.objectives)
        except InputError as error:
            raise InputError(f"rays.{i}.{error}") from None
    for name in job.front.keys() - findings.initial.keys():
        raise InputError(f"front: the problem has no loss or metric {name!r}. {suggest(name, findings.initial)}")
    axes = job.front or findings.objectives
    for name in job.worst.keys() - set(axes):
        raise InputError(f"worst: {name!r} is not an axis of the front. {suggest(name, axes)}")
    for bound in job.bounds:
        Bound.parse(bound, findings.initial)


def _require_new_model(problem: Problem, trainer: Trainer) -> None:
    other = build_model(problem, trainer.settings.seed)
    theirs, frozen = (
        {id(t) for t in other.state_dict(keep_vars=True).values()},
        weights.frozen_names(trainer.model),
    )
    for name, tensor in trainer.model.state_dict(keep_vars=True).items():
        if id(tensor) in theirs and name not in frozen:
            raise InputError(
                f"Problem: `model` returns the same {name!r} each time, so a trial would start where another "
                "ended. Build the layers inside the function, or copy.deepcopy a model that exists already."
            )


def _scales(trainer: Trainer) -> dict[str, float]:
    """The length of each loss's gradient, on the first batch in which it is finite."""
    scales: dict[str, float] = {}
    batches = trainer.splits["train"].forever(trainer.settings.batch_size, 0, 0)
    for batch in itertools.islice(batches, 8):
        if not isinstance(losses := trainer.losses(batch), Mapping):
            raise InputError(f"losses: got a {type(losses).__name__}. Return a dict from names to tensors.")
        for name, loss in losses.items():
            require_loss(name, loss)
        jacobian = Jacobian(trainer.optimizers, len(losses), 1.0)
        jacobian.add(dict(enumerate(losses.values())), 1.0)
        lengths = np.nan_to_num(np.sqrt(jacobian.grams()[0].diagonal()), posinf=0)
        scales |= {name: scales.get(name) or length for name, length in zip(losses, lengths.tolist(), strict=True)}
        if len(scales) > 1 and all(scales.values()):
            break
    if not scales:
        raise InputError("losses: the dict is empty. Return one named loss for each objective.")
    return scales


def fingerprint(trainer: Trainer) -> dict[str, Any]:
    """Per split, its rows and a random projection of each tensor, which rounding does not change."""
    prints = {}
    for name, split in trainer.splits.items():
        tensors = leaves(split.data) if isinstance(split, TensorSplit) else []
        if name == "val" and isinstance(split, LoaderSplit):  # reading a whole Dataset would take too long
            seed_everything(0)
            tensors = [tensor for tensor in leaves(next(split.in_order(256))[1]) if tensor.numel() > 1]
        prints[name] = {"rows": split.rows, "tensors": [_project(tensor) for tensor in tensors]}
    seed_everything(trainer.settings.seed)
    return prints


def _project(tensor: torch.Tensor) -> list[float]:
    generator, rows = torch.Generator().manual_seed(0), tensor.detach().reshape(len(tensor), -1)
    across, down = (torch.rand(size, generator=generator) - 0.5 for size in rows.shape[::-1])
    parts = rows.split(max((1 << 18) // max(rows.shape[1], 1), 1))
    sums = torch.cat([part.cpu().float().nan_to_num(1, 2, 3) @ across for part in parts]).double()
    return [float(sums @ down.double()), float(sums.norm())]
