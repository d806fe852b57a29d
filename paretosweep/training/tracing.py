"""Finds out what each value that a `step` returns is a mean over, by watching the torch calls that make it.

A mean over tokens must count by its tokens when batches are pooled, and a sum of two means is pooled term by term.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from paretosweep.training.trees import tensors

MOST_TERMS = 16  # a longer sum is a loop, and is no longer followed
ROUNDING = 0.02  # of a sum in half precision

SUMS = {"add", "add_", "__radd__"}
DIFFERENCES = {"sub", "sub_", "subtract"}
PRODUCTS = {"mul", "mul_", "multiply", "__rmul__"}
QUOTIENTS = {"div", "div_", "divide", "true_divide"}
CASTS = {"clone", "contiguous", "cpu", "detach", "double", "float", "to", "type_as"}
CLAMPS = {"clamp", "clamp_min", "clip"}
SELECTIONS = {"__getitem__", "reshape", "squeeze", "unsqueeze", "view"}
LABELS = {"cross_entropy": 1, "nll_loss": 1, "linear_cross_entropy": 2}  # their position among the arguments
IGNORED = -100  # torch's default


class Term(NamedTuple):
    """One summand of a value.

    Attributes:
        weight: How many things it is a mean over, in the shape of `value`. It is NaN where that is not known.
        sources: The named sources that it was computed from.
        is_firm: False if `weight` may count something other than the data, such as the tasks in a mean over tasks.
        position: In a stack of scalars, the only place at which `value` is not zero.
    """

    value: Tensor
    weight: Tensor
    sources: frozenset[str]
    is_firm: bool
    position: int | None = None


class MeanTracer(TorchFunctionMode):
    """Within this block, scalars and vectors are followed from the reduction that made them.

    Args:
        sources: The batch of each named source.
        batch_size: A stack of this many scalars is taken for a loop over the rows, and is not followed.
    """

    def __init__(self, sources: Mapping[str, Any], batch_size: int) -> None:
        super().__init__()
        self._batch_size = batch_size
        self._terms = WeakIdKeyDictionary()
        self._sources = WeakIdKeyDictionary()
        self._unclamped = WeakIdKeyDictionary()  # a batch without labels counts 0, although it is divided by 1
        for name, batch in sources.items():
            for tensor in tensors(batch):
                self._sources[tensor] = self._sources_of(tensor) | {name}

    def terms(self, value: Any) -> list[Term]:
        """Summands that add up to `value`."""
        return self._terms[value] if self._is_traced(value) else [self.term(value, torch.nan)]

    def verified_terms(self, value: Any) -> list[Term]:
        """The same for a scalar. If a call that was not seen has changed it, it is one term of an unknown count."""
        terms = self.terms(value)
        parts = [term.value.item() for term in terms]
        is_off = abs(sum(parts) - float(_number(value))) > ROUNDING * sum(map(abs, parts))
        return [self.term(value, torch.nan)] if is_off else terms

    def term(self, value: Any, count: Any, is_firm: bool = True) -> Term:
        """`value` as a mean over `count` things."""
        number = _number(value)
        return Term(number, _number(count).to(number.device).expand_as(number), self._sources_of(value), is_firm)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = getattr(func, "__name__", "")
        terms = self._of_arithmetic(name, args, kwargs)  # first, since the call may work in place
        result = func(*args, **kwargs)
        outputs = list(_flat([args[0] if name == "__setitem__" else result]))
        if self._sources and outputs:
            sources = frozenset().union(*map(self._sources_of, _flat([*args, *kwargs.values()])))
            for output in outputs if sources else ():
                self._sources[output] = sources
        if name in CLAMPS and args and self._is_traced(args[0]):
            self._unclamped[result] = args[0]
        if name == "unbind" and args and self._is_traced(args[0]):
            for position, output in enumerate(outputs):
                self._terms[output] = self._of_arithmetic("__getitem__", (args[0], position), {})
        elif len(outputs) == 1 and outputs[0].dim() <= 1:
            self._note(outputs[0], terms or self._of_reduction(func, name, args, kwargs, outputs[0]))
        return result

    def _note(self, output: Tensor, terms: list[Term] | None) -> None:
        if terms and len(terms) <= MOST_TERMS:
            self._terms[output] = terms
        else:
            self._terms.pop(output, None)

    def _is_traced(self, value: Any) -> bool:
        return isinstance(value, Tensor) and value in self._terms

    def _sources_of(self, value: Any) -> frozenset[str]:
        return self._sources.get(value, frozenset()) if isinstance(value, Tensor) else frozenset()

    def _of_reduction(self, func: Any, name: str, args: Any, kwargs: Any, result: Tensor) -> list[Term] | None:
        """A sum has the count 1, until it is divided."""
        reduction = kwargs.get("reduction")
        if result.is_complex() or result.layout != torch.strided:
            return None
        if name in ("sum", "nansum") or reduction == "sum":
            return [self.term(result, 1, is_firm=False)]
        if name == "stack" and args and self._is_stack_of_means(args[0]):
            return self._stacked(args[0])
        if name in ("stack", "cat"):
            return [self.term(result, torch.nan)]
        if name == "mean" and args:
            return [self.term(result, args[0].numel() / max(result.numel(), 1), not self._is_traced(args[0]))]
        if name == "nanmean" and args:
            return [self.term(result, args[0].isnan().logical_not().sum(*args[1:], **kwargs))]
        if reduction == "batchmean":
            return [self.term(result, len(args[0]))]
        if reduction == "mean":
            return [self.term(result, _loss_count(func, args, kwargs))]
        return None

    def _is_stack_of_means(self, parts: Any) -> bool:
        return len(parts) != self._batch_size and len(parts) <= MOST_TERMS and all(map(self._is_traced, parts))

    def _stacked(self, parts: Any) -> list[Term]:
        terms = []
        for position, part in enumerate(parts):
            for term in self.terms(part):
                value = term.value.new_zeros(len(parts))
                value[position] = term.value
                terms.append(term._replace(value=value, weight=term.weight.expand_as(value), position=position))
        return terms

    def _of_arithmetic(self, name: str, args: Any, kwargs: Any) -> list[Term] | None:
        """The terms of a call that is linear in a traced value."""
        if not any(map(self._is_traced, args[:2])):
            return None
        first, *others = args
        if name in CASTS and self._is_traced(first):
            return self.terms(first)
        if name in SELECTIONS and self._is_traced(first) and all(isinstance(other, int | tuple) for other in others):
            terms = [term._replace(position=None) for term in self.terms(first)]
            return _selected(terms, lambda tensor: getattr(tensor, name)(*others, **kwargs))
        if name in ("sum", "mean") and not kwargs.get("keepdim") and len(others) < 2:
            return _reduced_stack(self.terms(first), name)
        if name == "nan_to_num":
            return [term._replace(value=term.value.nan_to_num(*others, **kwargs)) for term in self.terms(first)]
        if name == "neg":
            return _scaled(self.terms(first), -1)
        if kwargs or len(args) != 2 or not all(map(_is_small, args)):
            return None
        second = args[1]
        if name in SUMS:
            return _broadcast(self.terms(first) + self.terms(second))
        if name in DIFFERENCES:
            return _broadcast(self.terms(first) + _scaled(self.terms(second), -1))
        if name == "__rsub__":
            return _broadcast(self.terms(second) + _scaled(self.terms(first), -1))
        if name in PRODUCTS:
            traced, factor = (first, second) if self._is_traced(first) else (second, first)
            return _scaled(self.terms(traced), factor)
        if name in QUOTIENTS and self._is_traced(first):
            return [self._divided(term, second) for term in self.terms(first)]
        return None

    def _divided(self, term: Term, divisor: Any) -> Term:
        is_tensor = isinstance(divisor, Tensor)
        count = self._unclamped.get(divisor, divisor) if is_tensor else divisor
        weight = term.weight * _number(count).abs()
        return term._replace(value=term.value / _number(divisor), weight=weight, is_firm=term.is_firm or is_tensor)


def _reduced_stack(terms: list[Term], reduction: str) -> list[Term] | None:
    """The terms of the sum or mean of a stack of scalars. None for any other vector."""
    if any(term.position is None for term in terms):
        return None
    return [
        term._replace(value=getattr(term.value, reduction)(), weight=term.weight[term.position], position=None)
        for term in terms
    ]


def _loss_count(func: Any, args: Any, kwargs: Any) -> Any:
    """What one of torch's loss functions divides by."""
    labels = args[LABELS[func.__name__]] if func.__name__ in LABELS else None
    if labels is None or labels.is_floating_point():
        return func(*args, **kwargs | {"reduction": "none"}).numel()
    ignored = IGNORED if kwargs["ignore_index"] is None else kwargs["ignore_index"]
    labels = labels[labels != ignored]
    return len(labels) if kwargs["weight"] is None else kwargs["weight"][labels].sum()


def _number(value: Any) -> Tensor:
    """A copy on the same device, in single precision at least."""
    number = torch.as_tensor(value).detach()
    return number.to(torch.promote_types(number.dtype, torch.float32), copy=True)


def _is_small(value: Any) -> bool:
    return isinstance(value, int | float) or (isinstance(value, Tensor) and value.dim() <= 1)


def _scaled(terms: list[Term], factor: Any) -> list[Term]:
    return _broadcast([term._replace(value=term.value * _number(factor)) for term in terms])


def _broadcast(terms: list[Term]) -> list[Term]:
    shape = torch.broadcast_shapes(*(term.value.shape for term in terms))
    return _selected(terms, lambda tensor: tensor.expand(shape))


def _selected(terms: list[Term], select: Callable[[Tensor], Tensor]) -> list[Term]:
    return [term._replace(value=select(term.value), weight=select(term.weight)) for term in terms]


def _flat(values: Any) -> Iterator[Tensor]:
    """Torch's functions take and give tensors alone, or in lists."""
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from _flat(value)
