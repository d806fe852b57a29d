"""Dataclasses of arrays as plain numbers, so that they can be stored without pickle."""

from collections.abc import Iterator, Mapping
from dataclasses import MISSING, fields, is_dataclass
from typing import Any

import numpy as np


def stored_as(key: str | None) -> dict[str, str | None]:
    """Field metadata that gives the field's key in a state dict. None leaves the field out."""
    return {"key": key}


def to_plain(state: Any) -> dict[str, Any]:
    plain = {}
    for name, key in _stored_fields(state):
        value = getattr(state, name)
        if is_dataclass(value):
            value = to_plain(value)
        elif isinstance(value, np.ndarray | np.generic):
            value = value.tolist()
        plain[key] = value
    return plain


def load_plain(state: Any, plain: Mapping[str, Any]) -> None:
    """Set the fields of `state` to what `to_plain` returned. A field with a default may be left out."""
    optional = {field.name for field in fields(state) if field.default is not MISSING}
    for name, key in _stored_fields(state):
        if name in optional and key not in plain:
            continue
        current = getattr(state, name)
        if is_dataclass(current):
            load_plain(current, plain[key])
        elif isinstance(current, np.ndarray):
            setattr(state, name, np.array(plain[key]))
        else:
            setattr(state, name, plain[key])


def _stored_fields(state: Any) -> Iterator[tuple[str, str]]:
    for field in fields(state):
        key = field.metadata.get("key", field.name)
        if key is not None:
            yield field.name, key
