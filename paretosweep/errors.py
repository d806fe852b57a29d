"""Errors that are meant for people: each names a cause and a fix, and shows no credential."""

import difflib
import re
from collections.abc import Iterable

MAX_LISTED = 30


class ParetosweepError(Exception):
    """The command line prints these without a traceback."""


class InputError(ParetosweepError, ValueError):
    """A job, a problem, a file or an argument is wrong."""


class TrainingError(ParetosweepError, RuntimeError):
    """Training cannot continue, as when a loss stays non-finite."""


class SweepError(ParetosweepError, RuntimeError):
    """A sweep ended early. What it finished is stored."""


def suggest(name: object, valid: Iterable[object]) -> str:
    """A sentence that offers the valid name nearest to `name`, or else lists them."""
    names = {str(option).lower(): str(option) for option in valid}
    close = difflib.get_close_matches(str(name).lower(), names, n=1)
    if close:
        return f"Did you mean {names[close[0]]!r}?"
    listed = ", ".join(repr(option) for option in list(names.values())[:MAX_LISTED])
    ending = ", ..." if len(names) > MAX_LISTED else "."
    return f"Choose from {listed}{ending}"


# Braces and quotes end a match, so that source code stays valid when it is redacted.
_USER_INFO = re.compile(r"(?<=://)(?:[^\s/@:'\"{}]*:(?!\d+/)[^\s'\"{}]*|[^\s/@'\"{}]+)@")
_SECRET_QUERY = re.compile(r"(?i)([?&][\w.-]*(?:key|token|secret|password|pwd|sig|credential)\w*=)[^&\s'\"{}\\]+")


def redact(text: str) -> str:
    """`text` without the credentials of any URI in it."""
    without_users = _USER_INFO.sub("***@", text)
    return _SECRET_QUERY.sub(r"\1***", without_users)
