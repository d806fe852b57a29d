"""Checks a problem against its job, with one training step and one evaluation."""

import math
from collections.abc import Iterable

import numpy as np
import torch

from paretosweep.errors import InputError, suggest
from paretosweep.front.bounds import Bound
from paretosweep.job import credentials
from paretosweep.job.schema import Job, probe_values
from paretosweep.methods.ray import Ray
from paretosweep.store.header import ProblemInfo
from paretosweep.store.trial import Values
from paretosweep.training import checks
from paretosweep.training.loop import Trainer
from paretosweep.training.optimizers import build_optimizers
from paretosweep.worker.base_model import base_digest, load_baseline
from paretosweep.worker.configuration import claim_resources, options_for, require_fit, settings_on_one_device
from paretosweep.worker.fingerprint import fingerprint
from paretosweep.worker.loader import ProblemLoader, describe_error
from paretosweep.worker.messages import Run

MAX_OBJECTIVES = 64


def check_problem(run: Run, loader: ProblemLoader) -> ProblemInfo:
    """What the check finds. Whatever goes wrong, in the user's code too, becomes an InputError."""
    try:
        return _check(run, loader)
    except (Exception, SystemExit) as error:
        line, traceback = describe_error(error, run.job)
        if isinstance(error, FileNotFoundError):
            line += ". Relative paths start from the job file's folder."
        elif traceback:
            line = f"{run.job.problem.factory} failed in its first step:\n{traceback.rstrip()}"
        raise InputError(line) from None


def require_gpus(job: Job) -> None:
    """For a sweep that has only this machine."""
    wanted = job.resources.gpus
    present = torch.cuda.device_count()
    if wanted != "auto" and wanted > present:
        advice = "Use gpus: auto, or check on the cluster with --address."
        raise InputError(f"resources.gpus: a trial asks for {wanted:g}, but this machine has {present}. {advice}")


def _check(run: Run, loader: ProblemLoader) -> ProblemInfo:
    job = run.job
    device = claim_resources(job, wants_gpu=bool(job.resources.gpus))
    require_fit(job, loader.problem(job))
    trainer = Trainer(loader.problem(job), settings_on_one_device(job), device)
    data = fingerprint(trainer)
    checks.require_new_model(trainer)
    base = base_digest(trainer)
    baseline = _score_baseline(trainer, run.baseline)
    norms = checks.gradient_norms(trainer)
    initial = baseline["val"] if baseline else trainer.evaluate("val")
    objectives = _objectives(trainer, norms, initial)
    notes = list(trainer.problem.notes)
    if trainer.problem.step is None:
        checks.require_batch_independence(trainer)
    else:
        notes += checks.batch_size_warnings(trainer)
    typical_norm = float(np.median([norm for norm in norms.values() if norm > 0] or [1.0]))
    info = ProblemInfo(
        objectives=objectives,
        metrics=[name for name in initial if name not in objectives],
        initial=initial,
        scales={name: norms.get(name) or typical_norm for name in objectives},
        data=data,
        steps=trainer.steps,
        parameters=sum(parameter.numel() for parameter in trainer.model.parameters() if parameter.requires_grad),
        notes=[credentials.scrub(note, job.problem.args) for note in notes],
        base_digest=base,
        whole_front=run.baseline is None and baseline is not None,
        baseline=baseline,
        front=dict(trainer.problem.front),
        fitted=dict(trainer.problem.fitted),
    )
    _require_known_names(job, info)
    for method in job.method:
        trainer.aim(Ray.of(dict.fromkeys(objectives, 1)), method, options_for(job, method))
    _try_search_space(job, loader, trainer)
    trainer.run(until=1)
    return info


def _score_baseline(trainer: Trainer, baseline: bytes | None) -> dict[str, Values] | None:
    if baseline is not None:
        load_baseline(trainer.model, baseline, "--from: the weights")
        trainer.state.rebase_frozen()
    elif not trainer.problem.pretrained:
        return None
    return {split: trainer.evaluate(split) for split in trainer.splits}


def _objectives(trainer: Trainer, in_training: Iterable[str], initial: Values) -> list[str]:
    has_summary = trainer.problem.summary is not None
    objectives = list(in_training if has_summary else trainer.evaluate("val", with_metrics=False))
    if len(objectives) > MAX_OBJECTIVES:
        raise InputError(f"losses: there are {len(objectives)} objectives. The limit is {MAX_OBJECTIVES}.")
    for name in [*in_training, *objectives]:
        if not math.isfinite(initial.get(name, math.nan)):
            advice = "`metrics` must return it, since there is a `summary`" if has_summary else "Check the data"
            raise InputError(f"losses: {name!r} is {initial.get(name, 'missing')} on the validation split. {advice}.")
    return objectives


def _require_known_names(job: Job, info: ProblemInfo) -> None:
    if isinstance(job.rays, list):
        for i, given in enumerate(job.rays):
            try:
                given.ray().require(info.objectives)
            except InputError as error:
                raise InputError(f"rays.{i}.{error}") from None
    axes = info.axes(job.front, job.worst).names
    for name in axes:
        if name not in info.initial:
            raise InputError(f"front: the problem has no loss or metric {name!r}. {suggest(name, info.initial)}")
    for name in job.worst:
        if name not in axes:
            raise InputError(f"worst: {name!r} is not an axis of the front. {suggest(name, axes)}")
    for bound in job.bounds:
        Bound.parse(bound, info.initial)


def _try_search_space(job: Job, loader: ProblemLoader, trainer: Trainer) -> None:
    """Refuse a misspelt key or choice in `tune.space` now, and not in the middle of the search."""
    if job.tune is None:
        return
    method = job.method[0]
    for key, space in job.tune.space.items():
        for value in probe_values(space):
            changed = job.changed({key: value})
            if key.startswith("problem."):
                loader.factory(changed)
            elif key.startswith("options."):
                trainer.aim(trainer.ray, method, options_for(changed, method))
            else:
                build_optimizers(trainer.problem, trainer.model, changed.train)
