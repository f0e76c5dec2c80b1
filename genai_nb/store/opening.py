"""Opens a store's file: creates it, refuses one that is not ours, and brings an older one up to date."""

from __future__ import annotations

import contextlib
import os
import re
import sqlite3
import time
from pathlib import Path

from genai_nb.exceptions import StoreError

FOLDER = ".genai_nb"
APPLICATION_ID = int.from_bytes(b"gnnb")
FORMAT_VERSION = 2
"""The number of migrations in `schema`, kept here so that an up-to-date file opens without sqlite-utils."""
LOCK_TIMEOUT = 60.0

_ELSEWHERE = 'Name another file with set_tracking_uri("sqlite:///other.db") or GENAI_NB_DB.'
# A write-ahead log needs memory shared by every process, which hosts on a network file system do not have.
_NETWORK_FILE_SYSTEMS = ("nfs", "cifs", "smb", "afp", "afs", "9p", "ceph", "lustre", "gpfs", "beegfs", "gluster")
_OTHER_SHARED_MOUNTS = ("fuse", "virtiofs", "webdav", "vboxsf")


def connect(path: Path) -> sqlite3.Connection:
    _create(path)
    db = sqlite3.connect(
        path, timeout=LOCK_TIMEOUT, isolation_level=None, check_same_thread=False, cached_statements=512
    )
    try:
        version = _version(db, path)
        if os.access(path, os.W_OK):
            _set_journal(db, path)
        if version < FORMAT_VERSION:
            _migrate(db, path, version)
    except BaseException:
        db.close()
        raise
    db.execute("PRAGMA cache_size = -128000")  # in kB, taken only as needed: enough to sort 100,000 rows
    db.create_function("regexp", 2, _matches, deterministic=True)
    return db


def _create(path: Path) -> None:
    """Traces hold users' data, so the file is private to its owner and its own folder is hidden from git."""
    if path.exists():
        return
    if path.parent.name == FOLDER:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        (path.parent / ".gitignore").write_text("*\n")
    else:
        path.parent.mkdir(parents=True, exist_ok=True)
    with contextlib.suppress(FileExistsError):
        path.touch(mode=0o600, exist_ok=False)


def _version(db: sqlite3.Connection, path: Path) -> int:
    try:
        owner, version, tables, from_mlflow = db.execute(
            "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master),"
            " EXISTS (SELECT 1 FROM sqlite_master WHERE name = 'alembic_version')"
            " FROM pragma_application_id, pragma_user_version"
        ).fetchone()
    except sqlite3.OperationalError:
        raise
    except sqlite3.DatabaseError as error:
        raise StoreError(f"{path} is damaged or is no database ({error}). It was left as it is. {_ELSEWHERE}") from None
    if owner != APPLICATION_ID and (owner or tables):
        whose = "MLflow's own database" if from_mlflow else "another program's database"
        raise StoreError(f"{path} is {whose}, not a genai_nb store. It was left as it is. {_ELSEWHERE}")
    if version > FORMAT_VERSION:
        raise StoreError(
            f"{path} was written by a newer genai_nb (format {version}; this release reads up to {FORMAT_VERSION}). "
            "It was left as it is. Upgrade genai_nb to open it."
        )
    return version


def _set_journal(db: sqlite3.Connection, path: Path) -> None:
    shared = _on_network(path)
    deadline = time.monotonic() + LOCK_TIMEOUT
    while True:
        try:
            db.execute(f"PRAGMA journal_mode = {'DELETE' if shared else 'WAL'}")
            break
        except sqlite3.OperationalError as error:
            # Changing the mode does not wait for a lock as other statements do.
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
    db.execute(f"PRAGMA synchronous = {'FULL' if shared else 'NORMAL'}")


def _on_network(path: Path) -> bool:
    import psutil

    mounts = [mount for mount in psutil.disk_partitions(all=True) if path.is_relative_to(mount.mountpoint)]
    if not mounts:
        return path.drive.startswith("\\\\")
    mount = max(reversed(mounts), key=lambda mount: len(mount.mountpoint))
    remote = "remote" in mount.opts.split(",")
    return remote or mount.fstype.lower().startswith(_NETWORK_FILE_SYSTEMS + _OTHER_SHARED_MOUNTS)


def _migrate(db: sqlite3.Connection, path: Path, version: int) -> None:
    from sqlite_utils import Database

    from genai_nb.store.schema import migrations

    backup = path.with_name(f"{path.name}.format-{version}.backup")
    if version and not backup.exists():
        backup.touch(mode=0o600)
        with contextlib.closing(sqlite3.connect(backup)) as copy:
            db.backup(copy)
    # One transaction under the write lock, so that of several processes one migrates and the rest find it done.
    db.execute("BEGIN IMMEDIATE")
    migrations.apply(Database(db, execute_plugins=False, recursive_triggers=False))
    db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
    db.execute("COMMIT")


def _matches(pattern: str, text: object) -> bool:
    return text is not None and re.search(pattern, str(text)) is not None
