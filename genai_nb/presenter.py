"""The one door from the lower packages to the views, so that nothing imports upward."""

from __future__ import annotations

import importlib
import os
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Protocol, cast


class Presenter(Protocol):
    """What the views do for everyone else. Each method picks its view by the type of `subject`."""

    def mimebundle(self, subject: object) -> dict[str, Any]:
        """The notebook output of `subject`: a live widget, with static HTML and plain text beside it."""

    def display(self, subject: object) -> None:
        """Put `subject` in the cell's output, in a form that stays readable once its kernel is gone."""

    def progress(self, job: Any) -> AbstractContextManager[object]:
        """Show how far an `EvaluationJob` is while the block waits for it."""

    def plot(self, subject: object, kind: str | None, **options: Any) -> Any:
        """A plotly figure."""

    def html(self, subject: object) -> str:
        """A self-contained page."""


_module = _web_module = ""


def bind(module: str, web_module: str) -> None:
    """Name the module that implements `Presenter`, and the one that serves the web UI. Each loads on first use."""
    global _module, _web_module
    _module, _web_module = module, web_module


def web_address(store: Any) -> str:
    """Where this process serves a store's web UI. The first call starts the server."""
    return importlib.import_module(_web_module).address(store)


def current() -> Presenter:
    return cast(Presenter, importlib.import_module(_module))


class Displayable:
    """Gives a class its view when it is the last value of a notebook cell."""

    __slots__ = ()

    def _repr_mimebundle_(self, **_: object) -> dict[str, Any]:
        return current().mimebundle(self)

    def _ipython_display_(self) -> None:
        current().display(self)


class Reportable(Displayable):
    """Gives a class a report as well as a view."""

    __slots__ = ()

    def to_html(self, path: str | os.PathLike[str] | None = None) -> str:
        """One self-contained page that opens offline, which is also written to `path` if that is given."""
        page = current().html(self)
        if path is not None:
            Path(path).write_text(page, encoding="utf-8")
        return page
