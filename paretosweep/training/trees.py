"""Nested inputs, outputs and targets: torch's pytrees, plus dataclasses, distributions and other mappings."""

import copy
import dataclasses
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any, NamedTuple

from torch import Size, Tensor, nn
from torch.distributions import Distribution, Transform
from torch.utils import _pytree as pytree


class Branch(NamedTuple):
    """One level of a tree."""

    names: list[str]  # as they are written after the parent: "[0]", "['logits']" or ".loc"
    children: list[Any]
    rebuild: Callable[[list[Any]], Any]


def branch(node: Any) -> Branch | None:
    """The children of `node`, or None if it is a leaf."""
    children, spec = pytree.tree_flatten(node, is_leaf=lambda other: other is not node or _is_shape(other))
    if spec.is_leaf():
        return _unregistered_branch(node)
    if isinstance(node, Mapping) and len(node) == len(children):
        names = [f"[{key!r}]" for key in node]
    elif hasattr(node, "_fields"):
        names = [f".{field}" for field in node._fields]
    else:
        names = [f"[{index}]" for index in range(len(children))]
    return Branch(names, children, spec.unflatten)


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    """A tree of the same structure, with `function` applied to each leaf."""
    if isinstance(tree, Tensor):
        return function(tree)

    def visit(leaf: Any) -> Any:
        inner = None if isinstance(leaf, Tensor) else _unregistered_branch(leaf)
        if inner is None:
            return function(leaf)
        return inner.rebuild(map_leaves(function, inner.children))

    return pytree.tree_map(visit, tree, is_leaf=_is_shape)


def map_tensors(function: Callable[[Tensor], Any], tree: Any) -> Any:
    """The same for tensors alone. Other leaves stay as they are."""
    return map_leaves(lambda leaf: function(leaf) if isinstance(leaf, Tensor) else leaf, tree)


def leaves(tree: Any) -> list[Any]:
    if isinstance(tree, Tensor):
        return [tree]
    found = []
    for leaf in pytree.tree_leaves(tree, is_leaf=_is_shape):
        inner = None if isinstance(leaf, Tensor) else _unregistered_branch(leaf)
        if inner is None:
            found.append(leaf)
        else:
            found.extend(leaves(inner.children))
    return found


def tensors(tree: Any) -> list[Tensor]:
    return [leaf for leaf in leaves(tree) if isinstance(leaf, Tensor)]


def _is_shape(node: Any) -> bool:
    """Torch would rebuild a `Size` as a plain tuple."""
    return isinstance(node, Size)


def _unregistered_branch(node: Any) -> Branch | None:
    if isinstance(node, Mapping):
        return _mapping_branch(node)
    if isinstance(node, type | nn.Module):
        return None
    if isinstance(node, Distribution | Transform | SimpleNamespace) or dataclasses.is_dataclass(node):
        return _attribute_branch(node)
    return None


def _mapping_branch(node: Any) -> Branch:
    def rebuild(children: list[Any]) -> Any:
        items = dict(zip(node, children, strict=True))
        try:
            return type(node)(items)
        except TypeError:
            return items

    return Branch([f"[{key!r}]" for key in node], list(node.values()), rebuild)


def _attribute_branch(node: Any) -> Branch:
    template = copy.copy(node)  # a copy of a transform has no link to its inverse
    attributes = dict(getattr(template, "__dict__", {}))
    if dataclasses.is_dataclass(node):  # it may have slots
        fields = [field.name for field in dataclasses.fields(node) if hasattr(node, field.name)]
        attributes |= {name: getattr(node, name) for name in fields}

    def rebuild(children: list[Any]) -> Any:
        rebuilt = copy.copy(template)
        for name, child in zip(attributes, children, strict=True):
            object.__setattr__(rebuilt, name, child)  # it may be frozen
        return rebuilt

    return Branch([f".{name}" for name in attributes], list(attributes.values()), rebuild)
