"""Finds the credentials that a name gives away: that of a field, or one in text such as `api_key = "..."`."""

from __future__ import annotations

import enum
import functools
import re
from collections.abc import Iterator

from genai_nb.values.lazy_pattern import compile_later
from genai_nb.values.masking.formats import MIN_KEY_LENGTH, Extent
from genai_nb.values.masking.looks import is_address, is_opaque, is_placeholder, is_random


class Kind(enum.IntEnum):
    """What a name says of its value. The more it says, the less the value has to look like a credential."""

    TOKEN = 1
    """It often holds ordinary data, so the value must look random."""
    SECRET = 2
    """It may hold a word or an id, as `credentials` and `authorization` do."""
    COOKIE = 3
    KEY = 4
    """Any value without spaces is a credential."""
    PASSWORD = 5
    """Any value but a sentence is a credential."""


def _compounds(starts: str, end: str) -> list[str]:
    return [f"{start} {end}" for start in starts.split()]


# A name has the kind of its ending. A space stands for a space, a dash, an underscore or nothing.
ENDINGS = {
    Kind.PASSWORD: ["password", "passwd", "passphrase", "pwd", *_compounds("db smtp mail redis mysql admin", "pass")],
    Kind.KEY: [
        *_compounds("api secret access private signing encryption", "key"),
        *_compounds("access refresh auth api session bearer security hf github bot", "token"),
        *_compounds("client app api jwt webhook signing consumer", "secret"),
    ],
    Kind.COOKIE: ["cookie"],
    Kind.SECRET: [
        *("secret", "credential", "authorization"),
        *_compounds("account subscription master app license openai anthropic azure gemini", "key"),
    ],
    Kind.TOKEN: ["token", "auth", "?key", "&key", "?sig", "&sig", "?signature", "&signature", "amz signature"],
}
CHINESE_ENDINGS = ("密码", "密钥", "密碼", "密鑰")


def spelt_any_way(ending: str) -> str:
    """The pattern for one of `ENDINGS`."""
    return re.escape(ending).replace(r"\ ", "[ _-]?")


_NAMES = {kind: compile_later(f"(?:{'|'.join(map(spelt_any_way, endings))})(s?)$") for kind, endings in ENDINGS.items()}
_NO_CREDENTIAL = compile_later(
    r"(?:page|next|continuation|pagination|cursor|sync|resume|idempotency)[ _-]?token$|tokens$"
)
# A name such as `forgot_password` is more often an intent, a count or a flag than a password.
_ABOUT_A_CREDENTIAL = compile_later(r"(?<![a-z])(?:forgot(?:ten)?|lost|reset|change|has|is|needs|requires|show)[_-]?$")
_LAST_WORDS = {re.findall("[a-z]+", ending)[-1] for endings in ENDINGS.values() for ending in endings}
SCHEMES = "bearer|basic|token|apikey|bot"
_WITH_SCHEME = compile_later(rf"({SCHEMES}) (\S+)", re.I)
_SENTENCE = compile_later(r"\S+ .* \S+[.?!:]|.*\bpassword\b.*", re.I | re.S)
_WORD = compile_later(r"[!-~]+")
_CODE = compile_later(r"[A-Za-z_$][\w$]*(?:\.[A-Za-z_]|[(\[])")

_LONG_VALUE = 200

_QUOTE = r"""\\{0,3}["'`]"""
# This follows a name. The groups `listed` and `said` are forms in which the next word is often no value of that name.
_ASSIGNMENT = compile_later(
    rf"""s?(?:{_QUOTE}\]?|\*\*)?
    (?: ,?(?:\s|\\n){{1,40}}+(?:{_QUOTE})?value(?:{_QUOTE})?[ ]?[:=]  # name: DB_PASSWORD, value:
      | (?<=["']),{_QUOTE}value{_QUOTE}:
      | :[ ]?[A-Za-z][\w.\[\]| ]{{0,30}}=(?=[ ]?{_QUOTE})            # api_key: str =
      | [ \t]{{0,40}}+(?::=|=>|[:=：](?![:=]))(?:\*\*)?
      | >(?=[^<>\s]{{1,4000}}+</)
      | (?P<listed>(?<=["']),(?=[ ]?{_QUOTE}))                       # ("X-Api-Key", "...")
      | (?P<said>(?<!\*)[ ]is:?[ ]|是|为)
      | (?P<flag>[ ])                                                # --api-key ...
    )[ \t]{{0,40}}+
    (?: (?:b|SecretStr\()?\\{{0,3}}(?P<quote>["'`])(?![\s,)]|\+[ ]|\+[\w.]{{1,30}}\+[\\"'])  # not code after a prompt
        (?P<quoted>(?:(?!\\{{0,3}}(?P=quote)).){{1,4000}}+)
        (?=\\{{0,3}}(?P=quote))
      | (?P<bare>(?:(?:{SCHEMES})[ ])?(?:(?![&;,](?:[\w ]{{1,30}}=|\s|$))[!#-&(-;=?-\[\]-_a-~]){{1,4000}}+)
    )""",
    re.I | re.X | re.A,
)
_NAME_BEFORE = compile_later(r"[?&;]?(?:[A-Za-z]+ )?[\w-]*\Z", re.A)
_COOKIES = compile_later(r"""[\w.-]+=[^\s;"'\\]*(?:; ?[\w.-]+=[^\s;"'\\]*)*""", re.A)
_LONG_RUN = compile_later(rf"[\w.~+/=-]{{{MIN_KEY_LENGTH}}}", re.A)
_BEARER = compile_later(r"bearer ([\w.~+/=-]{8,})", re.A)


@functools.lru_cache(maxsize=4096)  # The same few names recur in every row.
def kind_of(name: str) -> Kind | None:
    """What a field of this name may hold, or None if the name says nothing."""
    if name.endswith(CHINESE_ENDINGS):
        return Kind.KEY
    name = name.encode("ascii", "replace").lower().decode()
    if not any(word in name for word in _LAST_WORDS):
        return None
    for kind, pattern in _NAMES.items():
        if match := pattern.search(name):
            if kind is Kind.TOKEN and _NO_CREDENTIAL.search(name):
                return None
            # Under a plural, such as `api_keys`, there may also be the names of their owners.
            is_doubtful = match[1] or _ABOUT_A_CREDENTIAL.search(name, 0, match.start())
            return Kind.SECRET if is_doubtful and kind >= Kind.KEY else kind
    return None


def in_value(kind: Kind, value: str) -> Iterator[Extent]:
    """The credentials in a value whose name is of this kind."""
    if kind is Kind.COOKIE:
        if _COOKIES.match(value) and "[REDACTED" not in value:
            yield 0, len(value)
    elif with_scheme := _WITH_SCHEME.fullmatch(value):
        is_phrase = with_scheme[2].isalpha() and with_scheme[2][1:].islower() and with_scheme[1].lower() != "bearer"
        if not is_phrase and not is_placeholder(with_scheme[2]):
            yield with_scheme.span(2)
    elif _is_credential(kind, value):
        yield 0, len(value)
    elif kind >= Kind.SECRET and not _WORD.fullmatch(value):
        for word in _WORD.finditer(value):
            if is_random(word[0]) and not is_placeholder(word[0]):
                yield word.span()


def in_text(text: str) -> Iterator[Extent]:
    """The credentials that are assigned to a name in code, JSON, a log or a sentence."""
    lowered = text.encode("ascii", "replace").lower().decode()  # `str.lower` could change the length.
    for haystack, words in ((lowered, _LAST_WORDS), (text, CHINESE_ENDINGS)):
        for word in words:
            end = 0
            while (start := haystack.find(word, end)) >= 0:
                end = start + len(word)
                if assignment := _ASSIGNMENT.match(text, end):
                    for extent in _assigned(text, start, assignment):
                        end = extent[1]
                        yield extent
                    if assignment.end() - end > _LONG_VALUE:  # Searching inside each could take quadratic time.
                        end = assignment.end()
    for match in _BEARER.finditer(lowered):
        token = text[match.start(1) : match.end(1)].rstrip(".")
        if re.search(r"\d", token) and is_opaque(token) and not is_placeholder(token):
            yield match.start(1), match.start(1) + len(token)


def _is_credential(kind: Kind, value: str) -> bool:
    if not value or is_placeholder(value):
        return False
    if kind is Kind.PASSWORD:
        return not is_address(value) and not (" " in value and _SENTENCE.fullmatch(value[:500]))
    if not _WORD.fullmatch(value):
        return False
    if kind is Kind.KEY:
        return not is_address(value)
    return is_opaque(value) if kind is Kind.SECRET else is_random(value)


def _assigned(text: str, word_start: int, assignment: re.Match[str]) -> Iterator[Extent]:
    """The credentials in the value of one assignment. The last word of its name starts at `word_start`."""
    if assignment["flag"] and text.rfind("--", max(word_start - 40, 0), word_start) < 0:
        return
    before = _NAME_BEFORE.search(text[max(word_start - 40, 0) : word_start])
    name_end = assignment.start() + text.startswith(("s", "S"), assignment.start())
    name = (before[0] if before else "") + text[word_start:name_end]
    kind = kind_of(name)
    if kind is None or (assignment["flag"] and not name.rpartition(" ")[2].startswith("--")):
        return
    start = assignment.start("quoted" if assignment["quoted"] else "bare")
    value = assignment["quoted"] or assignment["bare"].rstrip(".,:)]}")
    if kind is Kind.COOKIE:
        value = cookies[0] if (cookies := _COOKIES.match(text, start)) else ""
    elif assignment["said"]:
        # Words are common here, so only a password may be short.
        is_password = name.lower().endswith(("password", *CHINESE_ENDINGS))
        if not re.search(r"\d", value) or not (len(value) >= 6 if is_password else _LONG_RUN.match(value)):
            return
        if not value.isalnum():
            kind = min(kind, Kind.SECRET)
    elif assignment["listed"]:
        kind = min(kind, Kind.SECRET)
    elif not assignment["quoted"] and not _is_literal(name, value, assignment[0]):
        return
    for first, last in in_value(kind, value):
        yield start + first, start + last


def _is_literal(name: str, value: str, assignment: str) -> bool:
    """Whether a value without quotes is the credential itself, and not code such as `api_key=settings.key`."""
    if _WITH_SCHEME.fullmatch(value) or is_random(value):
        return True
    if len(value) < 6 or _CODE.match(value):
        return False
    is_setting = name.rpartition(" ")[2].isupper() or name.startswith((";", "?", "&", "--"))
    return bool(re.search(r"\d", value)) or (is_setting and assignment == f"={value}")
