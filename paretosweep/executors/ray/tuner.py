"""The sweep as one Ray Tune run: a searcher that asks the session, and a callback that relays messages."""

import contextlib
import logging
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import ray
from ray import tune

from paretosweep.driver.interrupts import Interrupts
from paretosweep.driver.session import Session
from paretosweep.executors.ray import patches
from paretosweep.executors.ray.actor import Actor
from paretosweep.executors.ray.environment import environment
from paretosweep.executors.ray.nodes import Cluster
from paretosweep.job.scratch import scratch_folder
from paretosweep.worker.messages import Continue, Deferred, Ended, Report

TUNE_SETTINGS = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",  # the records take the place of Tune's snapshots
    "TUNE_MAX_PENDING_TRIALS_PG": "10000",  # the searcher sets the limit
    "TUNE_PLACEMENT_GROUP_RECON_INTERVAL": "1",
    "TUNE_FORCE_TRIAL_CLEANUP_S": "1",
    "RAY_AIR_NEW_OUTPUT": "0",
}
SECONDS_BETWEEN_NODE_COUNTS = 2
SECONDS_BETWEEN_PROGRESS = 0.25
PROGRESS_TIME_FRACTION = 0.02  # measuring a large front takes a while, so it is done more rarely


@dataclass
class _LiveTrial:
    """One of Tune's trials, which lasts while its actor holds any of ours."""

    began: dict[int, float]  # when each of ours was assigned, by its number
    actor: Any = None
    last_heard: float = field(default_factory=time.monotonic)
    overtime: str | None = None  # why the driver has killed it


class _Unpicklable:
    """Tune snapshots its arguments, and the session must stay out of that."""

    def __reduce__(self) -> tuple:
        return tuple, ()


class _Halt(Exception):
    """Carries an interrupt out through Tune, which cleans up only after an Exception."""


class Searcher(_Unpicklable, tune.search.Searcher):
    """Asks the session for a trial whenever the cluster has room for one."""

    def __init__(self, cluster: Cluster, session: Session) -> None:
        super().__init__()
        self.cluster = cluster
        self.session = session
        self.live: dict[str, _LiveTrial] = {}
        self._limit = 0
        self._counted_at = -math.inf

    def suggest(self, trial_id: str) -> Any:
        if time.monotonic() - self._counted_at > SECONDS_BETWEEN_NODE_COUNTS:  # nodes come and go
            self._limit = self.cluster.concurrency()
            self._counted_at = time.monotonic()
        if len(self.live) >= self._limit:
            return None
        number = self.session.next_trial()
        if number is None:
            return None if self.live else self.FINISHED  # a running trial may yet need a retry
        self.live[trial_id] = _LiveTrial({number: math.inf})
        return {"trial": number}

    def set_search_properties(self, *_: Any, **__: Any) -> bool:
        return True

    def on_trial_complete(self, *_: Any, **__: Any) -> None:
        pass

    def save_to_dir(self, *_: Any, **__: Any) -> None:
        pass


class Relay(_Unpicklable, tune.Callback):
    """Carries messages between the actors and the session, and kills trials that are over their time."""

    def __init__(self, searcher: Searcher, interrupts: Interrupts) -> None:
        self.cluster = searcher.cluster
        self.session = searcher.session
        self.live = searcher.live
        self.interrupts = interrupts
        self.error: BaseException | None = None
        self._next_progress = 0.0

    def on_trial_result(self, iteration: int, trials: list, trial: Any, result: dict, **_: Any) -> None:
        message = result.pop("message").pop()
        live = self.live[trial.trial_id]
        live.last_heard = time.monotonic()
        with self._keeping_errors():
            if live.actor is None:
                live.actor = message
                self._assign(live, list(live.began))
            else:
                self._receive(trial.trial_id, message)
            if live.began:
                self._assign(live, self.session.fill_pack(len(live.began)))

    def _receive(self, trial_id: str, report: Report) -> None:
        live = self.live[trial_id]
        if isinstance(report, Ended | Deferred):
            del live.began[report.trial.number]
        if not live.began:
            del self.live[trial_id]
        reply = self.session.receive(report)
        if not isinstance(reply, Continue):
            live.actor.reply.remote(report.trial.number, reply)

    def on_trial_error(self, iteration: int, trials: list, trial: Any, **_: Any) -> None:
        live = self.live.pop(trial.trial_id, None)
        if live is None or self.interrupts.pending:  # the signal that stops a sweep may reach its workers too
            return
        last_line = str(trial.get_error() or "").strip().rpartition("\n")[2]
        with self._keeping_errors():
            number, *others = live.began
            if others:
                self.session.split_pack(list(live.began))
            elif live.overtime:
                self.session.fail(number, live.overtime)
            else:
                cause = f"Its process kept dying, perhaps for lack of memory. Ray says: {last_line[:500]}"
                self.session.worker_died(number, cause)

    def on_step_begin(self, iteration: int, trials: list, **_: Any) -> None:
        try:
            self.interrupts.check()
        except KeyboardInterrupt as interrupt:
            self.error = interrupt
        if self.error:
            for live in self._assigned():
                ray.kill(live.actor)
            raise _Halt
        now = time.monotonic()
        if now > self._next_progress:
            self._kill_overtime(now)
            self.cluster.listener(self.session.progress())
            spent = time.monotonic() - now
            self._next_progress = now + max(SECONDS_BETWEEN_PROGRESS, spent / PROGRESS_TIME_FRACTION)

    def _assign(self, live: _LiveTrial, numbers: list[int]) -> None:
        for number in numbers:
            live.began[number] = time.monotonic()
            live.actor.assign.remote(self.session.assignment(number, self.cluster.gpus))

    def _assigned(self) -> list[_LiveTrial]:
        return [live for live in self.live.values() if live.actor is not None]

    def _kill_overtime(self, now: float) -> None:
        for live in self._assigned():
            if live.overtime is None:
                live.overtime = self.session.overtime(now - min(live.began.values()), now - live.last_heard)
                if live.overtime:
                    ray.kill(live.actor)

    @contextlib.contextmanager
    def _keeping_errors(self) -> Iterator[None]:
        """Tune would blame the trial for an error of the driver, or wrap it in a traceback."""
        try:
            yield
        except Exception as error:
            self.error = self.error or error


def fit(cluster: Cluster, session: Session, interrupts: Interrupts) -> None:
    searcher = Searcher(cluster, session)
    relay = Relay(searcher, interrupts)
    with environment(**TUNE_SETTINGS), patches.applied(patches.TUNE), _silenced("ray"):
        tuner = tune.Tuner(
            tune.with_resources(Actor, _resources(cluster)),
            tune_config=tune.TuneConfig(search_alg=searcher, num_samples=-1, reuse_actors=True),
            run_config=tune.RunConfig(
                name=session.run.id,
                storage_path=str(scratch_folder(session.run.id) / "tune"),
                callbacks=[relay],
                verbose=0,
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        )
        with contextlib.suppress(_Halt):
            tuner.fit()
    if relay.error:
        raise relay.error
    cluster.listener(session.progress())


def _resources(cluster: Cluster) -> Any:
    """The actor of a data-parallel trial only leads its ranks, which take a GPU each on its node."""
    ranks = cluster.resources.ranks
    if ranks == 1:
        return {"cpu": cluster.cpus, "gpu": cluster.gpus}
    return tune.PlacementGroupFactory([{"CPU": cluster.cpus}, *[{"GPU": 1}] * ranks], strategy="STRICT_PACK")


@contextlib.contextmanager
def _silenced(name: str) -> Iterator[None]:
    logger = logging.getLogger(name)
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)
