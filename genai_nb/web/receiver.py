"""The routes for deployed apps: OTLP/HTTP traces, and their end users' feedback."""

from __future__ import annotations

import contextlib
import logging
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import TypeVar
from urllib.parse import unquote

import anyio
import anyio.to_thread
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Mount, Route
from starlette.types import ASGIApp

from genai_nb.entities import masking
from genai_nb.entities.encoding import valid_unicode
from genai_nb.exceptions import InvalidInput, MlflowException, StoreError
from genai_nb.interop.otlp import forwarding, protobuf_form
from genai_nb.interop.otlp.wire import JSON, PROTOBUF, Decoded
from genai_nb.store import Store, arrivals, arrivals_feedback
from genai_nb.tracing.recording import warn_once
from genai_nb.web import intake
from genai_nb.web.guard import WRONG_TOKEN, bearer_token
from genai_nb.web.review_server import MAX_REQUEST_BYTES

T = TypeVar("T")

MAX_FEEDBACK_BYTES = 16_000
MAX_REQUESTS = 128
MAX_HELD_BYTES = 20_000_000
"""About two seconds of work, so that whatever is let in is answered well within an exporter's time limit."""
READ_SECONDS = 30
SETTLE_SECONDS = 5

_BUSY = "The receiver is busy, and has not stored this request. Send it again."


def receiving(
    others: ASGIApp, store: Store, tokens: Sequence[str], experiment_id: str, max_bytes: int = MAX_REQUEST_BYTES
) -> Starlette:
    """`others` with these routes in front. They answer to any host name, since only a token opens them."""
    receiver = _Receiver(store, tokens, experiment_id, max_bytes)
    routes = [
        Route("/v1/traces", receiver.guarded(receiver.traces), methods=["POST"]),
        Route("/v1/feedback", receiver.guarded(receiver.feedback), methods=["POST"]),
        Mount("", others),
    ]
    return Starlette(routes=routes, lifespan=receiver.lifespan)


class _Receiver:
    def __init__(self, store: Store, tokens: Sequence[str], experiment_id: str, max_bytes: int) -> None:
        self._store, self._experiment_id, self._max_bytes = store, experiment_id, max_bytes
        self._tokens = [token.encode() for token in tokens]
        self._requests = self._held_bytes = 0
        for token in tokens:
            masking.remember(token)

    @contextlib.asynccontextmanager
    async def lifespan(self, _: Starlette) -> AsyncIterator[None]:
        # One writer at a time is all that SQLite takes, and the UI's threads stay free.
        self._worker = anyio.CapacityLimiter(1)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._keep_settling)
            yield
            tasks.cancel_scope.cancel()
        # After SIGTERM no exit handler runs.
        await anyio.to_thread.run_sync(forwarding.flush_all)

    def guarded(self, handle: Callable[[Request], Awaitable[Response]]) -> Callable[[Request], Awaitable[Response]]:
        async def endpoint(request: Request) -> Response:
            self._requests += 1
            request.state.held_bytes = 0
            try:
                given = bearer_token(request.headers).encode()
                if not any(secrets.compare_digest(given, token) for token in self._tokens):
                    raise HTTPException(401, WRONG_TOKEN, {"WWW-Authenticate": "Bearer"})
                if self._requests > MAX_REQUESTS:
                    raise _later(429, _BUSY, 1)
                return await handle(request)
            except (HTTPException, MlflowException, ClientDisconnect, TimeoutError) as error:
                return _refusal(_as_http(error), _media_type(request) == PROTOBUF)
            finally:
                self._requests -= 1
                self._held_bytes -= request.state.held_bytes

        return endpoint

    async def traces(self, request: Request) -> Response:
        media_type = _media_type(request)
        if media_type not in (PROTOBUF, JSON):
            raise HTTPException(415, f"Content-Type must be {PROTOBUF} or {JSON}. OTLP/gRPC is not spoken.")
        body = await self._body(request, self._max_bytes)

        def store() -> Decoded:
            chosen = self._chosen_experiment(request)
            return intake.store_spans(self._store, body, media_type == JSON, chosen, self._experiment_id)

        return _success(await self._in_turn(store), media_type)

    async def feedback(self, request: Request) -> Response:
        body = await self._body(request, min(MAX_FEEDBACK_BYTES, self._max_bytes))
        answer = await self._in_turn(lambda: intake.store_feedback(self._store, body))
        return JSONResponse(answer, 200 if answer["status"] == "stored" else 202)

    async def _in_turn(self, work: Callable[[], T]) -> T:
        return await anyio.to_thread.run_sync(work, limiter=self._worker)

    async def _body(self, request: Request, max_bytes: int) -> bytes:
        encoding = request.headers.get("content-encoding", "identity").strip().lower()
        if encoding not in ("identity", "gzip"):
            raise HTTPException(415, "Content-Encoding must be gzip, or left out.")
        if int(request.headers.get("content-length", 0)) > max_bytes:
            raise intake.TooLarge(max_bytes)
        received = bytearray()
        with anyio.fail_after(READ_SECONDS):
            async for chunk in request.stream():
                received += chunk
                if len(received) > max_bytes:
                    raise intake.TooLarge(max_bytes)
                self._hold(request, len(received))
        body = intake.inflated(bytes(received), max_bytes) if encoding == "gzip" else bytes(received)
        self._hold(request, len(body))
        return body

    def _hold(self, request: Request, size: int) -> None:
        """Count `size` bytes as this request's, if there is room. One that is alone always has room."""
        others = self._held_bytes - request.state.held_bytes
        if others and others + size > MAX_HELD_BYTES:
            raise _later(429, _BUSY, 1)
        self._held_bytes, request.state.held_bytes = others + size, size

    def _chosen_experiment(self, request: Request) -> str | None:
        if name := request.headers.get("x-genai-nb-experiment"):
            # A name beyond ASCII comes percent-encoded, or as UTF-8, which the server has read as Latin-1.
            return intake.experiment_named(self._store, unquote(name.encode("latin-1").decode(errors="replace")))
        if experiment_id := request.headers.get("x-mlflow-experiment-id"):
            return intake.experiment_with_id(self._store, experiment_id)
        return None

    async def _keep_settling(self) -> None:
        while True:
            try:
                await self._in_turn(lambda: arrivals.settle(self._store))
            except StoreError:
                pass  # the senders are told of it, and this is tried again
            except Exception:
                logging.getLogger("genai_nb").exception("Waiting traces and feedback could not be settled.")
            await anyio.sleep(SETTLE_SECONDS)


def _media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


def _later(status: int, message: str, seconds: int) -> HTTPException:
    return HTTPException(status, message, {"Retry-After": str(seconds)})


def _as_http(error: Exception) -> HTTPException:
    match error:
        case HTTPException():
            return error
        case intake.TooLarge():
            return HTTPException(413, str(error))
        case InvalidInput():
            return HTTPException(400, str(error))
        case arrivals_feedback.Full():
            return _later(429, str(error), 60)
        case StoreError():
            warn_once(f"Senders are being told to try again. {error}")
            return _later(503, "The store cannot be written just now. Send this request again.", 2)
        case MlflowException():  # the extra for protobuf is missing
            warn_once(str(error))
            return HTTPException(415, f"This server lacks the otel extra, and so takes only {JSON}.")
    return _later(503, "The request did not arrive whole in time. Send it again.", 1)


def _success(decoded: Decoded, media_type: str) -> Response:
    if media_type == JSON:
        partly = {"rejectedSpans": str(decoded.rejected), "errorMessage": decoded.complaint()}
        return JSONResponse({"partialSuccess": partly} if decoded.rejected else {})
    response = protobuf_form.messages().ExportTraceServiceResponse()
    if decoded.rejected:
        response.partial_success.rejected_spans = decoded.rejected
        response.partial_success.error_message = decoded.complaint()
    return Response(response.SerializeToString(), media_type=PROTOBUF)


def _refusal(error: HTTPException, in_protobuf: bool) -> Response:
    """OTLP asks for a `google.rpc.Status` in the request's own encoding. Its `code` is not used."""
    message = valid_unicode(error.detail)
    if in_protobuf:
        with contextlib.suppress(MlflowException):
            return Response(protobuf_form.status(message), error.status_code, error.headers, PROTOBUF)
    return JSONResponse({"message": message}, error.status_code, error.headers)
