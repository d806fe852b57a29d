"""WC-MGDA (Momma, Dong and Liu, ICML 2022)."""

from collections.abc import Mapping

import numpy as np

from paretosweep.methods.xwc_mgda import XWCMGDA


class WCMGDA(XWCMGDA):
    """XWC-MGDA with b = 0 and w = 0. It follows the ray along 1/r, whatever the reference."""

    def aim(self, preference: Mapping[str, float], reference: Mapping[str, float] | None = None) -> None:
        super().aim(preference, reference)
        self.b = np.zeros_like(self.b)

    def _floor(self) -> np.ndarray:
        return np.zeros_like(self.b)
