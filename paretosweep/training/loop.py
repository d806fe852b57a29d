"""The training loop."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from paretosweep.errors import InputError, TrainingError
from paretosweep.methods.ray import Ray
from paretosweep.training import schedule
from paretosweep.training.averaging import Average
from paretosweep.training.best import BestCheckpoint
from paretosweep.training.captured import CapturingStepper
from paretosweep.training.criterion import Criterion
from paretosweep.training.data import Batch
from paretosweep.training.device import DeviceContext
from paretosweep.training.eval_mode import Modes, initialise_lazy_modules
from paretosweep.training.graphs import GRAPHS
from paretosweep.training.interpolation import load_mean
from paretosweep.training.line_search import search_line
from paretosweep.training.model_state import ModelState
from paretosweep.training.problem import SPLITS, Problem
from paretosweep.training.ranks import ALONE, Ranks
from paretosweep.training.rewinding import Rewinder
from paretosweep.training.seeding import build_model, random_state, seed_everything, set_random_state
from paretosweep.training.settings import Settings
from paretosweep.training.sources import splits_of
from paretosweep.training.splits import Split
from paretosweep.training.step_evaluation import evaluator_for
from paretosweep.training.stepper import Stepper
from paretosweep.training.weights import Weights

RANK_SEED_STRIDE = 15_485_863  # ranks draw different dropout masks


@dataclass
class Result:
    """The best checkpoint of one ray, with its losses and metrics on each split."""

    model: nn.Module
    train: dict[str, float]
    val: dict[str, float]
    test: dict[str, float]
    calibration: dict[str, float]
    steps: int
    best_step: int
    curve: list[dict[str, Any]]  # for each evaluation: step, val and alpha


class Trainer:
    """Trains one model. `aim` sets the ray, `run` takes steps and can pause, and `finish` scores the best checkpoint.

    Args:
        fraction: The fraction of the settings' steps or epochs to train for.
        lr_factor: What every learning rate is multiplied by.
        decay: How hard a warm start's weights decay. See `Rewinder`.
        order_seed: Seeds the order of the batches and dropout. By default it is `settings.seed`, which
            always seeds the initial weights.
        splits: Those of an earlier trainer of this problem, so that the device holds one copy of the data.
        ranks: The processes that train this model together. All must make the same calls.
        capture: Whether to replay steps as a CUDA graph, where that is possible.
    """

    def __init__(
        self,
        problem: Problem,
        settings: Settings,
        device: str | torch.device | None = None,
        *,
        fraction: float = 1.0,
        lr_factor: float = 1.0,
        decay: float = 0.0,
        order_seed: int | None = None,
        splits: dict[str, Split] | None = None,
        ranks: Ranks = ALONE,
        capture: bool = False,
    ) -> None:
        if not isinstance(problem, Problem):
            raise InputError(f"Expected a ps.Problem, not a {type(problem).__name__}. If that is its factory, call it.")
        context = DeviceContext(device, settings.precision)
        self.problem = problem
        self.settings = settings
        self.device = context.device
        self.ranks = ranks
        self.lr_factor = lr_factor
        self.order_seed = settings.seed if order_seed is None else order_seed
        self.splits = splits or splits_of(problem, self.device, settings.workers)

        self.model = build_model(problem, settings.seed).to(self.device)
        initialise_lazy_modules(problem, self.model, self.splits["train"].in_order, settings.batch_size)
        self.state = ModelState(self.model, lambda: build_model(problem, settings.seed))
        stepper_class = CapturingStepper if capture and self.device.type in GRAPHS else Stepper
        self.stepper = stepper_class(problem, settings, self.model, self.splits["train"], context, ranks)
        self.optimizers = self.stepper.optimizers
        self.evaluator = evaluator_for(problem, self.splits, settings)
        self.steps = schedule.planned_steps(settings, self.splits["train"], fraction)
        self.eval_every = schedule.evaluation_interval(settings, self.splits["val"], self.steps)
        self.average = Average(self.model, self.steps) if settings.average else None
        self.rewinder = Rewinder(self.model, self.steps, decay) if decay else None

        self.step = 0
        self.done = False
        self.curve: list[dict[str, Any]] = []
        self.best = BestCheckpoint()
        self.start: Weights = {}  # a warm start's weights, if the trial is to end with a line search from them
        self._criterion: Criterion | None = None
        self._batches: Iterator[Batch] | None = None
        self._modes_before_finish: Modes | None = None
        seed_everything((self.order_seed + RANK_SEED_STRIDE * ranks.rank) % 2**32)

    @property
    def ray(self) -> Ray:
        return self.stepper.engine.rule.ray

    @property
    def criterion(self) -> Criterion:
        return self._criterion or Criterion(self.ray)

    def aim(
        self,
        ray: Ray,
        method: str = "xwc-mgda",
        options: Mapping[str, Any] | None = None,
        criterion: Criterion | None = None,
    ) -> None:
        """Start along `ray`, or turn to it. The best checkpoint so far still counts, and patience starts again."""
        self._mark_start()
        self.stepper.aim(ray, method, options or {}, self.steps)
        self._criterion = criterion
        self.best.reset_patience(self.step)
        self.done = False

    def run(self, until: int | None = None, seconds: float = math.inf) -> None:
        """Take steps up to step `until`, for about `seconds` at most."""
        deadline = time.monotonic() + seconds
        self._undo_finish()
        if self._batches is None:
            self._batches = self._training_batches(self.step * self.settings.accumulate)
        lr_factor = self.rewinder.tempered(self.lr_factor) if self.rewinder else self.lr_factor
        while not self.done and self.step != until:
            if self.rewinder:
                self.rewinder.update(self.step)
            scheduled = schedule.learning_rate_factor(self.settings, self.step, self.steps)
            self.stepper.step(self._batches, lr_factor * scheduled)
            self.step += 1
            self.done = self.step >= self.steps
            if self.average:
                self.average.update(self.step)
            if self.done or self.step % self.eval_every == 0:
                with self.averaged():
                    self._validate()
            if self.ranks.first(time.monotonic() > deadline):
                break

    def take_turn(self, until: int | None = None) -> None:
        """Take the steps up to the next update of α. If they are replayed, nothing waits for them."""
        self.stepper.engine.settle()
        last = self.step + self.stepper.engine.steps_until_rule
        self.run(last if until is None else min(last, until))

    def _validate(self) -> None:
        values = self.validation_values()
        if self.splits["val"].has_data:
            self.stepper.engine.observe(values)
        losses = {name: values[name] for name in self.ray.preference}
        self.curve.append({"step": self.step, "val": losses, "alpha": self.stepper.engine.alpha})
        if self.average:
            values = self.best.interpolate_with(self.state, values, self.criterion, self.validation_values)
        self.consider(values)
        patience = self.settings.patience
        if patience and self.best.val and self.step - self.best.patience_start >= patience * self.eval_every:
            self.done = True

    def finish(self, also: Callable[[str, Any], None] | None = None) -> Result:
        """Score the best checkpoint. `also` gets each split's name, and its outputs and targets."""
        self._require_finite_end()
        self._undo_finish()
        self._batches = None
        if self.start and self.best.step:
            search_line(self.state, self.start, self.best, self.criterion, self.validation_values)
            self.start = {}
        self.state.load(self.best.weights)
        values: dict[str, dict[str, float]] = {name: {} for name in SPLITS}
        for name in self.splits:
            values[name], gathered = self.evaluator.evaluate(self.state, name)
            if also is not None:
                also(name, gathered)
            del gathered  # before the next split's outputs are made
        self._modes_before_finish = Modes(self.model)
        self.model.eval()
        return Result(self.model, **values, steps=self.step, best_step=self.best.step, curve=self.curve)

    def evaluate(self, split: str, with_metrics: bool = True) -> dict[str, float]:
        """The values of the model as it stands."""
        self.stepper.pause()
        values, _ = self.evaluator.evaluate(self.state, split, with_metrics)
        return values

    def gathered(self, split: str) -> Any:
        """The `(output, target)` of the model as it stands, or the batches' means under a `step`."""
        return self.evaluator.gather(self.state, split)

    def averaged(self) -> contextlib.AbstractContextManager[None]:
        """Within this block the model holds the weights that count. With `average`, that is their mean."""
        return self.average.applied(self.state) if self.average else contextlib.nullcontext()

    def consider(self, values: Mapping[str, float]) -> None:
        """Keep the model, which has these values on validation, if it is the best so far."""
        self.best.consider(self.state, values, self.criterion, self.step)

    def stored_weights(self) -> tuple[Weights, Weights]:
        """What training changed, and the frozen rest: of the best checkpoint after `finish`, else as the model stands.

        They are those of training mode. Restoring both into a new model and calling `eval()` gives the scored model.
        """
        changed = self.best.weights if self._modes_before_finish else self.state.capture()
        return dict(changed), self.state.left_out_of(changed)

    def load_interpolation(self, states: Sequence[Mapping[str, Any]], coefficients: Sequence[float]) -> None:
        """Load a weighted mean of stored states. What cannot be averaged is recomputed from training rows."""
        self._undo_finish()
        batches = self._training_batches(0)
        load_mean(self.state, states, coefficients, lambda: self.stepper.losses(next(batches)))

    def state_dict(self) -> dict[str, Any]:
        """All that is needed to resume as if there had been no pause."""
        state = self.stepper.state_dict() | {"random": random_state()}
        of_each_rank = self.ranks.gather({key: state[key] for key in ("random", "method")})
        return state | {
            "step": self.step,
            "done": self.done,
            "order_seed": self.order_seed,
            "curve": self.curve,
            "best": dict(vars(self.best)),
            "model": self.state.capture(),
            "average": self.average.mean if self.average else {},
            "start": self.start,
            "growth": self.rewinder.growth if self.rewinder else 0.0,
            "other_ranks": of_each_rank[1:],
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        others = state.get("other_ranks", [])
        if 0 < self.ranks.rank <= len(others):  # it may have begun on fewer ranks
            state = {**state, **others[self.ranks.rank - 1]}
        self._mark_start()
        self.stepper.load_state_dict(state, self.steps)
        self.step = state["step"]
        self.done = state["done"]
        self.order_seed = state["order_seed"]
        self.curve = list(state["curve"])
        self.best = BestCheckpoint(**state["best"])
        self.start = state.get("start", {})
        self.state.load(state["model"])
        if self.average:
            self.average.load(state["average"])
        if self.rewinder:
            self.rewinder.growth = state["growth"]
        self._batches = None
        set_random_state(state["random"])

    def _training_batches(self, done: int) -> Iterator[Batch]:
        return self.ranks.batches(self.splits["train"], self.settings.batch_size, self.order_seed, done)

    def validation_values(self) -> dict[str, float]:
        """The objectives on validation, and any metrics that the criterion needs."""
        names = self.criterion.names
        objectives = self.ray.preference
        with_metrics = len(names) > len(objectives)
        values = self.evaluate("val", with_metrics)
        self.ray.require(objectives.keys() & values.keys() if with_metrics or self.problem.summary else values)
        return self.ranks.first({name: values[name] for name in names})  # their BatchNorm statistics differ

    def _mark_start(self) -> None:
        """Frozen weights that were loaded before training began, such as a baseline's, count as unchanged."""
        if not self.step and not self.best.val:
            self.state.rebase_frozen()

    def _undo_finish(self) -> None:
        if self._modes_before_finish is not None:
            self._modes_before_finish.restore()
            self._modes_before_finish = None
            self.state.load(self.best.weights)

    def _require_finite_end(self) -> None:
        last = self.curve[-1]["val"] if self.curve else {}
        broken = [name for name, value in last.items() if self.ray.preference[name] and not math.isfinite(value)]
        if broken:
            raise TrainingError(
                f"The loss {', '.join(map(repr, broken))} is not finite on the validation split after step "
                f"{self.step}. Lower the learning rate, clip the gradient, or guard its logarithms and divisions."
            )
        if not self.best.val:
            raise TrainingError("No checkpoint has been validated. Call `run` or `consider` before `finish`.")
