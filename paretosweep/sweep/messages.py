"""What passes between the driver and a worker. Weights travel as bytes, so nodes need no shared disk."""

from dataclasses import dataclass
from typing import Literal

from paretosweep.sweep.job import Job
from paretosweep.sweep.records import Findings, Trial, Values
from paretosweep.sweep.source import Source


@dataclass
class Assignment:
    job: Job
    source: Source
    token: str  # names this run of the sweep
    gpus: float
    trial: Trial
    findings: Findings
    frozen: set[str]  # the digests of the frozen parameters that the driver has already
    parents: list[tuple[Values, bytes]]  # validation values and weights
    checkpoint: bytes | None
    baseline: bytes | None


@dataclass
class Report:
    kind: Literal["checkpoint", "milestone", "done"]
    trial: Trial
    weights: bytes | None = None  # a checkpoint, or the final weights
    frozen: bytes | None = None
