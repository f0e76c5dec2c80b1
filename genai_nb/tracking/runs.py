"""Starting, ending, renaming and deleting runs."""

from __future__ import annotations

import atexit
import contextlib
import contextvars
import random
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import TracebackType
from typing import Any, Self

from genai_nb import store
from genai_nb.entities import Run, RunData, RunInfo, RunStatus
from genai_nb.exceptions import InvalidInput, StoreError
from genai_nb.runtime.forwarding import in_caller, runs_in_caller
from genai_nb.runtime.threads import follow_into_threads, inherited_var
from genai_nb.store import Store
from genai_nb.store.tracking import runs
from genai_nb.tracking.experiments import experiment_or_active
from genai_nb.values import keys
from genai_nb.values.json import clean_strings, clean_text

_ADJECTIVES = "amber brave brisk calm clear deft eager fair keen lucid merry nimble quiet sunny swift witty".split()  # noqa: SIM905
_ANIMALS = "crane finch fox hare heron ibis koi lark lynx moth newt otter owl panda seal wren".split()  # noqa: SIM905


@dataclass(eq=False)
class ActiveRun:
    """A run that has been started. As a context manager it ends the run, as failed if the block raises."""

    store: Store
    run_id: str
    experiment_id: str
    ended: bool = False
    hand_over: Callable[[str], bool] | None = None
    """Set by a background job that may outlive the run's `with` block.

    It is called with the block's status, and returns True if the job is still working and will end the run itself.
    """
    child_name: str | None = None
    """The name for an unnamed evaluation that gets a child of this run. Without one, the child's name is random."""

    @property
    def info(self) -> RunInfo:
        """The run's id, name, status and times, as they are now."""
        return in_caller(runs.info, self.store, self.run_id)

    @property
    def data(self) -> RunData:
        """The run's metrics, parameters and tags, as they are now."""
        return in_caller(runs.get, self.store, self.run_id).data

    def to_dictionary(self) -> dict[str, Any]:
        """`info` and `data`, each as a dict."""
        return Run(self.info, self.data).to_dictionary()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, _: object, traceback: TracebackType | None) -> None:
        if kind is None:
            status = "FINISHED"
        elif kind is KeyboardInterrupt:
            status = "KILLED"
        else:
            status = "FAILED"
        while self in _started.runs:  # Nested runs that were left open end with it.
            end_run(status)


class _StartedRuns(threading.local):
    """The open runs that this thread started, innermost last.

    A context variable would not do, because ipykernel 6 gives each cell a context of its own.
    """

    def __init__(self) -> None:
        self.runs: list[ActiveRun] = []


_started = _StartedRuns()


def active_run() -> ActiveRun | None:
    """The innermost run started by this thread, or by the one that started it. None when there is none."""
    run = _started.runs[-1] if _started.runs else inherited_run.get()
    return None if run is None or run.ended else run


inherited_run: contextvars.ContextVar[ActiveRun | None] = inherited_var("genai_nb_run", active_run)


def started_here() -> ActiveRun | None:
    """The innermost run that this thread itself started in the current store."""
    if _started.runs and _started.runs[-1].store is store.current():
        return _started.runs[-1]
    return None


def start_run(
    run_id: str | None = None,
    experiment_id: str | None = None,
    run_name: str | None = None,
    nested: bool = False,
    parent_run_id: str | None = None,
    tags: Mapping[str, Any] | None = None,
    description: str | None = None,
    log_system_metrics: bool | None = None,
) -> ActiveRun:
    """Start a run, or reopen the one with `run_id`. Use it in a `with` block, or call `end_run()`."""
    if log_system_metrics:
        raise InvalidInput("genai_nb records no system metrics. Leave out `log_system_metrics`.")
    if _started.runs and not nested:
        raise InvalidInput(f"The run {_started.runs[-1].run_id} is still active. Call end_run(), or pass nested=True.")
    if nested and not parent_run_id and (outer := active_run()):
        parent_run_id = outer.run_id
    extra = {keys.RUN_PARENT: parent_run_id, keys.RUN_NOTE: description, keys.RUN_NAME: run_name}
    all_tags = clean_strings({**(tags or {}), **{key: value for key, value in extra.items() if value}})
    if run_id is None:
        run = create_run(experiment_id, all_tags.get(keys.RUN_NAME), all_tags)
    else:
        run = ActiveRun(store.current(), run_id, runs.info(store.current(), run_id).experiment_id)
        runs.set_tags(run.store, run_id, all_tags)
        runs.set_status(run.store, run_id, "RUNNING")
    follow_into_threads()
    _started.runs.append(run)
    return run


def create_run(experiment_id: str | None, name: str | None, tags: Mapping[str, str]) -> ActiveRun:
    """A new run that is not made the active one."""
    experiment = experiment_or_active(experiment_id)
    run_id = in_caller(runs.create, store.current(), experiment, clean_text(name) if name else _random_name(), tags)
    store.current().selection.last_run_id = run_id
    return ActiveRun(store.current(), run_id, experiment)


def end_run(status: str = "FINISHED") -> None:
    """End the active run, if there is one."""
    status = checked_status(status)
    if _started.runs:
        run = _started.runs.pop()
        run.ended = True
        run.store.selection.last_run_id = run.run_id
        job_will_end_it = run.hand_over and run.hand_over(status)
        if not job_will_end_it:
            in_caller(runs.set_status, run.store, run.run_id, status)


def checked_status(status: str) -> str:
    if status not in RunStatus.__members__:
        raise InvalidInput(f"{status!r} is not a run status. Use one of {', '.join(RunStatus)}.")
    return str(status)


@atexit.register
def _end_open_runs() -> None:
    with contextlib.suppress(StoreError):
        while _started.runs:
            end_run()


def last_active_run() -> Run | None:
    """The active run, or else the last one that this process started in the current store, `evaluate`'s included."""
    if run := active_run():
        return runs.get(run.store, run.run_id)
    run_id = store.current().selection.last_run_id
    return runs.get(store.current(), run_id) if run_id else None


@runs_in_caller
def get_run(run_id: str) -> Run:
    """A run with its metrics, parameters and tags."""
    return runs.get(store.current(), run_id)


def get_parent_run(run_id: str) -> Run | None:
    """The run that this one is nested in, or None."""
    parent_id = get_run(run_id).data.tags.get(keys.RUN_PARENT)
    return get_run(parent_id) if parent_id else None


def rename_run(run_id: str, name: str) -> None:
    """Give a run another name."""
    if not isinstance(name, str) or not name.strip():
        raise InvalidInput("A run's name cannot be empty.")
    runs.set_tags(store.current(), run_id, {keys.RUN_NAME: clean_text(name.strip())})
    store.current().announce()


def delete_run(run_id: str) -> None:
    """Hide a run from searches and views. Its traces and labels stay, and `restore_run` brings it back.

    An evaluation that is working on the run stops, in whichever process it is.
    """
    runs.set_deleted(store.current(), run_id, True)


def restore_run(run_id: str) -> None:
    """Undo `delete_run`."""
    runs.set_deleted(store.current(), run_id, False)


def _random_name() -> str:
    rng = random.Random()
    return f"{rng.choice(_ADJECTIVES)}-{rng.choice(_ANIMALS)}-{rng.randrange(100, 1000)}"
