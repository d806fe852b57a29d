"""The subproblem for noisy losses. docs/method.md says what each part buys."""

import numpy as np

from paretosweep.methods.state import Stateful
from paretosweep.methods.subproblem import solve_quadratic
from paretosweep.methods.tracking import LossTracker

NOISE = 0.5  # τ, in standard deviations of one batch's gaps
PROGRESS = 40.0  # more τ, per unit by which every loss is still falling
FORESIGHT = 2.0  # how much of each loss's recent fall is expected to continue
MEMORY = 10.0  # ᾱ forgets within this fraction of the steps: one tenth
DRIFT = 1.7  # gaps that move apart by more standard errors than this are looked at more often
LONGEST_PERIOD = 16


class Damper(Stateful):
    """Every `period` steps, with g the tracked gaps r ⊙ (l̄ − b), it solves

        maximise  αᵀg − ½ (α − ᾱ)ᵀ (η K_r² + τ diag(1/ᾱ)) (α − ᾱ)    subject to  Σα = 1, α ≥ w

    and then moves the `anchor` ᾱ a little towards α. So α answers at once to gaps that stand out
    from the noise, and ᾱ removes what is left of them over time.
    """

    saved = ("anchor", "period", "tracker")

    def __init__(self, m: int, guard: bool) -> None:
        self.guard, self.tracker = guard, LossTracker(m)
        self.anchor, self.period = np.full(m, 1 / m), 2

    def alpha(
        self,
        losses: np.ndarray,
        r: np.ndarray,
        b: np.ndarray,
        curvature: np.ndarray,
        lengths: np.ndarray,
        floor: np.ndarray,
        step: int,
        steps: int | None,
    ) -> np.ndarray:
        """The next α. `curvature` is η K_r² for one step, and `lengths` are those of the gaps' gradients."""
        tracker, anchor = self.tracker, np.maximum(self.anchor, 1e-9)
        horizon, before = max(self.period, self.period**2 // 8), tracker.level.copy()
        tracker.update(losses, horizon)
        noise = float(anchor @ (r * r * tracker.variance)) ** 0.5
        if len(losses) >= self.period:
            moved = r * (tracker.level - before)
            drift = float(anchor @ (moved - anchor @ moved) ** 2 / self.period) ** 0.5 * horizon
            self.period = max(self.period // 2, 1) if drift > DRIFT * noise else min(self.period + 1, LONGEST_PERIOD)

        # Early gaps say little about the final ones, and while all losses fall there is no trade to make.
        ahead = (max(1 - step / steps, 0) if steps else min(100 / step, 1)) ** 4
        fall = r * (tracker.earlier - tracker.level) * ahead
        gaps = r * (tracker.level + tracker.offset - b) - FORESIGHT * fall
        if (unseen := np.isnan(gaps)).any():
            gaps[unseen], fall[unseen] = 0 if unseen.all() else gaps[~unseen].mean(), 0
        common_fall = max((fall / (lengths + 1e-30)).min(), 0) * (anchor @ lengths)
        if self.guard and (held := tracker.overfits).any():  # more weight would make these worse
            gaps[held] = np.minimum(
                gaps[held],
                anchor[~held] @ gaps[~held] / anchor[~held].sum() if not held.all() else gaps.min(),
            )

        hessian = curvature * (horizon / 2)
        if (stiffness := anchor @ hessian.diagonal()) > NOISE * noise > 0:
            hessian *= NOISE * noise / stiffness  # a noisy Gram matrix overstates how fast the losses respond
        hessian += np.diag((NOISE * noise + PROGRESS * common_fall) / anchor)
        alpha = solve_quadratic(gaps + hessian @ anchor, hessian, floor)
        self.follow(alpha, MEMORY * len(losses) / (steps or max(2 * step, 200)))
        return alpha

    def follow(self, alpha: np.ndarray, share: float) -> None:
        self.anchor += min(share, 0.5) * (alpha - self.anchor)
