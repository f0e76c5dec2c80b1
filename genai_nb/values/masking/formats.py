"""Finds the credentials that their own form gives away: issuers' keys, private keys and passwords in URLs."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from genai_nb.values.lazy_pattern import compile_later
from genai_nb.values.masking.looks import is_placeholder

Extent = tuple[int, int]
"""Where a credential starts and ends in a text."""

# Each entry has some prefixes, and the pattern for the rest of such a key. The digit or capital that most of them ask
# for tells a key from a name such as sk-learn-for-short.
_FORMATS = {
    "sk- csk- pplx- nvapi- tvly- GOCSPX-": r"(?=[a-z-]{0,40}[A-Z\d_])[\w-]{16,}",
    "glpat- gloas- gldt- glrt- glcbt- glptt-": r"[\w-]{20,}(?:\.\w\w\.\w{9})?",
    "ghp_ gho_ ghu_ ghs_ ghr_ github_pat_": r"\w{20,}",
    "gsk_ hf_ r8_ npm_ xai- sk_live_ sk_test_ rk_live_ rk_test_": r"[A-Za-z\d]{20,}",
    "shpat_ shpss_ shpca_ shppa_ dop_v1_ doo_v1_ dor_v1_ lin_api_ ntn_ sbp_ cfk_ cfut_ cfat_": r"[A-Za-z\d]{30,}",
    "lsv2_ pcsk_ glsa_ dckr_pat_ sb_secret_": r"(?=[a-z_]{0,40}[A-Z\d])[\w-]{20,}",
    "xoxa- xoxb- xoxe- xoxo- xoxp- xoxr- xoxs- xapp-": r"(?=[a-z-]{0,40}[A-Z\d])[\w-]{13,}",
    "whsec_ ABSK bedrock-api-key-": r"[A-Za-z\d+/]{30,}=*",
    "pypi-AgE ya29. hvs. ATATT3": r"[\w-]{24,}(?:[.=][\w-]{8,})*",
    "SG.": r"[\w-]{22}\.[\w-]{43}",
    "dapi": r"[0-9a-f]{32}(?:-\d)?",
    "AKIA ASIA ABIA ACCA": r"[A-Z\d]{16}(?![\w+/])",
    "LTAI": r"[A-Za-z\d]{20}(?![\w+/])",
    "AIza": r"[\w-]{35}(?![\w+/])",
    "AGE-SECRET-KEY-1": r"[A-Z\d]{58}",
    "eyJ": r"[\w-]{8,2000}+\.eyJ[\w-]{8,}+\.[\w-]+",
    "hooks.slack.com/services/": r"T\w+/B\w+/\w{20,}",
}
MIN_KEY_LENGTH = 18
MIN_AFTER_PREFIX = 13
PREFIXES = {prefix: rest for prefixes, rest in _FORMATS.items() for prefix in prefixes.split()}

# A key may follow a letter that belongs to an escape, such as \n, %20 or a terminal's colour.
_ESCAPE = compile_later(r"(?:\\[bfnrt]|\\u[0-9a-fA-F]{4}|\\x[0-9a-fA-F]{2}|%[0-9a-fA-F]{2}|\[[\d;]{0,9}m)\Z")
# A prefix also turns up by chance, at the end of a word or deep in base64.
_INSIDE_A_WORD = compile_later(r"[A-Za-z\d]\Z|\A(?=.*[a-z])(?=.*[A-Z])[\w-]{40}\Z", re.A)
_LINE_BREAK = r"""(?:\\+[nr"]|[\s"',#>]|-(?!----[A-Z])|\+(?=\s)){0,80}+"""
_PRIVATE_KEY = compile_later(
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
    rf"(?:{_LINE_BREAK}\+?(?:Proc-Type|DEK-Info|Version|Comment): [^\n\\]{{0,200}}+){{0,3}}{_LINE_BREAK}"
    # Without its footer only the long lines count, so that the prose after a key that was cut off is kept.
    rf"([\w+/=]{{8,}}+(?:{_LINE_BREAK}[\w+/=]++){{0,200}}?(?={_LINE_BREAK}-----END)"
    rf"|[\w+/=]{{16,}}+(?:{_LINE_BREAK}[\w+/=]{{16,}}+)*+)",
    re.A,
)
_URL_PASSWORD = compile_later(r"://[^\s/:@\"]{0,200}+:(?!\d+[?#])([^\s/\"]{1,200})@")


class _Finder(NamedTuple):
    """Finds the keys whose prefixes have a text in common. `re` skips to one literal far quicker than to a choice."""

    anchor: str
    """That text: a character that is rare in prose, or else one whole prefix."""
    pattern: re.Pattern[str]
    """It starts at the anchor, and looks behind it for the start of a prefix."""
    heads: list[int]
    """For each group of the pattern, the length of that start."""


def _finders() -> list[_Finder]:
    by_anchor: dict[str, list[str]] = {}
    for prefix in PREFIXES:
        by_anchor.setdefault(next((rare for rare in "_-AJG" if rare in prefix), prefix), []).append(prefix)
    finders = []
    for anchor, prefixes in by_anchor.items():
        choices, heads = [], [0]
        for prefix in prefixes:
            head, _, tail = prefix.partition(anchor)
            choices.append(f"(?<={re.escape(head + anchor)}){re.escape(tail)}({PREFIXES[prefix]})")
            heads.append(len(head))
        is_long = rf"(?=[\w.+/-]{{{MIN_AFTER_PREFIX}}})"
        pattern = compile_later(f"{re.escape(anchor)}{is_long}(?:{'|'.join(choices)})", re.A)
        finders.append(_Finder(anchor, pattern, heads))
    return finders


_FINDERS = _finders()


def issued_keys(text: str) -> Iterator[Extent]:
    """The keys that have an issuer's prefix. JSON escapes none of their characters, so `text` may be JSON."""
    for anchor, pattern, heads in _FINDERS:
        if anchor[0] in text and anchor in text:
            for match in pattern.finditer(text):
                start = match.start() - heads[match.lastindex or 0]
                if _starts_a_word(text, start) and not is_placeholder(text[start : match.end()]):
                    yield start, match.end()


def private_keys(text: str) -> Iterator[Extent]:
    """The bodies of PEM and PGP private keys, also of one that is cut off, quoted line by line, or in a diff."""
    for match in _PRIVATE_KEY.finditer(text):
        if not is_placeholder(match[1]):
            yield match.span(1)


def url_passwords(text: str) -> Iterator[Extent]:
    for match in _URL_PASSWORD.finditer(text):
        if not is_placeholder(match[1]):
            yield match.span(1)


def _starts_a_word(text: str, start: int) -> bool:
    before = text[max(start - 40, 0) : start]
    return not _INSIDE_A_WORD.search(before) or _ESCAPE.search(before) is not None
