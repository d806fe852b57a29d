"""Sending a sweep through the Ray Jobs API."""

import logging
import os
import shlex
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from paretosweep.errors import InputError, SweepError, redact
from paretosweep.executors.ray.environment import environment
from paretosweep.job.schema import Job
from paretosweep.job.source import Source
from paretosweep.job.yaml_text import to_yaml

HOME = "paretosweep"  # in the head node's home folder: where a relative --out and mlflow.db end up


class Submission:
    """Only the job, the factory's file with its local imports, and what `include` names are sent."""

    def __init__(self, job: Job, base: Path, address: str, out: str) -> None:
        if not address.startswith(("http://", "https://")):
            raise InputError(f"--address: {redact(address)!r} is not the Jobs API. Write it as http://HOST:8265.")
        self.address = redact(address)
        self.out = redact(out)
        with tempfile.TemporaryDirectory() as folder:
            command = _prepare_upload(job, base, out, Path(folder))
            self._submit(address, command, folder)

    def _submit(self, address: str, command: str, folder: str) -> None:
        logging.getLogger("ray").setLevel(logging.ERROR)
        try:
            from ray.job_submission import JobSubmissionClient

            with environment(RAY_API_SERVER_ADDRESS=address):  # or RAY_ADDRESS would take precedence
                self.client = JobSubmissionClient(address)
            self.id = self.client.submit_job(entrypoint=command, runtime_env={"working_dir": folder})
        except Exception as error:
            advice = (
                "Check the address, install 'ray[default]' here, and give the cluster's token with "
                "RAY_AUTH_MODE=token and RAY_AUTH_TOKEN."
            )
            raise InputError(redact(f"--address: {address} did not take the job: {error}\n{advice}")) from None

    @property
    def directions(self) -> str:
        """How to watch the job, and where its results go."""
        if "://" in self.out:
            results = f"paretosweep show {shlex.quote(self.out)}"
        else:
            folder = self.out if self.out.startswith(("/", "~")) else f"~/{HOME}/{self.out}"
            results = f"{folder} on the head node. Copy it from there, or submit with --out s3://BUCKET/PATH"
        lines = {
            "Job": self.id,
            "Follow": f"ray job logs --follow --address {self.address} {self.id}",
            "Stop": f"ray job stop --address {self.address} {self.id}",
            "Results": results,
        }
        return "\n".join(f"{name:8} {line}" for name, line in lines.items())

    def follow(self) -> Iterator[str]:
        """The job's output as it comes, until the job ends."""
        shown = 0
        while True:
            try:
                status = self.client.get_job_status(self.id)
                log = self.client.get_job_logs(self.id)
                if not status.is_terminal():
                    time.sleep(1)
            except (KeyboardInterrupt, OSError, RuntimeError):
                raise SweepError(f"No longer following the job, which still runs.\n{self.directions}") from None
            yield redact(log[shown:])
            shown = len(log)
            if status.is_terminal():
                break
        if status.value != "SUCCEEDED":
            raise SweepError(f"The job {self.id} has {status.value.lower()}. Submit it again to resume it.")


def _prepare_upload(job: Job, base: Path, out: str, folder: Path) -> str:
    """Fill the folder that is uploaded, and return the command that runs the sweep from it."""
    job_folder = Source.collect(job.problem.factory, base, job.include).unpack(folder)
    # Ray shows a job's command and environment to everyone who can list jobs, so credentials travel in files.
    (job_folder / "paretosweep-job.yaml").write_text(to_yaml(job.model_dump(exclude_unset=True)), "utf-8")
    (job_folder / "paretosweep-out").write_text(out, "utf-8")
    return (
        f'here="$PWD"/{shlex.quote(os.path.relpath(job_folder, folder))} && mkdir -p ~/{HOME} && cd ~/{HOME} && '
        'exec python -m paretosweep run "$here/paretosweep-job.yaml" --out "$(cat "$here/paretosweep-out")"'
    )
