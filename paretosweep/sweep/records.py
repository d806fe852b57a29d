"""What a sweep stores. These records are the only truth; docs/results.md describes the files."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from paretosweep.errors import InputError
from paretosweep.front.table import Axes
from paretosweep.methods.ray import Ray
from paretosweep.sweep.storage import Folder

FORMAT = 1
Values = dict[str, float]


@dataclass
class Trial:
    """One trial: first what is planned, then what came of it."""

    trial: int = 0
    method: str = ""
    seed: int = 0
    preference: Values = field(default_factory=dict)
    reference: Values = field(default_factory=dict)
    role: str = "ray"  # "ray" is given; "end", "inner" and "gap" are placed; "tune" scores a setting
    options: dict[str, Any] = field(default_factory=dict)  # for the method, unless the job says otherwise
    changes: dict[str, Any] = field(default_factory=dict)  # tuned values, by their keys in the job
    setting: int | None = None  # the number in the Optuna study
    parents: list[int] = field(default_factory=list)
    shares: list[float] = field(default_factory=list)
    length: float = 1.0  # the share of the job's steps
    rate: float = 1.0  # and of its learning rates, if the trial starts from a blend
    milestones: list[float] = field(default_factory=list)  # shares of the steps at which the planner is asked
    reached: list[Values] = field(default_factory=list)  # the validation values at those milestones
    placement: dict[str, Any] = field(default_factory=dict)  # what adaptive placement needs to remember

    status: str = "running"
    pruned: bool = False
    error: str | None = None
    traceback: str | None = None
    start: str = "scratch"  # or "blend", "parent" or "baseline"
    steps: int = 0
    best_step: int = 0
    resumed_from: int = 0
    seconds: float = 0.0
    finished_at: float = 0.0
    device: str = ""
    train: Values = field(default_factory=dict)
    val: Values = field(default_factory=dict)
    test: Values = field(default_factory=dict)
    noise: Values = field(default_factory=dict)  # the standard errors of the validation objectives
    curve: list[dict[str, Any]] = field(default_factory=list)
    intervals: dict[str, dict[str, list[float]]] = field(default_factory=dict)  # of changes from the baseline
    frozen: str | None = None  # the digest that names the file of the parameters that were not trained
    uid: str = ""

    @property
    def ray(self) -> Ray:
        return Ray(self.preference, self.reference)

    @property
    def usable(self) -> bool:
        return self.status == "finished" and not self.pruned


@dataclass
class Findings:
    """What checking the problem found out."""

    objectives: list[str]
    metrics: list[str]
    initial: Values  # on validation, before training
    scales: Values  # the length of each objective's gradient, before training
    data: dict[str, Any]  # a fingerprint of each split
    steps: int
    parameters: int
    notes: list[str]
    baseline: dict[str, Values] | None = None  # by split

    def losses(self, values: Values) -> np.ndarray:
        """These values in the order of the objectives; NaN where one is missing."""
        return np.array([values.get(name, np.nan) for name in self.objectives])


@dataclass
class Header:
    id: str
    job: dict[str, Any]
    findings: Findings
    base: str
    files: dict[str, str]
    started_at: float
    baseline_digest: str | None = None
    state: str = "running"  # or "finished", "stopped" or "failed"
    stopped_by: str | None = None  # the rule that ended it before all rays were trained
    format: int = FORMAT

    @property
    def axes(self) -> Axes:
        return Axes(self.job["front"] or dict.fromkeys(self.findings.objectives, "min"))


class Records:
    def __init__(self, location: str | os.PathLike[str]) -> None:
        self.folder = Folder(location)
        self._checkpointed: set[int] = set()

    def header(self) -> Header | None:
        if (stored := self.folder.read_json("sweep.json")) is None:
            return None
        if not isinstance(stored, dict) or not isinstance(stored.get("format"), int):
            raise InputError(f"The sweep.json in {self.folder.label} is not paretosweep's. Choose another folder.")
        if stored["format"] > FORMAT:
            raise InputError(
                f"{self.folder.label} has format {stored['format']}, and this release reads up to {FORMAT}. "
                "Upgrade paretosweep."
            )
        return Header(findings=Findings(**stored.pop("findings")), **stored)

    def save_header(self, header: Header) -> None:
        self.folder.write_json("sweep.json", vars(header) | {"findings": vars(header.findings)})

    def trials(self) -> list[Trial]:
        return self._read("records")

    def trial(self, number: int) -> Trial | None:
        stored = self.folder.read_json(f"records/{number:05d}.json")
        return None if stored is None else Trial(**stored)

    def _read(self, kind: str) -> list[Trial]:
        names = [f"{kind}/{name}" for name in self.folder.names(kind) if name.endswith(".json")]
        with ThreadPoolExecutor(16) as pool:
            stored = (pool.map if self.folder.remote else map)(self.folder.read_json, names)
            return [Trial(**values) for values in stored if values is not None]

    def save(self, trial: Trial, weights: bytes | None = None, frozen: bytes | None = None) -> None:
        """The record is written last, so a trial that has one has its weights."""
        if frozen is not None:
            self.folder.write(f"weights/frozen-{trial.frozen}.safetensors", frozen)
        if weights is not None:
            self.folder.write(f"weights/{trial.trial:05d}.safetensors", weights)
        self.folder.write_json(f"records/{trial.trial:05d}.json", vars(trial))
        self.drop_checkpoint(trial.trial)

    def discard(self, trial: Trial) -> None:
        """Forget a failed trial, so that it is planned again."""
        self.folder.remove(f"records/{trial.trial:05d}.json")

    def weights(self, trial: Trial, frozen: bool = False) -> bytes:
        name = f"frozen-{trial.frozen}" if frozen else f"{trial.trial:05d}"
        try:
            return self.folder.read(f"weights/{name}.safetensors")
        except FileNotFoundError:
            raise InputError(f"{self.folder.label} has lost weights/{name}.safetensors. Restore it.") from None

    def interrupted(self) -> list[Trial]:
        """The plans of the trials that have a checkpoint, or were about to get one."""
        plans = self._read("checkpoints")
        self._checkpointed = {plan.trial for plan in plans}
        return plans

    def save_checkpoint(self, plan: Trial, data: bytes) -> None:
        if plan.trial not in self._checkpointed:
            self.folder.write_json(f"checkpoints/{plan.trial:05d}.json", vars(plan))
            self._checkpointed.add(plan.trial)
        self.folder.write(f"checkpoints/{plan.trial:05d}.safetensors", data)

    def checkpoint(self, number: int) -> bytes | None:
        try:
            return self.folder.read(f"checkpoints/{number:05d}.safetensors") if number in self._checkpointed else None
        except FileNotFoundError:
            return None

    def drop_checkpoint(self, number: int) -> None:
        if number in self._checkpointed:
            self.folder.remove(f"checkpoints/{number:05d}.safetensors")
            self.folder.remove(f"checkpoints/{number:05d}.json")
            self._checkpointed.remove(number)
