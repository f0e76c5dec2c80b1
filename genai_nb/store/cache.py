"""Judge replies, kept so that nobody pays twice for the same question."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Iterator

from genai_nb import store

_claims: dict[str, threading.Event] = {}


def get(key: str) -> str | None:
    """The stored reply, or None."""
    with store.current().read() as connection:
        row = connection.execute("SELECT reply FROM judge_cache WHERE key = ?", (key,)).fetchone()
    return row and row[0]


def put(key: str, reply: str) -> None:
    store.current().enqueue(
        "INSERT OR REPLACE INTO judge_cache VALUES (?, ?, ?)", [(key, reply, time.time_ns() // 10**6)]
    )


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
