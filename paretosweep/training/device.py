"""Where and in which precision a model trains."""

from typing import Any

import torch
from torch import Tensor, nn

from paretosweep.errors import InputError
from paretosweep.training.trees import map_tensors

HALF = {"bf16": torch.bfloat16, "fp16": torch.float16}


def call(model: Any, inputs: Any) -> Any:
    return model() if inputs is None else model(inputs)


def widen(tensor: Tensor) -> Tensor:
    """A half-precision tensor as float32."""
    return tensor.float() if tensor.dtype in HALF.values() else tensor


class DeviceContext:
    def __init__(self, device: str | torch.device | None, precision: str) -> None:
        if device is None:
            device = "cuda" if torch.cuda.is_available() else "cpu"
        self.device = torch.device(device)
        self.precision = precision
        if self.device.type == "mps":
            raise InputError("device: Apple's GPU has no float64, which evaluation needs. Pass 'cpu'.")
        if self.device.type == "cuda" and not torch.cuda.is_available():
            raise InputError("device: torch sees no GPU here. Leave `device` out, or pass 'cpu'.")

    def forward(self, model: Any, inputs: Any) -> Any:
        """The model's output in training. What autocast computed in half precision comes back as float32."""
        if self.precision == "fp32":
            return call(model, inputs)
        with torch.autocast(self.device.type, HALF[self.precision]):
            output = call(model, inputs)
        return map_tensors(widen, output)

    def make_scaler(self, model: nn.Module) -> torch.amp.GradScaler | None:
        if self.precision == "fp16":
            return torch.amp.GradScaler(self.device.type)
        if self.device.type == "cuda" and all(p.dtype == torch.float32 for p in model.parameters()):
            # A scale that stays at 1: it skips non-finite steps without waiting for the device.
            return torch.amp.GradScaler("cuda", init_scale=1.0, backoff_factor=1 - 1e-9, growth_interval=2**30)
        return None
