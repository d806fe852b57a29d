"""Several trials in one process, on one copy of the data.

Each has its own model, optimiser, random generators and CUDA stream, so it computes what it would alone. They
take turns. A turn launches the steps up to the next update of α, and does not wait for them: the device works
on them while the others have their turns.
"""

import contextlib
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import torch

from paretosweep.errors import SweepError
from paretosweep.store.trial import Trial
from paretosweep.training.seeding import random_state, set_random_state
from paretosweep.worker.loader import ProblemLoader
from paretosweep.worker.messages import Assignment, Continue, Deferred, Ended, Reply, Report
from paretosweep.worker.worker import Worker


class Lane:
    """One trial's random state and, on a GPU, its stream. The next trial reuses it, since torch has few streams."""

    def __init__(self, has_gpu: bool) -> None:
        self._random: dict[str, Any] | None = None
        self._stream = torch.cuda.Stream() if has_gpu else None
        if has_gpu:  # a graph reads its seed from the state that it was captured with, so graphs must not share one
            self._generator = torch.cuda.default_generators[torch.cuda.current_device()]
            self._generator_state = self._generator.clone_state()

    def reset(self) -> None:
        self._random = None

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        with self._on_device():
            if self._random is not None:
                set_random_state(self._random)
            yield
            if self._random is None and self._stream is not None:
                self._stream.synchronize()  # its first turn may have made the data that other streams read
            self._random = random_state()

    @contextlib.contextmanager
    def _on_device(self) -> Iterator[None]:
        if self._stream is None:
            yield
            return
        usual_state = self._generator.graphsafe_get_state()
        self._generator.graphsafe_set_state(self._generator_state)
        try:
            with torch.cuda.stream(self._stream):
                yield
        finally:
            self._generator.graphsafe_set_state(usual_state)


@dataclass
class Member:
    number: int
    worker: Worker
    lane: Lane | None
    reply: Reply = field(default_factory=Continue)

    def take_turn(self) -> Report | None:
        reply = self.reply
        self.reply = Continue()
        with self.lane.entered() if self.lane else contextlib.nullcontext():
            return self.worker.advance(reply)


class Pack:
    """The trials that a process holds. Without `resources.pack`, the driver gives it one at a time.

    Attributes:
        device_failed: After an error on the device, this process cannot use it again.
    """

    def __init__(self, loader: ProblemLoader | None = None) -> None:
        self.device_failed = False
        self._first_worker = Worker(loader)
        self._members: deque[Member] = deque()
        self._free_lanes: list[Lane] = []

    @property
    def is_empty(self) -> bool:
        return not self._members

    def assign(self, assignment: Assignment) -> None:
        worker = self._first_worker.sibling()
        worker.assign(assignment)
        lane = None
        if self._free_lanes:
            lane = self._free_lanes.pop()
        elif assignment.run.job.resources.pack:
            lane = Lane(has_gpu=bool(assignment.gpus) and torch.cuda.is_available())
        self._members.append(Member(assignment.spec.number, worker, lane))

    def clear(self) -> None:
        while self._members:
            self._remove_last()

    def reply(self, number: int, reply: Reply) -> None:
        for member in self._members:
            if member.number == number:
                member.reply = reply

    def advance(self) -> Report:
        """Give the trials turns until one has something to report."""
        report = None
        while report is None:
            member = self._members[0]
            self._members.rotate(-1)
            report = member.take_turn()
        if not isinstance(report, Ended):
            return report
        self._remove_last()
        self.device_failed = member.worker.device_failed
        if self.device_failed and self._members:  # an error on the device may surface in any trial's turn
            raise SweepError(f"A pack has lost its GPU. Run the sweep again to resume it.\n{report.trial.result.error}")
        if member.worker.ran_out_of_memory and self._members:
            return Deferred(Trial(report.trial.spec), pack_size=len(self._members))
        return report

    def _remove_last(self) -> None:
        lane = self._members.pop().lane
        if lane is not None:
            lane.reset()
            self._free_lanes.append(lane)
