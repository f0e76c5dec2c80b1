"""Keeps Python's cycle collector out of the way while a large result is built."""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def paused() -> Iterator[None]:
    """For a block that makes many objects and no garbage. No user code belongs inside.

    The collector would walk the growing result again and again, which doubles the time for 100,000 traces.
    """
    if not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
