"""How far a started scorer is, and waiting for it."""

from __future__ import annotations

import concurrent.futures
import math
import threading

from genai_nb.entities.monitoring import Monitor
from genai_nb.exceptions import InvalidInput, StopRun
from genai_nb.genai.monitoring import arguments, service
from genai_nb.runtime.loops import Home
from genai_nb.runtime.threads import start_detached
from genai_nb.store import Store, monitors, monitors_queue, monitors_registry


def current(store: Store, monitor: Monitor) -> Monitor:
    """With its backlog and alerts."""
    with store.read():
        monitors_registry.get(store, monitor.experiment_id, monitor.name)
        return monitors.overview(store, monitor.experiment_id, monitor.name)[0]


def wait(store: Store, monitor: Monitor, timeout: float | None) -> Monitor:
    """The arguments are those of `Scorer.wait`."""
    _require_started(monitor)
    seconds = math.inf if timeout is None else arguments.number("timeout", timeout, 0)
    here, outcome = service.of(store), concurrent.futures.Future[str | None]()
    if not here.runs(monitor) or here.problem(monitor):  # what paused it may have been put right since
        here.adopt(monitor)

    def catch_up() -> None:
        try:
            outcome.set_result(here.catch_up(monitor, seconds))
        except BaseException as error:
            outcome.set_exception(error)

    # In a notebook this thread must go on turning the loop on which an async scorer runs.
    start_detached(threading.Thread(target=catch_up, name="genai_nb-wait", daemon=True))
    (here.home_of(monitor) or Home()).wait(outcome)
    if problem := outcome.result():
        raise StopRun(f"The scorer {monitor.name!r} is paused. {problem}")
    return current(store, monitor)


def retry_errors(store: Store, monitor: Monitor) -> int:
    _require_started(monitor)
    return monitors_queue.retry_errors(store, monitor.key)


def _require_started(monitor: Monitor) -> None:
    if not monitor.sample_rate:
        raise InvalidInput(f"The scorer {monitor.name!r} is not started. Call scorer.start(sampling_config=...) first.")
