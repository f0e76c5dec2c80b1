"""What every request must pass before an app sees it: the token, and a limit on its size."""

from __future__ import annotations

import secrets
from collections.abc import Collection

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from genai_nb.exceptions import InvalidInput

MIN_TOKEN_LENGTH = 16


def checked_token(token: str | None) -> str:
    """The token that was chosen, or a new one."""
    if token is None:
        return secrets.token_hex(24)
    if len(token) < MIN_TOKEN_LENGTH or not (token.isascii() and token.isprintable()) or " " in token:
        raise InvalidInput(f"A token needs {MIN_TOKEN_LENGTH} or more ASCII characters, and no space.")
    return token


def refusal(status: int, message: str) -> JSONResponse:
    """An error in OpenAI's shape, which its clients show."""
    return JSONResponse(
        {"error": {"message": message}}, status, {"WWW-Authenticate": "Bearer"} if status == 401 else {}
    )


class Guard:
    """Middleware. The token is asked for on loopback too, since any web page can make a browser call that."""

    def __init__(self, app: ASGIApp, token: str, max_bytes: int, open_paths: Collection[str] = ()) -> None:
        self._app, self._token, self._max_bytes, self._open_paths = app, token.encode(), max_bytes, open_paths
        self._too_large = f"The request is larger than the limit of {max_bytes:,} bytes."

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = self._app if scope["type"] == "lifespan" else self._objection(scope) or self._app
        received = 0

        async def counted() -> Message:
            """A body sent in chunks does not say its size beforehand."""
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > self._max_bytes:
                raise HTTPException(413, self._too_large)
            return message

        await answer(scope, counted, send)

    def _objection(self, scope: Scope) -> JSONResponse | None:
        headers = Headers(scope=scope)
        scheme, _, token = headers.get("authorization", "").partition(" ")
        known = scheme.lower() == "bearer" and secrets.compare_digest(token.encode(), self._token)
        if not known and scope["path"] not in self._open_paths:
            return refusal(401, "The token is missing or wrong. Send the header 'Authorization: Bearer <token>'.")
        return refusal(413, self._too_large) if int(headers.get("content-length", 0)) > self._max_bytes else None
