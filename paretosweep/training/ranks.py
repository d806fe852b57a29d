"""The processes that train one model together, data-parallel."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from paretosweep.methods.gradients import take_gradients
from paretosweep.methods.ranks import average_over_ranks
from paretosweep.training.splits import Batch, Split


@dataclass(frozen=True)
class Ranks:
    """This process's place in torch's default process group. With one rank, no group is needed.

    All ranks hold the same parameters, and take every decision from the first rank's values.
    """

    rank: int = 0
    count: int = 1

    def batches(self, split: Split, size: int, seed: int, done: int) -> Iterator[Batch]:
        """This rank's part of each batch, after `done` of them."""
        if self.count == 1:
            return split.forever(size, seed, done)
        parts = split.forever(size // self.count, seed, done * self.count)
        return itertools.islice(parts, self.rank, None, self.count)

    def average_gradients(self, parameters: list[Tensor]) -> None:
        """DistributedDataParallel would hide the model's attributes, and expect one forward pass for each backward."""
        if self.count == 1:
            return
        columns = [[gradient] for gradient in take_gradients(parameters)]
        average_over_ranks(columns, parameters)
        for parameter, column in zip(parameters, columns, strict=True):
            mean = column.pop()
            if mean is not None and not mean.is_sparse and not parameter.is_contiguous():
                mean = torch.empty_like(parameter).copy_(mean)  # fused optimisers need the parameter's own strides
            parameter.grad = mean

    def first[T](self, value: T) -> T:
        """The first rank's value."""
        values = [value]
        if self.count > 1:
            dist.broadcast_object_list(values)
        return values[0]

    def gather[T](self, value: T) -> list[T]:
        """Every rank's value."""
        values: list[Any] = [value] * self.count
        if self.count > 1:
            dist.all_gather_object(values, value)
        return values


ALONE = Ranks()
