"""Estimates how large a value would be as JSON, without encoding it.

Its size in memory is no guide. Forty lists that each hold the next one twice take 3 kB, but terabytes as JSON.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import chain
from typing import Any

from genai_nb.values import pickled_size

ITEM_BYTES = 20
"""Each item of a container counts as this many bytes, plus its text. It is about the length of a float."""

_SCALARS = frozenset((int, float, bool, type(None)))
_LONG_LIST = 12
_FEW_ITEMS = 16
_SMALL_ITEMS = 200_000
_SMALL_PICKLE = 4_000_000  # An item takes at least one byte, so by `ITEM_BYTES` this is at most 80 MB.
_SMALL_CHARACTERS = 20_000_000
_ENCODER_DEPTH = 255  # orjson refuses deeper nesting.
_MAX_ITEMS_REVISITED = 500_000

# These two stand in for a size in `SizeEstimator._sizes`.
_IN_PROGRESS = -1
"""The value is being measured, so meeting it again means that it contains itself."""
_NOT_REUSABLE = -2
"""The value was truncated. Its size depends on the path that led to it, so it is measured again each time."""


class TooLarge(Exception):
    """The value is over the limit."""


def is_small_and_plain(value: object) -> bool:
    """Whether `value` has only built-in types and is far under any limit. Most are, and this check is quick."""
    pending: list[Any] = [value]
    characters = 0
    for item in pending:  # The list grows while it is read, so this visits every nested item.
        kind = type(item)
        if kind is str:
            characters += len(item)
        elif kind is dict or kind is list or kind is tuple:
            count = len(pending) + len(item)
            if count > _FEW_ITEMS >= len(pending) and pickled_size.is_safe_here():
                return pickled_size.is_at_most(value, _SMALL_PICKLE)
            if count > _SMALL_ITEMS:
                return False
            if kind is list and len(item) > _LONG_LIST and set(map(type, item)) == {dict}:
                # The messages of a history have the same few keys, and it is twice as quick to look at each key once.
                if len(pending) + sum(map(len, item)) + len(item) > _SMALL_ITEMS:
                    return False
                names = set().union(*item)
                if set(map(type, names)) == {str}:
                    characters += len(item) * sum(map(len, names))
                    pending += chain.from_iterable(map(dict.values, item))
                    continue
            pending += item
            if kind is dict:
                pending += item.values()
        elif kind not in _SCALARS:
            return False
    return characters < _SMALL_CHARACTERS


class SizeEstimator:
    """Measures one value. A part that occurs several times in it is read only once.

    `simplify` turns an object that JSON has no type for into something closer to JSON, such as a dict.
    """

    def __init__(self, limit: int, simplify: Callable[[Any], object]) -> None:
        self.truncations = 0
        """How many circular references and too deeply nested parts were left out."""
        self._limit = limit
        self._simplify = simplify
        self._simplified: dict[int, tuple[object, object]] = {}
        """Each object with its simpler form, by its id. Keeping the object stops Python from reusing that id."""
        self._sizes: dict[int, int] = {}
        self._items_revisited = 0

    def simplify(self, value: object) -> object:
        """The simpler form of `value`. It is cached, so that the encoder can use it without converting it again."""
        if id(value) not in self._simplified:
            self._simplified[id(value)] = value, self._simplify(value)
        return self._simplified[id(value)][1]

    def estimate(self, value: Any, depth: int = 0) -> int:
        """About how many bytes `value` takes as JSON. Raises `TooLarge` as soon as the limit is passed."""
        known = self._sizes.get(id(value))
        if known == _IN_PROGRESS or depth >= _ENCODER_DEPTH:
            self.truncations += 1
            return 0
        if known is not None and known != _NOT_REUSABLE:
            return known
        truncations_before = self.truncations
        self._sizes[id(value)] = _IN_PROGRESS
        try:
            size = self._estimate_parts(value, depth, is_revisit=known is not None)
        except TooLarge:
            raise
        except Exception:  # The encoder will write a short note in place of a value that cannot be read.
            size = 0
        if size >= self._limit:
            raise TooLarge
        self._sizes[id(value)] = size if self.truncations == truncations_before else _NOT_REUSABLE
        return size

    def _estimate_parts(self, value: Any, depth: int, *, is_revisit: bool) -> int:
        if isinstance(value, str):
            return len(value)
        if not isinstance(value, dict | list | tuple):
            # A broadcast numpy array takes little memory, and turning it into lists could take all of it.
            if type(value).__name__ == "ndarray" and value.size * ITEM_BYTES > self._limit:
                raise TooLarge
            value = [self.simplify(value)]
        if is_revisit:
            self._items_revisited += len(value)
        size = len(value) * ITEM_BYTES
        if size > self._limit or self._items_revisited > _MAX_ITEMS_REVISITED:
            raise TooLarge
        if isinstance(value, list) and _SCALARS.issuperset(map(type, value)):
            return size
        items = chain(value, value.values()) if isinstance(value, dict) else value
        for item in items:
            kind = type(item)
            if kind is str:
                size += len(item)
            elif kind not in _SCALARS:
                size += self.estimate(item, depth + 1)
                if size > self._limit:
                    break
        return size
