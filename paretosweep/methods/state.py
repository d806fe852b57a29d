"""State as plain numbers, so that it can be stored without pickle."""

import copy
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np


class Stateful:
    saved: ClassVar[tuple[str, ...]] = ()  # the attributes that change as training goes on

    def state_dict(self) -> dict[str, Any]:
        def plain(value: Any) -> Any:
            if isinstance(value, Stateful):
                return value.state_dict()
            return value.tolist() if isinstance(value, np.ndarray | np.generic) else copy.deepcopy(value)

        return {name: plain(getattr(self, name)) for name in self.saved}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        for name in self.saved:
            if isinstance(current := getattr(self, name), Stateful):
                current.load_state_dict(state[name])
            else:
                setattr(self, name, (np.array if isinstance(current, np.ndarray) else copy.deepcopy)(state[name]))
