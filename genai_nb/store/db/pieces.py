"""Stores each large value once by its content, as pieces that values share.

A column of `COLUMNS` holds either a small value's JSON as text, or a blob with the JSON array of the ids of a large
value's pieces. Only SQLite's type tells the two apart, so nothing that a user's value holds can be taken for ids.

A piece is either text or a group of other pieces. An agent's history at one step shares nearly all its groups with the
history at the step before, so its list of ids stays short. `piece_uses` counts the references to each piece.
"""

from __future__ import annotations

import contextlib
import hashlib
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, filterfalse
from typing import Any, ClassVar

from genai_nb.store.db.sql import IN_LIST, insert_many, scalar
from genai_nb.values.ids import new_id
from genai_nb.values.json import dumps, encode, loads
from genai_nb.values.json_cuts import pieces_of
from genai_nb.values.json_parts import LARGE, LONG_STRING, MAX_CHARACTERS, OVERHEAD, Held, SplitText, parts_of, split

COLUMNS = {
    "spans": ("all_attributes", "events", "inputs", "outputs"),
    "dataset_records": ("inputs", "outputs", "expectations"),
}
GROUP_SIZE = 16
GROUP_LEVELS = 2
"""How deep groups nest. The SQL of `whole` has a join for each level."""
_ROWS_AT_ONCE = 500
_CHARACTERS_AT_ONCE = 16_000_000
_HISTORIES_REMEMBERED = 16
"""So many agents can take turns to write, and each finds the ids of its history still known."""
_CHANGE_USES = (
    "UPDATE OR FAIL main.piece_uses SET uses = uses {} json_extract(j.value, '$[1]') FROM json_each(?) j"
    " WHERE piece = json_extract(j.value, '$[0]')"
)
"""With its sign filled in, this takes pairs of a piece's id and a count."""

Stored = str | bytes | None
"""What a column holds."""
_Row = tuple[Any, ...]
_Content = str | tuple[int, ...]
"""A piece's text, or the ids in a group."""


def whole(column: str) -> str:
    """SQL for the JSON text of a column's value. It needs no function of ours, so it works in any SQLite tool."""
    return (
        f"iif(typeof({column}) = 'blob', (SELECT group_concat(coalesce(p3.text, p2.text, p1.text), '')"
        f" FROM json_each(CAST({column} AS TEXT)) j1 CROSS JOIN pieces p1 ON p1.id = j1.value"
        " LEFT JOIN json_each(p1.parts) j2 LEFT JOIN pieces p2 ON p2.id = j2.value"
        f" LEFT JOIN json_each(p2.parts) j3 LEFT JOIN pieces p3 ON p3.id = j3.value), {column})"
    )


def pack(db: sqlite3.Connection, texts: Sequence[Held]) -> list[Stored]:
    """What to store for each of these texts. Each result must go into a row within the open transaction."""
    stored: list[Any] = list(texts)
    if not _has_large(texts):
        return stored
    lengths = {index: len(text) for index, text in enumerate(texts) if text is not None}
    cut = _split(texts, lengths)
    writer = _Writer.resume(db)
    ids_of_part = writer.ids_of_parts(db, chain.from_iterable(cut.values()))
    lists: list[list[int]] = [[] for _ in cut]
    for ids, parts in zip(lists, cut.values(), strict=True):
        for part in parts:
            ids += ids_of_part[part]
    writer.group(db, lists, GROUP_LEVELS)
    for index, ids in zip(cut, lists, strict=True):
        stored[index] = dumps(ids).encode()  # The bytes of `encode` hold 4 kB, however few they are.
    writer.uses.update(chain.from_iterable(lists))
    writer.finish(db, longest=max(lengths.values()))
    return stored


def pack_rows(db: sqlite3.Connection, rows: list[_Row], start: int, count: int) -> list[_Row]:
    """The rows, with `count` columns from the index `start` packed."""
    texts = [text for row in rows for text in row[start : start + count]]
    return _with_values(rows, start, count, pack(db, texts)) if _has_large(texts) else rows


def unpack_rows(db: sqlite3.Connection, rows: list[_Row], start: int, count: int) -> list[_Row]:
    """The rows, with `count` columns from the index `start` unpacked."""
    values = [value for row in rows for value in row[start : start + count]]
    if bytes not in set(map(type, values)):
        return rows
    return _with_values(rows, start, count, unpack(db, values))


def unpack(db: sqlite3.Connection, values: Sequence[Stored], schema: str = "main") -> list[Any]:
    """The text of each stored value."""
    joined = {value: str(text) for value, text in read_unjoined(db, values, schema).items()}
    return [joined[value] if type(value) is bytes else value for value in values]


def read_unjoined(db: sqlite3.Connection, values: Iterable[Stored], schema: str = "main") -> dict[Stored, Held]:
    """The text of each of these values that is in pieces. A piece that they share is read and held once."""
    lists = {value: _ids(value) for value in values if type(value) is bytes}
    texts: dict[int, str] = {}
    groups: dict[int, list[int]] = {}
    wanted = set(chain.from_iterable(lists.values()))
    while wanted:
        rows = db.execute(f"SELECT id, parts, text FROM {schema}.pieces WHERE id {IN_LIST}", [dumps(list(wanted))])
        inner: set[int] = set()
        for key, parts, text in rows:
            if parts is None:
                texts[key] = text
            else:
                groups[key] = loads(parts)
                inner.update(groups[key])
        wanted = {key for key in inner if key not in texts and key not in groups}
    try:
        for key in sorted(groups):  # A group is stored after its parts, so it has a higher id.
            texts[key] = "".join([texts[part] for part in groups[key]])
        return {value: _held([texts[key] for key in ids]) for value, ids in lists.items()}
    except KeyError:
        raise sqlite3.DatabaseError("a piece of a large value is missing") from None


def delete_rows(db: sqlite3.Connection, table: str, where: str, *parameters: Any) -> None:
    """Delete rows of a table in `COLUMNS`, and the pieces that nothing else uses."""
    release(db, held_by(db, table, where, *parameters))
    db.execute(f"DELETE FROM main.{table} WHERE {where}", parameters)


def held_by(db: sqlite3.Connection, table: str, where: str, *parameters: Any) -> list[bytes]:
    """The large values of some rows, as they are stored."""
    sql = f"SELECT {', '.join(COLUMNS[table])} FROM main.{table} WHERE ({where}) AND {has_pieces(table)}"
    return [value for row in db.execute(sql, parameters) for value in row if type(value) is bytes]


def has_pieces(table: str) -> str:
    """The condition that a row of the table has a large value."""
    return "(" + " OR ".join(f"typeof({column}) = 'blob'" for column in COLUMNS[table]) + ")"


def release(db: sqlite3.Connection, values: Iterable[bytes]) -> None:
    """Note that rows no longer hold these stored values, and delete the pieces that nothing else uses."""
    ended = Counter(chain.from_iterable(map(_ids, values)))
    while ended:
        counts = db.execute(f"{_CHANGE_USES.format('-')} RETURNING piece, uses", [dumps(list(ended.items()))])
        unused = [dumps([key for key, uses in counts.fetchall() if not uses])]
        if db.execute(f"DELETE FROM main.piece_uses WHERE piece {IN_LIST}", unused).rowcount:
            _Writer.forget(db)
        groups = db.execute(f"DELETE FROM main.pieces WHERE id {IN_LIST} RETURNING parts", unused).fetchall()
        ended = Counter(chain.from_iterable(loads(parts) for (parts,) in groups if parts))


def pack_again(db: sqlite3.Connection, table: str, *, source: str, after: int = 0) -> None:
    """Give pieces of their own to the rows with ids above `after`, which were copied from the database `source`."""
    columns = COLUMNS[table]
    for rows in batches(db, table, columns, has_pieces(table), source=source, after=after):
        update_rows(db, table, columns, pack_rows(db, rows, 1, len(columns)))


def batches(
    db: sqlite3.Connection, table: str, columns: Sequence[str], where: str, *, source: str = "main", after: int = 0
) -> Iterator[list[_Row]]:
    """The id and the unpacked columns of each matching row, no more at a time than fit easily in memory."""
    select = f"SELECT rowid, {', '.join(columns)} FROM main.{table} WHERE rowid > ? AND {where} ORDER BY rowid"
    while True:
        rows: list[_Row] = []
        characters = 0
        with contextlib.closing(db.execute(select, [after])) as cursor:
            for key, *values in cursor:
                texts = unpack(db, values, source)
                rows.append((key, *texts))
                characters += sum(len(text) for text in texts if text)
                if len(rows) >= _ROWS_AT_ONCE or characters >= _CHARACTERS_AT_ONCE:
                    break
        if not rows:
            return
        yield rows
        after = rows[-1][0]


def update_rows(db: sqlite3.Connection, table: str, columns: Sequence[str], rows: list[_Row]) -> None:
    """Write rows back, each given as its id and then these columns."""
    update = f"UPDATE main.{table} SET {', '.join(f'{column} = ?' for column in columns)} WHERE rowid = ?"
    db.executemany(update, [(*values, key) for key, *values in rows])


def _has_large(texts: Sequence[Held]) -> bool:
    return any(map(LARGE.__le__, map(len, filter(None, texts))))


def _split(texts: Sequence[Held], lengths: dict[int, int]) -> dict[int, Sequence[str]]:
    """By its index, the parts of each large text, and of each smaller one that is mostly a part of a large one."""
    parts: dict[int, Sequence[str]] = {}
    for index, length in lengths.items():
        if length >= LARGE:
            text = texts[index]
            parts[index] = (text if type(text) is SplitText else split(str(text))).parts
    if shared := set().union(*parts.values()):
        # A model's reply or a tool's result is in the history of the next step too.
        for index, length in lengths.items():
            if 2 * LONG_STRING < length < LARGE:  # Sharing a shorter one saves too little.
                own = parts_of(str(texts[index]))
                if 2 * sum(map(len, shared.intersection(own))) > length:
                    parts[index] = own
    return parts


def _held(texts: list[str]) -> Held:
    length = sum(map(len, texts))
    return _ReadText(tuple(texts), length) if length >= LARGE else "".join(texts)


def _with_values(rows: list[_Row], start: int, count: int, values: Sequence[Stored]) -> list[_Row]:
    return [
        (*row[:start], *values[index * count : (index + 1) * count], *row[start + count :])
        for index, row in enumerate(rows)
    ]


def _ids(value: bytes) -> list[int]:
    return loads(value.decode())


class _ReadText(SplitText):
    """Its parts are pieces and groups, so it is split anew if it is stored again."""

    __slots__ = ()


class _Writer:
    """Finds pieces by their content, and stores those that are new.

    The latest writer is kept for the next write, so that an agent's history is not cut and looked up anew at each step.
    Its ids hold only while no piece is deleted, by this connection or another, and no transaction is undone. So its
    name is kept in a temporary table, which goes with the connection and is rolled back with the pieces.
    """

    _latest: ClassVar[dict[str, _Writer]] = {}
    """At most one writer, by its name."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self.uses: Counter[int] = Counter()
        """How many references to each piece have been added."""
        self._ids: dict[_Content, int] = {}
        self._new_hashes: dict[int, int] = {}
        """By its id, the hash of each piece that this write has added."""
        self._ids_of_part: dict[str, list[int]] = {}
        self._characters = 0
        """About how much text it holds in memory."""
        self._last_id = scalar(db, "SELECT max(id) FROM main.pieces") or 0

    @classmethod
    def resume(cls, db: sqlite3.Connection) -> _Writer:
        """The latest writer if what it knows still holds, or else a new one."""
        name, version = cls.forget(db)
        # SQLite changes this number when another connection commits.
        is_current = version == scalar(db, "PRAGMA main.data_version")
        return (cls._latest.pop(name, None) if is_current else None) or cls(db)

    @staticmethod
    def forget(db: sqlite3.Connection) -> tuple[str, int | None]:
        """Take the latest writer's name from the connection. Returns it, with the version of the file that it saw."""
        db.execute("CREATE TEMP TABLE IF NOT EXISTS piece_writer (name, data_version)")
        rows = db.execute("DELETE FROM temp.piece_writer RETURNING name, data_version").fetchall()
        return rows[0] if rows else ("", None)

    def ids_of_parts(self, db: sqlite3.Connection, parts: Iterable[str]) -> dict[str, list[int]]:
        """The ids of the pieces of these parts of texts, and of those that it was given before."""
        new = dict.fromkeys(filterfalse(self._ids_of_part.__contains__, parts))
        pieces = {part: pieces_of(part) for part in new}
        self._store(db, chain.from_iterable(pieces.values()))
        self._ids_of_part.update({part: [self._ids[text] for text in texts] for part, texts in pieces.items()})
        self._characters += sum(map(len, new))
        return self._ids_of_part

    def group(self, db: sqlite3.Connection, lists: list[list[int]], levels: int) -> None:
        """Shorten each list in place, with the id of a group for each `GROUP_SIZE` ids. The rest stay at its end."""
        long_lists = [ids for ids in lists if len(ids) >= GROUP_SIZE]
        if not (levels and long_lists):
            return
        groups = [list(zip(*[iter(ids)] * GROUP_SIZE, strict=False)) for ids in long_lists]
        self._store(db, chain.from_iterable(groups))
        heads = [list(map(self._ids.__getitem__, own)) for own in groups]
        self.group(db, heads, levels - 1)
        for ids, own, head in zip(long_lists, groups, heads, strict=True):
            ids[: len(own) * GROUP_SIZE] = head

    def finish(self, db: sqlite3.Connection, longest: int) -> None:
        """Save the uses, and wait for the next write unless that holds far more in memory than the longest text."""
        new = [(key, hashed, self.uses.pop(key)) for key, hashed in self._new_hashes.items()]
        insert_many(db, "INSERT OR FAIL INTO main.piece_uses", new)
        db.execute(_CHANGE_USES.format("+"), [dumps(list(self.uses.items()))])
        self._new_hashes.clear()
        self.uses.clear()
        if self._characters + OVERHEAD * len(self._ids) <= min(_HISTORIES_REMEMBERED * longest, MAX_CHARACTERS):
            name, version = new_id(), scalar(db, "PRAGMA main.data_version")
            db.execute("INSERT INTO temp.piece_writer VALUES (?, ?)", (name, version))
            _Writer._latest = {name: self}

    def _store(self, db: sqlite3.Connection, contents: Iterable[_Content]) -> None:
        unknown = dict.fromkeys(filterfalse(self._ids.__contains__, contents))
        if hashes := {content: _hash(content) for content in unknown}:
            self._find(db, hashes.values())
            self._add(db, {content: hashed for content, hashed in hashes.items() if content not in self._ids})

    def _find(self, db: sqlite3.Connection, hashes: Iterable[int]) -> None:
        """A hash only narrows the search. The content itself decides, so two pieces may well have one hash."""
        rows = db.execute(
            "SELECT p.id, parts, text FROM json_each(?) j CROSS JOIN main.piece_uses ON hash = j.value"
            " CROSS JOIN main.pieces p ON p.id = piece",
            [dumps(list(hashes))],
        )
        for key, parts, text in rows:
            self._ids[text if parts is None else tuple(loads(parts))] = key

    def _add(self, db: sqlite3.Connection, hashes: dict[_Content, int]) -> None:
        rows: list[tuple[int, str | None, str | None]] = []
        for key, (content, hashed) in enumerate(hashes.items(), self._last_id + 1):
            self._ids[content] = key
            self._new_hashes[key] = hashed
            if isinstance(content, str):
                rows.append((key, None, content))
            else:
                rows.append((key, dumps(content), None))
                self.uses.update(content)
        self._last_id += len(rows)
        insert_many(db, "INSERT OR FAIL INTO main.pieces", rows)


def _hash(content: _Content) -> int:
    data = content.encode() if isinstance(content, str) else encode(content)
    return int.from_bytes(hashlib.sha256(data).digest()[:6], signed=True)
