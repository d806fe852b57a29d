"""What every method shares: checking losses, the two kinds of backward pass, and state."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import torch
import torch._functorch.config
import torch.distributed as dist
from torch import Tensor
from torch.optim import Optimizer

from paretosweep.errors import InputError, TrainingError, suggest
from paretosweep.methods.jacobian import Jacobian
from paretosweep.methods.ray import Ray
from paretosweep.methods.state import Stateful

PATIENCE = 25  # batches in a row on which a loss may be non-finite


def require_loss(name: str, loss: object) -> None:
    if not isinstance(loss, Tensor):
        raise InputError(f"losses: {name!r} is a {type(loss).__name__}. Return a tensor, without .item().")
    if loss.numel() != 1:
        raise InputError(f"losses: {name!r} has shape {tuple(loss.shape)}. Make it a scalar, as with .mean().")
    if not loss.requires_grad:
        raise InputError(
            f"losses: {name!r} has no gradient. Compute it from the model's output without detach(), argmax "
            "or a threshold, or return it from `metrics`. Where a batch lacks its task, leave it out of the dict."
        )


class Method(Stateful):
    """Call `backward(losses)` in place of `loss.backward()`.

    An ordinary step is one backward pass of the losses, times `weights`. A step for which
    `needs_gram()` holds takes one pass per loss and asks `solve` for the weights.

    Args:
        optimizer: The optimiser that will step, or a list of them.
        preference: The weights r, by objective. Zero means "do not care".
        reference: The point b that the ray starts from; zero where not given.
        steps: The planned number of optimiser steps, where known.
        scaler: The loop's `GradScaler`. Pass unscaled losses: `backward` scales them.
        accumulate: Calls of `backward` per optimiser step. Their gradients are averaged.
        distributed: Whether the ranks of the default process group train one model together.
            By default, they do if there is such a group.
    """

    saved: ClassVar[tuple[str, ...]] = ("step", "weights", "_alpha", "_bad", "_window")

    def __init__(
        self,
        optimizer: Optimizer | Sequence[Optimizer],
        preference: Mapping[str, float],
        reference: Mapping[str, float] | None = None,
        steps: int | None = None,
        *,
        scaler: torch.amp.GradScaler | None = None,
        accumulate: int = 1,
        distributed: bool | None = None,
    ) -> None:
        if accumulate < 1 or (steps is not None and steps < 1):
            raise InputError(f"steps ({steps}) and accumulate ({accumulate}) must be at least 1.")
        self.optimizers = [optimizer] if isinstance(optimizer, Optimizer) else list(optimizer)
        self.steps, self.accumulate = steps, accumulate
        self.scaler = scaler if scaler is not None and scaler.is_enabled() else None
        self.distributed = dist.is_available() and dist.is_initialized() if distributed is None else distributed
        self.ray = Ray.of(preference, reference)
        self.names = [name for name, r in self.ray.preference.items() if r]
        self._index = {name: i for i, name in enumerate(self.names)}
        r = np.array([self.ray.preference[name] for name in self.names])
        self.r, self.b = r / r.sum(), np.array([self.ray.reference[name] for name in self.names])
        self.step = 0
        self._alpha = np.full(len(self.names), 1 / len(self.names))
        self.weights = self.r.copy()
        self._bad = np.zeros(len(self.names))
        self._window: list[list[Any]] = []  # each batch's losses since the last look; NaN where absent
        self._micro = 0
        self._jacobian: Jacobian | None = None
        self._seeds: dict[int, Tensor] = {}
        # A compiled backward pass that reuses its saved buffers could run only once per forward pass.
        torch._functorch.config.donated_buffer = False

    def take_over(self, earlier: Self) -> None:
        """Go on from where the same method, on another ray over the same objectives, has got to."""
        self.load_state_dict(earlier.state_dict())
        self.weights = self.r.copy()

    @property
    def alpha(self) -> dict[str, float]:
        """The latest α, by objective."""
        return dict.fromkeys(self.ray.preference, 0.0) | dict(zip(self.names, self._alpha.tolist(), strict=True))

    def backward(self, losses: Mapping[str, Tensor]) -> None:
        """Add this batch's gradient to `.grad`. A loss that is left out is skipped."""
        present = self._note(losses)
        if self._micro == 0 and self.needs_gram():
            self._look()
            self._jacobian = Jacobian(self.optimizers, len(self.names), self._scale())
        self._window.append(self._row)
        if self._jacobian is not None:
            self._jacobian.add(present, 1 / self.accumulate)
        elif present:
            self.descend(present)
        self._micro = (self._micro + 1) % self.accumulate
        if self._micro:
            return
        self.step += 1
        if self._jacobian is not None:
            jacobian, self._jacobian = self._jacobian, None
            if self.distributed:
                jacobian.average_over_ranks()
            self._set(self.solve(self._take()[0], jacobian))
            jacobian.apply(self.weights)
            self.applied(jacobian)
        elif len(self._window) >= self.period() * self.accumulate:
            self._look()

    def observe(self, losses: Mapping[str, float]) -> None:
        """Hear the losses on the whole validation split. Only some methods steer by them."""

    def needs_gram(self) -> bool:
        return True

    def solve(self, losses: np.ndarray, jacobian: Jacobian) -> np.ndarray:
        """The weights of this step's gradients. `losses` is NaN for a loss that is absent."""
        gram, here = jacobian.grams()[0], np.flatnonzero(np.isfinite(losses))
        if not here.size or not np.isfinite(gram).all():  # an overflow: the scaler will skip this step
            return self.weights
        weights = np.zeros(len(losses))
        weights[here] = self.combine(losses[here], gram[np.ix_(here, here)], here)
        self._alpha = weights / max(weights.sum(), 1e-300)
        return weights

    def combine(self, losses: np.ndarray, gram: np.ndarray, here: np.ndarray) -> np.ndarray:
        """The weights of the objectives at the positions `here`, from their losses and Gram matrix."""
        raise NotImplementedError

    def applied(self, jacobian: Jacobian) -> None:
        """Called once the weights from `solve` have reached `.grad`."""

    def period(self) -> int:
        """Ordinary steps between looks at the losses. On a GPU a look waits for the device."""
        return 32

    def review(self, losses: np.ndarray) -> np.ndarray:
        """The weights from here on, given the losses of the latest ordinary steps, a row each."""
        return self.weights

    def descend(self, losses: dict[int, Tensor]) -> None:
        """The ordinary step. The weights enter as the roots' gradients, so they add nothing to the graph."""
        for i, loss in losses.items():
            if i not in self._seeds:
                self._seeds[i] = torch.full_like(loss, self.weights[i] / self.accumulate)
        seeds = [self._seeds[i] for i in losses]
        torch.autograd.backward(list(losses.values()), self.scaler.scale(seeds) if self.scaler else seeds)

    def state_dict(self) -> dict[str, Any]:
        """The state between two optimiser steps, as plain numbers."""
        self._window = self._numbers().tolist()
        return super().state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        self._seeds.clear()

    def _note(self, losses: Mapping[str, Tensor]) -> dict[int, Tensor]:
        """The losses that take part in this batch, by position. Their values go to `_row`."""
        if not isinstance(losses, Mapping):
            raise InputError(f"losses: got a {type(losses).__name__}. Return a dict from names to tensors.")
        present, self._row = {}, [math.nan] * len(self.names)
        for name, loss in losses.items():
            if (i := self._index.get(name)) is None:
                if name in self.ray.preference:
                    continue
                raise InputError(f"losses: {name!r} has no preference. {suggest(name, self.ray.preference)}")
            require_loss(name, loss)
            if loss.dim():
                loss = loss.reshape(())
            if not loss.is_cpu:  # reading it would wait for the device; infinity marks it as non-finite
                self._row[i] = loss.detach().nan_to_num(math.inf, math.inf, math.inf)  # type: ignore[call-overload]
            elif math.isfinite(value := loss.item()):
                self._row[i] = value
            else:
                self._row[i] = math.inf
                if not self.distributed:  # ranks must agree on which parameters get a gradient
                    continue
            present[i] = loss
        return present

    def _scale(self) -> float:
        if self.scaler is None:
            return 1.0
        device = self.optimizers[0].param_groups[0]["params"][0].device
        return float(self.scaler.scale(torch.ones((), device=device)))  # this also starts the scaler

    def _numbers(self) -> np.ndarray:
        cells = [cell for row in self._window for cell in row]
        if waiting := [cell for cell in cells if isinstance(cell, Tensor)]:
            read = iter(torch.stack(waiting).tolist())
            cells = [next(read) if isinstance(cell, Tensor) else cell for cell in cells]
        return np.array(cells).reshape(-1, len(self.names))

    def _take(self) -> np.ndarray:
        """Empty the window: a row of losses per step, averaged over micro-batches and ranks."""
        rows, self._window = self._numbers(), []
        if self.accumulate == 1 and not self.distributed and np.isfinite(rows).all():
            self._bad.fill(0)
            return rows
        rows = rows.reshape(-1, self.accumulate, len(self.names))
        finite = np.isfinite(rows)
        sums = np.stack([np.where(finite, rows, 0), finite, np.isinf(rows)]).sum(axis=2)
        if self.distributed:
            shared = torch.as_tensor(sums, device=self.optimizers[0].param_groups[0]["params"][0].device)
            dist.all_reduce(shared)
            sums = shared.cpu().numpy()
        for _, good, bad in sums.transpose(1, 0, 2):
            self._bad = np.where(good > 0, 0, self._bad + (bad > 0))
        if self._bad.max() >= PATIENCE:
            names = ", ".join(repr(n) for n, bad in zip(self.names, self._bad, strict=True) if bad > 1)
            raise TrainingError(
                f"The loss {names} has not been finite for {self._bad.max():.0f} steps, up to step {self.step}. "
                "Lower the learning rate, clip the gradient, or guard its logarithms and divisions."
            )
        return np.divide(sums[0], sums[1], out=np.full_like(sums[0], np.nan), where=sums[1] > 0)

    def _look(self) -> None:
        if self._window and not self._micro:  # not in the middle of a step
            self._set(self.review(self._take()))

    def _set(self, weights: np.ndarray) -> None:
        if weights is not self.weights:
            self.weights = weights
            self._seeds.clear()
