"""The ordinary step as a CUDA graph: forward pass, weighted backward pass, clipping and optimiser.

Between two calls of its rule, a method's weights are constants. So the graph reads them from a tensor, as it
does the batch and the learning rates, and leaves the losses on the device until the rule is due.
Steps that need a Gram matrix run eagerly.
"""

import contextlib
import functools
import itertools
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor

from paretosweep.methods.gradients import take_gradients
from paretosweep.methods.ray import Ray
from paretosweep.training.graphs import GRAPHS, NotCapturableError, Trace, host_state
from paretosweep.training.optimizers import take_step
from paretosweep.training.seeding import isolated_randomness
from paretosweep.training.splits import Batch
from paretosweep.training.stepper import Stepper
from paretosweep.training.trees import leaves, map_tensors, tensors

MATCHES = 2  # steps on which the graph must equal the eager step before it is used
TOLERANCE = 0.01  # of a step's length: kernels that add in any order make Adam's steps differ a little


class CapturingStepper(Stepper):
    """Replays its steps once a graph has matched the eager step, and else says why not in `eager_because`."""

    _graph: Any
    _captured: dict[str, list[Tensor]]

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._graph_class = GRAPHS[self.context.device.type]
        self._eager_steps = 0
        self._drop_graph()

    def aim(self, ray: Ray, method: str, options: Mapping[str, Any], steps: int) -> None:
        self.pause()
        self._drop_graph()
        super().aim(ray, method, options, steps)

    def pause(self) -> None:
        if self._graph is not None:
            self.engine.settle()
            self._may_have_moved = True

    def step(self, batches: Iterator[Batch], lr_factor: float) -> None:
        self.engine.settle()
        if self.eager_because or not self.engine.next_step_is_ordinary:
            super().step(batches, lr_factor)
            return
        if self._may_have_moved:
            self._may_have_moved = False
            if _addresses(self._changing()) != _addresses(self._captured):
                self._drop_graph()
        if self._matches < MATCHES:
            try:
                self._prove(batches, lr_factor)
            except NotCapturableError as error:
                self.eager_because = str(error)
                self._drop_graph()
            return
        batch = next(batches)
        if self._fits(batch):
            self.engine.count_step(self._replay(batch, lr_factor))
        else:
            super().step(iter([batch]), lr_factor)

    def _prove(self, batches: Iterator[Batch], lr_factor: float) -> None:
        """Take one eager step, and learn from it. Whatever else is tried is undone."""
        batch = next(batches)
        eager_step = functools.partial(super().step, itertools.chain([batch], batches), lr_factor)
        self._eager_steps += 1
        if self._eager_steps == 1:  # it fills caches and the optimiser's state
            eager_step()
        elif self._eager_steps == 2:
            before = host_state(self.model, self.context.device)
            eager_step()
            self._require_capturable(batch, before)
        elif self._graph is not None and not self._fits(batch):
            eager_step()
        else:
            start = _flattened(self._changing())
            try:
                replayed = self._try_graph(batch, lr_factor)
            finally:
                eager_step()
            _require_match(start, replayed, _flattened(self._changing()))
            self._matches += 1

    def _require_capturable(self, batch: Batch, before: dict[str, Any]) -> None:
        if self.settings.accumulate > 1 or self.settings.compile:
            raise NotCapturableError("train.accumulate or train.compile is set")
        if not all(group.get("fused") for group in self._groups()):
            raise NotCapturableError("its optimiser is not a fused Adam, AdamW or SGD")
        if not all(isinstance(leaf, Tensor | None) for leaf in leaves(batch)):
            raise NotCapturableError("its batches hold more than tensors")
        for change, value in host_state(self.model, self.context.device).items():
            if before.get(change) != value:
                raise NotCapturableError(f"its step {change}")

    def _try_graph(self, batch: Batch, lr_factor: float) -> dict[str, Tensor]:
        """The state that the graph gives on this batch."""
        try:
            if self._graph is None:
                with self._undone():
                    self._capture(batch)
            with self._undone():
                self._replay(batch, lr_factor)
                return _flattened(self._changing())
        except NotCapturableError:
            raise
        except Exception as error:  # one that has nothing to do with graphs comes again in the eager step
            first_line = str(error).partition("\n")[0]
            raise NotCapturableError(f"capturing it raised {type(error).__name__}: {first_line}") from None

    def _capture(self, batch: Batch) -> None:
        device = self.context.device
        self._batch = map_tensors(lambda tensor: tensor.detach().clone(), batch)
        self._inputs = tensors(self._batch)
        self._weights = torch.zeros(len(self.engine.weights), dtype=torch.float64, device=device)
        self._rates = [torch.zeros((), dtype=torch.float32, device=device) for _ in self._groups()]
        self._filled_weights = None
        self._captured = self._changing()  # which also keeps their memory from being reused
        if self.scaler:
            self.scaler.scale(self._weights)  # it makes its tensors on first use
        traces = [Trace(), Trace()]
        with self._rates_on_device(), warnings.catch_warnings(action="ignore"):
            for trace in traces:
                with self._graph_class.refusing_waits(), trace:
                    self._static_step()
            if traces[0].calls != traces[1].calls:
                raise NotCapturableError("its operators or their Python numbers change from step to step")
            self._graph = self._graph_class(self._static_step)

    def _static_step(self) -> Tensor:
        losses = self.losses(map_tensors(Tensor.detach, self._batch))
        row = self.engine.backward_on_device(losses, self._weights)
        take_step(self.optimizers, self._parameters, self.scaler, self.settings.clip)
        return row

    def _fits(self, batch: Batch) -> bool:
        return [tensor.shape for tensor in tensors(batch)] == [tensor.shape for tensor in self._inputs]

    def _replay(self, batch: Batch, lr_factor: float) -> Tensor:
        """Returns the losses. Numbers go to the device as the arguments of kernels, since a copy would wait."""
        for static, tensor in zip(self._inputs, tensors(batch), strict=True):
            static.copy_(tensor.detach())
        self._set_learning_rates(lr_factor)
        for rate, group in zip(self._rates, self._groups(), strict=True):
            rate.fill_(group["lr"])
        weights = self.engine.weights.tolist()
        if weights != self._filled_weights:
            self._filled_weights = weights
            for position, weight in enumerate(weights):
                self._weights[position].fill_(weight)
        self._graph.replay()
        return self._graph.output.clone()

    def _drop_graph(self) -> None:
        self._graph = None
        self._captured = {}
        self._matches = 0
        self._may_have_moved = False

    def _changing(self) -> dict[str, list[Tensor]]:
        """The tensors that a step may write to, by kind."""
        found = defaultdict(list)
        found["weights"] = list(self._parameters)
        for name, buffer in self.model.named_buffers():
            found[name.rpartition(".")[2]].append(buffer)
        for optimizer in self.optimizers:
            for state in optimizer.state.values():
                for key, value in state.items():
                    found[key].append(value)
        if self.scaler:
            found["loss scale"] = [self.scaler._scale, self.scaler._growth_tracker]
        return {
            kind: [t.detach() for t in tensors(group) if t.layout == torch.strided] for kind, group in found.items()
        }

    @contextlib.contextmanager
    def _undone(self) -> Iterator[None]:
        saved = [(tensor, tensor.clone()) for tensor in tensors(self._changing())]
        try:
            with isolated_randomness():
                yield
        finally:
            take_gradients(self._parameters)
            if self.scaler:
                self.scaler._per_optimizer_states.clear()  # of a step that broke off
            for tensor, value in saved:
                tensor.copy_(value)

    @contextlib.contextmanager
    def _rates_on_device(self) -> Iterator[None]:
        """Eager steps, rules and checkpoints keep plain numbers."""
        groups = self._groups()
        before = [dict(group) for group in groups]
        for group, rate in zip(groups, self._rates, strict=True):
            group.update(lr=rate, capturable=True)
        try:
            yield
        finally:
            for group, saved in zip(groups, before, strict=True):
                group.clear()
                group.update(saved)


def _addresses(state: dict[str, list[Tensor]]) -> list[int]:
    return [tensor.data_ptr() for tensor in tensors(state)]


def _flattened(state: dict[str, list[Tensor]]) -> dict[str, Tensor]:
    """A copy of each kind, as one vector."""
    flat = {kind: [tensor.flatten().float() for tensor in group] for kind, group in state.items() if group}
    return {kind: torch.cat(parts).nan_to_num(0, 0, 0) for kind, parts in flat.items()}


def _require_match(start: dict[str, Tensor], replayed: dict[str, Tensor], eager: dict[str, Tensor]) -> None:
    for kind, expected in eager.items():
        if kind not in start or start[kind].shape != expected.shape:
            raise NotCapturableError(f"its {kind} change their size")
        allowed = TOLERANCE * (expected - start[kind]).norm() + 1e-6 * expected.norm()
        if (replayed[kind] - expected).norm() > allowed:
            raise NotCapturableError(f"the graph's {kind} differ from the eager step's")
