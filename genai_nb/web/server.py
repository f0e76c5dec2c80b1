"""Starts a server."""

from __future__ import annotations

import logging
import socket

import uvicorn
from starlette.types import ASGIApp

from genai_nb.web.binding import is_loopback, url_of


def run(app: ASGIApp, listener: socket.socket) -> None:
    """Serve until the process is interrupted or told to stop."""
    if not is_loopback(listener):
        logging.getLogger("genai_nb").warning(
            "Other machines can reach %s, and HTTP does not hide the token. Put an HTTPS proxy in front of it.",
            url_of(listener),
        )
    config = uvicorn.Config(app, log_level="warning", server_header=False, ws="none", timeout_graceful_shutdown=10)
    uvicorn.Server(config).run(sockets=[listener])
