"""Speeds up a search for text in most of a store's traces, by reading the spans in the order in which they are stored.

Going from each trace to its spans takes three times as long as reading them in a row, and reads a message again for
each span that holds it. So the spans are first scanned for the search's clue, newest first, until enough have it to
fill the page. The search itself then passes over the spans that the scan has ruled out.
"""

from __future__ import annotations

import sqlite3
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Self

from genai_nb.store.db.sql import IN_LIST, scalar, select_columns
from genai_nb.store.query.filters import AllOf, Sql, join
from genai_nb.store.query.text_search import Clue, TextTest
from genai_nb.values.json import dumps, loads

_SAMPLE = 50
"""So many traces are looked at to tell whether a search covers most of the store."""
_MOST_AT_ONCE = 5_000
_MOST_SUSPECTS = 50_000


class SomeSpan(Sql):
    """The condition that some span of the trace `t` passes `test`, in which the table is `s`."""

    test: Sql

    @classmethod
    def where(cls, test: Sql) -> Self:
        found = cls(f"EXISTS (SELECT 1 FROM spans s WHERE s.trace = t.id AND {test.text})", test.parameters)
        found.test = test
        return found


def quickest(db: sqlite3.Connection, conditions: Sequence[Sql], limit: int | None) -> Sql:
    """All these conditions on the traces `t`, in the form that soonest finds `limit` of them, or with None all.

    The result holds only within the open transaction.
    """
    conditions = [part for one in conditions for part in (one.parts if isinstance(one, AllOf) else [one])]
    searches = [(one, one.test) for one in conditions if isinstance(one, SomeSpan) and isinstance(one.test, TextTest)]
    if not searches:
        return join("AND", conditions)
    search, test = searches[0]
    rest = [one for one in conditions if one is not search]
    if not _is_most_of_store(db, join("AND", rest)):
        return join("AND", conditions)
    suspects, unread_below = _scan(db, test.clue, _MOST_SUSPECTS if limit is None else min(limit, _MOST_SUSPECTS))
    if not unread_below:
        rest.append(Sql(f"t.id {IN_LIST}", [dumps(list(suspects.values()))]))
    # With the +, SQLite goes to a trace's spans by their index, and not through every span of the list.
    may_pass = Sql(f"(+s.id < ? OR +s.id {IN_LIST})", [unread_below, dumps(list(suspects))])
    return join("AND", [*rest, SomeSpan.where(join("AND", [may_pass, test]))])


def _is_most_of_store(db: sqlite3.Connection, scope: Sql) -> bool:
    first, last = (scalar(db, f"SELECT {end}(id) FROM traces") or 0 for end in ("min", "max"))
    spread = [first + (last - first) * step // (_SAMPLE - 1) for step in range(_SAMPLE)]
    # Pruning leaves gaps among the keys.
    nearest = "SELECT DISTINCT (SELECT min(id) FROM traces WHERE id >= value) FROM json_each(?)"
    keys = [key for (key,) in db.execute(nearest, [dumps(spread)])]
    sql = f"SELECT count(*) FROM json_each(?) sample CROSS JOIN traces t ON t.id = sample.value WHERE {scope.text}"
    return 2 * scalar(db, sql, dumps(keys), *scope.parameters) > len(keys)


def _scan(db: sqlite3.Connection, clue: Clue, enough: int) -> tuple[dict[int, int], int]:
    """By its key, the trace of each span that has the clue. Also the key at which the scan stopped, or else 0."""
    suspects: dict[int, int] = {}
    pieces = _Pieces(db, clue)
    in_small, worth_a_look = clue.is_in_small_value(), clue.is_worth_a_look()
    source = (
        f"(SELECT id, trace, iif({in_small.text}, 1, 0) AS found, {clue.piece_ids()} AS held FROM spans s"
        f" WHERE {worth_a_look.text} AND id < ? ORDER BY id DESC LIMIT ?)"
    )
    parameters = [*in_small.parameters, *worth_a_look.parameters]
    below, count = (scalar(db, "SELECT max(id) FROM spans") or 0) + 1, min(max(enough, 1), _MOST_AT_ONCE)
    while len(suspects) < enough:
        columns = select_columns(db, ("id", "trace", "found", "held"), source, *parameters, below, count)
        keys, _, found, held = columns
        pieces.read(_ids("".join(held)))
        if any(found) or pieces.with_clue:
            for key, trace, is_found, arrays in zip(*columns, strict=True):
                if is_found or not pieces.with_clue.isdisjoint(_ids(arrays)):
                    suspects[key] = trace
        if len(keys) < count:
            return suspects, 0
        below, count = min(keys), min(count + count // 4 + 1, _MOST_AT_ONCE)
    return suspects, below


def _ids(arrays: str) -> list[int]:
    return loads(arrays.replace("][", ",")) if arrays else []


class _Pieces:
    """Knows which pieces have a clue, and which groups hold one of those. It reads each piece once."""

    def __init__(self, db: sqlite3.Connection, clue: Clue) -> None:
        self.with_clue: set[int] = set()
        self._db = db
        self._test = clue.is_in("text")
        self._seen: set[int] = set()

    def read(self, ids: Iterable[int]) -> None:
        source = f"json_each(?) j CROSS JOIN pieces p ON p.id = j.value WHERE parts NOT NULL OR {self._test.text}"
        groups: dict[int, list[int]] = {}
        while new := set(ids) - self._seen:
            self._seen |= new
            listed = dumps(sorted(new))
            keys, held = select_columns(self._db, ("p.id", "json(parts)"), source, listed, *self._test.parameters)
            for key, parts in zip(keys, held, strict=True):
                if parts is None:
                    self.with_clue.add(key)
                else:
                    groups[key] = parts
            ids = chain.from_iterable(filter(None, held))
        for key in sorted(groups):  # A group is stored after its parts, so it has a higher id.
            if not self.with_clue.isdisjoint(groups[key]):
                self.with_clue.add(key)
