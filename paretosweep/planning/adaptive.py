"""Adaptive placement. docs/placement.md describes it, and benchmarks/suite/ablations.py varies its parts.

1. The root trains from scratch. It first makes a short pilot run for each objective, which gives the
   losses their units, and then aims at the middle of the pilots.
2. The extreme points start from the root, with lopsided weights.
3. With bounds, a trial is held at their boundary.
4. One model has equal weights on the losses as they are.
5. Every further trial fills the hole that is worth most, from an interpolation of its two neighbours.
"""

import math
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from paretosweep.front.bounds import Bound
from paretosweep.methods.ray import Ray
from paretosweep.planning import chords
from paretosweep.planning.boundary import boundary_coefficients, certifiable_bounds
from paretosweep.planning.geometry import allot
from paretosweep.planning.holes import Hole, open_holes
from paretosweep.planning.overfitting import regularised
from paretosweep.planning.sampler import Sampler, SamplerContext
from paretosweep.planning.simplex import EDGE, even_points
from paretosweep.planning.survey import Survey
from paretosweep.store.trial import Trial, TrialResult, TrialSpec
from paretosweep.worker.messages import Continue, Reply, Retarget

EXTREMES = 6  # the extreme points together train as long as this many trials in holes
LONGEST_ROOT = 1.5
PULL = 0.2  # towards the weighted sum, in weighted lengths of the chord
BEYOND = 0.25  # the worth of the stretch beyond an extreme point, per unit of the front's slope there
BOUND_MILESTONES = tuple(i / 8 for i in range(1, 8))
RAYS_PER_SCRATCH_TRIAL = 18  # a large sweep keeps its other workers busy while the root trains
NO_WEIGHT = 1e-12  # so that a pilot still measures every gradient, which makes its step free of units


class AdaptiveSampler(Sampler):
    def __init__(self, context: SamplerContext) -> None:
        super().__init__(context)
        self.objectives = self.info.objectives
        count = len(self.objectives)
        warm = self.job.warm_start
        self.warm_fraction = warm or 1.0
        self.extreme_fraction = min(max(EXTREMES / count, 1) * warm, 1.0) or 1.0
        self.root_fraction = min((count + 1) * warm, LONGEST_ROOT) or 1.0

    def propose(self, trials: list[Trial]) -> TrialSpec | None:
        spec = self._next(trials)
        if spec is None or not spec.parents:
            return spec
        return regularised(spec, trials[0], self.info, self.job.train.optimizer)

    def _next(self, trials: list[Trial]) -> TrialSpec | None:
        if not trials:
            return self._root()
        scratch_trials = min(self.context.workers, self.job.ray_count // RAYS_PER_SCRATCH_TRIAL) - 1
        if len(trials) <= scratch_trials:
            return self._from_scratch(len(trials) - 1, scratch_trials)

        tried = {trial.spec.sampler_attrs.get("end") for trial in trials}
        untried = [i for i, name in enumerate(self.objectives) if name not in tried]
        if untried:
            return None if trials[0].running else self._extreme(untried[0], self._survey(trials[:1]))

        first_round = [trials[0], *(trial for trial in trials if "end" in trial.spec.sampler_attrs)]
        settled = self.settled(trials, required=first_round)
        if settled is None:
            return None
        survey = self._survey(settled)
        if not survey.models:
            return self._from_scratch(len(trials) % self.job.ray_count, self.job.ray_count)
        return self._at_bounds(trials, survey) or self._equal(trials, survey) or self._best_hole(trials, survey)

    def reply(self, trial: Trial, trials: list[Trial]) -> Reply:
        spec = trial.spec
        if spec.role == "bound":
            return self._hold_at_bounds(trial, trials)
        if spec.role != "inner" or len(trial.result.milestone_values) != len(spec.pilots):
            return Continue()
        survey = self._survey([trial])
        if len(survey.pilots) < 2:
            return Continue()
        preference = chords.normalised(1 / survey.pilot_units)
        height = 2 * np.mean(preference * survey.pilot_units)
        middle = survey.pilots.mean(axis=0)
        if len(survey.pilots) == 2 and self.job.ray_count % 2 == 0 and not self.info.has_data:
            # It will land exactly, and an even number of evenly spaced points has none in the middle.
            middle += (survey.pilots[0] - middle) / self.job.ray_count
        return Retarget(self._ray(preference, middle), self._pull(height))

    def _root(self) -> TrialSpec:
        """With too few rays for a model of its own, the equal-weight model is the root."""
        count = len(self.objectives)
        if self.job.ray_count == 1 or count == 1:
            return self._trial("equal", self._ray(np.ones(count)), fraction=1.0)
        scales = self.info.losses(self.info.scales)
        pilots = tuple(self._ray(chords.lopsided(i, NO_WEIGHT, scales)) for i in range(count))
        pilot_fraction = self.warm_fraction / count
        fields: dict[str, Any] = {"pilots": pilots, "pilot_fraction": pilot_fraction, "fraction": self.root_fraction}
        if self.job.ray_count < count + 2 + bool(self.job.bounds):
            return self._trial("equal", self._ray(np.ones(count)), **fields)
        return self._trial("inner", self._ray(1 / scales), **fields)

    def _from_scratch(self, position: int, count: int) -> TrialSpec:
        preference = even_points(count, len(self.objectives))[position] / self.info.losses(self.info.scales)
        return self._trial("inner", self._ray(preference), fraction=self.root_fraction)

    def _extreme(self, objective: int, survey: Survey) -> TrialSpec:
        fields: dict[str, Any] = {
            "fraction": self.extreme_fraction,
            "sampler_attrs": {"end": self.objectives[objective]},
        }
        fields |= self._starts(survey.models[:1], [(1.0,)])
        if not self._avoids_tips(survey):
            return self._trial("end", self._ray(chords.lopsided(objective, EDGE, survey.pilot_units)), **fields)
        chord = survey.pilots[objective] - survey.losses[0]
        preference = chords.normal(survey.preferences[0], chord)
        ray = self._ray(preference, survey.pilots[objective] - chord / self.job.ray_count)
        return self._trial("end", ray, self._pull(preference @ np.abs(chord)), **fields)

    def _owes_equal(self, trials: list[Trial], survey: Survey) -> bool:
        """On a concave front a weighted sum would only lead to a tip."""
        return not any(trial.spec.role == "equal" for trial in trials) and not self._avoids_tips(survey)

    def _equal(self, trials: list[Trial], survey: Survey) -> TrialSpec | None:
        if not self._owes_equal(trials, survey):
            return None
        best = survey.losses.sum(axis=1).argsort(kind="stable")[:2]
        parents = [survey.models[i] for i in best]
        return self._trial("equal", self._ray(np.ones(len(self.objectives))), **self._starts_between(parents, 0.5))

    def _best_hole(self, trials: list[Trial], survey: Survey) -> TrialSpec:
        holes = open_holes(survey, trials)
        tried = {trial.spec.sampler_attrs.get("hole") for trial in trials}
        outwards = [self._beyond(objective, survey, tried) for objective in range(len(self.objectives))]
        outward_worth, outward_spec = max(outwards, key=lambda option: option[0])
        if not holes or outward_worth > max(hole.worth for hole in holes):
            return outward_spec

        best = int(np.argmax([hole.worth for hole in holes]))
        pieces = 2
        if survey.points.shape[1] == 2:  # along a curve, the remaining trials can be shared out now
            pieces = max(allot([hole.worth**0.5 for hole in holes], self.remaining(trials))[best], 2)
        return self._between(holes[best], pieces // 2 / pieces, survey)

    def _between(self, hole: Hole, fraction: float, survey: Survey) -> TrialSpec:
        a, b = hole.ends
        way = hole.low + fraction * (hole.high - hole.low)
        chord = survey.losses[b] - survey.losses[a]
        mean = chords.mean_preference(survey.preferences[[a, b]], np.ones(2), survey.units)
        preference = chords.normal(mean, chord)
        pull = self._pull(preference @ np.abs(chord))
        starts = self._starts_between([survey.models[a], survey.models[b]], way)
        ray = self._ray(preference, survey.losses[a] + way * chord)
        return self._trial("gap", ray, pull, sampler_attrs={"hole": hole.name, "way": way}, **starts)

    def _beyond(self, objective: int, survey: Survey, tried: set[str | None]) -> tuple[float, TrialSpec]:
        """A trial that checks whether an extreme point is one, and its worth.

        The front goes further if even the most lopsided trial so far still paid much for the other objectives.
        If a mere pilot got further, the root has led into another basin, and the trial starts from scratch.
        """
        best = survey.best_at(objective)
        slope = survey.flattest_slope(objective)
        name = f"restart in {self.objectives[objective]}"
        worth = BEYOND * slope * (not self._avoids_tips(survey))
        restart_worth = max(survey.shortfall(objective), 0) ** 2  # an area, as a hole's worth is
        fields: dict[str, Any] = {}
        if restart_worth > worth and name not in tried:
            worth = restart_worth
            preference = chords.lopsided(objective, EDGE, survey.pilot_units)
            fields["fraction"] = self.extreme_fraction
        else:
            name = f"beyond {survey.models[best].number} in {self.objectives[objective]}"
            preference = chords.lopsided(objective, max(min(EDGE, BEYOND * slope), NO_WEIGHT), survey.units)
            fields |= self._starts([survey.models[best]], [(1.0,)])
        breaks_bounds = bool(survey.bounds) and (survey.excess[best] > 0).any()
        spec = self._trial("end", self._ray(preference), sampler_attrs={"hole": name}, **fields)
        if name in tried:
            return 0.0, spec
        return NO_WEIGHT if breaks_bounds else max(worth, NO_WEIGHT), spec

    def _at_bounds(self, trials: list[Trial], survey: Survey) -> TrialSpec | None:
        """One trial for each objective whose best model breaks a bound, and one more as the sweep's last.

        That last one sits at the limits. The others keep far enough inside to be certified.
        """
        remaining = self.remaining(trials) - self._owes_equal(trials, survey)
        if not survey.bounds or remaining < 1:
            return None
        tried = Counter(trial.spec.sampler_attrs["objective"] for trial in trials if trial.spec.role == "bound")
        is_last = remaining == 1 and bool(tried)
        limits = survey.bounds
        if not is_last:
            survey = self._survey(survey.trials, map(str, certifiable_bounds(survey)))
        limited = [i for i in range(len(self.objectives)) if (survey.excess[survey.best_at(i)] > 0).any()]
        limited.sort(key=lambda objective: tried[self.objectives[objective]])
        if not limited or (tried[self.objectives[limited[0]]] and not is_last):
            return None
        coefficients = boundary_coefficients(survey, limited[0])
        parents = np.flatnonzero(coefficients)
        units = dict(zip(map(str, survey.bounds), survey.bound_units.tolist(), strict=True))
        objective = self.objectives[limited[0]]
        return self._trial(
            "bound",
            *self._aim_at(coefficients, survey),
            bounds=units,
            minimise=objective if survey.bounds == limits else None,  # to insist on a margin would select for luck
            milestones=BOUND_MILESTONES,
            sampler_attrs={"objective": objective, "known": [trial.number for trial in survey.trials]},
            **self._starts([survey.models[i] for i in parents], [tuple(coefficients[parents].tolist())]),
        )

    def _hold_at_bounds(self, trial: Trial, trials: list[Trial]) -> Reply:
        """Aim at the boundary again. The trial's own milestones count as models, so they close in on it."""
        spec = trial.spec
        known = [other for other in trials if other.number in spec.sampler_attrs["known"]]
        for values in trial.result.milestone_values:
            known.append(Trial(spec, TrialResult(status="finished", val=values)))
        survey = self._survey(known, spec.bounds)
        coefficients = boundary_coefficients(survey, self.objectives.index(spec.sampler_attrs["objective"]))
        ray, pull = self._aim_at(coefficients, survey)
        return Retarget(ray, max(pull, spec.pull / 2))

    def _aim_at(self, coefficients: np.ndarray, survey: Survey) -> tuple[Ray, float]:
        """The ray through a mean of the models, and its pull."""
        preference = chords.mean_preference(survey.preferences, coefficients, survey.units)
        parents = survey.losses[coefficients > 0]
        if len(parents) == 2:
            preference = chords.normal(preference, parents[1] - parents[0])
        height = preference @ (np.ptp(parents, axis=0) if len(parents) > 1 else survey.units)
        return self._ray(preference, coefficients @ survey.losses), self._pull(height)

    def _avoids_tips(self, survey: Survey) -> bool:
        """The very tips of a concave front hold next to no hypervolume. Only noiseless pilots show where they are."""
        has_root = bool(survey.models and survey.models[0].spec.pilots)
        has_exact_pilots = len(survey.pilots) == len(self.objectives) and not self.info.has_data
        return has_root and has_exact_pilots and survey.is_concave_at(0)

    def _survey(self, trials: list[Trial], bounds: Iterable[str] = ()) -> Survey:
        """With the job's bounds, unless others are given."""
        root = trials[0]
        pilots = root.result.milestone_values[: len(root.spec.pilots)]
        return Survey(self.context, trials, pilots, [Bound.parse(text) for text in bounds or self.job.bounds])

    def _starts_between(self, parents: list[Trial], way: float) -> dict[str, Any]:
        if len(parents) == 1:
            return self._starts(parents, [(1.0,)])
        return self._starts(parents, [(1.0, 0.0), (1 - way, way), (0.0, 1.0)])

    def _starts(self, parents: list[Trial], starts: list[tuple[float, ...]]) -> dict[str, Any]:
        if not parents or not self.job.warm_start:
            return {}
        return {"parents": tuple(parent.number for parent in parents), "starts": tuple(starts)}

    def _pull(self, height: float) -> float:
        """For a chord of this weighted length. Without data there is no noise to pay for, and a trial lands exactly."""
        return PULL * float(height) if self.info.has_data else 0.0

    def _ray(self, preference: np.ndarray, reference: np.ndarray | None = None) -> Ray:
        named_reference = None if reference is None else self.info.named(reference)
        return Ray.of(self.info.named(chords.normalised(preference)), named_reference)

    def _trial(self, role: str, ray: Ray, pull: float = math.inf, **fields: Any) -> TrialSpec:
        fields.setdefault("fraction", self.warm_fraction)
        if "parents" in fields:  # a short run has to get far
            fields["schedule"] = "linear"
        return self.spec(ray, role=role, pull=pull, average=True, **fields)
