"""Splits JSON text into parts, so that the texts of an agent's steps can share the history that they repeat.

A part is a long string with its quotes, or what lies between two of them. No string is ever parted, and the parts
always join to the very text that was split. Equal parts are one object, so they take memory once, and looking one up
does not read it again. Masking checks each part once, an open span holds its values as parts, and the store cuts each
part into pieces once.

Only text is remembered, never the user's objects, so a message that was changed in place is simply a new text.
"""

from __future__ import annotations

from genai_nb.values.lazy_pattern import compile_later

LONG_STRING = 100
"""A string of this many characters is a part of its own."""
LARGE = 1000
"""A shorter text is not worth splitting."""
MAX_CHARACTERS = 4_000_000
"""How much text is remembered, before all of it is forgotten."""
OVERHEAD = 100
"""Python needs about this many bytes to remember a string, beside its text."""
_START_LENGTH = 60  # Texts that share this many first characters are likely to share much more.
_MOST_RECENT = 16
_MOST_SHORT_STRINGS = 200  # The next one ends the part, or a history of short messages would be one growing part.

_SHORT_STRINGS = rf'(?:[^"]*+"[^"]{{0,{LONG_STRING - 1}}}+"){{0,{_MOST_SHORT_STRINGS}}}+[^"]*+'
_UP_TO_LONG_STRING = compile_later(rf'({_SHORT_STRINGS})("[^"]*+"?)?')


class SplitText:
    """A text that is held as its parts. `str` gives the text, and `len` its length."""

    __slots__ = ("_length", "parts")

    def __init__(self, parts: tuple[str, ...], length: int) -> None:
        self.parts = parts
        self._length = length

    def __len__(self) -> int:
        return self._length

    def __str__(self) -> str:
        return "".join(self.parts)


Held = str | SplitText | None
"""A value's JSON in either form, or None for no value."""


class _Earlier:
    """An earlier text without its last part, which has the closing brackets."""

    __slots__ = ("parts", "text")

    def __init__(self, text: str, parts: tuple[str, ...]) -> None:
        self.text = text.removesuffix(parts[-1])
        self.parts = parts[:-1]


class _Memory:
    """The parts of recent texts. Threads share it without a lock, since each entry is right by itself."""

    def __init__(self) -> None:
        self.characters = 0
        self.parts: dict[str, str] = {}
        self.recent: dict[str, list[_Earlier]] = {}
        """The last few texts that began in each way, newest first. Agents that run at once have one each."""
        self.last = "", SplitText((), 0)
        """A span asks for the parts of a text just after masking has."""

    def split(self, text: str) -> SplitText:
        start = text[:_START_LENGTH]
        recent = self.recent.get(start, [])
        repeated, position, outdated = _repeated_start(text, recent)
        rest = parts_of(text[position:])
        parts = repeated + tuple(map(self.parts.setdefault, rest, rest))
        self.characters += len(text) - position + OVERHEAD * len(rest)  # Some of it may have been known.
        if len(parts) > 1:
            latest = _Earlier(text, parts)
            updated = [latest, *recent]
            if outdated:
                updated.remove(outdated)
                self.characters -= len(outdated.text)
            self.recent[start] = updated
            self.characters += len(latest.text)
        split = SplitText(parts, len(text))
        self.last = text, split
        return split


_memory = _Memory()


def split(text: str) -> SplitText:
    """The text in parts. What it repeats of the start of a recent text is not searched again."""
    global _memory
    last_text, last_split = _memory.last
    if text is last_text:
        return last_split
    if len(text) > MAX_CHARACTERS:
        return SplitText(tuple(parts_of(text)), len(text))
    if _memory.characters > 2 * MAX_CHARACTERS:  # A text counts once as a whole and once in its parts.
        _memory = _Memory()
    return _memory.split(text)


def parts_of(text: str) -> list[str]:
    """As `split`, with nothing remembered."""
    if text.startswith('"'):  # The value is one string.
        return [text]
    # With the escapes blanked out, every quote that is left begins or ends a string.
    unescaped = text.replace("\\\\", "  ").replace('\\"', "  ") if '\\"' in text else text
    parts, start = [], 0
    for part in filter(None, _UP_TO_LONG_STRING.split(unescaped)):
        end = start + len(part)
        parts.append(text[start:end])
        start = end
    return parts


def _repeated_start(text: str, recent: list[_Earlier]) -> tuple[tuple[str, ...], int, _Earlier | None]:
    """The parts that this text repeats of the start of a recent one, their length, and the text that it replaces."""
    for earlier in recent:
        if text.startswith(earlier.text):
            return earlier.parts, len(earlier.text), earlier
    if not recent:
        return (), 0, None
    # A message was changed or dropped, something follows the messages, or this is another conversation.
    parts, count, position = recent[0].parts, 0, 0
    while text.startswith(parts[count], position):
        position += len(parts[count])
        count += 1
    if count % 2:  # Long strings are at the odd places, and the search can only go on after one of them.
        count -= 1
        position -= len(parts[count])
    return parts[:count], position, recent[-1] if len(recent) >= _MOST_RECENT else None
