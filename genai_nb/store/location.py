"""Which file is this process's store."""

from __future__ import annotations

import contextlib
import contextvars
import os
import weakref
from collections.abc import Iterator
from pathlib import Path

from genai_nb.runtime.threads import carried
from genai_nb.store.database import Store
from genai_nb.store.opening import FOLDER

_FILE = Path(FOLDER, "store.db")
_open: weakref.WeakValueDictionary[Path, Store] = weakref.WeakValueDictionary()
_selected: Store | None = None
_override: contextvars.ContextVar[Store | None] = carried("genai_nb_store")


def current() -> Store:
    """The store in use. Its path is settled on first use, so a later change of directory does not move it."""
    return _override.get() or _selected or select(None)


def select(path: str | os.PathLike[str] | None) -> Store:
    """Use the file at `path` from now on; with None, `GENAI_NB_DB` or else the project's own."""
    global _selected
    _selected = at(path or os.environ.get("GENAI_NB_DB") or _project_root() / _FILE)
    return _selected


def at(path: str | os.PathLike[str]) -> Store:
    """The one `Store` of this process for that file. A folder stands for the store of the project in it."""
    resolved = Path(path).expanduser().resolve()
    resolved = resolved / _FILE if resolved.is_dir() else resolved
    return _open.setdefault(resolved, Store(resolved))


@contextlib.contextmanager
def using(store: Store) -> Iterator[None]:
    """Make `store` current for a block, for a result or a view that outlives a `set_tracking_uri` call."""
    token = _override.set(store)
    try:
        yield
    finally:
        _override.reset(token)


def _project_root() -> Path:
    here = Path.cwd()
    markers = (_FILE, "pyproject.toml", ".git")
    return next((folder for folder in (here, *here.parents) if any((folder / m).exists() for m in markers)), here)
