"""One connection to one file, with transactions and a queue of batched writes."""

from __future__ import annotations

import contextlib
import logging
import os
import sqlite3
import sys
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar, Protocol

from genai_nb.exceptions import StoreError
from genai_nb.runtime.threads import start_detached
from genai_nb.store.opening import connect

BATCH_SECONDS = 0.1
MAX_QUEUED = 20_000

_log = logging.getLogger("genai_nb")
_stores: weakref.WeakSet[Store] = weakref.WeakSet()


class Write(Protocol):
    """Something waiting to be stored. All those of one class are written together, classes by rising `order`."""

    order: ClassVar[int]

    @staticmethod
    def apply(db: sqlite3.Connection, batch: Sequence[Any]) -> None: ...


class Store:
    """A store's file. It is opened on first use, and is safe to share between threads and processes."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.failure: StoreError | None = None
        """Why queued writes are not reaching the file, until they do again."""
        self.memo: dict[Any, Any] = {}
        """What this process remembers about the file: the active experiment, scorers' functions, loaded columns."""
        self._subscribers: list[Callable[[], object]] = []
        self._start_afresh()
        _stores.add(self)

    def __repr__(self) -> str:
        return f"Store({str(self.path)!r})"

    @contextlib.contextmanager
    def read(self, *, flush: bool = True) -> Iterator[sqlite3.Connection]:
        """A consistent view of the file that includes this process's queued writes, unless `flush` is False."""
        with self._lock:
            if flush:
                self._drain()
            with self._transaction("BEGIN") as db:
                yield db

    @contextlib.contextmanager
    def write(self) -> Iterator[sqlite3.Connection]:
        """One transaction, committed at the end of the block. No user code or model call belongs inside."""
        with self._lock:
            self._drain()
            with self._transaction("BEGIN IMMEDIATE") as db:
                yield db

    @contextlib.contextmanager
    def edit(self) -> Iterator[sqlite3.Connection]:
        """A `write` that open views should hear of."""
        with self.write() as db:
            yield db
        self.announce()

    def enqueue(self, write: Write) -> None:
        """Store `write` within a tenth of a second, and before any later read. This never raises."""
        if len(self._queue) >= MAX_QUEUED and not self.failure:
            self._drain()  # the caller outruns the disk, so it waits rather than piling up memory
        if not self.failure or len(self._queue) < MAX_QUEUED:
            self._queue.append(write)
        if not self._writer_due:  # even for a write that was dropped, or nothing would notice that the disk is back
            self._start_writer()

    def flush(self) -> None:
        """Write what is queued, or raise `StoreError`."""
        self._drain()
        if self.failure:
            raise self.failure

    def version(self) -> tuple[int, int, int]:
        """A value that differs after any change to the file, by this process or another."""
        with self.read() as db:
            return id(db), db.total_changes, db.execute("PRAGMA data_version").fetchone()[0]

    def subscribe(self, callback: Callable[[], object]) -> Callable[[], None]:
        """Call `callback` after each edit that this process commits. Returns the function that ends this."""
        self._subscribers.append(callback)
        return lambda: self._subscribers.remove(callback)

    def announce(self) -> None:
        for callback in list(self._subscribers):
            try:
                callback()
            except Exception:  # the edit is committed, and must not look as if it had failed
                _log.exception("A view could not refresh.")

    def close(self) -> None:
        """Write what is queued and release the file. The next use opens it again."""
        with self._lock:
            self._drain()
            self._disconnect()

    def _start_afresh(self, *, forked: bool = False) -> None:
        self._db: sqlite3.Connection | None = None
        self._lock = threading.RLock()
        self._queue: deque[Write] = deque()
        self._writer_due = False
        self._forked = forked

    def _disconnect(self) -> None:
        if self._db is not None:
            self._db.close()
            self._db = None

    @contextlib.contextmanager
    def _transaction(self, begin: str) -> Iterator[sqlite3.Connection]:
        try:
            db = self._db = self._db or connect(self.path)
            if db.in_transaction:
                yield db
                return
            try:
                db.execute(begin)
                yield db
                db.commit()
            finally:
                if db.in_transaction:
                    db.rollback()
        except (sqlite3.DatabaseError, OSError) as error:
            if isinstance(error, sqlite3.IntegrityError | sqlite3.ProgrammingError | sqlite3.DataError):
                raise
            raise StoreError(f"Cannot use the store {self.path}: {error}") from error

    def _start_writer(self) -> None:
        # A pool's worker is killed without notice, and a process that is exiting joins no new thread.
        # Another thread may be halfway through importing the module; in a worker it is whole.
        parent_process = getattr(sys.modules.get("multiprocessing"), "parent_process", None)
        is_worker = self._forked or (parent_process is not None and parent_process() is not None)
        if is_worker or not threading.main_thread().is_alive():
            self._drain()
            return
        self._writer_due = True
        # Not a daemon, so Python waits for it on the way out; it lasts only while there is something to write.
        writer = threading.Thread(target=self._write_while_busy, name="genai_nb-writer", daemon=False)
        try:
            start_detached(writer)
        except RuntimeError:
            self._writer_due = False
            self._drain()

    def _write_while_busy(self) -> None:
        while True:
            time.sleep(BATCH_SECONDS)
            self._drain()
            if self.failure:
                time.sleep(5 * BATCH_SECONDS)
            self._writer_due = False
            if not self._queue or self.failure or self._writer_due:
                return
            self._writer_due = True

    def _drain(self) -> None:
        with self._lock:
            if not self._queue or (self._db is not None and self._db.in_transaction):
                return
            batch = [self._queue.popleft() for _ in range(len(self._queue))]
            try:
                self._commit(batch)
            except BaseException as error:
                self._queue.extendleft(reversed(batch))
                if not isinstance(error, StoreError):
                    raise
                if self.failure is None:
                    _log.warning("Traces are not being stored. %s", error)
                self.failure = error
            else:
                self.failure = None

    def _commit(self, batch: list[Write]) -> None:
        """Write `batch`, emptying it as it goes. A record that cannot be written is set apart and costs no other."""
        groups: dict[type[Write], list[Write]] = {}
        for write in batch:
            groups.setdefault(type(write), []).append(write)
        try:
            with self._transaction("BEGIN IMMEDIATE") as db:
                for kind in sorted(groups, key=lambda kind: kind.order):
                    kind.apply(db, groups[kind])
                _commit_once(db, batch)
        except StoreError:
            raise
        except Exception as error:
            if len(batch) == 1:
                _log.warning("One record could not be stored: %r", error)
            else:
                half = len(batch) // 2
                self._commit(batch[:half])
                del batch[:half]
                self._commit(batch)
            batch.clear()


def _commit_once(db: sqlite3.Connection, batch: list[Write]) -> None:
    """An interrupt that comes during a commit is raised just after it, and must not get the batch written again."""
    try:
        db.commit()
        batch.clear()
    except KeyboardInterrupt:
        if not db.in_transaction:
            batch.clear()
        raise


# SQLite's locks do not survive a fork, so no connection is open across one.
_forking: list[Store] = []


def _before_fork() -> None:
    for store in list(_stores):
        store._lock.acquire()
        store._disconnect()
        _forking.append(store)


def _after_fork(*, in_child: bool) -> None:
    while _forking:
        store = _forking.pop()
        if in_child:
            store._start_afresh(forked=True)
        else:
            store._lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=lambda: _after_fork(in_child=False),
        after_in_child=lambda: _after_fork(in_child=True),
    )
