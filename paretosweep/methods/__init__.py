"""Weighting rules, by the names that job files use, and the engine that turns their weights into gradients.

Importing this module does not import torch.
"""

import inspect
import pkgutil
from typing import TYPE_CHECKING, Any

from paretosweep.errors import InputError, suggest

if TYPE_CHECKING:
    from paretosweep.methods.rule import Rule

METHODS = {
    "xwc-mgda": "paretosweep.methods.xwc_mgda:XWCMGDARule",
    "wc-mgda": "paretosweep.methods.wc_mgda:WCMGDARule",
    "mgda": "paretosweep.methods.mgda:MGDARule",
    "epo": "paretosweep.methods.epo:EPORule",
    "pmtl": "paretosweep.methods.pmtl:PMTLRule",
    "weighted-sum": "paretosweep.methods.weighted_sum:WeightedSumRule",
    "smooth-chebyshev": "paretosweep.methods.smooth_chebyshev:SmoothChebyshevRule",
}


def rule_class(name: str) -> "type[Rule[Any]]":
    if name not in METHODS:
        raise InputError(f"method: {name!r} is not a method. {suggest(name, METHODS)}")
    return pkgutil.resolve_name(METHODS[name])


def method_options(name: str) -> set[str]:
    """The options of a method, which are the keyword-only arguments of its rule."""
    parameters = inspect.signature(rule_class(name)).parameters.values()
    return {parameter.name for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY}
