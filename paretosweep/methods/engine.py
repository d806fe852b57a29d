"""The gradient engine: all that a method does not know about backward passes, precision, accumulation and ranks."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
import torch._functorch.config
import torch.distributed as dist
from torch import Tensor
from torch.optim import Optimizer

from paretosweep.errors import InputError
from paretosweep.methods.exactness import ExactnessProbe
from paretosweep.methods.gradients import add_gradients, all_finite, take_gradients
from paretosweep.methods.jacobian import Jacobian
from paretosweep.methods.loss_window import BatchLosses, LossWindow
from paretosweep.methods.preconditioner import largest_learning_rate
from paretosweep.methods.rule import Array, Gram, Losses, Rule, Scalarization, State
from paretosweep.methods.state import load_plain, to_plain


class GradientEngine:
    """Call `backward(losses)` in place of `loss.backward()`.

    An ordinary step is one backward pass of the losses, times the latest weights. When the rule needs a
    Gram matrix, the step takes one pass for each loss, and the rule weighs those gradients.

    Args:
        rule: The method.
        optimizer: The optimiser that will step, or a list of them.
        scaler: The loop's `GradScaler`. Pass unscaled losses: `backward` scales them.
        accumulate: Calls of `backward` per optimiser step. Their gradients are averaged.
        distributed: Whether the ranks of the default process group train one model together.
            By default, they do if there is such a group.
        check_gradients: Whether to test every batch's gradient, and skip the batch if it is not finite.
            By default, only batches with a non-finite loss are tested.
    """

    def __init__(
        self,
        rule: Rule[Any],
        optimizer: Optimizer | Sequence[Optimizer],
        *,
        scaler: torch.amp.GradScaler | None = None,
        accumulate: int = 1,
        distributed: bool | None = None,
        check_gradients: bool = False,
    ) -> None:
        if accumulate < 1:
            raise InputError(f"accumulate: {accumulate} must be at least 1.")
        if distributed is None:
            distributed = dist.is_available() and dist.is_initialized()
        self.rule = rule
        self.optimizers: list[Any] = [optimizer] if hasattr(optimizer, "param_groups") else list(optimizer)
        self.scaler = scaler if scaler is not None and scaler.is_enabled() else None
        self.accumulate = accumulate
        self.distributed = distributed
        self.check_gradients = check_gradients
        self._device = self.optimizers[0].param_groups[0]["params"][0].device
        self._window = LossWindow(rule.ray, rule.names, accumulate, self._device if distributed else None)
        # Over several batches or ranks, a scalar's weights are not known until all losses are.
        self._one_scalar = isinstance(rule, Scalarization) and accumulate == 1 and not distributed
        self._micro_batch = 0
        self._is_rule_due = False
        self._jacobian: Jacobian | None = None
        self._probe: ExactnessProbe | None = None
        self._seeds: dict[int, Tensor] = {}
        self._set_state(rule.initial_state())
        # A compiled backward pass that reuses its saved buffers could run only once per forward pass.
        torch._functorch.config.donated_buffer = False

    @property
    def step(self) -> int:
        return self.state.step

    @property
    def weights(self) -> Array:
        """The latest weight of each gradient, for the objectives with a positive preference."""
        return self.state.weights

    @property
    def alpha(self) -> dict[str, float]:
        """The latest α, by objective."""
        active = dict(zip(self.rule.names, self.state.alpha.tolist(), strict=True))
        return dict.fromkeys(self.rule.ray.preference, 0.0) | active

    def backward(self, losses: Mapping[str, Tensor]) -> None:
        """Add this batch's gradient to `.grad`. A loss that is left out, or is not finite, is skipped."""
        batch = self._window.read(losses)
        if self._micro_batch == 0 and self._gram_is_due(batch):
            self._begin_gram_step()
        self._window.rows.append(batch.row)
        if batch.losses:
            self._differentiate(batch)
        self._end_batch()
        if not self._micro_batch and self.distributed and self.scaler is None and self._device.type == "cpu":
            self._drop_non_finite_step()

    def _end_batch(self) -> None:
        self._micro_batch = (self._micro_batch + 1) % self.accumulate
        if self._micro_batch:
            return
        self.state.step += 1
        if self._jacobian is not None:
            self._finish_gram_step(self._jacobian)
        elif len(self._window.rows) >= self._needs.period * self.accumulate:
            self._update_weights()

    def observe(self, losses: Mapping[str, float]) -> None:
        """Steer by these values on the whole validation split. Every rank passes the same ones."""
        names = self.rule.names
        if not losses.keys() & set(names):
            raise InputError(f"observe: {list(losses)} has none of the objectives {names}. Use their names.")
        if self._needs.validation:
            self._update_weights()
            validation = np.array([float(losses.get(name, np.nan)) for name in names])
            self._set_state(self.rule.observe(self.state, validation))

    def continue_from(self, earlier: "GradientEngine") -> None:
        """Take over the state that the same method reached on another ray over the same objectives."""
        self.load_state_dict(earlier.state_dict())
        self._set_state(self.rule.retarget(self.state, earlier.rule))

    def state_dict(self) -> dict[str, Any]:
        """The state between two optimiser steps, as plain numbers."""
        window = {"_bad": self._window.bad_steps.tolist(), "_window": self._window.values().tolist()}
        return to_plain(self.state) | window

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        load_plain(self.state, state)
        self._window.bad_steps = np.array(state["_bad"])
        self._window.rows = copy.deepcopy(state["_window"])
        self._set_state(self.state)

    # For a step that is replayed as a graph, which has one batch and one rank.

    @property
    def next_step_is_ordinary(self) -> bool:
        return self._one_scalar or (self.state.step < self._needs.next_gram and not self._needs.overdue)

    @property
    def steps_until_rule(self) -> int:
        """How many steps can be taken before the rule needs their losses."""
        return max(self._needs.period - len(self._window.rows) // self.accumulate, 1)

    def backward_on_device(self, losses: Mapping[str, Tensor], weights: Tensor) -> Tensor:
        """An ordinary step's backward pass, which reads nothing from the device. Returns what `count_step` takes."""
        ordered = [losses[name].reshape(()) for name in self.rule.names]
        row = torch.stack(ordered)
        if isinstance(self.rule, Scalarization):
            scalar = self.rule.scalar(dict(enumerate(ordered)))
        else:
            scalar = (row * weights.to(row.dtype)).sum()
        (self.scaler.scale(scalar) if self.scaler else scalar).backward()
        return row.detach().nan_to_num(torch.inf, torch.inf, torch.inf)

    def count_step(self, row: Tensor) -> None:
        """Call `settle` before anything else, but as late as you can: it may wait for the device."""
        self._window.rows.append(list(row.unbind()))
        self.state.step += 1
        self._is_rule_due = len(self._window.rows) >= self._needs.period

    def settle(self) -> None:
        if self._is_rule_due:
            self._is_rule_due = False
            self._update_weights()

    def _differentiate(self, batch: BatchLosses) -> None:
        # Zero times NaN is NaN, so a NaN label also reaches the gradients of losses that are finite.
        check = batch.suspect or (self.check_gradients and self.scaler is None)  # a scaler must see its overflows
        check = check and not self.distributed
        added = True
        if self._jacobian is not None and check:
            added = self._jacobian.add_if_finite(batch.losses, 1 / self.accumulate)
        elif self._jacobian is not None:
            self._jacobian.add(batch.losses, 1 / self.accumulate)
        elif check:
            added = self._single_pass_if_finite(batch.losses)
        else:
            self._single_pass(batch.losses)
        if not added:
            self._window.mark_skipped(batch)
            self._give_scaler_a_gradient()

    def _single_pass(self, losses: dict[int, Tensor]) -> None:
        if self._one_scalar and isinstance(self.rule, Scalarization):
            scalar = self.rule.scalar(losses)
            if self.scaler:
                scalar = self.scaler.scale(scalar)
            scalar.backward()
            return
        # The weights enter as the gradients of the roots, so they add nothing to the graph.
        for position, loss in losses.items():
            if position not in self._seeds:
                self._seeds[position] = torch.full_like(loss, self.state.weights[position] / self.accumulate)
        seeds = [self._seeds[position] for position in losses]
        if self.scaler:
            seeds = self.scaler.scale(seeds)
        torch.autograd.backward(list(losses.values()), seeds)

    def _single_pass_if_finite(self, losses: dict[int, Tensor]) -> bool:
        parameters = self._parameters()
        earlier = take_gradients(parameters)
        self._single_pass(losses)
        finite = all_finite(parameter.grad for parameter in parameters)
        if not finite:
            take_gradients(parameters)
        add_gradients(parameters, earlier)
        return finite

    def _give_scaler_a_gradient(self) -> None:
        """`GradScaler.step` raises for an optimiser without any gradient."""
        if self.scaler is None:
            return
        for optimizer in self.optimizers:
            parameters = [p for group in optimizer.param_groups for p in group["params"] if p.requires_grad]
            if parameters and all(parameter.grad is None for parameter in parameters):
                zeros = torch.zeros_like(parameters[0])
                parameters[0].grad = zeros.to_sparse(1) if isinstance(optimizer, torch.optim.SparseAdam) else zeros

    def _drop_non_finite_step(self) -> None:
        """After the all-reduce every rank has the same gradient, so all decide alike."""
        parameters = self._parameters()
        if not all_finite(parameter.grad for parameter in parameters):
            take_gradients(parameters)

    def _gram_is_due(self, batch: BatchLosses) -> bool:
        if self.state.step >= self._needs.next_gram:
            return not self._one_scalar
        # Ranks see different batches, and must all take the same kind of step.
        return not self.distributed and not self._needs.overdue.isdisjoint(batch.losses)

    def _begin_gram_step(self) -> None:
        if self._probe is not None:
            self._probe.measure_move()
        self._update_weights()
        scale = 1.0
        if self.scaler:
            scale = float(self.scaler.scale(torch.ones((), device=self._device)))  # this also starts the scaler
        self._jacobian = Jacobian(self.optimizers, len(self.rule.names), scale)

    def _finish_gram_step(self, jacobian: Jacobian) -> None:
        probe = self._probe
        self._probe = None
        self._jacobian = None
        if self.distributed:
            jacobian.average_over_ranks()
        losses = Losses(self._window.take(self.state.step))
        latest = losses.history[-1]
        gram = jacobian.gram(self.state.weights if self._needs.preconditioned else None)
        usable = losses.present.size and np.isfinite(gram.preconditioned).all()  # a scaler skips an overflow
        if usable:
            if probe is not None:
                gram.exact = probe.passes(jacobian, latest)
            self._weigh(losses, gram)
        del probe  # before the next one takes up memory
        jacobian.apply(self.state.weights)
        if usable and self._needs.probe and np.isfinite(latest).all():
            self._probe = ExactnessProbe(jacobian, latest, self.state.weights)

    def _update_weights(self) -> None:
        """Show the rule the losses of the ordinary steps since its last call, unless a step is under way."""
        if self._window.rows and not self._micro_batch:
            self._weigh(Losses(self._window.take(self.state.step)), None)

    def _weigh(self, losses: Losses, gram: Gram | None) -> None:
        self.state.learning_rate = largest_learning_rate(self.optimizers)
        weights, state = self.rule.weigh(self.state, losses, gram)
        state.weights = weights
        self._set_state(state)

    def _set_state(self, state: State) -> None:
        self.state = state
        self._needs = self.rule.needs(state)
        self._seeds.clear()

    def _parameters(self) -> list[Tensor]:
        return [p for optimizer in self.optimizers for group in optimizer.param_groups for p in group["params"]]
