"""What passes between the driver and a worker. Weights travel as bytes, so nodes need no shared disk."""

from dataclasses import dataclass, field

from paretosweep.job.schema import Job
from paretosweep.job.source import Source
from paretosweep.methods.ray import Ray
from paretosweep.store.header import ProblemInfo
from paretosweep.store.trial import Trial, TrialSpec, Values


@dataclass(frozen=True)
class Run:
    """What is the same for the check and for every trial of one run of a sweep."""

    id: str
    job: Job
    source: Source
    baseline: bytes | None = None  # the weights that `improve` starts from
    fitted: dict[str, str] = field(default_factory=dict)  # the problem's, once some process has computed them


@dataclass(frozen=True)
class Parent:
    val: Values
    weights: bytes


@dataclass(frozen=True)
class Assignment:
    """One trial for a worker."""

    run: Run
    info: ProblemInfo
    spec: TrialSpec
    gpus: float
    parents: list[Parent]
    checkpoint: bytes | None
    stored_frozen: frozenset[str | None]  # digests of the frozen weights that need not be sent again


# A worker's reports.


@dataclass(frozen=True)
class Checkpoint:
    trial: Trial
    data: bytes


@dataclass(frozen=True)
class Milestone:
    trial: Trial


@dataclass(frozen=True)
class Ended:
    trial: Trial
    weights: bytes | None = None
    frozen: bytes | None = None


@dataclass(frozen=True)
class Deferred:
    """The trial ran out of memory beside others. It resumes later, and packs hold no more than `pack_size`."""

    trial: Trial
    pack_size: int


Report = Checkpoint | Milestone | Ended | Deferred


# The driver's replies.


@dataclass(frozen=True)
class Continue:
    """Train on as planned."""


@dataclass(frozen=True)
class Retarget:
    """Train on along another ray, with this pull."""

    ray: Ray
    pull: float = 0.0


@dataclass(frozen=True)
class Prune:
    """End the trial without a model."""


Reply = Continue | Retarget | Prune
