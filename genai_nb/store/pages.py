"""One page of a run's rows or of an experiment's traces. SQLite does the filtering, searching and sorting."""

from __future__ import annotations

from collections.abc import Sequence

from genai_nb.entities.encoding import dumps
from genai_nb.entities.scores import ScoreSummary
from genai_nb.store.database import Store
from genai_nb.store.filters import Sql, case_blind_glob, join
from genai_nb.store.sql import scalar

_CELL = "FROM cells c WHERE c.score = (SELECT id FROM run_scores WHERE run = ? AND name = ?)"


def containing(text: str) -> Sql:
    """Traces `t` whose request or response holds the text, in any letter case."""
    pattern = f"*{case_blind_glob(dumps(text)[1:-1])}*"
    root = "SELECT 1 FROM spans s WHERE s.trace = t.id AND s.parent_id IS NULL"
    return Sql(f"EXISTS ({root} AND (s.inputs GLOB ? OR s.outputs GLOB ?))", [pattern, pattern])


def with_outcome(run: int, score: ScoreSummary, outcome: str) -> Sql:
    """Rows `r` by one score: pass, fail, error, skipped, app_error, human, disputed or stale.

    The rows found are those that the summary counts; `fail` includes app errors.
    """
    grade = "coalesce(c.passed, c.number)"
    best = int(score.greater_is_better is not False)
    test = {
        "pass": f"{grade} = {best}",
        "fail": f"({grade} != {best} OR c.state = 'app_error')",
        "error": "c.state = 'error'"
        if score.kind == "label"
        else f"c.state IN ('error', 'scored') AND {grade} IS NULL",
        "skipped": "c.state = 'skipped'",
        "app_error": "c.state = 'app_error'",
        "human": "c.human",
        "disputed": "c.disputed",
        "stale": "c.stale NOT NULL",
    }[outcome]
    return Sql(f"r.position IN (SELECT c.position {_CELL} AND {test})", [run, score.name])


def by_score(run: int, name: str) -> Sql:
    """The value of a score on row `r`, to sort by."""
    return Sql(f"(SELECT coalesce(c.number, c.value) {_CELL} AND c.position = r.position)", [run, name])


def run_page(
    store: Store, run: int, conditions: Sequence[Sql], sort: Sql | None, descending: bool, offset: int, limit: int
) -> tuple[int, list[int]]:
    """How many rows `r` of the run, with their traces `t`, meet the conditions, and the positions on one page."""
    where = join("AND", [Sql("r.run = ?", [run]), *conditions])
    rows = f"FROM run_rows r LEFT JOIN traces t ON t.id = r.trace WHERE {where.text}"
    order = f"{sort.text} {'DESC' if descending else 'ASC'} NULLS LAST, r.position" if sort else "r.position"
    with store.read() as db:
        page = db.execute(
            f"SELECT r.position {rows} ORDER BY {order} LIMIT ? OFFSET ?",
            (*where.parameters, *(sort.parameters if sort else ()), limit, offset),
        )
        return scalar(db, f"SELECT count(*) {rows}", *where.parameters), [position for (position,) in page]
