"""XWC-MGDA (Momma, Dong and Liu, ICML 2022), with damping that follows the noise."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, Self

import numpy as np

from paretosweep.errors import InputError
from paretosweep.methods.damping import Damper, Geometry
from paretosweep.methods.loss_tracker import PERIOD, LossTracker
from paretosweep.methods.pull import pulled_alpha
from paretosweep.methods.ray import Ray
from paretosweep.methods.rule import Array, Gram, Losses, Needs, Rule, State
from paretosweep.methods.state import stored_as
from paretosweep.methods.subproblem import solve_cone, solve_quadratic

NOISY = 3  # with this many more failed probes than passed ones, the losses count as noisy
BACKOFF = 4  # on noisy losses, each Gram matrix and each probe comes this many times as late as the last
GRAM_INTERVAL = 64  # the most steps between two Gram matrices, for each loss


@dataclass(kw_only=True)
class XWCMGDAState(State):
    """What XWC-MGDA remembers.

    Attributes:
        damper: The state for noisy losses.
        norms: The length of the longest gradient that each loss has had.
        gram: The latest Gram matrix, in the optimiser's metric and without the learning rate.
        failed_probes: How many more probes for exact losses failed than passed.
        next_gram: The step of the next Gram matrix, while the losses count as noisy.
        next_probe: The step of the next probe, while the losses count as noisy.
        overdue: The positions of the losses that the last scheduled Gram matrix lacked.
    """

    damper: Damper = field(metadata=stored_as("_damper"))
    norms: Array = field(metadata=stored_as("_norms"))
    gram: Array = field(metadata=stored_as("_gram"))
    failed_probes: int = field(metadata=stored_as("_doubt"))
    next_gram: int = field(default=0, metadata=stored_as("_refresh"))
    next_probe: int = field(default=0, metadata=stored_as("_retest"))
    overdue: Sequence[int] = ()


class XWCMGDARule(Rule[XWCMGDAState]):
    """Descends to the point of the Pareto front that lies on a ray.

    With losses l, gradients G, preference r, reference point b and `floor` w, an exact step solves

        maximise  αᵀ(r ⊙ (l − b)) − u‖K_r α‖    subject to  Σα = 1, α ≥ w

    where ‖K_r α‖ = ‖G (r ⊙ α)‖, and descends along G (r ⊙ α). By default u = η‖K_r α‖, the length
    of the step that the optimiser is about to take. On noisy losses `Damper` holds α near its recent
    values, and most steps take one backward pass.

    Args:
        floor: The bound w on every α. By default it is `min_share` times the α that would give all
            gradients the same length.
        min_share: See `floor`.
        u: A fixed u, as in the published experiments. It turns damping off.
        damping: True always damps. False never does, which is the published method. By default
            the first steps find out whether the losses are noisy.
        steer: Whether validation losses correct the batches' losses.
        guard: Whether a loss that overfits is kept from drawing more weight.
        pull: How hard α is pulled towards equal weights, in units of weighted loss; see `pull.py`. It
            takes the place of damping. Infinity gives the weighted sum.
    """

    def __init__(
        self,
        ray: Ray,
        steps: int | None = None,
        *,
        floor: float | None = None,
        min_share: float = 0.002,
        u: float | None = None,
        damping: bool | Literal["auto"] = "auto",
        steer: bool = True,
        guard: bool = True,
        pull: float = 0.0,
    ) -> None:
        super().__init__(ray, steps)
        count = len(self.names)
        if floor is not None and not 0 <= floor * count <= 1:
            raise InputError(f"floor: {floor} must lie between 0 and 1/{count}, since the {count} weights sum to 1.")
        if not 0 <= min_share <= 1:
            raise InputError(f"min_share: {min_share} must lie between 0 and 1.")
        if u is not None and not u >= 0:
            raise InputError(f"u: {u} must be 0 or more. Leave it out to have it tuned.")
        if damping not in (True, False, "auto"):
            raise InputError(f"damping: {damping!r} must be true, false or 'auto'.")
        if not pull >= 0:
            raise InputError(f"pull: {pull} must be 0 or more.")
        self.floor = floor
        self.min_share = min_share
        self.u = u
        self.damping = damping if u is None else False
        self.pull = pull if self.damping is not False or pull == math.inf else 0.0
        if self.pull:
            self.damping = True
        self.steer = steer
        self.guard = guard

    def initial_state(self) -> XWCMGDAState:
        count = len(self.names)
        even = np.full(count, 1 / count)
        return XWCMGDAState(
            weights=self.r.copy(),
            alpha=even,
            damper=Damper(anchor=even.copy(), tracker=LossTracker.empty(count)),
            norms=np.zeros(count),
            gram=np.zeros((count, count)),
            failed_probes=NOISY if self.damping is True else 0,
        )

    def needs(self, state: XWCMGDAState) -> Needs:
        if len(self.names) == 1:
            return Needs(next_gram=math.inf)
        noisy = state.failed_probes >= NOISY
        return Needs(
            next_gram=state.next_gram if noisy else 0,
            overdue=frozenset(state.overdue),
            period=PERIOD if self.pull else state.damper.period,
            preconditioned=True,
            probe=self.damping == "auto" and not noisy,
            validation=self.steer and self.damping is not False,
        )

    def weigh(self, state: XWCMGDAState, losses: Losses, gram: Gram | None) -> tuple[Array, XWCMGDAState]:
        if len(self.names) == 1:
            return state.weights, state
        if gram is None:
            return self._damped_weights(state, losses), state
        present = np.isfinite(losses.history[-1])
        state.norms = np.maximum(state.norms, np.sqrt(gram.matrix.diagonal()))
        self._schedule_gram(state, present)
        if self.damping == "auto":
            _count_probe(state, gram.exact, complete=bool(present.all()))
        if state.failed_probes:
            state.gram = np.where(np.outer(present, present), gram.preconditioned, state.gram)
            return self._damped_weights(state, losses), state
        state.gram = gram.preconditioned
        return self._exact_weights(state, losses), state

    def observe(self, state: XWCMGDAState, validation: Array) -> XWCMGDAState:
        state.damper.tracker.observe(validation)
        return state

    def retarget(self, state: XWCMGDAState, earlier: Self) -> XWCMGDAState:
        anchor = state.damper.anchor * earlier.r / self.r  # the same mix of gradients, under the new r
        state.damper.anchor = anchor / anchor.sum()
        return state

    def _schedule_gram(self, state: XWCMGDAState, present: Array) -> None:
        """A rare loss is measured on its next batch. Otherwise one early batch would set the step's length for good."""
        absent = np.flatnonzero(~present).tolist()
        if state.overdue and state.step <= state.next_gram:
            state.overdue = [position for position in state.overdue if position in absent]
            return
        state.overdue = absent
        state.next_gram = min(BACKOFF * state.step, state.step + GRAM_INTERVAL * len(self.names))

    def _exact_weights(self, state: XWCMGDAState, losses: Losses) -> Array:
        state.damper.tracker.update(losses.history, 1)
        state.alpha = self._exact_alpha(state, losses)
        state.damper.move_anchor(state.alpha)
        return self.r * state.alpha * self._stretch(state, state.alpha)

    def _exact_alpha(self, state: XWCMGDAState, losses: Losses) -> Array:
        present = losses.present
        steered = losses.history[-1] + state.damper.tracker.offset
        weighted = (self.r * (steered - self._reference()))[present]
        floor = self._floor(state)[present]
        gram = (state.gram * np.outer(self.r, self.r))[np.ix_(present, present)]
        if self.u is not None:
            total = sum(self.ray.preference.values())
            return losses.expand(solve_cone(weighted * total, gram * total**2, self.u, floor))
        stretch = self._stretch(state, state.alpha)
        for _ in range(8):  # η depends on α through the step's length
            alpha = losses.expand(solve_quadratic(weighted, state.learning_rate * stretch * gram, floor))
            previous = stretch
            stretch = self._stretch(state, alpha)
            if abs(stretch - previous) <= 1e-3 * previous:
                break
        return alpha

    def _damped_weights(self, state: XWCMGDAState, losses: Losses) -> Array:
        stretch = self._stretch(state, state.damper.anchor)
        eta = state.learning_rate * stretch
        if self.pull:
            return self._pulled_weights(state, losses, eta)
        geometry = Geometry(
            r=self.r,
            b=self._reference(),
            curvature=eta * state.gram * np.outer(self.r, self.r),
            lengths=self.r * state.norms,
            floor=self._floor(state),
        )
        state.alpha = state.damper.next_alpha(losses.history, geometry, state.step, self.steps, self.guard)
        # The norms are stale here. A loss that was flat when they were measured must not be blown up.
        return self.r * state.alpha * min(stretch, self._stretch(state, state.alpha))

    def _pulled_weights(self, state: XWCMGDAState, losses: Losses, eta: float) -> Array:
        tracker = state.damper.tracker
        tracker.update(losses.history, PERIOD)
        weighted = tracker.weighted(self.r, self._reference())
        curvature = eta * state.gram * np.outer(self.r, self.r)
        state.alpha = pulled_alpha(weighted, self.pull, curvature, self._floor(state))
        return self.r * state.alpha * self._stretch(state, state.alpha)

    def _reference(self) -> Array:
        return self.b

    def _floor(self, state: XWCMGDAState) -> Array:
        if self.floor is not None:
            return np.full(len(self.r), self.floor)
        lengths = self.r * state.norms
        even = np.divide(1, lengths, out=np.zeros_like(lengths), where=lengths > 0)
        return self.min_share * even / max(even.sum(), 1e-300)

    def _stretch(self, state: XWCMGDAState, alpha: Array) -> float:
        """The factor on G (r ⊙ α) that gives the step the length of one loss's gradient.

        Without it the scale of r, or of one loss, would act as a learning rate. Of the lengths
        that the losses' gradients span, the one nearest to 1 is taken.
        """
        norms = np.where(state.norms > 0, state.norms, state.norms.max() or 1.0)
        length = min(max(1.0, norms.min()), norms.max())
        return length / float((self.r * alpha) @ norms)


def _count_probe(state: XWCMGDAState, exact: bool | None, complete: bool) -> None:
    """Update the evidence for noise. A step that lacks a loss counts as a failed probe."""
    if state.failed_probes >= NOISY:
        if state.step >= state.next_probe:
            state.failed_probes = NOISY - 1
        return
    if exact is None and complete:
        return
    if exact:
        state.failed_probes = max(state.failed_probes - 1, 0)
    else:
        state.failed_probes += 1
    state.next_probe = BACKOFF * state.step
