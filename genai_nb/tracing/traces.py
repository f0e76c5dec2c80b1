"""Reading, finding and tagging stored traces."""

from __future__ import annotations

import contextvars
import logging
from collections.abc import Callable, Sequence
from typing import Any

from genai_nb import store
from genai_nb.entities import Trace, TraceList
from genai_nb.entities.session import Session, SessionList
from genai_nb.exceptions import InvalidInput
from genai_nb.mlflow_names.left_out import explains_arguments
from genai_nb.runtime.forwarding import in_caller, runs_in_caller
from genai_nb.runtime.threads import inherited_var
from genai_nb.store.query.filters import Sql, join
from genai_nb.store.scoring import conversations
from genai_nb.store.tracing import trace_search, traces
from genai_nb.store.tracking import runs
from genai_nb.tracing.frames import traces_frame
from genai_nb.tracing.recording import checkpoint, in_progress, is_unrecorded
from genai_nb.tracking.arguments import as_list, checked_limit
from genai_nb.tracking.experiments import experiments_to_search
from genai_nb.tracking.versions import stored_id
from genai_nb.values import keys
from genai_nb.values.json import clean_strings

trace_watcher: contextvars.ContextVar[Callable[[Trace], Trace] | None] = inherited_var("genai_nb_trace_watcher")
"""Set while a scorer runs, so that a run learns of the expectations that it reads through `get_trace`."""


def get_trace(trace_id: str, silent: bool = False, flush: bool = False) -> Trace | None:
    """The trace with this id, or None. It is there as soon as its call has returned, so `flush` changes nothing."""
    checkpoint(trace_id)
    found = in_caller(traces.get, store.current(), [str(trace_id)]).get(str(trace_id))
    if found is None and not silent:
        logging.getLogger("genai_nb").warning("There is no trace %r in %s.", trace_id, store.current().path)
    watch = trace_watcher.get()
    return watch(found) if watch and found else found


@runs_in_caller
@explains_arguments
def search_traces(
    experiment_ids: Sequence[str] | None = None,
    filter_string: str | None = None,
    max_results: int | None = None,
    order_by: Sequence[str] | None = None,
    extract_fields: Sequence[str] | None = None,
    run_id: str | None = None,
    return_type: str | None = None,
    model_id: str | None = None,
    include_spans: bool = True,
    locations: Sequence[str] | None = None,
    flush: bool = False,
) -> Any:
    """The active experiment's traces, newest first: a DataFrame, or a list with `return_type="list"`.

        search_traces(filter_string="trace.status = 'ERROR' OR feedback.correctness = 'no'")

    `extract_fields=["app.inputs.question"]` adds a column with that field of the span named `app`.
    """
    if return_type not in (None, "pandas", "list"):
        raise InvalidInput(f"`return_type` must be 'pandas' or 'list', not {return_type!r}.")
    if extract_fields and return_type == "list":
        raise InvalidInput("`extract_fields` adds columns to a DataFrame, so it cannot go with return_type='list'.")
    if locations and experiment_ids:
        raise InvalidInput("`locations` and `experiment_ids` mean the same. Give only one of them.")
    conditions = _conditions_for(locations or experiment_ids, run_id, model_id)
    conditions.append(trace_search.matching(filter_string))
    limit = checked_limit(max_results)
    found = trace_search.search(store.current(), conditions, as_list(order_by), limit, spans=include_spans)
    return TraceList(found) if return_type == "list" else traces_frame(found, as_list(extract_fields))


@runs_in_caller
def search_sessions(
    max_results: int = 100,
    run_id: str | None = None,
    model_id: str | None = None,
    include_spans: bool = True,
    locations: Sequence[str] | None = None,
) -> SessionList:
    """The latest conversations, each a list of the traces that share a session id, in the order of its turns."""
    conditions = _conditions_for(locations, run_id, model_id)
    limit = checked_limit(max_results)
    with store.current().read() as db:
        ids = trace_search.latest_values(store.current(), conditions, keys.SESSION, limit)
        wanted = join("AND", [*conditions, conversations.with_ids(ids)])
        found = conversations.of_traces(store.current(), wanted)[:limit]
        return SessionList(Session(traces.load(db, turns, spans=include_spans)) for turns in found)


def set_trace_tag(trace_id: str, key: str, value: Any) -> None:
    """Tag a trace. The value becomes a string."""
    if is_unrecorded(trace_id):
        return
    tags = clean_strings({key: value})
    if recording := in_progress.get(str(trace_id)):
        recording.info.tags.update(tags)
        recording.checkpoint()
    in_caller(traces.set_tags, store.current(), [trace_id], tags)


def delete_trace_tag(trace_id: str, key: str) -> None:
    """Remove a tag from a trace."""
    if is_unrecorded(trace_id):
        return
    if recording := in_progress.get(str(trace_id)):
        recording.info.tags.pop(key, None)
        recording.checkpoint()
    in_caller(traces.set_tags, store.current(), [trace_id], {key: None})


def _conditions_for(experiment_ids: Sequence[str] | None, run_id: str | None, model_id: str | None) -> list[Sql]:
    """The conditions for these experiments, this run and this app version. The default is the active experiment."""
    conditions = []
    if run_id:
        runs.info(store.current(), run_id)  # This raises for an unknown run, where an empty result would mislead.
        conditions.append(trace_search.in_run(run_id))
    if experiment_ids or not run_id:
        conditions.append(trace_search.in_experiments(experiments_to_search(experiment_ids)))
    if model_id:
        conditions.append(trace_search.with_metadata(keys.MODEL_ID, stored_id(model_id)))
    return conditions
