"""Measures a value by pickling it to nowhere, which is two to seven times as quick as a loop over its items.

Unlike orjson, pickle can be stopped once it has written too much.
"""

from __future__ import annotations

import pickle
import sys
import threading
from typing import Any, NoReturn

_SAFE_RECURSION = 5_000


def is_safe_here() -> bool:
    """Whether pickle raises `RecursionError` before it runs out of stack, which would end the process.

    Another thread's stack may be small, and Python cannot tell. Python 3.11 also trusts any recursion limit.
    """
    return threading.get_ident() == threading.main_thread().ident and sys.getrecursionlimit() <= _SAFE_RECURSION


def is_at_most(value: object, limit: int) -> bool:
    """Whether the value has only built-in types, and takes at most `limit` bytes with its shared parts written out."""
    pickler = _BuiltInsPickler(_Counter(limit))
    pickler.fast = True  # A part that occurs twice is then written twice, as it is in JSON.
    try:
        pickler.dump(value)
    except Exception:  # The value may also contain itself, be nested deeply, or be changed by another thread.
        return False
    return True


class _BuiltInsPickler(pickle.Pickler):
    def reducer_override(self, value: object) -> NoReturn:
        """pickle asks this about any object of another type, even a subclass, before it runs that object's code."""
        raise TypeError


class _Counter:
    """A file that keeps nothing, and takes only so many bytes."""

    def __init__(self, room: int) -> None:
        self._room = room

    def write(self, data: Any) -> None:
        self._room -= len(data)
        if self._room < 0:
            raise OverflowError
