"""The model that a sweep starts from: its frozen base, which is not stored, and a baseline's weights."""

from torch import nn

from paretosweep.errors import InputError
from paretosweep.store.records import digest
from paretosweep.training import peft_adapters, weights
from paretosweep.training.encoding import is_dense
from paretosweep.training.frozen import LARGE, digest_of
from paretosweep.training.loop import Trainer
from paretosweep.training.weights import Weights


def base_digest(trainer: Trainer) -> str | None:
    """A digest of a new model's frozen parameters, if they are a base: that of peft, or most of a large model.

    Others are simply stored, and so are those of a model that must load without the problem's code.
    """
    frozen = trainer.state.frozen.first_values()
    if not frozen or trainer.problem.predictor or not all(map(is_dense, frozen.values())):
        return None
    trained_size = sum(parameter.nbytes for parameter in trainer.model.parameters() if parameter.requires_grad)
    frozen_size = sum(tensor.nbytes for tensor in frozen.values())
    has_adapter = any(hasattr(module, "peft_config") for module in trainer.model.modules())
    return digest_of(frozen) if has_adapter or frozen_size > max(trained_size, LARGE) else None


def frozen_file(trainer: Trainer, unchanged: Weights, base: str | None) -> tuple[str | None, bytes | None]:
    """The digest of a trial's frozen parameters, and their file, unless they are the base that the problem builds."""
    if base is not None and digest_of(trainer.state.frozen.first_values()) == base:
        return base, None
    if not unchanged:
        return None, None
    data = weights.to_bytes(unchanged)
    return digest(data), data


def require_base(model: nn.Module, expected: str) -> None:
    """Refuse a new model whose frozen base is not the one that the sweep was trained on."""
    state = model.state_dict()
    if digest_of({name: state[name] for name in weights.frozen_names(model)}) != expected:
        raise InputError(
            "The problem now builds other frozen weights than the sweep was trained on, and a sweep stores only "
            "what training changed. Put back the original base model, or the same revision of it."
        )


def load_baseline(model: nn.Module, data: bytes, source: str) -> None:
    """Load what `improve` starts from. A file without weights stands for the model as it is built."""
    state = weights.from_bytes(data, source)
    if not state:
        return
    if peft_adapters.ADAPTER in getattr(model, "peft_config", ()):
        if config := weights.metadata(data, source).get(peft_adapters.CONFIG):
            peft_adapters.require_config(model, config, source)
        state = peft_adapters.with_full_names(model, state)
    weights.restore(model, state, source)
