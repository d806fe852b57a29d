"""The one training loop."""

import contextlib
import inspect
import itertools
import math
import random
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from paretosweep.errors import InputError, TrainingError, suggest
from paretosweep.methods import method_class
from paretosweep.methods.base import Method
from paretosweep.methods.ray import Ray
from paretosweep.training import weights
from paretosweep.training.averaging import Average, crossing
from paretosweep.training.data import Batch, as_split, tree_map
from paretosweep.training.evaluation import call, full_precision, gather, score
from paretosweep.training.optimizers import build_optimizers, rate_factor, take_step
from paretosweep.training.problem import SPLITS, Problem
from paretosweep.training.settings import Settings, parse

DEFAULT_EPOCHS, DEFAULT_STEPS = 20, 300  # the steps are for a problem without data
_HALF = {"bf16": torch.bfloat16, "fp16": torch.float16}


@dataclass
class Result:
    """The best checkpoint of one ray, with its losses and metrics on each split."""

    model: nn.Module
    train: dict[str, float]
    val: dict[str, float]
    test: dict[str, float]
    steps: int
    best_step: int
    curve: list[dict[str, Any]]  # per evaluation: step, val and alpha


def seed_everything(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


def build_model(problem: Problem, seed: int) -> nn.Module:
    seed_everything(seed)
    if not isinstance(model := problem.model(), nn.Module):
        raise InputError(f"Problem: `model` returned a {type(model).__name__}. Return a torch.nn.Module.")
    return model if model.training else model.train()  # from_pretrained gives a model in eval mode


class Trainer:
    """Trains one model. `aim` sets the ray, `run` takes steps and can pause, `finish` scores the best."""

    method: Method

    def __init__(
        self,
        problem: Problem,
        settings: Settings,
        device: str | torch.device | None = None,
        length: float = 1.0,
    ) -> None:
        self.problem, self.settings = problem, settings
        self.device = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        if not isinstance(problem, Problem):
            raise InputError(f"Expected a ps.Problem, not a {type(problem).__name__}. If that is its factory, call it.")
        if self.device.type == "cuda" and not torch.cuda.is_available():
            raise InputError("device: torch sees no GPU here. Leave `device` out, or pass 'cpu'.")
        self.splits = {
            name: as_split(name, getattr(problem, name), self.device, settings.workers)
            for name in SPLITS
            if name != "test" or problem.test is not None
        }
        self.model = build_model(problem, settings.seed).to(self.device)
        self.forward: Any = torch.compile(self.model) if settings.compile else self.model
        if any(map(nn.parameter.is_lazy, self.model.parameters())):
            self.gathered("val", batches=1)
        self.optimizers = build_optimizers(problem, self.model, settings)
        self._rates = [group["lr"] for optimizer in self.optimizers for group in optimizer.param_groups]
        self.scaler = self._scaler()
        planned = self._planned_steps()
        self.steps = max(round(planned * length), min(planned, 30))
        self.eval_every = settings.eval_every or self._eval_every()
        self.average = Average(self.model, self.steps) if settings.average else None
        self.order_seed = settings.seed
        self.rate = 1.0  # the share of the learning rates that is used
        seed_everything(settings.seed)
        self.step, self.done = 0, False
        self.curve: list[dict[str, Any]] = []
        self._best: dict[str, Any] = {}
        self._batches: Any = None

    def _scaler(self) -> torch.amp.GradScaler | None:
        if self.settings.precision == "fp16":
            return torch.amp.GradScaler(self.device.type)
        if self.device.type == "cuda" and all(p.dtype == torch.float32 for p in self.model.parameters()):
            # A scale that stays at 1: it skips non-finite steps without waiting for the device.
            return torch.amp.GradScaler("cuda", init_scale=1.0, backoff_factor=1 - 1e-9, growth_interval=2**30)
        return None

    def _planned_steps(self) -> int:
        settings, train = self.settings, self.splits["train"]
        if settings.steps:
            return settings.steps
        if not train.has_data:
            return math.ceil(settings.epochs or DEFAULT_STEPS)
        if (batches := train.batches_per_epoch(settings.batch_size)) is None:
            raise InputError("train.epochs: the training data has no length. Give train.steps instead.")
        return math.ceil((settings.epochs or DEFAULT_EPOCHS) * batches / settings.accumulate)

    def _eval_every(self) -> int:
        """From 4 to 25 evaluations: as many as cost about 5% of training, at a third of a step a batch."""
        batches = self.splits["val"].batches_per_epoch(self.settings.batch_size) or self.steps
        affordable = self.steps * self.settings.accumulate / (6 * batches)
        return math.ceil(self.steps / min(max(int(affordable), 4), 25))

    def aim(self, ray: Ray, method: str = "xwc-mgda", options: Mapping[str, Any] | None = None) -> None:
        """Start along `ray`, or turn to it. The best checkpoint so far still counts, and patience starts anew."""
        kind, options = method_class(method), dict(options or {})
        known = method_options(method)
        for key in options.keys() - known:
            advice = suggest(key, known) if known else "It has no options."
            raise InputError(f"options.{key}: {method} has no such option. {advice}")
        if "damping" in known and (self.splits["train"].rows or math.inf) > self.settings.batch_size:
            options.setdefault("damping", True)  # minibatches are noisy; no need to find out
        loop = {"scaler": self.scaler, "accumulate": self.settings.accumulate, "distributed": False}
        try:
            built = kind(self.optimizers, ray.preference, ray.reference, self.steps, **loop, **options)  # type: ignore[arg-type]
        except (TypeError, KeyError):
            raise InputError(f"options: {method} cannot use {options}. See docs/method.md for their types.") from None
        if self.step:
            built.take_over(self.method)
        self.method, self._aim = built, {"ray": asdict(ray), "method": method, "options": options}
        self._best, self.done = self._best and self._best | {"since": self.step}, False

    def losses(self, batch: Batch) -> Mapping[str, Tensor]:
        if self.settings.precision == "fp32":
            return self.problem.losses(call(self.forward, batch[0]), batch[1])
        with torch.autocast(self.device.type, _HALF[self.settings.precision]):
            output = call(self.forward, batch[0])
        return self.problem.losses(full_precision(output), batch[1])

    def run(self, until: int | None = None, seconds: float = math.inf) -> None:
        """Take steps up to step `until`, for about `seconds` at most."""
        settings, deadline = self.settings, time.monotonic() + seconds
        if self._batches is None:
            done = self.step * settings.accumulate
            self._batches = self.splits["train"].forever(settings.batch_size, self.order_seed, done)
        groups = [group for optimizer in self.optimizers for group in optimizer.param_groups]
        parameters = [parameter for group in groups for parameter in group["params"]]
        while not self.done and self.step != until:
            factor = self.rate * rate_factor(settings, self.step, self.steps)
            for group, rate in zip(groups, self._rates, strict=True):
                group["lr"] = rate * factor
            for _ in range(settings.accumulate):
                self.method.backward(self.losses(next(self._batches)))
            take_step(self.optimizers, parameters, self.scaler, settings.clip)
            self.step += 1
            self.done = self.step >= self.steps
            if self.average:
                self.average.update(self.step)
            if self.done or self.step % self.eval_every == 0:
                with self.averaged():
                    self._validate()
            if time.monotonic() > deadline:
                break

    def averaged(self) -> contextlib.AbstractContextManager[None]:
        """Within this block the model holds the weights that count: with `average`, their mean."""
        return self.average.applied() if self.average else contextlib.nullcontext()

    def gathered(self, split: str, batches: int | None = None) -> Batch:
        size = self.settings.eval_batch_size or 2 * self.settings.batch_size
        return gather(self.problem, self.model, itertools.islice(self.splits[split].in_order(size), batches))

    def evaluate(self, split: str, with_metrics: bool = True) -> dict[str, float]:
        return score(self.problem, self.gathered(split), with_metrics)

    def _validate(self) -> None:
        ray, values = self.method.ray, self.evaluate("val", with_metrics=False)
        ray.require(ray.preference.keys() & values.keys() if self.problem.summary else values)
        values = {name: values[name] for name in ray.preference}
        if self.splits["val"].has_data:
            self.method.observe(values)
        self.curve.append({"step": self.step, "val": values, "alpha": self.method.alpha})
        if self.average and self._best:
            values = self._nearer(values)
        self.consider(values)
        if self.settings.patience and self._best:
            self.done |= self.step - self._best["since"] >= self.settings.patience * self.eval_every

    def consider(self, values: Mapping[str, float]) -> None:
        """Keep the model, which has these values on validation, if it is the best so far."""
        ray = self.method.ray
        if ray.chebyshev(values) < math.inf and ray.rank(values) <= ray.rank(self._best.get("val", values)):
            self._best = {"val": values, "step": self.step, "since": self.step, "weights": weights.snapshot(self.model)}

    def _nearer(self, values: dict[str, float]) -> dict[str, float]:
        """If the ray passes between the best checkpoint and the model, move the model there, where that is better."""
        ray = self.method.ray
        if not 0 < (share := crossing(ray.gaps(self._best["val"]), ray.gaps(values))) < 1:
            return values
        own = weights.snapshot(self.model)
        weights.restore(self.model, weights.blend([own, self._best["weights"]], [share, 1 - share]))
        if ray.chebyshev(blended := self.evaluate("val", with_metrics=False)) < ray.chebyshev(values):
            return blended
        weights.restore(self.model, own)
        return values

    def finish(self, also: Callable[[str, Batch], None] = lambda split, gathered: None) -> Result:
        """`also` gets each split's outputs and targets, for whatever else is to be measured on them."""
        last = self.curve[-1]["val"]
        if broken := [name for name in self.method.names if not math.isfinite(last[name])]:
            raise TrainingError(
                f"The loss {', '.join(map(repr, broken))} is not finite on the validation split after step "
                f"{self.step}. Lower the learning rate, clip the gradient, or guard its logarithms and divisions."
            )
        weights.restore(self.model, self._best["weights"])
        self._batches = None
        values: dict[str, dict[str, float]] = {name: {} for name in SPLITS}
        for name in self.splits:
            values[name] = score(self.problem, gathered := self.gathered(name))
            also(name, gathered)
            del gathered  # before the next split's outputs are made
        return Result(self.model.eval(), **values, steps=self.step, best_step=self._best["step"], curve=self.curve)

    def state_dict(self) -> dict[str, Any]:
        """All that is needed to go on as if there had been no pause."""
        _, keys, *position = np.random.get_state()
        return {
            "progress": [self.step, self.done, self.order_seed, self.curve, self._best],
            "aim": self._aim,
            "model": weights.snapshot(self.model),
            "average": self.average.mean if self.average else {},
            "optimizers": [optimizer.state_dict() for optimizer in self.optimizers],
            "method": self.method.state_dict(),
            "scaler": self.scaler.state_dict() if self.scaler else {},
            "random": [
                random.getstate(),
                ("MT19937", list(map(int, keys)), *position),
                torch.get_rng_state(),
            ],
            "cuda": torch.cuda.get_rng_state(self.device) if self.device.type == "cuda" else None,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        aim = state["aim"]
        self.aim(Ray(**aim["ray"]), aim["method"], aim["options"])
        self.method.load_state_dict(state["method"])
        self.step, self.done, self.order_seed, self.curve, self._best = state["progress"]
        weights.restore(self.model, state["model"])
        if self.average:
            self.average.mean = {name: mean.to(self.device) for name, mean in state.get("average", {}).items()}
        self._best = tree_map(lambda tensor: tensor.to(self.device), self._best)
        if self._best and "val" not in self._best:  # as 0.1.0 stored it
            step = self._best["since"] = self._best["step"]
            self._best["val"] = next(entry["val"] for entry in self.curve if entry["step"] == step)
        for optimizer, saved in zip(self.optimizers, state["optimizers"], strict=True):
            optimizer.load_state_dict(saved)
        if self.scaler and state["scaler"]:
            self.scaler.load_state_dict(state["scaler"])
        random.setstate(state["random"][0])
        np.random.set_state(state["random"][1])
        torch.set_rng_state(state["random"][2])
        if self.device.type == "cuda" and state["cuda"] is not None:
            torch.cuda.set_rng_state(state["cuda"], self.device)


def method_options(method: str) -> set[str]:
    """The settings that a method has beyond those of every method."""
    own = [p for kind in method_class(method).__mro__[:-1] for p in inspect.signature(kind).parameters.values()]
    return {p.name for p in own if p.kind is p.KEYWORD_ONLY} - inspect.signature(Method).parameters.keys()


def train(
    problem: Problem,
    preference: Mapping[str, float],
    reference: Mapping[str, float] | None = None,
    *,
    method: str = "xwc-mgda",
    options: Mapping[str, Any] | None = None,
    device: str | torch.device | None = None,
    **settings: Any,
) -> Result:
    """Train one model along one ray, without Ray or MLflow. `settings` are the keys of a job's `train`."""
    trainer = Trainer(problem, parse(Settings, settings), device)
    trainer.aim(Ray.of(preference, reference), method, options)
    trainer.run()
    return trainer.finish()
