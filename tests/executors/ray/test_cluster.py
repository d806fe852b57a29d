"""A real cluster of two worker nodes with simulated GPUs, which cannot see the job's folder."""

import json
import re
import shutil
import subprocess
import sys

import pytest
import requests

import paretosweep as ps
from tests import services
from tests.conftest import FACTORIES, command, process, write_job

MODEL = """
import os, pathlib
import ray
from parts.small import regression

def problem(path="rows.txt"):
    built = regression(rows=int(pathlib.Path(path).read_text()), pause=0.02)
    built.metrics = lambda *_: {
        "gpu": float(os.environ.get("CUDA_VISIBLE_DEVICES") or -1),
        "node": int(ray.get_runtime_context().get_node_id()[:8], 16),
        "secret": pathlib.Path(".env").exists(),
    }
    return built
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    (folder / "parts").mkdir()
    shutil.copy(FACTORIES, folder / "parts/small.py")
    for name, text in {"model.py": MODEL, "rows.txt": "128", ".env": "KEY=secret"}.items():
        (folder / name).write_text(text)
    train = {"steps": 100, "batch_size": 32, "lr": 0.02}
    values = {
        "problem": "model.py:problem",
        "include": "rows.txt",
        "rays": 6,
        "train": train,
        "mlflow": {"enabled": False},
    }
    write_job(folder, values | {"limits": {"checkpoint_seconds": 0.3}})
    return folder


@pytest.fixture(scope="module")
def cluster(project):
    if not services.can_hide_folders():
        pytest.skip("needs mount namespaces, to hide the job's folder from the nodes")
    with services.RayCluster(hidden=[project], dashboard=True) as cluster:
        cluster.nodes = [cluster.add_node(cpus=2, gpus=2), cluster.add_node(cpus=2, gpus=1)]
        yield cluster


def test_data_that_workers_cannot_see_is_reported_first(cluster, project):
    done = process(
        "run",
        "job.yaml",
        "--address",
        cluster.address,
        "--set",
        "include=[]",
        cwd=project,
        env=cluster.env,
        code=2,
    )
    assert "On node" in done.stderr
    assert "rows.txt" in done.stderr
    assert not list(project.glob("runs/*/*.json"))


@pytest.mark.slow
def test_the_jobs_api_with_a_token_and_half_gpus(cluster, project):
    submit = ["submit", "job.yaml", "--address", f"http://127.0.0.1:{cluster.dashboard}", "--set", "rays=3"]
    assert (
        "did not take the job"
        in process(*submit, cwd=project, env=cluster.env | {"RAY_AUTH_TOKEN": "wrong"}, code=2).stderr
    )
    printed = process(*submit, "--set", "resources={gpus: 0.5, concurrency: 2}", cwd=project, env=cluster.env).stdout
    assert "of 3 trials are on the front" in printed
    assert "torch sees none, so trials there train on the CPU" in " ".join(printed.split())
    assert "~/paretosweep/runs/job on the head node" in printed
    assert set(ps.load(cluster.home / "paretosweep/runs/job").trials["status"]) == {"finished"}
    assert list(cluster.home.rglob("small.py"))
    assert not list(cluster.home.rglob(".env"))


def stop_job(url, token):
    """What `ray job stop` does, without the seconds that it takes to start."""
    headers = {"Authorization": f"Bearer {token}"}
    requests.post(f"{url}/stop", headers=headers, timeout=60).raise_for_status()
    services.wait_until(lambda: requests.get(url, headers=headers, timeout=60).json()["status"] == "STOPPED")


@pytest.mark.slow
def test_a_sweep_resumes_after_ray_job_stop(cluster, project):
    address = f"http://127.0.0.1:{cluster.dashboard}"
    changes = ["--set", "rays=2", "--set", "placement=even", "--set", "resources={gpus: 0, concurrency: 1}"]
    submit = ["submit", "job.yaml", "--address", address, "--out", "stopped", *changes]
    out = cluster.home / "paretosweep/stopped"
    printed = process(*submit, "--detach", cwd=project, env=cluster.env).stdout
    services.wait_until(lambda: (out / "checkpoints/00000.safetensors").exists())
    job_id = re.search(r"raysubmit_\w+", printed)[0]
    stop_job(f"{address}/api/jobs/{job_id}", cluster.env["RAY_AUTH_TOKEN"])
    assert len(list(out.glob("records/*.json"))) < 2
    process(*submit, cwd=project, env=cluster.env)
    trials = ps.load(out).trials
    assert trials["status"].tolist() == ["finished"] * 2
    assert trials["resumed_from"].max() > 0


@pytest.mark.slow
def test_a_node_whose_gpus_are_busy_does_not_stall_the_check(cluster, project):
    hold = "ray.get(ray.util.placement_group([{'GPU': 1}] * 3).ready()); print('held', flush=True); signal.pause()"
    other_job = [sys.executable, "-c", f"import ray, signal; ray.init('{cluster.address}'); {hold}"]
    with services.running(other_job, env=cluster.env) as holder:
        services.wait_until(lambda: "held" in holder.output())
        check = ["check", "job.yaml", "--address", cluster.address, "--set", "limits.silent_seconds=100"]
        process(*check, cwd=project, env=cluster.env)


def test_each_trial_has_its_own_gpu_and_a_dead_node_loses_nothing(cluster, project):
    run = command(
        "run",
        "job.yaml",
        "--address",
        cluster.address,
        "--out",
        "out",
        "--set",
        "placement=even",
        "--set",
        "rays=9",
    )
    with services.running(run, cwd=project, env=cluster.env) as driver:

        def busy_everywhere():
            done = [json.loads(path.read_text())["result"]["val"] for path in project.glob("out/records/*.json")]
            settled = len(list(project.glob("out/checkpoints/*.safetensors"))) == 3
            return driver.poll() is not None or (len({(val["node"], val["gpu"]) for val in done}) == 3 and settled)

        services.wait_until(busy_everywhere)
        services.kill(cluster.nodes[0])
        assert driver.wait(180) == 0, driver.output()
    trials = ps.load(project / "out").trials
    assert trials["status"].tolist() == ["finished"] * 9
    assert sorted(trials.groupby("val_node")["val_gpu"].unique().map(sorted)) == [[0], [0, 1]]
    assert trials["resumed_from"].max() > 0
    assert not trials["val_secret"].any()


@pytest.mark.slow
def test_waiting_for_a_cluster_to_grow(cluster, project):
    run = ["check", "job.yaml", "--address", cluster.address, "--set", "resources.cpus=3"]
    assert "resources.cpus: a trial asks for 3" in process(*run, cwd=project, env=cluster.env, code=2).stderr
    with services.running(command(*run, "--set", "resources.wait=true"), cwd=project, env=cluster.env) as driver:
        with pytest.raises(subprocess.TimeoutExpired):
            driver.wait(5)
        cluster.add_node(cpus=3, gpus=1)
        assert driver.wait(120) == 0, driver.output()
