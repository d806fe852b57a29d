"""What a method is: a weighting rule, `(state, losses, gram) -> (weights, state)`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Self, cast

import numpy as np

from paretosweep.errors import InputError
from paretosweep.methods.ray import Ray
from paretosweep.methods.state import stored_as

if TYPE_CHECKING:
    from torch import Tensor

Array = np.ndarray


@dataclass
class Losses:
    """The losses since the rule was last called: a row for each step, with NaN where a loss was absent."""

    history: Array

    @cached_property
    def present(self) -> Array:
        """The positions of the objectives that the latest step had."""
        return np.flatnonzero(np.isfinite(self.history[-1]))

    @property
    def values(self) -> Array:
        """Their losses in that step."""
        return self.history[-1, self.present]

    def expand(self, values: Array) -> Array:
        """One entry for every objective, from one for each that is present. The others get zero."""
        expanded = np.zeros(self.history.shape[1])
        expanded[self.present] = values
        return expanded


@dataclass
class Gram:
    """The inner products of the losses' gradients G.

    Attributes:
        matrix: GᵀG.
        preconditioned: GᵀPG, where the optimiser steps by −lr·P·gradient. See `Needs.preconditioned`.
        exact: Whether the previous step changed the losses as its gradients predicted. See `Needs.probe`.
    """

    matrix: Array
    preconditioned: Array
    exact: bool | None = None

    def among(self, positions: Array) -> Array:
        return self.matrix[np.ix_(positions, positions)]


@dataclass(kw_only=True)
class State:
    """What changes during training. A rule that remembers more adds fields of numbers and arrays.

    The engine keeps `weights`, `step` and `learning_rate` up to date. `alpha` is only reported.
    """

    weights: Array
    alpha: Array = field(metadata=stored_as("_alpha"))
    step: int = 0
    learning_rate: float = field(default=0.0, metadata=stored_as(None))


@dataclass(frozen=True)
class Needs:
    """What a rule asks of the engine. The default is a Gram matrix on every step.

    Attributes:
        next_gram: From this step on, the engine takes one backward pass for each loss and passes a
            Gram matrix. Earlier steps take a single backward pass with the latest weights.
        overdue: The positions of losses for which it does so earlier, as soon as a batch has one of them.
        period: How many of the single-pass steps lie between two calls of the rule.
        preconditioned: Whether to compute `Gram.preconditioned`, which otherwise equals `Gram.matrix`.
        probe: Whether to compute the next `Gram.exact`, which otherwise is None.
        validation: Whether to pass validation losses to `Rule.observe`.
    """

    next_gram: float = 0
    overdue: frozenset[int] = frozenset()
    period: int = 32
    preconditioned: bool = False
    probe: bool = False
    validation: bool = False


class Rule[S: State](ABC):
    """A method. Only `weigh` is required. The keyword-only arguments of `__init__` are the method's options.

    Attributes:
        names: The objectives with a positive preference, in the order of all arrays.
        r: Their preference, scaled to sum to one.
        b: Their reference point.
        steps: The planned number of optimiser steps, if it is known.
    """

    def __init__(self, ray: Ray, steps: int | None = None) -> None:
        if steps is not None and steps < 1:
            raise InputError(f"steps: {steps} must be at least 1.")
        self.ray = ray
        self.steps = steps
        self.names = [name for name, r in ray.preference.items() if r]
        preference = np.array([ray.preference[name] for name in self.names])
        self.r = preference / preference.sum()
        self.b = np.array([ray.reference.get(name, 0.0) for name in self.names])

    @abstractmethod
    def weigh(self, state: S, losses: Losses, gram: Gram | None) -> tuple[Array, S]:
        """The weight of each objective's gradient, and the new state, which may be `state` updated in place.

        With a Gram matrix the weights apply to the step that it belongs to. Without one, which
        happens only to rules that override `needs`, they apply from the next step on.
        """

    def initial_state(self) -> S:
        count = len(self.names)
        return cast(S, State(weights=self.r.copy(), alpha=np.full(count, 1 / count)))

    def needs(self, state: S) -> Needs:
        return Needs()

    def observe(self, state: S, validation: Array) -> S:
        """Take in the losses on the whole validation split."""
        return state

    def retarget(self, state: S, earlier: Self) -> S:
        """Adapt a state that the same method reached on another ray."""
        state.weights = self.r.copy()
        return state


class Scalarization[S: State](Rule[S]):
    """A rule whose weights are the derivatives of one scalar, so that one backward pass is enough."""

    @abstractmethod
    def scalar(self, losses: "dict[int, Tensor]") -> "Tensor":
        """The scalar, from the losses that are present, by position."""


def normalised(weights: Array) -> Array:
    return weights / max(weights.sum(), 1e-300)
