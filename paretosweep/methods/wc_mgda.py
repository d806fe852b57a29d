"""WC-MGDA (Momma, Dong and Liu, ICML 2022)."""

import numpy as np

from paretosweep.methods.rule import Array
from paretosweep.methods.xwc_mgda import XWCMGDARule, XWCMGDAState


class WCMGDARule(XWCMGDARule):
    """XWC-MGDA with b = 0 and w = 0. It follows the ray along 1/r, whatever the reference point."""

    def _reference(self) -> Array:
        return np.zeros_like(self.b)

    def _floor(self, state: XWCMGDAState) -> Array:
        return np.zeros_like(self.b)
