"""Keeps Python's cycle collector out of the way while many small objects are made, and puts its settings back."""

from __future__ import annotations

import contextlib
import gc
import os
import threading
import time
from collections.abc import Iterator

RELAXED_THRESHOLD = 50_000
SWEEP_SECONDS = 0.2
"""The collector counts objects and not bytes, so while it is relaxed a few large cycles could fill the memory."""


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


class _Relaxation:
    """Each row makes dozens of objects that live until the next write. Walking them takes a sixth of a quick run."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._askers: set[object] = set()
        self._usual = self._raised = 0
        self._sweep_at = 0.0

    def __call__(self, asker: object, wanted: bool) -> None:
        """Raise the threshold until no asker wants that any more. One that runs users' code keeps asking."""
        if wanted != (asker in self._askers):
            with self._lock:
                if not self._askers:
                    self._raise()
                self._askers ^= {asker}
                if not self._askers:
                    self._lower()
        elif wanted and time.monotonic() > self._sweep_at and self._usual and gc.isenabled():
            gc.collect(1)
            self._sweep_at = time.monotonic() + SWEEP_SECONDS

    def forget_parent(self) -> None:
        """A forked child has none of the threads that would end it."""
        if self._askers:
            self._lower()
        self._lock, self._askers = threading.Lock(), set()

    def _raise(self) -> None:
        self._usual, self._sweep_at = gc.get_threshold()[0], time.monotonic() + SWEEP_SECONDS
        self._raised = self._usual and max(self._usual, RELAXED_THRESHOLD)
        gc.set_threshold(self._raised)

    def _lower(self) -> None:
        if gc.get_threshold()[0] == self._raised:  # else the user has set one meanwhile
            gc.set_threshold(self._usual)


relax = _Relaxation()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=relax.forget_parent)


@contextlib.contextmanager
def relaxed(wanted: bool = True) -> Iterator[None]:
    """For a block that makes many objects and little garbage."""
    relax(asker := object(), wanted)
    try:
        yield
    finally:
        relax(asker, False)
