"""Where traces go: to which experiment, if not the active one, and when to the file."""

from __future__ import annotations

import contextvars
from typing import NamedTuple

from genai_nb import mlflow_names, store
from genai_nb.entities.trace import ExperimentLocation
from genai_nb.exceptions import InvalidInput
from genai_nb.runtime.threads import follow_into_threads, inherited_var
from genai_nb.store import Store
from genai_nb.tracing.settings import configure, enable
from genai_nb.tracking.experiments import get_experiment


class _Destination(NamedTuple):
    store: Store
    experiment_id: str


_of_process: _Destination | None = None
_of_context: contextvars.ContextVar[_Destination | None] = inherited_var("genai_nb_destination")


def set_destination(destination: ExperimentLocation, *, context_local: bool = False) -> None:
    """Send new traces to `MlflowExperimentLocation(experiment_id)`, whichever experiment is active, until `reset()`.

    With `context_local`, this holds only for the current thread or task and those that it starts. The traces of an
    evaluation always stay in the experiment of its run.
    """
    global _of_process
    if (experiment_id := experiment_of(destination)) is None:
        raise InvalidInput("Give set_destination an MlflowExperimentLocation. tracing.reset() undoes an earlier call.")
    chosen = _Destination(store.current(), get_experiment(experiment_id).experiment_id)
    if context_local:
        follow_into_threads()
        _of_context.set(chosen)
    else:
        _of_process = chosen


def reset() -> None:
    """Undo `set_destination` and `disable`, and drop the span processors. A `mask` from `configure` stays."""
    global _of_process
    _of_process = None
    _of_context.set(None)
    configure(span_processors=())
    enable()


def flush_trace_async_logging(terminate: bool = False) -> None:
    """Write waiting traces to the file now, for another process to see. This process never needs it."""
    store.current().flush()


def chosen_in(target: Store) -> str | None:
    """The id of the experiment that `set_destination` chose, if it is one of this store's."""
    chosen = _of_context.get() or _of_process
    return chosen.experiment_id if chosen and chosen.store is target else None


def experiment_of(destination: ExperimentLocation | None) -> str | None:
    if destination is not None and not isinstance(destination, ExperimentLocation):
        cure = "Give MlflowExperimentLocation(experiment_id), or leave it out and call set_experiment."
        raise InvalidInput(f"A trace's destination cannot be {destination!r}. {cure}")
    return None if destination is None else str(destination.experiment_id)


mlflow_names.extend(__name__)
