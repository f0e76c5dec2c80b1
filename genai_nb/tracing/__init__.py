"""Records what an app does, as traces of spans."""

from genai_nb.tracing.settings import configure, context, disable, enable

__all__ = ["configure", "context", "disable", "enable"]
