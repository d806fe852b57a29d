"""What a user hands over."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor, nn

from paretosweep.errors import InputError
from paretosweep.training.device import call

SPLITS = ("train", "val", "test", "calibration")


@dataclass(kw_only=True, eq=False)
class Problem:
    """A model, its data and its objectives. Inputs, outputs and targets are tensors, or nests of them.

    Attributes:
        model: Builds a new, unmodified model, which is called as `model(input)`.
        losses: `(output, target) -> {name: scalar tensor}`.
        step: `(model, batch) -> {name: mean loss}`, in place of `losses`. It calls the model itself. A value may
            also be `(mean, count)`, which says how much the batch counts in a split's value.
        train, val, test: `(inputs, targets)` tensors, a Dataset or a DataLoader. Without any, the
            calls are `model()` and `losses(output, None)`. With `step`, each may be a dict of named sources.
        calibration: Further rows that neither training nor placement sees. `pick` tests bounds on them.
        metrics: `(output, target) -> {name: float}`, called on a whole split. With `step`, it is
            `(model, batch) -> {name: mean}`, and is pooled over the batches as the losses are.
        summary: `(output, target) -> (output, target)`, which shrinks each batch of an evaluation
            before it is gathered. `metrics` then gets the gathered summaries, and returns the
            objectives as well.
        parameters: `model -> parameters`, or parameter groups, for the optimiser.
        groups: `target -> tensor` with one id for each row. Rows that share an id, such as those of a
            query, are resampled together for standard errors and intervals.
        front: `{name: "min" or "max"}`: the losses or metrics that span the front, unless the job names others.
        pretrained: Whether the model is worth keeping as it is built. Results are then compared with it.
        data_version: Any text that changes when the raw data does, such as a digest. A sweep does not
            resume under another one. Give it where preparing the data, as by scaling, would hide a change.
        fitted: Texts that the factory has computed at a cost, by name. The sweep stores them, and hands them to a
            factory that has a parameter `fitted`: in every worker, on resuming, and in `fill`.
        notes: Lines that `paretosweep check` shows. Those that begin with "Warning" are also shown with the results.
        predictor: `{"factory": "module:function", "args": {...}}` in JSON's types. It is stored with
            the weights, and rebuilds the model and its preparation of raw rows without the data.
    """

    model: Callable[[], nn.Module]
    losses: Callable[[Any, Any], Mapping[str, Tensor]] | None = None
    step: Callable[[Any, Any], Mapping[str, Any]] | None = None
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
    pretrained: bool = False
    notes: list[str] = field(default_factory=list)
    predictor: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        if isinstance(self.model, nn.Module) or not callable(self.model):
            raise InputError("Problem: `model` must build a new model for each trial, as in model=lambda: Net().")
        if self.step is None:
            self._require_losses()
        else:
            self._require_step()
        has_held_out_rows = self.test is not None or self.calibration is not None
        if (self.train is None) != (self.val is None) or (self.train is None and has_held_out_rows):
            raise InputError("Problem: give both `train` and `val`, or no data at all.")
        if not isinstance(self.front, Mapping) or not set(self.front.values()) <= {"min", "max"}:
            raise InputError("Problem: `front` must give each name a direction, as in {'accuracy': 'max'}.")
        if self.summary is not None and self.metrics is None:
            raise InputError("Problem: `summary` needs `metrics`, which turns the summaries into objectives.")

    def forward(self, model: Any, inputs: Any) -> Any:
        """The part of a training batch that runs the model. `losses_of` takes the result."""
        return call(model, inputs) if self.step is None else means_of(self.step(model, inputs))

    def losses_of(self, output: Any, target: Any) -> Mapping[str, Tensor]:
        return output if self.losses is None else self.losses(output, target)

    def _require_losses(self) -> None:
        if not callable(self.losses):
            raise InputError(
                "Problem: `losses` must be a function (output, target) -> {name: tensor}. "
                "Or give `step`, a function (model, batch) -> {name: tensor}."
            )
        for name in SPLITS:
            if isinstance(getattr(self, name), Mapping):
                raise InputError(
                    f"Problem: `{name}` is a dict. Named sources need `step` in place of `losses`. "
                    "Otherwise give (inputs, targets), a Dataset or a DataLoader."
                )

    def _require_step(self) -> None:
        if self.losses is not None:
            raise InputError("Problem: give either `losses` or `step`, not both.")
        if not callable(self.step):
            raise InputError("Problem: `step` must be a function (model, batch) -> {name: tensor}.")
        if self.summary is not None:
            raise InputError("Problem: `step` gathers no outputs, so it needs no `summary`. Remove it.")
        if self.groups is not None:
            raise InputError(
                "Problem: with `step`, whole batches are resampled, so `groups` has no use. "
                "Make the rows that belong together one item of a Dataset."
            )


def means_of(returned: Any) -> dict[str, Any]:
    """What a `step` has returned, without the counts."""
    if not isinstance(returned, Mapping):
        raise InputError(f"step: got a {type(returned).__name__}. Return a dict from names to mean losses.")
    means = {}
    for name, value in returned.items():
        if isinstance(value, tuple) and len(value) != 2:
            raise InputError(f"step: {name!r} has {len(value)} parts. Return a mean, or (mean, count).")
        means[name] = value[0] if isinstance(value, tuple) else value
    return means
