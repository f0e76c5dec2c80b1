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

# `tokens` counts only after a word such as `access`, as it ends the names of token counts.
_NAME = "(?:{})".format(
    "|".join(
        names.spelt_any_way(ending) + ("" if ending == "token" else "s?")
        for endings in names.ENDINGS.values()
        for ending in endings
    )
)
# White space, a backslash or Markdown's stars may stand between a name and its separator, also as JSON's escapes.
_GAP = r"(?:\\[nrtf]|\\u00..|[[:space:]\\*,])+"
# These two leave out the ordinary words that follow in "the token's length" and in "one secret: start early".
_AFTER_QUOTE = "(?:[^a-z ]| [^a-z]| ?(?:value|is|$))"
_AFTER_COLON = (
    r"(?:[^ ]|$| (?:[^a-z]|[a-z]{16}|[a-z]{0,15}(?:[^a-z ,]|$)"
    rf"|(?:{names.SCHEMES}) |[[:word:].\[\]| ]{{1,31}}=))"
)
_ASSIGNED = rf"""(?:{_GAP}(?:value)?)?(?:[=>`]|["']{_AFTER_QUOTE}|:{_AFTER_COLON})"""
_SAID = f" is.*[[:word:].~+/=-]{{{formats.MIN_KEY_LENGTH}}}"
_SIGNS = (
    f"{_NAME}(?:{_ASSIGNED}|{_SAID})",
    rf"""--[[:word:]-]*{_NAME}[\\"'`*]* """,
    "password is.*[0-9]",
    "bearer [[:word:].~+/=-]*[0-9]",
    "://[^ /:@]*:[^ /]*@",
    "-----BEGIN [A-Z ]*PRIVATE KEY",
)
_ANY_SIGN = f"(?is:{'|'.join(_SIGNS)})"
_KEY_START = f"(?:{'|'.join(map(re.escape, formats.PREFIXES))})[[:word:].+/-]{{{formats.MIN_AFTER_PREFIX}}}"
_ANY_SIGN_OR_KEY_START = f"{_ANY_SIGN}|{_KEY_START}"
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
        letters = text.replace("：", "=").replace("是", "=").replace("为", "=").encode("ascii", "ignore").decode()
    # A key's start is not enough, since it also turns up in "task-specific-things" and deep in an image.
    if _search_for(_ANY_SIGN_OR_KEY_START)(letters) and (
        _search_for(_ANY_SIGN)(letters) or any(formats.issued_keys(text))
    ):
        return True
    for secret in known.known_secrets() if secrets is None else secrets:  # noqa: SIM110
        if secret in letters:
            return True
    return False


@functools.cache
def _search_for(pattern: str) -> Callable[[str], bool]:
    """A test of whether the pattern occurs in a text. The text must be ASCII: a lone surrogate would give False."""
    return SchemaValidator(core_schema.str_schema(pattern=pattern, regex_engine="rust-regex")).isinstance_python
