"""Checks text or JSON quickly for anything that might be a credential, so that most values are never decoded.

One pattern holds every sign of a credential. `re` would try each of its two hundred choices at every character, so the
pattern is given to pydantic-core, whose engine is Rust's `regex` and reads the text once. That engine has no lookahead
or lookbehind.

The names and prefixes come from `names` and `formats`. A new form of assignment needs a sign of its own here.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable

from pydantic_core import SchemaValidator, core_schema

from genai_nb.values.lazy_pattern import compile_later
from genai_nb.values.masking import formats, known, names


def _either(*patterns: str) -> str:
    return f"(?:{'|'.join(patterns)})"


_ENDINGS = [ending for endings in names.ENDINGS.values() for ending in endings]
# `tokens` counts only after a word such as `access`, as it ends the names of token counts.
_NAME = _either(*(names.spelt_any_way(ending) + ("" if ending == "token" else "s?") for ending in _ENDINGS))
# White space, a backslash, a comma or Markdown's stars may follow a name, also as JSON's escapes.
_GAP = r"(?:\\[nrtf]|\\u00..|[[:space:]\\*,])+"
# What may follow a quote: anything but a word, as in "the token's length", unless that word is "value" or "is".
_AFTER_QUOTE = "(?:[^a-z ]| [^a-z]| ?(?:value|is|$))"
# What may follow a colon: anything but a space and an ordinary word, as in "one secret: start early".
_AFTER_COLON = _either(
    "[^ ]|$",  # password:x
    " [a-z]{0,15}(?:[^a-z ,]|,[^ ]|,?$)",  # password: hunter2
    "  | ,",  # No word follows the space.
    " [a-z]{16}",  # It is too long for an ordinary word.
    f" (?:{names.SCHEMES}) ",  # authorization: basic abc
    r" [[:word:].\[\]| ]{1,31}=",  # api_key: str | None = "abc"
)
_ASSIGNED = rf"""(?:{_GAP}(?:value[ \\]*)?)?(?:[=>`]|["']{_AFTER_QUOTE}|:{_AFTER_COLON})"""
_SAID = f" is.*[[:word:].~+/=-]{{{formats.MIN_KEY_LENGTH}}}"
_SIGN = _either(
    _NAME + _either(_ASSIGNED, _SAID),
    rf"""--[[:word:]-]*{_NAME}[\\"'`*]* """,  # --api-key abc
    "password is.*[0-9]",
    "cookies? is.*=",
    "bearer [[:word:].~+/=-]*[0-9]",
    "://[^ /:@]*:[^ /]*@",  # postgres://app:abc@db
    "-----BEGIN [A-Z ]*PRIVATE KEY",
)
_ANY_SIGN = f"(?is:{_SIGN})"
_KEY_START = _either(*map(re.escape, formats.PREFIXES)) + f"[[:word:].+/-]{{{formats.MIN_AFTER_PREFIX}}}"
_ANY_SIGN_OR_KEY_START = _either(_ANY_SIGN, _KEY_START)
_CHINESE_NAME = compile_later(rf"""(?:{"|".join(names.CHINESE_ENDINGS)})[sS]?[\s"'`:=>：是为\\*,]""")


def may_hold_credential(text: str, secrets: tuple[str, ...] | None = None) -> bool:
    """Whether masking may change this text, or the value that it is the JSON of. A False is never wrong.

    `secrets` are the credentials known by their value, for a caller that has asked for them already.
    """
    if text.isascii():
        letters = text
    elif "密" in text and _CHINESE_NAME.search(text):
        return True
    else:  # All else that is searched for is ASCII, apart from the signs that may follow a name.
        letters = text.replace("：", "=").replace("是", "=").replace("为", "=").encode("ascii", "replace").decode()
    # A key's start is not enough, since it also turns up in "task-specific-things" and deep in an image.
    if _search_for(_ANY_SIGN_OR_KEY_START)(letters) and (
        _search_for(_ANY_SIGN)(letters) or any(formats.issued_keys(text))
    ):
        return True
    if len(letters) < known.MIN_LENGTH:
        return False
    for secret in known.known_secrets() if secrets is None else secrets:  # noqa: SIM110
        if secret in letters:
            return True
    return False


@functools.cache
def _search_for(pattern: str) -> Callable[[str], bool]:
    """A test of whether the pattern occurs in a text. The text must be ASCII: a lone surrogate would give False."""
    return SchemaValidator(core_schema.str_schema(pattern=pattern, regex_engine="rust-regex")).isinstance_python
