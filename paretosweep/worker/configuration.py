"""What the check and the trials take from the job alike."""

import os
from typing import Any

import torch

from paretosweep.errors import InputError
from paretosweep.job.schema import Job
from paretosweep.methods import method_options

NVIDIA_DEVICE = "/dev/nvidiactl"


def claim_resources(job: Job, wants_gpu: bool) -> str:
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
    torch.set_num_threads(max(int(job.resources.cpus), 1))
    return "cuda" if has_gpu else "cpu"


def options_for(job: Job, method: str) -> dict[str, Any]:
    """The job's options for one of its methods. An option that none of them has is left in, to be refused."""
    of_any_method = set().union(*map(method_options, job.method))
    of_others_only = of_any_method - method_options(method)
    return {key: value for key, value in job.options.items() if key not in of_others_only}
