"""The job file. docs/jobs.md describes each key."""

import copy
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Discriminator, Field, Tag, field_validator, model_validator

from paretosweep.errors import InputError, redact, suggest
from paretosweep.front.bounds import Bound
from paretosweep.methods import METHODS
from paretosweep.methods.ray import Ray
from paretosweep.sweep.yaml_text import read_yaml
from paretosweep.training.settings import Section, Settings, parse

MAX_TRIALS = 10_000


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _lower(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


def _kind(value: Any) -> str:
    return "<list>" if isinstance(value, list) else "<one>"


Texts = Annotated[list[str], BeforeValidator(_listed)]


class ProblemSection(Section):
    factory: str
    args: dict[str, Any] = {}


class RaySection(Section):
    preference: dict[str, float]
    reference: dict[str, float] = {}

    @model_validator(mode="after")
    def _valid(self) -> Self:
        self.ray()
        return self

    def ray(self) -> Ray:
        return Ray.of(self.preference, self.reference)


class Range(Section):
    low: int | float
    high: int | float
    log: bool = False

    @model_validator(mode="after")
    def _valid(self) -> Self:
        if self.low >= self.high or (self.log and self.low <= 0):
            raise ValueError(f"low ({self.low}) must lie below high ({self.high}), and above 0 if log is true")
        return self


Choices = Annotated[list[Any], Field(min_length=1), Tag("<list>")]


def extremes(space: list[Any] | Range) -> list[Any]:
    """The values to try a key of `tune.space` with: each choice, or both ends."""
    return space if isinstance(space, list) else [space.low, space.high]


class TuneSection(Section):
    space: dict[str, Annotated[Choices | Annotated[Range, Tag("<one>")], Discriminator(_kind)]] = Field(min_length=1)
    trials: int = Field(default=20, gt=0, le=500)
    rays: int = Field(default=2, gt=0, le=16)
    prune: bool = True


class Resources(Section):
    cpus: float = Field(default=1, gt=0)
    gpus: float | Literal["auto"] = "auto"
    concurrency: int | None = Field(default=None, gt=0)
    wait: bool = False

    @field_validator("gpus", mode="before")
    @classmethod
    def _gpus(cls, value: Any) -> Any:
        if _lower(value) == "auto":
            return "auto"
        if not isinstance(value, int | float) or value < 0 or (value > 1 and value % 1):
            raise ValueError(f"{value!r} is not valid. Use auto, a whole number, or a fraction below 1")
        return value


class Limits(Section):
    trial_seconds: float | None = Field(default=None, gt=0)
    silent_seconds: float = Field(default=3600, gt=0)
    checkpoint_seconds: float | None = Field(default=None, gt=0)
    retries: int = Field(default=3, ge=0)


class Stop(Section):
    seconds: float | None = Field(default=None, gt=0)
    patience: int | None = Field(default=None, gt=0)


class Tracking(Section):
    experiment: str | None = Field(default=None, min_length=1, max_length=250)
    tracking_uri: str | None = None
    enabled: bool = True


class Job(Section):
    name: str = Field(min_length=1, max_length=200)
    problem: Annotated[ProblemSection, BeforeValidator(lambda v: {"factory": v} if isinstance(v, str) else v)]
    method: Texts = Field(default=["xwc-mgda"], min_length=1)
    options: dict[str, Any] = {}
    rays: Annotated[
        Annotated[int, Field(gt=0), Tag("<one>")] | Annotated[list[RaySection], Field(min_length=1), Tag("<list>")],
        Discriminator(_kind),
    ] = 16
    placement: Annotated[Literal["adaptive", "even"] | None, BeforeValidator(_lower)] = None
    warm_start: float = Field(default=0.2, ge=0, le=1)
    bounds: Texts = []
    stop: Stop = Stop()
    seeds: int = Field(default=1, gt=0)
    train: Settings = Settings()
    front: dict[str, Annotated[Literal["min", "max"], BeforeValidator(_lower)]] = {}
    worst: dict[str, float] = {}
    tune: TuneSection | None = None
    resources: Resources = Resources()
    limits: Limits = Limits()
    include: Texts = []
    mlflow: Tracking = Tracking()

    @field_validator("method")
    @classmethod
    def _methods(cls, names: list[str]) -> list[str]:
        for name in names:
            if name.lower() not in METHODS:
                raise ValueError(f"{name!r} is not a method. {suggest(name, METHODS)}")
        return list(dict.fromkeys(name.lower() for name in names))

    @field_validator("warm_start", mode="before")
    @classmethod
    def _warm_start(cls, value: Any) -> Any:
        return cls.model_fields["warm_start"].default if value is True else value

    @field_validator("bounds")
    @classmethod
    def _bounds(cls, bounds: list[str]) -> list[str]:
        for bound in bounds:
            Bound.parse(bound)
        return bounds

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if isinstance(self.rays, list) and self.placement:
            raise ValueError(f"placement: {self.placement} places a number of rays, but rays is a list. Remove it")
        if self.bounds and not self.adaptive:
            raise ValueError("bounds steer adaptive placement. Give rays as a number, with placement: adaptive")
        if self.trial_count > MAX_TRIALS:
            raise ValueError(f"rays × methods × seeds is {self.trial_count:,}. A sweep has at most {MAX_TRIALS:,}")
        return self

    @property
    def adaptive(self) -> bool:
        """Several methods share even rays unless the job says otherwise, so that they can be compared."""
        default = "adaptive" if len(self.method) == 1 else "even"
        return isinstance(self.rays, int) and (self.placement or default) == "adaptive"

    @property
    def ray_count(self) -> int:
        return self.rays if isinstance(self.rays, int) else len(self.rays)

    @property
    def trial_count(self) -> int:
        return self.ray_count * len(self.method) * self.seeds

    def changed(self, values: Mapping[str, Any]) -> "Job":
        """This job with other values at some dotted keys."""
        return parse(Job, _assign(self.model_dump(), values)) if values else self

    def public(self) -> dict[str, Any]:
        """The job in JSON's types and without credentials: the form in which it is stored and shown."""
        return _redacted(self.model_dump(mode="json"))


def _redacted(node: Any) -> Any:
    if isinstance(node, dict):
        return {key: _redacted(value) for key, value in node.items()}
    if isinstance(node, list):
        return [_redacted(value) for value in node]
    return redact(node) if isinstance(node, str) else node


def flatten(node: Any, prefix: str = "") -> dict[str, Any]:
    """Nested dicts as one dict with dotted keys."""
    if not isinstance(node, dict):
        return {prefix[:-1]: node}
    return {key: leaf for name, value in node.items() for key, leaf in flatten(value, f"{prefix}{name}.").items()}


def _assign(values: dict[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    values = copy.deepcopy(values)
    if isinstance(values.get("problem"), str):
        values["problem"] = {"factory": values["problem"]}
    for key, value in changes.items():
        *path, last = key.split(".")
        node = values
        for part in path:
            if node.get(part) is None:
                node[part] = {}
            if not isinstance(node := node[part], dict):
                raise InputError(f"{key}: {part} is {node!r}, which has no keys. Set {part} as a whole.")
        if key in ("train.steps", "train.epochs"):  # one replaces the other
            node.update(steps=None, epochs=None)
        elif key == "rays" and isinstance(value, list):
            node["placement"] = None
        node[last] = value
    return values


JobLike = str | os.PathLike[str] | Mapping[str, Any]


def read_job(source: JobLike, changes: Mapping[str, Any] | None = None) -> tuple[Job, Path]:
    """The checked job, and the folder that its relative paths start from."""
    if isinstance(source, Mapping):
        values, name, base = dict(source), "sweep", Path.cwd()
    else:
        path = Path(source).expanduser()
        if not path.is_file():
            near = [str(other) for other in path.parent.glob("*.y*ml")]
            raise InputError(
                f"There is no job file {str(path)!r}. {suggest(path, near) if near else 'Check the path.'}"
            )
        values, name, base = read_yaml(path.read_bytes(), str(path)), path.stem, path.absolute().parent
        if not isinstance(values, dict):
            raise InputError(f"{path} holds no job. It needs at least a line such as 'problem: model.py:problem'.")
    values = _assign({key: value for key, value in values.items() if value is not None}, changes or {})
    job = parse(Job, json.loads(json.dumps({"name": name} | values, default=_plain)))
    for key, space in job.tune.space.items() if job.tune else ():
        if not key.startswith(("train.", "problem.args.", "options.")) or key == "train.seed":
            raise InputError(f"tune.space: {key!r} cannot be searched. Use keys in train, problem.args or options.")
        for value in extremes(space):
            try:
                job.changed({key: value})
            except InputError as error:
                raise InputError(f"tune.space: {error}") from None
    return job, base.resolve()


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, os.PathLike) or hasattr(value, "isoformat"):
        return str(value)
    raise InputError(f"A job holds numbers, text, lists and dicts, but {value!r} is none. Build it in the factory.")
