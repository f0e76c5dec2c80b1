"""Has Python look for cycles less often while a run's calls are quick.

Each row makes dozens of small objects that live until the next write. Walking them, and now and then the whole heap,
would take a sixth of such a run. Slow calls may leave large garbage, so for them the collector stays as it was.
"""

from __future__ import annotations

import contextlib
import gc
import threading
from collections.abc import Iterator

RELAXED_THRESHOLD = 50_000

_lock = threading.Lock()
_askers: set[object] = set()
_usual: list[int] = []


@contextlib.contextmanager
def relaxed(wanted: bool = True) -> Iterator[None]:
    """For the checking and the storing of rows, which are as quick."""
    relax(asker := object(), wanted)
    try:
        yield
    finally:
        relax(asker, False)


def relax(asker: object, wanted: bool) -> None:
    """The usual threshold comes back once no asker wants the higher one."""
    if wanted == (asker in _askers):
        return
    with _lock:
        if wanted and not _askers:
            _usual[:] = gc.get_threshold()
            gc.set_threshold(_usual[0] and max(_usual[0], RELAXED_THRESHOLD))
        _askers.symmetric_difference_update([asker])
        if not _askers:
            gc.set_threshold(*_usual)
