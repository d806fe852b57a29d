"""Imports torch quickly, in a process that exists only to check or to train."""

import functools
import gc
import importlib


@functools.cache
def preload_torch() -> None:
    """Its objects live as long as the process. Searching them for garbage would take a quarter of the time."""
    gc.disable()
    try:
        importlib.import_module("torch._dynamo")  # the first optimiser would import it anyway
    finally:
        gc.freeze()
        gc.enable()
