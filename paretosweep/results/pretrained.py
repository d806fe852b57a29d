"""A trial's model as a folder that peft or transformers loads."""

from pathlib import Path
from typing import Any

from torch import Tensor, nn

from paretosweep.errors import InputError
from paretosweep.job.schema import Job
from paretosweep.results import models
from paretosweep.results.sweep import SweepResults
from paretosweep.store.trial import Trial
from paretosweep.training import weights
from paretosweep.training.comparing import equal

ADVICE = "Write the weights with --save."


def save_pretrained(sweep: SweepResults, job: Job, trial: Trial, folder: Path) -> None:
    """Call `save_pretrained` of the model, or of the one module in it that has that method."""
    folder = folder.expanduser().absolute()
    if folder.is_file():
        raise InputError(f"--save-pretrained: {folder} is a file. Name a folder.")
    data = models.stored_weights(sweep, trial)
    with models.stored_problem(sweep.header, job, trial) as problem:
        model = models.new_model(sweep, problem, trial)
        saved = _pretrained_part(model)
        _require_complete(model, saved, weights.from_bytes(data, f"Trial {trial.number}'s weights"))
        models.restored(model, data, trial)
        try:
            saved.save_pretrained(str(folder))
        except OSError as error:
            raise InputError(f"{folder} cannot be written: {error.strerror}. Choose another path.") from None


def _pretrained_part(model: nn.Module) -> Any:
    parts = _outermost(model)
    if len(parts) > 1:  # such as a student, beside its frozen teacher
        parts = [part for part in parts if any(parameter.requires_grad for parameter in part.parameters())]
    if len(parts) != 1:
        raise InputError(
            f"--save-pretrained: {type(model).__name__} holds {len(parts)} trained models of transformers or peft, "
            f"and a folder takes one. {ADVICE}"
        )
    return parts[0]


def _outermost(module: nn.Module) -> list[nn.Module]:
    if hasattr(type(module), "save_pretrained"):
        return [module]
    return [part for child in module.children() for part in _outermost(child)]


def _require_complete(model: nn.Module, saved: Any, stored: weights.Weights) -> None:
    """Refuse if training has changed anything that the folder would lack. `model` is still as it was built."""
    kept = {tensor.data_ptr() for tensor in _saved_state(saved).values() if isinstance(tensor, Tensor)}
    for name, tensor in model.state_dict().items():
        is_lost = name in stored and isinstance(tensor, Tensor) and tensor.data_ptr() not in kept
        is_prompt = "prompt_encoder" in name  # peft saves what it computes
        if is_lost and not is_prompt and not equal(tensor, stored[name]):
            raise InputError(
                f"--save-pretrained: {name!r} has been trained, but {type(saved).__name__} would not save it. "
                f"With peft, name its layer in `modules_to_save`. {ADVICE}"
            )


def _saved_state(saved: Any) -> dict[str, Any]:
    if not hasattr(saved, "peft_config"):
        return saved.state_dict()
    from peft import get_peft_model_state_dict

    state = {}
    for adapter in saved.peft_config:
        for name, tensor in get_peft_model_state_dict(saved, adapter_name=adapter).items():
            state[f"{adapter}.{name}"] = tensor
    return state
