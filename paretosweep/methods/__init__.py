"""Ways to turn several losses into one gradient, by the names that job files use."""

from importlib import import_module
from typing import TYPE_CHECKING

from paretosweep.errors import InputError, suggest

if TYPE_CHECKING:
    from paretosweep.methods.base import Method

METHODS = {
    "xwc-mgda": "XWCMGDA",
    "wc-mgda": "WCMGDA",
    "mgda": "MGDA",
    "epo": "EPO",
    "pmtl": "PMTL",
    "weighted-sum": "WeightedSum",
    "smooth-chebyshev": "SmoothChebyshev",
}


def method_class(name: str) -> "type[Method]":
    if name not in METHODS:
        raise InputError(f"method: {name!r} is not a method. {suggest(name, METHODS)}")
    return getattr(import_module(f"{__name__}.{name.replace('-', '_')}"), METHODS[name])
