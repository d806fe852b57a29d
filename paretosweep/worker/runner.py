"""Trains one trial, in slices between which the driver gets a report."""

import json
import math
import os
import socket
import time
from dataclasses import replace
from typing import Any

from paretosweep.front.bounds import Bound
from paretosweep.methods import method_options
from paretosweep.store import migrations
from paretosweep.store.records import digest
from paretosweep.store.trial import Trial
from paretosweep.training import weights
from paretosweep.training.criterion import Criterion
from paretosweep.training.loop import Trainer
from paretosweep.training.problem import Problem
from paretosweep.training.ranks import ALONE, Ranks
from paretosweep.training.splits import Split
from paretosweep.worker.base_model import frozen_file, load_baseline
from paretosweep.worker.configuration import options_for
from paretosweep.worker.messages import Assignment, Checkpoint, Ended, Milestone, Prune, Reply, Report, Retarget
from paretosweep.worker.uncertainty import Resamples, Uncertainty
from paretosweep.worker.warm_start import warm_start

ORDER_SEED_STRIDE = 7919  # a warm-started trial must not repeat the batches that its parents began with


class TrialRunner:
    """Follows a trial's spec, and decides nothing itself. `trial` holds its result so far."""

    def __init__(
        self,
        assignment: Assignment,
        problem: Problem,
        device: str,
        splits: dict[str, Split] | None = None,
        ranks: Ranks = ALONE,
    ) -> None:
        self.trial = Trial(assignment.spec)
        self.job = assignment.run.job.changed(assignment.spec.hyperparameters)
        self.info = assignment.info
        self.problem = problem
        self.device = device
        self.splits = splits
        self.ranks = ranks
        self.takes_turns = bool(self.job.resources.pack)
        self.stored_frozen = assignment.stored_frozen
        self.baseline_resamples: Resamples = {}
        self._checkpoint = self._read_checkpoint(assignment.checkpoint)
        self._pilot_has_ended = False
        self._checkpoint_due: float | None = None
        self.trainer = self._new_trainer()
        if assignment.run.baseline is not None:
            load_baseline(self.trainer.model, assignment.run.baseline, "The baseline")
            self.update(start="baseline")

    def begin(self, assignment: Assignment) -> None:
        """Resume from the checkpoint if there is one, and else start as the spec says."""
        self._aim()
        if self._checkpoint is not None:
            self.trainer.load_state_dict(self._checkpoint)
            self._checkpoint = None
            self.update(resumed_from=self.trial.result.steps)
        elif assignment.parents:
            coefficients = warm_start(self.trainer, self.trial.spec, assignment.parents)
            self._update_spec(coefficients=coefficients)
            self.update(start="blend" if max(coefficients) < 1 else "parent")
        self.update(device=self._device_label(assignment.gpus))
        if assignment.gpus and self.device == "cpu":
            self._warn(
                f"Ray counts a GPU on {socket.gethostname()}, but torch sees none, so trials there train on the CPU. "
                "Install a CUDA build of torch and NVIDIA's driver, or set resources.gpus: 0 to use every core."
            )

    def advance(self, reply: Reply) -> Report | None:
        """Follow the reply to the last report, and train until there is something to report, or a turn has ended."""
        if isinstance(reply, Prune):
            self.update(status="finished", pruned=True, val=self.trial.result.milestone_values[-1])
            return Ended(self.trial)
        if isinstance(reply, Retarget):
            self._update_spec(ray=reply.ray, pull=reply.pull)
        if self._pilot_has_ended:
            del self.trainer  # before the next model takes up memory
            self.trainer = self._new_trainer()
        if self._pilot_has_ended or isinstance(reply, Retarget):
            self._aim()
        self._pilot_has_ended = False

        trainer = self.trainer
        milestone = self._next_milestone()
        if not self.takes_turns:
            trainer.run(until=milestone, seconds=self._seconds_between_checkpoints())
        elif not self._take_turn(milestone):
            return None
        if trainer.stepper.eager_because:
            self._warn(f"The model trains eagerly and not as a CUDA graph, because {trainer.stepper.eager_because}.")
        self.trial = self.progress()
        if milestone is not None and (trainer.step == milestone or trainer.done):
            return self._milestone()
        if trainer.done:
            return self._finish()
        return Checkpoint(self.trial, weights.pack({"trial": self.trial.to_json(), "trainer": trainer.state_dict()}))

    def progress(self) -> Trial:
        """The trial with its steps and its curve up to now."""
        result = self.trial.result
        if self._pilot_has_ended:
            return self.trial
        steps = result.pilot_steps + self.trainer.step
        return replace(self.trial, result=replace(result, steps=steps, curve=list(self.trainer.curve)))

    def update(self, **fields: Any) -> None:
        self.trial = replace(self.trial, result=replace(self.trial.result, **fields))

    def _take_turn(self, milestone: int | None) -> bool:
        """Returns whether a report is due."""
        if self._checkpoint_due is None:
            self._checkpoint_due = time.monotonic() + self._seconds_between_checkpoints()
        self.trainer.take_turn(milestone)
        if time.monotonic() > self._checkpoint_due:
            self._checkpoint_due = None
            return True
        return self.trainer.done or self.trainer.step == milestone

    def _warn(self, warning: str) -> None:
        if warning not in self.trial.result.warnings:
            self.update(warnings=[*self.trial.result.warnings, warning])

    def _update_spec(self, **fields: Any) -> None:
        self.trial = replace(self.trial, spec=replace(self.trial.spec, **fields))

    @property
    def _in_pilot(self) -> bool:
        return len(self.trial.result.milestone_values) < len(self.trial.spec.pilots)

    def _read_checkpoint(self, data: bytes | None) -> dict[str, Any] | None:
        """Take over the trial as it was at the checkpoint, and return the trainer's state."""
        if data is None:
            return None
        stored = weights.unpack(data, f"checkpoints/{self.trial.number:05d}.safetensors")
        state = migrations.upgrade_checkpoint(stored, self.job.model_dump(), self.info.baseline is not None)
        self.trial = Trial.from_json(state["trial"])
        return state["trainer"]

    def _new_trainer(self) -> Trainer:
        spec = self.trial.spec
        planned: dict[str, Any] = {name: getattr(spec, name) for name in ("seed", "schedule", "warmup", "average")}
        if self._in_pilot:
            planned["eval_every"] = self.info.steps  # only its last values count
        return Trainer(
            self.problem,
            self.job.train.model_copy(update=planned),
            self.device,
            fraction=spec.pilot_fraction if self._in_pilot else spec.fraction,
            lr_factor=spec.lr_factor,
            decay=spec.decay,
            order_seed=spec.seed + ORDER_SEED_STRIDE * spec.number if spec.parents else None,
            splits=self.splits,
            ranks=self.ranks,
            capture=self.takes_turns,
        )

    def _aim(self) -> None:
        spec = self.trial.spec
        if self._in_pilot:
            criterion = Criterion(spec.pilots[len(self.trial.result.milestone_values)], math.inf)
        else:
            bounds = {Bound.parse(text): unit for text, unit in spec.bounds.items()}
            criterion = Criterion(spec.ray, spec.pull, bounds, spec.minimise)
        planned = spec.options | {"pull": criterion.pull}
        options = {key: value for key, value in planned.items() if key in method_options(spec.method)}
        self.trainer.aim(criterion.ray, spec.method, options | options_for(self.job, spec.method), criterion)

    def _device_label(self, gpus: float) -> str:
        label = f"{socket.gethostname()} {self.trainer.device.type}"
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        if not gpus or not visible:
            return label
        return f"{label} gpu {','.join(self.ranks.gather(visible))}"

    def _next_milestone(self) -> int | None:
        """Its step."""
        if self._in_pilot:
            return self.trainer.steps
        reached = len(self.trial.result.milestone_values) - len(self.trial.spec.pilots)
        ahead = self.trial.spec.milestones[reached:]
        if not ahead:
            return None
        return max(int(ahead[0] * self.trainer.steps), self.trainer.step)

    def _seconds_between_checkpoints(self) -> float:
        limits = self.job.limits
        megabytes = self.info.parameters * 4 / 1e6  # a larger checkpoint costs more, so it is rarer
        seconds = limits.checkpoint_seconds or min(5 + 2 * megabytes, 300)
        return min(seconds, limits.silent_seconds / 4)

    def _milestone(self) -> Milestone:
        if self._in_pilot:
            self._pilot_has_ended = True
            values = self.trainer.curve[-1]["val"]
            self.update(pilot_steps=self.trial.result.steps)
        else:
            with self.trainer.averaged():
                values = self.trainer.evaluate("val")
        self.update(milestone_values=[*self.trial.result.milestone_values, values])
        return Milestone(self.trial)

    def _finish(self) -> Ended:
        uncertainty = Uncertainty(self.trainer, self.info, self.baseline_resamples)
        scored = self.trainer.finish(uncertainty.measure)
        changed, unchanged = self.trainer.stored_weights()
        trained = weights.to_bytes(changed, self._metadata())
        frozen_digest, frozen = frozen_file(self.trainer, unchanged, self.info.base_digest)
        self.update(
            status="finished",
            train=scored.train,
            sample_rows=self.trainer.evaluator.sample_rows,
            val=scored.val,
            test=scored.test,
            calibration=scored.calibration,
            best_step=scored.best_step,
            weights_digest=digest(trained),
            frozen_digest=frozen_digest,
        )
        self.trial = replace(self.trial, result=uncertainty.added_to(self.trial.result))
        is_stored = self.trial.result.frozen_digest in self.stored_frozen
        return Ended(self.trial, trained, None if is_stored else frozen)

    def _metadata(self) -> dict[str, str] | None:
        predictor = self.problem.predictor
        return {"predictor": json.dumps(predictor)} if predictor else None
