"""What happens inside a trial, in slices between which the driver is told. It needs no Ray."""

import gc
import hashlib
import json
import os
import socket
import time
from typing import Any

import numpy as np
import torch

from paretosweep.sweep.continuation import require_same_data
from paretosweep.sweep.inspection import fingerprint, options_for
from paretosweep.sweep.messages import Assignment, Report
from paretosweep.sweep.warm_start import warm_start
from paretosweep.sweep.workshop import Workshop, describe
from paretosweep.training import weights
from paretosweep.training.data import Batch
from paretosweep.training.evaluation import bootstrap, standard_errors
from paretosweep.training.loop import Trainer, method_options
from paretosweep.training.settings import Settings

WARMUP = 0.1  # at least, from trained weights: a new optimiser's first steps would throw them off
_verified: set[str] = set()  # the runs for which this process has compared its data with the check's
_baseline_resamples: dict[str, dict[str, np.ndarray]] = {}


class Worker:
    """Runs one trial. Each call of `advance` trains until there is something to report."""

    def __init__(self, assignment: Assignment) -> None:
        self.assignment, self.trial = assignment, assignment.trial
        self.job = assignment.job.changed(self.trial.changes)
        self.trainer: Trainer = None  # type: ignore[assignment]
        self.poisoned = False  # after an error on the device, this process cannot use it again

    def advance(self, changes: dict[str, Any]) -> Report:
        """`changes` is the planner's answer to the last milestone."""
        began = time.monotonic()
        try:
            if self.trainer is None:
                self._begin()
            report = self._slice(changes)
        except (Exception, SystemExit) as error:
            self.poisoned = isinstance(error, torch.AcceleratorError)
            self.trial.status, (self.trial.error, self.trial.traceback) = "failed", describe(error)
            report = Report("done", self.trial)
        self.trial.seconds += time.monotonic() - began
        if self.trainer is not None:
            self.trial.steps, self.trial.curve = self.trainer.step, self.trainer.curve
        if report.kind == "checkpoint":
            plan = json.dumps(vars(self.trial))
            report.weights = weights.pack({"plan": plan, "trainer": self.trainer.state_dict()})
        elif report.kind == "done":
            self.trainer = None  # type: ignore[assignment]
            if self.trial.device.count("cuda"):
                gc.collect()
                torch.cuda.empty_cache()
        return report

    def _begin(self) -> None:
        given, trial, job = self.assignment, self.trial, self.job
        torch.set_num_threads(max(int(job.resources.cpus), 1))  # the trial's share of the machine
        device = "cuda" if given.gpus and torch.cuda.is_available() else "cpu"
        problem = Workshop(given.source, given.token).problem(job)
        self.trainer = trainer = Trainer(problem, self._settings(), device, trial.length)
        if given.token not in _verified and job.problem == given.job.problem:
            require_same_data(given.findings.data, fingerprint(trainer), "the check and a worker")
            _verified.add(given.token)
        if given.baseline is not None:
            weights.restore(trainer.model, weights.from_bytes(given.baseline))
            self._resample_baseline()
            trial.start = "baseline"
        if given.checkpoint is not None:
            state = weights.unpack(given.checkpoint)
            trainer.load_state_dict(state["trainer"])
            vars(trial).update(json.loads(state["plan"]), resumed_from=trainer.step)
        else:
            self._aim()
            if given.parents:
                warm_start(trainer, trial, given.parents, given.findings.initial)
        if trial.start == "blend":  # from one parent, the way is longer than was planned for
            trainer.rate = trial.rate
        gpus = os.environ.get("CUDA_VISIBLE_DEVICES", "") if given.gpus else ""
        trial.device = f"{socket.gethostname()} {device}" + (f" gpu {gpus}" if gpus else "")
        given.checkpoint, given.baseline, given.parents = None, None, []

    def _settings(self) -> Settings:
        trial, settings, improving = self.trial, self.job.train.model_copy(), bool(self.assignment.findings.baseline)
        settings.seed = trial.seed
        if trial.parents or improving:
            settings.warmup = max(settings.warmup, WARMUP)
        if trial.parents:  # a short run has to get far
            settings.schedule = "plateau"
        if settings.average is None:
            settings.average = trial.length < 1 or (improving and self.job.adaptive)
        return settings

    def _aim(self) -> None:
        method = self.trial.method
        planned = {key: value for key, value in self.trial.options.items() if key in method_options(method)}
        self.trainer.aim(self.trial.ray, method, planned | options_for(self.job, method))

    def _slice(self, changes: dict[str, Any]) -> Report:
        trainer, trial = self.trainer, self.trial
        vars(trial).update(changes)
        if trial.pruned:
            trial.status, trial.val = "finished", trial.reached[-1]
            return Report("done", trial)
        if "preference" in changes:
            self._aim()
        ahead = trial.milestones[len(trial.reached) :]
        until = max(int(ahead[0] * trainer.steps), trainer.step) if ahead else None
        limits = self.job.limits
        megabytes = self.assignment.findings.parameters * 4 / 1e6  # a larger checkpoint costs more, so it is rarer
        pause = limits.checkpoint_seconds or min(5 + 2 * megabytes, 300)
        trainer.run(until, min(pause, limits.silent_seconds / 4))
        if ahead and (trainer.step == until or trainer.done):
            with trainer.averaged():
                trial.reached.append(trainer.evaluate("val"))
            return Report("milestone", trial)
        return self._finish() if trainer.done else Report("checkpoint", trial)

    def _finish(self) -> Report:
        trainer, trial = self.trainer, self.trial
        result = trainer.finish(self._uncertainty)
        trial.train, trial.val, trial.test, trial.best_step = (
            result.train,
            result.val,
            result.test,
            result.best_step,
        )
        predictor = trainer.problem.predictor
        metadata = {"predictor": json.dumps(predictor)} if predictor else None
        report = Report("done", trial, weights.to_bytes(weights.snapshot(result.model), metadata))
        if frozen := weights.snapshot(result.model, frozen=True):
            data = weights.to_bytes(frozen)
            trial.frozen = hashlib.sha256(data).hexdigest()[:16]
            report.frozen = None if trial.frozen in self.assignment.frozen else data
        trial.status = "finished"
        return report

    def _uncertainty(self, split: str, gathered: Batch) -> None:
        trial, names = self.trial, list(self.trial.preference)
        if split == "val" and self.trainer.splits[split].has_data:
            trial.noise = standard_errors(self.trainer.problem, gathered, names)
        if trial.start == "baseline" and (before := self._resample_baseline().get(split)) is not None:
            low, high = np.nanpercentile(self._resample(gathered) - before, [2.5, 97.5], axis=0).tolist()
            trial.intervals[split] = {name: [a, b] for name, a, b in zip(names, low, high, strict=True)}

    def _resample(self, gathered: Batch) -> np.ndarray:
        return np.array(bootstrap(self.trainer.problem, gathered, list(self.trial.preference)))

    def _resample_baseline(self) -> dict[str, np.ndarray]:
        """The baseline's objectives on each resample. The first call must find it loaded in the model."""
        key = json.dumps([self.assignment.token, list(self.trial.preference)])
        if key not in _baseline_resamples:
            splits = [name for name, split in self.trainer.splits.items() if name != "train" and split.has_data]
            _baseline_resamples[key] = {split: self._resample(self.trainer.gathered(split)) for split in splits}
        return _baseline_resamples[key]
