"""Scores a problem with a `step`, batch by batch. No output of the model is kept."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import nn

from paretosweep.errors import InputError
from paretosweep.training.batch_means import BatchMeans, Summand
from paretosweep.training.eval_mode import evaluating
from paretosweep.training.evaluation import Evaluator
from paretosweep.training.model_state import ModelState
from paretosweep.training.problem import Problem, means_of
from paretosweep.training.scoring import as_numbers, needs_autograd, require_other_names
from paretosweep.training.seeding import isolated_randomness
from paretosweep.training.settings import SAMPLE_ROWS, Settings
from paretosweep.training.sources import Round, Sources
from paretosweep.training.splits import Split
from paretosweep.training.tracing import MeanTracer
from paretosweep.training.trees import map_leaves

FEWEST_BATCHES = 16  # for a standard error. A split with fewer is scored again, in about twice as many.


class StepEvaluator:
    """Scores a model without changing it or the random generators."""

    def __init__(self, problem: Problem, splits: Mapping[str, Any], settings: Settings) -> None:
        self.problem = problem
        self.splits: Mapping[str, Sources] = splits
        self.seed = settings.seed
        self.batch_size = settings.eval_batch_size or 2 * settings.batch_size
        self._needs_autograd = False

    @property
    def sample_rows(self) -> int:
        """At most this many training rows are scored: as many as `val` has, since a step is often costly."""
        return min(self.splits["val"].rows or SAMPLE_ROWS, SAMPLE_ROWS)

    def evaluate(self, state: ModelState, name: str, with_metrics: bool = True) -> tuple[dict[str, float], BatchMeans]:
        """A split's values, and what they were pooled from."""
        split = self.splits[name]
        if name == "train":
            split = split.sample(self.sample_rows, None)
        means = self._pool(state, split, self.batch_size, self.seed, with_metrics)
        return means.values, means

    def gather(self, state: ModelState, name: str) -> BatchMeans:
        """A split's means, for resampling."""
        _, means = self.evaluate(state, name)
        return self.for_resampling(state, name, means)

    def for_resampling(self, state: ModelState, name: str, means: Any) -> BatchMeans:
        """What `evaluate` has just returned, or the same from smaller batches if it has too few."""
        size = max(means.rows // (2 * FEWEST_BATCHES), 2)
        split = self.splits[name]
        if means.units >= FEWEST_BATCHES or size >= split.batch_size(self.batch_size):
            return means
        try:
            return self._pool(state, split.rebatched(size), size, self.seed, with_metrics=True)
        except Exception:  # the split's own batches ran, so this is a model or a collation for one batch size
            return means

    def losses_at(self, state: ModelState, name: str, split: Any, size: int, seed: int) -> dict[str, float]:
        """The objectives with any batch size and seed."""
        return self._pool(state, split, size, seed, with_metrics=False).values

    def _pool(self, state: ModelState, split: Sources, size: int, seed: int, with_metrics: bool) -> BatchMeans:
        batches = []
        rows: Counter[str] = Counter()
        with isolated_randomness(seed), evaluating(state), torch.no_grad():
            for drawn in split.rounds(size):
                rows.update(drawn.rows)
                summands = self._measure("step", state.model, split, drawn, size)
                if with_metrics and self.problem.metrics is not None:
                    metrics = self._measure("metrics", state.model, split, drawn, size)
                    require_other_names(summands, metrics)
                    summands |= metrics
                batches.append(summands)
        return BatchMeans.of(batches, max(rows.values()))

    def _measure(
        self, field: str, model: nn.Module, split: Sources, drawn: Round, size: int
    ) -> dict[str, list[Summand]]:
        def call() -> Any:
            own = map_leaves(lambda leaf: leaf, drawn.batches)  # new containers, since a step may pop from them
            return getattr(self.problem, field)(model, split.batch(own))

        if not self._needs_autograd:
            try:
                return summands_of(field, call, drawn, split.batch_size(size))
            except RuntimeError as error:
                if not needs_autograd(error):
                    raise
                self._needs_autograd = True  # the step takes a derivative
        with torch.enable_grad():
            summands = summands_of(field, call, drawn, split.batch_size(size))
        model.zero_grad()  # in case it did so with backward()
        return summands


def summands_of(field: str, call: Callable[[], Any], drawn: Round, batch_size: int) -> dict[str, list[Summand]]:
    """The terms of each value that `call` returns for this round. `field` names the function in messages."""
    tracer = MeanTracer(drawn.batches if len(drawn.batches) > 1 else {}, batch_size)
    with torch.compiler.set_stance("force_eager"), tracer:
        returned = call()
    as_numbers(field, means_of(returned))
    summands = {}
    for name, value in returned.items():
        if isinstance(value, tuple) and not float(value[1]) >= 0:
            raise InputError(f"{field}: {name!r} has the count {float(value[1])}. Give what it is a mean over.")
        terms = [tracer.term(*value)] if isinstance(value, tuple) else tracer.verified_terms(value)
        summands[name] = [
            Summand(mean.item(), weight.item(), sum(drawn.rows[source] for source in sources or drawn.rows), is_firm)
            for mean, weight, sources, is_firm, _ in terms
        ]
    return summands


AnyEvaluator = Evaluator | StepEvaluator


def evaluator_for(problem: Problem, splits: Mapping[str, Split], settings: Settings) -> AnyEvaluator:
    kind = Evaluator if problem.step is None else StepEvaluator
    return kind(problem, splits, settings)
