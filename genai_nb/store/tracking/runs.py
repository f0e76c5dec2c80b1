"""Reads and writes runs with their parameters, metrics and tags."""

from __future__ import annotations

import math
import sqlite3
from collections.abc import Mapping, Sequence

from genai_nb.entities import Run, RunData, RunInfo
from genai_nb.exceptions import InvalidInput, NotFound, StoreError
from genai_nb.store.db import claims, edit_times
from genai_nb.store.db.database import Store
from genai_nb.store.db.sql import IN_LIST, insert_many, scalar
from genai_nb.values import keys
from genai_nb.values.ids import new_id, now_ms
from genai_nb.values.json import dumps

STOPPED_BY_SWEEP = f"EXISTS (SELECT 1 FROM run_fields WHERE run = r.id AND kind = 'tag' AND key = '{keys.SWEEP_STOP}')"
"""An order by score starts with this, since a mean of a few rows must not be ranked among those of all."""

_dead_owners: set[str] = set()
"""The claims of dead processes whose runs could not be marked as interrupted, because the store cannot be written."""

NOT_A_TRIAL = (
    f"NOT EXISTS (SELECT 1 FROM run_fields f WHERE f.run = id AND f.kind = 'tag' AND f.key = '{keys.OPTIMIZER_TRIAL}')"
)
"""A condition on `runs` that leaves out the small runs of an optimizer's search. They are reached from its view."""


def create(store: Store, experiment_id: str, name: str, tags: Mapping[str, str]) -> str:
    """Start a run, and return its id."""
    run_id = new_id()
    with store.write() as db:
        db.execute(
            "INSERT INTO runs (run_id, experiment, name, status, start_ms, owner) VALUES (?, ?, ?, 'RUNNING', ?, ?)",
            (run_id, int(experiment_id), name, now_ms(), claims.take(store, run_id)),
        )
        _write_tags(db, require_key(db, run_id), {**tags, keys.RUN_NAME: name})
    return run_id


def require_key(db: sqlite3.Connection, run_id: str) -> int:
    key = scalar(db, "SELECT id FROM runs WHERE run_id = ?", str(run_id))
    if key is None:
        raise NotFound(f"There is no run {run_id!r} in this store. search_runs() lists those that exist.")
    return key


def newest_called(store: Store, id_or_name: str, experiment_ids: Sequence[str]) -> str | None:
    """The id of the newest run of these experiments that has this id or name, and is not deleted."""
    with store.read() as db:
        sql = f"SELECT run_id FROM runs WHERE ? IN (run_id, name) AND NOT deleted AND experiment {IN_LIST}"
        return scalar(db, f"{sql} ORDER BY start_ms DESC, id DESC", id_or_name, dumps(list(map(int, experiment_ids))))


def get(store: Store, run_id: str) -> Run:
    with store.read() as db:
        key = require_key(db, run_id)
    catch_up(store, key)
    with store.read() as db:
        return load(db, [key])[0]


def info(store: Store, run_id: str) -> RunInfo:
    """A run's name and state, without the work of bringing its metrics up to date."""
    mark_abandoned(store)
    with store.read() as db:
        return load(db, [require_key(db, run_id)])[0].info


def tags(store: Store, run_id: str) -> dict[str, str]:
    with store.read() as db:
        return load(db, [require_key(db, run_id)])[0].data.tags


def is_running_elsewhere(store: Store, run_id: str) -> bool:
    """Whether another live process is at work on the run."""
    with store.read() as db:
        owner = scalar(db, "SELECT owner FROM runs WHERE run_id = ? AND status = 'RUNNING'", run_id)
        return owner is not None and not claims.is_mine(store, owner) and claims.is_alive(store, owner)


def catch_up(store: Store, run: int | None = None) -> None:
    """Make statuses and metrics true before they are read or searched."""
    from genai_nb.store.scoring import summaries  # An app that only records traces never loads it.

    mark_abandoned(store)
    summaries.catch_up(store, run)


def load(db: sqlite3.Connection, wanted: Sequence[int]) -> list[Run]:
    """The runs with these keys, in this order."""
    listed = [dumps(wanted)]
    runs = {}
    for key, run_id, name, experiment, deleted, status, start, end, owner in db.execute(
        f"SELECT id, run_id, name, experiment, deleted, status, start_ms, end_ms, owner FROM runs WHERE id {IN_LIST}",
        listed,
    ):
        if owner in _dead_owners:
            status = "KILLED"
        stage = "deleted" if deleted else "active"
        runs[key] = Run(RunInfo(run_id, name, str(experiment), status, start, end, stage), RunData())
    for key, kind, name, value in db.execute(f"SELECT * FROM run_fields WHERE run {IN_LIST}", listed):
        data = runs[key].data
        if kind == "tag":
            data.tags[name] = value
        elif kind == "param":
            data.params[name] = value
        else:
            data.metrics.setdefault(name, math.nan if value is None else value)
    return [runs[key] for key in wanted]


def set_status(store: Store, run_id: str, status: str) -> None:
    """Start a run again, or end it. A run whose end cannot be written reads as interrupted."""
    try:
        with store.write() as db:
            key = require_key(db, run_id)
            end = None if status == "RUNNING" else now_ms()
            owner = claims.take(store, run_id) if status == "RUNNING" else None
            db.execute("UPDATE runs SET status = ?, end_ms = ?, owner = ? WHERE id = ?", (status, end, owner, key))
    finally:
        if status != "RUNNING":
            abandon(store, run_id)


def set_times(store: Store, run_id: str, start_ms: int | None = None, end_ms: int | None = None) -> None:
    """Replace whichever of a run's times is given."""
    if start_ms is None and end_ms is None:
        return
    with store.write() as db:
        db.execute(
            "UPDATE runs SET start_ms = coalesce(?, start_ms), end_ms = coalesce(?, end_ms) WHERE id = ?",
            (start_ms and int(start_ms), end_ms and int(end_ms), require_key(db, run_id)),
        )


def abandon(store: Store, run_id: str) -> None:
    """Stop work on a run, without writing to the file. If it is still marked as running, it reads as interrupted."""
    claims.release(store, run_id)


def is_deleted(store: Store, run: int) -> bool:
    """A quick look, which waits for no queued write."""
    with store.read(flush=False) as db:
        return bool(scalar(db, "SELECT deleted FROM runs WHERE id = ?", run))


def set_deleted(store: Store, run_id: str, deleted: bool) -> None:
    with store.edit() as db:
        run = require_key(db, run_id)
        db.execute("UPDATE runs SET deleted = ? WHERE id = ?", (deleted, run))
        edit_times.note(db, "run", run, [edit_times.DELETED])


def set_tags(store: Store, run_id: str, tags: Mapping[str, str | None]) -> None:
    """Set a run's tags. A value of None removes the tag."""
    with store.write() as db:
        _write_tags(db, require_key(db, run_id), tags)


def log_params(store: Store, run_id: str, params: Mapping[str, str]) -> None:
    with store.write() as db:
        run = require_key(db, run_id)
        for key, value in params.items():
            old = scalar(db, "SELECT value FROM run_fields WHERE run = ? AND kind = 'param' AND key = ?", run, key)
            if old not in (None, value):
                raise InvalidInput(
                    f"The parameter {key!r} is already {old!r} in this run, and cannot become {value!r}. "
                    "Start a new run for the new value, or use a tag."
                )
        insert_many(db, "INSERT OR IGNORE INTO run_fields", [(run, "param", *pair) for pair in params.items()])


def _write_tags(db: sqlite3.Connection, run: int, tags: Mapping[str, str | None]) -> None:
    edit_times.note(db, "run", run, (edit_times.TAG + key for key in tags))
    for key, value in tags.items():
        if value is None:
            db.execute("DELETE FROM run_fields WHERE run = ? AND kind = 'tag' AND key = ?", (run, key))
        else:
            db.execute("INSERT OR REPLACE INTO run_fields VALUES (?, 'tag', ?, ?)", (run, key, value))
    if name := tags.get(keys.RUN_NAME):
        db.execute("UPDATE runs SET name = ? WHERE id = ?", (name, run))


def mark_abandoned(store: Store) -> None:
    """Mark as interrupted the running runs whose processes have died."""
    with store.read() as db:
        running = db.execute("SELECT id, owner FROM runs WHERE status = 'RUNNING' AND owner NOT NULL").fetchall()
        dead = {key: owner for key, owner in running if not claims.is_alive(store, owner)}
    for key, owner in dead.items():
        try:
            with store.write() as db:
                db.execute("UPDATE runs SET status = 'KILLED', owner = NULL WHERE id = ? AND owner = ?", (key, owner))
            claims.discard(store, owner)
        except StoreError:
            _dead_owners.add(owner)
