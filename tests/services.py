"""Real servers for the tests and benchmarks, all on loopback."""

import contextlib
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import pytest


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_until(condition, seconds=120, what="the condition"):
    deadline = time.monotonic() + seconds
    while True:
        result = condition()
        if result:
            return result
        assert time.monotonic() < deadline, f"{what} did not come true in {seconds} s"
        time.sleep(0.05)


def answers(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def program(name):
    """Debian keeps PostgreSQL's programs off the PATH."""
    found = shutil.which(name) or max(map(str, Path("/usr/lib/postgresql").glob(f"*/bin/{name}")), default=None)
    return found or pytest.skip(f"needs the program {name}")


def family(process):
    with contextlib.suppress(psutil.Error):
        parent = psutil.Process(process.pid)
        return [parent, *parent.children(recursive=True)]
    return []


def alive(processes):
    def runs(process):
        with contextlib.suppress(psutil.Error):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    return list(filter(runs, processes))


def kill(process):
    """End a process that we started, with all of its descendants."""
    for member in family(process) if process.poll() is None else ():
        with contextlib.suppress(psutil.Error):
            member.send_signal(signal.SIGKILL)
    process.wait()


@contextlib.contextmanager
def running(command, port=None, **options):
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(list(map(str, command)), **{"stdout": log, "stderr": log} | options)
        process.output = lambda: os.pread(log.fileno(), 1 << 22, 0).decode()
        try:
            if port:
                wait_until(lambda: answers(port) or process.poll() is not None, what=f"port {port} of {command[0]}")
                assert process.poll() is None, process.output()
            yield process
        finally:
            kill(process)


@contextlib.contextmanager
def postgres():
    """Yields a URI with a password in it."""
    port = free_port()
    password = secrets.token_hex(8)
    user = {"user": "nobody"} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        Path(folder, "password").write_text(password)
        if user:  # it refuses to run as root
            shutil.chown(folder, **user)
        setup = [
            program("initdb"),
            "-D",
            "db",
            "-U",
            "mlflow",
            "--pwfile",
            "password",
            "-A",
            "scram-sha-256",
            "--no-sync",
        ]
        subprocess.run(setup, cwd=folder, check=True, capture_output=True, **user)
        with running(
            [program("postgres"), "-D", "db", "-h", "127.0.0.1", "-p", port, "-k", folder],
            port,
            cwd=folder,
            **user,
        ):
            yield f"postgresql+psycopg2://mlflow:{password}@127.0.0.1:{port}/postgres"


@contextlib.contextmanager
def mlflow_server(store, folder, port):
    command = [
        sys.executable,
        "-m",
        "mlflow",
        "server",
        "--backend-store-uri",
        store,
        "--port",
        port,
        "--workers",
        1,
    ]
    quiet = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_DISABLE_TELEMETRY": "true"}
    with running([*command, "--host", "127.0.0.1"], port, cwd=folder, env=os.environ | quiet) as process:
        yield process


@contextlib.contextmanager
def s3(folder):
    """SeaweedFS with one bucket. Yields a function from a path to its URI, and the secret in those URIs."""
    from pyarrow.fs import S3FileSystem

    secret = secrets.token_hex(12)
    port = free_port()
    names = (
        "master.port",
        "master.port.grpc",
        "volume.port",
        "volume.port.grpc",
        "filer.port",
        "filer.port.grpc",
        "s3.port.grpc",
    )
    command = [
        program("weed"),
        "server",
        "-s3",
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
        f"-dir={folder}",
        f"-s3.port={port}",
    ]
    command += [f"-{name}={free_port()}" for name in names] + [
        "-master.volumeSizeLimitMB=64",
        "-master.raftHashicorp",
        "-master.telemetry=false",
        "-s3.port.iceberg=0",
    ]
    with running(
        command,
        port,
        cwd=folder,
        env=os.environ | {"AWS_ACCESS_KEY_ID": "tester", "AWS_SECRET_ACCESS_KEY": secret},
    ):
        where = {"endpoint_override": f"127.0.0.1:{port}", "scheme": "http", "region": "us-east-1"}
        S3FileSystem(access_key="tester", secret_key=secret, allow_bucket_creation=True, **where).create_dir("sweeps")
        query = "&".join(f"{key}={value}" for key, value in where.items())
        yield (lambda path: f"s3://tester:{secret}@sweeps/{path}?{query}"), secret


# `ray start --address` refuses to join while Ray is confined to loopback, so do what it would do.
NODE = """
import signal, sys
from ray._private.node import Node
from ray._private.parameter import RayParams
address, cpus, gpus = sys.argv[1], *map(int, sys.argv[2:])
sizes = {"num_cpus": cpus, "num_gpus": gpus, "object_store_memory": 300_000_000}
ports = {"min_worker_port": 0, "max_worker_port": 0, "dashboard_agent_listen_port": 0}
node = Node(RayParams(gcs_address=address, node_ip_address="127.0.0.1", **sizes, **ports), head=False)
print("Ray runtime started")
signal.pause()
"""


class RayCluster(contextlib.ExitStack):
    """A head with token authentication, and worker nodes from which `hidden` folders can be hidden."""

    def __init__(self, hidden=(), dashboard=False):
        super().__init__()
        self.hidden = hidden
        self.port = free_port()
        self.dashboard = free_port() if dashboard else None
        self.address = f"127.0.0.1:{self.port}"

    def __enter__(self):
        self.home = Path(self.enter_context(tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True)))
        (self.home / "ray_bootstrap_config.yaml").write_text("{}")  # keeps Ray from asking cloud metadata addresses
        self.env = os.environ | {
            "HOME": str(self.home),
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(16),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
            "RAY_worker_niceness": "0",
            "RAY_health_check_period_ms": "500",
            "RAY_health_check_initial_delay_ms": "2000",
        }
        options = [
            f"--include-dashboard={bool(self.dashboard)}",
            f"--dashboard-port={self.dashboard or free_port()}",
        ]
        options += [
            "--head",
            f"--port={self.port}",
            f"--temp-dir={self.home}/r",
            "--num-cpus=0",
            "--object-store-memory=300000000",
            f"--ray-client-server-port={free_port()}",
        ]
        options += ["--min-worker-port=0", "--max-worker-port=0", f"--dashboard-agent-listen-port={free_port()}"]
        self._start([Path(sys.executable).with_name("ray"), "start", "--block", "--disable-usage-stats", *options])
        return self

    def _start(self, command):
        node = self.enter_context(running(command, env=self.env | {"PYTHONUNBUFFERED": "1"}, cwd=self.home))
        wait_until(lambda: "Ray runtime started" in node.output() or node.poll() is not None, what="Ray's start")
        assert node.poll() is None, node.output()
        return node

    def add_node(self, cpus=1, gpus=0):
        mounts = "".join(f"mount -t tmpfs none {folder} && " for folder in self.hidden)
        prefix = ["unshare", "--mount", "sh", "-c", mounts + 'exec "$@"', "-"] if self.hidden else []
        return self._start([*prefix, sys.executable, "-c", NODE, self.address, cpus, gpus])


def can_hide_folders():
    return (
        bool(shutil.which("unshare"))
        and subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode == 0
    )


def mlflow_runs(uri, experiment="test"):
    """The client, the parent runs and the child runs."""
    from mlflow import MlflowClient

    client = MlflowClient(uri)
    found = client.search_runs([client.get_experiment_by_name(experiment).experiment_id])
    children = [run for run in found if "mlflow.parentRunId" in run.data.tags]
    return client, [run for run in found if "mlflow.parentRunId" not in run.data.tags], children
