"""`genai-nb serve`."""

from __future__ import annotations

from typing import Annotated, Any

import typer

from genai_nb.exceptions import InvalidInput


def serve(
    experiment: Annotated[str | None, typer.Option(help="The one to open first. By default the newest.")] = None,
    model: Annotated[
        str | None,
        typer.Option(help="Serve this packaged app instead, and so run its code: a folder or models:/app@prod."),
    ] = None,
    host: Annotated[str, typer.Option(help="The default can be reached from this machine only.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(help="0 picks a free one.")] = 5000,
    public_url: Annotated[str | None, typer.Option(help="The address that people use, if a proxy is in front.")] = None,
    token: Annotated[
        str | None, typer.Option(envvar="GENAI_NB_TOKEN", help="The owner's token. By default a new one, printed.")
    ] = None,
    max_request_bytes: Annotated[int, typer.Option(min=1, help="A larger request is refused.")] = 10_000_000,
) -> None:
    """Serve the experiment UI and the review app, or a packaged app."""
    from genai_nb import web

    web.require_extra()
    from genai_nb.web import binding, guard, server

    secret = guard.checked_token(token)
    shown = "..." if token else secret
    with binding.bind(host, port) as listener:
        address = binding.url_of(listener)
        if model is None:
            app = _review_app(secret, shown, address, experiment, host, public_url, max_request_bytes)
        else:
            app = _model_app(secret, shown, address, model, max_request_bytes)
        server.configured(app, listener).run([listener])


def _review_app(
    secret: str, shown: str, address: str, experiment: str | None, host: str, public_url: str | None, max_bytes: int
) -> Any:
    from genai_nb import store
    from genai_nb.genai.labeling.links import checked_address
    from genai_nb.tracking.experiments import search_experiments
    from genai_nb.views.browser import ExperimentBrowser
    from genai_nb.web.background import SERVED_AT
    from genai_nb.web.review_server import review_app

    if not store.current().path.exists():
        raise InvalidInput(
            f"There is no store at {store.current().path}. Run this in your project, or set GENAI_NB_DB."
        )
    public_url = public_url and checked_address(public_url)
    first = ExperimentBrowser(experiment or search_experiments()[-1]).experiment
    address = store.current().memo[SERVED_AT] = public_url or address
    typer.echo(f"Serving {store.current().path}")
    typer.echo(f"Your link, which opens everything: {address}/#{shown}")
    typer.echo(f"For a reviewer: Links in the Labeling tab, or session.link(name, base_url={address!r})")
    return review_app(store.current(), secret, first.experiment_id, host, public_url, max_bytes)


def _model_app(secret: str, shown: str, address: str, model: str, max_bytes: int) -> Any:
    from genai_nb.pyfunc import load_model
    from genai_nb.web.model_server import model_app

    loaded, url = load_model(model), f"{address}/invocations"
    typer.echo(f"Serving {loaded.metadata.name} at {url}")
    typer.echo(f"To evaluate it: predict_fn = gn.genai.to_predict_fn({url!r}, token={shown!r})")
    return model_app(loaded, secret, max_bytes)
