"""Collects what the probes see, in a form that does not depend on the clock, the ids or the machine."""

import enum
import math
import re

import mlflow

PROBES = []
_IDS = re.compile(r"\b[0-9a-f]{32}\b|\b[0-9a-f]{16}\b")


def probe(function):
    """A generator of (label, observation). It runs in an experiment of its own."""
    PROBES.append(function)
    return function


def attempt(function, *args, **kwargs):
    """The function's value, or the kind of error that it raised."""
    try:
        return function(*args, **kwargs)
    except mlflow.MlflowException:
        return "raises MlflowException"
    except Exception as error:
        return f"raises {type(error).__name__}"


def outcome(function, *args, **kwargs):
    """As `attempt`, where only success matters."""
    return attempt(lambda: [function(*args, **kwargs), "accepted"][1])


def fields(subject, names):
    return {name: attempt(getattr, subject, name) for name in names.split()}


def kinds(subject, names):
    """For fields whose values change from run to run."""
    return {name: type(getattr(subject, name)).__name__ for name in names.split()}


def last_trace():
    mlflow.flush_trace_async_logging()
    return mlflow.get_trace(mlflow.get_last_active_trace_id(), flush=True)


def traces(**options):
    return mlflow.search_traces(return_type="list", flush=True, **options)


def normal(value):
    if isinstance(value, enum.Enum):
        return normal(value.value)
    if hasattr(value, "tolist"):
        return normal(value.tolist())
    if isinstance(value, dict):
        return dict(sorted((normal(str(key)), normal(item)) for key, item in value.items()))
    if isinstance(value, list | tuple | set):
        return [normal(item) for item in (sorted(value) if isinstance(value, set) else value)]
    if isinstance(value, float):
        return None if math.isnan(value) else int(value) if value.is_integer() else float(f"{value:.6g}")
    if isinstance(value, str):
        return _IDS.sub(lambda found: f"<{len(found[0])} hex>", value)
    return value if value is None or isinstance(value, int) else f"<{type(value).__name__}>"
