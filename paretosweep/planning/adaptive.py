"""Adaptive placement."""

from paretosweep.planning.fixed import FixedSampler


class AdaptiveSampler(FixedSampler):
    pass
