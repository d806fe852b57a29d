"""A trial: the specification that goes to a worker, and the result that comes back."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from paretosweep.methods.ray import Ray
from paretosweep.training.settings import SAMPLE_ROWS

Values = dict[str, float]


def as_matrix(rows: Sequence[Values], names: Sequence[str]) -> np.ndarray:
    """A column for each name, with NaN where a row lacks it."""
    return np.array([[row.get(name, np.nan) for name in names] for row in rows]).reshape(len(rows), len(names))


@dataclass(frozen=True, kw_only=True)
class TrialSpec:
    """All that a worker needs, beside the job, to train one model.

    Attributes:
        role: Why the trial was planned. docs/results.md lists the roles.
        options: Options of the method. Those that the job gives take precedence.
        hyperparameters: Tuned values, by their dotted keys in the job.
        setting: The number of those values in the Optuna study.
        parents: The trials whose weights this one starts from.
        starts: Interpolations of the parents, as coefficients that sum to one. The best is the start.
        coefficients: The interpolation that the trial has started from, or that it is.
        decay: How hard the weights decay during training.
        rewind: With a decay, the fraction of the way back to the initial weights that they go before training.
        pull: How far the method and the choice of checkpoint lean towards a weighted sum.
        bounds: Bounds that the checkpoint should keep, each with the range of its value.
        minimise: The objective that decides among the checkpoints that keep them.
        pilots: Rays to train along first, each from scratch, for `pilot_fraction` of the job's steps.
            Each ends in a milestone, and its model is thrown away.
        fraction: The fraction of the job's steps.
        lr_factor: The factor on the job's learning rates. With a decay, the most that it may be.
        milestones: Fractions of the steps at which the trial reports, and gets a reply.
        sampler_attrs: What the sampler wants to remember about the trial, in JSON's types.
    """

    ray: Ray
    method: str
    seed: int
    schedule: str
    warmup: float
    average: bool
    number: int = -1
    role: str = "ray"
    options: dict[str, Any] = field(default_factory=dict)
    hyperparameters: dict[str, Any] = field(default_factory=dict)
    setting: int | None = None
    parents: tuple[int, ...] = ()
    starts: tuple[tuple[float, ...], ...] = ()
    coefficients: tuple[float, ...] = ()
    decay: float = 0.0
    rewind: float = 0.0
    pull: float = 0.0
    bounds: dict[str, float] = field(default_factory=dict)
    minimise: str | None = None
    pilots: tuple[Ray, ...] = ()
    pilot_fraction: float = 0.0
    fraction: float = 1.0
    lr_factor: float = 1.0
    milestones: tuple[float, ...] = ()
    sampler_attrs: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class TrialResult:
    """What came of a trial, or has come of it so far.

    Attributes:
        start: Where its weights came from: "scratch", "blend", "parent" or "baseline".
        warnings: Why it trained more slowly than the job asked for.
        pilot_steps: The part of `steps` that its pilot runs took.
        milestone_values: The validation values at each milestone that it has reached.
        standard_errors: By split, those of its values.
        units: By split, the number of rows, or groups of rows, that were resampled for them.
        sample_rows: At most this many rows were scored for `train`.
        shuffled: The validation values with the outputs shuffled among the rows, which is what chance achieves.
        intervals: By split and objective, the 95% interval of the change from the baseline.
        weights_digest: A digest of its weights file.
        frozen_digest: A digest of the file of frozen weights, which also names that file.
    """

    status: Literal["running", "finished", "failed"] = "running"
    pruned: bool = False
    error: str | None = None
    traceback: str | None = None
    start: str = "scratch"
    steps: int = 0
    pilot_steps: int = 0
    best_step: int = 0
    resumed_from: int = 0
    seconds: float = 0.0
    device: str = ""
    warnings: list[str] = field(default_factory=list)
    train: Values = field(default_factory=dict)
    val: Values = field(default_factory=dict)
    test: Values = field(default_factory=dict)
    calibration: Values = field(default_factory=dict)
    milestone_values: list[Values] = field(default_factory=list)
    standard_errors: dict[str, Values] = field(default_factory=dict)
    units: dict[str, int] = field(default_factory=dict)
    sample_rows: int = SAMPLE_ROWS
    shuffled: Values = field(default_factory=dict)
    curve: list[dict[str, Any]] = field(default_factory=list)
    intervals: dict[str, dict[str, list[float]]] = field(default_factory=dict)
    weights_digest: str | None = None
    frozen_digest: str | None = None

    def values(self, split: str) -> Values:
        return {"train": self.train, "val": self.val, "test": self.test, "calibration": self.calibration}[split]


@dataclass(frozen=True)
class Trial:
    """One model of a sweep. It gets its `uid` and `finished_at` when it is recorded."""

    spec: TrialSpec
    result: TrialResult = field(default_factory=TrialResult)
    uid: str = ""
    finished_at: float = 0.0

    @property
    def number(self) -> int:
        return self.spec.number

    @property
    def running(self) -> bool:
        return self.result.status == "running"

    @property
    def failed(self) -> bool:
        return self.result.status == "failed"

    @property
    def interpolated(self) -> bool:
        """Whether `fill` made it, without training."""
        return self.spec.role == "interpolated"

    @property
    def has_model(self) -> bool:
        return self.result.status == "finished" and not self.result.pruned

    def to_json(self) -> dict[str, Any]:
        spec = vars(self.spec) | {"ray": vars(self.spec.ray), "pilots": list(map(vars, self.spec.pilots))}
        return vars(self) | {"spec": spec, "result": vars(self.result)}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Trial":
        spec = dict(stored["spec"])
        spec.pop("schedule_fraction", None)  # some records of format 2 have it
        spec["ray"] = Ray(**spec["ray"])
        spec["pilots"] = tuple(Ray(**ray) for ray in spec["pilots"])
        spec["starts"] = tuple(map(tuple, spec["starts"]))
        for name in ("parents", "coefficients", "milestones"):
            spec[name] = tuple(spec[name])
        return cls(TrialSpec(**spec), TrialResult(**stored["result"]), stored["uid"], stored["finished_at"])
