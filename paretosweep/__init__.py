"""Find the Pareto front of a PyTorch model. Each name is imported on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from paretosweep.api.front import Front as Front
    from paretosweep.api.front import compare as compare
    from paretosweep.api.front import load as load
    from paretosweep.api.sweeps import check as check
    from paretosweep.api.sweeps import fill as fill
    from paretosweep.api.sweeps import improve as improve
    from paretosweep.api.sweeps import run as run
    from paretosweep.errors import InputError as InputError
    from paretosweep.errors import SweepError as SweepError
    from paretosweep.errors import TrainingError as TrainingError
    from paretosweep.integrations.lightning_module import from_lightning as from_lightning
    from paretosweep.methods.standalone import XWCMGDA as XWCMGDA
    from paretosweep.training.problem import Problem as Problem
    from paretosweep.training.single import train as train

_NAMES_BY_MODULE = {
    "api.front": ["Front", "compare", "load"],
    "api.sweeps": ["check", "fill", "improve", "run"],
    "errors": ["InputError", "SweepError", "TrainingError"],
    "integrations.lightning_module": ["from_lightning"],
    "methods.standalone": ["XWCMGDA"],
    "training.problem": ["Problem"],
    "training.single": ["train"],
}
__all__ = [name for names in _NAMES_BY_MODULE.values() for name in names]


def __getattr__(name: str) -> Any:
    for module, names in _NAMES_BY_MODULE.items():
        if name in names:
            return getattr(import_module(f"paretosweep.{module}"), name)
    raise AttributeError(f"module 'paretosweep' has no attribute {name!r}")
