"""What the two sets of ablations share."""

import argparse
import contextlib
from unittest import mock


def parse_arguments(description, ablations):
    """The first ablation is the default, which always runs."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("numbers", nargs="*", type=int, default=range(1, len(ablations)))
    parser.add_argument("--cache", default="runs/suite-cache", help="the folder for the rivals' results")
    return parser.parse_args()


@contextlib.contextmanager
def patched(package, patches):
    with contextlib.ExitStack() as stack:
        for name, value in patches.items():
            stack.enter_context(mock.patch(f"{package}.{name}", value))
        yield


def with_noise(changes):
    """The mean of changes by problem and seed, and its standard error over seeds."""
    noise = (changes.groupby(level=0).var().mean() / len(changes)) ** 0.5
    return f"{changes.mean():+.3f} ± {noise:.3f}"
