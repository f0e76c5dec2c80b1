"""Encodes users' values as JSON. The encoder accepts any object and never raises.

`dumps`, `encode` and `capture` give the value as it is. What is stored goes through `masked`, usually by way of
`snapshot`, or through one of the `clean_` functions.
"""

from __future__ import annotations

import base64
import contextlib
import dataclasses
import decimal
import hashlib
import json
import os
import re
import sys
from collections import deque
from collections.abc import Callable, Mapping, Set, ValuesView
from typing import Any, TypeVar

import jiter
import orjson

from genai_nb.exceptions import InvalidInput
from genai_nb.values import keys, masking
from genai_nb.values.json_size import SizeEstimator, TooLarge, is_small_and_plain
from genai_nb.values.masking.repeats import may_hold_credential
from genai_nb.values.objects import converter_of

T = TypeVar("T")

MAX_DEPTH = 100
MAX_VALUE_BYTES = 200_000_000
CIRCULAR = "<circular reference>"
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
OVER_THE_LIMIT = f"<over the limit of {MAX_VALUE_BYTES:,} bytes for one value>"
# Dataclasses go through `_simplify`, which leaves out the fields that their author hid.
_OPTIONS = orjson.OPT_PASSTHROUGH_DATACLASS
_SESSION_FIELDS = (keys.SESSION, "session_id")
_LONGEST_ESCAPED = 500  # SQLite limits the length of a pattern, which escapes multiply.
_decoder = json.JSONDecoder()


def loads(text: str) -> Any:
    """Parse a JSON text. orjson is not used here, because it would read an integer past 64 bits as a float."""
    try:
        if text.isascii():
            return jiter.from_json(text.encode(), cache_mode="keys")
        value, end = _decoder.raw_decode(text)  # This is quicker than turning the text into UTF-8 and back.
        if end == len(text):
            return value
    except ValueError:
        pass
    # The standard parser also reads deep nesting and lone surrogates, and raises JSONDecodeError for bad text.
    return _decoder.decode(text)


def encode(value: object) -> bytes:
    """`value` as UTF-8 JSON, unmasked and of any size. Whatever gets stored goes through `snapshot` instead."""
    return _encode(value, _simplify)


def dumps(value: object) -> str:
    return encode(value).decode()


def text_or_json(value: object) -> str:
    return value if isinstance(value, str) else dumps(value)


def spellings(text: str) -> list[str]:
    """What a search looks for: the text and, in JSON that a string holds, its form with escapes such as \\u597d."""
    if text.isascii() or len(text) > _LONGEST_ESCAPED:
        return [text]
    return [text, json.dumps(text)[1:-1]]


def capture(value: object) -> str:
    """`value` as it is now, as JSON text that is not masked yet. A value over the limit becomes a note."""
    if value is None or type(value) is bool or type(value) is float:
        return orjson.dumps(value).decode()
    is_small = len(value) < MAX_VALUE_BYTES if type(value) is str else is_small_and_plain(value)
    data = _encode(value, _simplify) if is_small else _encode_within_limit(value)
    if data is None or len(data) > MAX_VALUE_BYTES:
        return dumps(OVER_THE_LIMIT)
    return data.decode()


def masked(text: str, name: str = "", masker: masking.Masker | None = None, found: dict[str, str] | None = None) -> str:
    """The JSON text of a field called `name`, masked. If masking changes nothing, the result is `text` itself.

    If `found` is given, each credential that is masked is added to it, with its marker.
    """
    masker = masker or masking.current
    if not (may_hold_credential(text) or masker.hook or (name and masking.names.kind_of(name))):
        return text
    if found is not None:
        masker = dataclasses.replace(masker, found=found)
    value = loads(text)
    changed = masker.value(value, name)
    return text if changed == value else dumps(changed)


def snapshot(value: object, name: str = "") -> str:
    """`value` as it is now, as masked JSON text."""
    return masked(capture(value), name)


def fits(value: object) -> bool:
    """Whether `value` is within the limit. Check this before encoding, printing or walking a user's value."""
    if is_small_and_plain(value):
        return True
    try:
        SizeEstimator(MAX_VALUE_BYTES, _simplify).estimate(value)
    except TooLarge:
        return False
    return True


def within_limit(value: T, what: str) -> T:
    """Return `value`, or raise `InvalidInput` if it is over the limit. `what` names it in the error."""
    if not fits(value):
        raise InvalidInput(
            f"{what} is over the limit of {MAX_VALUE_BYTES:,} bytes as JSON. Pass a path or an id instead."
        )
    return value


def _encode(value: object, simplify: Callable[[Any], object]) -> bytes:
    try:
        return orjson.dumps(value, simplify, _OPTIONS)
    except TypeError:
        return orjson.dumps(_repair(value, set()))


def _encode_within_limit(value: object) -> bytes | None:
    """`value` as JSON, or None if it would be over the limit."""
    estimator = SizeEstimator(MAX_VALUE_BYTES, _simplify)
    try:
        estimator.estimate(value)
    except TooLarge:
        return None
    if estimator.truncations:  # orjson would follow a circular reference 255 times before it gave up.
        return orjson.dumps(_repair(value, set()))
    return _encode(value, estimator.simplify)


def plain(value: object, name: str = "") -> Any:
    """A masked copy of `value` made of JSON's own types."""
    return loads(snapshot(value, name))


def text_of(value: object) -> str:
    """`value` as a string that is free of lone surrogates, and not masked yet."""
    if type(value) is str and value.isascii():
        return value
    return valid_unicode(value if isinstance(value, str) else _describe(value, str))


def clean_text(value: object) -> str:
    """`value` as a string that is safe to store: masked, and free of lone surrogates."""
    return masking.current.text(text_of(value))


def clean_name(name: object) -> str:
    """Like `clean_text`, but without the user's own mask, since things are looked up by their names."""
    return masking.current.credentials(valid_unicode(str(name)))


def clean_strings(pairs: Mapping[Any, Any]) -> dict[str, str]:
    """Tags, metadata or parameters as masked strings. A container becomes JSON, anything else its `str`."""
    return {clean_name(key): _clean_field(key, value) for key, value in _with_text_keys(pairs, str).items()}


def _clean_field(key: str, value: object) -> str:
    if key in keys.NEVER_MASKED:
        return valid_unicode(str(value))
    if isinstance(value, dict | list):
        return snapshot(value, key)
    text = text_of(value)
    stored: str = masking.current.value(text, key)
    if key in _SESSION_FIELDS and masking.current.hook and stored != masking.current.credentials(text):
        # The user's own mask may give many ids one text, which would join their conversations.
        return f"{stored} {masking.marker(text, masking.current.key)}"
    return stored


def fingerprint(json_text: str) -> int:
    """A signed 64-bit hash of a JSON value that ignores the order of keys."""
    return fingerprint_of(loads(json_text))


def fingerprint_of(value: Any) -> int:
    """`fingerprint`, for a value that is decoded already."""
    try:
        canonical = orjson.dumps(value, option=orjson.OPT_SORT_KEYS)
    except TypeError:  # orjson refuses an integer past 64 bits.
        canonical = json.dumps(value, sort_keys=True).encode()
    return int.from_bytes(hashlib.blake2b(canonical, digest_size=8).digest(), signed=True)


def _simplify(value: Any) -> object:
    """Convert an object that JSON has no type for. Its parts are converted later, and iterators are never consumed."""
    if isinstance(value, type):
        return repr(value)
    if isinstance(value, bytes | bytearray | memoryview):
        return _bytes_as_text(bytes(value))
    if isinstance(value, float):
        return float(value)
    if convert := converter_of(type(value)):  # type: ignore[arg-type]
        with contextlib.suppress(Exception):  # Another version of the library may have other fields.
            return convert(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, tuple | deque | ValuesView):
        return list(value)
    if isinstance(value, Set):
        return sorted(value, key=encode)
    if isinstance(value, decimal.Decimal | os.PathLike):
        return str(value)
    if isinstance(value, BaseException):
        return f"{type(value).__name__}: {value}"
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.repr}
    if (pandas := sys.modules.get("pandas")) is not None:
        if value is pandas.NA or value is pandas.NaT:
            return None
        if isinstance(value, pandas.DataFrame):
            return value.to_dict("records")
    if type(value).__module__ == "numpy" and hasattr(value, "dtype") and value.dtype.kind == "M":
        return value.astype(str).tolist()  # `tolist` alone gives nanoseconds as an integer.
    for method in ("model_dump", "tolist", "isoformat"):
        # The method is looked up on the class, since a mock or a proxy claims to have every attribute.
        if hasattr(type(value), method):
            with contextlib.suppress(Exception):
                simpler = getattr(value, method)()
                if type(simpler) is not type(value):
                    return simpler
    return _ADDRESS.sub("", _describe(value, repr))


def _repair(value: Any, ancestors: set[int]) -> object:
    """The slow path: copy `value`, replacing only the parts that orjson refuses."""
    if isinstance(value, str):
        return valid_unicode(value)
    if isinstance(value, int) and value.bit_length() > 63:
        printable = value.bit_length() < 14_000  # Python refuses to print or read more than 4,300 digits.
        return orjson.Fragment(str(int(value))) if printable else f"<an integer of {value.bit_length():,} bits>"
    if not isinstance(value, dict | list | tuple):
        with contextlib.suppress(TypeError):
            return orjson.Fragment(orjson.dumps(value, option=_OPTIONS))
    if id(value) in ancestors:
        return CIRCULAR
    if len(ancestors) >= MAX_DEPTH:
        return f"<nested deeper than {MAX_DEPTH} levels>"
    ancestors.add(id(value))
    try:
        if isinstance(value, dict):
            return {key: _repair(item, ancestors) for key, item in _with_text_keys(value, _key).items()}
        if isinstance(value, list):
            return [_repair(item, ancestors) for item in value]
        return _repair(_simplify(value), ancestors)
    except Exception:
        return f"<unreadable {type(value).__name__}>"
    finally:
        ancestors.discard(id(value))


def _with_text_keys(pairs: Mapping[Any, T], to_text: Callable[[Any], str]) -> dict[str, T]:
    """The pairs under strings. A key whose text is taken, as 1 is beside "1", gets its type's name added."""
    converted: dict[str, T] = {}
    for key, item in list(pairs.items()):
        text = to_text(key)
        while text in converted or (not isinstance(key, str) and text in pairs):
            text += f" ({type(key).__name__})"
        converted[text] = item
    return converted


def _key(key: object) -> str:
    """A dict's key as a string, which is the only kind of key that JSON has."""
    text = dumps(key)
    return loads(text) if text.startswith('"') else text


def _bytes_as_text(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return "data:application/octet-stream;base64," + base64.b64encode(data).decode()


def valid_unicode(text: str) -> str:
    """`text` with each lone surrogate, which UTF-8 cannot hold, written as a backslash escape."""
    return str.encode(text, "utf-8", "backslashreplace").decode()


def _describe(value: object, to_text: Callable[[object], str]) -> str:
    """Apply `str` or `repr`. A value that is too large, or whose method raises, gives a note instead."""
    if isinstance(value, dict | list | tuple) and not fits(value):
        return OVER_THE_LIMIT
    try:
        return to_text(value)
    except Exception:
        return f"<unreadable {type(value).__name__}>"
