"""The rival: the better of an even weighted sum and smooth Chebyshev, tuned and trained from scratch."""

import numpy as np

import paretosweep as ps
from benchmarks.suite import scoring, training
from benchmarks.suite.cache import Cache
from benchmarks.suite.even import even_preferences
from benchmarks.suite.problems import TUNING, build, objectives

METHODS = ("weighted-sum", "smooth-chebyshev")
RAYS = 12
SEEDS = (0, 1, 2)
TUNING_SEED = 100
TUNING_RAYS = (0, 3, 6, 8, 11)
FIRST_STEPS = 400
LEVEL = 1.01  # training has levelled off when twice the steps gain less than this factor


def learning_rate(position):
    """The endless grid ..., 0.003, 0.01, 0.03, ..., with 0.01 at position 0."""
    decade, odd = divmod(position, 2)
    return float(f"{3 if odd else 1}e{decade - 2}")


class Rival:
    """Tunes and trains both methods, or reads them from the cache.

    Attributes:
        train: Each method's `steps` and `lr`.
        worst: The hypervolume reference point, beyond both methods' fronts on test.
        method: The one with the higher mean test hypervolume.
    """

    def __init__(self, problem, cache):
        self.problem = problem
        self.cache = cache
        self.names = objectives(problem)
        self.train = self._tune()
        runs = [self.run(method, seed) for method in METHODS for seed in SEEDS]
        self.worst = scoring.worst_point(runs, "test")
        self.method = max(METHODS, key=self._mean_volume)

    def run(self, method, seed):
        return self._sweep(method, range(RAYS), seed=seed, **self.train[method])

    def score(self, run, seed):
        own = self.run(self.method, seed)
        return scoring.volume(run, "test", self.worst) / scoring.volume(own, "test", self.worst)

    def fraction_of_steps(self, run):
        return run["steps"] / (RAYS * self.train[self.method]["steps"])

    def equal_weight_loss(self, seed):
        """The mean test loss of one plain model with equal weights."""
        train = self.train["weighted-sum"] | {"seed": seed}
        weights = np.full(len(self.names), 1 / len(self.names))

        def compute():
            return training.as_run([training.weighted_sum(self.problem, weights, **train)], self.names)

        return np.mean(self.cache.get({"method": "equal-weights", **train}, compute)["test"])

    def _mean_volume(self, method):
        return np.mean([scoring.volume(self.run(method, seed), "test", self.worst) for seed in SEEDS])

    def _tune(self):
        """Double the steps until the better method levels off, with both learning rates at their best."""
        steps = FIRST_STEPS
        positions = dict.fromkeys(METHODS, 0)
        while True:
            positions = {method: self._climb(method, steps, positions[method]) for method in METHODS}
            short = [self._trial(method, steps, positions[method]) for method in METHODS]
            long = [self._trial(method, 2 * steps, positions[method]) for method in METHODS]
            volumes = _validation_volumes(short + long)
            if max(volumes[len(short) :]) < LEVEL * max(volumes[: len(short)]):
                return {method: {"steps": steps, "lr": learning_rate(positions[method])} for method in METHODS}
            steps *= 2

    def _climb(self, method, steps, position):
        """Widen the grid about `position` until the best learning rate lies inside it."""
        grid = [position - 1, position, position + 1]
        while True:
            volumes = _validation_volumes([self._trial(method, steps, place) for place in grid])
            best = grid[np.argmax(volumes)]
            if best == grid[0]:
                grid.insert(0, best - 1)
            elif best == grid[-1]:
                grid.append(best + 1)
            else:
                return best

    def _trial(self, method, steps, position):
        return self._sweep(method, TUNING_RAYS, seed=TUNING_SEED, steps=steps, lr=learning_rate(position))

    def _sweep(self, method, rays, **train):
        def compute():
            results = []
            for weights in even_preferences(RAYS, len(self.names))[list(rays)]:
                try:
                    results.append(self._model(method, weights, train))
                except ps.TrainingError:  # it diverged, so the front goes without it
                    continue
            return training.as_run(results, self.names)

        return self.cache.get({"method": method, "rays": list(rays), **train}, compute)

    def _model(self, method, weights, train):
        if method == "weighted-sum":
            return training.weighted_sum(self.problem, weights, **train)
        return training.smooth_chebyshev(self.problem, dict(zip(self.names, weights, strict=True)), **train)


def tuning_rivals(folder):
    """By name, those of the tuning problems, with their runs cached in this folder."""
    problems = {name: build(name) for name in TUNING}
    return {name: Rival(problem, Cache(folder, name, problem)) for name, problem in problems.items()}


def _validation_volumes(runs):
    worst = scoring.worst_point([run for run in runs if run["val"]], "val")
    return [scoring.volume(run, "val", worst) if run["val"] else 0.0 for run in runs]
