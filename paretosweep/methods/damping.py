"""XWC-MGDA's subproblem for noisy losses. docs/method.md explains each part."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from paretosweep.methods.loss_tracker import PERIOD, LossTracker
from paretosweep.methods.rule import Array
from paretosweep.methods.subproblem import solve_quadratic

NOISE = 0.5  # τ, in standard deviations of one batch's weighted losses
PROGRESS = 40.0  # more τ, per unit by which every loss is still falling
MEMORY = 10.0  # ᾱ forgets this many times in a run
DRIFT = 1.7  # weighted losses that move apart by more standard errors than this shorten the period
MAX_ANCHOR_MOVE = 0.5  # of the way to α, so that one vertex of the simplex cannot capture ᾱ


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
        period = self.period
        previous_level = self.tracker.level.copy()
        self.tracker.update(history, period)
        noise = float(anchor @ (r * r * self.tracker.variance)) ** 0.5
        if len(history) >= period:
            self._adapt_period(r * (self.tracker.level - previous_level), anchor, noise)

        weighted = self.tracker.weighted(r, geometry.b)
        if guard:
            _hold_back(weighted, self.tracker.overfits, anchor)
        steps = steps or 2 * step  # a run whose length is not given counts as half done
        remaining = max(1 - step / steps, 0)
        stiffness = NOISE * noise + PROGRESS * remaining * self._common_fall(geometry, anchor)
        hessian = geometry.curvature * (period / 2) + np.diag(stiffness / anchor)
        alpha = solve_quadratic(weighted + hessian @ anchor, hessian, geometry.floor)
        self.move_anchor(alpha, MEMORY * len(history) / steps)
        return alpha

    def move_anchor(self, alpha: Array, fraction: float = 1.0) -> None:
        self.anchor += min(fraction, MAX_ANCHOR_MOVE) * (alpha - self.anchor)

    def _adapt_period(self, moved: Array, anchor: Array, noise: float) -> None:
        drift = float(anchor @ (moved - anchor @ moved) ** 2 * self.period) ** 0.5
        if drift > DRIFT * noise:
            self.period = max(self.period // 2, 1)
        else:
            self.period = min(self.period + 1, PERIOD)

    def _common_fall(self, geometry: Geometry, anchor: Array) -> float:
        """How far every weighted loss has fallen of late. While they all fall, there is no trade to make."""
        fall = np.nan_to_num(geometry.r * (self.tracker.earlier - self.tracker.level))
        return max((fall / (geometry.lengths + 1e-30)).min(), 0) * (anchor @ geometry.lengths)


def _hold_back(weighted: Array, overfits: Array, anchor: Array) -> None:
    """Cap the weighted losses that overfit at the mean of the others, since more weight would make them worse."""
    if not overfits.any():
        return
    others = ~overfits
    cap = anchor[others] @ weighted[others] / anchor[others].sum() if others.any() else weighted.min()
    weighted[overfits] = np.minimum(weighted[overfits], cap)
