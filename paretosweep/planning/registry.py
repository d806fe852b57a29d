"""The samplers, by the names that a job's `placement` uses."""

from collections.abc import Callable

from paretosweep.errors import InputError, suggest
from paretosweep.job.schema import Job
from paretosweep.planning.adaptive import AdaptiveSampler
from paretosweep.planning.fixed import FixedSampler
from paretosweep.planning.improve import ImproveSampler
from paretosweep.planning.sampler import Sampler, SamplerContext


def _adaptive(context: SamplerContext) -> Sampler:
    return ImproveSampler(context) if context.info.improves else AdaptiveSampler(context)


SAMPLERS: dict[str, Callable[[SamplerContext], Sampler]] = {
    "adaptive": _adaptive,
    "even": FixedSampler,
}


def require_sampler(job: Job) -> None:
    if job.placement is not None and job.placement not in SAMPLERS:
        raise InputError(f"placement: {job.placement!r} is not a placement. {suggest(job.placement, SAMPLERS)}")


def create_sampler(context: SamplerContext) -> Sampler:
    if isinstance(context.job.rays, list):
        return FixedSampler(context)
    return SAMPLERS[context.job.sampler](context)
