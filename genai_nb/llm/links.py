"""What this process has learnt about each model at each address."""

from __future__ import annotations

from dataclasses import dataclass, field

from genai_nb.llm.limiter import Limiter


@dataclass(slots=True)
class Link:
    limiter: Limiter = field(default_factory=Limiter)
    refused: set[str] = field(default_factory=set)
    """The request features that the model turns down."""
    failures_in_a_row: int = 0


_links: dict[tuple[str, str], Link] = {}


def to(url: str, model: str) -> Link:
    key = (url.rstrip("/"), model)
    return _links.get(key) or _links.setdefault(key, Link())


def forget() -> None:
    _links.clear()
