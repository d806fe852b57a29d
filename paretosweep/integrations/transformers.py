"""XWC-MGDA in the Hugging Face Trainer."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
from accelerate.utils import gather_object
from torch import Tensor
from transformers import Trainer

from paretosweep.errors import InputError
from paretosweep.methods.standalone import XWCMGDA
from paretosweep.training.batch_means import BatchMeans, Summand
from paretosweep.training.data import row_count
from paretosweep.training.problem import means_of
from paretosweep.training.sources import UNNAMED, Round
from paretosweep.training.step_evaluation import summands_of

STATE_FILE = "xwc_mgda.json"


class XWCMGDATrainer(Trainer):
    """A Trainer whose loss is `xwc.loss(step(model, batch))`. It takes all of the Trainer's arguments too.

    Evaluation reports `eval_NAME` for each objective, and that steers training. `eval_loss` is their
    sum, weighted by the preference.

    Args:
        step: `(model, batch) -> {name: mean loss}`.
        options: Those of `ps.XWCMGDA`.
    """

    loss_is_scaled_for_ga = False  # so the Trainer divides by the number of accumulated batches

    def __init__(
        self,
        *arguments: Any,
        step: Callable[[Any, Any], Mapping[str, Any]],
        preference: Mapping[str, float],
        reference: Mapping[str, float] | None = None,
        options: Mapping[str, Any] | None = None,
        **keywords: Any,
    ) -> None:
        super().__init__(*arguments, **keywords)
        if self.compute_metrics is not None or self.compute_loss_func is not None:
            raise InputError("XWCMGDATrainer: `step` takes the place of compute_metrics and compute_loss_func.")
        self.model_accepts_loss_kwargs = False  # the same, for earlier releases
        self.step = step
        self.preference = preference
        self.reference = reference
        self.options = dict(options or {})
        self.xwc: XWCMGDA | None = None
        self._restored: dict[str, Any] = {}
        self._evaluated: list[dict[str, list[Summand]]] = []

    def train(self, *arguments: Any, **keywords: Any) -> Any:
        self.xwc = None  # the optimiser may be a new one
        self._restored = {}
        return super().train(*arguments, **keywords)

    def compute_loss(self, model: Any, inputs: Any, **_: Any) -> Tensor:
        if self.xwc is None:
            self.xwc = self._new_xwc()
        return self.xwc.loss(means_of(self.step(model, inputs)))

    def prediction_step(self, model: Any, inputs: Any, *_: Any, **__: Any) -> tuple[None, None, None]:
        """Only the step knows how to call the model, so there are no predictions."""
        batch = self._prepare_inputs(inputs)
        drawn = Round({UNNAMED: batch}, {UNNAMED: row_count((batch, None))})
        with torch.no_grad(), self.compute_loss_context_manager():
            size = self.args.eval_batch_size
            self._evaluated.append(summands_of("step", lambda: self.step(model, batch), drawn, size))
        return None, None, None

    def evaluation_loop(self, *arguments: Any, metric_key_prefix: str = "eval", **keywords: Any) -> Any:
        self._evaluated = []
        output = super().evaluation_loop(*arguments, metric_key_prefix=metric_key_prefix, **keywords)
        values = BatchMeans.of(gather_object(self._evaluated), output.num_samples).values
        weighted = sum(weight * values[name] for name, weight in self.preference.items() if weight and name in values)
        reported = values | {"loss": weighted / sum(self.preference.values())}
        output.metrics.update({f"{metric_key_prefix}_{name}": value for name, value in reported.items()})
        if self.xwc is not None and self.is_in_train and metric_key_prefix == "eval":
            self.xwc.observe(values)
        return output

    def _new_xwc(self) -> XWCMGDA:
        options: dict[str, Any] = {"steps": self.state.max_steps, "accumulate": self.args.gradient_accumulation_steps}
        xwc = XWCMGDA(self.optimizer, self.preference, self.reference, **options | self.options)
        if self._restored:
            xwc.load_state_dict(self._restored)
        return xwc

    def _save_optimizer_and_scheduler(self, output_dir: str) -> None:
        super()._save_optimizer_and_scheduler(output_dir)
        if self.xwc is not None and self.args.should_save:
            Path(output_dir, STATE_FILE).write_text(json.dumps(self.xwc.state_dict()))

    def _load_optimizer_and_scheduler(self, checkpoint: str | None) -> None:
        super()._load_optimizer_and_scheduler(checkpoint)
        if checkpoint is not None and Path(checkpoint, STATE_FILE).is_file():
            self._restored = json.loads(Path(checkpoint, STATE_FILE).read_text())
