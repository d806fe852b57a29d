"""Joins the results of a split's batches into what one call on the whole split would return."""

from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from paretosweep.errors import InputError
from paretosweep.training.comparing import REPEATED, differ
from paretosweep.training.layouts import (
    CONSTANTS,
    PER_BATCH,
    Layout,
    Layouts,
    Rows,
    Shared,
    Unjoinable,
    concatenate,
    is_list,
    shape_of,
)
from paretosweep.training.trees import branch

ADVICE = (
    "Return tensors with one entry for each row, padded to one size, and reduce them in `losses`. Or evaluate in "
    "one call, with train.eval_batch_size (or a DataLoader's batch_size) at least the rows of `val` and `test`. "
    "Or give the Problem a `summary`; see 'Large outputs' in docs/problems.md."
)


class BatchingError(InputError):
    """The value of a whole split cannot be had from its batches."""


class Refused:
    """Stands in for a part that cannot be joined, and raises when it is used.

    So a part that no loss reads, such as a language model's cache, does no harm.
    """

    def __init__(self, message: str) -> None:
        self._message = message

    def _refuse(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise BatchingError(self._message)

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("__"):
            raise AttributeError(name)
        self._refuse()

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> NoReturn:
        pending = [*args, *(kwargs or {}).values()]
        while not isinstance(pending[0], cls):
            first = pending.pop(0)
            if is_list(first):
                pending.extend(first)
        pending[0]._refuse()


_BINARY = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or", "xor")
_OTHER = ("neg", "pos", "abs", "invert", "lt", "le", "gt", "ge", "eq", "ne", "bool", "int", "float", "index")
for _name in (*_BINARY, *(f"r{name}" for name in _BINARY), *_OTHER, "len", "iter", "getitem", "call", "array"):
    setattr(Refused, f"__{_name}__", Refused._refuse)


class Joiner:
    """Joins one split's batches.

    Args:
        layouts: What `find_layouts` found. Parts that it did not see are judged by their shapes.
        lengths: For each batch, the first dimensions of its inputs and targets.
        summarised: Whether the parts come from a `summary`, which may return one row for a whole batch.
    """

    def __init__(self, layouts: Layouts, lengths: Sequence[set[int]], summarised: bool) -> None:
        self.layouts = layouts
        self.lengths = lengths
        self.summarised = summarised

    def join(self, path: str, parts: Sequence[Any]) -> Any:
        first = parts[0]
        layout = self.layouts.get(path)
        if layout is None:
            node = branch(first)
            if node is not None and not self._is_list_of_rows(parts):
                return self._join_children(path, parts)
        if layout is None or (self.summarised and not isinstance(layout, Rows)):
            layout = self._guess(parts, layout)
        match layout:
            case Unjoinable(reason):
                return _refused(path, first, reason)
            case Rows():
                joined = concatenate(parts, layout)
                if joined is None:
                    shapes = sorted({str(shape_of(part)) for part in parts})
                    return _refused(path, first, f"has other shapes in other batches: {', '.join(shapes[:3])}")
                return joined
        if not isinstance(first, CONSTANTS) and shape_of(first) is None:
            return _refused(path, first, "is not a tensor, an array, a container, a dataclass or a distribution")
        if not _all_equal(parts):
            return _refused(path, first, PER_BATCH)
        return first

    def _join_children(self, path: str, parts: Sequence[Any]) -> Any:
        nodes = [node for node in map(branch, parts) if node is not None]
        if len(nodes) < len(parts) or any(set(node.names) != set(nodes[0].names) for node in nodes):
            return _refused(path, parts[0], "has other entries in other batches")
        by_name = [dict(zip(node.names, node.children, strict=True)) for node in nodes]
        children = [self.join(path + name, [entries[name] for entries in by_name]) for name in nodes[0].names]
        return nodes[0].rebuild(children)

    def _is_list_of_rows(self, parts: Sequence[Any]) -> bool:
        """For a list that `find_layouts` did not see. A list of tensors may just as well be one for each task."""
        if self.layouts or not all(map(is_list, parts)):
            return False
        if len({len(part) for part in parts}) > 1:
            return True
        return bool(parts[0]) and isinstance(parts[0][0], str | int | float)

    def _guess(self, parts: Sequence[Any], found: Layout | None) -> Layout:
        if is_list(parts[0]):
            return Rows(0, 1)
        shapes = [shape_of(part) or () for part in parts]
        if not all(shapes):
            return found or Shared()
        if self.summarised and isinstance(found, Shared) and shapes[0][0] > 1 and _all_equal(parts):
            return found
        fits = all(shape[0] in lengths for shape, lengths in zip(shapes, self.lengths, strict=True))
        if self.summarised or fits:
            return Rows(0, len(shapes[0]))
        return Shared()


def _all_equal(parts: Sequence[Any]) -> bool:
    first = parts[0]
    if any(type(part) is not type(first) or shape_of(part) != shape_of(first) for part in parts):
        return False
    if isinstance(first, np.ndarray) and first.dtype.kind not in "fc":
        return all(np.array_equal(first, part) for part in parts)
    if isinstance(first, CONSTANTS) and not isinstance(first, float | np.floating):
        return all(part == first for part in parts)
    return not any(differ(first, part, REPEATED) for part in parts[1:])


def _refused(path: str, example: Any, reason: str) -> Refused:
    shape = shape_of(example)
    kind = type(example).__name__ if shape is None else f"shape {shape}"
    return Refused(f"{path} ({kind}) {reason}, so its batches cannot be joined into a whole split. {ADVICE}")
