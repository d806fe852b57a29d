"""Dotted keys, such as `train.lr`, into a job's nested dicts."""

import copy
from collections.abc import Mapping
from typing import Any

from paretosweep.errors import InputError


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested dicts as one dict with dotted keys."""
    flat: dict[str, Any] = {}
    for name, value in values.items():
        if isinstance(value, dict):
            flat |= flatten(value, f"{prefix}{name}.")
        else:
            flat[f"{prefix}{name}"] = value
    return flat


def assign(values: dict[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of a job's values, with other values at some dotted keys."""
    values = copy.deepcopy(values)
    if isinstance(values.get("problem"), str):
        values["problem"] = {"factory": values["problem"]}
    for key, value in changes.items():
        *path, last = key.split(".")
        section = _section(values, path, key)
        if key in ("train.steps", "train.epochs"):  # one replaces the other
            section.update(steps=None, epochs=None)
        elif key == "rays" and isinstance(value, list):
            section["placement"] = None
        section[last] = value
    return values


def _section(values: dict[str, Any], path: list[str], key: str) -> dict[str, Any]:
    section = values
    for part in path:
        if section.get(part) is None:
            section[part] = {}
        section = section[part]
        if not isinstance(section, dict):
            raise InputError(f"{key}: {part} is not a section with keys. Set {part} as a whole.")
    return section
