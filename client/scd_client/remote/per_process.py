"""Keeps apart what a process must not share with its children: sockets, locks, and its name as a writer."""

import os
from collections.abc import Callable
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")


class PerProcess(Generic[Value]):
    """Gives each process a value of its own, whether it got this by a fork or by pickle."""

    def __init__(self, make: Callable[[], Value]) -> None:
        self._make = make
        # A child keeps its parent's value untouched, as closing that could close the parent's connections.
        self._values = {os.getpid(): make()}

    def get(self) -> Value:
        if (process := os.getpid()) not in self._values:
            self._values.setdefault(process, self._make())
        return self._values[process]

    def __reduce__(self) -> tuple[Any, ...]:
        return PerProcess, (self._make,)
