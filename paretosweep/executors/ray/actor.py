"""The Tune trainable: a Ray actor that holds a trial or a pack of them, and is reused for many."""

import os
from typing import TYPE_CHECKING, Any

import ray
from ray import tune

from paretosweep.executors.ray.preloading import preload_torch
from paretosweep.executors.ray.ranks import RankGroup, die_on_sigterm
from paretosweep.worker.messages import Assignment, Reply

if TYPE_CHECKING:  # the driver imports this module too, and needs no torch
    from paretosweep.worker.pack import Pack


class Actor(tune.Trainable):
    """Its first result is its handle, to which the driver sends assignments. It is done when it holds no trial.

    Tune keeps every config and result, so a message travels in a list that the driver empties.
    """

    trials: "Pack | RankGroup | None" = None

    def setup(self, config: dict[str, Any]) -> None:
        die_on_sigterm()

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return True

    def assign(self, assignment: Assignment) -> None:
        if self.trials is None:
            self.trials = _holder(assignment.run.job.resources.ranks)
        self.trials.assign(assignment)

    def reply(self, number: int, reply: Reply) -> None:
        assert self.trials is not None
        self.trials.reply(number, reply)

    def step(self) -> dict[str, Any]:
        if self.trials is not None and self.trials.device_failed:
            os._exit(1)  # its trial has been recorded, and the next one gets a new process
        if self.iteration == 0:
            return {"message": [ray.get_runtime_context().current_actor]}
        assert self.trials is not None
        report = self.trials.advance()
        return {"message": [report], "done": self.trials.is_empty and not self.trials.device_failed}


def _holder(ranks: int) -> "Pack | RankGroup":
    if ranks > 1:
        return RankGroup(ranks)
    preload_torch()
    from paretosweep.worker.pack import Pack

    return Pack()
