"""Charts, as plain plotly figures. Each is drawn from summaries or a sample, so its size does not grow with the run."""

from __future__ import annotations

import inspect
import pkgutil
from typing import TYPE_CHECKING, Any

from genai_nb.exceptions import InvalidInput

if TYPE_CHECKING:
    import plotly.graph_objects as go

# The subject's class -> each kind of chart, the default first -> the function in this package that draws it.
KINDS = {
    "EvaluationResult": {
        "scores": "distributions:scores",
        "slices": "forest:slices",
        "confusion": "heat_map:of_result",
        "latency": "latency:of_rows",
    },
    "Comparison": {"deltas": "forest:deltas", "slices": "forest:sliced_deltas", "latency": "latency:of_comparison"},
    "Confusion": {"confusion": "heat_map:confusion"},
    "Runs": {"history": "runs:history", "latency": "latency:of_runs"},
    "Timeline": {"timeline": "timeline:over_time"},
}


def plot(subject: object, kind: str | None, **options: Any) -> go.Figure:
    kinds = next(KINDS[base.__name__] for base in type(subject).__mro__ if base.__name__ in KINDS)
    if kind is None:
        kind = "slices" if "by" in options and "slices" in kinds else next(iter(kinds))
    if not isinstance(kind, str) or kind not in kinds:
        raise InvalidInput(f"There is no chart {kind!r}. The kinds are {', '.join(map(repr, kinds))}.")
    draw = pkgutil.resolve_name(f"{__name__}.{kinds[kind]}")
    signature = inspect.signature(draw)
    try:
        signature.bind(subject, **options)
    except TypeError as error:
        names = ", ".join(f"{name}=" for name in list(signature.parameters)[1:])
        raise InvalidInput(f"The chart {kind!r} takes {names}: {error}.") from None
    return draw(subject, **options)
