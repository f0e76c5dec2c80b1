"""How SQLite looks for a piece of text in columns of JSON, whose large values are stored as pieces.

A search first looks for a clue: a part of the text that no cut can fall in, and that SQLite finds quickly. Only a value
that has the clue is tested for the whole text. A large value is put together only if one of its pieces has the clue.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from genai_nb.store.db.pieces import GROUP_LEVELS, whole
from genai_nb.store.query.filters import Comparison, Sql, case_blind_glob, join
from genai_nb.values.json import dumps, spellings
from genai_nb.values.json_cuts import uncut_part

Test = Callable[[str], Sql]
"""Gives the condition on a column, or on any other expression for a text."""

_COMMON_FIRST = ' "etaoinsrhl0dc1u2mfpg,.:_wy3456789b-vkxjqz'
"""Characters by how often they occur in English JSON. Any other may be common too."""
_SHORTEST_CLUE = 4
_ESCAPE = re.compile(r"(?<=\\u)[0-9a-f]{4}")


@dataclass(frozen=True)
class Clue:
    """What one of a row's columns must have, for the row to match a search."""

    columns: Sequence[str]
    forms: Sequence[str]
    """Any one of these texts will do."""
    holds: Callable[[str, str], Sql]
    """Gives the condition that a column has a text."""
    scope: Sequence[Sql] = ()
    """Only rows that meet these conditions are searched."""

    def is_in(self, column: str) -> Sql:
        return _any_of(self.forms, self.holds)(column)

    def is_worth_a_look(self) -> Sql:
        """Most rows have no large value and no clue. This condition rules them out in the fewest steps."""
        is_filled = "> ''" if all(self.forms) else "NOT NULL"  # An empty text has only an empty clue.
        either = [
            join("AND", [Sql(f"{column} {is_filled}"), join("OR", [_is_large(column), self.is_in(column)])])
            for column in self.columns
        ]
        return join("AND", [*self.scope, join("OR", either)])

    def is_in_small_value(self) -> Sql:
        return join("OR", [join("AND", [_is_small(column), self.is_in(column)]) for column in self.columns])

    def piece_ids(self) -> str:
        """SQL for the JSON arrays of the ids of each large value's pieces, one after another: `[1,2][7]`."""
        return " || ".join(f"iif({_is_large(column).text}, {column}, '')" for column in self.columns) + " || ''"


class TextTest(Sql):
    """The condition that a row has some text. A row without the `clue` does not meet it."""

    clue: Clue


def in_values(columns: Sequence[str], text: str, scope: Sequence[Sql] = ()) -> Sql:
    """The condition that a value in one of these columns of JSON holds the text, in any letter case.

    Keys, which every row shares, do not count. Nor does a row that fails one of the conditions in `scope`.
    """
    forms = spellings(text)
    clue = Clue(columns, [_clue([dumps(form)[1:-1]]) for form in forms], _contains, scope)
    return _in_columns(clue, _any_of(forms, _in_parsed))


def matches(comparison: Comparison, columns: Sequence[str]) -> Sql:
    """The condition that the JSON text of one of the columns passes a filter's comparison, which is not negated."""
    if comparison.operator not in ("LIKE", "ILIKE"):
        return join("OR", [comparison.on_text(whole(column)) for column in columns])
    # In JSON, quotes and line breaks are escaped.
    patterns = [dumps(form)[1:-1] for form in spellings(str(comparison.values[0]))]
    forms = [_clue(re.split("[%_]", pattern)) for pattern in patterns]
    clue = Clue(columns, forms, _contains if comparison.operator == "ILIKE" else _contains_like)
    return _in_columns(clue, _like(comparison, patterns))


def _clue(texts: Sequence[str]) -> str:
    """A part of one of the texts, from its rarest character on. SQLite skips ahead to each place that has that one."""
    part = uncut_part(texts)
    if not part.isascii():
        return part
    starts = range(len(part) - _SHORTEST_CLUE + 1)
    return part[max(starts, key=lambda start: _COMMON_FIRST.find(part[start].lower()), default=0) :]


def _in_columns(clue: Clue, test: Test) -> TextTest:
    small = [join("AND", [clue.is_in(column), _is_small(column), test(column)]) for column in clue.columns]
    on_text = test("whole_text")
    large = [
        Sql(f"(SELECT {on_text.text} FROM (SELECT {whole(column)} AS whole_text))", on_text.parameters)
        for column in clue.columns
    ]
    found = join("OR", [*small, join("AND", [_has_piece(clue.columns, clue.is_in), join("OR", large)])])
    condition = TextTest(*join("AND", [clue.is_worth_a_look(), found]))
    condition.clue = clue
    return condition


def _has_piece(columns: Sequence[str], test: Test) -> Sql:
    """The condition that a piece of one of the columns passes the test. It reads the pieces of one row at a time."""

    def among(ids: str, level: int) -> Sql:
        piece = f"p{level}"
        found = test(f"{piece}.text")
        if level <= GROUP_LEVELS:
            in_group = join("AND", [Sql(f"{piece}.parts NOT NULL"), among(f"{piece}.parts", level + 1)])
            found = join("OR", [found, in_group])
        source = f"json_each({ids}) j{level} CROSS JOIN pieces {piece} ON {piece}.id = j{level}.value"
        return Sql(f"EXISTS (SELECT 1 FROM {source} WHERE {found.text})", found.parameters)

    return join("OR", [join("AND", [_is_large(column), among(_ids(column), 1)]) for column in columns])


def _is_small(column: str) -> Sql:
    return Sql(f"{column} < x''")


def _is_large(column: str) -> Sql:
    """Blobs sort after every text, and comparing is quicker than calling `typeof`."""
    return Sql(f"{column} >= x''")


def _ids(column: str) -> str:
    """The JSON array of the ids of a column's pieces. A small value has none, and may not be JSON at all."""
    return f"iif({_is_large(column).text}, CAST({column} AS TEXT), '[]')"


def _like(comparison: Comparison, patterns: Sequence[str]) -> Test:
    def test(column: str) -> Sql:
        written, *escaped = (comparison._replace(values=[pattern]).on_text(column) for pattern in patterns)
        # Some programs write the digits of an escape in upper case.
        either_case = [Sql(one.text, [_ESCAPE.sub(_in_either_case, one.parameters[0])]) for one in escaped]
        return join("OR", [written, *either_case])

    return test


def _in_either_case(digits: re.Match[str]) -> str:
    return case_blind_glob(digits[0])


def _in_parsed(column: str, text: str) -> Sql:
    encoded = dumps(text)[1:-1]
    in_json = _contains(column, encoded)
    outside_keys = _contains(f"replace({column}, ?, '')", encoded)
    in_value = _contains("iif(type IN ('true', 'false'), type, atom)", text)
    parsed = f"EXISTS (SELECT 1 FROM json_tree({column}) WHERE {in_value.text})"
    # Parsing is slow, so it is left for the rows whose JSON has the text, and not only as a key.
    return Sql(
        f"({in_json.text} AND {outside_keys.text} AND (NOT json_valid({column}) OR {parsed}))",
        [*in_json.parameters, f'"{encoded}":', *outside_keys.parameters, *in_value.parameters],
    )


def _any_of(texts: Sequence[str], holds: Callable[[str, str], Sql]) -> Test:
    return lambda column: join("OR", [holds(column, text) for text in texts])


def _contains(column: str, text: str) -> Sql:
    """The condition that the column has the text, in any letter case. Such a GLOB is far slower than LIKE."""
    if all(char.isascii() or char.lower() == char.upper() for char in text):
        return _contains_like(column, text)
    return Sql(f"{column} GLOB ?", [f"*{case_blind_glob(text)}*"])


def _contains_like(column: str, text: str) -> Sql:
    """As `_contains`, but it ignores case only in ASCII."""
    escaped = re.sub("([%_!])", r"!\1", text)
    # SQLite checks the ESCAPE character again for every row.
    return Sql(f"{column} LIKE ?" + ("" if escaped == text else " ESCAPE '!'"), [f"%{escaped}%"])
