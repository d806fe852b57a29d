"""What the trainer asks of a split, and the split that holds tensors."""

import itertools
import math
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from paretosweep.errors import InputError
from paretosweep.methods.gradients import all_finite
from paretosweep.training.trees import map_tensors, tensors

Batch = tuple[Any, Any]


class Excerpt(NamedTuple):
    """A split's first items, from which batches of any size can be made."""

    items: int
    batch: Callable[[slice], Batch]
    independent: bool = True  # False where the user's loader decides which rows belong in one batch


def holds_non_finite(tree: Any) -> bool:
    """Whether a tensor on the CPU holds a NaN or an infinity. Others are not read, since that waits for the device."""
    dense = [tensor for tensor in tensors(tree) if tensor.is_cpu and tensor.layout == torch.strided]
    return not all_finite(tensor for tensor in dense if tensor.is_floating_point() and not tensor.is_nested)


class Split:
    """The rows of one split. The base class is a problem without data, which has one empty batch."""

    rows: int | None = 1
    has_data = False

    @property
    def known_finite(self) -> bool:
        """Whether it is known that no batch holds a NaN."""
        return True

    def batch_size(self, wanted: int) -> int:
        """The size of the batches that `in_order(wanted)` gives, as far as it is known."""
        return wanted

    def batches_per_epoch(self, size: int) -> int | None:
        if self.rows is None:
            return None
        return max(self.rows // size, 1)

    def in_order(self, size: int) -> Iterator[Batch]:
        """Every row once. A DataLoader keeps its own batch size."""
        yield None, None

    def batch_count(self, size: int) -> int | None:
        """How many batches `in_order(size)` gives, if that is known."""
        return None if self.rows is None else math.ceil(self.rows / size)

    def cut(self, size: int, count: int) -> Iterator[Batch]:
        """Every row once, in as near to `count` batches as can be. That is at least `batch_count(size)`."""
        return self.in_order(size)

    def shuffled(self, size: int, seed: int, skip: int) -> Iterator[Batch]:
        """One epoch without its first `skip` batches. A last batch that is not full is left out."""
        return self.in_order(size)

    def forever(self, size: int, seed: int, done: int) -> Iterator[Batch]:
        """Epoch after epoch. The order depends only on `seed`, so a run can resume after `done` batches."""
        length = self.batches_per_epoch(size)
        first, skip = divmod(done, length) if length else (done, 0)
        for epoch in itertools.count(first):
            empty = True
            for batch in self.shuffled(size, (seed * 1_000_003 + epoch) % 2**32, skip):
                empty = False
                yield batch
            if empty and not skip:
                raise InputError("Problem: `train` gave no batch. It must be readable again for each epoch.")
            skip = 0

    def rebatched(self, size: int) -> "Split":
        """The same rows in a split whose `in_order(size)` gives batches of that size, if there can be one."""
        return self

    def sample(self, limit: int, groups: Callable[[Any], Tensor] | None) -> "Split":
        """About `limit` rows, the same ones on every call. A smaller split is returned whole."""
        return self

    def excerpt(self, size: int) -> Excerpt | None:
        """Up to `size` items, or None if this split cannot make other batches than its own."""
        return None

    def rows_per_item(self) -> list[int] | None:
        """For a Dataset whose items may be several rows, how many each has, in the order of `in_order`."""
        return None


def random_rows(rows: int, limit: int) -> Tensor:
    """A fixed sample of positions, in ascending order."""
    chosen = np.random.default_rng(0).choice(rows, limit, replace=False)
    return torch.from_numpy(np.sort(chosen))


def _is_column(node: Any) -> bool:
    """A list of texts or numbers, which has an entry for each row."""
    return isinstance(node, list) and bool(node) and isinstance(node[0], str | int | float)


class TensorSplit(Split):
    has_data = True
    rows: int

    def __init__(self, name: str, data: Batch, device: torch.device) -> None:
        inputs, targets = data
        if not tensors(inputs) or (targets is not None and not tensors(targets)):
            raise InputError(f"Problem: `{name}` must hold torch tensors. Convert arrays with torch.as_tensor.")
        lengths = {len(tensor) if tensor.dim() else 0 for tensor in tensors(data)}
        if len(lengths) != 1 or 0 in lengths:
            raise InputError(f"Problem: `{name}` has tensors of {sorted(lengths)} rows. All need the same, not 0.")
        self.name = name
        self.rows = lengths.pop()
        self.device = device
        if device.type == "cuda" and sum(t.nbytes for t in tensors(data)) < torch.cuda.mem_get_info(device)[0] / 4:
            data = map_tensors(lambda tensor: tensor.to(device), data)
        self.data = data
        self._home = tensors(data)[0].device
        self._columns, self._spec = pytree.tree_flatten(data, is_leaf=_is_column)
        self._is_pair = all(isinstance(part, Tensor) for part in data)

    @cached_property
    def known_finite(self) -> bool:
        return not holds_non_finite(self.data)

    def take(self, index: Tensor) -> Batch:
        """A copy of these rows, so that a model which works in place cannot change the data."""
        columns = [self._select(column, index) for column in self._columns]
        if self._is_pair:
            return columns[0], columns[1]
        return self._spec.unflatten(columns)

    def _select(self, column: Any, index: Tensor) -> Any:
        if isinstance(column, Tensor):
            selected = column.index_select(0, index)
            return selected if self._home == self.device else selected.to(self.device, non_blocking=True)
        if isinstance(column, np.ndarray) and column.shape[:1] == (self.rows,):
            return column[index.tolist()]
        if _is_column(column) and len(column) == self.rows:
            return [column[row] for row in index.tolist()]
        return map_tensors(lambda tensor: self._select(tensor, index), column)

    def in_order(self, size: int) -> Iterator[Batch]:
        return map(self.take, torch.arange(self.rows, device=self._home).split(size))

    def cut(self, size: int, count: int) -> Iterator[Batch]:
        if count == self.batch_count(size):
            return self.in_order(size)
        return map(self.take, torch.arange(self.rows, device=self._home).tensor_split(min(count, self.rows)))

    def shuffled(self, size: int, seed: int, skip: int) -> Iterator[Batch]:
        if size >= self.rows:
            return self.in_order(size)
        order = torch.randperm(self.rows, generator=torch.Generator().manual_seed(seed))
        batches = order.to(self._home, non_blocking=True).split(size)
        return map(self.take, batches[skip : self.rows // size])

    def sample(self, limit: int, groups: Callable[[Any], Tensor] | None) -> Split:
        if self.rows <= limit:
            return self
        index = random_rows(self.rows, limit)
        if groups is not None:
            ids, group_of_row = np.unique(torch.as_tensor(groups(self.data[1])).cpu().numpy(), return_inverse=True)
            chosen = random_rows(len(ids), max(len(ids) * limit // self.rows, 1))
            index = torch.from_numpy(np.flatnonzero(np.isin(group_of_row, chosen.numpy())))
        return TensorSplit(self.name, self.take(index.to(self._home)), self.device)

    def excerpt(self, size: int) -> Excerpt:
        index = torch.arange(min(size, self.rows), device=self._home)
        return Excerpt(len(index), lambda span: self.take(index[span]))
