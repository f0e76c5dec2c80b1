"""Experiments and runs: where traces and results are filed."""

import importlib
from typing import Any


def __getattr__(name: str) -> Any:
    """MLflow has these names here too. The client needs tracing, which imports this package, so they load on use."""
    if name in ("MlflowClient", "get_tracking_uri", "set_tracking_uri"):
        return getattr(importlib.import_module("genai_nb"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
