"""One optimiser step: forward passes, the method's backward passes, and the update."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from paretosweep.errors import InputError, suggest
from paretosweep.methods import method_options, rule_class
from paretosweep.methods.engine import GradientEngine
from paretosweep.methods.ray import Ray
from paretosweep.training.channels_last import channels_last, stacks_that_gain
from paretosweep.training.device import DeviceContext
from paretosweep.training.model_state import buffers_kept_finite
from paretosweep.training.optimizers import add_momentum_buffers, build_optimizers, take_step
from paretosweep.training.problem import Problem
from paretosweep.training.ranks import ALONE, Ranks
from paretosweep.training.settings import Settings
from paretosweep.training.splits import Batch, Split, holds_non_finite


class Stepper:
    """Holds the optimisers, the scaler and the gradient engine."""

    engine: GradientEngine
    eager_because: str | None = None  # why steps that should be replayed as a graph are not

    def __init__(
        self,
        problem: Problem,
        settings: Settings,
        model: nn.Module,
        train: Split,
        context: DeviceContext,
        ranks: Ranks = ALONE,
    ) -> None:
        self.problem = problem
        self.settings = settings
        self.model = model
        self.train = train
        self.context = context
        self.ranks = ranks
        self.optimizers = build_optimizers(problem, model, settings)
        self.scaler = context.make_scaler(model)
        self._forward = torch.compile(model) if settings.compile else model
        is_plain = context.device.type == "cpu" and settings.precision == "fp32" and not settings.compile
        self._stacks = stacks_that_gain(model) if is_plain else []
        self._parameters = [parameter for group in self._groups() for parameter in group["params"]]
        self._learning_rates = [group["lr"] for group in self._groups()]
        self._aim: dict[str, Any] = {}

    def aim(self, ray: Ray, method: str, options: Mapping[str, Any], steps: int) -> None:
        """Use `method` along `ray`. If that method has taken steps, it keeps what it has learnt."""
        options = dict(options)
        known = method_options(method)
        for key in options.keys() - known:
            advice = suggest(key, known) if known else "It has no options."
            raise InputError(f"options.{key}: {method} has no such option. {advice}")
        uses_minibatches = self.train.rows is None or self.train.rows > self.settings.batch_size
        if "damping" in known and uses_minibatches:
            options.setdefault("damping", True)  # there is no need to probe for their noise
        try:
            rule = rule_class(method)(ray, steps, **options)
        except (TypeError, KeyError):
            raise InputError(f"options: {method} cannot use {options}. See docs/method.md for their types.") from None
        accumulate = self.settings.accumulate
        shared = self.ranks.count > 1
        engine = GradientEngine(rule, self.optimizers, scaler=self.scaler, accumulate=accumulate, distributed=shared)
        if self._aim.get("method") == method and self.engine.step:
            engine.continue_from(self.engine)
        self.engine = engine
        self._aim = {"ray": vars(ray), "method": method, "options": options}

    def losses(self, batch: Batch) -> Mapping[str, Tensor]:
        """The losses of a training batch."""
        inputs, target = batch
        spoils_buffers = not self.train.known_finite and holds_non_finite(inputs)
        kept_finite = buffers_kept_finite(self.model) if spoils_buffers else contextlib.nullcontext()
        with kept_finite, channels_last(self._stacks):
            output = self.context.forward(lambda: self.problem.forward(self._forward, inputs), None)
        return self.problem.losses_of(output, target)

    def step(self, batches: Iterator[Batch], lr_factor: float) -> None:
        self._set_learning_rates(lr_factor)
        for _ in range(self.settings.accumulate):
            batch = next(batches)
            # A loss that masks a NaN label, as nanmean does, is finite although its gradient is not.
            self.engine.check_gradients = not self.train.known_finite and holds_non_finite(batch[1])
            self.engine.backward(self.losses(batch))
        self.ranks.average_gradients(self._parameters)
        take_step(self.optimizers, self._parameters, self.scaler, self.settings.clip)

    def pause(self) -> None:
        """Call this before the model or the engine is used for anything but a step."""

    def state_dict(self) -> dict[str, Any]:
        self.pause()
        return {
            "aim": self._aim,
            "method": self.engine.state_dict(),
            "optimizers": [optimizer.state_dict() for optimizer in self.optimizers],
            "scaler": self.scaler.state_dict() if self.scaler else {},
        }

    def load_state_dict(self, state: Mapping[str, Any], steps: int) -> None:
        aim = state["aim"]
        self.aim(Ray(**aim["ray"]), aim["method"], aim["options"], steps)
        self.engine.load_state_dict(state["method"])
        for optimizer, saved in zip(self.optimizers, state["optimizers"], strict=True):
            optimizer.load_state_dict(saved)
        add_momentum_buffers(self.optimizers)
        if self.scaler and state["scaler"]:
            self.scaler.load_state_dict(state["scaler"])

    def _set_learning_rates(self, factor: float) -> None:
        for group, learning_rate in zip(self._groups(), self._learning_rates, strict=True):
            group["lr"] = learning_rate * factor

    def _groups(self) -> list[dict[str, Any]]:
        return [group for optimizer in self.optimizers for group in optimizer.param_groups]
