"""Paces the calls of a user's app by the limits of the provider behind it.

An app's OpenAI client retries a 429 by itself and shows nothing but a slow call. So two methods of the SDK are
wrapped to overhear which model an app under evaluation calls, and when it is refused. The app then shares that
model's limiter with the judges. Any other app is paced by the rate limits that it raises.
"""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import functools
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from genai_nb.exceptions import StopRun
from genai_nb.llm import errors, links
from genai_nb.llm.limiter import Limiter, Place
from genai_nb.llm.scope import Stopped
from genai_nb.runtime.threads import carried

current_call: contextvars.ContextVar[AppCall | None] = carried("genai_nb_app_call")


class AppPace:
    """What one run has learnt about the provider behind its app."""

    def __init__(self, stopped: threading.Event) -> None:
        self.stopped = stopped
        self.limiter = Limiter()
        self.is_shared = False

    @contextlib.contextmanager
    def call(self) -> Iterator[AppCall]:
        """Hold a place for one row. The wait for it comes first, so it is no part of the app's latency."""
        if "openai" in sys.modules:
            _overhear_openai()
        with Place(self.limiter, self.stopped, "app") as place:
            place.take()
            token = current_call.set(call := AppCall(self, place))
            try:
                yield call
            finally:
                current_call.reset(token)


class AppCall:
    """One row's call of the app, with its retries."""

    def __init__(self, pace: AppPace, place: Place) -> None:
        self.place = place
        self._pace = pace
        self._last_used: Limiter | None = None
        self._started = time.monotonic()
        self._refusals = 0

    def wait_to_retry(self, error: BaseException) -> bool:
        """If `error` is a rate limit, wait for another try and return True. Raises `StopRun` if it is fatal."""
        delay = errors.rate_limit_delay(error)
        if delay is None:
            if cause := errors.fatal_cause(error):
                raise StopRun(cause) from error
            return False
        self.refused(delay)
        if not errors.worth_waiting(delay, self._started, self.place.limiter.last_success, errors.message_of(error)):
            return False
        self._refusals += 1
        if self.place.stopped.wait(errors.backoff(self._refusals, delay)):
            raise Stopped
        self.place.take()
        return True

    def sends_to(self, limiter: Limiter, is_main: bool = True) -> None:
        """A request is about to go out. After a refusal, it waits for its turn, unless that would block a loop."""
        self._last_used = limiter
        if is_main and not self._pace.is_shared:
            self._pace.limiter, self._pace.is_shared = limiter, True
        if limiter is self._pace.limiter:
            self.place.move_to(limiter)
        self.place.take(wait=asyncio._get_running_loop() is None)

    def refused(self, delay: float) -> None:
        """Of the models that an app calls, the one that refuses sets its pace."""
        if self._last_used is not None:
            self._pace.limiter, self._pace.is_shared = self._last_used, True
            self.place.move_to(self._last_used)
        self.place.give_up(refused_for=delay)


def ongoing_call() -> AppCall | None:
    """The app call that this code runs under. A thread that an app leaves behind belongs to none."""
    call = current_call.get()
    return None if call is None or call.place.closed else call


@functools.cache
def _overhear_openai() -> None:
    from openai._base_client import BaseClient

    build_request: Callable[..., Any] = BaseClient._build_request
    should_retry: Callable[..., bool] = BaseClient._should_retry

    @functools.wraps(build_request)
    def building(client: Any, options: Any, **settings: Any) -> Any:
        if (call := ongoing_call()) and isinstance(options.json_data, Mapping) and "model" in options.json_data:
            link = links.to(str(client.base_url), str(options.json_data["model"]))
            call.sends_to(link.limiter, is_main=not options.url.endswith("/embeddings"))
        return build_request(client, options, **settings)

    @functools.wraps(should_retry)
    def retrying(client: Any, response: Any) -> bool:
        retries = should_retry(client, response)
        if retries and response.status_code == 429 and (call := ongoing_call()):
            call.refused(errors.delay_in(response.headers) or errors.DEFAULT_DELAY)
        return retries

    BaseClient._build_request = building  # type: ignore[method-assign,assignment]
    BaseClient._should_retry = retrying  # type: ignore[method-assign,assignment]
