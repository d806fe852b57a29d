"""Conditions such as `gap <= 0.05`."""

import operator
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from paretosweep.errors import InputError, suggest

_OPERATORS = {"<=": operator.le, "<": operator.lt, ">=": operator.ge, ">": operator.gt}
_FORM = re.compile(r"\s*(.+?)\s*(<=|>=|<|>)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*(%?)\s*")


@dataclass(frozen=True)
class Bound:
    name: str
    sign: str
    limit: float

    @classmethod
    def parse(cls, text: str, names: Iterable[str] | None = None) -> "Bound":
        match = _FORM.fullmatch(text.replace("≤", "<=").replace("≥", ">="))
        if not match:
            raise InputError(f"{text!r} is not a bound. Write a name, one of <= < >= >, and a number: 'gap<=0.05'.")
        name, sign, number, percent = match.groups()
        if names is not None and name not in names:
            raise InputError(f"{text!r}: there is no objective or metric {name!r}. {suggest(name, names)}")
        return cls(name, sign, float(number) / (100 if percent else 1))

    def holds(self, values: Any) -> Any:
        return _OPERATORS[self.sign](values, self.limit)

    def excess(self, values: Any) -> Any:
        """How far past the limit the values lie; negative where they keep within it."""
        return values - self.limit if "<" in self.sign else self.limit - values

    def __str__(self) -> str:
        return f"{self.name} {self.sign} {self.limit:.12g}"
