"""Messages in order between the caller and one worker, through two queues in the scheduler's memory."""

from __future__ import annotations

import contextlib
import pickle
import threading
from collections import deque
from collections.abc import Callable
from typing import Any

from genai_nb.genai.evaluation.cluster import packing
from genai_nb.runtime.threads import start_detached

GATHER_SECONDS = 0.2
"""How long messages that are not urgent gather. Each delivery costs three processes about a millisecond."""

Message = tuple[Any, ...]
"""The name of a method at the other end, and its arguments."""
_HANG_UP = b""


class Line:
    """One end. `receive` gets each delivery on the line's own thread, and last a `broken` message if the line fails."""

    def __init__(
        self,
        client: Any,
        inbound: str,
        outbound: str,
        receive: Callable[[list[Message]], None],
        is_wanted: Callable[[], bool] = lambda: True,
    ) -> None:
        from distributed import Queue

        self._inbound, self._outbound = Queue(inbound, client), Queue(outbound, client)
        self._receive, self._is_wanted = receive, is_wanted
        self._waiting: deque[Message] = deque()
        self._urgent = threading.Event()
        self._closed = self._abandoned = False
        self._afterwards: Callable[[], object] = lambda: None
        self._reader, self._writer = (
            threading.Thread(target=self._guarded, args=[work], name="genai_nb-line", daemon=True)
            for work in (self._read, self._write)
        )

    def open(self) -> None:
        start_detached(self._reader)
        start_detached(self._writer)

    def send(self, *message: Any, urgent: bool = True) -> None:
        if not self._closed:
            self._waiting.append(message)
        if urgent:
            self.hurry()

    def hurry(self) -> None:
        self._urgent.set()

    def close(self, *, abandoned: bool = False, afterwards: Callable[[], object] = lambda: None) -> None:
        """Deliver what is waiting, and give up the queues: for the other end too, if that has `abandoned` them."""
        self._afterwards, self._abandoned, self._closed = afterwards, self._abandoned or abandoned, True
        self.hurry()

    def join(self, timeout: float) -> None:
        self._writer.join(timeout)

    def _guarded(self, work: Callable[[], None]) -> None:
        try:
            work()
        except BaseException as error:  # a closing client cancels what waits on it
            if not self._closed:
                self._receive([("broken", error)])

    def _read(self) -> None:
        while (delivery := self._inbound.get()) != _HANG_UP and not self._closed:
            self._receive(pickle.loads(delivery))

    def _write(self) -> None:
        try:
            while not self._closed or self._waiting:
                self._urgent.wait(GATHER_SECONDS)
                self._urgent.clear()
                if not self._is_wanted():
                    self._abandoned = True
                    raise ConnectionError("The evaluation has ended.")
                if self._waiting:
                    self._outbound.put(_sealed([self._waiting.popleft() for _ in range(len(self._waiting))]))
        finally:
            with contextlib.suppress(Exception):  # the scheduler is gone, and the queues with it
                self._release()
            self._afterwards()

    def _release(self) -> None:
        for queue in (self._inbound, self._outbound)[: 1 + self._abandoned]:
            queue.put(_HANG_UP)  # or the scheduler would wait on it for ever, for a reader that has gone
        self._reader.join(5)
        for queue in (self._inbound, self._outbound) * (1 + self._abandoned):
            queue.close()


def _sealed(messages: list[Message]) -> Any:
    """In a wrapper that the receiving client takes off. Dask's debug log would print bare bytes, keys and all."""
    from distributed.protocol import Serialized, serialize

    return Serialized(*serialize(packing.dumps(messages)))
