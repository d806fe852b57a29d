"""`fill`: adds interpolated models to a stored sweep, in this process."""

import contextlib
import itertools
import math
import time
import uuid
from collections.abc import Sequence
from dataclasses import replace

import torch

from paretosweep.driver.progress import Listener, measure_progress
from paretosweep.driver.publishing import publish
from paretosweep.driver.resuming import loss_differences
from paretosweep.errors import InputError
from paretosweep.front.bounds import Bound
from paretosweep.job.schema import MAX_TRIALS, Job
from paretosweep.job.scratch import new_run_id, remove_scratch
from paretosweep.planning.filling import front_of, propose_interpolations
from paretosweep.results.models import stored_source
from paretosweep.results.sweep import SweepResults
from paretosweep.store.fingerprints import data_differences
from paretosweep.store.locking import lock
from paretosweep.store.trial import Trial, TrialSpec, Values
from paretosweep.tracking.logger import MlflowLogger
from paretosweep.tracking.uris import sweep_tracking_uri, tracking_uri
from paretosweep.training import weights
from paretosweep.training.loop import Trainer
from paretosweep.training.seeding import isolated_randomness
from paretosweep.worker.base_model import load_baseline, require_base
from paretosweep.worker.fingerprint import fingerprint
from paretosweep.worker.interpolating import evaluate_interpolation
from paretosweep.worker.loader import ProblemLoader
from paretosweep.worker.messages import Ended, Run
from paretosweep.worker.uncertainty import Resamples, Uncertainty, resample_splits

BOUNDARY_ROUNDS = 3  # each narrows the search to the holes that still meet the boundary


def fill_stored(sweep: SweepResults, models: int, where: Sequence[str], listener: Listener) -> None:
    if not 0 < models <= MAX_TRIALS:
        raise InputError(f"models: {models} must be from 1 to {MAX_TRIALS:,}.")
    job = Job.model_validate(sweep.header.job)
    run = Run(
        new_run_id(sweep.records.folder.identity), job, stored_source(sweep.header), fitted=sweep.records.fitted()
    )
    uri = sweep_tracking_uri(sweep) if job.mlflow.enabled else None
    _fill(sweep, run, uri, models, where, listener)


def fill_for_job(sweep: SweepResults, run: Run, listener: Listener) -> None:
    """The job's own `fill`, along its `bounds`. It is done again only once the sweep has changed."""
    job = run.job
    filled_at = [sum(not trial.interpolated for trial in sweep.by_number.values()), job.fill]
    if sweep.header.filled_at != filled_at:
        uri = tracking_uri(job.mlflow.tracking_uri) if job.mlflow.enabled else None
        _fill(sweep, run, uri, job.fill, job.bounds, listener)
        sweep.records.save_header(replace(sweep.header, filled_at=filled_at))


def _fill(
    sweep: SweepResults, run: Run, uri: str | None, models: int, where: Sequence[str], listener: Listener
) -> None:
    records = sweep.records
    bounds = [Bound.parse(text, sweep.info.initial) for text in where]
    if sweep.table.empty:
        raise InputError("No trial has finished, so there is nothing to interpolate.")
    with lock(records.folder), MlflowLogger(records, uri) as logger:
        listener("Interpolating weights")
        filler = Filler(SweepResults(records), run, bounds, listener)
        with contextlib.chdir("."), isolated_randomness(), contextlib.ExitStack() as stack:
            stack.callback(remove_scratch, run.id)
            filler.search(models)
        filler.save()
        listener("Writing the results")
        logger.begin()
        publish(records, logger)


class Filler:
    """Evaluates interpolations, and stores those that are on the front once all have been evaluated."""

    def __init__(self, sweep: SweepResults, run: Run, bounds: list[Bound], listener: Listener) -> None:
        self.sweep = sweep
        self.run = run
        self.bounds = bounds
        self.listener = listener
        self.loader = ProblemLoader(run.source, run.id, run.fitted)
        self.models = [trial for trial in sweep.by_number.values() if trial.has_model]
        self.found: list[Ended] = []
        self._tried: set[tuple] = set()
        self._trainer: Trainer | None = None
        self._trainer_is_for: tuple = ()
        self._baseline: Resamples = {}

    def search(self, count: int) -> None:
        rounds = BOUNDARY_ROUNDS if self.bounds else 1
        for rounds_left in range(rounds, 0, -1):
            batch = math.ceil((count - len(self._tried)) / rounds_left)
            for spec in propose_interpolations(self._all_models(), self.sweep.axes, self.bounds, batch):
                if (spec.parents, spec.coefficients) not in self._tried:
                    self._tried.add((spec.parents, spec.coefficients))
                    self._evaluate(spec)
                    progress = measure_progress(self.sweep.header, self._all_models(), 0, None)
                    self.listener(replace(progress, done=len(self._tried), total=count))

    def save(self) -> None:
        records = self.sweep.records
        on_front = {trial.uid for trial in front_of(self._all_models(), self.sweep.axes, self.bounds)}
        taken = [*self.sweep.by_number, *(spec.number for spec in records.unfinished())]
        numbers = itertools.count(max(taken) + 1)
        for ended in self.found:
            if ended.trial.uid in on_front:
                records.save(replace(ended.trial, spec=replace(ended.trial.spec, number=next(numbers))), ended.weights)

    def _all_models(self) -> list[Trial]:
        return self.models + [ended.trial for ended in self.found]

    def _evaluate(self, spec: TrialSpec) -> None:
        began = time.monotonic()
        parents = [self.sweep.record(number) for number in spec.parents]
        trainer = self._trainer_for(parents[0])
        states = [weights.from_bytes(self.sweep.records.weights(parent), "A parent's weights") for parent in parents]

        def adds_to_front(val: Values) -> bool:
            candidate = replace(parents[0], result=replace(parents[0].result, val=val))
            return front_of([*self._all_models(), candidate], self.sweep.axes, self.bounds)[-1] is candidate

        uncertainty = Uncertainty(trainer, self.sweep.info, self._baseline)
        ended = evaluate_interpolation(trainer, spec, states, uncertainty, adds_to_front)
        if ended is not None:
            frozen_digest = parents[0].result.frozen_digest
            result = replace(ended.trial.result, seconds=time.monotonic() - began, frozen_digest=frozen_digest)
            self.found.append(replace(ended, trial=Trial(spec, result, uuid.uuid4().hex, time.time())))

    def _trainer_for(self, parent: Trial) -> Trainer:
        """One that holds a model of the parent's family, with its frozen weights."""
        job = self.run.job.changed(parent.spec.hyperparameters | {"train.seed": parent.spec.seed})
        family = (job.problem, job.train, parent.result.frozen_digest)
        if self._trainer is not None and family == self._trainer_is_for:
            return self._trainer
        device = "cuda" if job.resources.gpus and torch.cuda.is_available() else "cpu"
        trainer = Trainer(self.loader.problem(job), job.train, device)
        changes = data_differences(self.sweep.info.data, fingerprint(trainer))
        if changes and job.problem == self.run.job.problem:
            raise InputError(f"The sweep was trained on other data: {changes[0]}. Put the original back to fill it.")
        base = self.sweep.info.base_digest
        if base is not None and base == parent.result.frozen_digest:
            require_base(trainer.model, base)
        if self.sweep.header.baseline_digest:
            baseline = self.sweep.records.folder.read("weights/baseline.safetensors")
            load_baseline(trainer.model, baseline, "weights/baseline.safetensors")
            trainer.state.rebase_frozen()
        if (job.problem, job.train.seed) == (self.run.job.problem, self.run.job.train.seed):
            self._require_same_losses(trainer)
        if self.sweep.baseline:
            self._baseline = resample_splits(trainer, self.sweep.info.objectives)
        self._trainer = trainer
        self._trainer_is_for = family
        return trainer

    def _require_same_losses(self, untrained: Trainer) -> None:
        info = self.sweep.info
        values = untrained.evaluate("val", with_metrics=False)
        changes = loss_differences(info, {name: values[name] for name in info.objectives if name in values})
        if changes:
            raise InputError(f"The sweep was trained on other losses: {changes[0]}. Undo that change to fill it.")
