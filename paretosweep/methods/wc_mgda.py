"""WC-MGDA (Momma, Dong and Liu, ICML 2022)."""

from typing import Any

import numpy as np

from paretosweep.methods.xwc_mgda import XWCMGDA


class WCMGDA(XWCMGDA):
    """XWC-MGDA with b = 0 and w = 0. It follows the ray along 1/r, whatever the reference."""

    def __init__(self, *ray: Any, **options: Any) -> None:
        super().__init__(*ray, **options)
        self.b = np.zeros_like(self.b)

    def _floor(self) -> np.ndarray:
        return np.zeros_like(self.b)
