"""Whole sweeps on a local Ray, through the command line."""

import ipaddress
import os
import signal
import subprocess
import sys
import time

import pandas as pd
import psutil
import pytest

import paretosweep as ps
from tests import factories, services
from tests.conftest import ROOT, command, inline, job, process, write_job
from tests.oracles import vlmop2_target


def test_the_posters_problem_ends_on_its_targets_in_parquet_and_mlflow(tmp_path):
    (tmp_path / "file").touch()
    no_home = os.environ | {"HOME": str(tmp_path / "file/home")}  # not even root can write there
    printed = process("run", ROOT / "jobs/vlmop2.yaml", cwd=tmp_path, env=no_home)
    assert "8 of 8 trials are on the front" in printed.stdout
    assert "8/8 trials" in printed.stderr
    assert len(printed.stderr.splitlines()) < 12  # none of Ray's log
    table = pd.read_parquet(tmp_path / "runs/vlmop2/front.parquet")
    for row in table.itertuples():
        assert [row.val_f1, row.val_f2] == pytest.approx(vlmop2_target(row.preference_f1), abs=1e-4)
    assert table["miss"].max() < 1e-4
    in_process = ps.run(ROOT / "jobs/vlmop2.yaml", tmp_path / "inline", set=inline({}))
    assert in_process.table[["trial", "val_f1", "val_f2"]].equals(table[["trial", "val_f1", "val_f2"]])

    client, (parent,), children = services.mlflow_runs(f"sqlite:///{tmp_path}/mlflow.db", "vlmop2")
    assert parent.data.metrics["hypervolume"] == pytest.approx(0.283, abs=5e-4)
    assert (parent.info.status, parent.data.params["train.lr"]) == ("FINISHED", "0.5")
    assert len(client.get_metric_history(parent.info.run_id, "progress")) == 8
    assert {"front.parquet", "report.html", "job.yaml"} <= {
        file.path for file in client.list_artifacts(parent.info.run_id)
    }
    assert {child.info.run_id for child in children} == set(table["mlflow_run_id"])
    child = client.get_run(table["mlflow_run_id"][0])
    assert child.data.metrics["val_f1"] == table["val_f1"][0]
    assert (child.data.tags["on_front"], float(child.data.params["preference_f1"])) == (
        "true",
        table["preference_f1"][0],
    )
    assert len(client.get_metric_history(child.info.run_id, "alpha_f1")) == 25


def test_a_local_run_listens_on_loopback_only_stops_on_a_signal_and_resumes(tmp_path):
    args = {"pause": 0.02, "log": str(tmp_path / "loads")}
    train = {"steps": 60, "batch_size": 64, "lr": 0.02}
    values = job("regression", args, rays=8, placement="even", train=train, limits={"checkpoint_seconds": 0.2})
    path = write_job(tmp_path, values | {"resources": {"concurrency": 2}})
    out = tmp_path / "runs/test"
    # Ray binds every interface once the machine has a route outwards, so give the namespace one where we may.
    network = "ip link set lo up && ip link add v0 type veth peer name v1 && ip addr add 10.77.0.2/24 dev v0"
    network += " && ip link set v0 up && ip link set v1 up && ip route add default dev v0"
    isolated = (
        sys.platform == "linux"
        and not subprocess.run(["sh", "-c", f"unshare --net sh -c '{network}'"], capture_output=True).returncode
    )
    prefix = ["unshare", "--net", "sh", "-c", network + ' && exec "$@"', "-"] if isolated else []
    with services.running([*prefix, *command("run", path)], cwd=tmp_path) as driver:
        services.wait_until(
            lambda: len(list(out.glob("records/*.json"))) >= 2 and list(out.glob("checkpoints/*.safetensors"))
        )
        members = services.family(driver)
        before = ps.load(out)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(
                psutil,
                "PROCFS_PATH",
                f"/proc/{driver.pid}" if isolated else getattr(psutil, "PROCFS_PATH", ""),
                raising=False,
            )
            sockets = (
                psutil.net_connections()
                if isolated
                else [s for m in services.alive(members) for s in m.net_connections()]
            )
        assert sum(s.status == "LISTEN" for s in sockets) >= 3
        for address in (ipaddress.ip_address(end.ip) for s in sockets for end in (s.laddr, s.raddr) if end):
            assert (getattr(address, "ipv4_mapped", None) or address).is_loopback
        assert not any("dashboard.py" in " ".join(member.cmdline()) for member in services.alive(members))
        assert before.header.state == "running"
        began = time.monotonic()
        names = {member.name() for member in services.alive(members)}
        assert {"raylet", "gcs_server"} <= names
        assert any(name.startswith("ray::Resource") for name in names)
        assert {member.nice() for member in services.alive(members)} == {psutil.Process().nice()}
        for member in services.alive(members):  # as Slurm and systemd do
            member.send_signal(signal.SIGTERM)
        assert driver.wait(60) == 143, driver.output()
        assert time.monotonic() - began < 20
    services.wait_until(lambda: not services.alive(members), 10, "the end of every process")
    assert 2 <= len(pd.read_parquet(out / "trials.parquet")) < 8
    assert services.mlflow_runs(f"sqlite:///{tmp_path}/mlflow.db")[1][0].info.status == "KILLED"
    assert len((tmp_path / "loads").read_text().split()) <= 3  # once in the check and once in each actor

    process("run", path, cwd=tmp_path)
    after = ps.load(out)
    assert [after.by_number[n].uid for n in before.by_number] == [trial.uid for trial in before.by_number.values()]
    assert set(after.trials["status"]) == {"finished"}
    assert after.trials["resumed_from"].max() > 0
    assert set(after.trials["val_threads"]) == {1}
    alone = ps.train(factories.regression(), after.by_number[7].spec.ray.preference, **train, device="cpu").val
    assert after.by_number[7].result.val == pytest.approx(alone)  # the actor's earlier trials left nothing behind
    _, (parent,), children = services.mlflow_runs(f"sqlite:///{tmp_path}/mlflow.db")
    assert (parent.info.status, len(children)) == ("FINISHED", 8)


def test_each_fault_stays_with_its_trial(tmp_path):
    rays = [{"preference": {"a": a, "b": 1}} for a in (1, 200, 9, 1 / 9, 1 / 200)]
    values = job("troubled", {"marker": str(tmp_path / "died")}, rays=rays, limits={"trial_seconds": 20})
    values["mlflow"] = {"tracking_uri": f"http://ann:hunter2@127.0.0.1:{services.free_port()}"}
    code = f"import paretosweep as ps; ps.run({values}, 'out')"
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    trials = pd.read_parquet(tmp_path / "out/trials.parquet")
    assert trials["status"].tolist() == ["finished", "failed", "failed", "finished", "failed"]
    assert trials["on_front"].tolist() == [True, False, False, True, False]
    for trial, cause in ((1, "MemoryError: no room"), (2, "'b'"), (4, "time limit")):
        assert cause in trials["error"][trial]
    assert (tmp_path / "died").exists()
    assert "paretosweep sync" in done.stderr  # MLflow was down
    assert "hunter2" not in done.stderr + trials.to_csv()
    assert not any(b"hunter2" in path.read_bytes() for path in (tmp_path / "out").rglob("*") if path.is_file())

    process("sync", "out", cwd=tmp_path, env=os.environ | {"MLFLOW_TRACKING_URI": "sqlite:///later.db"})
    assert (
        sorted(child.info.status for child in services.mlflow_runs(f"sqlite:///{tmp_path}/later.db")[2])
        == ["FAILED"] * 3 + ["FINISHED"] * 2
    )


def test_a_gpu_that_no_node_has_is_refused(tmp_path):
    error = process("run", write_job(tmp_path, job(resources={"gpus": 64})), cwd=tmp_path, code=2).stderr
    assert "resources.gpus: a trial asks for 64" in error
    assert not list(tmp_path.glob("runs/*/*.json"))


@pytest.mark.slow
def test_a_worker_that_lost_its_gpu_is_replaced_and_costs_the_next_trial_no_retry(tmp_path):
    rays = [{"preference": {"a": a, "b": 1}} for a in (9, 1)]
    values = job("breaks_its_gpu", rays=rays, resources={"concurrency": 1, "gpus": 0}, limits={"retries": 0})
    process("run", write_job(tmp_path, values | {"mlflow": {"enabled": False}}), cwd=tmp_path)
    trials = ps.load(tmp_path / "runs/test").trials
    assert trials["status"].tolist() == ["failed", "finished"]
    assert "CUBLAS_STATUS_EXECUTION_FAILED" in trials["error"][0]


@pytest.mark.slow
def test_a_pack_that_dies_is_split_and_costs_its_trials_no_retry(tmp_path):
    train = {"steps": 60, "batch_size": 64, "lr": 0.02}
    values = job("dies_once", {"marker": str(tmp_path / "died")}, rays=4, placement="even", train=train)
    values |= {"resources": {"pack": 4, "concurrency": 1, "gpus": 0}, "limits": {"retries": 0}}
    printed = process("run", write_job(tmp_path, values | {"mlflow": {"enabled": False}}), cwd=tmp_path)
    assert "Packs now hold up to 2" in printed.stderr
    alone = ps.run(inline(values), tmp_path / "alone", set={"resources.pack": False})
    columns = ["trial", "status", "val_a", "val_b"]
    assert ps.load(tmp_path / "runs/test").trials[columns].equals(alone.trials[columns])
