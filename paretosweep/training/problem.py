"""What a user hands over."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor, nn

from paretosweep.errors import InputError

SPLITS = ("train", "val", "test", "calibration")


@dataclass(kw_only=True, eq=False)
class Problem:
    """A model, its data and its objectives. Inputs, outputs and targets are tensors, or nests of them.

    Attributes:
        model: Builds a new, unmodified model, which is called as `model(input)`.
        losses: `(output, target) -> {name: scalar tensor}`.
        train, val, test: `(inputs, targets)` tensors, a Dataset or a DataLoader. Without any, the
            calls are `model()` and `losses(output, None)`.
        calibration: Further rows that neither training nor placement sees. `pick` tests bounds on them.
        metrics: `(output, target) -> {name: float}`, called on a whole split.
        summary: `(output, target) -> (output, target)`, which shrinks each batch of an evaluation
            before it is gathered. `metrics` then gets the gathered summaries, and returns the
            objectives as well.
        parameters: `model -> parameters`, or parameter groups, for the optimiser.
        groups: `target -> tensor` with one id for each row. Rows that share an id, such as those of a
            query, are resampled together for standard errors and intervals.
        front: `{name: "min" or "max"}`: the losses or metrics that span the front, unless the job names others.
        data_version: Any text that changes when the raw data does, such as a digest. A sweep does not
            resume under another one. Give it where preparing the data, as by scaling, would hide a change.
        fitted: Texts that the factory has computed at a cost, by name. The sweep stores them, and hands them to a
            factory that has a parameter `fitted`: in every worker, on resuming, and in `fill`.
        notes: Lines that `paretosweep check` shows. Those that begin with "Warning" are also shown with the results.
        predictor: `{"factory": "module:function", "args": {...}}` in JSON's types. It is stored with
            the weights, and rebuilds the model and its preparation of raw rows without the data.
    """

    model: Callable[[], nn.Module]
    losses: Callable[[Any, Any], Mapping[str, Tensor]]
    train: Any = None
    val: Any = None
    test: Any = None
    calibration: Any = None
    metrics: Callable[[Any, Any], Mapping[str, float]] | None = None
    summary: Callable[[Any, Any], tuple[Any, Any]] | None = None
    parameters: Callable[[nn.Module], Any] | None = None
    groups: Callable[[Any], Tensor] | None = None
    front: Mapping[str, str] = field(default_factory=dict)
    data_version: str | None = None
    fitted: Mapping[str, str] = field(default_factory=dict, repr=False)
    notes: list[str] = field(default_factory=list)
    predictor: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        if isinstance(self.model, nn.Module) or not callable(self.model):
            raise InputError("Problem: `model` must build a new model for each trial, as in model=lambda: Net().")
        if not callable(self.losses):
            raise InputError("Problem: `losses` must be a function (output, target) -> {name: tensor}.")
        has_held_out_rows = self.test is not None or self.calibration is not None
        if (self.train is None) != (self.val is None) or (self.train is None and has_held_out_rows):
            raise InputError("Problem: give both `train` and `val`, or no data at all.")
        if not isinstance(self.front, Mapping) or not set(self.front.values()) <= {"min", "max"}:
            raise InputError("Problem: `front` must give each name a direction, as in {'accuracy': 'max'}.")
        if self.summary is not None and self.metrics is None:
            raise InputError("Problem: `summary` needs `metrics`, which turns the summaries into objectives.")
