"""A preference with its reference point."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from numbers import Real

from paretosweep.errors import InputError, suggest


@dataclass(frozen=True)
class Ray:
    """Its target is the point of the front where all weighted losses r·(loss − b) are equal."""

    preference: dict[str, float]
    reference: dict[str, float] = field(default_factory=dict)

    @classmethod
    def of(cls, preference: Mapping[str, float], reference: Mapping[str, float] | None = None) -> "Ray":
        """A checked ray, whose reference point names every objective."""
        if reference is None:
            reference = {}
        _require_numbers("preference", preference)
        _require_numbers("reference", reference)
        for name in reference:
            if name not in preference:
                raise InputError(f"reference: {name!r} has no preference. {suggest(name, preference)}")
        for name, value in preference.items():
            if value < 0:
                raise InputError(f"preference.{name}: {value} is negative. Use 0 or more; 0 is 'do not care'.")
        if not any(preference.values()):
            raise InputError(f"preference: {dict(preference)} is all zero. Give an objective a positive weight.")
        return cls(
            {name: float(value) for name, value in preference.items()},
            {name: float(reference.get(name, 0.0)) for name in preference},
        )

    def require(self, objectives: Iterable[str]) -> None:
        """Refuse a ray that does not name exactly these objectives."""
        names = list(objectives)
        for name in self.preference:
            if name not in names:
                raise InputError(f"preference: the problem returns no loss {name!r}. {suggest(name, names)}")
        for name in names:
            if name not in self.preference:
                raise InputError(f"preference: {name!r} is missing. Give it a weight; 0 is 'do not care'.")

    def weighted_losses(self, losses: Mapping[str, float]) -> list[float]:
        """r·(loss − b) of each objective with a positive preference, with r scaled to sum to one."""
        total = sum(self.preference.values())
        return [r / total * (losses[name] - self.reference.get(name, 0.0)) for name, r in self.preference.items() if r]

    def chebyshev(self, losses: Mapping[str, float]) -> float:
        """The largest weighted loss, which the ray minimises. It is infinite if a loss is not finite."""
        weighted = self.weighted_losses(losses)
        if not all(map(math.isfinite, weighted)):
            return math.inf
        return max(weighted)

    def rank(self, losses: Mapping[str, float]) -> tuple[float, float]:
        """A sort key, lower being better. If the Chebyshev values tie, the sum of the weighted losses decides."""
        return self.chebyshev(losses), sum(self.weighted_losses(losses))

    def miss(self, losses: Mapping[str, float]) -> float:
        """The spread between the weighted losses, which is zero on the ray."""
        weighted = self.weighted_losses(losses)
        return max(weighted) - min(weighted)


def _require_numbers(key: str, numbers: object) -> None:
    if not isinstance(numbers, Mapping):
        raise InputError(f"{key}: {numbers!r} must map names to numbers, as in {{'error': 1}}.")
    for name, value in numbers.items():
        number = value.item() if hasattr(value, "item") else value
        if not isinstance(number, Real) or not math.isfinite(number):
            raise InputError(f"{key}.{name}: {value!r} must be a finite number.")
