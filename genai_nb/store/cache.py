"""Judge replies, kept so that nobody pays twice for the same question."""

from __future__ import annotations

import contextlib
import sqlite3
import threading
import time
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

from genai_nb.store.location import current

_claims: dict[str, threading.Event] = {}


@dataclass
class _Entry:
    order: ClassVar[int] = 0
    key: str
    reply: str
    created_ms: int

    @staticmethod
    def apply(db: sqlite3.Connection, batch: Sequence[_Entry]) -> None:
        rows = [(entry.key, entry.reply, entry.created_ms) for entry in batch]
        db.executemany("INSERT OR REPLACE INTO judge_cache (key, reply, created_ms) VALUES (?, ?, ?)", rows)


def get(key: str) -> str | None:
    """The reply kept under `key`, or None."""
    if entry := _queued().get(key):
        return entry.reply
    with current().read(flush=False) as db:
        row = db.execute("SELECT reply FROM judge_cache WHERE key = ?", (key,)).fetchone()
    return row[0] if row else None


def put(key: str, reply: str) -> None:
    entry = _queued()[key] = _Entry(key, reply, time.time_ns() // 1_000_000)
    current().enqueue(entry)


def _queued() -> weakref.WeakValueDictionary[str, _Entry]:
    """The entries not yet in the file. Only the store's queue keeps them alive, so each goes once it is written."""
    memo = current().memo
    return memo[_Entry] if _Entry in memo else memo.setdefault(_Entry, weakref.WeakValueDictionary())


@contextlib.contextmanager
def claim(key: str, stopped: threading.Event) -> Iterator[None]:
    """Let one thread at a time work on `key`, so that equal questions asked together are paid for once."""
    mine = threading.Event()
    while (holder := _claims.setdefault(key, mine)) is not mine and not stopped.is_set():
        holder.wait(0.1)
    try:
        yield
    finally:
        if holder is mine:
            del _claims[key]
            mine.set()
