"""Find the Pareto front of a PyTorch model. Each name is imported on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from paretosweep.errors import InputError as InputError
    from paretosweep.errors import SweepError as SweepError
    from paretosweep.errors import TrainingError as TrainingError
    from paretosweep.methods.xwc_mgda import XWCMGDA as XWCMGDA
    from paretosweep.sweep.api import check as check
    from paretosweep.sweep.api import improve as improve
    from paretosweep.sweep.api import run as run
    from paretosweep.sweep.comparison import compare as compare
    from paretosweep.sweep.results import Front as Front
    from paretosweep.sweep.results import load as load
    from paretosweep.training.loop import train as train
    from paretosweep.training.problem import Problem as Problem

_HOMES = {
    "errors": ["InputError", "SweepError", "TrainingError"],
    "methods.xwc_mgda": ["XWCMGDA"],
    "sweep.api": ["check", "improve", "run"],
    "sweep.comparison": ["compare"],
    "sweep.results": ["Front", "load"],
    "training.loop": ["train"],
    "training.problem": ["Problem"],
}
__all__ = [name for names in _HOMES.values() for name in names]


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"paretosweep.{module}"), name)
    raise AttributeError(f"module 'paretosweep' has no attribute {name!r}")
