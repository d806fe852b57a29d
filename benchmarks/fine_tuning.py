"""jobs/lora.yaml on distilgpt2, with Python source as the new text and EmoBank's sentences as the retained one.

python -m benchmarks.fine_tuning front     # against fixed mixing weights, and the size of the folder
python -m benchmarks.fine_tuning reload    # after `front`: an adapter, loaded by peft alone
python -m benchmarks.fine_tuning time      # after `front`: evaluation's part of the job's shortest trial
python -m benchmarks.fine_tuning memory    # the driver's memory under Ray, for two sizes of model
"""

import argparse
import dataclasses
import json
import subprocess
import sys
import sysconfig
import time
from pathlib import Path
from unittest import mock

import moocore
import numpy as np
import pandas as pd

import paretosweep as ps
from benchmarks.common import DATA, ROOT, show
from paretosweep.job.reading import read_job

JOB = ROOT / "jobs/lora.yaml"
NAMES = ["new", "retained"]
INLINE = {"executor": "inline", "mlflow.enabled": False}
SMALL = {"problem.args.tokens": 32, "train.batch_size": 2}

RELOAD = """
import json, sys, torch
from peft import AutoPeftModelForCausalLM
from safetensors.torch import load_file

model = AutoPeftModelForCausalLM.from_pretrained(sys.argv[1]).eval()
with torch.no_grad():
    blocks = load_file(sys.argv[2])
    losses = {name: [model(input_ids=ids, labels=ids).loss.item() for ids in blocks[name].split(4)] for name in blocks}
assert "paretosweep" not in sys.modules
print(json.dumps(losses))
"""
DRIVER = """
import json, pathlib, sys
import paretosweep as ps

ps.run(sys.argv[1], sys.argv[2], set=json.loads(sys.argv[3]))
status = pathlib.Path("/proc/self/status").read_text()  # getrusage would count the parent's peak too
print(int(status.partition("VmHWM:")[2].split()[0]) / 1e3)
"""


def problem(**args):
    """The lora problem with three times as many blocks for the test as for validation."""
    from paretosweep.problems import lora

    built = lora.problem(held_out=48, **args)
    return dataclasses.replace(built, val={name: blocks[::3] for name, blocks in built.val.items()})


def texts(folder):
    """Writes the two files, and returns the job's keys for them."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "new.txt").write_text(Path(sysconfig.get_path("stdlib"), "argparse.py").read_text())
    sentences = pd.read_csv(DATA / "emobank/emobank.csv", keep_default_na=False)["text"]
    (folder / "retained.txt").write_text(" ".join(sentences[:2000]))
    return {f"problem.args.{name}": str(folder / f"{name}.txt") for name in NAMES}


def front(folder, arguments):
    shared = texts(folder) | INLINE | SMALL | {"problem.factory": "benchmarks.fine_tuning:problem"}
    shared |= {"train.steps": arguments.steps, "train.eval_every": None, "train.seed": arguments.seed}
    mixes = [{"preference": {"new": w, "retained": 1 - w}} for w in np.linspace(0.02, 0.98, arguments.mixes)]
    fixed = {"rays": mixes, "method": "weighted-sum", "train.eval_every": arguments.steps}  # it needs no steering
    sweeps = {
        "default": ps.run(JOB, folder / "default", set=shared | {"rays": arguments.rays}),
        "fixed weights": ps.run(JOB, folder / "fixed", set=shared | fixed),
    }
    points = {name: sweep.table[[f"test_{name}" for name in NAMES]].to_numpy() for name, sweep in sweeps.items()}
    base = np.array([sweeps["default"].baseline["test"][name] for name in NAMES])
    everything = np.vstack([base, *points.values()])
    worst = everything.max(axis=0) + 0.1 * np.ptp(everything, axis=0)
    rows = []
    for name, sweep in sweeps.items():
        print(name, points[name].round(3).tolist())
        megabytes = sum(path.stat().st_size for path in Path(sweep.records.folder.label).glob("weights/*")) / 1e6
        row = {"sweep": name, "models": len(sweep.trials), "steps": int(sweep.trials["steps"].sum())}
        row["hypervolume up to the base model"] = moocore.hypervolume(points[name], ref=base)
        row["of the whole front"] = moocore.hypervolume(points[name], ref=worst)
        rows.append(row | {"MB of weights a trial": megabytes / len(sweep.trials)})
    show(f"On test; the base model has {base.round(3).tolist()}", rows)


def reload(folder, arguments):
    from safetensors.torch import save_file

    sweep = ps.load(folder / "default")
    row = sweep.pick()
    sweep.save(row["trial"], folder / "adapter", pretrained=True)
    save_file(problem(**sweep.header.job["problem"]["args"]).test, folder / "test.safetensors")
    command = [sys.executable, "-c", RELOAD, folder / "adapter", folder / "test.safetensors"]
    losses = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    rows = [
        {"loss": name, "row": f"{row[f'test_{name}']:.6f}", "peft": f"{np.mean(losses[name]):.6f}"} for name in NAMES
    ]
    megabytes = (folder / "adapter/adapter_model.safetensors").stat().st_size / 1e6
    show(f"Trial {row['trial']}, an adapter of {megabytes:.2f} MB", rows)


def evaluation_time(folder, arguments):
    """A warm-started trial with the job's own steps, batch size and held-out blocks, but of 8 tokens."""
    from paretosweep.problems import lora
    from paretosweep.training.step_evaluation import StepEvaluator
    from paretosweep.worker.messages import Assignment, Continue, Ended, Parent, Run
    from paretosweep.worker.runner import TrialRunner

    sweep = ps.load(folder / "default")
    spec = sweep.record(max(sweep.by_number)).spec
    parents = [Parent(trial.result.val, sweep.records.weights(trial)) for trial in map(sweep.record, spec.parents)]
    job, _ = read_job(JOB, texts(folder) | {"problem.args.tokens": 8})
    assignment = Assignment(Run("time", job, None), sweep.info, spec, 0, parents, None, frozenset())
    built = lora.problem(**job.problem.args)
    evaluations = []
    pool = StepEvaluator._pool

    def timed(*arguments, **keywords):
        began = time.process_time()
        means = pool(*arguments, **keywords)
        evaluations.append(time.process_time() - began)
        return means

    began = time.process_time()
    with mock.patch.object(StepEvaluator, "_pool", timed):
        runner = TrialRunner(assignment, built, "cpu")
        runner.begin(assignment)
        while not isinstance(runner.advance(Continue()), Ended):
            pass
    seconds = time.process_time() - began
    row = {"steps": runner.trainer.step, "evaluations": len(evaluations), "CPU s": seconds}
    show("The shortest trial", [row | {"evaluation's part": sum(evaluations) / seconds}])


def memory(folder, arguments):
    from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

    real = read_job(JOB)[0].problem.args["model"]
    tiny = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(real, n_embd=24, n_layer=1))
    tiny.save_pretrained(folder / "tiny")
    AutoTokenizer.from_pretrained(real).save_pretrained(folder / "tiny")
    short = {"problem.args.tokens": 8, "problem.args.held_out": 2, "train.batch_size": 1, "train.steps": 2}
    changes = texts(folder) | short | {"rays": 2, "fill": 1, "resources.concurrency": 1, "mlflow.enabled": False}
    rows = []
    for model in (str(folder / "tiny"), real):
        out = folder / f"memory-{time.time_ns()}"
        command = [sys.executable, "-c", DRIVER, JOB, out, json.dumps(changes | {"problem.args.model": model})]
        printed = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
        megabytes = sum(path.stat().st_size for path in out.glob("weights/*")) / 1e6
        rows.append({"model": Path(model).name, "driver's MB": float(printed.split()[-1]), "weights' MB": megabytes})
    show("The driver's peak memory", rows)


def main():
    parts = {"front": front, "reload": reload, "time": evaluation_time, "memory": memory}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--out", type=Path, default=Path("runs/fine-tuning"))
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--rays", type=int, default=5)
    parser.add_argument("--mixes", type=int, default=6)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    parts[arguments.part](arguments.out.resolve(), arguments)


if __name__ == "__main__":
    main()
