"""What the engine tells the judge calls made under one scorer call, and what they spent."""

from __future__ import annotations

import contextlib
import contextvars
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field

from genai_nb.exceptions import BudgetSpent, InvalidInput, StopRun
from genai_nb.llm import waiting
from genai_nb.llm.prices import is_amount
from genai_nb.runtime.threads import carried

POLL_SECONDS = 0.1
"""How often a thread that waits for something else looks whether its run has stopped."""


class Stopped(StopRun):
    """The run was stopped, for a reason known elsewhere, while this call was waiting."""

    def __init__(self, message: str = "The run was stopped.") -> None:
        super().__init__(message)


@dataclass(frozen=True, slots=True)
class Spend:
    """What some judge calls took. Records add up with `+` and `sum`."""

    calls: int = 0
    """Replies that a provider wrote. Those from the cache are counted apart."""
    cached_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    """Tokens as reported; a reply that reports none adds none and makes the cost unknown."""
    cost: float | None = 0.0
    """US dollars, or None if the cost of any call is unknown."""

    def __add__(self, other: Spend) -> Spend:
        return Spend(
            self.calls + other.calls,
            self.cached_calls + other.cached_calls,
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            None if self.cost is None or other.cost is None else self.cost + other.cost,
        )

    def __radd__(self, zero: int) -> Spend:
        return self if zero == 0 else NotImplemented

    def __bool__(self) -> bool:
        return bool(self.calls or self.cached_calls)


NOTHING = Spend()


class Budget:
    """A run's `max_cost`. A call starts only if it fits beside those in flight, each taken as dear as any so far."""

    def __init__(self, max_cost: float) -> None:
        if not is_amount(max_cost):
            raise InvalidInput(f"max_cost is an amount of US dollars, such as 2.5, not {max_cost!r}.")
        self.max_cost = float(max_cost)
        self.spent = 0.0
        self._dearest: dict[str, float] = {}
        self._held: list[tuple[str, float]] = []
        self._judges_waiting: list[tuple[str, float]] = []
        self._changed = threading.Condition()

    def charge(self, cost: float, payer: str = "app") -> None:
        """Count money that is spent. It never raises, so what was paid for is kept; the next `reserve` does."""
        with self._changed:
            self.spent += cost
            self._dearest[payer] = max(cost, self._dearest.get(payer, 0.0))

    def write_off(self, payer: str) -> None:
        """Count a call that was lost with its worker, and has probably been billed."""
        with self._changed:
            self.spent += self._dearest.get(payer, 0.0)

    @contextlib.contextmanager
    def reserve(
        self, payer: str = "app", at_least: float = 0.0, stopped: threading.Event | None = None, *, wait: bool = True
    ) -> Iterator[None]:
        """Hold room for one call, which `charge`s inside the block. Raises `StopRun` if there will be no room."""
        claim = (payer, at_least)
        with self._changed:
            can_wait = wait and not waiting.blocks_a_loop()
            while not (fits := self._fits(claim)) or (can_wait and self._gives_way(payer)):
                if not fits and not (self._held and can_wait):
                    raise BudgetSpent(
                        f"The next call could pass max_cost=${self.max_cost:g}, of which ${self.spent:.4g} is spent. "
                        "Resume with a higher max_cost to go on."
                    )
                if stopped is not None and stopped.is_set():
                    raise Stopped
                self._wait(claim)
            self._held.append(claim)
        try:
            yield
        finally:
            with self._changed:
                self._held.remove(claim)
                self._changed.notify_all()

    def _wait(self, claim: tuple[str, float]) -> None:
        queue = [] if claim[0] == "app" else self._judges_waiting
        queue.append(claim)
        try:
            with waiting.excused(queued=True):
                self._changed.wait(POLL_SECONDS)
        finally:
            queue.remove(claim)

    def _gives_way(self, payer: str) -> bool:
        """A payer's first call goes alone, as nothing tells yet what one costs.

        The app also waits behind judges, or the last of the money would buy answers that are never scored.
        """
        if payer == "app" and self._judges_waiting:
            return True
        return payer not in self._dearest and any(payer == holder for holder, _ in self._held)

    def _fits(self, claim: tuple[str, float]) -> bool:
        expected = sum(max(at_least, self._dearest.get(payer, 0.0)) for payer, at_least in (*self._held, claim))
        return self.spent + expected <= self.max_cost * (1 + 1e-9)


@dataclass(slots=True)
class CallScope:
    """The settings for the judge calls of one scorer call. `spent` adds up those calls, from any thread."""

    cache: bool = True
    repeat: int = 0
    stopped: threading.Event = field(default_factory=threading.Event)
    budget: Budget | None = None
    spent: Spend = field(default=NOTHING, init=False)

    def add(self, spend: Spend) -> None:
        with _adding:
            self.spent += spend


_adding = threading.Lock()
current_scope: contextvars.ContextVar[CallScope | None] = carried("genai_nb_call_scope")
