"""XWC-MGDA's subproblem for noisy losses. docs/method.md explains each part."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from paretosweep.methods.loss_tracker import LossTracker
from paretosweep.methods.rule import Array
from paretosweep.methods.subproblem import solve_quadratic

NOISE = 0.5  # τ, in standard deviations of one batch's weighted losses
PROGRESS = 40.0  # more τ, per unit by which every loss is still falling
FORESIGHT = 2.0  # how much of each loss's recent fall is expected to continue
MEMORY = 10.0  # ᾱ forgets this many times in a run
DRIFT = 1.7  # weighted losses that move apart by more standard errors than this shorten the period
LONGEST_PERIOD = 16


class Geometry(NamedTuple):
    r: Array
    b: Array
    curvature: Array  # η K_r² for one step
    lengths: Array  # of the weighted losses' gradients
    floor: Array


@dataclass(kw_only=True)
class Damper:
    """Every `period` steps, with g the tracked weighted losses r ⊙ (l̄ − b), it solves

        maximise  αᵀg − ½ (α − ᾱ)ᵀ (η K_r² + τ diag(1/ᾱ)) (α − ᾱ)    subject to  Σα = 1, α ≥ w

    and then moves the `anchor` ᾱ a little towards α. So α responds at once to differences that stand
    out from the noise, and ᾱ removes what is left of them over time.
    """

    anchor: Array
    period: int = 2
    tracker: LossTracker

    def next_alpha(self, history: Array, geometry: Geometry, step: int, steps: int | None, guard: bool) -> Array:
        """The next α, given a row of losses for each step since the last call."""
        r = geometry.r
        anchor = np.maximum(self.anchor, 1e-9)
        horizon = max(self.period, self.period**2 // 8)
        previous_level = self.tracker.level.copy()
        self.tracker.update(history, horizon)
        noise = float(anchor @ (r * r * self.tracker.variance)) ** 0.5
        if len(history) >= self.period:
            self._adapt_period(r * (self.tracker.level - previous_level), anchor, horizon, noise)

        weighted, fall = self._forecast(geometry, step, steps)
        if guard:
            _hold_back(weighted, self.tracker.overfits, anchor)
        # While all losses fall there is no trade to make.
        common_fall = max((fall / (geometry.lengths + 1e-30)).min(), 0) * (anchor @ geometry.lengths)

        hessian = geometry.curvature * (horizon / 2)
        stiffness = anchor @ hessian.diagonal()
        if stiffness > NOISE * noise > 0:  # a noisy Gram matrix overstates how fast the losses respond
            hessian *= NOISE * noise / stiffness
        hessian += np.diag((NOISE * noise + PROGRESS * common_fall) / anchor)
        alpha = solve_quadratic(weighted + hessian @ anchor, hessian, geometry.floor)
        self.move_anchor(alpha, MEMORY * len(history) / (steps or max(2 * step, 200)))
        return alpha

    def move_anchor(self, alpha: Array, fraction: float) -> None:
        self.anchor += min(fraction, 0.5) * (alpha - self.anchor)

    def _adapt_period(self, moved: Array, anchor: Array, horizon: int, noise: float) -> None:
        drift = float(anchor @ (moved - anchor @ moved) ** 2 / self.period) ** 0.5 * horizon
        if drift > DRIFT * noise:
            self.period = max(self.period // 2, 1)
        else:
            self.period = min(self.period + 1, LONGEST_PERIOD)

    def _forecast(self, geometry: Geometry, step: int, steps: int | None) -> tuple[Array, Array]:
        """The weighted losses that are expected at the end, and their recent fall, which fades with the steps left."""
        tracker = self.tracker
        remaining = max(1 - step / steps, 0) if steps else min(100 / step, 1)
        fall = geometry.r * (tracker.earlier - tracker.level) * remaining**4
        weighted = geometry.r * (tracker.level + tracker.offset - geometry.b) - FORESIGHT * fall
        unseen = np.isnan(weighted)
        if unseen.any():
            weighted[unseen] = 0 if unseen.all() else weighted[~unseen].mean()
            fall[unseen] = 0
        return weighted, fall


def _hold_back(weighted: Array, overfits: Array, anchor: Array) -> None:
    """Cap the weighted losses that overfit at the mean of the others, since more weight would make them worse."""
    if not overfits.any():
        return
    others = ~overfits
    cap = anchor[others] @ weighted[others] / anchor[others].sum() if others.any() else weighted.min()
    weighted[overfits] = np.minimum(weighted[overfits], cap)
