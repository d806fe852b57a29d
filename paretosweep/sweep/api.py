"""Running a sweep from start to end. The command line calls these same functions."""

import contextlib
import hashlib
import os
import re
import sys
import time
import uuid
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from paretosweep.errors import InputError, SweepError, redact
from paretosweep.sweep import continuation
from paretosweep.sweep.cluster import cluster_address
from paretosweep.sweep.interrupts import Interrupts
from paretosweep.sweep.job import Job, JobLike, read_job
from paretosweep.sweep.mirror import Mirror
from paretosweep.sweep.precheck import Precheck
from paretosweep.sweep.records import Findings, Header, Records
from paretosweep.sweep.results import Front, load
from paretosweep.sweep.session import Progress, Session
from paretosweep.sweep.source import Source
from paretosweep.sweep.yaml_text import to_yaml

Location = str | os.PathLike[str]
Listener = Callable[[Progress | str], None]  # hears progress, and what the sweep is doing meanwhile


def default_out(name: str) -> str:
    return "runs/" + (re.sub(r"[^\w.-]+", "-", name).strip(".-") or "sweep")


def check(job: JobLike, *, set: Mapping[str, Any] | None = None, address: str | None = None) -> Findings:
    """Check a job with one training step and one evaluation: here, or on each node of the cluster at `address`."""
    checked, base = read_job(job, set)
    source, token = Source.collect(checked.problem.factory, base, checked.include), uuid.uuid4().hex
    if address:
        from paretosweep.sweep.cluster.nodes import Cluster

        with Cluster(checked, token, address) as cluster:
            return cluster.inspect(source, None, lambda _: None)
    with Precheck(checked, source, token, None) as precheck:
        return precheck.findings()


def run(
    job: JobLike,
    out: Location | None = None,
    *,
    address: str | None = None,
    set: Mapping[str, Any] | None = None,
    retry_failed: bool = False,
    listener: Listener | None = None,
) -> Front:
    """Run a sweep, or go on with the one in `out`.

    Args:
        job: A job file, or its content as a dict.
        out: A folder or a URI; `runs/NAME` by default.
        address: A Ray cluster to join. Without one, a local Ray is started and stopped again.
        set: Values that replace the job's, by dotted key, as in `{"train.lr": 0.01}`.
        retry_failed: Whether trials that failed earlier are trained again.
        listener: Is called with progress, and with a line on what is happening before there is any.
    """
    checked, base = read_job(job, set)
    return _sweep(checked, base, out or default_out(checked.name), address, retry_failed, listener, None)


def improve(
    job: JobLike,
    weights: Location | Mapping[str, Any],
    out: Location | None = None,
    *,
    address: str | None = None,
    set: Mapping[str, Any] | None = None,
    retry_failed: bool = False,
    listener: Listener | None = None,
) -> Front:
    """Fine-tune a model along rays that fan over the region which dominates it.

    `weights` is a safetensors file, a saved or live state dict, or `SWEEP:TRIAL`. The rest is as in `run`.
    """
    from paretosweep.sweep.models import read_baseline

    checked, base = read_job(job, set)
    if checked.bounds:
        raise InputError("bounds: improve aims at all that dominates the baseline. Add --set 'bounds=[]'.")
    if checked.tune and (keys := [key for key in checked.tune.space if key.startswith("problem.")]):
        raise InputError(f"tune.space: {keys[0]} would change the model that the weights belong to. Remove it.")
    out = out or default_out(f"{checked.name}-improved")
    return _sweep(checked, base, out, address, retry_failed, listener, read_baseline(weights))


def _sweep(
    job: Job,
    base: Path,
    out: Location,
    address: str | None,
    retry_failed: bool,
    listener: Listener | None,
    baseline: bytes | None,
) -> Front:
    tell = listener or (lambda _: None)
    source, token = Source.collect(job.problem.factory, base, job.include), uuid.uuid4().hex
    records, digest = Records(out), hashlib.sha256(baseline).hexdigest() if baseline else None
    session: Session | None = None
    with Interrupts() as interrupts, records.folder.lock(), Mirror(job, records) as mirror:
        earlier = continuation.earlier_sweep(records, job, source, digest)
        try:
            with contextlib.ExitStack() as stack:
                address = cluster_address(address)
                precheck = None if address else stack.enter_context(Precheck(job, source, token, baseline))
                tell("Joining Ray" if address else "Starting Ray and checking the job")
                from paretosweep.sweep.cluster.nodes import Cluster
                from paretosweep.sweep.cluster.trials import fit

                cluster = stack.enter_context(Cluster(job, token, address))
                interrupts.install()  # Ray has put in a handler of its own
                cluster.require_room(tell)
                findings = precheck.findings() if precheck else cluster.inspect(source, baseline, tell)
                header = _open(records, earlier, job, source, findings, digest, retry_failed)
                if baseline is not None:
                    records.folder.write("weights/baseline.safetensors", baseline)
                session = Session(job, source, token, header, records, baseline)
                session.on_record = mirror.add
                mirror.begin()
                with interrupts.deferred():
                    if session.left:
                        fit(cluster, session, interrupts.check, tell)
            if not any(trial.usable for trial in session.done):
                raise (
                    session.all_failed() if session.done else SweepError("stop.seconds passed before any trial began.")
                )
        except BaseException as error:
            if session is not None:
                tell("Saving the front so far")
                with contextlib.suppress(SweepError):  # the first error is the one to show
                    _close(session, mirror, "stopped" if isinstance(error, KeyboardInterrupt) else "failed")
            raise
        tell("Writing the results")
        return _close(session, mirror, "finished")


def _open(
    records: Records,
    earlier: Header | None,
    job: Job,
    source: Source,
    findings: Findings,
    baseline_digest: str | None,
    retry_failed: bool,
) -> Header:
    """Store the header for this run, and clear the failures that get another chance."""
    has_work = continuation.has_work(records)
    if earlier and has_work and (lines := continuation.data_differences(earlier.findings.data, findings.data)):
        continuation.refuse(records, lines)
    trials = records.trials() if retry_failed or not has_work else []
    settled = continuation.search_is_over(trials)  # the best setting must not change once it has been used
    for trial in trials:
        if not has_work or (trial.status == "failed" and not (settled and trial.role == "tune")):
            records.discard(trial)
    files = {name: redact(text) for name, text in source.files.items()}
    header = Header(uuid.uuid4().hex, job.public(), findings, source.base, files, time.time(), baseline_digest)
    if earlier:
        header.id, header.started_at = earlier.id, earlier.started_at
        header.findings = earlier.findings if has_work else findings  # rays were planned from these
    records.save_header(header)
    records.folder.write("job.yaml", to_yaml(header.job).encode())
    return header


def _close(session: Session, mirror: Mirror, state: str) -> Front:
    """Derive the exports from the records, and let MLflow catch up."""
    records, planner = session.records, session.planner
    session.header.state, session.header.stopped_by = state, planner.stopped_by
    records.save_header(session.header)
    if planner.search:
        database, summary = planner.search.export(session.done)
        records.folder.write("optuna.db", database)
        records.folder.write_json("tuning.json", summary)
    return publish(records, mirror, patient=state != "stopped")


def publish(records: Records, mirror: Mirror, patient: bool = True) -> Front:
    if not mirror.caught_up(0.5):  # the front does not wait for MLflow's run ids
        load(records.folder.location).write_exports(report=False)
    mirror.catch_up(patient)
    front = load(records.folder.location)
    front.write_exports()
    if not mirror.finish(patient):
        print(
            f"MLflow is not complete: {mirror.trouble}\nNothing is lost. `paretosweep sync {records.folder.label}` "
            "or the same command again completes the runs.",
            file=sys.stderr,
        )
    return front


def sync(location: Location) -> Front:
    """Write a sweep's exports again from its records, and complete its MLflow runs."""
    front = load(location)
    job, records = Job.model_validate(front.header.job), front.records
    with (
        records.folder.lock(),
        Mirror(job.changed({"mlflow.enabled": True}), records, front.tracking_uri) as mirror,
    ):
        mirror.begin()
        front = publish(records, mirror)
        if mirror.trouble:
            raise SweepError("MLflow could not be reached.")
        return front
