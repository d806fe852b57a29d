"""Batches from tensors, Datasets and DataLoaders, behind one interface."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, IterableDataset, TensorDataset

from paretosweep.errors import InputError

Batch = tuple[Any, Any]


def tree_map(function: Callable[..., Any], *trees: Any) -> Any:
    """Apply `function` to the tensors in like-shaped tuples, lists and dicts."""
    first = trees[0]
    if isinstance(first, Tensor):
        return function(*trees)
    if isinstance(first, np.ndarray) and len(trees) > 1:  # batches that are being joined
        return np.concatenate(trees)
    if isinstance(first, Mapping):
        mapped = {key: tree_map(function, *(tree[key] for tree in trees)) for key in first}
        # Hugging Face outputs are read by attribute as well as by key.
        return type(first)(**mapped) if hasattr(first, "__dataclass_fields__") else mapped
    if isinstance(first, tuple | list):
        if first and isinstance(first[0], str | int | float):  # a batch of texts or plain numbers
            return [text for tree in trees for text in tree]
        items = [tree_map(function, *parts) for parts in zip(*trees, strict=True)]
        return type(first)(*items) if hasattr(first, "_fields") else type(first)(items)
    return first


def leaves(tree: Any) -> list[Tensor]:
    found: list[Tensor] = []
    tree_map(found.append, tree)
    return found


class Split:
    """The rows of one split. The base class is a problem without data: one empty batch."""

    rows: int | None = 1
    has_data = False

    def batches_per_epoch(self, size: int) -> int | None:
        return None if self.rows is None else max(self.rows // size, 1)

    def in_order(self, size: int) -> Iterator[Batch]:
        yield None, None

    def shuffled(self, size: int, seed: int, skip: int) -> Iterator[Batch]:
        """One epoch without its first `skip` batches. A last batch that is not full is left out."""
        return self.in_order(size)

    def forever(self, size: int, seed: int, done: int) -> Iterator[Batch]:
        """Epoch after epoch. The order depends only on `seed`, so a run can go on after `done` batches."""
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


class TensorSplit(Split):
    has_data = True
    rows: int

    def __init__(self, name: str, data: Batch, device: torch.device) -> None:
        tensors = leaves(data)
        lengths = {len(tensor) if tensor.dim() else 0 for tensor in tensors}
        if not leaves(data[0]) or (data[1] is not None and not leaves(data[1])):
            raise InputError(f"Problem: `{name}` must hold torch tensors. Convert arrays with torch.as_tensor.")
        if len(lengths) != 1 or 0 in lengths:
            raise InputError(f"Problem: `{name}` has tensors of {sorted(lengths)} rows. All need the same, not 0.")
        self.rows, self.device = lengths.pop(), device
        if device.type == "cuda" and sum(t.nbytes for t in tensors) < torch.cuda.mem_get_info(device)[0] / 4:
            data = tree_map(lambda tensor: tensor.to(device), data)
        self.data, self.home = data, leaves(data)[0].device

    def _moved(self, batch: Batch) -> Batch:
        if self.home == self.device:
            return batch
        return tree_map(lambda tensor: tensor.to(self.device, non_blocking=True), batch)

    def take(self, index: Tensor) -> Batch:
        """A copy of these rows, so that a model which works in place cannot change the data."""
        return self._moved(tree_map(lambda tensor: tensor.index_select(0, index), self.data))

    def in_order(self, size: int) -> Iterator[Batch]:
        return map(self.take, torch.arange(self.rows, device=self.home).split(size))

    def shuffled(self, size: int, seed: int, skip: int) -> Iterator[Batch]:
        if size >= self.rows:
            return self.in_order(size)
        order = torch.randperm(self.rows, generator=torch.Generator().manual_seed(seed))
        return map(self.take, order.to(self.home, non_blocking=True).split(size)[skip : self.rows // size])


class LoaderSplit(Split):
    """A Dataset, or a DataLoader, which keeps its own batch size, order and collation."""

    has_data = True

    def __init__(self, name: str, source: Any, device: torch.device, workers: int) -> None:
        self.name, self.source, self.device, self.workers = name, source, device, workers
        self.is_loader = isinstance(source, DataLoader)
        dataset = source.dataset if self.is_loader else source
        self.rows = len(dataset) if hasattr(dataset, "__len__") else None
        if self.rows == 0:
            raise InputError(f"Problem: `{name}` has no rows.")

    def batches_per_epoch(self, size: int) -> int | None:
        if self.rows is not None and self.is_loader:
            return len(self.source)
        if self.rows is not None and isinstance(self.source, IterableDataset):
            return math.ceil(self.rows / size)
        return super().batches_per_epoch(size)

    def _loader(self, **order: Any) -> DataLoader:
        if self.is_loader:
            return self.source
        collate, pin = getattr(self.source, "collate_fn", None), self.device.type == "cuda"
        return DataLoader(self.source, num_workers=self.workers, pin_memory=pin, collate_fn=collate, **order)

    def _pair(self, batch: Any) -> Batch:
        batch = tree_map(lambda tensor: tensor.to(self.device, non_blocking=True), batch)
        if isinstance(batch, Mapping | Tensor):
            return batch, batch
        return batch[0], batch[1] if len(batch) == 2 else tuple(batch[1:]) or batch[0]

    def in_order(self, size: int) -> Iterator[Batch]:
        loader = self._loader(batch_size=size, generator=torch.Generator())
        if loader.drop_last and self.name != "train":
            raise InputError(f"Problem: `{self.name}` drops its last batch, and so rows. Set drop_last=False.")
        return map(self._pair, loader)

    def shuffled(self, size: int, seed: int, skip: int) -> Iterator[Batch]:
        generator = torch.Generator().manual_seed(seed)
        if not (self.is_loader or isinstance(self.source, IterableDataset)):
            order = torch.randperm(self.rows or 0, generator=generator).split(size)
            indices = [index.tolist() for index in order[skip : self.batches_per_epoch(size)]]
            return map(self._pair, self._loader(batch_sampler=indices, generator=generator))
        loader = self._loader(batch_size=size, generator=generator)
        if loader.generator is not None:
            loader.generator.manual_seed(seed)
        with torch.random.fork_rng([]):  # a loader draws its order from the global generator
            torch.default_generator.manual_seed(seed)
            batches = itertools.islice(loader, skip, None)
            first = list(itertools.islice(batches, 1))
        return map(self._pair, itertools.chain(first, batches))


def as_split(name: str, source: Any, device: torch.device, workers: int) -> Split:
    if source is None:
        return Split()
    if type(source) is TensorDataset and len(source.tensors) == 2:
        source = source.tensors
    if isinstance(source, tuple | list) and len(source) == 2:
        return TensorSplit(name, (source[0], source[1]), device)
    is_rows = hasattr(source, "__getitem__") and not isinstance(source, Mapping | Tensor | tuple | str)
    if isinstance(source, Dataset | DataLoader) or is_rows:
        return LoaderSplit(name, source, device, workers)
    raise InputError(
        f"Problem: `{name}` is a {type(source).__name__}. Give (inputs, targets), a Dataset or a DataLoader."
    )
