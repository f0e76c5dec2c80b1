"""The credentials that this process knows by their value, which are masked wherever they turn up."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from genai_nb.values.masking import names
from genai_nb.values.masking.formats import Extent

PUNCTUATION = "_.~+/=:%!@#$^&*?-(){}[]<>|,;'`"
MIN_LENGTH = 12
MAX_REMEMBERED = 32

# Only a value of this form is searched for, since a word would be found in prose. JSON escapes none of its characters.
_DISTINCTIVE = re.compile(rf"(?=.*\d)(?=.*[A-Za-z])[A-Za-z\d{re.escape(PUNCTUATION)}]{{{MIN_LENGTH},}}", re.A)

_remembered: dict[str, None] = {}
_from_environment: tuple[str, ...] = ()
_environment_seen: object = None


def remember(secret: str) -> None:
    """Mask `secret` wherever it turns up later, such as in an error message. A word or a short value is ignored."""
    if secret not in _remembered and _DISTINCTIVE.fullmatch(secret):
        _remembered[secret] = None
        for oldest in list(_remembered)[:-MAX_REMEMBERED]:
            _remembered.pop(oldest, None)


def known_secrets() -> tuple[str, ...]:
    """The credentials in the environment, and those seen lately."""
    global _from_environment, _environment_seen
    # The public mapping is fifty times slower to compare. A test may have put a plain dict in its place.
    environment = getattr(os.environ, "_data", os.environ)
    if environment != _environment_seen:
        _environment_seen = environment.copy()
        _from_environment = tuple(
            value
            for name, value in os.environ.copy().items()
            if (kind := names.kind_of(name)) and _DISTINCTIVE.fullmatch(value) and any(names.in_value(kind, value))
        )
    return (*_from_environment, *_remembered)


def in_text(text: str) -> Iterator[Extent]:
    for secret in known_secrets():
        end = 0
        while (start := text.find(secret, end)) >= 0:
            end = start + len(secret)
            yield start, end
