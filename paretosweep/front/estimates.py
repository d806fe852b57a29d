"""Values that were measured on a sample of rows, with their standard errors."""

from dataclasses import dataclass

import numpy as np
from scipy import special


@dataclass(frozen=True)
class Estimates:
    """`values` and `errors` have one shape. `units` is the number of independent rows, or groups of rows."""

    values: np.ndarray
    errors: np.ndarray
    units: float

    def interval(self, tail: float | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The lower and upper confidence limits, each of which is wrong with probability `tail`."""
        width = -special.stdtrit(self.units - 1, tail) * self.errors
        return self.values - width, self.values + width

    def p_values(self, excess: np.ndarray) -> np.ndarray:
        """For the hypotheses that the true values break their limits. `excess` is how far the measured ones do."""
        with np.errstate(divide="ignore", invalid="ignore"):
            p_values = special.stdtr(self.units - 1, excess / self.errors)
        return np.nan_to_num(p_values, nan=1.0)
