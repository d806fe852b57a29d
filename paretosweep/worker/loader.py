"""Builds the user's problem, and describes the errors of the user's code."""

import functools
import inspect
import os
import sys
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from paretosweep.errors import InputError, ParetosweepError, suggest
from paretosweep.job import credentials
from paretosweep.job.importing import import_factory
from paretosweep.job.schema import Job, ProblemSection
from paretosweep.job.scratch import scratch_folder
from paretosweep.job.source import Source
from paretosweep.training.problem import Problem
from paretosweep.training.seeding import seed_everything
from paretosweep.training.splits import Split

PACKAGE_FOLDER = str(Path(__file__).parents[1]) + os.sep


class ProblemLoader:
    """Keeps the latest problem, so that a worker's trials share its data.

    Attributes:
        splits: That problem's splits on a device, for packs. Their first trial fills it in.
    """

    def __init__(self, source: Source, run_id: str, fitted: Mapping[str, str] | None = None) -> None:
        self.source = source
        self.run_id = run_id
        self.fitted = dict(fitted or {})
        self.splits: dict[str, Split] = {}
        self._section: ProblemSection | None = None
        self._problem: Problem | None = None

    def problem(self, job: Job) -> Problem:
        """Build the problem, or reuse it. The process moves to the job's folder, where relative paths start."""
        os.chdir(self.source.working_folder(scratch_folder(self.run_id)))
        if self._problem is None or job.problem != self._section:
            self._problem = None  # free its data before the next is loaded
            self.splits = {}
            self._problem = self._build(job)
            self._section = job.problem
        return self._problem

    def factory(self, job: Job) -> Callable[[], Any]:
        """The job's factory with its arguments, once they are known to fit."""
        name = job.problem.factory
        scratch = scratch_folder(self.run_id)
        seed_everything(0)  # for data that is drawn at import
        factory = import_factory(name, self.source, scratch)
        signature = _signature(factory)
        args = credentials.resolve_arguments(job.problem.args)
        _require_known_arguments(name, signature, args)
        offered = {"scratch_dir": scratch, "fitted": self.fitted}
        args = {name: value for name, value in offered.items() if name in signature.parameters} | args
        try:
            signature.bind(**args)
        except TypeError as error:
            raise InputError(f"problem.args: {name} is {error}. Add it to the job.") from None
        return functools.partial(factory, **args)

    def _build(self, job: Job) -> Problem:
        factory = self.factory(job)
        seed_everything(0)  # data that the factory draws or splits at random is the same in every worker
        problem = factory()
        if not isinstance(problem, Problem):
            kind = type(problem).__name__
            raise InputError(f"problem.factory: {job.problem.factory} returned a {kind}. Return a ps.Problem.")
        return problem


def _signature(factory: Callable[..., Any]) -> inspect.Signature:
    """Annotations are not evaluated, since they may name what only a type checker imports."""
    if sys.version_info < (3, 14):  # as in many GPU images
        return inspect.signature(factory)
    from annotationlib import Format

    return inspect.signature(factory, annotation_format=Format.STRING)


def _require_known_arguments(name: str, signature: inspect.Signature, args: dict[str, Any]) -> None:
    parameters = signature.parameters
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return
    for key in args:
        if key not in parameters:
            advice = suggest(key, parameters) if parameters else "It takes none."
            raise InputError(f"problem.args.{key}: {name} has no such argument. {advice}")


def describe_error(error: BaseException, job: Job) -> tuple[str, str | None]:
    """One line on what went wrong and, for an error in the user's code, its traceback. Both hold no credential."""
    args = job.problem.args
    if isinstance(error, ParetosweepError):
        return credentials.scrub(str(error), args), None
    report = traceback.TracebackException.from_exception(error)
    foreign = [i for i, frame in enumerate(report.stack) if not frame.filename.startswith(PACKAGE_FOLDER)]
    first_shown = foreign[0] if foreign else -1
    del report.stack[:first_shown]
    line = f"{type(error).__name__}: {error}"
    return credentials.scrub(line, args), credentials.scrub("".join(report.format()), args)
