"""The rows that a table's filters match, read from the store only as far as someone has looked."""

from __future__ import annotations

from collections.abc import Callable

_FIRST_READ = 400


class Matches:
    """Row keys in order. Those already read keep their places, so labelling a row never makes the next one slip by."""

    def __init__(self, first: Callable[[int], list[int]], count: Callable[[], int]) -> None:
        self._first = first
        self._keys = first(_FIRST_READ)
        self.total = len(self._keys) if len(self._keys) < _FIRST_READ else count()

    @classmethod
    def of(cls, keys: list[int]) -> Matches:
        return cls(lambda limit: keys[:limit], lambda: len(keys))

    def between(self, start: int, stop: int) -> list[int]:
        if len(self._keys) < min(stop, self.total):
            found = self._first(4 * stop)
            self._keys = list(dict.fromkeys(self._keys + found))
            self.total = len(self._keys) if len(found) < 4 * stop else max(self.total, len(self._keys))
        return self._keys[start:stop]

    def all(self) -> list[int]:
        return self.between(0, self.total)

    def index(self, key: int, near: int = 0) -> int | None:
        """Where `key` is, looking at least as far as the index `near`."""
        self.between(near, near + 1)
        return self._keys.index(key) if key in self._keys else None
