"""What genai_nb serves over HTTP. It needs the `web` extra."""

from genai_nb.runtime.extras import optional


def require_extra() -> None:
    for module in ("starlette", "uvicorn"):
        optional(module, "web", "Serving")
