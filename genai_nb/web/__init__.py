"""What genai_nb serves over HTTP. It needs the `web` extra."""

import importlib.util

from genai_nb.exceptions import InvalidInput


def require_extra() -> None:
    if not all(map(importlib.util.find_spec, ("starlette", "uvicorn"))):
        raise InvalidInput('Serving needs the web extra. In a checkout of genai_nb, run: pip install ".[web]"')
