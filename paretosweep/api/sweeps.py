"""Checking, running and filling sweeps."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from paretosweep.api.front import Front, Location, load
from paretosweep.driver import publishing
from paretosweep.driver.driver import Driver
from paretosweep.driver.fill_process import fill_in_child
from paretosweep.driver.interrupts import Interrupts
from paretosweep.driver.progress import Listener
from paretosweep.errors import InputError
from paretosweep.executors.base import Executor
from paretosweep.job.reading import JobLike, read_job
from paretosweep.job.schema import Job
from paretosweep.job.scratch import new_run_id, remove_scratch
from paretosweep.job.source import Source
from paretosweep.planning.registry import require_sampler
from paretosweep.store.header import ProblemInfo
from paretosweep.store.records import Records
from paretosweep.worker.messages import Run


def check(job: JobLike, *, set: Mapping[str, Any] | None = None, address: str | None = None) -> ProblemInfo:
    """Check a job with one training step and one evaluation: here, or on each node of the cluster at `address`."""
    checked, base = read_job(job, set)
    run = Run(new_run_id(), checked, _collect(checked, base))
    try:
        with _executor(run, address, _ignore) as executor:
            return replace(executor.check(), fitted={})
    finally:
        remove_scratch(run.id)


def run(
    job: JobLike,
    out: Location | None = None,
    *,
    address: str | None = None,
    set: Mapping[str, Any] | None = None,
    retry_failed: bool = False,
    listener: Listener | None = None,
) -> Front:
    """Run a sweep, or resume the one in `out`.

    Args:
        job: A job file, or its content as a dict.
        out: A folder or a URI; `runs/NAME` by default.
        address: A Ray cluster to join. Without one, a local Ray is started and stopped again.
        set: Values that replace the job's, by dotted key, as in `{"train.lr": 0.01}`.
        retry_failed: Whether trials that failed earlier are trained again.
        listener: Is called with progress, and with a line on what is happening before there is any.
    """
    checked, base = read_job(job, set)
    records = Records(out or default_out(checked.name))
    driver = Driver(checked, _collect(checked, base), records, None, listener or _ignore)
    return _sweep(driver, address, retry_failed)


def improve(
    job: JobLike,
    weights: Location | Mapping[str, Any] | None = None,
    out: Location | None = None,
    *,
    address: str | None = None,
    set: Mapping[str, Any] | None = None,
    retry_failed: bool = False,
    listener: Listener | None = None,
) -> Front:
    """Fine-tune a model along rays that fan over the region which dominates it.

    `weights` is a safetensors file, a saved or live state dict, a peft adapter's folder, or `SWEEP:TRIAL`.
    Without it, the start is the model as the problem builds it. The rest is as in `run`.
    """
    from paretosweep.results.baseline import read_baseline  # which imports torch

    checked, base = read_job(job, set)
    _require_improvable(checked)
    records = Records(out or default_out(f"{checked.name}-improved"))
    driver = Driver(checked, _collect(checked, base), records, read_baseline(weights), listener or _ignore)
    return _sweep(driver, address, retry_failed)


def fill(
    sweep: Location, models: int = 100, *, where: str | Sequence[str] = (), listener: Listener | None = None
) -> Front:
    """Add models to a sweep's front without training, by interpolating the weights of neighbours.

    It runs the problem's code, as the sweep stored it, in this process.

    Args:
        models: How many interpolations to evaluate. Those that add to the front are kept.
        where: Bounds such as "gap<=0.05". The interpolations then search along their boundary.
    """
    from paretosweep.driver.filling import fill_stored  # which imports torch

    fill_stored(load(sweep), models, [where] if isinstance(where, str) else list(where), listener or _ignore)
    return load(sweep)


def sync(location: Location) -> Front:
    """Write a sweep's exports again from its records, and complete its MLflow runs."""
    publishing.sync(load(location))
    return load(location)


def default_out(name: str) -> str:
    folder = re.sub(r"[^\w.-]+", "-", name).strip(".-")
    return f"runs/{folder or 'sweep'}"


def _sweep(driver: Driver, address: str | None, retry_failed: bool) -> Front:
    with Interrupts() as interrupts, driver, _executor(driver.run, address, driver.listener) as executor:
        workers = executor.start(interrupts)
        info = executor.check()
        session = driver.begin(info, workers, retry_failed)
        if session.remaining:
            executor.run(session)
        session.require_a_model()
    job = driver.run.job
    if job.fill and info.base_digest and job.executor == "ray":
        driver.listener("Interpolating weights")
        fill_in_child(driver.records, driver.run)
    elif job.fill:
        from paretosweep.driver.filling import fill_for_job

        fill_for_job(Front(driver.records), driver.run, driver.listener)
    return Front(driver.records, job)


def _executor(run: Run, address: str | None, listener: Listener) -> Executor:
    """Only the one that is used is imported: the driver of a Ray sweep needs no torch, and an inline one no Ray."""
    if run.job.executor == "inline":
        from paretosweep.executors.inline import InlineExecutor

        return InlineExecutor(run, address, listener)
    from paretosweep.executors.ray.executor import RayExecutor

    return RayExecutor(run, address, listener)


def _collect(job: Job, base: Path) -> Source:
    require_sampler(job)
    return Source.collect(job.problem.factory, base, job.include)


def _require_improvable(job: Job) -> None:
    if job.bounds:
        raise InputError("bounds: improve aims at all that dominates the baseline. Add --set 'bounds=[]'.")
    searched = job.tune.space if job.tune else {}
    for key in searched:
        if key.startswith("problem."):
            raise InputError(f"tune.space: {key} would change the model that the weights belong to. Remove it.")


def _ignore(_: Any) -> None:
    pass
