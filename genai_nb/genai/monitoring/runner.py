"""One started scorer at work in this process, until its settings change or it cannot go on."""

from __future__ import annotations

import contextlib
import logging
import math
import threading
import time

from genai_nb.entities.encoding import clean_text
from genai_nb.entities.failure import describe
from genai_nb.entities.monitoring import Monitor
from genai_nb.exceptions import BudgetSpent, MlflowException, StoreError
from genai_nb.genai.evaluation.planning import run_settings
from genai_nb.genai.evaluation.scoring import Scoring
from genai_nb.genai.evaluation.workers import Workers
from genai_nb.genai.monitoring import finding
from genai_nb.genai.monitoring.feed import IDLE_SECONDS, Feed, untraced_context
from genai_nb.llm.scope import Stopped
from genai_nb.runtime.loops import Home
from genai_nb.runtime.threads import start_detached
from genai_nb.store import Store, monitors_leases

PAUSE_SECONDS = 60.0
"""How long a scorer rests after a problem that may pass, such as a provider that is down."""
GRACE_SECONDS = 5.0
"""How long calls in flight are waited for. Those that take longer stay in the queue."""

_log = logging.getLogger("genai_nb")


def settings_of(monitor: Monitor) -> tuple[object, ...]:
    """What a runner is made for. When any of it changes, another takes its place."""
    limits = (monitor.delay_ms, monitor.max_cost, monitor.max_workers)
    return monitor.version, monitor.latest.recipe, monitor.sample_rate, monitor.filter_string, monitor.since_ms, *limits


class Runner:
    """Imports the scorer, takes its lease and scores, all in a thread of its own."""

    def __init__(self, store: Store, monitor: Monitor, home: Home | None, earlier_problem: str | None) -> None:
        self.monitor, self.started_at = monitor, time.monotonic()
        self.held_since = math.inf
        self.problem: str | None = None
        self.retry_at = 0.0
        self.done = threading.Event()
        self._store, self._home, self._earlier_problem = store, home, earlier_problem
        self._stopped, self._stopped_at = threading.Event(), math.inf
        self._cause: BaseException | None = None
        self._feed: Feed | None = None
        self._workers = Workers(monitor.max_workers, self._stopped, self.stop)
        start_detached(threading.Thread(target=self._run, name=f"genai_nb-monitor-{monitor.name}", daemon=True))

    def stop(self, cause: BaseException | None = None) -> None:
        """Start no more calls. Nothing is lost, as a trace leaves the queue only with its result."""
        if self._cause is None and not isinstance(cause, Stopped):
            self._cause = cause
        self._stopped_at = min(self._stopped_at, time.monotonic())
        self._stopped.set()

    def abandon(self) -> None:
        """Stop, and wait only a moment for the calls in flight."""
        self.stop()
        self._workers.abandon_soon()

    def tend(self) -> None:
        """Called a few times a second, so that a slow scorer's results are saved as they come."""
        if time.monotonic() > self._stopped_at + GRACE_SECONDS:
            self.abandon()
        if self._feed is not None:
            self._feed.save()

    def _run(self) -> None:
        try:
            untraced_context(self._store, self._home).run(self._score)
        except BaseException as error:
            self.stop(error)
        try:
            with contextlib.suppress(StoreError):
                self._report()
        finally:
            self.done.set()

    def _score(self) -> None:
        self.monitor, scorer = finding.to_run(self._store, self.monitor)
        settings = run_settings([scorer], self.monitor.max_workers, self.monitor.max_cost, cache=True)
        if self._stopped.is_set() or (now := monitors_leases.take(self._store, self.monitor)) is None:
            return
        self.held_since = time.monotonic()
        if settings.budget:
            settings.budget.spent = now.cost
        if self._earlier_problem is None:
            _log.info("Scoring with %r, version %d.", now.name, self.monitor.version)
        scoring = Scoring(scorer, dict.fromkeys(now.score_names, scorer.name))
        self._workers = Workers(settings.max_workers, self._stopped, self.stop)
        self._feed = Feed(self._store, self.monitor, scoring, settings.budget, self._stopped)
        try:
            while not self._stopped.is_set():
                self._workers.run(self._feed)
                self._feed.save()
                self._stopped.wait(IDLE_SECONDS)
        finally:
            self._feed.save()

    def _report(self) -> None:
        if (cause := self._cause) is None:
            return
        if isinstance(cause, BudgetSpent):
            self.retry_at = math.inf
            self.problem = (
                f"Its next call could pass max_cost=${self.monitor.max_cost:g}. "
                "Its traces wait until you raise that with scorer.update(max_cost=...)."
            )
        else:
            self.retry_at = time.monotonic() + PAUSE_SECONDS
            self.problem = clean_text(cause) if isinstance(cause, MlflowException) else describe(cause)
        if self.problem != self._earlier_problem:
            _log.warning("The scorer %r is paused. %s", self.monitor.name, self.problem)
        if self.monitor.latest.recipe or finding.at_hand(self._store, self.monitor, self.monitor.latest):
            monitors_leases.take(self._store, self.monitor, self.problem)
        else:  # it is another kernel's, which is no fault of the scorer
            monitors_leases.release(self._store, self.monitor.key)
