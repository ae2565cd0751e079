"""Turns the objects of a running detector into JSON values and arrays, and back.

Only classes marked as `kept` are made, and none of their code is called, so a file cannot run anything.
"""

from collections import Counter
from typing import Any, TypeVar

from scd.verdicts import Event, Verdict

Class = TypeVar("Class", bound=type)

_PLAIN = (type(None), bool, int, str)
_COLLECTIONS: dict[str, Any] = {kind.__name__: kind for kind in (list, tuple, set)}
_MAPPINGS: dict[str, Any] = {kind.__name__: kind for kind in (dict, Counter)}
_SCALARS: dict[str, Any] = {"float": float, "Verdict": Verdict}
_classes: dict[str, Any] = {}


def kept(cls: Class) -> Class:
    """Mark a class or named tuple. Like pickle, snapshots heed `__getstate__` and `__setstate__`."""
    _classes[_name(cls)] = cls
    return cls


def _name(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"


def freeze(root: Any) -> Any:
    import numpy as np  # `import scd` needs `kept`, and stays light

    numbers: dict[int, int] = {}

    def frozen(value: Any) -> Any:
        value = value.item() if isinstance(value, np.generic) else value
        kind = type(value)
        if kind in _PLAIN or kind is np.ndarray:
            return value
        if kind.__name__ in _SCALARS:
            return [kind.__name__, str(value)]  # JSON has no infinity
        if kind.__name__ in _COLLECTIONS:
            return [kind.__name__, list(map(frozen, value))]
        if kind.__name__ in _MAPPINGS:
            return [kind.__name__, [[frozen(key), frozen(entry)] for key, entry in value.items()]]
        if kind is Event:
            return ["Event", frozen(value.to_dict())]
        if _name(kind) not in _classes:
            raise TypeError(f"{_name(kind)} is not marked as kept")
        if isinstance(value, tuple):
            return [_name(kind), list(map(frozen, value))]
        if id(value) in numbers:
            return ["same", numbers[id(value)]]
        numbers[id(value)] = len(numbers)
        return [_name(kind), frozen(value.__getstate__() or {})]

    return frozen(root)


def thaw(root: Any) -> Any:
    made: list[Any] = []

    def thawed(value: Any) -> Any:
        if not isinstance(value, list):
            return value
        name, content = value
        if name == "same":
            return made[content]
        if name == "Event":
            return Event.from_dict(thawed(content))
        if name in _SCALARS:
            return _SCALARS[name](content)
        if name in _COLLECTIONS:
            return _COLLECTIONS[name](map(thawed, content))
        if name in _MAPPINGS:
            return _MAPPINGS[name]({thawed(key): thawed(entry) for key, entry in content})
        if issubclass(cls := _classes[name], tuple):
            return cls(*map(thawed, content))
        made.append(instance := object.__new__(cls))
        getattr(instance, "__setstate__", vars(instance).update)(thawed(content))
        return instance

    return thawed(root)
