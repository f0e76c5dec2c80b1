"""The dollars of one call, from the user's prices or the table bundled with genai-prices."""

from __future__ import annotations

import functools
import math
import threading
from collections.abc import Mapping
from typing import Any

from genai_nb.exceptions import InvalidInput
from genai_nb.llm import endpoints, usage
from genai_nb.runtime.threads import start_detached
from genai_nb.values.inspection import is_number

_TABLE_IDS = {"bedrock": "aws", "gemini": "google", "vertex_ai": "google", "togetherai": "together", "xai": "x-ai"}
"""The table's id for each prefix that it spells differently."""
_own_prices: dict[str, tuple[float, float]] = {}
"""The input and output prices from `set_price`, by URI or bare name."""
_loading = threading.Lock()
_HEAD_START_SECONDS = 0.05
"""The first calls get this long to go out, since loading the table would take the GIL from them."""


def set_price(model: str, *, input: float, output: float) -> None:
    """Set what a model costs, in US dollars per million input and output tokens. Use 0 for a local model.

    `model` is a URI such as `"ollama:/qwen3"`, or a bare name for that model at every provider. The price outranks
    the bundled table, and holds for judges and traced calls from now on in this process.
    """
    endpoints.split(model, bare_allowed=True)
    for price in (input, output):
        if not is_amount(price):
            raise InvalidInput(f"A price is US dollars per million tokens, such as 0.4, not {price!r}.")
    _own_prices[model.strip()] = (float(input), float(output))


def own_prices() -> dict[str, tuple[float, float]]:
    """What `set_price` has set, for `restore`."""
    return dict(_own_prices)


def restore(saved: Mapping[str, tuple[float, float]]) -> None:
    """Put back what `own_prices` returned, in this process or another."""
    global _own_prices
    _own_prices = dict(saved)


def require_price(model_uri: str, url: str | None = None) -> None:
    """Raise `InvalidInput` unless calls to the model can be priced, as `max_cost` needs."""
    if cost_of({"input_tokens": 1, "output_tokens": 1}, model_uri, url) is None:
        problem = f"max_cost cannot be kept, because the price of {model_uri!r} is unknown."
        raise InvalidInput(f"{problem} {how_to_set(model_uri)}")


def how_to_set(model_uri: str) -> str:
    return f"Give it in US dollars per million tokens: genai_nb.set_price({model_uri!r}, input=..., output=...)."


def estimate(input_tokens: int, output_tokens: int, model_uri: str, url: str) -> float:
    """The dollars that a call should cost, or 0 if only the reply will tell which model reads it."""
    prefix, _, name = model_uri.partition(":/")
    if _is_deployment(prefix, url) and not _own_price(prefix, name, url):
        return 0.0
    cost = cost_of({"input_tokens": input_tokens, "output_tokens": output_tokens}, model_uri, url)
    return cost["total_cost"] if cost else 0.0


def is_amount(value: object) -> bool:
    """Whether `value` is a finite number that is not negative."""
    return is_number(value) and 0 <= float(value) < math.inf


def cost_of(tokens: Mapping[str, int] | None, model_uri: str, url: str | None = None) -> dict[str, float] | None:
    """`input_cost`, `output_cost` and `total_cost` in US dollars, or None if the tokens or the price are unknown."""
    return _cost(usage.token_units(tokens) if tokens else None, {}, model_uri, url)


def cost_of_reply(reply: Mapping[str, Any], model_uri: str, url: str | None) -> dict[str, float] | None:
    """The cost of a reply, by the model that wrote it. `model_uri` may be only a deployment's name, or an alias."""
    units = usage.units_of(reply)
    conditions = usage.conditions_of(reply)
    prefix, _, asked = model_uri.partition(":/")
    served = reply.get("model")
    if served and isinstance(served, str) and not _own_price(prefix, asked, url):
        cost = _cost(units, conditions, f"{prefix}:/{served}", url)
        if cost or _is_deployment(prefix, url):
            return cost
    return _cost(units, conditions, model_uri, url)


def _cost(
    units: Mapping[str, float] | None, conditions: Mapping[str, str], model_uri: str, url: str | None
) -> dict[str, float] | None:
    prefix, _, name = model_uri.partition(":/")
    own = _own_price(prefix, name, url)
    if own == (0, 0):
        input_cost = output_cost = 0.0
    elif units is None:
        return None
    elif own and "input_tokens" in units:
        input_price, output_price = own
        input_cost = units["input_tokens"] * input_price / 1e6
        output_cost = units["output_tokens"] * output_price / 1e6
    elif provider_id := _listed_under(prefix, name, url):
        import genai_prices

        try:
            counts = genai_prices.Usage(**units)
            price = genai_prices.calc_price(counts, name, provider_id=provider_id, price_context=dict(conditions))
        except ValueError:  # The counts contradict each other, or leave open which of two rates applies.
            return None
        if "input_tokens" not in units and not price.total_price:
            return None  # The model is billed by tokens, and the reply has none.
        input_cost = float(price.input_price)
        output_cost = float(price.total_price - price.input_price)
    else:
        return None
    return {"input_cost": input_cost, "output_cost": output_cost, "total_cost": input_cost + output_cost}


@functools.cache
def load_table_soon() -> None:
    """Load the table, which takes a quarter of a second, while the first call waits for its reply."""
    loader = threading.Timer(_HEAD_START_SECONDS, _listed_under, ("openai", "", None))
    loader.name = "genai_nb-prices"
    start_detached(loader)


def _own_price(prefix: str, name: str, url: str | None) -> tuple[float, float] | None:
    if price := _own_prices.get(f"{prefix}:/{name}") or _own_prices.get(name):
        return price
    if prefix != "openai" or not url:
        return None
    # A traced client has an address but no prefix, and counts as `openai`. It may be at another prefix's server.
    for uri, price in reversed(list(_own_prices.items())):
        other_prefix, _, model = uri.partition(":/")
        if model == name and _provider_at(url) in (None, *_table_ids(other_prefix)):
            return price
    return None


def _is_deployment(prefix: str, url: str | None) -> bool:
    """At Azure a request names a deployment, which the user may have named after any model."""
    return prefix == "azure" or _provider_at(url) == "azure"


def _table_ids(prefix: str) -> list[str]:
    return ["databricks", "openai"] if prefix == "endpoints" else [_TABLE_IDS.get(prefix, prefix)]


def _table() -> Any:
    with _loading:
        from genai_prices.data_snapshot import get_snapshot

        return get_snapshot()


@functools.lru_cache(maxsize=256)
def _provider_at(url: str | None) -> str | None:
    """The table's id of the provider that serves `url`, or None for an address that it does not know."""
    try:
        return _table().find_provider(None, None, url).id
    except LookupError:
        return None


@functools.lru_cache(maxsize=256)
def _listed_under(prefix: str, name: str, url: str | None) -> str | None:
    """The provider whose price applies: the one at `url`, else the prefix's, as an unknown host is often a proxy."""
    provider_at_url = _provider_at(url)
    candidates = [provider_at_url] if provider_at_url else _table_ids(prefix)
    for provider_id in candidates:
        try:
            _table().find_provider_model(name, None, provider_id, None)
        except LookupError:
            continue
        return provider_id
    return None
