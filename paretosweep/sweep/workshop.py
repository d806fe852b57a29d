"""The user's problem, built once in a worker process and kept for its trials."""

import functools
import inspect
import json
import os
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from paretosweep.errors import InputError, ParetosweepError, redact, suggest
from paretosweep.sweep.job import Job
from paretosweep.sweep.source import Source, scratch_folder
from paretosweep.training.loop import seed_everything
from paretosweep.training.problem import Problem

_built: dict[str, Problem] = {}  # only the latest, since it holds the data


@dataclass
class Workshop:
    source: Source
    token: str

    @property
    def scratch(self) -> Path:
        scratch_folder(self.token).mkdir(mode=0o700, exist_ok=True)
        return scratch_folder(self.token)

    def problem(self, job: Job) -> Problem:
        """Build the problem, or reuse it. The process moves to the job's folder, where relative paths start."""
        os.chdir(self.source.home(self.scratch))
        key = json.dumps([self.token, job.problem.model_dump()], sort_keys=True)
        if key not in _built:
            _built.clear()
            build = self.factory(job)
            seed_everything(0)  # data that the factory draws or splits at random is the same in every worker
            if not isinstance(problem := build(), Problem):
                kind = type(problem).__name__
                raise InputError(f"problem.factory: {job.problem.factory} returned a {kind}. Return a ps.Problem.")
            _built[key] = problem
        return _built[key]

    def factory(self, job: Job) -> Callable[[], Any]:
        """The job's factory with its arguments, once they are known to fit."""
        name, args = job.problem.factory, job.problem.args
        seed_everything(0)  # for data that is drawn at import
        factory = self.source.load(name, self.scratch)
        parameters = inspect.signature(factory).parameters
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
            for key in args.keys() - parameters.keys():
                advice = suggest(key, parameters) if parameters else "It takes none."
                raise InputError(f"problem.args.{key}: {name} has no such argument. {advice}")
        given = {"scratch_dir": self.scratch} if "scratch_dir" in parameters else {}
        try:
            inspect.signature(factory).bind(**given | args)
        except TypeError as error:
            raise InputError(f"problem.args: {name} is {error}. Add it to the job.") from None
        return functools.partial(factory, **given | args)


def release() -> None:
    _built.clear()


def describe(error: BaseException) -> tuple[str, str | None]:
    """One line on what went wrong and, for an error in the user's code, its traceback."""
    if isinstance(error, ParetosweepError):
        return redact(str(error)), None
    report, home = traceback.TracebackException.from_exception(error), str(Path(__file__).parents[1])
    outside = [i for i, frame in enumerate(report.stack) if not frame.filename.startswith(home)]
    report.stack[:] = report.stack[outside[0] if outside else -1 :]
    return redact(f"{type(error).__name__}: {error}"), redact("".join(report.format()))
