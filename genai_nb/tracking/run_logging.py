"""Logging parameters, metrics and tags to a run."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from genai_nb import store
from genai_nb.exceptions import InvalidInput
from genai_nb.mlflow_names.left_out import explains_arguments
from genai_nb.runtime.forwarding import in_caller
from genai_nb.store import Store
from genai_nb.store.tracking import metric_history, runs
from genai_nb.store.versions import models
from genai_nb.tracking.runs import active_run, start_run
from genai_nb.tracking.versions import look_up, saved
from genai_nb.values.ids import now_ms
from genai_nb.values.json import clean_strings, clean_text


def log_param(key: str, value: Any, synchronous: bool | None = None) -> Any:
    """Record a setting of the active run, as a string. It cannot be changed afterwards."""
    log_params({key: value})
    return value


def log_params(params: Mapping[str, Any], synchronous: bool | None = None, run_id: str | None = None) -> None:
    """Record several settings at once."""
    checked = clean_strings(with_checked_keys(params))
    in_caller(runs.log_params, *_target(run_id), checked)


@explains_arguments
def log_metric(
    key: str,
    value: float,
    step: int | None = None,
    synchronous: bool | None = None,
    timestamp: int | None = None,
    run_id: str | None = None,
    model_id: str | None = None,
) -> None:
    """Record a number on the active run, and on an app version: that of `model_id`, or else the active one.

    The run shows the value at the highest `step`, and of those the latest by `timestamp`, which is in milliseconds.
    Here and in the other logging functions `synchronous` changes nothing, since every write is.
    """
    log_metrics({key: value}, step, run_id=run_id, timestamp=timestamp, model_id=model_id)


@explains_arguments
def log_metrics(
    metrics: Mapping[str, float],
    step: int | None = None,
    synchronous: bool | None = None,
    run_id: str | None = None,
    timestamp: int | None = None,
    model_id: str | None = None,
) -> None:
    """Record several numbers at once."""
    numbers = {}
    for key, value in with_checked_keys(metrics).items():
        try:
            numbers[clean_text(key)] = float(value)
        except (TypeError, ValueError):
            raise InvalidInput(f"The metric {key!r} must be a number, not {value!r}. Use set_tag for text.") from None
    version = None if model_id is None else look_up(model_id)
    target, run_id = _target(run_id)
    step = int(step or 0)
    time_ms = now_ms() if timestamp is None else int(timestamp)
    in_caller(metric_history.log, target, run_id, numbers, step, time_ms)
    linked_model_id = saved(version).model_id if version else target.selection.model_id
    if linked_model_id:
        in_caller(models.log_metrics, target, linked_model_id, run_id, numbers, step, time_ms)


def set_tag(key: str, value: Any, synchronous: bool | None = None) -> None:
    """Tag the active run. The value becomes a string."""
    set_tags({key: value})


def set_tags(tags: Mapping[str, Any], synchronous: bool | None = None) -> None:
    """Set several tags at once."""
    checked = clean_strings(with_checked_keys(tags))
    in_caller(runs.set_tags, *_target(None), checked)


def delete_tag(key: str) -> None:
    """Remove a tag from the active run, if it has it."""
    in_caller(runs.set_tags, *_target(None), {key: None})


def with_checked_keys(values: Mapping[str, Any]) -> Mapping[str, Any]:
    if "" in values or None in values:
        raise InvalidInput("A metric, a parameter or a tag needs a name.")
    return values


def _target(run_id: str | None) -> tuple[Store, str]:
    """The store and the id of the run to log to. As in MLflow, logging with no active run starts one."""
    if run_id:
        return store.current(), run_id
    run = active_run() or start_run()
    return run.store, run.run_id
