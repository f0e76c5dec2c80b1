"""One SQLite connection, which threads take turns to use, and its transactions."""

from __future__ import annotations

import contextlib
import math
import sqlite3
import sys
import threading
import weakref
from collections.abc import Callable, Generator, Iterator
from typing import Any

from genai_nb.exceptions import InvalidInput, StoreError
from genai_nb.store.db import opening, regexp
from genai_nb.store.db.file import File
from genai_nb.store.db.lock_waiting import Wait, is_busy, retry_while_busy

Transaction = contextlib.AbstractContextManager[sqlite3.Connection]

_CALLERS_FAULTS = (sqlite3.IntegrityError, sqlite3.ProgrammingError, sqlite3.DataError)


class Connection:
    """A connection that is opened on first use. A transaction that starts inside another is part of that one."""

    def __init__(self, file: File, companion: Connection | None = None) -> None:
        """`companion` is closed whenever this one is, since a process's connections share their view of the log."""
        self.file = file
        self._companion = companion
        self.lock = threading.RLock()
        self.openings = 0
        self._db: sqlite3.Connection | None = None
        self._read_only_stamp: object = None
        """While the connection is read-only, the stamp of the file that it shows."""
        self._thread: int | None = None
        """The thread that has a transaction open."""
        self._inner_error: StoreError | None = None
        """An error inside the open transaction, which must then not be committed."""
        self._afterwards: list[Callable[[], None]] = []
        self._in_main_thread: tuple[weakref.ref[Generator[Any]], int] | None = None
        """The main thread's latest transaction, and the last interrupt before it began."""

    def is_inside(self) -> bool:
        """Whether the calling thread has a transaction open."""
        if self._thread != threading.get_ident():
            return False
        # An interrupt can land between the start of a transaction and the `with` block that would end it. A notebook
        # keeps the traceback, and with it the open transaction, which later edits would join and never be committed.
        if self._in_main_thread and threading.current_thread() is threading.main_thread():
            transaction, earlier = self._in_main_thread
            was_interrupted = _last_interrupt() not in (earlier, 0)
            abandoned = transaction() if was_interrupted else None
            if abandoned is not None:
                abandoned.close()
        return self._thread == threading.get_ident()

    def transaction(
        self, *, write: bool, patience: float = math.inf, committed: Callable[[], None] | None = None
    ) -> Transaction:
        """Start a transaction, waiting at most `patience` seconds for another process's lock.

        `committed` is called at least once if the commit happens, even when an interrupt comes with it.
        """
        if self.is_inside():
            return self._inner(write)
        outermost = self._outermost(write, patience, committed)
        if threading.current_thread() is threading.main_thread():
            self._in_main_thread = weakref.ref(outermost.gen), _last_interrupt()
        return outermost

    def afterwards(self, callback: Callable[[], None]) -> None:
        """Call `callback` once the calling thread's transaction is committed, or now if it has none."""
        if not self.is_inside():
            callback()
        elif callback not in self._afterwards:
            self._afterwards.append(callback)

    def close(self) -> None:
        with self.lock, self._companion.lock if self._companion else contextlib.nullcontext():
            db, self._db = self._db, None
            if db is not None:
                with contextlib.suppress(sqlite3.Error, OSError):
                    if self.file.is_lost():
                        # The log must go with its own file, or SQLite would apply it to the next one at this path.
                        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
                db.close()
            if self._companion:
                self._companion.close()
                self.file.mark_closed()

    @contextlib.contextmanager
    def _outermost(
        self, write: bool, patience: float, committed: Callable[[], None] | None
    ) -> Iterator[sqlite3.Connection]:
        wait = Wait(self.file.path, patience)
        while True:
            with self.lock:  # The lock is given up between tries, so that other threads can read.
                try:
                    self._inner_error = None
                    self._afterwards = []
                    self._thread = threading.get_ident()
                    if db := self._begin(write):
                        changes_before = db.total_changes
                        afterwards = self._afterwards
                        yield db
                        if self._inner_error and (write or afterwards):
                            raise self._inner_error
                        if not self._inner_error:
                            self._commit(db, committed)
                            if db.total_changes != changes_before:
                                self.file.commits += 1
                        break
                except (sqlite3.DatabaseError, OSError) as error:
                    raise self._explain(error) from error
                finally:
                    self._thread = None
                    if self._db is not None and self._db.in_transaction:
                        self._db.rollback()
            wait.pause()
        for callback in afterwards:
            callback()

    @contextlib.contextmanager
    def _inner(self, write: bool) -> Iterator[sqlite3.Connection]:
        db = self._db
        assert db is not None
        try:
            if write and self.file.damage:
                raise opening.Damaged(self.file.damage)
            yield db
        except (sqlite3.DatabaseError, OSError) as error:
            # On a full disk SQLite may have undone the whole transaction. Even if the caller goes on, the rest of it
            # must not be committed as if nothing were missing.
            self._inner_error = self._explain(error)
            if not db.in_transaction:
                db.execute("BEGIN")
            raise self._inner_error from error

    def _begin(self, write: bool) -> sqlite3.Connection | None:
        """The connection in a new transaction, or None if it has to be tried again."""
        if self.file.is_lost():
            self.close()
            raise self.file.lost_error()
        if write and self.file.damage:
            raise opening.Damaged(self.file.damage)
        shows_old_file = self._read_only_stamp and self._read_only_stamp != self.file.stamp()
        if shows_old_file or (self._companion and self.file.has_lost_log()):
            self.close()
        try:
            if self._db is None:
                self._db, self._read_only_stamp = self.file.open()
                self.openings += 1
            self._db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            if self._db.execute("PRAGMA user_version").fetchone()[0] == opening.FORMAT_VERSION:
                return self._db
            self.close()  # A newer release has migrated the file, and opening it again says so.
        except sqlite3.OperationalError as error:
            if not is_busy(error):
                raise
        return None

    def _commit(self, db: sqlite3.Connection, committed: Callable[[], None] | None) -> None:
        try:
            retry_while_busy(self.file.path, db.commit)
            if committed:
                committed()
        except (KeyboardInterrupt, SystemExit):
            if committed and not db.in_transaction:
                committed()
            raise

    def _explain(self, error: sqlite3.DatabaseError | OSError) -> StoreError:
        """The `StoreError` for a fault of the file. An error that is the caller's fault is raised as it is."""
        if slow_pattern := regexp.take_error():
            raise slow_pattern from None
        if str(error) == "parser stack overflow":  # A search for text takes many of the levels that SQLite allows.
            raise InvalidInput("The filter is nested too deeply for this SQLite. Use fewer parentheses.") from None
        if isinstance(error, _CALLERS_FAULTS):
            raise error
        explained = opening.explain(self.file.path, error)
        if isinstance(explained, opening.Damaged) and self._db is not None:
            self.file.damage = str(explained)
        return explained


def _last_interrupt() -> int:
    """An id of the last interrupt that reached the top level of a notebook or a prompt, or 0 if none has."""
    shown = getattr(sys, "last_value", None)
    return id(shown) if isinstance(shown, KeyboardInterrupt) else 0
