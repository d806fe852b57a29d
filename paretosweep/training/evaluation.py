"""Losses and metrics of whole splits, equal to those of one call on all rows."""

import contextlib
import itertools
from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from paretosweep.errors import InputError
from paretosweep.training.channels_last import channels_last, stacks_that_gain
from paretosweep.training.comparing import REPEATED, differ, rounding_tolerance
from paretosweep.training.device import call, widen
from paretosweep.training.eval_mode import evaluating
from paretosweep.training.joining import BatchingError, Joiner
from paretosweep.training.layouts import CONSTANTS, Layouts, find_layouts, shape_of
from paretosweep.training.model_state import ModelState
from paretosweep.training.problem import Problem
from paretosweep.training.scoring import needs_autograd, score
from paretosweep.training.seeding import isolated_randomness, reseed
from paretosweep.training.settings import Settings
from paretosweep.training.splits import Batch, Split
from paretosweep.training.trees import map_leaves, map_tensors, tensors

GATHER_LIMIT = 4 << 30  # bytes of outputs and targets
ONE_CALL_LIMIT = 256 << 20  # bytes of inputs, for a model that has to see a split in one call
PROBE_ROWS = 64
ROOTS = ("output", "target")


class Gathered(tuple[Any, Any]):
    """A split's `(output, target)`, with what resampling needs to know about its rows."""

    layouts: Layouts
    split: Split

    def __new__(cls, pair: Batch, layouts: Layouts, split: Split) -> Self:
        gathered = super().__new__(cls, pair)
        gathered.layouts = layouts
        gathered.split = split
        return gathered


class Evaluator:
    """Scores a model without changing it or the random generators."""

    def __init__(self, problem: Problem, splits: Mapping[str, Split], settings: Settings) -> None:
        self.problem = problem
        self.splits = splits
        self.seed = settings.seed
        self.batch_size = settings.eval_batch_size or 2 * settings.batch_size
        self.sample_rows = settings.scored_rows
        self._needs_autograd = False
        self._stateful = False  # the model's forward pass changes what later batches give, even in eval mode
        self._layouts: dict[str, Layouts] = {}

    def evaluate(self, state: ModelState, name: str, with_metrics: bool = True) -> tuple[dict[str, float], Gathered]:
        """A split's values, and what they were computed from.

        With metrics, the values may be reported, so the way in which batches are joined is verified anew.
        """
        try:
            gathered = self.gather(state, name, verify=with_metrics)
            return self.score(gathered, with_metrics), gathered
        except BatchingError:
            if name != "train":
                raise
        # Only a sample of the training split is promised, and a single batch needs no joining.
        split = self._split(name, self.batch_size)
        with self._session(state, self.seed):
            gathered = Gathered(self._call(state, next(split.in_order(self.batch_size))), {}, split)
        return self.score(gathered, with_metrics), gathered

    def score(self, gathered: Batch, with_metrics: bool = True, seed: int | None = None) -> dict[str, float]:
        with isolated_randomness(self.seed if seed is None else seed):
            return score(self.problem, gathered, with_metrics)

    def gather(self, state: ModelState, name: str, verify: bool = True) -> Gathered:
        """The outputs and targets of a whole split, or of the training split's sample."""
        return self.gather_from(state, name, self._split(name, self.sample_rows), self.batch_size, self.seed, verify)

    def for_resampling(self, state: ModelState, name: str, gathered: Any) -> Gathered:
        """What `evaluate` has returned has every row already."""
        return gathered

    def losses_at(self, state: ModelState, name: str, split: Split, size: int, seed: int) -> dict[str, float]:
        """The objectives with any batch size and seed."""
        gathered = self.gather_from(state, name, split, size, seed, verify=False)
        return self.score(gathered, with_metrics=False, seed=seed)

    def gather_from(self, state: ModelState, name: str, split: Split, size: int, seed: int, verify: bool) -> Gathered:
        """The outputs and targets of `split`, with any batch size and seed."""
        verify = verify or name not in self._layouts
        if self._stateful and split.rows is not None:
            size = split.rows
            split = split.rebatched(size)
        with self._session(state, seed):
            batches = split.in_order(size)
            first = next(batches, None)
            if first is None:
                raise InputError(f"Problem: `{name}` gave no batch. It must be readable again for each evaluation.")
            spare = map_tensors(torch.clone, first) if verify else None
            reseed(seed)
            parts, lengths = self._run(state, itertools.chain([first], batches))
            stateful = spare is not None and len(parts) > 1 and self._changed(state, spare, parts[0], seed)
            if verify and not stateful:
                self._layouts[name] = self._probe(state, split, size)
        if stateful:
            self._require_one_call(name, split, first, len(parts))
            self._stateful = True
            return self.gather_from(state, name, split, size, seed, verify)
        layouts = self._layouts[name]
        if len(parts) == 1:
            return Gathered(parts[0], layouts, split)
        joiner = Joiner(layouts, lengths, summarised=self.problem.summary is not None)
        outputs, targets = zip(*parts, strict=True)
        return Gathered((joiner.join(ROOTS[0], outputs), joiner.join(ROOTS[1], targets)), layouts, split)

    def _split(self, name: str, sample_rows: int) -> Split:
        if name != "train":
            return self.splits[name]
        groups = None if self.problem.summary else self.problem.groups
        return self.splits[name].sample(sample_rows, groups)

    @contextlib.contextmanager
    def _session(self, state: ModelState, seed: int) -> Iterator[None]:
        with (
            isolated_randomness(seed),
            evaluating(state),
            channels_last(stacks_that_gain(state.model)),
            torch.no_grad(),
        ):
            yield

    def _run(self, state: ModelState, batches: Iterator[Batch]) -> tuple[list[Batch], list[set[int]]]:
        """Each batch's results, and the first dimensions of its tensors."""
        parts: list[Batch] = []
        lengths = []
        size = 0
        for batch in batches:
            lengths.append({shape[0] for shape in map(shape_of, tensors(batch)) if shape})
            part = self._call(state, batch, keep_objects=not parts)
            parts.append(part)
            size += sum(tensor.nbytes for tensor in tensors(part) if tensor.layout == torch.strided)
            if size > GATHER_LIMIT:
                raise InputError(
                    f"A split's outputs take over {GATHER_LIMIT >> 30} GiB. Give the Problem a `summary` "
                    "that shrinks each batch; see 'Large outputs' in docs/problems.md."
                )
        return parts, lengths

    def _call(self, state: ModelState, batch: Batch, keep_objects: bool = True) -> Batch:
        """A copy of one batch's output and target. Objects that cannot be joined need not be kept in memory."""
        inputs, target = batch
        output = map_tensors(lambda tensor: widen(tensor.detach()), self._forward(state, inputs))
        part = (output, target) if self.problem.summary is None else self.problem.summary(output, target)

        def copied(leaf: Any) -> Any:
            if isinstance(leaf, Tensor):
                return leaf.detach().clone()  # it may be a parameter, or memory that the next call reuses
            if isinstance(leaf, np.ndarray):
                return leaf.copy()
            if keep_objects or isinstance(leaf, (*CONSTANTS, torch.Size)):
                return leaf
            return object()

        return map_leaves(copied, part[0]), map_leaves(copied, part[1])

    def _forward(self, state: ModelState, inputs: Any) -> Any:
        if not self._needs_autograd:
            try:
                return call(state.model, inputs)
            except RuntimeError as error:
                if not needs_autograd(error):
                    raise
                self._needs_autograd = True  # the forward pass takes a derivative
        with torch.enable_grad():
            return call(state.model, inputs)

    def _changed(self, state: ModelState, batch: Batch, before: Batch, seed: int) -> bool:
        """Whether the first batch gives something else now, after all the others."""
        reseed(seed)
        on_cpu = all(tensor.is_cpu for tensor in tensors(before))
        return differ(before, self._call(state, batch), REPEATED if on_cpu else rounding_tolerance(state.model))

    def _require_one_call(self, name: str, split: Split, batch: Batch, batches: int) -> None:
        size = batches * sum(tensor.nbytes for tensor in tensors(batch[0]))
        if self._stateful or split.rows is None or size > ONE_CALL_LIMIT:
            raise BatchingError(
                f"The model gives another output for the same rows of `{name}` after it has seen others, and the "
                "split cannot be evaluated in one call. Let its buffers and observers change only while "
                "`self.training` is true, and draw random numbers from torch's global generator."
            )

    def _probe(self, state: ModelState, split: Split, size: int) -> Layouts:
        """The layouts of the outputs and targets. They are empty if the problem takes only its own batches."""
        try:
            excerpt = split.excerpt(min(max(size, 2), PROBE_ROWS))
            if excerpt is None or excerpt.items < 2:
                return {}
            middle = excerpt.items // 2
            spans = (slice(None), slice(middle), slice(middle, None), slice(None))
            results = [self._call(state, excerpt.batch(span)) for span in spans]
        except Exception:  # the split's own batches ran, so this is a model or a collation for one batch size
            return {}
        tolerance = rounding_tolerance(state.model) if excerpt.independent else None
        layouts: Layouts = {}
        for root, (whole, *halves, reseeded) in zip(ROOTS, zip(*results, strict=True), strict=True):
            layouts |= find_layouts(root, whole, halves, reseeded, tolerance)
        return layouts
