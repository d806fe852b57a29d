"""Errors that are meant for people: each names a cause and a fix."""

import difflib
import re
from collections.abc import Iterable


class ParetosweepError(Exception):
    """The command line prints these without a traceback."""


class InputError(ParetosweepError, ValueError):
    """A job, a problem, a file or an argument is wrong."""


class TrainingError(ParetosweepError, RuntimeError):
    """Training cannot go on, as when a loss stays non-finite."""


class SweepError(ParetosweepError, RuntimeError):
    """A sweep ended early. What it finished is stored."""


def suggest(name: object, valid: Iterable[object]) -> str:
    """A sentence that offers the valid name nearest to `name`, or else lists them."""
    names = {str(option).lower(): str(option) for option in valid}
    if close := difflib.get_close_matches(str(name).lower(), names, n=1):
        return f"Did you mean {names[close[0]]!r}?"
    listed = ", ".join(map(repr, list(names.values())[:30]))
    return f"Choose from {listed}{', ...' if len(names) > 30 else '.'}"


# Braces and quotes end a match, so that source code stays valid when it is redacted.
_USER_INFO = re.compile(r"(?<=://)(?:[^\s/@:'\"{}]*:(?!\d+/)[^\s'\"{}]*|[^\s/@'\"{}]+)@")
_SECRET_QUERY = re.compile(r"(?i)([?&][\w.-]*(?:key|token|secret|password|pwd|sig|credential)\w*=)[^&\s'\"{}\\]+")


def redact(text: str) -> str:
    """`text` without the credentials of any URI in it."""
    return _SECRET_QUERY.sub(r"\1***", _USER_INFO.sub("***@", text))
