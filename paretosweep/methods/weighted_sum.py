"""The weighted sum."""

from paretosweep.methods.base import Method


class WeightedSum(Method):
    """Descends on rᵀl, with r scaled to sum to one. It reaches only the convex parts of a front."""

    def needs_gram(self) -> bool:
        return False
