"""A training step on one CPU thread, with and without channels-last, in CPU time.

python -m benchmarks.channels_last
"""

import statistics
import time
from unittest import mock

import torch
from torch import nn

from benchmarks import gpu_problems
from benchmarks.common import show
from paretosweep.methods.ray import Ray
from paretosweep.training import stepper
from paretosweep.training.loop import Trainer
from paretosweep.training.settings import Settings

STEPS = 30


def vgg():
    first = [*gpu_problems.normed(3, 32, 3, 1), nn.ReLU(), nn.MaxPool2d(2)]
    second = [*gpu_problems.normed(32, 64, 3, 1), nn.ReLU(), nn.MaxPool2d(2)]
    return nn.Sequential(*first, *second, nn.Flatten())


def step_times(model, batch_size):
    problem = gpu_problems.problem(model, rows=1024)
    settings = Settings(steps=2 * STEPS, batch_size=batch_size, eval_every=2 * STEPS)
    with mock.patch.object(stepper, "stacks_that_gain", lambda model: []):
        usual = Trainer(problem, settings, "cpu")
    seconds = {usual: [], Trainer(problem, settings, "cpu"): []}
    for trainer in seconds:
        trainer.aim(Ray.of({"a": 1, "b": 1}))
    for step in range(1, STEPS + 1):
        for trainer, times in seconds.items():
            began = time.process_time()
            trainer.run(until=step)
            times.append(time.process_time() - began)
    before, after = (1000 * statistics.median(times) for times in seconds.values())
    return {
        "model": model,
        "batch": batch_size,
        "usual, ms": before,
        "channels-last, ms": after,
        "gain": before / after,
    }


if __name__ == "__main__":
    torch.set_num_threads(1)
    gpu_problems.MODELS["two VGG blocks"] = (vgg, 64 * 8 * 8, (3, 32, 32))
    show("The median step", [step_times(*case) for case in (("LeNet", 256), ("LeNet", 32), ("two VGG blocks", 32))])
