"""The search over settings, with Optuna. The study is rebuilt from the trials for every question."""

import json
import math
import tempfile
import warnings
from pathlib import Path
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState, create_trial

from paretosweep.methods.ray import Ray
from paretosweep.sweep.job import Job, Range, flatten
from paretosweep.sweep.rays import missing_rays
from paretosweep.sweep.records import Trial, Values

RUNGS = [0.2, 0.5]  # shares of the first ray's steps at which a setting may be pruned
optuna.logging.set_verbosity(optuna.logging.WARNING)


class Search:
    """Scores each setting on the same rays, one after another, by the mean of one scalar per ray.

    With pruning, all settings run on the first ray before the best quarter go on to the others.
    """

    def __init__(self, job: Job, rays: list[Ray], options: dict[str, Any] | None = None) -> None:
        assert job.tune is not None
        self.job, self.tune, self.rays, self.options = job, job.tune, rays, options or {}
        self.own = flatten(job.model_dump())
        self.space = {key: self._distribution(key, values) for key, values in self.tune.space.items()}
        self.count = int(min(self.tune.trials, math.prod(map(_size, self.space.values()))))
        self.finalists = max(math.ceil(self.count / 4), 2) if self.tune.prune else self.count

    def _distribution(self, key: str, values: list[Any] | Range) -> BaseDistribution:
        if isinstance(values, list):
            return CategoricalDistribution([_choice(value) for value in values])
        if isinstance(values.low, int) and isinstance(values.high, int) and not isinstance(self.own.get(key), float):
            return IntDistribution(values.low, values.high, log=values.log)
        return FloatDistribution(values.low, values.high, log=values.log)

    def _scalar(self, ray: Ray, values: Values) -> float:
        # Adaptive placement has no rays of its own yet, and a Chebyshev value from the untrained model
        # would be ruled by any objective that starts at its best, as a fairness gap does.
        value = ray.chebyshev(values)
        return sum(ray.gaps(values)) if self.job.adaptive and value < math.inf else value

    def _settings(self, trials: list[Trial]) -> dict[int, list[Trial]]:
        settings: dict[int, list[Trial]] = {}
        for trial in sorted(trials, key=lambda trial: trial.placement.get("ray", 0)):
            if trial.role == "tune" and trial.setting is not None:
                settings.setdefault(trial.setting, []).append(trial)
        return dict(sorted(settings.items()))

    def _frozen(self, number: int, group: list[Trial], rays: int) -> FrozenTrial:
        first, group = group[0], group[:rays]
        seen = [*first.reached, first.val] if first.usable else first.reached
        steps = {step: self._scalar(first.ray, values) for step, values in enumerate(seen)}
        state, value = TrialState.PRUNED, None  # unlike a failed one, a pruned setting teaches the sampler to keep away
        if any(trial.status == "running" for trial in group):
            state = TrialState.RUNNING
        elif len(group) == rays and all(trial.usable for trial in group):
            state, value = TrialState.COMPLETE, sum(self._scalar(t.ray, t.val) for t in group) / len(group)
        return create_trial(
            state=state,
            value=value,
            params={key: _choice(value) for key, value in first.changes.items()},
            distributions=self.space,
            intermediate_values=steps,
            user_attrs={"setting": number, "trials": [trial.trial for trial in group]},
        )

    def study(self, trials: list[Trial], seed: int = 0, storage: Any = None, early: bool = False) -> optuna.Study:
        """An `early` study scores the settings on their first ray alone."""
        rays = 1 if early else len(self.rays)
        with warnings.catch_warnings(action="ignore"):
            sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=6, constant_liar=True)
        study = optuna.create_study(study_name=self.job.name, sampler=sampler, storage=storage)
        study.add_trials(self._frozen(number, group, rays) for number, group in self._settings(trials).items())
        return study

    def _going_on(self, settings: dict[int, list[Trial]]) -> list[list[Trial]]:
        """The settings that have earned the other rays."""
        groups = [g for g in settings.values() if g[0].usable and all(trial.status != "failed" for trial in g)]
        return sorted(groups, key=lambda group: self._scalar(group[0].ray, group[0].val))[: self.finalists]

    def left(self, trials: list[Trial]) -> int:
        """About how many trials may yet start; zero only once there are none."""
        settings = self._settings(trials)
        unstarted, chosen = max(self.count - len(settings), 0), self._going_on(settings)
        undecided = unstarted + sum(group[0].status == "running" for group in settings.values())
        promised = sum(max(len(self.rays) - len(group), 0) for group in chosen)
        return unstarted + promised + min(undecided, self.finalists - len(chosen)) * (len(self.rays) - 1)

    def propose(self, trials: list[Trial]) -> Trial | None:
        settings = self._settings(trials)
        for group in self._going_on(settings) if len(settings) >= self.count or not self.tune.prune else ():
            if len(group) < len(self.rays):
                ray = missing_rays(self.rays, group, listed=True)[0]
                return self._plan(group[0].setting or 0, group[0].changes, ray, [])
        if len(settings) >= self.count:
            return None
        number = min(set(range(len(settings) + 1)) - settings.keys())
        taken = [group[0].changes for group in settings.values()]
        study = self.study(trials, seed=(self.job.train.seed * 1009 + number) % 2**32, early=self.tune.prune)
        if number == 0:  # begin with the job's own values, where the space holds them
            study.enqueue_trial({key: self.own[key] for key in self.space if self._holds(key)})
        for attempt in range(1000):  # the sampler may repeat itself among few choices
            if attempt == 3:
                study.sampler = optuna.samplers.RandomSampler(seed=number)
            params = study.ask(self.space).params
            changes = {key: self._value(key, params[key]) for key in self.space}
            if changes not in taken:
                break
        return self._plan(number, changes, self.rays[0], RUNGS if self.tune.prune else [])

    def _holds(self, key: str) -> bool:
        values, own = self.tune.space[key], self.own.get(key)
        if isinstance(values, list):
            return key in self.own and own in values and own == _choice(own)
        return isinstance(own, int | float) and values.low <= own <= values.high

    def _value(self, key: str, param: Any) -> Any:
        values = self.tune.space[key]
        return next(value for value in values if _choice(value) == param) if isinstance(values, list) else param

    def _plan(self, number: int, changes: dict[str, Any], ray: Ray, milestones: list[float]) -> Trial:
        plan = Trial(role="tune", setting=number, changes=changes, options=self.options, **vars(ray))
        plan.milestones, plan.placement = list(milestones), {"ray": self.rays.index(ray)}
        return plan

    def should_prune(self, trial: Trial, trials: list[Trial]) -> bool:
        """Whether the setting lags behind the best quarter of those that finished their first ray."""
        study = self.study(trials, early=True)
        current = next(other for other in study.trials if other.user_attrs["setting"] == trial.setting)
        diverged = not math.isfinite(self._scalar(trial.ray, trial.reached[-1]))
        return diverged or bool(optuna.pruners.PercentilePruner(25, n_startup_trials=1).prune(study, current))

    def best(self, trials: list[Trial]) -> tuple[int, dict[str, Any]] | None:
        """The number and the values of the best setting."""
        if not (complete := self.study(trials).get_trials(states=[TrialState.COMPLETE])):
            return None
        number = min(complete, key=lambda trial: trial.values[0]).user_attrs["setting"]
        return number, self._settings(trials)[number][0].changes

    def export(self, trials: list[Trial]) -> tuple[bytes, dict[str, Any]]:
        """The study as an SQLite file, and its summary: settings, the best of them, and importances."""
        with tempfile.TemporaryDirectory() as folder:
            storage = optuna.storages.RDBStorage(f"sqlite:///{folder}/optuna.db")
            self.study(trials, storage=storage)
            storage.engine.dispose()
            database = Path(folder, "optuna.db").read_bytes()
        study = self.study(trials)
        # Importances come from the first rung, which the poor settings reach too.
        early, importances = optuna.create_study(), {}
        for trial in study.trials:
            if math.isfinite(value := trial.intermediate_values.get(0, math.inf)):
                early.add_trial(create_trial(params=trial.params, distributions=self.space, value=value))
        if len({trial.value for trial in early.trials}) > 1:
            with warnings.catch_warnings(action="ignore"):
                importances = optuna.importance.get_param_importances(early)
        settings = [
            {"setting": t.user_attrs["setting"], "state": t.state.name.lower(), "score": t.value, **t.params}
            for t in study.trials
        ]
        number, values = self.best(trials) or (None, {})
        summary = {"best_setting": number, "best": values, "settings": settings}
        return database, summary | {"importances": {key: float(value) for key, value in importances.items()}}


def _size(distribution: BaseDistribution) -> float:
    if isinstance(distribution, IntDistribution):
        return distribution.high - distribution.low + 1
    return len(distribution.choices) if isinstance(distribution, CategoricalDistribution) else math.inf


def _choice(value: Any) -> Any:
    """Optuna stores plain values only."""
    return json.dumps(value) if isinstance(value, list | dict) else value
