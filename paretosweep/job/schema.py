"""The keys of a job file. docs/jobs.md describes each key."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Discriminator, Field, Tag, field_validator, model_validator

from paretosweep.errors import suggest
from paretosweep.front.bounds import Bound
from paretosweep.job import credentials
from paretosweep.job.keys import assign
from paretosweep.methods import METHODS
from paretosweep.methods.ray import Ray
from paretosweep.training.settings import Section, Settings, parse

MAX_TRIALS = 10_000
FULL_PACK = 16
MAX_PACK = 32  # torch has this many CUDA streams


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _lower(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


def _problem_section(value: Any) -> Any:
    return {"factory": value} if isinstance(value, str) else value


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
SearchSpace = Annotated[Choices | Annotated[Range, Tag("<one>")], Discriminator(_kind)]
RayCount = Annotated[int, Field(gt=0), Tag("<one>")]
RayList = Annotated[list[RaySection], Field(min_length=1), Tag("<list>")]


def probe_values(space: list[Any] | Range) -> list[Any]:
    """The values to check a key of `tune.space` with: each choice, or both limits."""
    return space if isinstance(space, list) else [space.low, space.high]


class TuneSection(Section):
    space: dict[str, SearchSpace] = Field(min_length=1)
    trials: int = Field(default=20, gt=0, le=500)
    rays: int = Field(default=2, gt=0, le=16)
    prune: bool = True


class Resources(Section):
    cpus: float = Field(default=1, gt=0)
    gpus: float | Literal["auto"] = "auto"
    concurrency: int | None = Field(default=None, gt=0)
    wait: bool = False
    pack: int = Field(default=0, ge=0, le=MAX_PACK)

    @field_validator("pack", mode="before")
    @classmethod
    def _pack(cls, value: Any) -> Any:
        return FULL_PACK if value is True else value

    @field_validator("gpus", mode="before")
    @classmethod
    def _gpus(cls, value: Any) -> Any:
        if _lower(value) == "auto":
            return "auto"
        if not isinstance(value, int | float) or value < 0 or (value > 1 and value % 1):
            raise ValueError(f"{value!r} is not valid. Use auto, a whole number, or a fraction below 1")
        return value

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.pack and self.ranks > 1:
            raise ValueError(f"pack is for trials that share a GPU, and these take {self.ranks} each. Remove one")
        return self

    @property
    def ranks(self) -> int:
        """The processes of one trial."""
        return 1 if self.gpus == "auto" else max(int(self.gpus), 1)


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
    problem: Annotated[ProblemSection, BeforeValidator(_problem_section)]
    method: Texts = Field(default=["xwc-mgda"], min_length=1)
    options: dict[str, Any] = {}
    rays: Annotated[RayCount | RayList, Discriminator(_kind)] = 16
    placement: Annotated[str | None, BeforeValidator(_lower)] = None
    warm_start: float = Field(default=0.2, ge=0, le=1)
    bounds: Texts = []
    fill: int = Field(default=0, ge=0, le=MAX_TRIALS)
    stop: Stop = Stop()
    seeds: int = Field(default=1, gt=0)
    train: Settings = Settings()
    front: dict[str, Annotated[Literal["min", "max"], BeforeValidator(_lower)]] = {}
    worst: dict[str, float] = {}
    tune: TuneSection | None = None
    executor: Annotated[Literal["ray", "inline"], BeforeValidator(_lower)] = "ray"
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
    def sampler(self) -> str:
        """The name of the placement. By default, several methods get even rays, so that they can be compared."""
        if isinstance(self.rays, list):
            return "list"
        if self.placement:
            return self.placement
        return "adaptive" if len(self.method) == 1 else "even"

    @property
    def adaptive(self) -> bool:
        return self.sampler == "adaptive"

    @property
    def ray_count(self) -> int:
        return self.rays if isinstance(self.rays, int) else len(self.rays)

    @property
    def trial_count(self) -> int:
        return self.ray_count * len(self.method) * self.seeds

    def changed(self, values: Mapping[str, Any]) -> "Job":
        """This job with other values at some dotted keys."""
        if not values:
            return self
        return parse(Job, assign(self.model_dump(), values))

    def public(self) -> dict[str, Any]:
        """The job in JSON's types and without credentials: the form in which it is stored and shown."""
        return credentials.hide(self.model_dump(mode="json"))
