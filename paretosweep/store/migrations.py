"""Reads what older releases stored. Each function returns today's form, and passes today's form through.

Files are upgraded as they are read, so opening a sweep never changes it, and a resumed sweep may
hold records of several formats.
"""

import json
from typing import Any

from paretosweep.job.keys import assign
from paretosweep.store.header import FORMAT
from paretosweep.store.table_migration import FORMAT_1_ARGS, FORMAT_1_TEXT_ARGS, upgrade_objectives

_TABLE_FACTORIES = ("table", "paretosweep.problems.table.problem:problem")
_TEXT_FACTORIES = ("text", "paretosweep.problems.text:problem")
_FORMAT_1_WARMUP = 0.1  # the least warm-up of a trial that started from trained weights
_FORMAT_1_RESAMPLES = 16  # behind each standard error
_UNCHANGED_RESULT_KEYS = (
    "status",
    "pruned",
    "error",
    "traceback",
    "start",
    "steps",
    "best_step",
    "resumed_from",
    "seconds",
    "device",
    "train",
    "val",
    "test",
    "curve",
    "intervals",
)


def upgrade_header(stored: dict[str, Any]) -> dict[str, Any]:
    if stored["format"] == FORMAT:
        return stored
    header: dict[str, Any] = stored | {"format": FORMAT}
    header["info"] = header.pop("findings")
    problem = header["job"]["problem"]
    implicit_args: dict[str, Any] = {}
    if problem["factory"] in _TABLE_FACTORIES:
        implicit_args = FORMAT_1_ARGS
        problem["args"]["objectives"] = upgrade_objectives(problem["args"]["objectives"])
    elif problem["factory"] in _TEXT_FACTORIES:
        implicit_args = FORMAT_1_TEXT_ARGS
    header["job_defaults"] = {f"problem.args.{name}": value for name, value in implicit_args.items()}
    if problem["factory"] in _TABLE_FACTORIES and not header["job"]["front"]:
        header["job_defaults"]["front"] = dict.fromkeys(header["info"]["objectives"], "min")
    header["job"] = assign(header["job"], header["job_defaults"])
    return header


def upgrade_trial(stored: dict[str, Any], job: dict[str, Any], has_baseline: bool) -> dict[str, Any]:
    """Format 1 had one flat record, and left the schedule and averaging to the worker."""
    if "spec" in stored:
        return stored
    spec = {name: stored[name] for name in ("method", "seed", "role", "options", "setting", "parents", "milestones")}
    spec |= _format_1_schedule(stored, job, has_baseline)
    spec |= {
        "number": stored["trial"],
        "ray": {"preference": stored["preference"], "reference": stored["reference"]},
        "hyperparameters": stored["changes"],
        "starts": [stored["shares"]] if stored["parents"] else [],
        "coefficients": stored["shares"],
        "pilots": [],
        "fraction": stored["length"],
        "lr_factor": 1.0 if stored["start"] == "parent" else stored.get("rate", 1.0),
        "sampler_attrs": stored["placement"],
    }
    result = {name: stored[name] for name in _UNCHANGED_RESULT_KEYS if name in stored}
    result |= {"milestone_values": stored["reached"], "frozen_digest": stored["frozen"]}
    result |= {"standard_errors": {"val": stored.get("noise", {})}, "units": {"val": _FORMAT_1_RESAMPLES}}
    return {"spec": spec, "result": result, "uid": stored["uid"], "finished_at": stored["finished_at"]}


def upgrade_checkpoint(stored: dict[str, Any], job: dict[str, Any], has_baseline: bool) -> dict[str, Any]:
    if "trial" in stored:
        return stored
    from paretosweep.store.checkpoint_migration import upgrade_trainer_state

    return {
        "trial": upgrade_trial(json.loads(stored["plan"]), job, has_baseline),
        "trainer": upgrade_trainer_state(stored["trainer"]),
    }


def _format_1_schedule(stored: dict[str, Any], job: dict[str, Any], has_baseline: bool) -> dict[str, Any]:
    train = assign(job, stored["changes"])["train"]
    schedule = "plateau" if stored["parents"] else train["schedule"]
    warmup = train["warmup"]
    if stored["parents"] or has_baseline:
        warmup = max(warmup, _FORMAT_1_WARMUP)
    average = train.get("average")
    if average is None:
        default_placement = "adaptive" if len(job["method"]) == 1 else "even"
        adaptive = isinstance(job["rays"], int) and (job["placement"] or default_placement) == "adaptive"
        average = stored["length"] < 1 or (has_baseline and adaptive)
    return {"schedule": schedule, "warmup": warmup, "average": average}
