"""The Tune trainable: a Ray actor that holds one worker, and is reused for many trials."""

import os
import signal
from typing import TYPE_CHECKING, Any

import ray
from ray import tune

from paretosweep.executors.ray.preloading import preload_torch
from paretosweep.worker.messages import Assignment, Continue, Ended, Reply

if TYPE_CHECKING:  # the driver imports this module too, and needs no torch
    from paretosweep.worker.worker import Worker


class Actor(tune.Trainable):
    """A trial's first result is the actor's handle, to which the driver sends the assignment.

    Tune keeps every config and result, so a message travels in a list that the driver empties.
    """

    worker: "Worker | None" = None
    next_reply: Reply = Continue()

    def setup(self, config: dict[str, Any]) -> None:
        # Ray's handler raises SystemExit in the user's code, which would count as the trial's own failure.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return True

    def assign(self, assignment: Assignment) -> None:
        if self.worker is None:
            preload_torch()
            from paretosweep.worker.worker import Worker

            self.worker = Worker()
        self.worker.assign(assignment)

    def reply(self, reply: Reply) -> None:
        self.next_reply = reply

    def step(self) -> dict[str, Any]:
        if self.worker is not None and self.worker.device_failed:
            os._exit(1)  # its trial has been recorded, and the next one gets a new process
        if self.iteration == 0:
            return {"message": [ray.get_runtime_context().current_actor]}
        assert self.worker is not None
        report = self.worker.advance(self.next_reply)
        self.next_reply = Continue()
        return {"message": [report], "done": isinstance(report, Ended) and not self.worker.device_failed}
