"""What the check and the trials take from the job alike."""

import os
from collections.abc import Mapping
from typing import Any

import torch
from torch.utils.data import DataLoader, IterableDataset

from paretosweep.errors import InputError
from paretosweep.job.schema import Job
from paretosweep.methods import method_options
from paretosweep.training.problem import Problem
from paretosweep.training.settings import Settings

NVIDIA_DEVICE = "/dev/nvidiactl"


def claim_resources(job: Job, wants_gpu: bool, ranks: int = 1) -> str:
    """Limit torch to a trial's threads, and return the device to train on.

    A job that names a number of GPUs is refused where torch cannot use the machine's. Where Ray's GPU
    is only a number, or the job leaves the choice to `auto`, a trial warns that it uses the CPU.
    """
    has_gpu = wants_gpu and torch.cuda.is_available()
    if wants_gpu and not has_gpu and job.resources.gpus != "auto" and os.path.exists(NVIDIA_DEVICE):
        raise InputError(
            f"resources.gpus: this machine has an NVIDIA GPU, but torch {torch.__version__} cannot use it. Install "
            "a CUDA build of torch that fits the driver, put the driver on LD_LIBRARY_PATH, or set resources.gpus: 0."
        )
    torch.set_num_threads(max(int(job.resources.cpus / ranks), 1))
    return "cuda" if has_gpu else "cpu"


def require_fit(job: Job, problem: Problem) -> None:
    """Refuse a problem that cannot be trained on the job's resources."""
    ranks = job.resources.ranks
    if job.train.batch_size % ranks:
        raise InputError(f"train.batch_size: {job.train.batch_size} rows do not divide among {ranks} GPUs. Round it.")
    sources = problem.train.values() if isinstance(problem.train, Mapping) else [problem.train]
    if job.resources.pack and any(isinstance(source, DataLoader | IterableDataset) for source in sources):
        raise InputError(
            "resources.pack: trials cannot take turns on one DataLoader or stream, which holds its own position. "
            "Give `train` as tensors or as a Dataset, or remove resources.pack."
        )


def settings_on_one_device(job: Job) -> Settings:
    """The job's steps, with the ranks' parts of a batch one after another. A whole batch might not fit."""
    ranks = job.resources.ranks
    parts = {"batch_size": job.train.batch_size // ranks, "accumulate": job.train.accumulate * ranks}
    return job.train.model_copy(update=parts)


def options_for(job: Job, method: str) -> dict[str, Any]:
    """The job's options for one of its methods. An option that none of them has is left in, to be refused."""
    of_any_method = set().union(*map(method_options, job.method))
    of_others_only = of_any_method - method_options(method)
    return {key: value for key, value in job.options.items() if key not in of_others_only}
