"""What the check and the trials take from the job alike."""

from typing import Any

import torch

from paretosweep.job.schema import Job
from paretosweep.methods import method_options


def claim_resources(job: Job, wants_gpu: bool) -> str:
    """Limit torch to a trial's threads, and return the device to train on."""
    torch.set_num_threads(max(int(job.resources.cpus), 1))
    return "cuda" if wants_gpu and torch.cuda.is_available() else "cpu"


def options_for(job: Job, method: str) -> dict[str, Any]:
    """The job's options for one of its methods. An option that none of them has is left in, to be refused."""
    of_any_method = set().union(*map(method_options, job.method))
    of_others_only = of_any_method - method_options(method)
    return {key: value for key, value in job.options.items() if key not in of_others_only}
