"""`genai-nb serve`."""

from __future__ import annotations

import importlib.util
from typing import Annotated

import typer

from genai_nb.exceptions import InvalidInput


def serve(
    model: Annotated[str, typer.Option(help="A packaged app: its folder, or an address like models:/my-app@prod.")],
    host: Annotated[str, typer.Option(help="The default can be reached from this machine only.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(help="0 picks a free one.")] = 5000,
    token: Annotated[
        str | None, typer.Option(envvar="GENAI_NB_TOKEN", help="What callers must send. By default a new one, printed.")
    ] = None,
    max_request_bytes: Annotated[int, typer.Option(min=1, help="A larger request is refused.")] = 10_000_000,
) -> None:
    """Serve a packaged app over HTTP. This runs its code."""
    if not all(map(importlib.util.find_spec, ("starlette", "uvicorn"))):
        raise InvalidInput("Serving needs the web extra: pip install 'genai-nb[web]'")
    from genai_nb.pyfunc import load_model
    from genai_nb.web import binding, guard, model_server, server

    secret = guard.checked_token(token)
    with binding.bind(host, port) as listener:
        loaded = load_model(model)
        url = f"{binding.url_of(listener)}/invocations"
        typer.echo(f"Serving {loaded.metadata.name} at {url}")
        typer.echo(
            f"To evaluate it: predict_fn = gn.genai.to_predict_fn({url!r}, token={'...' if token else secret!r})"
        )
        server.run(model_server.model_app(loaded, secret, max_request_bytes), listener)
