"""Small helpers for writing statements and reading their results."""

from __future__ import annotations

import functools
import itertools
import sqlite3
from collections.abc import Iterable, Sequence
from typing import Any

from genai_nb.values.json import dumps, loads

IN_LIST = "IN (SELECT value FROM json_each(?))"
"""Membership in a list of any length, bound as one JSON parameter."""


def insert_many(db: sqlite3.Connection, into: str, rows: Sequence[Sequence[Any]], tail: str = "") -> None:
    """Run `<into> VALUES (...), (...) <tail>` over `rows`.

    `executemany` gives up the GIL after each row and, beside a busy thread, waits 5 ms each time to get it back.
    """
    if rows:
        insert_columns(db, into, list(zip(*rows, strict=True)), tail)


def insert_columns(db: sqlite3.Connection, into: str, columns: Sequence[Sequence[Any]], tail: str = "") -> None:
    """As `insert_many`, for one or more rows that are given as a list of values for each column."""
    count = len(columns[0])
    # Binding None costs ten times as much as binding a number, so a column of nothing else is written as NULL.
    bound = [column[0] is not None or column.count(None) < count for column in columns]
    values = list(itertools.chain.from_iterable(zip(*itertools.compress(columns, bound), strict=True)))
    row = f"({','.join('?' if is_bound else 'NULL' for is_bound in bound)})"
    width = bound.count(True)
    start = 0
    # With only three sizes of statement, SQLite's cache of prepared statements holds them all.
    for size in (64, 8, 1):
        while count - start >= size:
            db.execute(_statement(into, row, size, tail), values[start * width : (start + size) * width])
            start += size


@functools.lru_cache(maxsize=512)
def _statement(into: str, row: str, rows: int, tail: str) -> str:
    return f"{into} VALUES {','.join([row] * rows)} {tail}"


def trace_keys(db: sqlite3.Connection, trace_ids: Iterable[str]) -> dict[str, int]:
    """The integer keys of those of these traces that are stored."""
    sql = f"SELECT json_group_object(trace_id, id) FROM traces WHERE trace_id {IN_LIST}"
    return loads(scalar(db, sql, dumps(list(trace_ids))))


def scalar(db: sqlite3.Connection, sql: str, *parameters: Any) -> Any:
    """The first column of the first row, or None when there is no row."""
    row = db.execute(sql, parameters).fetchone()
    return None if row is None else row[0]


def select_columns(
    db: sqlite3.Connection, expressions: Sequence[str], source: str, *parameters: Any
) -> list[list[Any]]:
    """Run `SELECT <expressions> FROM <source>`, and return a list of values for each expression.

    One JSON array for each column is several times quicker to read than a tuple for each row.
    """
    arrays = ", ".join(f"json_group_array({expression})" for expression in expressions)
    return [loads(array) for array in db.execute(f"SELECT {arrays} FROM {source}", parameters).fetchone()]


def limit_value(limit: int | None) -> int:
    """The parameter for `LIMIT ?`, where SQLite takes -1 for no limit."""
    return -1 if limit is None else limit


def amount(column: str, name: str) -> str:
    """SQL for one number of a trace's tokens or cost. It is NULL where 0.1.0 let a user store something else."""
    valid = f"iif(json_valid({column}), {column}, NULL)"
    return f"iif(json_type({valid}, '$.{name}') IN ('integer', 'real'), json_extract({column}, '$.{name}'), NULL)"
