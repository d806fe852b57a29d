"""A plain sampler to compare with: weighted sums on the normals of chords, warm starts and averaging."""

import itertools
import math
from collections import Counter
from dataclasses import replace

import moocore
import numpy as np

from benchmarks.suite import training
from benchmarks.suite.problems import objectives, validation_losses

MANY = 7  # from this many objectives on, every model starts from one with equal weights
# Fractions of the job's steps, before they are fitted to the budget:
SCRATCH = 0.65
WARM = 0.22
PARENT = 1.5
DISCOUNT = 0.3  # on a hole, for each earlier try
EDGE = 0.02  # an extreme point's weight on each other objective


class PlainSampler:
    """Trains `rays` models in the fraction `budget` of the steps that as many full ones would take."""

    def __init__(self, problem, rays, budget, steps, lr, seed):
        self.problem = problem
        self.names = objectives(problem)
        self.rays = rays
        self.lr = lr
        self.seed = seed
        m = len(self.names)
        planned = PARENT + WARM * (rays - 1) if m >= MANY else SCRATCH * (m + 1) + WARM * (rays - m - 1)
        self.steps = steps * budget * rays / planned
        self.results = []
        self.tries = Counter()

    def run(self):
        m = len(self.names)
        equal = np.full(m, 1 / m)
        extremes = EDGE + (1 - m * EDGE) * np.eye(m)
        if m >= MANY:
            self._train(equal, PARENT)
            for weights in extremes:
                self._train(weights, WARM, start=self.results[0].model.state_dict())
        else:
            for weights in (equal, *extremes):
                self._train(weights, SCRATCH)
        while len(self.results) < self.rays:
            self._fill_hole()
        return training.as_run(self.results, self.names)

    def _fill_hole(self):
        points = np.array(training.as_run(self.results, self.names)["val"])
        span = np.ptp(points, axis=0)
        scaled = points / span

        def worth(pair):
            sides = np.sort(np.abs(scaled[pair[0]] - scaled[pair[1]]))
            return sides[-2:].prod() * DISCOUNT ** self.tries[pair]

        first, second = max(_neighbours(scaled), key=worth)
        self.tries[first, second] += 1
        weights = _normal(scaled[first] - scaled[second]) / span
        weights /= weights.sum()
        parents = [0, 0] if len(self.names) >= MANY else [first, second]
        self._train(weights, WARM, start=self._best_interpolation(parents, weights))

    def _best_interpolation(self, parents, weights):
        first, second = (self.results[parent].model.state_dict() for parent in parents)
        floats = [key for key in first if first[key].is_floating_point()]
        states = [first | {key: first[key].lerp(second[key], way) for key in floats} for way in (0, 0.25, 0.5, 0.75, 1)]

        def weighted_loss(state):
            losses = validation_losses(self.problem, self._load(state))
            return weights @ list(losses.values())

        return min(states, key=weighted_loss)

    def _load(self, state):
        model = self.problem.model()
        model.load_state_dict(state)
        return model

    def _train(self, weights, length, start=None):
        steps = int(length * self.steps)
        train = {"steps": steps, "lr": self.lr, "seed": self.seed, "eval_every": math.ceil(steps / 5)}
        problem = self.problem
        if start is not None:
            problem = replace(problem, model=lambda: self._load(start))
            train |= {"warmup": 0.1, "seed": self.seed + 1000 * len(self.results)}
        self.results.append(training.weighted_sum(problem, weights, schedule="linear", average=True, **train))


def _neighbours(points):
    """The pairs of the front that have no other of its points in the ball between them."""
    front = np.flatnonzero(moocore.is_nondominated(points))
    if len(front) < 2:
        front = np.arange(len(points))
    return [
        (first, second)
        for first, second in itertools.combinations(front, 2)
        if ((points[front] - points[first]) * (points[front] - points[second])).sum(axis=1).min() >= 0
    ]


def _normal(chord):
    """Positive weights under which both ends of the chord have the same sum."""
    rise = chord.clip(min=0).sum()
    fall = -chord.clip(max=0).sum()
    return np.where(chord > 0, fall, rise) if rise and fall else np.ones(len(chord))
