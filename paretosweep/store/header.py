"""What a sweep stores about itself, in sweep.json."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from paretosweep.front.table import Axes
from paretosweep.store.trial import Values

FORMAT = 2


@dataclass(frozen=True)
class ProblemInfo:
    """What checking the problem found out.

    Attributes:
        initial: The validation values before training.
        scales: The norm of each objective's gradient before training.
        data: A fingerprint of each split.
        steps: The steps of a trial that is not shortened.
        front: The problem's own choice of axes, with "min" or "max" for each.
        fitted: The problem's, on their way from the check to the driver, which stores them apart.
        base_digest: A digest of the frozen weights that the problem builds, if they are not stored.
        whole_front: Whether the baseline is only compared with. Otherwise rays aim at what dominates it.
        baseline: With `improve` or a pretrained model, the starting model's values by split.
    """

    objectives: list[str]
    metrics: list[str]
    initial: Values
    scales: Values
    data: dict[str, Any]
    steps: int
    parameters: int
    notes: list[str]
    base_digest: str | None = None
    whole_front: bool = False
    baseline: dict[str, Values] | None = None
    front: dict[str, str] = field(default_factory=dict)
    fitted: dict[str, str] = field(default_factory=dict)

    @property
    def has_data(self) -> bool:
        return self.data["train"]["rows"] != 1

    def axes(self, front: dict[str, Any], worst: dict[str, float]) -> Axes:
        """Those of a job's `front`. By default the problem's, unless the job's `worst` names objectives instead."""
        objectives = dict.fromkeys(self.objectives, "min")
        names_objectives = bool(worst.keys() - self.front.keys()) and worst.keys() <= objectives.keys()
        return Axes(front or (objectives if names_objectives or not self.front else self.front))

    @property
    def improves(self) -> bool:
        return self.baseline is not None and not self.whole_front

    def losses(self, values: Values) -> np.ndarray:
        """These values in the order of the objectives; NaN where one is missing."""
        return np.array([values.get(name, np.nan) for name in self.objectives])

    def named(self, numbers: np.ndarray) -> Values:
        """The inverse of `losses`."""
        return dict(zip(self.objectives, numbers.tolist(), strict=True))


@dataclass(frozen=True)
class Header:
    """A sweep's job, problem and state.

    Attributes:
        job: The job, without credentials.
        base: The job's folder, on the machine that read it.
        files: The problem's source code, by path from `base`.
        job_defaults: Values by dotted key that this sweep keeps where its job gives none.
        filled_at: How many trials had ended when the job's `fill` was last done, and that `fill`.
        state: "running", "finished", "stopped" or "failed".
        stopped_by: The rule that ended the sweep before all rays were trained.
    """

    id: str
    job: dict[str, Any]
    info: ProblemInfo
    base: str
    files: dict[str, str]
    started_at: float
    baseline_digest: str | None = None
    job_defaults: dict[str, Any] = field(default_factory=dict)
    filled_at: list[int] | None = None
    state: str = "running"
    stopped_by: str | None = None
    format: int = FORMAT

    @property
    def held_out(self) -> str | None:
        """The split on which a model is judged against a baseline: one whose rows choose nothing."""
        for split in ("calibration", "test"):
            if split in self.info.data:
                return split
        return None if self.info.has_data else "val"

    @property
    def axes(self) -> Axes:
        return self.info.axes(self.job["front"], self.job["worst"])

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"info": vars(self.info)}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Header":
        fields = dict(stored)
        fields["info"] = ProblemInfo(**stored["info"])
        return cls(**fields)
