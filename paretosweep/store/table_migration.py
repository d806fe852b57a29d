"""Brings what format 1 stored about the table and text problems to today's form. It handles plain data only."""

import re
from typing import Any

from paretosweep.errors import InputError

_FORMAT_1_READING = {"leading_zeros": "number", "strip_quotes": True}

# The problem.args that a sweep of format 1 implicitly had, by dotted key. With them, its data gives the same tensors.
FORMAT_1_TEXT_ARGS = {**_FORMAT_1_READING, "resample_groups": False}
FORMAT_1_ARGS = {
    **FORMAT_1_TEXT_ARGS,
    "scaling": "standard",
    "split.calibration": 0,
    "model": "network",
    "group_rates": False,
}

_BINARY_KINDS = ("binary", "parity", "equal-opportunity")


def upgrade_objectives(objectives: dict[str, Any]) -> dict[str, Any]:
    """problem.args.objectives with the meaning that it had in format 1.

    There, the first `positive` on a target held for all its objectives, and options of other kinds had no effect.
    """
    positives: dict[str, Any] = {}
    for objective in objectives.values():
        if objective["kind"] in _BINARY_KINDS and objective.get("positive") is not None:
            positives.setdefault(_key(objective["target"]), objective["positive"])
    upgraded = {}
    for name, objective in objectives.items():
        entry = dict(objective)
        if entry["kind"] != "ranking":
            entry.pop("at", None)
        positive = positives.get(_key(entry["target"]))
        if entry["kind"] not in _BINARY_KINDS:
            entry.pop("positive", None)
        elif positive is not None and (entry["kind"] == "binary" or "positive" in entry):
            entry["positive"] = positive
        upgraded[name] = entry
    return upgraded


def upgrade_predictor(args: dict[str, Any]) -> dict[str, Any]:
    """The `args` of a stored table predictor, of any format, as `Predictor` takes them."""
    if "habits" not in args:
        return args
    try:
        upgraded = {key: value for key, value in args.items() if key != "habits"}
        upgraded["features"] = [_upgrade_feature(feature) for feature in args["features"]]
        upgraded["targets"] = {name: _upgrade_target(target) for name, target in args["targets"].items()}
        upgraded["reading"] = args["reading"] | _FORMAT_1_READING
        upgraded["inferred_formats"] = _formats_by_column(args["features"], args["habits"])
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise InputError(f"The predictor stored with these weights is damaged ({error!r}). Restore the file.") from None
    return upgraded


def _key(name: object) -> str:
    return " ".join(str(name).replace("\ufeff", "").split()).strip('"').casefold()


def _upgrade_feature(feature: dict[str, Any]) -> dict[str, Any]:
    if feature["kind"] == "category":
        return feature
    upgraded = feature | {"scaling": "standard"}
    upgraded["center"] = upgraded.pop("mean")
    return upgraded


def _upgrade_target(target: dict[str, Any]) -> dict[str, Any]:
    """Format 1 stored classes as text, and predicted numbers where all of them were whole."""
    classes = target.get("classes", [])
    if not all(re.fullmatch(r"(0|-?[1-9]\d{0,17})(\.0+)?", text) for text in classes):
        return target
    if target["kind"] == "multiclass":  # the names of its probability columns spell the classes, as in 3.0
        return target | {"classes": [float(text) if "." in text else int(text) for text in classes]}
    return target | {"classes": [int(text.partition(".")[0]) for text in classes]}


def _formats_by_column(features: list[dict[str, Any]], formats: dict[str, str]) -> dict[str, str]:
    """Format 1 had one decimal mark and one order of dates for all columns."""
    by_kind = {}
    if "decimal" in formats:
        by_kind["number"] = formats["decimal"]
    if "first" in formats:
        by_kind["date"] = f"{formats['first']} first"
    return {
        f"{feature['kind']}:{_key(feature['name'])}": by_kind[feature["kind"]]
        for feature in features
        if feature["kind"] in by_kind
    }
