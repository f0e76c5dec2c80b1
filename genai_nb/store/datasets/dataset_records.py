"""A dataset's records. Each state of one is stored once, with the range of versions that hold it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any, Literal, NamedTuple

from genai_nb.entities.dataset import FIELDS, DatasetInfo, DatasetRecord, DatasetRecordSource, record_id
from genai_nb.store.db import pieces
from genai_nb.store.db.database import Store
from genai_nb.store.db.sql import IN_LIST, insert_many, scalar
from genai_nb.store.query.filters import Sql
from genai_nb.store.query.text_search import in_values
from genai_nb.values import keys
from genai_nb.values.ids import now_ms
from genai_nb.values.json import capture, clean_name, dumps, fingerprint, loads, masked
from genai_nb.values.masking import notes

EMPTY = "{}"
Origin = Literal["source", "person", "undo"]
"""Where a version's changes came from. A later merge may replace a source's values, but not a person's."""


class State(NamedTuple):
    """One state of a record, with its values as JSON text."""

    inputs_hash: int
    inputs: str
    outputs: str
    expectations: str
    tags: str
    source: str
    created_ms: int

    def says_the_same(self, other: State | None) -> bool:
        """Whether the inputs, outputs, expectations and tags are equal. Key order is ignored; `1` is not `true`."""
        if other is None or self.inputs_hash != other.inputs_hash:
            return False
        pairs = ((self.outputs, other.outputs), (self.expectations, other.expectations), (self.tags, other.tags))
        return all(mine == theirs or fingerprint(mine) == fingerprint(theirs) for mine, theirs in pairs)

    def content_hash(self) -> int:
        """A hash of what it says. The notes on masking are left out, as they depend on how it was edited."""
        tags = self.tags
        if keys.MASKED in tags:
            tags = dumps({name: value for name, value in loads(tags).items() if name != keys.MASKED})
        return fingerprint(f"[{self.inputs},{self.outputs},{self.expectations},{tags}]")

    def decode(self, dataset_id: str, number: int) -> DatasetRecord:
        # Parsing one array is quicker than parsing five values.
        as_array = f"[{self.inputs},{self.outputs},{self.expectations},{self.tags},{self.source}]"
        inputs, outputs, expectations, tags, source = loads(as_array)
        origin = DatasetRecordSource(**source)
        noted = tags.pop(keys.MASKED, "")
        return DatasetRecord(
            record_id(dataset_id, number), inputs, outputs, expectations, tags, origin, self.created_ms, noted
        )


def new_state(
    inputs: Any,
    outputs: Any,
    expectations: Mapping[str, Any],
    tags: Mapping[str, str],
    source: str,
    created_ms: int,
    came_masked: Set[str] = frozenset(),
) -> State:
    """A record as it is stored. Its tags note the parts that are masked here, and those that `came_masked`."""
    masked_texts = []

    def stored(value: Any, name: str, part: str) -> str:
        real = capture(value)
        text = masked(real, name)
        if text is not real or part in came_masked:
            masked_texts.append(text)
        return text

    inputs_json = stored(inputs, "inputs", "inputs")
    outputs_json = "null" if outputs is None else stored(outputs, "outputs", "outputs")
    fields = (
        f"{dumps(clean_name(name))}:{stored(value, name, notes.EXPECTATION + name)}"
        for name, value in expectations.items()
    )
    expectations_json = f"{{{','.join(fields)}}}"
    if masked_texts:
        tags = {**tags, keys.MASKED: notes.of(masked_texts)}
    tags_json = dumps(tags) if tags else EMPTY
    return State(fingerprint(inputs_json), inputs_json, outputs_json, expectations_json, tags_json, source, created_ms)


Changes = Mapping[int, tuple[State | None, State | None]]
"""By record number: its state before and after."""

_COLUMNS = ", ".join(State._fields)
STATE = ", ".join(pieces.whole(name) if name in pieces.COLUMNS["dataset_records"] else name for name in State._fields)
"""What to select for a `State`."""
_IN_VERSION = "dataset = ?1 AND since <= ?2 AND (until IS NULL OR until > ?2)"


def at(store: Store, dataset: int, version: int, numbers: Iterable[int] | None = None) -> dict[int, State]:
    """The records of a version by their numbers, in order; all of them, or those among `numbers`."""
    if numbers is None:
        return _states(store, f"WHERE {_IN_VERSION} ORDER BY number", dataset, version)
    return _states(
        store, f"WHERE {_IN_VERSION} AND number {IN_LIST} ORDER BY number", dataset, version, dumps(list(numbers))
    )


def with_inputs(store: Store, dataset: int, hashes: Iterable[int]) -> dict[int, State]:
    """The current records that have these inputs."""
    where = f"INDEXED BY dataset_records_by_inputs WHERE dataset = ? AND until IS NULL AND inputs_hash {IN_LIST}"
    return _states(store, where, dataset, dumps(sorted(hashes)))


def deleted_with_inputs(store: Store, dataset: int, hashes: Iterable[int]) -> dict[int, int]:
    """By hash, the number of the record that had these inputs when it was deleted."""
    with store.read() as db:
        rows = db.execute(
            "SELECT inputs_hash, number FROM dataset_records r INDEXED BY dataset_records_by_inputs"
            f" WHERE dataset = ?1 AND until NOT NULL AND inputs_hash {IN_LIST} AND NOT EXISTS"
            " (SELECT 1 FROM dataset_records WHERE dataset = ?1 AND number = r.number AND since > r.since)"
            " ORDER BY until",
            (dataset, dumps(list(hashes))),
        )
        return dict(rows)


def former_holders(store: Store, dataset: int, hashes: Iterable[int]) -> list[tuple[int, int]]:
    """Each hash with the number of each record that once had those inputs, the latest last."""
    with store.read() as db:
        rows = db.execute(
            "SELECT inputs_hash, number FROM dataset_records INDEXED BY dataset_records_by_inputs"
            f" WHERE dataset = ? AND until NOT NULL AND inputs_hash {IN_LIST} ORDER BY until",
            (dataset, dumps(list(hashes))),
        )
        return rows.fetchall()


def next_number(store: Store, dataset: int) -> int:
    with store.read() as db:
        return (scalar(db, "SELECT max(number) FROM dataset_records WHERE dataset = ?", dataset) or 0) + 1


def between(store: Store, dataset: int, old: int, new: int) -> Changes:
    """The records that differ between two versions. Only those that changed on the way are read."""
    with store.read() as db:
        touched = db.execute(
            "SELECT number FROM dataset_records WHERE dataset = ?1 AND since > ?2 AND since <= ?3"
            " UNION ALL SELECT number FROM dataset_records WHERE dataset = ?1 AND until > ?2 AND until <= ?3",
            (dataset, min(old, new), max(old, new)),
        )
        numbers = sorted({number for (number,) in touched})
        before = at(store, dataset, old, numbers)
        after = at(store, dataset, new, numbers)
    pairs = {number: (before.get(number), after.get(number)) for number in numbers}
    return {number: pair for number, pair in pairs.items() if differ(*pair)}


def differ(before: State | None, after: State | None) -> bool:
    if before is after:
        return False
    return before is None or not before.says_the_same(after)


def histories(store: Store, dataset: int, numbers: Iterable[int]) -> dict[int, dict[int, State | None]]:
    """For each record, what each version that changed it made of it, in order; None where it was deleted."""
    with store.read() as db:
        rows = db.execute(
            f"SELECT number, since, until, {STATE} FROM dataset_records INDEXED BY dataset_records_by_number"
            f" WHERE dataset = ? AND number {IN_LIST} ORDER BY number, since",
            (dataset, dumps(list(numbers))),
        )
        found: dict[int, dict[int, State | None]] = {}
        for number, since, until, *state in rows:
            found.setdefault(number, {})[since] = State._make(state)
            if until is not None:
                found[number][until] = None
        return found


def matching(store: Store, dataset: int, version: int, text: str = "", *, lacking: bool = False) -> list[int]:
    """The numbers of the records that hold `text` in a value and, with `lacking`, have no expectations."""
    where = _IN_VERSION
    if lacking:
        where += f" AND expectations = '{EMPTY}'"
    found = in_values(FIELDS, text) if text else Sql("1")
    with store.read() as db:
        sql = f"SELECT json_group_array(number) FROM dataset_records WHERE {where} AND {found.text}"
        return sorted(loads(scalar(db, sql, dataset, version, *found.parameters)))


def commit(
    store: Store, info: DatasetInfo, changes: Changes, author: str, note: str, origin: Origin = "source"
) -> None:
    """Make the next version. `info` and the changes must have been read in the transaction that is still open."""
    version = info.version + 1
    ended = [number for number, (before, _) in changes.items() if before is not None]
    begun = [(info.key, number, version, *after) for number, (_, after) in changes.items() if after is not None]
    added = len(changes) - len(ended)
    removed = len(changes) - len(begun)
    updated = len(ended) - removed
    size = info.record_count + added - removed
    now = now_ms()
    with store.write() as db:
        db.execute(
            "UPDATE dataset_records INDEXED BY dataset_records_by_number SET until = ?"
            f" WHERE dataset = ? AND until IS NULL AND number {IN_LIST}",
            (version, info.key, dumps(ended)),
        )
        # OR FAIL spares SQLite a journal for each statement; a failure rolls the whole transaction back anyway.
        insert_many(
            db,
            f"INSERT OR FAIL INTO dataset_records (dataset, number, since, {_COLUMNS})",
            pieces.pack_rows(db, begun, start=4, count=3),
        )
        row: Sequence[Any] = (info.key, version, now, author, note, added, updated, removed, size, origin)
        insert_many(db, "INSERT INTO dataset_versions", [row])
        db.execute(
            "UPDATE datasets SET version = ?, size = ?, updated_ms = ? WHERE id = ?", (version, size, now, info.key)
        )


def _states(store: Store, where: str, *parameters: Any) -> dict[int, State]:
    index = "" if where.startswith("INDEXED") else "INDEXED BY dataset_records_by_number"
    with store.read() as db:
        rows = db.execute(f"SELECT number, {STATE} FROM dataset_records {index} {where}", parameters)
        return {number: State._make(state) for number, *state in rows}
