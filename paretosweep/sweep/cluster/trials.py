"""The sweep as one Ray Tune run: a searcher that asks the session, and reused actors that run workers."""

import contextlib
import logging
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any
from unittest import mock

import ray
from ray import tune

from paretosweep.sweep.cluster import environment
from paretosweep.sweep.messages import Assignment
from paretosweep.sweep.preloading import preload_torch

if TYPE_CHECKING:  # workers import this module too
    from paretosweep.sweep.cluster.nodes import Cluster
    from paretosweep.sweep.session import Session
    from paretosweep.sweep.worker import Worker

TUNE_SETTINGS = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",  # the records take the place of Tune's snapshots
    "TUNE_MAX_PENDING_TRIALS_PG": "10000",  # the searcher sets the limit
    "TUNE_PLACEMENT_GROUP_RECON_INTERVAL": "1",
    "TUNE_FORCE_TRIAL_CLEANUP_S": "1",
    "RAY_AIR_NEW_OUTPUT": "0",
}


class Actor(tune.Trainable):
    """Its first result hands its handle to the driver, which answers with the assignment.

    Tune keeps every config and result, so weights travel outside of them.
    """

    worker: "Worker | None" = None
    poisoned = False
    changes: dict[str, Any]

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return True

    def assign(self, assignment: Assignment) -> None:
        self.assignment, self.changes = assignment, {}

    def change(self, changes: dict[str, Any]) -> None:
        self.changes = changes

    def step(self) -> dict[str, Any]:
        if self.poisoned:
            os._exit(1)  # the driver retries the trial in a new process
        if self.iteration == 0:
            return {"message": [ray.get_runtime_context().current_actor]}
        if self.worker is None:
            preload_torch()
            from paretosweep.sweep.worker import Worker

            self.worker = Worker(self.assignment)
        report, self.changes = self.worker.advance(self.changes), {}
        if report.kind == "done":
            self.poisoned, self.worker = self.worker.poisoned, None
        return {"message": [report], "done": report.kind == "done"}


@dataclass
class _Live:
    number: int
    actor: Any = None
    began: float = field(default_factory=time.monotonic)
    heard: float = field(default_factory=time.monotonic)
    verdict: str | None = None  # why the driver ended it


class Searcher(tune.search.Searcher):
    def __init__(self, cluster: "Cluster", session: "Session", live: dict[str, _Live]) -> None:
        super().__init__()
        self.cluster, self.session, self.live = cluster, session, live
        self.limit, self.counted = 0, -float("inf")

    def suggest(self, trial_id: str) -> Any:
        if time.monotonic() - self.counted > 2:  # nodes come and go
            self.limit, self.counted = self.cluster.concurrency(), time.monotonic()
        if len(self.live) >= self.limit:
            return None
        if (number := self.session.next_trial()) is None:
            return None if self.live else self.FINISHED  # a running trial may yet need a retry
        self.live[trial_id] = _Live(number)
        return {"trial": number}

    def set_search_properties(self, *_: Any, **__: Any) -> bool:
        return True

    def on_trial_complete(self, *_: Any, **__: Any) -> None:
        pass

    def save_to_dir(self, *_: Any, **__: Any) -> None:
        pass

    def __reduce__(self) -> tuple:
        return tuple, ()  # Tune snapshots its arguments; the session stays out of that


class _Halt(Exception):
    """Carries an interrupt out through Tune, which cleans up only after an Exception."""


class Relay(tune.Callback):
    """Carries messages between actors and session, and ends trials that are over their time."""

    def __init__(self, searcher: Searcher, check: Callable[[], None], tell: Callable[[Any], None]) -> None:
        self.session, self.live, self.gpus = searcher.session, searcher.live, searcher.cluster.gpus
        self.check, self.tell = check, tell
        self.next_look = 0.0
        self.error: BaseException | None = None

    def __reduce__(self) -> tuple:
        return tuple, ()

    @contextlib.contextmanager
    def _kept(self) -> Iterator[None]:
        """Tune would blame the trial for an error of the driver, or wrap it in a traceback."""
        try:
            yield
        except Exception as error:
            self.error = self.error or error

    def on_trial_result(self, iteration: int, trials: list, trial: Any, result: dict, **_: Any) -> None:
        message, live = result.pop("message").pop(), self.live[trial.trial_id]
        live.heard = time.monotonic()
        with self._kept():
            if live.actor is None:
                live.actor, live.began = message, live.heard
                live.actor.assign.remote(self.session.assignment(live.number, self.gpus))
                return
            if message.kind == "done":
                del self.live[trial.trial_id]
            if changes := self.session.receive(message):
                live.actor.change.remote(changes)

    def on_trial_error(self, iteration: int, trials: list, trial: Any, **_: Any) -> None:
        if live := self.live.pop(trial.trial_id, None):
            cause = str(trial.get_error() or "").strip().splitlines() or [""]
            died = f"Its process kept dying, perhaps for lack of memory. Ray's last word: {cause[-1][:500]}"
            with self._kept():
                self.session.lost(live.number, live.verdict or died, retry=live.verdict is None)

    def on_step_begin(self, iteration: int, trials: list, **_: Any) -> None:
        try:
            self.check()
        except KeyboardInterrupt as interrupt:
            self.error = interrupt
        if self.error:
            for live in self.live.values():
                ray.kill(live.actor) if live.actor else None
            raise _Halt
        if (now := time.monotonic()) > self.next_look:
            self._enforce_limits(now)
            self.tell(self.session.progress())
            self.next_look = now + max(0.25, 50 * (time.monotonic() - now))

    def _enforce_limits(self, now: float) -> None:
        limits = self.session.job.limits
        for live in self.live.values():
            if live.actor is None or live.verdict:
                continue
            if limits.trial_seconds and now - live.began > limits.trial_seconds:
                live.verdict = f"It met the time limit of {limits.trial_seconds:g} s. Raise limits.trial_seconds."
            elif now - live.heard > limits.silent_seconds:
                live.verdict = f"It hung for the time limit of {limits.silent_seconds:g} s (limits.silent_seconds)."
            if live.verdict:
                ray.kill(live.actor)


def fit(cluster: "Cluster", session: "Session", check: Callable[[], None], tell: Callable[[Any], None]) -> None:
    searcher = Searcher(cluster, session, {})
    relay, logger = Relay(searcher, check, tell), logging.getLogger("ray")
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="paretosweep-tune-"))
        stack.enter_context(environment(**TUNE_SETTINGS))
        stack.enter_context(mock.patch("ray.air._internal.usage.tag_callbacks"))  # which would import MLflow
        stack.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.CRITICAL)
        tuner = tune.Tuner(
            tune.with_resources(Actor, {"cpu": cluster.cpus, "gpu": cluster.gpus}),
            tune_config=tune.TuneConfig(search_alg=searcher, num_samples=-1, reuse_actors=True),
            run_config=tune.RunConfig(
                name=session.token,
                storage_path=folder,
                callbacks=[relay],
                verbose=0,
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        )
        with contextlib.suppress(_Halt):
            tuner.fit()
    if relay.error:
        raise relay.error
    tell(session.progress())
