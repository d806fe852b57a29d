"""Whether a job may go on in a folder that already holds a sweep. Unlike trials must never mix."""

import ast
import difflib
from typing import Any

from paretosweep.errors import InputError, redact
from paretosweep.sweep.job import Job, flatten
from paretosweep.sweep.records import Header, Records, Trial
from paretosweep.sweep.source import Source

FIXED = ("problem.", "train.", "options.", "tune.space.", "tune.rays")


def earlier_sweep(records: Records, job: Job, source: Source, baseline_digest: str | None) -> Header | None:
    """The header to go on with, or None for a fresh start. Anything else in the folder is refused."""
    label, header = records.folder.label, records.header()
    if header is None:
        if names := records.folder.names():
            raise InputError(f"--out: {label} holds other files, such as {names[0]}. Choose a new or empty folder.")
        return None
    if header.job["name"] != job.name:
        raise InputError(f"--out: {label} holds another sweep, {header.job['name']!r}. Choose another folder.")
    differences, before = _differences(header, job, source, baseline_digest), Job.model_validate(header.job)
    if isinstance(before.rays, int) and isinstance(job.rays, int) and before.adaptive != job.adaptive:
        differences.append(f"placement: it was {'adaptive' if before.adaptive else 'even'}. Name that in the job")
    if before.tune and job.tune and before.tune.trials != job.tune.trials and search_is_over(records.trials()):
        differences.append(f"tune.trials: {before.tune.trials} → {job.tune.trials}, after the best setting was used")
    if differences and has_work(records):
        refuse(records, differences)
    return None if differences else header


def has_work(records: Records) -> bool:
    """Whether a fresh start would lose anything: a finished trial, or one that can go on."""
    return any(trial.usable for trial in records.trials()) or bool(records.interrupted())


def search_is_over(trials: list[Trial]) -> bool:
    return any(trial.role != "tune" for trial in trials)


def refuse(records: Records, differences: list[str]) -> None:
    head = f"{records.folder.label} holds another sweep, whose trials were trained differently:"
    tail = "Undo the change to go on with that sweep, or choose another --out."
    raise InputError(redact("\n".join([head, *(f"  {line}" for line in differences), tail])))


def _differences(header: Header, job: Job, source: Source, baseline_digest: str | None) -> list[str]:
    before, now = flatten(Job.model_validate(header.job).public()), flatten(job.public())
    lines = [
        f"{key}: {before.get(key)!r} → {now.get(key)!r}"
        for key in sorted(before.keys() | now.keys())
        if key.startswith(FIXED) and before.get(key) != now.get(key)
    ]
    if header.baseline_digest != baseline_digest:
        lines.append("--from: it started from other weights")
    for name in sorted(header.files.keys() | source.files.keys()):
        old, new = header.files.get(name, ""), source.files.get(name, "")
        if _meaning(old) != _meaning(new):
            diff = difflib.unified_diff(old.splitlines(), new.splitlines(), name, name, n=1, lineterm="")
            lines += list(diff)[:30]
    return lines


def _meaning(code: str) -> str:
    """Comments and layout do not count, and nor do credentials, which are not stored."""
    return ast.dump(ast.parse(redact(code)))


def data_differences(before: dict[str, Any], now: dict[str, Any]) -> list[str]:
    """How two fingerprints of the data differ, beyond rounding."""
    lines = []
    for split in sorted(before.keys() | now.keys()):
        old, new = (prints.get(split, {"rows": 0, "tensors": []}) for prints in (before, now))
        if old["rows"] != new["rows"]:
            lines.append(f"{split} data: {old['rows']} rows → {new['rows']}")
        elif len(old["tensors"]) != len(new["tensors"]) or any(
            abs(a - b) > 1e-5 * size for (a, size), (b, _) in zip(old["tensors"], new["tensors"], strict=True)
        ):
            lines.append(f"{split} data: its values have changed")
    return lines


def require_same_data(first: dict[str, Any], second: dict[str, Any], between: str) -> None:
    if lines := data_differences(first, second):
        raise InputError(
            f"The problem's data differs between {between}: {lines[0]}. Give every node the same files, "
            "and seed each random generator that the factory makes."
        )
