"""The Optuna study of a hyperparameter search. It is rebuilt from the trials for every question.

A setting is one choice of hyperparameters. It is one trial of the study, and a few trials of the sweep.
"""

import json
import math
import tempfile
import warnings
from pathlib import Path
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState, create_trial

from paretosweep.job.keys import flatten
from paretosweep.job.schema import Job, Range
from paretosweep.store.trial import Trial, Values

RANDOM_SETTINGS = 6  # before TPE begins to model them
TPE_ATTEMPTS = 3  # among few choices TPE may repeat itself, and then random ones are tried
MAX_ATTEMPTS = 1000
KEPT_PERCENT = 25

Settings = dict[int, list[Trial]]  # each setting's trials, by its number
optuna.logging.set_verbosity(optuna.logging.WARNING)


def group_by_setting(trials: list[Trial]) -> Settings:
    """The search's trials, with each setting's in the order of their rays."""
    settings: Settings = {}
    searched = [trial for trial in trials if trial.spec.role == "tune"]
    for trial in sorted(searched, key=lambda trial: trial.spec.sampler_attrs["ray"]):
        assert trial.spec.setting is not None
        settings.setdefault(trial.spec.setting, []).append(trial)
    return dict(sorted(settings.items()))


class Study:
    """Scores a setting by the mean of one scalar for each of its `ray_count` rays."""

    def __init__(self, job: Job, ray_count: int) -> None:
        assert job.tune is not None
        self.job = job
        self.tune = job.tune
        self.ray_count = ray_count
        self.job_values = flatten(job.model_dump())
        self.space = {key: self._distribution(key, values) for key, values in self.tune.space.items()}
        self.size = int(min(self.tune.trials, math.prod(map(_choice_count, self.space.values()))))

    def score(self, trial: Trial, values: Values) -> float:
        # Adaptive placement has no rays of its own yet, and a Chebyshev value from the untrained model
        # would be ruled by any objective that starts at its best, as a fairness gap does.
        ray = trial.spec.ray
        chebyshev = ray.chebyshev(values)
        if self.job.adaptive and chebyshev < math.inf:
            return sum(ray.weighted_losses(values))
        return chebyshev

    def suggest(self, settings: Settings, number: int) -> dict[str, Any]:
        """Hyperparameters that no setting has yet. The first are the job's own, where the space holds them."""
        rays = 1 if self.tune.prune else self.ray_count
        study = self._rebuild(settings, rays, seed=(self.job.train.seed * 1009 + number) % 2**32)
        if number == 0:
            study.enqueue_trial({key: self.job_values[key] for key in self.space if self._holds_job_value(key)})
        taken = [trials[0].spec.hyperparameters for trials in settings.values()]
        for attempt in range(MAX_ATTEMPTS):
            if attempt == TPE_ATTEMPTS:
                study.sampler = optuna.samplers.RandomSampler(seed=number)
            params = study.ask(self.space).params
            hyperparameters = {key: self._from_param(key, params[key]) for key in self.space}
            if hyperparameters not in taken:
                break
        return hyperparameters

    def should_prune(self, trial: Trial, earlier: Settings) -> bool:
        """Whether the trial lags behind the best quarter of the settings that finished their first ray."""
        if not math.isfinite(self.score(trial, trial.result.milestone_values[-1])):
            return True
        study = self._rebuild(earlier | {-1: [trial]}, rays=1)
        pruner = optuna.pruners.PercentilePruner(KEPT_PERCENT, n_startup_trials=1)
        return bool(pruner.prune(study, study.trials[-1]))

    def best_setting(self, settings: Settings) -> int | None:
        complete = self._rebuild(settings, self.ray_count).get_trials(states=[TrialState.COMPLETE])
        if not complete:
            return None
        return min(complete, key=lambda trial: trial.values[0]).user_attrs["setting"]

    def database(self, settings: Settings) -> bytes:
        """The study as an SQLite file."""
        with tempfile.TemporaryDirectory() as folder:
            storage = optuna.storages.RDBStorage(f"sqlite:///{folder}/optuna.db")
            self._rebuild(settings, self.ray_count, storage=storage)
            storage.engine.dispose()
            return Path(folder, "optuna.db").read_bytes()

    def summary(self, settings: Settings) -> dict[str, Any]:
        """The settings with their scores, the best of them, and the hyperparameters' importances."""
        trials = self._rebuild(settings, self.ray_count).trials
        best = self.best_setting(settings)
        rows = [
            {"setting": trial.user_attrs["setting"], "state": trial.state.name.lower(), "score": trial.value}
            | trial.params
            for trial in trials
        ]
        return {
            "best_setting": best,
            "best": {} if best is None else settings[best][0].spec.hyperparameters,
            "settings": rows,
            "importances": self._importances(trials),
        }

    def _importances(self, trials: list[FrozenTrial]) -> dict[str, float]:
        """From the first milestone, which the poor settings reach too."""
        study = optuna.create_study()
        for trial in trials:
            value = trial.intermediate_values.get(0, math.inf)
            if math.isfinite(value):
                study.add_trial(create_trial(params=trial.params, distributions=self.space, value=value))
        if len({trial.value for trial in study.trials}) < 2:
            return {}
        with warnings.catch_warnings(action="ignore"):
            importances = optuna.importance.get_param_importances(study)
        return {key: float(value) for key, value in importances.items()}

    def _rebuild(self, settings: Settings, rays: int, seed: int = 0, storage: Any = None) -> optuna.Study:
        """A study that scores the settings on their first `rays` rays."""
        with warnings.catch_warnings(action="ignore"):
            sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=RANDOM_SETTINGS, constant_liar=True)
        study = optuna.create_study(study_name=self.job.name, sampler=sampler, storage=storage)
        study.add_trials(self._frozen_trial(number, trials[:rays], rays) for number, trials in settings.items())
        return study

    def _frozen_trial(self, number: int, trials: list[Trial], rays: int) -> FrozenTrial:
        first = trials[0]
        seen = list(first.result.milestone_values)
        if first.has_model:
            seen.append(first.result.val)
        state = TrialState.PRUNED  # unlike a failed setting, a pruned one teaches TPE to keep away
        value = None
        if any(trial.running for trial in trials):
            state = TrialState.RUNNING
        elif len(trials) == rays and all(trial.has_model for trial in trials):
            state = TrialState.COMPLETE
            value = sum(self.score(trial, trial.result.val) for trial in trials) / rays
        return create_trial(
            state=state,
            value=value,
            params={key: _to_param(choice) for key, choice in first.spec.hyperparameters.items()},
            distributions=self.space,
            intermediate_values={step: self.score(first, values) for step, values in enumerate(seen)},
            user_attrs={"setting": number, "trials": [trial.number for trial in trials]},
        )

    def _distribution(self, key: str, values: list[Any] | Range) -> BaseDistribution:
        if isinstance(values, list):
            return CategoricalDistribution([_to_param(value) for value in values])
        job_has_float = isinstance(self.job_values.get(key), float)
        if isinstance(values.low, int) and isinstance(values.high, int) and not job_has_float:
            return IntDistribution(values.low, values.high, log=values.log)
        return FloatDistribution(values.low, values.high, log=values.log)

    def _holds_job_value(self, key: str) -> bool:
        values = self.tune.space[key]
        value = self.job_values.get(key)
        if isinstance(values, list):
            return key in self.job_values and value in values and value == _to_param(value)
        return isinstance(value, int | float) and values.low <= value <= values.high

    def _from_param(self, key: str, param: Any) -> Any:
        values = self.tune.space[key]
        if isinstance(values, Range):
            return param
        return next(value for value in values if _to_param(value) == param)


def _choice_count(distribution: BaseDistribution) -> float:
    if isinstance(distribution, IntDistribution):
        return distribution.high - distribution.low + 1
    if isinstance(distribution, CategoricalDistribution):
        return len(distribution.choices)
    return math.inf


def _to_param(value: Any) -> Any:
    """Optuna stores plain values only."""
    return json.dumps(value) if isinstance(value, list | dict) else value
