"""The gradient engine for a framework that calls backward itself."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from paretosweep.methods.engine import GradientEngine
from paretosweep.methods.gradients import Gradients, add, add_gradients, reached_parameters, take_gradients
from paretosweep.methods.jacobian import Jacobian
from paretosweep.methods.loss_window import BatchLosses, require_losses
from paretosweep.methods.rule import Array


class ScalarEngine(GradientEngine):
    """Adds `loss`, whose result gets the gradient that `backward` would have given.

    On an ordinary step that is the weighted sum. When the rule needs a Gram matrix, the work waits for the
    framework's backward pass, which brings its loss scale and runs outside autocast. Every gradient reaches
    its parameter through that pass, so that the hooks of DistributedDataParallel see it.
    """

    _follows_optimizers = False
    _given: dict[Tensor, Tensor]  # by parameter, the gradient that the step's earlier batches have passed on

    def loss(self, losses: Mapping[str, Tensor]) -> Tensor:
        """A scalar to call backward on, once. Under `no_grad` it is the weighted sum, and nothing changes."""
        if not torch.is_grad_enabled():
            require_losses(losses)
            return self._weighted_sum({i: losses[name] for i, name in enumerate(self.rule.names) if name in losses})
        self._follow_optimizers()
        batch = self._window.read(losses)
        if self._micro_batch == 0 and self._gram_is_due(batch):
            self._begin_gram_step()
        if self._micro_batch == 0:
            self._given = {}
        scalar = self._weighted_sum(batch.losses)
        if self._jacobian is None and batch.losses and not self._must_check(batch):
            self._window.rows.append(batch.row)
            self._end_batch()
            return scalar
        trained = [parameter for parameter in self._parameters() if parameter.requires_grad]
        roots = [loss for loss in losses.values() if isinstance(loss, Tensor)]
        reached = reached_parameters(roots, trained) or trained
        parameters = list(dict.fromkeys([*reached, *self._given]))
        return _Deferred.apply(scalar.detach(), partial(self._gradients, batch, parameters), *parameters)

    def _weighted_sum(self, losses: Mapping[int, Tensor]) -> Tensor:
        weights = self.state.weights.tolist()
        terms = [loss * weights[position] for position, loss in losses.items()]
        return sum(terms[1:], terms[0]) if terms else torch.zeros((), device=self._device)

    def _must_check(self, batch: BatchLosses) -> bool:
        return batch.suspect or (self.check_gradients and self.scaler is None)  # a scaler must see its overflows

    def _gradients(self, batch: BatchLosses, parameters: Sequence[Tensor], seed: Tensor) -> Gradients:
        """`seed` is the scalar's own gradient: the framework's loss scale, over its number of batches.

        The weights of a Gram step are known only after its last batch, which corrects what the others gave.
        """
        is_gram_step = self._jacobian is not None
        jacobian = self._jacobian or Jacobian(self.optimizers, len(self.rule.names))
        if self._micro_batch == 0 or not is_gram_step:
            jacobian.scale = float(seed) * self.accumulate
        fraction = float(seed) / jacobian.scale
        if not self._must_check(batch):
            jacobian.add(batch.losses, fraction)
        elif not jacobian.add_if_finite(batch.losses, fraction):
            self._window.mark_skipped(batch)
        self._window.rows.append(batch.row)
        columns = dict(zip(jacobian.parameters, map(list, jacobian.columns), strict=True))  # of this rank alone
        weights = self.state.weights
        self._end_batch_aside()
        if not is_gram_step:
            return [_weighted(columns[parameter], weights) for parameter in parameters]
        return [self._increment(parameter, columns.pop(parameter)) for parameter in parameters]

    def _increment(self, parameter: Tensor, column: Gradients) -> Tensor | None:
        total = _weighted(column, self.state.weights)
        given = self._given.pop(parameter, None)
        if total is not None and self._micro_batch:
            self._given[parameter] = total
        return total if given is None else add(total, -given)

    def _end_batch_aside(self) -> None:
        """End a batch, and leave `.grad` to the framework."""
        parameters = self._parameters()
        own = take_gradients(parameters)
        self._end_batch()
        take_gradients(parameters)
        add_gradients(parameters, own)

    def _follow_optimizers(self) -> None:
        if self.accumulate > 1 and not self._follows_optimizers:
            self._follows_optimizers = True
            for wrapped in self.optimizers:
                getattr(wrapped, "optimizer", wrapped).register_step_post_hook(self._end_short_step)

    def _end_short_step(self, *_: Any) -> None:
        """At the end of an epoch, a framework steps after fewer batches than `accumulate`."""
        while self._micro_batch:
            self._window.rows.append([math.nan] * len(self.rule.names))
            self._end_batch_aside()


class _Deferred(torch.autograd.Function):
    """A value whose gradients for the parameters come from a function, when they are asked for."""

    @staticmethod
    def forward(context: Any, value: Tensor, gradients: Callable[[Tensor], Gradients], *parameters: Tensor) -> Tensor:
        context.gradients = gradients
        return value.clone()

    @staticmethod
    def backward(context: Any, *seeds: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, *context.gradients(*seeds)


def _weighted(column: Gradients, weights: Array) -> Tensor | None:
    total = None
    for gradient, weight in zip(column, weights.tolist(), strict=True):
        if gradient is not None:
            total = add(total, gradient * weight)
    return total
