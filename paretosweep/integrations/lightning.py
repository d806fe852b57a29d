"""XWC-MGDA in Lightning's Trainer."""

from collections.abc import Mapping
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer

from paretosweep.methods.standalone import XWCMGDA


class XWCMGDACallback(Callback):
    """Gives the module `self.xwc`, so that its `training_step` can return `self.xwc.loss(losses)`.

    If validation logs `val_NAME` for an objective, that steers training. `options` are those of `ps.XWCMGDA`.
    """

    def __init__(
        self, preference: Mapping[str, float], reference: Mapping[str, float] | None = None, **options: Any
    ) -> None:
        self.preference = preference
        self.reference = reference
        self.options = options
        self.xwc: XWCMGDA | None = None
        self._restored: dict[str, Any] = {}

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        planned = trainer.estimated_stepping_batches
        options: dict[str, Any] = {
            "steps": int(planned) if 0 < planned < float("inf") else None,
            "accumulate": trainer.accumulate_grad_batches,
            "distributed": trainer.world_size > 1,
        }
        self.xwc = XWCMGDA(trainer.optimizers, self.preference, self.reference, **options | self.options)
        if self._restored:
            self.xwc.load_state_dict(self._restored)
            self._restored = {}
        pl_module.xwc = self.xwc  # type: ignore[assignment]

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self.xwc is None or trainer.sanity_checking or trainer.state.fn != "fit":
            return
        logged = trainer.callback_metrics
        names = [name for name in self.xwc.rule.names if f"val_{name}" in logged]
        means = {name: trainer.strategy.reduce(logged[f"val_{name}"].to(pl_module.device, copy=True)) for name in names}
        if means:
            self.xwc.observe({name: float(mean) for name, mean in means.items()})

    def state_dict(self) -> dict[str, Any]:
        return self.xwc.state_dict() if self.xwc else self._restored

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._restored = state_dict
