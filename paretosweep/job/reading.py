"""From a job file or a dict to a checked job."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from paretosweep.errors import InputError, suggest
from paretosweep.job import credentials
from paretosweep.job.keys import assign
from paretosweep.job.schema import Job, probe_values
from paretosweep.job.yaml_text import read_yaml
from paretosweep.training.settings import parse

JobLike = str | os.PathLike[str] | Mapping[str, Any]


def read_job(source: JobLike, changes: Mapping[str, Any] | None = None) -> tuple[Job, Path]:
    """The checked job, and the folder that its relative paths start from."""
    if isinstance(source, Mapping):
        values = dict(source)
        default_name = "sweep"
        base = Path.cwd()
    else:
        path = Path(source).expanduser()
        values = _read_file(path)
        default_name = path.stem
        base = path.absolute().parent
    given = {key: value for key, value in values.items() if value is not None}
    changed = assign({"name": default_name} | given, changes or {})
    job = parse(Job, json.loads(json.dumps(changed, default=_to_json_type)))
    _check_search_space(job)
    return job, base.resolve()


def _read_file(path: Path) -> dict[str, Any]:
    if not path.is_file():
        neighbours = [str(other) for other in path.parent.glob("*.y*ml")]
        advice = suggest(path, neighbours) if neighbours else "Check the path."
        raise InputError(f"There is no job file {str(path)!r}. {advice}")
    values = read_yaml(path.read_bytes(), str(path))
    if not isinstance(values, dict):
        raise InputError(f"{path} holds no job. It needs at least a line such as 'problem: model.py:problem'.")
    return values


def _to_json_type(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, os.PathLike) or hasattr(value, "isoformat"):
        return str(value)
    raise InputError(f"A job holds numbers, text, lists and dicts, but {value!r} is none. Build it in the factory.")


def _check_search_space(job: Job) -> None:
    if job.tune is None:
        return
    for key, space in job.tune.space.items():
        if not key.startswith(("train.", "problem.args.", "options.")) or key == "train.seed":
            raise InputError(f"tune.space: {key!r} cannot be searched. Use keys in train, problem.args or options.")
        for value in probe_values(space):
            if credentials.hide({key: value}) != {key: value}:
                raise InputError(f"tune.space: {key!r} holds a credential, which would be stored. Use ${{env:NAME}}.")
            try:
                job.changed({key: value})
            except InputError as error:
                raise InputError(f"tune.space: {error}") from None
