"""XWC-MGDA for a training loop of your own."""

from collections.abc import Mapping, Sequence
from typing import Literal

import torch
from torch.optim import Optimizer

from paretosweep.methods.ray import Ray
from paretosweep.methods.scalar import ScalarEngine
from paretosweep.methods.xwc_mgda import XWCMGDARule


class XWCMGDA(ScalarEngine):
    """Descends to the point of the Pareto front that lies on a ray.

    Call `backward(losses)` in place of `loss.backward()`:

        xwc = ps.XWCMGDA(optimizer, {"error": 1, "size": 4}, steps=1000)
        for batch in batches:
            optimizer.zero_grad()
            xwc.backward(losses(batch))
            optimizer.step()

    Where a framework calls backward itself, give it `xwc.loss(losses)`.

    Args:
        optimizer: The optimiser that will step, or a list of them.
        preference: The weights r, by objective. Zero means "do not care".
        reference: The point b that the ray starts from. It is zero where it is not given.
        steps: The planned number of optimiser steps, if it is known.
        floor, min_share, u, damping, steer, guard: See `XWCMGDARule`, or docs/method.md.
        scaler, accumulate, distributed, check_gradients: See `GradientEngine`, or docs/training.md.
    """

    def __init__(
        self,
        optimizer: Optimizer | Sequence[Optimizer],
        preference: Mapping[str, float],
        reference: Mapping[str, float] | None = None,
        steps: int | None = None,
        *,
        floor: float | None = None,
        min_share: float = 0.002,
        u: float | None = None,
        damping: bool | Literal["auto"] = "auto",
        steer: bool = True,
        guard: bool = True,
        scaler: torch.amp.GradScaler | None = None,
        accumulate: int = 1,
        distributed: bool | None = None,
        check_gradients: bool = False,
    ) -> None:
        ray = Ray.of(preference, reference)
        rule = XWCMGDARule(ray, steps, floor=floor, min_share=min_share, u=u, damping=damping, steer=steer, guard=guard)
        super().__init__(
            rule,
            optimizer,
            scaler=scaler,
            accumulate=accumulate,
            distributed=distributed,
            check_gradients=check_gradients,
        )
