"""Everything that needs a GPU: the CUDA tests, the shipped jobs, the cost of a captured step, and packs.

    python -m benchmarks.gpu           # on a GPU; it ends within 8 minutes, and names what it did not reach
    python -m benchmarks.gpu --small   # on the CPU, which shows only that this program works

The LeNet job reads the folder that FASHION_MNIST names, or downloads its data. The exit code is 1 if
anything failed or was not reached.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch

import paretosweep as ps
from benchmarks import gpu_problems
from benchmarks.common import FASHION, ROOT, show
from paretosweep.job.yaml_text import to_yaml
from paretosweep.methods.ray import Ray
from paretosweep.training.loop import Trainer
from paretosweep.training.settings import Settings

SECONDS = 450
STEPS = {"MLP": 2000, "LeNet": 1500, "ResNet-18": 150}
TARGETS = {"MLP": 10, "LeNet": 5, "ResNet-18": 1}  # packed over eager
PACK_TESTS = "tests/worker/test_pack.py"
TURN = 50  # steps


class Bench:
    def __init__(self, folder, is_small):
        self.folder = Path(folder)
        self.is_small = is_small
        self.device = "cpu" if is_small else "cuda"
        self.gpus = int(not is_small)
        self.rows = 40 if is_small else 25_600
        self.batch_size = 4 if is_small else 256
        self.deadline = time.monotonic() + (3600 if is_small else SECONDS)
        self.failures = []

    def call(self, what, *arguments, cwd):
        """A Python module's output; None if it fails, or if time runs out."""
        command = [sys.executable, "-m", *map(str, arguments)]
        seconds = self.deadline - time.monotonic()
        if seconds <= 0:
            self.failures.append(f"{what}: not reached")
            return None
        with subprocess.Popen(command, cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
            try:
                output, _ = process.communicate(timeout=seconds)
            except subprocess.TimeoutExpired:
                process.terminate()  # so that a sweep stops its Ray
                output = "out of time\n" + process.communicate()[0]
        if process.returncode:
            self.failures.append(f"{what}:\n{output[-3000:]}")
            return None
        return output

    def tests(self, what, *selection):
        output = self.call(what, "pytest", "-q", "--tb=short", *selection, cwd=ROOT)
        return {"tests": what, "outcome": output.splitlines()[-1] if output else "failed"}

    def sweep(self, what, job_file, changes):
        """One sweep through the command line, with Ray and MLflow."""
        out = Path(tempfile.mkdtemp(dir=self.folder))
        settings = [f"--set={key}={value}" for key, value in changes.items()]
        row = dict.fromkeys(["sweep", "wall, s", "training, s", "steps", "steps/s", "hypervolume", "warnings"], "")
        began = time.perf_counter()
        if self.call(what, "paretosweep", "run", job_file, "--out", out, *settings, cwd=self.folder) is None:
            return row | {"sweep": what}
        wall = time.perf_counter() - began
        front = ps.load(out)
        trials = list(front.by_number.values())
        self.failures += [f"{what}: {trial.result.error}" for trial in trials if trial.failed]
        first = min(trials, key=lambda trial: trial.finished_at)  # the root, which runs alone
        training = max(trial.finished_at for trial in trials) - first.finished_at + first.result.seconds
        steps = sum(trial.result.steps for trial in trials)
        warnings = " ".join({warning for trial in trials for warning in trial.result.warnings})
        return dict(zip(row, [what, wall, training, steps, steps / training, front.hypervolume, warnings], strict=True))

    def shipped_jobs(self):
        changes = {"resources.gpus": self.gpus} | ({"rays": 2, "train.steps": 4} if self.is_small else {})
        data = {"problem.args.path": Path(FASHION).resolve()} if FASHION else {}
        yield self.sweep("digits", ROOT / "jobs/digits.yaml", changes)
        yield self.sweep("multi_fashion", ROOT / "jobs/multi_fashion.yaml", changes | data)
        if torch.cuda.device_count() > 1 and not self.is_small:
            on_two = {"resources.gpus": 2, "rays": 2, "train.epochs": 4}
            yield self.sweep("digits on two GPUs", ROOT / "jobs/digits.yaml", on_two)

    def default_sweeps(self, model):
        """Each way trains a default sweep on one GPU. Their rays differ, since they know of fewer or more results."""
        factory = {"factory": f"{gpu_problems.__file__}:problem", "args": {"model": model, "rows": self.rows}}
        train = {"steps": 4 if self.is_small else STEPS[model], "batch_size": self.batch_size, "lr": 0.003}
        job_file = self.folder / f"{model}.yaml"
        job_file.write_text(to_yaml({"problem": factory, "rays": 4 if self.is_small else 16, "train": train}))
        alone = {"resources.gpus": self.gpus, "resources.concurrency": 1}
        ways = {"eager": alone, "packed": alone | {"resources.pack": "true"}}
        if model != "ResNet-18":
            ways["fractional"] = {"resources.gpus": self.gpus / 8, "resources.concurrency": 8}
        rows = {way: self.sweep(f"{model}, {way}", job_file, changes) for way, changes in ways.items()}
        for way, row in rows.items():
            row["packed over this"] = ""
            row["target"] = {"eager": TARGETS[model], "fractional": 2}.get(way, "")
            if row["steps/s"] and rows["packed"]["steps/s"]:
                row["packed over this"] = rows["packed"]["steps/s"] / row["steps/s"]
        return list(rows.values())

    def step_cost(self, model):
        """With the steps that take a Gram matrix, and without evaluation. The contenders take turns."""
        steps = 2 * TURN if self.is_small else 40 * TURN
        problem = gpu_problems.problem(model, self.rows)
        settings = Settings(steps=steps + TURN + 1, batch_size=self.batch_size, eval_every=2 * steps)
        trainers = {}
        for method in ("weighted-sum", "xwc-mgda"):
            for way in ("eager", "captured"):
                trainer = Trainer(problem, settings, self.device, capture=way == "captured")
                trainer.aim(Ray.of({"a": 1, "b": 1}), method)
                trainer.run(until=TURN)
                trainers[f"{method}, {way}, µs"] = trainer
        row = dict.fromkeys(trainers, 0.0)
        for _ in range(steps // TURN):
            for name, trainer in trainers.items():
                began = time.perf_counter()
                trainer.run(until=trainer.step + TURN)
                torch.get_device_module(self.device).synchronize()
                row[name] += (time.perf_counter() - began) / steps * 1e6
        self.failures += [f"{model}: {t.stepper.eager_because}" for t in trainers.values() if t.stepper.eager_because]
        ratio = row["xwc-mgda, captured, µs"] / row["weighted-sum, captured, µs"]
        return {"model": model} | row | {"ratio, captured": ratio, "target": 1.15}


def main(bench, models):
    equality = bench.tests("packed equals alone; NaN; memory", PACK_TESTS, "-k", bench.device)
    others = ["tests/training/test_captured.py", "-k", "cpu and equal"]
    if not bench.is_small:
        folders = ["tests/training", "tests/methods", "tests/worker", f"--ignore={PACK_TESTS}"]
        others = [*folders, "--continue-on-collection-errors", "-k", "cuda or wait_for_the_device"]
    show("Tests", [equality, bench.tests("the other CUDA tests", *others)])
    try:
        show("A step", [bench.step_cost(model) for model in models if model != "ResNet-18"])
    except Exception as error:  # the sweeps run in processes of their own, and may still work
        bench.failures.append(f"a step: {error!r}")
    show("The shipped jobs, through Ray", list(bench.shipped_jobs()))
    for model in models:
        show(f"A default sweep of {model}", bench.default_sweeps(model))
    for failure in bench.failures:
        print(f"\nFailed: {failure}")
    return int(bool(bench.failures))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--small", action="store_true")
    parser.add_argument("--models", nargs="+", choices=STEPS, default=list(STEPS))
    options = parser.parse_args()
    if not options.small and not torch.cuda.is_available():
        parser.error("torch sees no GPU here. --small runs on the CPU.")
    print("CPU" if options.small else torch.cuda.get_device_name(), "with torch", torch.__version__)
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(main(Bench(folder, options.small), options.models))
