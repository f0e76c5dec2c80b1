"""What a received model call cost, when its sender did not say."""

from __future__ import annotations

from collections.abc import Mapping

from genai_nb.llm import prices

# The conventions' names for providers, as the prefixes of model URIs.
_PREFIXES = {
    "aws.bedrock": "bedrock",
    "aws": "bedrock",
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


def cost_of(usage: Mapping[str, int], provider: object, model: str) -> dict[str, float] | None:
    name = str(provider or "openai").lower()
    read, written = usage.get("input_tokens", 0), usage.get("output_tokens", 0)
    reused = min(usage.get("cache_read_input_tokens", 0), read)
    counts = {"input_tokens": read, "output_tokens": written, "cache_read_input_tokens": reused}
    return prices.cost_of(counts, f"{_PREFIXES.get(name, name)}:/{model}") if read or written else None
