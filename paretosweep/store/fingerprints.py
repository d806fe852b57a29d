"""Comparing fingerprints of a problem's data. `worker/fingerprint.py` takes them.

A split's fingerprint has up to five parts. Those that both sides have are compared:

- `rows`: its length.
- `version`: the problem's `data_version`.
- `tensors`: a random projection of each tensor, with the size of its rounding errors.
- `blocks`: for each block of rows, a digest of its exact values and such projections of its floats.
- `sources`: the same for each of its named sources.
"""

from typing import Any

from paretosweep.errors import InputError

TOLERANCE = 1e-5  # machines differ in the last digits of floats
Fingerprint = dict[str, Any]


def data_differences(before: Fingerprint, now: Fingerprint) -> list[str]:
    """A line for each split that differs beyond rounding."""
    absent = {"rows": 0, "tensors": []}
    lines = []
    for split in sorted(before.keys() | now.keys()):
        old = before.get(split, absent)
        new = now.get(split, absent)
        if "sources" in old and "sources" in new:
            lines += [f"{split}.{line}" for line in data_differences(old["sources"], new["sources"])]
        if old["rows"] != new["rows"]:
            lines.append(f"{split} data: {old['rows']} rows → {new['rows']}")
        elif not _same_values(old, new):
            lines.append(f"{split} data: its values have changed")
    return lines


def require_same_data(first: Fingerprint, second: Fingerprint, between: str) -> None:
    differences = data_differences(first, second)
    if differences:
        raise InputError(
            f"The problem's data differs between {between}: {differences[0]}. Give every node the same files, "
            "and seed each random generator that the factory makes."
        )


def _same_values(old: dict[str, Any], new: dict[str, Any]) -> bool:
    if "version" in old and "version" in new and old["version"] != new["version"]:
        return False
    # A slow Dataset is read for a limited time, so one side may have fewer blocks.
    for old_block, new_block in zip(old.get("blocks", []), new.get("blocks", []), strict=False):
        if old_block["digest"] != new_block["digest"] or not _close(old_block["floats"], new_block["floats"]):
            return False
    return _close(old["tensors"], new["tensors"])


def _close(old: list[list[float]], new: list[list[float]]) -> bool:
    if len(old) != len(new):
        return False
    return not any(abs(a - b) > TOLERANCE * size for (a, size), (b, _) in zip(old, new, strict=True))
