"""Trains one trial, in slices between which the driver gets a report."""

import json
import os
import socket
from dataclasses import replace
from typing import Any

from paretosweep.methods import method_options
from paretosweep.store import migrations
from paretosweep.store.records import digest
from paretosweep.store.trial import Trial
from paretosweep.training import weights
from paretosweep.training.loop import Trainer
from paretosweep.training.problem import Problem
from paretosweep.worker.configuration import options_for
from paretosweep.worker.messages import Assignment, Checkpoint, Ended, Milestone, Prune, Reply, Report, Retarget
from paretosweep.worker.uncertainty import Resamples, Uncertainty
from paretosweep.worker.warm_start import warm_start

ORDER_SEED_STRIDE = 7919  # a warm-started trial must not repeat the batches that its parents began with


class TrialRunner:
    """Follows a trial's spec, and decides nothing itself. `trial` holds its result so far."""

    def __init__(self, assignment: Assignment, problem: Problem, device: str) -> None:
        spec = assignment.spec
        self.trial = Trial(spec)
        self.job = assignment.run.job.changed(spec.hyperparameters)
        self.info = assignment.info
        self.stored_frozen = assignment.stored_frozen
        self.baseline_resamples: Resamples = {}
        planned = {"seed": spec.seed, "schedule": spec.schedule, "warmup": spec.warmup, "average": spec.average}
        self.trainer = Trainer(
            problem,
            self.job.train.model_copy(update=planned),
            device,
            fraction=spec.fraction,
            lr_factor=spec.lr_factor,
            order_seed=spec.seed + ORDER_SEED_STRIDE * spec.number if spec.parents else None,
        )
        if assignment.run.baseline is not None:
            weights.restore(self.trainer.model, weights.from_bytes(assignment.run.baseline, "The baseline"))
            self.update(start="baseline")

    def begin(self, assignment: Assignment) -> None:
        """Resume from the checkpoint if there is one, and else start as the spec says."""
        if assignment.checkpoint is not None:
            self._resume(assignment.checkpoint)
        else:
            self._aim()
            if assignment.parents:
                self.update(start=warm_start(self.trainer, self.trial.spec, assignment.parents))
        self.update(device=self._device_label(assignment.gpus))

    def advance(self, reply: Reply) -> Report:
        """Follow the reply to the last report, and train until there is something to report."""
        if isinstance(reply, Prune):
            self.update(status="finished", pruned=True, val=self.trial.result.milestone_values[-1])
            return Ended(self.trial)
        if isinstance(reply, Retarget):
            self.trial = replace(self.trial, spec=replace(self.trial.spec, ray=reply.ray))
            self._aim()

        trainer = self.trainer
        milestone = self._next_milestone()
        trainer.run(until=milestone, seconds=self._seconds_between_checkpoints())
        self.update(steps=trainer.step, curve=list(trainer.curve))
        if milestone is not None and (trainer.step == milestone or trainer.done):
            return self._milestone()
        if trainer.done:
            return self._finish()
        return Checkpoint(self.trial, weights.pack({"trial": self.trial.to_json(), "trainer": trainer.state_dict()}))

    def update(self, **fields: Any) -> None:
        self.trial = replace(self.trial, result=replace(self.trial.result, **fields))

    def _aim(self) -> None:
        spec = self.trial.spec
        planned = {key: value for key, value in spec.options.items() if key in method_options(spec.method)}
        self.trainer.aim(spec.ray, spec.method, planned | options_for(self.job, spec.method))

    def _resume(self, checkpoint: bytes) -> None:
        stored = weights.unpack(checkpoint, f"checkpoints/{self.trial.number:05d}.safetensors")
        state = migrations.upgrade_checkpoint(stored, self.job.model_dump(), self.info.baseline is not None)
        self.trainer.load_state_dict(state["trainer"])
        self.trial = Trial.from_json(state["trial"])
        self.update(resumed_from=self.trainer.step)

    def _device_label(self, gpus: float) -> str:
        label = f"{socket.gethostname()} {self.trainer.device.type}"
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        return f"{label} gpu {visible}" if gpus and visible else label

    def _next_milestone(self) -> int | None:
        """Its step."""
        ahead = self.trial.spec.milestones[len(self.trial.result.milestone_values) :]
        if not ahead:
            return None
        return max(int(ahead[0] * self.trainer.steps), self.trainer.step)

    def _seconds_between_checkpoints(self) -> float:
        limits = self.job.limits
        megabytes = self.info.parameters * 4 / 1e6  # a larger checkpoint costs more, so it is rarer
        seconds = limits.checkpoint_seconds or min(5 + 2 * megabytes, 300)
        return min(seconds, limits.silent_seconds / 4)

    def _milestone(self) -> Milestone:
        with self.trainer.averaged():
            values = self.trainer.evaluate("val")
        self.update(milestone_values=[*self.trial.result.milestone_values, values])
        return Milestone(self.trial)

    def _finish(self) -> Ended:
        uncertainty = Uncertainty(self.trainer, self.info, self.baseline_resamples)
        scored = self.trainer.finish(uncertainty.measure)
        changed, unchanged = self.trainer.stored_weights()
        trained = weights.to_bytes(changed, self._metadata())
        frozen = weights.to_bytes(unchanged) if unchanged else None
        self.update(
            status="finished",
            train=scored.train,
            val=scored.val,
            test=scored.test,
            best_step=scored.best_step,
            calibration=scored.calibration,
            weights_digest=digest(trained),
            frozen_digest=digest(frozen) if frozen else None,
        )
        self.trial = replace(self.trial, result=uncertainty.added_to(self.trial.result))
        is_stored = self.trial.result.frozen_digest in self.stored_frozen
        return Ended(self.trial, trained, None if is_stored else frozen)

    def _metadata(self) -> dict[str, str] | None:
        predictor = self.trainer.problem.predictor
        return {"predictor": json.dumps(predictor)} if predictor else None
