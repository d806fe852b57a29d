"""Kills the driver, workers and a node at random moments, takes MLflow away, and checks what is left.

python -m benchmarks.faults [--faults 30] [--seed 0]
"""

import argparse
import contextlib
import functools
import json
import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil
from mlflow import MlflowClient

import paretosweep as ps
from benchmarks import common
from tests import factories, services

KINDS = ["driver", "worker", "node", "mlflow", "worker"]
TRAIN = {"steps": 80, "batch_size": 64, "lr": 0.02}


def fault_run(folder, faults, seed=0):
    """Returns counts of what happened. Any loss, repeat or difference fails an assertion."""
    rng = random.Random(seed)
    port = services.free_port()
    out = folder / "out"
    rays = [{"preference": {"a": 1 + i, "b": faults}} for i in range(4 * faults + 4)]
    job = {
        "name": "faults",
        "problem": {"factory": f"{factories.__file__}:regression", "args": {"pause": 0.012}},
        "rays": rays,
    }
    job |= {
        "train": TRAIN,
        "limits": {"checkpoint_seconds": 0.2},
        "mlflow": {"tracking_uri": f"http://127.0.0.1:{port}"},
    }
    plan = [KINDS[i % len(KINDS)] for i in range(faults)]
    rng.shuffle(plan)
    seen = {}
    struck = Counter()

    def records():
        """No record may ever vanish or change."""
        now = {path.name: json.loads(path.read_text())["uid"] for path in out.glob("records/*.json")}
        assert now.items() >= seen.items(), "a finished trial was lost or trained twice"
        seen.update(now)

    def trains_since(moment):
        with contextlib.suppress(FileNotFoundError):
            return driver.poll() is not None or any(
                p.stat().st_mtime > moment for p in out.glob("checkpoints/*.safetensors")
            )

    with services.RayCluster() as cluster, contextlib.ExitStack() as stack:

        def start_driver():
            (folder / "job.yaml").write_text(json.dumps(job))
            command = [
                sys.executable,
                "-m",
                "paretosweep",
                "run",
                "job.yaml",
                "--out",
                out,
                "--address",
                cluster.address,
            ]
            return stack.enter_context(services.running(command, cwd=folder, env=cluster.env))

        def kill_a_worker():
            with contextlib.suppress(psutil.Error, IndexError):
                members = services.alive([member for node in nodes for member in services.family(node)])
                rng.choice([member for member in members if member.name().startswith("ray::ResourceTr")]).kill()
                return True

        def start_mlflow():
            return stack.enter_context(services.mlflow_server(f"sqlite:///{folder}/mlflow.db", folder, port))

        nodes = [cluster.add_node(), cluster.add_node()]
        server = start_mlflow()
        driver = start_driver()
        for kind in plan:
            while True:
                services.wait_until(functools.partial(trains_since, time.time()))
                time.sleep(rng.uniform(0, 1))
                records()
                if len(seen) < len(rays) - 4:
                    break
                assert driver.wait(600) == 0, driver.output()  # nearly done, with faults to come: extend it
                rays += [{"preference": {"a": 1 + i, "b": faults}} for i in range(len(rays), len(rays) + 4 * faults)]
                driver = start_driver()
            if kind == "driver":
                driver.kill()
                driver = start_driver()
            elif kind == "node":
                services.kill(nodes.pop(rng.randrange(2)))
                nodes.append(cluster.add_node())
            elif kind == "mlflow" and server:
                services.kill(server)
                server = None
            elif kind == "mlflow":
                server = start_mlflow()
            else:
                services.wait_until(kill_a_worker)
            struck[kind] += 1
        server = server or start_mlflow()
        assert driver.wait(600) == 0, driver.output()
        records()
        front = ps.load(out)
        client = MlflowClient(job["mlflow"]["tracking_uri"])
        runs = client.search_runs([front.mlflow["experiment"]])

    assert sorted(run.info.run_id for run in runs) == sorted([front.mlflow["parent"], *front.trials["mlflow_run_id"]])
    assert {run.info.status for run in runs} == {"FINISHED"}
    assert sorted(front.trials["preference_a"]) == [ray["preference"]["a"] for ray in rays]
    for trial in front.by_number.values():  # each model, and so the front, is exactly an undisturbed run's
        undisturbed = ps.train(factories.regression(), trial.spec.ray.preference, **TRAIN, device="cpu")
        assert trial.result.val == undisturbed.val, trial.result.error
    return {f"{kind} faults": count for kind, count in struck.items()} | {
        "trials": len(front.trials),
        "resumed from a checkpoint": int((front.trials["resumed_from"] > 0).sum()),
        "MLflow child runs": len(runs) - 1,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--faults", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    factories.torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        common.show("Nothing was lost, repeated or changed", [fault_run(Path(folder), options.faults, options.seed)])
