"""XWC-MGDA (Momma, Dong and Liu, ICML 2022), with damping that follows the noise."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

import numpy as np
from torch.optim import Optimizer

from paretosweep.errors import InputError
from paretosweep.methods.base import Method
from paretosweep.methods.damping import Damper
from paretosweep.methods.exactness import ExactnessProbe
from paretosweep.methods.jacobian import Jacobian, learning_rate
from paretosweep.methods.subproblem import solve_cone, solve_quadratic

NOISY = 3  # this many more failed probes than passed ones, and the losses count as noisy


class XWCMGDA(Method):
    """Descends to the point of the Pareto front that lies on a ray.

    With losses l, gradients G, `preference` r, `reference` b and `floor` w, an exact step solves

        maximise  αᵀ(r ⊙ (l − b)) − u‖K_r α‖    subject to  Σα = 1, α ≥ w

    where ‖K_r α‖ = ‖G (r ⊙ α)‖, and descends along G (r ⊙ α). By default u = η‖K_r α‖, the length
    of the step that the optimiser is about to take. On noisy losses `Damper` holds α near its recent
    values, and most steps take one backward pass.

    Args:
        floor: The bound w on every α. By default it is `min_share` of the α that would give all
            gradients the same length.
        min_share: See `floor`.
        u: A fixed u, as in the published experiments. It turns damping off.
        damping: True always damps. False never does, which is the published method. By default
            the first steps find out whether the losses are noisy.
        steer: Whether the values passed to `observe` correct the batches' losses.
        guard: Whether a loss that overfits is kept from drawing more weight.

    The other arguments are those of `Method`.
    """

    saved = (*Method.saved, "_damper", "_norms", "_gram", "_doubt", "_refresh", "_retest")

    def __init__(
        self,
        optimizer: Optimizer | Sequence[Optimizer],
        preference: Mapping[str, float],
        reference: Mapping[str, float] | None = None,
        steps: int | None = None,
        *,
        floor: float | None = None,
        min_share: float = 0.002,
        u: float | None = None,
        damping: bool | Literal["auto"] = "auto",
        steer: bool = True,
        guard: bool = True,
        **loop: Any,
    ) -> None:
        super().__init__(optimizer, preference, reference, steps, **loop)
        m = len(self.names)
        if floor is not None and not 0 <= floor * m <= 1:
            raise InputError(f"floor: {floor} must lie between 0 and 1/{m}, since the {m} weights sum to 1.")
        if not 0 <= min_share <= 1:
            raise InputError(f"min_share: {min_share} must lie between 0 and 1.")
        if u is not None and not u >= 0:
            raise InputError(f"u: {u} must be 0 or more. Leave it out to have it tuned.")
        if damping not in (True, False, "auto"):
            raise InputError(f"damping: {damping!r} must be true, false or 'auto'.")
        self.floor, self.min_share, self.u, self.steer = floor, min_share, u, steer
        self.damping = False if u is not None else damping
        self._damper = Damper(m, guard)
        self._norms = np.zeros(m)  # the longest gradient that each loss has had
        self._gram = np.zeros((m, m))  # in the optimiser's metric, without the learning rate
        self._doubt = NOISY if self.damping is True else 0
        self._refresh = 0  # the step of the next Gram matrix
        self._retest = 0  # and of the next probe, while the losses count as noisy
        self._probe: ExactnessProbe | None = None

    def observe(self, losses: Mapping[str, float]) -> None:
        """Steer by these values on the whole validation split. Every rank passes the same ones."""
        if not losses.keys() & set(self.names):
            raise InputError(f"observe: {list(losses)} has none of the objectives {self.names}. Use their names.")
        if self.steer and self.damping is not False:
            self._look()
            self._damper.tracker.observe(np.array([float(losses.get(name, np.nan)) for name in self.names]))

    def take_over(self, earlier: Self) -> None:
        super().take_over(earlier)
        anchor = earlier._damper.anchor * earlier.r / self.r  # the same mix of gradients, under the new r
        self._damper.anchor, self.weights = anchor / anchor.sum(), earlier.weights

    def needs_gram(self) -> bool:
        if len(self.names) == 1:
            return False
        if self._probe is not None:
            self._probe.stepped()
        return self._doubt < NOISY or self.step >= self._refresh

    def period(self) -> int:
        return self._damper.period

    def solve(self, losses: np.ndarray, jacobian: Jacobian) -> np.ndarray:
        plain, gram = jacobian.grams(self.weights)
        probe, self._probe, self._latest = self._probe, None, losses
        here = np.isfinite(losses)
        if not here.any() or not np.isfinite(gram).all():  # an overflow: the scaler will skip this step
            self._latest = losses * np.nan
            return self.weights
        self._norms = np.maximum(self._norms, np.sqrt(plain.diagonal()))
        self._refresh = self.step + min(self.step * 3, 64 * len(here))
        if self.damping == "auto":
            self._weigh_evidence(probe is not None and probe.passes(jacobian, losses), probe, here.all())
        if self._doubt:
            seen = np.outer(here, here)
            self._gram = np.where(seen, gram, self._gram)
            return self.review(losses[None])
        self._gram = gram
        self._damper.tracker.update(losses[None], 1)
        self._alpha = self._exact_alpha(np.where(here, losses + self._damper.tracker.offset, 0), here)
        self._damper.follow(self._alpha, 0.2)
        return self.r * self._alpha * self._stretch(self._alpha)

    def _weigh_evidence(self, passed: bool, probe: ExactnessProbe | None, complete: bool) -> None:
        if self._doubt >= NOISY:
            if self.step >= self._retest:
                self._doubt = NOISY - 1
        elif probe is not None or not complete:
            self._doubt = max(self._doubt - 1, 0) if passed else self._doubt + 1
            self._retest = 4 * self.step

    def applied(self, jacobian: Jacobian) -> None:
        if self.damping == "auto" and self._doubt < NOISY and np.isfinite(self._latest).all():
            self._probe = ExactnessProbe(jacobian, self._latest, self.weights)

    def _exact_alpha(self, losses: np.ndarray, here: np.ndarray) -> np.ndarray:
        gaps, floor = (self.r * (losses - self.b))[here], self._floor()[here]
        gram = (self._gram * np.outer(self.r, self.r))[np.ix_(here, here)]
        alpha = np.zeros(len(here))
        if self.u is not None:
            total = sum(self.ray.preference.values())
            alpha[here] = solve_cone(gaps * total, gram * total**2, self.u, floor)
            return alpha
        stretch, rate = self._stretch(self._alpha), learning_rate(self.optimizers)
        for _ in range(8):  # η depends on α through the step's length
            alpha[here] = solve_quadratic(gaps, rate * stretch * gram, floor)
            used, stretch = stretch, self._stretch(alpha)
            if abs(stretch - used) <= 1e-3 * used:
                break
        return alpha

    def review(self, losses: np.ndarray) -> np.ndarray:
        if len(self.names) == 1:
            return self.weights
        r, stretch = self.r, self._stretch(self._damper.anchor)
        eta = learning_rate(self.optimizers) * stretch
        geometry = (eta * self._gram * np.outer(r, r), r * self._norms, self._floor())
        self._alpha = self._damper.alpha(losses, r, self.b, *geometry, self.step, self.steps)
        # The lengths are stale here. A loss that was flat when they were taken must not be blown up.
        return r * self._alpha * min(stretch, self._stretch(self._alpha))

    def _floor(self) -> np.ndarray:
        if self.floor is not None:
            return np.full(len(self.r), self.floor)
        lengths = self.r * self._norms
        even = np.divide(1, lengths, out=np.zeros_like(lengths), where=lengths > 0)
        return self.min_share * even / max(even.sum(), 1e-300)

    def _stretch(self, alpha: np.ndarray) -> float:
        """The factor on G (r ⊙ α) that gives the step the length of one loss's gradient.

        Without it the scale of r, or of one loss, would act as a learning rate. Of the lengths
        that the losses' gradients span, the one nearest to 1 is taken.
        """
        weights = self.r * alpha
        norms = np.where(self._norms > 0, self._norms, self._norms.max() or 1.0)
        return min(max(1.0, norms.min()), norms.max()) / float(weights @ norms)
