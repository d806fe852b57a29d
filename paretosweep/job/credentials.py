"""Credentials among a job's arguments: hiding them in what is stored, and reading them from the environment."""

import json
import os
import re
from collections.abc import Callable
from typing import Any

from paretosweep.errors import InputError, redact

REDACTED = "<redacted>"
MIN_SCRUBBED_LENGTH = 4  # replacing shorter texts would garble a message

_VARIABLE = re.compile(r"\$\{env:([^}]*)\}")
_WAS_REDACTED = re.compile(rf"{REDACTED}|://\*\*\*@|[?&][\w.-]+=\*\*\*")

# Names are matched in snake case, by their ending: `hf_token` is a credential, but `token_limit` is not.
_SECRET_NAME = re.compile(
    r"(token|pass(word|wd|phrase)|secrets?|credentials?|(^|_)(pwd|pw|pass|auth|authorization|cookie|sas|pat|creds)"
    r"|(api|access|secret|private|account|auth|licen[cs]e|subscription|encryption|signing)_?keys?(_?id)?)(_?\d+)?$"
)
_VOCABULARY_TOKEN = re.compile(r"(^|_)(pad|eos|bos|unk|sep|cls|mask|start|end|stop|special|oov|image|blank)_token$")
_LONG_KEY = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w+/=-]{20,}")
_ISSUED_TOKEN = re.compile(
    r"\b(hf_[A-Za-z0-9]{30,}|sk-[\w-]{32,}|gh[pousr]_\w{30,}|github_pat_\w{30,}|glpat-[\w-]{20,}|xox[abp]-[\w-]{20,}"
    r"|A[KS]IA[A-Z0-9]{16}|AIza[\w-]{35}|dapi[0-9a-f]{32}|eyJ[\w-]{8,}\.[\w-]+\.[\w-]+)"
    r"|(?<=Bearer )[\w.~+/=-]{8,}|-----BEGIN [A-Z ]*PRIVATE KEY-----[\s\S]+"
)
_PAIR_NAME = re.compile(r"""(?<![\w-])([\w-]+)(?:["']?\s*=\s*|["']?:\s+|["']:)|(?<!\S)--([\w-]+)\s+""")
_PAIR_VALUE = re.compile(r"""'[^']*'|"[^"]*"|\$?\{[^}]*\}|(?:Bearer |Basic )?[^\s;&]+""")

Path = tuple[str, ...]


def hide(values: Any) -> Any:
    """A copy of nested `values` in which every credential is redacted."""
    return _map_leaves(_hide_leaf, values, ())


def expand_variables(text: str, key: str) -> str:
    """`text` with the value of each `${env:NAME}` in its place."""

    def read(match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            raise InputError(f"{key}: the environment variable {match[1]!r} is not set here. Export it.")
        return os.environ[match[1]]

    return _VARIABLE.sub(read, text)


def resolve_arguments(args: dict[str, Any]) -> dict[str, Any]:
    """A factory's arguments as it is called with them."""
    return _map_leaves(_resolve_leaf, args, ())


def scrub(text: str, args: dict[str, Any]) -> str:
    """`text`, such as a traceback, without the credentials and environment values among `args`."""
    replacements: dict[str, str] = {}
    for path, value in _leaves(args, ()):
        replacements |= dict.fromkeys(_secrets_in(path, value), REDACTED)
        for name in _variables_of(path, value):
            replacements[os.environ.get(name, "")] = f"${{env:{name}}}"
    for secret in sorted(replacements, key=len, reverse=True):
        if len(secret) >= MIN_SCRUBBED_LENGTH:
            for spelling in (secret, json.dumps(secret)[1:-1], repr(secret)[1:-1]):
                text = text.replace(spelling, replacements[secret])
    return redact(text)


def was_redacted(text: str) -> bool:
    return bool(_WAS_REDACTED.search(text))


def is_hidden(key: str, value: Any) -> bool:
    """Whether the stored `value` at a dotted key stands for a credential, whichever way that was given."""
    if not isinstance(value, str):
        return False
    return value == REDACTED or (bool(_VARIABLE.fullmatch(value)) and _names_secret(key.rpartition(".")[2]))


def _resolve_leaf(path: Path, value: Any) -> Any:
    if not isinstance(value, str):
        return value
    key = ".".join(["problem.args", *path])
    if not was_redacted(value):
        return expand_variables(value, key)
    name = _stand_in_variable(path)
    if name not in os.environ:
        raise InputError(
            f"{key} held a credential, which is not stored. Put its value into the environment variable {name}. "
            "`pick --save` writes the weights without it."
        )
    return os.environ[name]


def _stand_in_variable(path: Path) -> str:
    return re.sub(r"\W", "_", "_".join(["paretosweep", *path])).upper()


def _variables_of(path: Path, value: Any) -> list[str]:
    if not isinstance(value, str):
        return []
    if was_redacted(value):
        return [_stand_in_variable(path)]
    return _VARIABLE.findall(value)


def _hide_leaf(path: Path, value: Any) -> Any:
    secrets = _secrets_in(path, value)
    if not isinstance(value, str):
        return REDACTED if secrets else value
    for secret in secrets:
        value = value.replace(secret, REDACTED)
    return redact(value)


def _secrets_in(path: Path, value: Any) -> list[str]:
    """The credentials in one value, other than those of a URI."""
    names = [part for part in path if not part.isdigit()]
    name = names[-1] if names else ""
    if type(value) is int:
        is_password = _names_secret(name) and "pass" in name.lower() and value >= 10 ** (MIN_SCRUBBED_LENGTH - 1)
        return [str(value)] if is_password else []
    if not isinstance(value, str) or not value or _VARIABLE.fullmatch(value):
        return []
    in_secret_section = any(part.lower() in ("auth", "credentials", "secrets") for part in names)
    is_named = in_secret_section or _names_secret(name)
    if is_named and not _VARIABLE.search(value):
        return [value]
    if name.lower().endswith("key") and _LONG_KEY.fullmatch(value):
        return [value]
    text = redact(value)
    return [match[0] for match in _ISSUED_TOKEN.finditer(text)] + _secrets_in_pairs(text)


def _secrets_in_pairs(text: str) -> list[str]:
    """Those in a connection string, a header, a command line or JSON, such as `host=db password=x`."""
    secrets = []
    for name in _PAIR_NAME.finditer(text):
        value = _PAIR_VALUE.match(text, name.end())
        if value and _names_secret(name[1] or name[2]):
            secrets.append(value[0].strip("'\""))
    return [secret for secret in secrets if secret not in ("", "***") and not _VARIABLE.search(secret)]


def _names_secret(name: str) -> bool:
    snake_case = re.sub(r"(?<=[a-z])(?=[A-Z])|[-. ]", "_", name).lower()
    return bool(_SECRET_NAME.search(snake_case)) and not _VOCABULARY_TOKEN.search(snake_case)


def _map_leaves(function: Callable[[Path, Any], Any], node: Any, path: Path) -> Any:
    if isinstance(node, dict):
        return {key: _map_leaves(function, value, (*path, key)) for key, value in node.items()}
    if isinstance(node, list):
        return [_map_leaves(function, value, (*path, str(i))) for i, value in enumerate(node)]
    return function(path, node)


def _leaves(node: Any, path: Path) -> list[tuple[Path, Any]]:
    found: list[tuple[Path, Any]] = []
    _map_leaves(lambda *leaf: found.append(leaf), node, path)
    return found
