"""YAML as people write it."""

import itertools
import re
from collections.abc import Iterable
from typing import Any

import yaml

from paretosweep.errors import InputError, redact

MAX_EXPANSION = 200  # how many times longer than its text a document may become through aliases
_SCIENTIFIC_NOTATION = re.compile(r"^[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$")


class _Loader(yaml.SafeLoader):
    """Reads 1e-3 as a number, and refuses a key that is given twice."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.tag != "tag:yaml.org,2002:merge":
                if key.value in seen:
                    raise InputError(f"{key.value}: given again on line {key.start_mark.line + 1}. Keep one.")
                seen.add(key.value)
                key.tag = "tag:yaml.org,2002:str"  # an objective may be called `no` or `1`
        return super().construct_mapping(node, deep)


class _Dumper(yaml.SafeDumper):
    pass


for _side in (_Loader, _Dumper):
    _side.add_implicit_resolver("tag:yaml.org,2002:float", _SCIENTIFIC_NOTATION, list("-+0123456789."))


def to_yaml(values: Any) -> str:
    return yaml.dump(values, Dumper=_Dumper, sort_keys=False, allow_unicode=True)


def read_yaml(text: bytes | str, source: str) -> Any:
    try:
        if _expanded_length(yaml.compose(text, _Loader), {}) > MAX_EXPANSION * len(text):
            raise InputError(
                f"{source} has aliases that expand to over {MAX_EXPANSION} times its size. Write the values out."
            )
        return yaml.load(text, _Loader)
    except RecursionError:
        raise InputError(f"{source} is nested too deeply, or has an alias inside itself. Flatten it.") from None
    except yaml.reader.ReaderError as error:
        raise InputError(f"{source} is not plain UTF-8 text, at byte {error.position}. Save it as UTF-8.") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        advice = "Use plain spaces, not tabs or non-breaking ones, and put quotes around text that holds ':' or '#'."
        raise InputError(f"{source}{line}, is not valid YAML: {error.problem}. {advice}") from None


def _expanded_length(node: yaml.Node | None, known: dict[int, int]) -> int:
    """About how many characters a node would take with its aliases written out."""
    if node is None:
        return 0
    if isinstance(node, yaml.ScalarNode):
        return len(node.value)
    if id(node) not in known:
        is_mapping = isinstance(node, yaml.MappingNode)
        children = itertools.chain.from_iterable(node.value) if is_mapping else node.value
        known[id(node)] = sum(_expanded_length(child, known) + 1 for child in children)
    return known[id(node)]


def parse_assignments(texts: Iterable[str]) -> dict[str, Any]:
    """`--set key=value` options, with each value read as YAML."""
    changes = {}
    for text in texts:
        key, equals, value = text.partition("=")
        if not equals:
            raise InputError(f"--set {redact(text)}: write key=value, as in --set train.lr=0.01.")
        changes[key.strip()] = read_yaml(value, f"--set {key}")
    return changes
