"""Whether a job may resume the sweep in its folder. Trials that were trained differently must never mix."""

import ast
import difflib

from paretosweep.errors import InputError, redact
from paretosweep.job import credentials
from paretosweep.job.keys import flatten
from paretosweep.job.schema import Job
from paretosweep.store.fingerprints import data_differences
from paretosweep.store.header import Header, ProblemInfo
from paretosweep.store.records import Records, digest
from paretosweep.store.trial import Trial, Values
from paretosweep.worker.messages import Run

FIXED_KEYS = ("problem.", "train.", "options.", "tune.space.", "tune.rays")
MAX_DIFF_LINES = 30
LOSS_TOLERANCE = 0.1  # of a loss plus its gradient's norm: another device rounds and draws noise differently


def stored_header(records: Records, job: Job) -> Header | None:
    """The header of this job's sweep; None if the folder is empty. Anything else in it is refused."""
    label = records.folder.label
    header = records.header()
    if header is None:
        names = records.folder.names()
        if names:
            raise InputError(f"--out: {label} holds other files, such as {names[0]}. Choose a new or empty folder.")
    elif header.job["name"] != job.name:
        raise InputError(f"--out: {label} holds another sweep, {header.job['name']!r}. Choose another folder.")
    return header


def has_work(records: Records) -> bool:
    """Whether a fresh start would lose anything: a model, or a trial's checkpoint."""
    return records.has_checkpoints() or any(trial.has_model for trial in records.trials())


def with_defaults(job: Job, header: Header) -> Job:
    """The job with the stored sweep's own defaults, where it gives no value."""
    given = set(flatten(job.model_dump()))
    given |= {key.partition(".")[0] for key in given}
    return job.changed({key: value for key, value in header.job_defaults.items() if key not in given})


def search_is_over(trials: list[Trial]) -> bool:
    return any(trial.spec.role != "tune" for trial in trials)


def differences(header: Header, run: Run, records: Records) -> list[str]:
    """A line for each way in which the run would train differently from the stored sweep."""
    before = Job.model_validate(header.job)
    now = run.job
    lines = _key_differences(before, now) + _code_differences(header.files, run.source.files)
    if header.baseline_digest != (digest(run.baseline, length=64) if run.baseline else None):
        lines.append("--from: it started from other weights")
    if isinstance(before.rays, int) and isinstance(now.rays, int) and before.sampler != now.sampler:
        lines.append(f"placement: it was {before.sampler}. Name that in the job")
    if before.tune and now.tune and before.tune.trials != now.tune.trials and search_is_over(records.trials()):
        lines.append(f"tune.trials: {before.tune.trials} → {now.tune.trials}, after the best setting was used")
    return lines


def problem_differences(before: ProblemInfo, now: ProblemInfo) -> list[str]:
    """The same for what the check has found."""
    lines = data_differences(before.data, now.data)
    if before.base_digest not in (None, now.base_digest):
        lines.append("model: its frozen weights have changed")
    return lines or loss_differences(before, {name: now.initial[name] for name in now.objectives})


def loss_differences(before: ProblemInfo, losses: Values) -> list[str]:
    """The untrained model's losses show a change that the code does not, as in a file that the factory reads."""
    if set(before.objectives) != losses.keys():
        return [f"objectives: {', '.join(before.objectives)} → {', '.join(losses)}"]
    lines = []
    for name in before.objectives:
        old = before.initial[name]
        new = losses[name]
        if abs(new - old) > LOSS_TOLERANCE * (abs(old) + before.scales[name]):
            change = f"{name} of the untrained model: {old:.4g} → {new:.4g}"
            lines.append(f"{change}, perhaps by a file or variable that the problem reads")
    return lines


def refusal(records: Records, lines: list[str]) -> InputError:
    head = f"{records.folder.label} holds another sweep, whose trials were trained differently:"
    tail = "Undo the change to resume that sweep, or choose another --out."
    return InputError(redact("\n".join([head, *(f"  {line}" for line in lines), tail])))


def _key_differences(before: Job, now: Job) -> list[str]:
    old = flatten(before.public())
    new = flatten(now.public())
    lines = []
    for key in sorted(old.keys() | new.keys()):
        is_credential = credentials.is_hidden(key, old.get(key)) and credentials.is_hidden(key, new.get(key))
        if key.startswith(FIXED_KEYS) and old.get(key) != new.get(key) and not is_credential:
            lines.append(f"{key}: {old.get(key)!r} → {new.get(key)!r}")
    return lines


def _code_differences(before: dict[str, str], now: dict[str, str]) -> list[str]:
    lines = []
    for name in sorted(before.keys() | now.keys()):
        old = before.get(name, "")
        new = now.get(name, "")
        if _meaning(old) != _meaning(new):
            diff = difflib.unified_diff(old.splitlines(), new.splitlines(), name, name, n=1, lineterm="")
            lines += list(diff)[:MAX_DIFF_LINES]
    return lines


def _meaning(code: str) -> str:
    """Comments and layout do not count, and nor do credentials, which are not stored."""
    return ast.dump(ast.parse(redact(code)))
