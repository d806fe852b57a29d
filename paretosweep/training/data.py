"""Batches from tensors, Datasets and DataLoaders, behind one interface."""

import copy
import itertools
import math
import multiprocessing
from collections.abc import Callable, Iterator, Mapping, Sequence, Sized
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import (
    DataLoader,
    Dataset,
    IterableDataset,
    RandomSampler,
    SequentialSampler,
    Subset,
    TensorDataset,
    default_collate,
)

from paretosweep.errors import InputError
from paretosweep.training.splits import Batch, Excerpt, Split, TensorSplit, random_rows
from paretosweep.training.trees import map_leaves, map_tensors, tensors

__all__ = ["Batch", "LoaderSplit", "Split", "TensorSplit", "as_split"]

PRELOADED = ["__main__", "torch"]  # or a loader's processes, which start anew in each epoch, would each import it


class LoaderSplit(Split):
    """A Dataset, or a DataLoader, which keeps its own batch size, order and collation.

    With `whole_batches`, a batch is not taken apart: it is the inputs, and there is no target.
    """

    has_data = True

    def __init__(self, name: str, source: Any, device: torch.device, workers: int, whole_batches: bool = False) -> None:
        self.name = name
        self.whole_batches = whole_batches
        self.device = device
        self.workers = workers
        self.loader = source if isinstance(source, DataLoader) else None
        self.dataset = source if self.loader is None else source.dataset
        if self.loader is not None and self.loader.num_workers:
            multiprocessing.set_forkserver_preload(PRELOADED)
        self.collate = getattr(source, "collate_fn", None) or default_collate
        if whole_batches and self.collate is default_collate and hasattr(source, "with_format"):
            self.dataset = _as_tensors(source)
        self.is_stream = isinstance(self.dataset, IterableDataset)
        self.rows = len(self.dataset) if hasattr(self.dataset, "__len__") else None
        if self.rows == 0:
            raise InputError(f"Problem: `{name}` has no rows.")
        self._moves = torch.accelerator.is_available()
        self._row_limit: int | None = None  # of a sample that is the beginning of a stream
        self._rows_per_item: list[int] | None = None

    @property
    def known_finite(self) -> bool:
        return False

    def batch_size(self, wanted: int) -> int:
        if self.loader is None:
            return wanted
        return self.loader.batch_size or wanted

    def batches_per_epoch(self, size: int) -> int | None:
        if self.rows is not None and self.loader is not None:
            return len(self.loader)
        if self.rows is not None and self.is_stream:
            return math.ceil(self.rows / size)
        return super().batches_per_epoch(size)

    def in_order(self, size: int) -> Iterator[Batch]:
        loader = self._make_loader(batch_size=size, generator=torch.Generator())
        if loader.drop_last and self.name.partition(".")[0] != "train":
            raise InputError(f"Problem: `{self.name}` drops its last batch, and so rows. Set drop_last=False.")
        if self.loader is not None and loader.generator is not None:
            loader.generator.manual_seed(0)  # every model sees the rows in one order, so that resamples pair up
        batches = map(self._as_pair, loader)
        if self._row_limit is None:
            return batches
        return _first_rows(batches, self._row_limit, loader.batch_size)

    def batch_count(self, size: int) -> int | None:
        if self._row_limit is not None:
            return None
        if self.rows is not None and self.loader is not None:
            return len(self.loader)
        return super().batch_count(size)

    def cut(self, size: int, count: int) -> Iterator[Batch]:
        has_own_batches = self.is_stream or (self.loader is not None and self.loader.batch_size is None)
        if has_own_batches or self.batch_count(size) in (count, None):
            return self.in_order(size)
        is_complete = self._reads_each_item_once((SequentialSampler, RandomSampler))
        order = range(self.rows or 0) if is_complete or self.loader is None else list(self.loader.sampler)
        indices = [part.tolist() for part in torch.tensor(order).tensor_split(min(count, len(order)))]
        if self.loader is None:
            return map(self._as_pair, self._make_loader(batch_sampler=indices, generator=torch.Generator()))
        return map(self._as_pair, self._like_loader(self.dataset, batch_sampler=indices))

    def forever(self, size: int, seed: int, done: int) -> Iterator[Batch]:
        """Persistent workers keep their random state, so no two runs share them."""
        split = copy.copy(self)
        if self.loader is not None and self.loader.persistent_workers:
            split.loader = copy.copy(self.loader)
            split.loader._iterator = None
        return Split.forever(split, size, seed, done)

    def shuffled(self, size: int, seed: int, skip: int) -> Iterator[Batch]:
        generator = torch.Generator().manual_seed(seed)
        if self.loader is None and not self.is_stream:
            order = torch.randperm(self.rows or 0, generator=generator).split(size)
            indices = [index.tolist() for index in order[skip : self.batches_per_epoch(size)]]
            return map(self._as_pair, self._make_loader(batch_sampler=indices, generator=generator))
        loader = self._make_loader(batch_size=size, generator=generator)
        if loader.generator is not None:
            loader.generator.manual_seed(seed)
        with torch.random.fork_rng([]):  # a loader draws its order from the global generator
            torch.default_generator.manual_seed(seed)
            batches = itertools.islice(loader, skip, None)
            first = list(itertools.islice(batches, 1))
        return map(self._as_pair, itertools.chain(first, batches))

    def rebatched(self, size: int) -> Split:
        if self.loader is None or self.loader.batch_size is None:
            return self
        sampler = None if self.is_stream else self.loader.sampler
        split = copy.copy(self)
        split.loader = self._like_loader(self.dataset, batch_size=size, sampler=sampler)
        return split

    def sample(self, limit: int, groups: Callable[[Any], Tensor] | None) -> Split:
        split = copy.copy(self)
        if self.rows is None or not self._reads_each_item_once((SequentialSampler, RandomSampler)):
            split._row_limit = limit
            return split
        if self.rows > limit:
            split.dataset = Subset(self.dataset, random_rows(self.rows, limit).tolist())
            split.rows = limit
        if self.loader is not None:
            split.loader = self._like_loader(split.dataset, batch_size=self.loader.batch_size)
        return split

    def excerpt(self, size: int) -> Excerpt | None:
        if self.loader is not None and self.loader.batch_size is None:
            return _rows_of_one_batch(next(self.in_order(size)))
        size = min(size, max(self.batch_size(size), 2))
        items = next(iter(DataLoader(self.dataset, size, collate_fn=list, generator=torch.Generator())))
        return Excerpt(len(items), lambda span: self._collated(items[span]))

    def rows_per_item(self) -> list[int] | None:
        if self._rows_per_item is None and self._reads_each_item_once((SequentialSampler,)):
            singles = DataLoader(self.dataset, 1, collate_fn=self._collated, generator=torch.Generator())
            self._rows_per_item = [row_count(batch) for batch in singles]
        return self._rows_per_item

    def _reads_each_item_once(self, samplers: tuple[type, ...]) -> bool:
        if self.is_stream:
            return False
        return self.loader is None or (self.loader.batch_size is not None and type(self.loader.sampler) in samplers)

    def _make_loader(self, **order: Any) -> DataLoader:
        if self.loader is not None:
            return self.loader
        # A fork server would get a pickled copy of the whole data set, for each process in each epoch.
        forks = self.workers and multiprocessing.get_start_method() == "forkserver"
        return DataLoader(
            self.dataset,
            collate_fn=self.collate,
            num_workers=self.workers,
            multiprocessing_context="fork" if forks else None,
            pin_memory=self.device.type == "cuda",
            **order,
        )

    def _like_loader(self, dataset: Any, **order: Any) -> DataLoader:
        assert self.loader is not None
        return DataLoader(
            dataset,
            collate_fn=self.collate,
            num_workers=self.loader.num_workers,
            worker_init_fn=self.loader.worker_init_fn,
            multiprocessing_context=self.loader.multiprocessing_context,
            **order,
        )

    def _collated(self, items: list[Any]) -> Batch:
        own = map_leaves(lambda leaf: leaf, items)  # new containers, since a collate function may pop from them
        return self._as_pair(self.collate(own))

    def _as_pair(self, batch: Any) -> Batch:
        if self._moves:
            batch = map_tensors(lambda tensor: tensor.to(self.device, non_blocking=True), batch)
        if self.whole_batches:
            return batch, None
        if not isinstance(batch, Sequence):
            return batch, batch
        if len(batch) == 1:
            return batch[0], batch[0]
        if len(batch) == 2:
            return batch[0], batch[1]
        return batch[0], tuple(batch[1:])


def _as_tensors(dataset: Any) -> Any:
    """A Hugging Face data set gives lists by default, which torch's collation would turn on their side."""
    has_format = getattr(dataset, "format", {}).get("type") is not None
    return dataset if has_format else dataset.with_format("torch")


def row_count(batch: Batch) -> int:
    """The length of the first target that has one, or else of the first input, or else of a list such as texts."""
    inputs, target = batch
    length = next((len(tensor) for tensor in tensors((target, inputs)) if tensor.dim()), None)
    if length is not None:
        return length
    column = next(iter(inputs.values())) if isinstance(inputs, Mapping) else inputs
    return len(column) if isinstance(column, Sized) else 1


def _first_rows(batches: Iterator[Batch], limit: int, batch_size: int | None) -> Iterator[Batch]:
    rows = 0
    for batch in batches:
        rows += batch_size or row_count(batch)
        yield batch
        if rows >= limit:
            return


def _rows_of_one_batch(batch: Batch) -> Excerpt | None:
    try:
        rows = TensorSplit("batch", batch, tensors(batch)[0].device)
    except (InputError, IndexError):  # its tensors are not one row for each example, as in a graph
        return None
    return rows.excerpt(rows.rows)._replace(independent=False)


def is_dataset(source: Any) -> bool:
    is_indexable = hasattr(source, "__getitem__") and not isinstance(source, Mapping | Tensor | tuple | str)
    return isinstance(source, Dataset | DataLoader) or is_indexable


def as_split(name: str, source: Any, device: torch.device, workers: int) -> Split:
    if source is None:
        return Split()
    if type(source) is TensorDataset and len(source.tensors) == 2:
        source = source.tensors
    if isinstance(source, tuple | list) and len(source) == 2:
        return TensorSplit(name, (source[0], source[1]), device)
    if is_dataset(source):
        return LoaderSplit(name, source, device, workers)
    raise InputError(
        f"Problem: `{name}` is a {type(source).__name__}. Give (inputs, targets), a Dataset or a DataLoader."
    )
