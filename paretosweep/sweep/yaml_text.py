"""YAML as people write it."""

import re
from collections.abc import Iterable
from typing import Any

import yaml

from paretosweep.errors import InputError, redact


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
    _side.add_implicit_resolver(
        "tag:yaml.org,2002:float", re.compile(r"^[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), list("-+0123456789.")
    )


def to_yaml(values: Any) -> str:
    return yaml.dump(values, Dumper=_Dumper, sort_keys=False, allow_unicode=True)


def read_yaml(text: bytes | str, source: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.reader.ReaderError as error:
        raise InputError(f"{source} is not plain UTF-8 text, at byte {error.position}. Save it as UTF-8.") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        advice = "Indent with spaces, not tabs, and put quotes around text that holds ':' or '#'."
        raise InputError(f"{source}{line}, is not valid YAML: {error.problem}. {advice}") from None


def parse_assignments(texts: Iterable[str]) -> dict[str, Any]:
    """`--set key=value` options, with each value read as YAML."""
    changes = {}
    for text in texts:
        key, equals, value = text.partition("=")
        if not equals:
            raise InputError(f"--set {redact(text)}: write key=value, as in --set train.lr=0.01.")
        changes[key.strip()] = read_yaml(value, f"--set {key}")
    return changes
