"""Adaptive placement: find the front's ends, then aim at its gaps. It keeps no state beyond the trials."""

from typing import Any

import numpy as np

from paretosweep.front.bounds import Bound
from paretosweep.front.indicators import non_dominated, spans
from paretosweep.front.table import Axes
from paretosweep.sweep import gaps
from paretosweep.sweep.records import Findings, Trial, Values

# Trials from scratch all begin along the same balanced ray, on the same batches. That common start
# is what lets the weights of two of them be averaged. At these shares of their steps they turn:
EARLIEST, LATEST, TOGETHER = 0.03, 0.1, 100  # an end, towards its tip: within these, as near as can be to this step
INWARDS = 0.6  # and then a little back
INNER_TURN = 0.65  # any other, into the widest gap between the tips
END_SHARE, INNER_SHARE, GAP_SHARE = 0.08, 0.5, 0.3  # `min_share`: keeps every objective in training
STEP_BACK = 0.1
SCRATCH = 3  # a trial from scratch is this many times as long as the longest warm one, since those go on from it
WIDE, SHORTEST = 0.5, 0.4  # a gap this wide gets all of `warm_start`, and none gets less than this share of it
NARROW, SLOWEST = 0.35, 0.1  # below this gap the learning rate falls with its square, down to this share
FAR = 1e4  # in gradient lengths: a reference so low that its objective is always the worst
AIMING = ("xwc-mgda", "smooth-chebyshev")  # the methods that land on a ray from any reference point


class Placement:
    """Plans the trials of one method and seed.

    Losses are never compared in their own units: at first each is measured by the length of its
    gradient, and later by its range on the front.
    """

    def __init__(self, findings: Findings, axes: Axes, bounds: list[Bound], warm_start: float) -> None:
        self.objectives, self.axes, self.bounds, self.warm_start = findings.objectives, axes, bounds, warm_start
        self.scratch = min(SCRATCH * warm_start, 1.0) or 1.0  # the length of a trial from scratch
        self.outwards = min(max(TOGETHER / (self.scratch * findings.steps), EARLIEST), LATEST)
        self._losses = findings.losses
        self.initial, self.scales = self._losses(findings.initial), self._losses(findings.scales)
        self.names = list(dict.fromkeys([*self.objectives, *axes.names, *(bound.name for bound in bounds)]))
        self._axis = [self.names.index(name) for name in axes.names]

    def propose(self, trials: list[Trial], left: int) -> Trial:
        """The next trial, given those that have finished or are running, and `left` more to come."""
        m = len(self.objectives)
        tried = {trial.placement.get("end") for trial in trials}
        own = sum(trial.role != "tune" for trial in trials)
        if own + left >= m > 1 and (untried := [name for name in self.objectives if name not in tried]):
            return self._balanced(role="end", placement={"end": untried[0]}, milestones=[self.outwards, INWARDS])
        if all(trial.role == "end" for trial in trials):  # the knee has features that no blend of the ends has
            located = all(trial.status != "running" or len(trial.reached) > 1 for trial in trials)
            if located and (ray := self._inner(trials, left)):
                return Trial(role="inner", options={"min_share": INNER_SHARE}, length=self.scratch, **ray)
        elif any(trial.usable for trial in trials):
            if plan := self._gap(trials, left):
                return plan
            if sum(trial.usable for trial in trials) > 1:  # one point so far: push it outwards, in turn
                return self._extension(trials, self.objectives[own % m])
        return self._balanced(role="inner", milestones=[INNER_TURN])

    def turn(self, trial: Trial, trials: list[Trial], left: int) -> dict[str, Any]:
        """Changes to the plan of a trial from scratch, now that it has reached its milestone."""
        here = self._losses(trial.reached[-1])
        if not np.isfinite(here).all():
            return {}
        if trial.role == "end" and len(trial.reached) == 1:
            return self._outwards(trial.placement["end"])
        if trial.role == "end":
            return self._step_back(trial) if trial.method in AIMING else {}
        left += sum(other.status == "running" and other.role == "inner" and not other.placement for other in trials)
        if changes := self._inner([other for other in trials if other is not trial], max(left, 1)):
            return changes
        ray = self._ray(1 / self.scales, here) if trial.method in AIMING else {}
        return ray | {"placement": {"aim": {name: trial.reached[-1].get(name, np.nan) for name in self.names}}}

    def _inner(self, trials: list[Trial], left: int) -> dict[str, Any]:
        if centre := self._centre(trials):
            return centre
        plan = self._gap(trials, left, extend=False)
        return {key: getattr(plan, key) for key in ("preference", "reference", "placement")} if plan else {}

    def _ray(self, preference: np.ndarray, reference: np.ndarray) -> dict[str, Any]:
        return {
            "preference": dict(zip(self.objectives, (preference / preference.sum()).tolist(), strict=True)),
            "reference": dict(zip(self.objectives, reference.tolist(), strict=True)),
        }

    def _balanced(self, **plan: Any) -> Trial:
        ray = self._ray(1 / self.scales, self.initial)
        return Trial(options={"min_share": INNER_SHARE}, length=self.scratch, **ray, **plan)

    def _outwards(self, name: str) -> dict[str, Any]:
        own = np.array([name == other for other in self.objectives])
        preference = np.where(own, 1, END_SHARE / len(own)) / self.scales
        return self._ray(preference, self.initial - FAR * own * self.scales) | {"options": {"min_share": END_SHARE}}

    def _step_back(self, trial: Trial) -> dict[str, Any]:
        """The very tip of a front gives up much for next to nothing, so an end settles a little inside it."""
        tip = self._losses(_tip(trial))
        back = STEP_BACK * (self.initial - tip) / self.scales
        back -= back.mean()  # only the part that runs along the front
        outwards = back[self.objectives.index(trial.placement["end"])] < 0
        return self._ray(1 / self.scales, tip if outwards else tip + back * self.scales)

    def _extension(self, trials: list[Trial], name: str) -> Trial:
        """Go on from the best model for one objective, to the very tip."""
        best = min((trial for trial in trials if trial.usable), key=lambda trial: trial.val[name])
        return Trial(role="end", placement={"end": name}, **self._outwards(name), **self._warm([best.trial], [1.0]))

    def _warm(self, parents: list[int], shares: list[float], gap: float = 1.0) -> dict[str, Any]:
        """A narrow gap takes fewer and smaller steps, which also keeps the new model from overtaking its neighbours."""
        length = self.warm_start * min(max(gap / WIDE, SHORTEST), 1.0)
        rate = min(max((gap / NARROW) ** 2, SLOWEST), 1.0)
        return {"parents": parents, "shares": shares, "length": length, "rate": rate} if length and parents else {}

    def _nodes(self, trials: list[Trial]) -> tuple[np.ndarray, np.ndarray]:
        """Values by `names`, of the front and of where running trials will land; and trial numbers, or −1."""
        rows, numbers = [], []
        for trial in trials:
            located = trial.role == "end" and len(trial.reached) > 1
            expected = _tip(trial) if located else trial.placement.get("aim", {})
            if values := trial.val if trial.usable else expected if trial.status == "running" else {}:
                rows.append([values.get(name, np.nan) for name in self.names])
                numbers.append(trial.trial if trial.usable else -1)
        values, real = np.array(rows).reshape(-1, len(self.names)), np.array(numbers) >= 0
        keep = np.isfinite(values).all(axis=1)
        keep[keep & real] = non_dominated(values[keep & real][:, self._axis] * self.axes.signs)
        return values[keep], np.array(numbers, dtype=int)[keep]

    def _centre(self, trials: list[Trial]) -> dict[str, Any]:
        """With three or more objectives, no gap between two ends holds the model that serves them all."""
        m = len(self.objectives)
        if m < 3 or any("centre" in trial.placement for trial in trials):
            return {}
        values = self._nodes(trials)[0]
        if len(values) < 2 or len(ends := values[np.unique(values[:, :m].argmin(axis=0))]) < 3:
            return {}
        target = ends.mean(axis=0)
        placement = {"centre": True, "aim": dict(zip(self.names, target.tolist(), strict=True))}
        return self._ray(1 / spans(ends[:, :m]), target[:m]) | {"placement": placement}

    def _gap(self, trials: list[Trial], left: int, extend: bool = True) -> Trial | None:
        values, numbers = self._nodes(trials)
        if len(values) < 2:
            return None
        span = extent = spans(values)[self._axis]
        points = values[:, self._axis] / extent
        edges, room = gaps.open_edges(points)
        if not len(edges):
            return None
        a, b = values[edges[:, 0]], values[edges[:, 1]]
        low, high = self._within_bounds(a, b)
        starts, ends = (
            (a + low[:, None] * (b - a))[:, self._axis],
            (a + high[:, None] * (b - a))[:, self._axis],
        )
        if self.bounds:  # judge gaps by the size of the region that counts
            span = spans(np.vstack([starts[high > low], ends[high > low]]))
        starts, ends = starts / span, ends / span

        tried = [trial.placement for trial in trials if trial.status != "running" and "span" in trial.placement]
        aims = np.array([[plan["aim"].get(name, np.inf) for name in self.axes.names] for plan in tried])
        sides = np.array([[plan["span"].get(name, np.inf) for name in self.axes.names] for plan in tried])
        known = np.isfinite(aims).all(axis=-1) if tried else slice(None)
        aims, sides = (array[known].reshape(-1, len(span)) / span for array in (aims, sides))
        worths = room * gaps.worth(starts, ends) * gaps.discounts(starts, ends, aims, np.linalg.norm(sides, axis=1))
        # Along a curve the remaining trials can be shared out now; a surface is filled by halving.
        parts, spacing = gaps.allot(worths, left) if len(span) == 2 else (np.full(len(worths), 2), worths.max() / 2)
        if extend and (name := self._short_end(trials, values, spacing)):
            return self._extension(trials, name)

        k = int(np.argmax(worths))
        share = low[k] + (high[k] - low[k]) * (parts[k] // 2) / parts[k]
        target, side, m = (
            a[k] + share * (b[k] - a[k]),
            (high[k] - low[k]) * (b[k] - a[k]),
            len(self.objectives),
        )
        placement = {
            key: dict(zip(self.names, row.tolist(), strict=True)) for key, row in (("aim", target), ("span", side))
        }
        if (numbers[edges[k]] >= 0).all():
            parents, shares = numbers[edges[k]].tolist(), [1 - float(share), float(share)]
        else:
            parents, shares = _nearest(points[numbers >= 0], numbers[numbers >= 0], target[self._axis] / extent)
        whole = float(np.linalg.norm((b[k] - a[k])[self._axis] / extent))  # parents ignore bounds
        ray = self._ray(_normal(target[:m], side[:m], values[:, :m]), target[:m])
        return Trial(
            role="gap",
            options={"min_share": GAP_SHARE},
            placement=placement,
            **ray,
            **self._warm(parents, shares, whole),
        )

    def _within_bounds(self, a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The part of each edge, from 0 to 1, that meets the bounds. If none does, the nearest edge, whole."""
        low, high, outside = np.zeros(len(a)), np.ones(len(a)), np.zeros(len(a))
        for bound in self.bounds:
            first, last = (bound.excess(end[:, self.names.index(bound.name)]) for end in (a, b))
            crossing = np.divide(first, first - last, out=np.zeros(len(a)), where=first != last)
            low = np.where(first > 0, np.maximum(low, np.where(last > 0, 1, crossing)), low)
            high = np.where(last > 0, np.minimum(high, np.where(first > 0, 0, crossing)), high)
            outside += np.minimum(first, last).clip(0) / spans(np.append(first, last)[:, None])
        if (high > low).any():
            return low, np.maximum(low, high)
        return np.zeros(len(a)), (outside == outside.min()).astype(float)

    def _short_end(self, trials: list[Trial], values: np.ndarray, spacing: float) -> str | None:
        """An objective on which the front stops short, by more than the remaining gaps are wide.

        Either its end has stepped back from a tip that was better beyond noise, or a later model has overtaken
        that end, and the stretch between the two has dropped off the front.
        """
        front, known = values[:, : len(self.objectives)], {trial.trial: trial for trial in trials}
        latest = {trial.placement["end"]: trial for trial in trials if trial.role == "end"}
        if any(end.status == "running" and end.milestones for end in latest.values()):
            return None  # the front's range is not known yet
        for name, end in latest.items():
            own = self.objectives.index(name)
            outermost = front[front[:, own].argmin()]
            in_vain = end.usable and any(known.get(parent, end).val[name] <= end.val[name] for parent in end.parents)
            if not end.usable or in_vain or not all(bound.holds(end.val[bound.name]) for bound in self.bounds):
                continue
            overtaken = end.val[name] > outermost[own]
            beyond = self._losses(end.val if overtaken or not end.reached else _tip(end))
            side = np.where(np.arange(len(beyond)) == own, outermost - beyond, (beyond - outermost).clip(0))
            better = overtaken or side[own] > end.noise.get(name, 0)
            if better and gaps.worth(0 * front[:1], side[None] / spans(front)) > spacing:
                return name
        return None


def _tip(end: Trial) -> Values:
    """The milestone that was best at an end's objective: the first, if that objective starts at its best."""
    return min(end.reached, key=lambda values: values[end.placement["end"]])


def _nearest(points: np.ndarray, numbers: np.ndarray, target: np.ndarray) -> tuple[list[int], list[float]]:
    """The finished trial nearest to `target`, and the nearest on its far side, with their shares of it."""
    if not len(points):
        return [], []
    offsets = points - target
    distance = np.linalg.norm(offsets, axis=1) + 1e-12
    first = int(distance.argmin())
    if not (across := offsets @ offsets[first] < 0).any():
        return [int(numbers[first])], [1.0]
    second = int(np.where(across, distance, np.inf).argmin())
    share = float(distance[first] / (distance[first] + distance[second]))
    return numbers[[first, second]].tolist(), [1 - share, share]


def _normal(target: np.ndarray, side: np.ndarray, front: np.ndarray) -> np.ndarray:
    """A positive preference at right angles to the gap, which weighs most what is best at `target`."""
    preference = 1 / (target - front.min(axis=0) + 0.1 * spans(front))
    up, down = preference @ side.clip(0), -preference @ side.clip(None, 0)
    if up > 0 and down > 0:
        preference *= np.sqrt(np.clip(down / up, 1e-2, 1e2)) ** np.sign(side)
    return preference
