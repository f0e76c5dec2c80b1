"""What a received model call cost, when its sender did not say."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

from genai_nb.llm import prices

# The conventions' names for providers, as the prefixes of model URIs.
_PREFIXES = {
    "aws.bedrock": "bedrock",
    "aws": "bedrock",
    "amazon-bedrock": "bedrock",
    "google": "gemini",
    "azure.ai.openai": "azure",
    "az.ai.openai": "azure",
    "gcp.gemini": "gemini",
    "gcp.gen_ai": "gemini",
    "gcp.vertex_ai": "vertex_ai",
    "vertexai": "vertex_ai",
    "mistral_ai": "mistral",
    "mistralai": "mistral",
    "x_ai": "xai",
}


@dataclass(slots=True)
class _Rates:
    """Dollars per token, and the longest input for which they are known to hold."""

    read: float
    reused: float
    written: float
    holds_to: int = -1

    def cost(self, read: int, reused: int, written: int) -> tuple[float, float]:
        return (read - reused) * self.read + reused * self.reused, written * self.written


class Pricer:
    """Prices one batch of calls. The table takes longer over one call than storing its span does.

    So from a model's second call on, its rates are multiplied out. Some models charge more for a long input,
    which is why an input longer than any before still goes to the table, and the rates must agree with that.
    """

    def __init__(self) -> None:
        self._rates: dict[str, _Rates | None] = {}

    def cost_of(self, usage: Mapping[str, int], provider: object, model: str) -> dict[str, float] | None:
        name = str(provider or "openai").lower()
        read, written = int(usage.get("input_tokens", 0)), int(usage.get("output_tokens", 0))
        counts = (read, min(int(usage.get("cache_read_input_tokens", 0)), read), written)
        if not (read or written) or not (cost := self._cost(f"{_PREFIXES.get(name, name)}:/{model}", counts)):
            return None
        # Rounded, so that both ways of working it out give the same number.
        return {"input_cost": round(cost[0], 14), "output_cost": round(cost[1], 14), "total_cost": round(sum(cost), 14)}

    def _cost(self, uri: str, counts: tuple[int, int, int]) -> tuple[float, float] | None:
        rates = self._rates.get(uri)
        if rates and counts[0] <= rates.holds_to:
            return rates.cost(*counts)
        cost = _listed(uri, *counts)
        if cost and uri in self._rates:
            rates = self._rates[uri] = rates or _rates_of(uri)
            # With two tokens written or more, a fee per request shows as a difference too.
            if rates and counts[2] > 1 and all(map(math.isclose, cost, rates.cost(*counts))):
                rates.holds_to = counts[0]
        self._rates.setdefault(uri, None)
        return cost


def _rates_of(uri: str) -> _Rates | None:
    fresh, reused = _listed(uri, 1, 0, 1), _listed(uri, 1, 1, 1)
    return _Rates(fresh[0], reused[0], fresh[1]) if fresh and reused else None


def _listed(uri: str, read: int, reused: int, written: int) -> tuple[float, float] | None:
    cost = prices.cost_of({"input_tokens": read, "output_tokens": written, "cache_read_input_tokens": reused}, uri)
    return (cost["input_cost"], cost["output_cost"]) if cost else None
