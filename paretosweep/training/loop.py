"""The one training loop."""

import inspect
import itertools
import math
import random
import time
from collections.abc import Mapping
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
from paretosweep.training.data import Batch, as_split
from paretosweep.training.evaluation import call, full_precision, gather, score
from paretosweep.training.optimizers import build_optimizers, rate_factor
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
        self.order_seed = settings.seed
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
        """Start along `ray`, or turn to it. Checkpoints that were best for an earlier ray are forgotten."""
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
        self._best, self.done = {}, False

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
            factor = rate_factor(settings, self.step, self.steps)
            for group, rate in zip(groups, self._rates, strict=True):
                group["lr"] = rate * factor
            for _ in range(settings.accumulate):
                self.method.backward(self.losses(next(self._batches)))
            self._update(parameters)
            self.step += 1
            self.done = self.step >= self.steps
            if self.done or self.step % self.eval_every == 0:
                self._validate()
            if time.monotonic() > deadline:
                break

    def _update(self, parameters: list[Tensor]) -> None:
        scaler, clip = self.scaler, self.settings.clip
        stepping = self.optimizers
        if scaler:  # which refuses an optimiser without gradients
            stepping = [o for o in stepping if any(p.grad is not None for g in o.param_groups for p in g["params"])]
        if clip:
            for optimizer in stepping if scaler else ():
                scaler.unscale_(optimizer)  # type: ignore[union-attr]
            _clip(parameters, clip)
        for optimizer in stepping:
            scaler.step(optimizer) if scaler else optimizer.step()
        if scaler and stepping:
            scaler.update()
        for parameter in parameters:
            parameter.grad = None

    def gathered(self, split: str, batches: int | None = None) -> Batch:
        size = self.settings.eval_batch_size or 2 * self.settings.batch_size
        return gather(self.problem, self.model, itertools.islice(self.splits[split].in_order(size), batches))

    def evaluate(self, split: str, with_metrics: bool = True) -> dict[str, float]:
        return score(self.problem, self.gathered(split), with_metrics)

    def _validate(self) -> None:
        ray, gathered = self.method.ray, self.gathered("val")
        values = score(self.problem, gathered, with_metrics=False)
        ray.require(ray.preference.keys() & values.keys() if self.problem.summary else values)
        values = {name: values[name] for name in ray.preference}
        if self.splits["val"].has_data:
            self.method.observe(values)
        self.curve.append({"step": self.step, "val": values, "alpha": self.method.alpha})
        value = ray.chebyshev(values)
        if value < math.inf and value <= self._best.get("value", math.inf):
            self._best = {"value": value, "step": self.step, "weights": weights.snapshot(self.model)}
        elif self.settings.patience and self._best:
            self.done |= self.step - self._best["step"] >= self.settings.patience * self.eval_every

    def finish(self) -> Result:
        last = self.curve[-1]["val"]
        if broken := [name for name in self.method.names if not math.isfinite(last[name])]:
            raise TrainingError(
                f"The loss {', '.join(map(repr, broken))} is not finite on the validation split after step "
                f"{self.step}. Lower the learning rate, clip the gradient, or guard its logarithms and divisions."
            )
        weights.restore(self.model, self._best["weights"])
        self._batches = None
        values = {name: self.evaluate(name) if name in self.splits else {} for name in SPLITS}
        return Result(self.model.eval(), **values, steps=self.step, best_step=self._best["step"], curve=self.curve)

    def state_dict(self) -> dict[str, Any]:
        """All that is needed to go on as if there had been no pause."""
        _, keys, *position = np.random.get_state()
        return {
            "progress": [self.step, self.done, self.order_seed, self.curve, self._best],
            "aim": self._aim,
            "model": weights.snapshot(self.model),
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
        for optimizer, saved in zip(self.optimizers, state["optimizers"], strict=True):
            optimizer.load_state_dict(saved)
        if self.scaler and state["scaler"]:
            self.scaler.load_state_dict(state["scaler"])
        random.setstate(state["random"][0])
        np.random.set_state(state["random"][1])
        torch.set_rng_state(state["random"][2])
        if self.device.type == "cuda" and state["cuda"] is not None:
            torch.cuda.set_rng_state(state["cuda"], self.device)


def _clip(parameters: list[Tensor], limit: float) -> None:
    """Clip the gradient's norm; torch's own function refuses sparse gradients."""
    for parameter in parameters:
        if parameter.grad is not None and parameter.grad.is_sparse:
            parameter.grad = parameter.grad.coalesce()
    gradients = [p.grad.values() if p.grad.is_sparse else p.grad for p in parameters if p.grad is not None]
    if gradients:
        torch._foreach_mul_(gradients, (limit / (nn.utils.get_total_norm(gradients) + 1e-6)).clamp(max=1))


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
