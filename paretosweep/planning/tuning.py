"""Searches hyperparameters first, and then lets the job's sampler train with the best of them."""

import itertools
import math
from dataclasses import replace
from typing import Any

from paretosweep.job.schema import Job
from paretosweep.methods.ray import Ray
from paretosweep.planning.fixed import FixedSampler, fan, fixed_rays, not_yet_trained
from paretosweep.planning.registry import create_sampler
from paretosweep.planning.sampler import Sampler, SamplerContext
from paretosweep.planning.study import KEPT_PERCENT, Settings, Study, group_by_setting
from paretosweep.store.header import Header
from paretosweep.store.trial import Trial, TrialSpec
from paretosweep.worker.messages import Continue, Prune, Reply

MILESTONES = (0.2, 0.5)  # fractions of the first ray's steps at which a setting may be pruned
BALANCED_INSET = 2 / 3
BALANCED_MIN_SHARE = 0.5  # keeps every objective in training on the balanced rays


class TuningSampler(Sampler):
    """Every setting trains on the first ray. The best quarter, or all without pruning, train on the others.

    The job's first method and seed run the search. The others wait for its result.

    Args:
        context: That of the search, which has all workers to itself.
        wrapped_context: That of the sampler which follows the search.
    """

    def __init__(self, context: SamplerContext, wrapped_context: SamplerContext) -> None:
        super().__init__(context)
        self.wrapped_context = wrapped_context
        self.runs_search = (context.method, context.seed) == (self.job.method[0], self.job.train.seed)
        self._rays: list[Ray] = []
        self._wrapped: Sampler | None = None
        self._best: TrialSpec | None = None

    def remaining(self, trials: list[Trial]) -> int:
        if not self._search_is_over(trials):
            own = self._search_remaining(trials) if self.runs_search else 0
            return own + self.job.ray_count
        if self._wrapped is None:  # every setting failed
            return 0
        return self._wrapped.remaining(_without_search(trials))

    def propose(self, trials: list[Trial]) -> TrialSpec | None:
        if not self._search_is_over(trials):
            return self._propose_search(trials) if self.runs_search else None
        assert self._wrapped is not None and self._best is not None
        spec = self._wrapped.propose(_without_search(trials))
        if spec is None:
            return None
        return replace(spec, setting=self._best.setting, hyperparameters=self._best.hyperparameters)

    def reply(self, trial: Trial, trials: list[Trial]) -> Reply:
        if trial.spec.role != "tune":
            if self._search_is_over(trials) and self._wrapped is not None:
                return self._wrapped.reply(trial, _without_search(trials))
            return Continue()
        earlier = self.settled([other for other in trials if other.number < trial.number]) or []
        return Prune() if self._study(trials).should_prune(trial, group_by_setting(earlier)) else Continue()

    def _search_is_over(self, trials: list[Trial]) -> bool:
        """Once it is, this creates the wrapped sampler."""
        if self._wrapped is not None:
            return True
        best_is_in_use = bool(_without_search(trials))
        if not best_is_in_use and (self._search_remaining(trials) or any(trial.running for trial in trials)):
            return False
        settings = group_by_setting(trials)
        best = self._study(trials).best_setting(settings)
        if best is not None:
            self._best = settings[best][0].spec
            tuned_job = self.job.changed(self._best.hyperparameters)
            self._wrapped = create_sampler(replace(self.wrapped_context, job=tuned_job))
        return True

    def _search_remaining(self, trials: list[Trial]) -> int:
        """About how many of the search's trials may yet start; zero only once there are none."""
        study = self._study(trials)
        settings = group_by_setting(trials)
        unstarted = max(study.size - len(settings), 0)
        if unstarted or any(own[0].running for own in settings.values()):
            return unstarted + _finalist_count(study) * (study.ray_count - 1)
        return sum(max(study.ray_count - len(own), 0) for own in _finalists(study, settings))

    def _propose_search(self, trials: list[Trial]) -> TrialSpec | None:
        study = self._study(trials)
        settings = group_by_setting(trials)
        if len(settings) < study.size:
            return self._new_setting(study, trials)
        if any(own[0].running for own in settings.values()):
            return None
        for own in _finalists(study, settings):
            if len(own) < study.ray_count:
                ray = not_yet_trained(self._rays, [trial.spec.ray for trial in own])[0]
                return self._search_spec(ray, own[0].spec.hyperparameters, setting=own[0].spec.setting)
        return None

    def _new_setting(self, study: Study, trials: list[Trial]) -> TrialSpec | None:
        settled = self.settled(trials)
        if settled is None:
            return None
        known = {trial.number for trial in settled}
        pending = [Trial(trial.spec) for trial in trials if trial.number not in known]
        settings = group_by_setting(settled + pending)
        number = next(number for number in itertools.count() if number not in settings)
        milestones = MILESTONES if study.tune.prune else ()
        return self._search_spec(self._rays[0], study.suggest(settings, number), setting=number, milestones=milestones)

    def _search_spec(self, ray: Ray, hyperparameters: dict[str, Any], **fields: Any) -> TrialSpec:
        tuned = FixedSampler(replace(self.context, job=self.job.changed(hyperparameters)))
        if _has_balanced_rays(self.context):
            fields["options"] = {"min_share": BALANCED_MIN_SHARE}
        return tuned.spec(
            ray,
            role="tune",
            hyperparameters=hyperparameters,
            average=self.job.adaptive and self.info.improves,
            sampler_attrs={"ray": self._rays.index(ray)},
            **fields,
        )

    def _study(self, trials: list[Trial]) -> Study:
        self._rays = self._rays or _search_rays(self.context, trials)
        return Study(self.job, len(self._rays))


def stored_study(header: Header, trials: list[Trial]) -> tuple[Study, Settings]:
    """The study of a stored sweep that has a `tune` section."""
    job = Job.model_validate(header.job)
    context = SamplerContext(job, header.info, header.axes, job.method[0], job.train.seed)
    return Study(job, len(_search_rays(context, trials))), group_by_setting(trials)


def _search_rays(context: SamplerContext, trials: list[Trial]) -> list[Ray]:
    """The rays that every setting is scored on. Those in use stay, even if the job's own have grown since."""
    assert context.job.tune is not None
    count = context.job.tune.rays
    if _has_balanced_rays(context):
        return fan(count, context.info, BALANCED_INSET)
    by_index = {trial.spec.sampler_attrs["ray"]: trial.spec.ray for trial in trials if trial.spec.role == "tune"}
    in_use = [by_index[index] for index in sorted(by_index)]
    rays = fixed_rays(context)
    count = max(min(count, len(rays)), len(in_use))
    spread = [rays[int((i + 0.5) * len(rays) / count)] for i in range(count)]
    return (in_use + [ray for ray in spread if ray not in in_use])[:count]


def _has_balanced_rays(context: SamplerContext) -> bool:
    return context.job.adaptive and not context.info.improves


def _finalist_count(study: Study) -> int:
    if not study.tune.prune:
        return study.size
    return max(math.ceil(study.size * KEPT_PERCENT / 100), 2)


def _finalists(study: Study, settings: Settings) -> list[list[Trial]]:
    """The trials of each setting that has earned the other rays."""
    scored = [own for own in settings.values() if own[0].has_model]
    scored.sort(key=lambda own: study.score(own[0], own[0].result.val))
    return scored[: _finalist_count(study)]


def _without_search(trials: list[Trial]) -> list[Trial]:
    return [trial for trial in trials if trial.spec.role != "tune"]
