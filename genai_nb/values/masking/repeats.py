"""Spares the prefilter the messages that it has already passed, which an agent sends again at every step.

Only the text of a message is remembered, never the object, so one that was changed in place is simply a new text. What
the prefilter says of a text depends on no setting, but it does depend on the known credentials. When they change,
everything is forgotten.
"""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from itertools import filterfalse
from typing import Any

import orjson

from genai_nb.values import json_parts
from genai_nb.values.json_parts import LARGE, MAX_CHARACTERS, OVERHEAD
from genai_nb.values.masking import known, prefilter

MIN_ITEMS = 4


class _Memory:
    """What the prefilter has said of parts of JSON texts, while these credentials were known."""

    def __init__(self, secrets: tuple[str, ...]) -> None:
        self.secrets = secrets
        self.characters = 0
        self.passed: set[str] = set()
        self.suspect: set[str] = set()

    def suspects_among(self, parts: Sequence[str]) -> set[str]:
        """The parts that may hold a credential. Each must be whole strings, with whatever stands between them."""
        new = set(filterfalse(self.passed.__contains__, parts))
        suspects = new & self.suspect
        new -= suspects
        if new:
            joined = ",".join(new)
            self.characters += len(joined) + OVERHEAD * len(new)
            # One look at them all is quicker, and usually finds nothing.
            if prefilter.may_hold_credential(joined, self.secrets):
                suspects |= {part for part in new if len(new) == 1 or prefilter.may_hold_credential(part, self.secrets)}
                self.suspect |= suspects
            self.passed |= new - suspects
        return suspects


_memory = _Memory(())


def may_hold_credential(json_text: str) -> bool:
    """Whether masking may change the value that this is the JSON of. A False is never wrong."""
    if LARGE <= len(json_text) <= MAX_CHARACTERS:
        return bool(_current_memory().suspects_among(json_parts.split(json_text).parts))
    return prefilter.may_hold_credential(json_text)


def suspects(items: list[Any]) -> list[bool]:
    """For each item of a decoded list, whether masking may change it when the list's own name gives nothing away."""
    if len(items) >= MIN_ITEMS and type(items[0]) is dict:
        with contextlib.suppress(TypeError):  # orjson refuses a few values, such as an integer past 64 bits.
            texts = [orjson.dumps(item).decode() for item in items]
            if sum(map(len, texts)) <= MAX_CHARACTERS:
                found = _current_memory().suspects_among(texts)
                return [text in found for text in texts]
    return [True] * len(items)


def _current_memory() -> _Memory:
    global _memory
    secrets = known.known_secrets()
    memory = _memory
    if memory.secrets != secrets or memory.characters > MAX_CHARACTERS:
        memory = _memory = _Memory(secrets)
    return memory
