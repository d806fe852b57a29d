"""Ctrl-C and SIGTERM, as one exception at a moment when it is safe."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import Any, Self


class Interrupted(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        super().__init__(signal.Signals(number).name)
        self.number = number


class Interrupts:
    """Inside `deferred`, a first signal waits for the next `check`. Any other is raised at once."""

    def __init__(self) -> None:
        self._pending: int | None = None
        self._deferring = False
        self._previous_handlers = {}
        if threading.current_thread() is threading.main_thread():
            self._previous_handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}

    def __enter__(self) -> Self:
        self.install()
        return self

    def __exit__(self, *_: Any) -> None:
        for number, handler in self._previous_handlers.items():
            signal.signal(number, handler or signal.SIG_DFL)

    def install(self) -> None:
        for number in self._previous_handlers:
            signal.signal(number, self._handle)

    @property
    def pending(self) -> bool:
        return self._pending is not None

    def check(self) -> None:
        if self._pending is not None:
            raise Interrupted(self._pending)

    @contextlib.contextmanager
    def deferred(self) -> Iterator[None]:
        self._deferring = True
        try:
            yield
        finally:
            self._deferring = False
        self.check()

    def _handle(self, number: int, _: Any) -> None:
        is_first = self._pending is None
        self._pending = number
        if not (is_first and self._deferring):
            raise Interrupted(number)
