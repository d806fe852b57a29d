"""The splits of a problem with a `step`: one source of rows, or several named ones."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import StackDataset, TensorDataset

from paretosweep.errors import InputError
from paretosweep.training.data import LoaderSplit, as_split, is_dataset, row_count
from paretosweep.training.problem import SPLITS, Problem
from paretosweep.training.seeding import isolated_randomness
from paretosweep.training.splits import Batch, Split, TensorSplit

UNNAMED = ""
SEED_STRIDE = 104_729  # sources of one length must not be shuffled alike


class Round(NamedTuple):
    """A batch of each source, and its rows. A source that has ended repeats its batches, with 0 rows."""

    batches: dict[str, Any]
    rows: dict[str, int]


class Sources(Split):
    """Its batches are `(batch, batch)`, where `batch` is what the `step` gets. Each source holds that as its inputs."""

    def __init__(self, name: str, sources: dict[str, Split]) -> None:
        self.name = name
        self.sources = sources
        self.has_data = any(source.has_data for source in sources.values())
        self.rows = _largest([source.rows for source in sources.values()])

    @property
    def known_finite(self) -> bool:
        return all(source.known_finite for source in self.sources.values())

    def batch_size(self, wanted: int) -> int:
        return max(source.batch_size(wanted) for source in self.sources.values())

    def batches_per_epoch(self, size: int) -> int | None:
        return _largest([source.batches_per_epoch(size) for source in self.sources.values()])

    def forever(self, size: int, seed: int, done: int) -> Iterator[Batch]:
        """Each source goes through epochs of its own."""
        streams = {
            name: _resumed(source, size, seed + SEED_STRIDE * position, done)
            for position, (name, source) in enumerate(self.sources.items())
        }
        while True:
            batch = self.batch({name: next(stream)[0] for name, stream in streams.items()})
            yield batch, batch

    def in_order(self, size: int) -> Iterator[Batch]:
        for batches, _ in self.rounds(size):
            yield self.batch(batches), self.batch(batches)

    def rounds(self, size: int) -> Iterator[Round]:
        """Every row once. Shorter sources are cut into smaller batches, so that all end together if they can."""
        count = max(source.batch_count(size) or 1 for source in self.sources.values())
        streams = {name: self._once_then_again(name, size, count) for name in self.sources}
        while True:
            drawn = {name: next(stream) for name, stream in streams.items()}
            if not any(rows for _, rows in drawn.values()):
                return
            yield Round({name: drawn[name][0] for name in drawn}, {name: drawn[name][1] for name in drawn})

    def batch(self, batches: dict[str, Any]) -> Any:
        """What the `step` gets."""
        return batches.get(UNNAMED, batches)

    def rebatched(self, size: int) -> "Sources":
        return Sources(self.name, {name: source.rebatched(size) for name, source in self.sources.items()})

    def sample(self, limit: int, groups: Callable[[Any], Tensor] | None) -> "Sources":
        return Sources(self.name, {name: source.sample(limit, None) for name, source in self.sources.items()})

    def _once_then_again(self, name: str, size: int, count: int) -> Iterator[tuple[Any, int]]:
        source = self.sources[name]
        last: list[Any] = []
        for batch in source.cut(size, count):
            last = [batch[0]]
            yield batch[0], row_count(batch)
        if not last:
            label = _label(self.name, name)
            raise InputError(f"Problem: `{label}` gave no batch. It must be readable again for each evaluation.")
        yield last[0], 0  # so that the source is not opened again just to find that all have ended
        while True:
            for batch in source.cut(size, count):
                yield batch[0], 0
            yield last[0], 0


def splits_of(problem: Problem, device: torch.device, workers: int) -> dict[str, Split]:
    """`train` and `val`, and the other splits that the problem has."""
    make = as_split if problem.step is None else _as_sources
    names = [name for name in SPLITS if name in ("train", "val") or getattr(problem, name) is not None]
    return {name: make(name, getattr(problem, name), device, workers) for name in names}


def _as_sources(name: str, given: Any, device: torch.device, workers: int) -> Split:
    if given is None:
        return Sources(name, {UNNAMED: Split()})
    if not isinstance(given, Mapping) or _is_table(given):
        return Sources(name, {UNNAMED: _as_source(name, given, device, workers)})
    if not given or not all(isinstance(key, str) and key for key in given):
        raise InputError(f"Problem: `{name}` must give each source a name, as in {{'new': a, 'old': b}}.")
    return Sources(name, {key: _as_source(_label(name, key), given[key], device, workers) for key in given})


def _as_source(name: str, given: Any, device: torch.device, workers: int) -> Split:
    if type(given) is TensorDataset:
        given = given.tensors
    if isinstance(given, Mapping) and any(isinstance(column, list | np.ndarray) for column in given.values()):
        given = _stacked(name, given)
    is_pair = isinstance(given, list) and len(given) == 2 and all(isinstance(part, Tensor) for part in given)
    if is_pair or isinstance(given, Tensor | tuple | Mapping):
        return TensorSplit(name, (given, None), device)
    if is_dataset(given):
        return LoaderSplit(name, given, device, workers, whole_batches=True)
    raise InputError(f"Problem: `{name}` is a {type(given).__name__}. Give tensors, a Dataset or a DataLoader.")


def _is_table(given: Mapping[str, Any]) -> bool:
    """Tensors or lists of one length are drawn row by row together. That is right for columns, and for sources too."""
    are_columns = all(isinstance(value, Tensor | np.ndarray | list) for value in given.values())
    return are_columns and len(set(map(len, given.values()))) == 1


def _stacked(name: str, columns: Mapping[str, Any]) -> StackDataset:
    if not _is_table(columns):
        raise InputError(f"Problem: `{name}` has columns of different lengths. All need the same.")
    return StackDataset(**columns)


def _resumed(source: Split, size: int, seed: int, done: int) -> Iterator[Batch]:
    if source.batches_per_epoch(size) is not None:
        return source.forever(size, seed, done)
    batches = source.forever(size, seed, 0)  # a stream's place can only be found by reading up to it
    with isolated_randomness():
        next(itertools.islice(batches, done, done), None)
    return batches


def _label(split: str, source: str) -> str:
    return f"{split}.{source}" if source else split


def _largest(numbers: list[int | None]) -> int | None:
    """None if one is unknown."""
    return None if None in numbers else max(number or 0 for number in numbers)
