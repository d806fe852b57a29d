"""Fits an adapter that peft has saved to a peft model."""

import json
from typing import Any

from torch import nn

from paretosweep.errors import InputError
from paretosweep.training.weights import Weights

ADAPTER = "default"  # peft's name for a model's only adapter
CONFIG = "adapter_config"  # in a baseline's metadata: the text of peft's adapter_config.json

# These do not change what the weights compute, or else they show in the weights' names and shapes.
UNCOMPARED = {
    "auto_mapping",
    "base_model_name_or_path",
    "exclude_modules",
    "fan_in_fan_out",
    "inference_mode",
    "layers_pattern",
    "layers_to_transform",
    "lora_dropout",
    "modules_to_save",
    "peft_version",
    "revision",
    "target_modules",
    "task_type",
}
PLAIN_STARTS = (True, False, "gaussian")  # others, such as PiSSA, change the base's weights


def require_config(model: Any, text: str, source: str) -> None:
    """Refuse an adapter that was trained with other settings, such as `lora_alpha`, which scales it."""
    try:
        saved = dict(json.loads(text))
    except (ValueError, TypeError) as error:
        raise InputError(f"{source} have a damaged adapter_config.json ({error}). Save the adapter again.") from None
    own = json.loads(json.dumps(model.peft_config[ADAPTER].to_dict(), default=list))
    for key in sorted(saved.keys() & own.keys() - UNCOMPARED):
        is_plain = key == "init_lora_weights" and saved[key] in PLAIN_STARTS and own[key] in PLAIN_STARTS
        if saved[key] != own[key] and not is_plain:
            raise InputError(
                f"{source} are an adapter with {key}={saved[key]!r}, but the problem's model has {own[key]!r}. "
                "Build the model with the values in adapter_config.json."
            )


def with_full_names(model: nn.Module, state: Weights) -> Weights:
    """peft shortens the names in the files that it saves, and leaves out the base's buffers."""
    own = model.state_dict()
    if state.keys() <= own.keys():
        return state
    full_names = {_saved_name(name): name for name in own}
    buffers = {name: own[name] for name, _ in model.named_buffers() if name in own}
    return buffers | {full_names.get(name, name): value for name, value in state.items()}


def _saved_name(name: str) -> str:
    name = name.replace(".modules_to_save.", ".").replace(f".{ADAPTER}", "")
    name = name.replace("lora_magnitude_vector.weight", "lora_magnitude_vector")
    return name.replace("prompt_encoder.embedding.weight", "prompt_embeddings")
