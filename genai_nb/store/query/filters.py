"""MLflow's filter strings, plus OR, NOT and parentheses, turned into SQL whose values are all bound."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from genai_nb.exceptions import InvalidInput
from genai_nb.values import patterns
from genai_nb.values.json import valid_unicode

MAX_LENGTH = 100_000
MAX_COMPARISONS = 200
MAX_NESTING = 12
MAX_VALUES = 30_000
MAX_GLOB_BYTES = 50_000
"""This and `MAX_VALUES` are just within what every build of SQLite takes."""

_GRAMMAR = r"""
?filter: all (_OR all)* -> any
?all: term (_AND term)* -> all
?term: _NOT term -> negation
     | "(" filter ")"
     | KEY OPERATOR value -> comparison
     | KEY [NOT] (LIKE value | IN list) -> membership
     | KEY _IS [NOT] _NULL -> nullness
list: "(" value ("," value)* ","? ")"
?value: STRING | NUMBER | BOOLEAN

_OR.2: /or\b/i
_AND.2: /and\b/i
_NOT.2: /not\b(?!\.)/i
NOT.2: /not\b/i
_IS.2: /is\b/i
_NULL.2: /null\b/i
IN.2: /in\b/i
LIKE.2: /[ir]?like\b/i
BOOLEAN: /(true|false)\b/i
OPERATOR: /[<>!=]=|<>|[<>=]/
KEY: /(`[^`]+`|\w[\w\-\/]*)(\.(`[^`]+`|"[^"]+"|[\w\-\/]+))*/
STRING: /'([^'\\]|\\.|'')*'/s | /"([^"\\]|\\.|"")*"/s
NUMBER: /[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?/i
%ignore /\s+/
"""
_KEY_PART = re.compile(r'`([^`]+)`|"([^"]+)"|([^.]+)')
_EXAMPLE = "Write key = 'text' or key > 5, joined by AND, OR and NOT; put a key with odd characters in `backticks`."


Value = str | int | float | bool


class Sql(NamedTuple):
    """A piece of SQL, with the values for its question marks.

    Some subclasses also note what the text was made from. `_replace` would lose that, so make a new `Sql` instead.
    """

    text: str
    parameters: Sequence[Any] = ()


class AllOf(Sql):
    """Conditions that are joined by AND, for a reader that can make one of them quicker."""

    parts: Sequence[Sql]

    @classmethod
    def of(cls, parts: Sequence[Sql]) -> AllOf:
        joined = cls(*join("AND", parts))
        joined.parts = parts
        return joined


Merge = Callable[[list[Sql]], list[Sql]]


class Comparison(NamedTuple):
    """One `key operator value`. The operator is one of = != < <= > >= LIKE ILIKE RLIKE IN and IS NOT NULL."""

    key: list[str]
    operator: str
    values: list[Value]
    negated: bool = False
    """True for NOT IN and NOT LIKE, which, like !=, need the key to be there."""

    def on_text(self, column: str) -> Sql:
        """The comparison as a condition on a column of text."""
        values = [str(value).lower() if isinstance(value, bool) else str(value) for value in self.values]
        if self.operator == "RLIKE":
            patterns.compiled(values[0])
            return self._with_negation(f"{column} REGEXP ?", values[:1])
        if self.operator == "LIKE":
            return self._with_negation(
                f"{column} GLOB ?", [_checked_glob("".join(_GLOB.get(char, char) for char in values[0]))]
            )
        if self.operator == "ILIKE":
            return self._with_negation(f"{column} GLOB ?", [_checked_glob(case_blind_glob(values[0], wildcards=True))])
        return self._on(column, values)

    def on_number(self, column: str) -> Sql:
        """The comparison as a condition on a column of numbers."""
        if self.operator.endswith("LIKE"):
            raise InvalidInput(f"{self.name} is a number, so {self.operator} does not apply. Use = != < <= > or >=.")
        try:
            return self._on(column, [float(value) for value in self.values])
        except (ValueError, OverflowError):
            raise InvalidInput(f"{self.name} is a number, and cannot be compared with {self.values[0]!r}.") from None

    def on_choice(self, column: str, choices: Collection[str]) -> Sql:
        """The comparison as a condition on a column that holds one of a few words in upper case."""
        if self.operator == "RLIKE":
            return self.on_text(column)
        words = [str(value).upper() for value in self.values]
        if self.names_values and (unknown := [word for word in words if word not in choices]):
            raise InvalidInput(f"{self.name} is never {unknown[0]!r:.60}. Its values are {', '.join(choices)}.")
        return self._replace(values=[*words]).on_text(column)

    @property
    def names_values(self) -> bool:
        """Whether it asks for, or rules out, exactly its values."""
        return self.operator in ("=", "!=", "IN")

    @property
    def excludes(self) -> bool:
        return self.negated or self.operator == "!="

    @property
    def name(self) -> str:
        return ".".join(self.key)

    def _on(self, column: str, values: Sequence[Any]) -> Sql:
        placeholders = {"IN": f"({','.join('?' * len(values))})", "IS NOT NULL": ""}.get(self.operator, "?")
        return self._with_negation(f"{column} {self.operator} {placeholders}", values)

    def _with_negation(self, text: str, values: Sequence[Any]) -> Sql:
        return Sql(f"NOT ({text})" if self.negated else text, values)


_GLOB = {"%": "*", "_": "?", "*": "[*]", "?": "[?]", "[": "[[]"}


def case_blind_glob(text: str, *, wildcards: bool = False) -> str:
    """A GLOB pattern that ignores case in every script, which SQLite's own LIKE does only for ASCII."""

    def either_case(char: str) -> str:
        forms = {form for form in (char, char.lower(), char.upper()) if len(form) == 1}
        if len(forms) > 1:
            return f"[{''.join(sorted(forms))}]"
        if char in "%_" and not wildcards:
            return char
        return _GLOB.get(char, char)

    return "".join(map(either_case, text))


def as_number(column: str) -> str:
    """SQL for the number that a text column holds. A word is NULL, where a plain CAST would make it 0."""
    return f"(SELECT CAST(text AS REAL) FROM (SELECT {column} AS text) WHERE text GLOB '[-+.0-9]*')"


def join(operator: str, parts: Sequence[Sql]) -> Sql:
    """The conditions joined by AND or OR. With none, the result is always true."""
    text = f" {operator} ".join(part.text for part in parts)
    if len(parts) > 1:
        text = f"({text})"
    return Sql(text or "1", [value for part in parts for value in part.parameters])


def compile_filter(text: str | None, translate: Callable[[Comparison], Sql], merge: Merge = list) -> Sql:
    """The condition for a filter string.

    `translate` knows the keys of one kind of record, and `merge` may combine the conditions that an AND joins.
    """
    if text is not None and not isinstance(text, str):
        raise InvalidInput(f"A filter must be a string, not {text!r}. {_EXAMPLE}")
    if not text or text.isspace():
        return Sql("1")
    if len(text) > MAX_LENGTH:
        raise InvalidInput(f"The filter has {len(text):,} characters; the limit is {MAX_LENGTH:,}.")
    tree = _parse(valid_unicode(text))  # Stored text has been cleaned in the same way.
    if sum(node.data in ("comparison", "membership", "nullness") for node in tree.iter_subtrees()) > MAX_COMPARISONS:
        raise InvalidInput(f"The filter has more than {MAX_COMPARISONS} comparisons. Use IN (...) for a long list.")
    condition = _compile(tree, translate, merge, 0)
    if len(condition.parameters) > MAX_VALUES:
        raise InvalidInput(f"The filter has too many values; the limit is {MAX_VALUES:,}. Search in several steps.")
    return condition


def parse_order(clause: str) -> tuple[list[str], str]:
    """The key and direction of an `order_by` item such as "metrics.`a/mean` DESC"."""
    match = re.fullmatch(r"\s*((?:`[^`]+`|\S)++)(?:\s+(asc|desc))?\s*", str(clause), re.I)
    if not match:
        raise InvalidInput(f"Cannot order by {clause!r:.200}. Write a key, then ASC or DESC.")
    return split_key(match[1]), (match[2] or "ASC").upper()


def split_key(key: str) -> list[str]:
    """The parts of a key between its dots. A part in backticks or double quotes may hold dots itself."""
    return ["".join(groups) for groups in _KEY_PART.findall(key)]


def group_and_name(key: Sequence[str]) -> tuple[str, str]:
    """A split key's first part in lower case, and the rest: `Tags.a.b` gives "tags" and "a.b"."""
    return key[0].lower(), ".".join(key[1:])


@functools.cache
def _parser() -> Any:
    import lark

    return lark.Lark(_GRAMMAR, start="filter", parser="lalr")


def _parse(text: str) -> Any:
    import lark

    try:
        return _parser().parse(text)
    except lark.UnexpectedInput as error:
        ended = getattr(getattr(error, "token", None), "type", "") == "$END"
        at = error.pos_in_stream or 0
        where = "it ends too early" if ended else f"{text[at : at + 30]!r} is unexpected at character {at + 1}"
        raise InvalidInput(f"Cannot read the filter: {where}. {_EXAMPLE}") from None


def _compile(node: Any, translate: Callable[[Comparison], Sql], merge: Merge, depth: int) -> Sql:
    while node.data in ("any", "all") and len(node.children) == 1:
        node = node.children[0]
    if depth > MAX_NESTING:
        raise InvalidInput(f"The filter is nested more than {MAX_NESTING} levels deep.")
    if node.data in ("any", "all"):
        parts = [_compile(child, translate, merge, depth + 1) for child in node.children]
        return join("OR", parts) if node.data == "any" else AllOf.of(merge(parts))
    if node.data == "negation":
        return _negate(_compile(node.children[0], translate, merge, depth + 1))
    key, *rest = node.children
    if node.data == "nullness":
        present = translate(Comparison(split_key(key), "IS NOT NULL", []))
        return present if rest[0] else _negate(present)
    *negation, operator, operand = rest
    values = [_value(token) for token in getattr(operand, "children", [operand])]
    name = {"==": "=", "<>": "!="}.get(operator, operator.upper())
    return translate(Comparison(split_key(key), name, values, any(negation)))


def _negate(condition: Sql) -> Sql:
    """What does not match, including the records for which the condition is unknown."""
    return Sql(f"({condition.text}) IS NOT 1", condition.parameters)


def _value(token: Any) -> Value:
    if token.type == "STRING":
        quote = token[0]
        return re.sub(rf"{quote}{quote}|\\{quote}", quote, token[1:-1])
    if token.type == "BOOLEAN":
        return token.lower() == "true"
    return int(token) if re.fullmatch(r"[+-]?\d{1,100}", token) else float(token)


def _checked_glob(pattern: str) -> str:
    if len(pattern.encode()) > MAX_GLOB_BYTES:
        raise InvalidInput(f"A LIKE pattern is over the limit of {MAX_GLOB_BYTES:,} bytes. Search for a part of it.")
    return pattern
