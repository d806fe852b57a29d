"""From stored weights back to models."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path

from torch import nn

from paretosweep.errors import InputError, redact
from paretosweep.job.schema import Job
from paretosweep.job.scratch import new_run_id, remove_scratch
from paretosweep.job.source import Source
from paretosweep.problems.table.predictor import FACTORY, Predictor
from paretosweep.results.sweep import SweepResults
from paretosweep.store.header import Header
from paretosweep.store.table_migration import upgrade_predictor
from paretosweep.store.trial import Trial
from paretosweep.training import weights
from paretosweep.training.problem import Problem
from paretosweep.training.seeding import build_model, isolated_randomness
from paretosweep.worker.base_model import require_base
from paretosweep.worker.interpolating import plain_interpolation
from paretosweep.worker.loader import ProblemLoader


def stored_weights(sweep: SweepResults, trial: Trial) -> bytes:
    """The trial's trained weights, with the frozen ones unless they are a base, which only the problem can build."""
    trained = trained_weights(sweep, trial)
    frozen = sweep.records.frozen_weights(trial)
    if frozen is None:
        return trained
    state = weights.from_bytes(frozen, "The frozen weights") | weights.from_bytes(trained, _source(trial))
    return weights.to_bytes(state, weights.metadata(trained) or None)


def whole_weights(sweep: SweepResults, job: Job, trial: Trial) -> bytes:
    """The trial's whole state dict. This runs the sweep's code only to build a base that is not stored."""
    data = stored_weights(sweep, trial)
    if not needs_base(sweep, trial):
        return data
    with stored_problem(sweep.header, job, trial) as problem:
        built = new_model(sweep, problem, trial).state_dict()
    return weights.to_bytes(built | weights.from_bytes(data, _source(trial)))


def trained_weights(sweep: SweepResults, trial: Trial) -> bytes:
    """What training changed of the trial's model. An interpolated model is put together from its parents."""
    own = sweep.records.weights(trial)
    if not trial.interpolated:
        return own
    parents = [sweep.by_number.get(number) for number in trial.spec.parents]
    if [parent.uid for parent in parents if parent] != trial.spec.sampler_attrs["parent_uids"]:
        raise InputError(
            f"Trial {trial.number} interpolates the trials {list(trial.spec.parents)}, and one of them has been "
            f"removed since. Delete records/{trial.number:05d}.json, and run `paretosweep fill` again."
        )
    files = [sweep.records.weights(sweep.record(number)) for number in trial.spec.parents]
    states = [weights.from_bytes(file, "A parent's weights") for file in files]
    state = plain_interpolation(states, trial.spec.coefficients) | weights.from_bytes(own, _source(trial))
    return weights.to_bytes(state, weights.metadata(files[0]) or None)


def table_predictor(data: bytes) -> Predictor | None:
    """The preparation of raw rows that the table problem stored with these weights; None for any other problem.

    A stored name is never imported, so a folder cannot choose which code runs.
    """
    described = json.loads(weights.metadata(data).get("predictor", "{}"))
    if described.get("factory") != FACTORY:
        return None
    return Predictor(**upgrade_predictor(described["args"]))


@contextlib.contextmanager
def stored_problem(header: Header, job: Job, trial: Trial) -> Iterator[Problem]:
    """The problem, built by the code that the sweep stored."""
    run_id = new_run_id()
    loader = ProblemLoader(stored_source(header), run_id)
    try:
        with contextlib.chdir("."), isolated_randomness():
            yield loader.problem(job.changed(trial.spec.hyperparameters))
    except FileNotFoundError as error:
        raise InputError(
            f"Rebuilding the model runs the problem's factory, which misses a file: {error}. Put it back, "
            "or write the weights with `pick --save` and load them into the model yourself."
        ) from None
    finally:
        remove_scratch(run_id)


def load_model(sweep: SweepResults, job: Job, trial: Trial) -> nn.Module:
    """The trial's model, on the CPU and in eval mode. That of a table needs none of the sweep's code."""
    data = stored_weights(sweep, trial)
    predictor = table_predictor(data)
    if predictor is not None:
        with isolated_randomness():
            return restored(predictor.model(), data, trial)
    with stored_problem(sweep.header, job, trial) as problem:
        return restored(new_model(sweep, problem, trial), data, trial)


def new_model(sweep: SweepResults, problem: Problem, trial: Trial) -> nn.Module:
    """The model that the trial's stored weights belong into."""
    model = build_model(problem, trial.spec.seed)
    if needs_base(sweep, trial):
        require_base(model, str(sweep.info.base_digest))
    return model


def needs_base(sweep: SweepResults, trial: Trial) -> bool:
    """Whether the trial's stored weights lack a frozen base."""
    return sweep.info.base_digest is not None and trial.result.frozen_digest == sweep.info.base_digest


def restored(model: nn.Module, data: bytes, trial: Trial) -> nn.Module:
    weights.restore(model.cpu(), weights.from_bytes(data, _source(trial)))
    model.eval()
    return model


def _source(trial: Trial) -> str:
    return f"weights/{trial.number:05d}.safetensors"


def stored_source(header: Header) -> Source:
    """A stored file has lost any credentials. Where the original is otherwise the same, it takes its place."""
    files = dict(header.files)
    for name, stored in header.files.items():
        path = Path(header.base, name)
        original = path.read_text("utf-8-sig") if path.is_file() else ""
        if redact(original) == stored:
            files[name] = original
    return Source(header.base, files)
