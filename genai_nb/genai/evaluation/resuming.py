"""Works out what an earlier run still lacks."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Mapping, Sequence
from typing import Any

from genai_nb.entities.encoding import fingerprint, plain, snapshot
from genai_nb.entities.scores import Evaluation
from genai_nb.exceptions import InvalidInput
from genai_nb.genai.evaluation import stored
from genai_nb.genai.evaluation.data import Row
from genai_nb.genai.evaluation.prediction import App
from genai_nb.genai.evaluation.result import load_result
from genai_nb.genai.evaluation.scoring import Scoring
from genai_nb.genai.scorers.base import Scorer
from genai_nb.store import Store, evaluations, runs
from genai_nb.store.evaluations import RowKey, StoredRow
from genai_nb.tracking.runs import ActiveRun

_NEW_RUN = "or leave out `resume` to start a new run."


def reopen(store: Store, run: Any, scorers: Sequence[Scorer], app: App | None, repeats: int) -> Evaluation:
    """The evaluation to resume, once it is clear that this call continues it."""
    result = load_result(getattr(run, "run_id", run))
    earlier = result.evaluation
    require_idle(store, result.run_id)
    if missing := [name for name in earlier.scorers if name not in {scorer.name for scorer in scorers}]:
        raise InvalidInput(f"The run {result.name!r} also has the scorers {missing}. Pass them too, {_NEW_RUN}")
    if repeats not in (1, earlier.repeats):
        raise InvalidInput(f"The run {result.name!r} has repeats={earlier.repeats}. Keep that, {_NEW_RUN}")
    if (app is None) != (earlier.details.get("app") is None):
        had = "called a predict_fn. Pass it again" if app is None else "had no predict_fn. Pass none"
        raise InvalidInput(f"The run {result.name!r} {had}, {_NEW_RUN}")
    return earlier


def require_idle(store: Store, run_id: str) -> None:
    """Two jobs on one run would pay for each row twice."""
    if ("job", run_id) in store.memo or runs.is_running_elsewhere(store, run_id):
        raise InvalidInput(f"The run {run_id} is still running. Wait for it to end, or stop it first.")


def restart(store: Store, earlier: Evaluation) -> ActiveRun:
    runs.set_status(store, earlier.run_id, "RUNNING")
    return ActiveRun(store, earlier.run_id, runs.info(store, earlier.run_id).experiment_id)


def align(store: Store, earlier: Evaluation, rows: list[Row]) -> dict[int, str | None]:
    """Put `rows` in the order that the run knows them in. Returns its finished positions, with the app's error."""
    finished = evaluations.row_keys(store, earlier.key)
    known = {key.position // earlier.repeats: key.inputs_hash for key in finished}
    if len(rows) * earlier.repeats < earlier.size:
        had = earlier.size // earlier.repeats
        raise InvalidInput(f"The run has {had:,} rows and `data` only {len(rows):,}. Pass the same data, {_NEW_RUN}")
    placed = _place_twins(store, earlier, finished, rows)
    taken = {row.index for row in placed.values()}
    for index in known.keys() - placed.keys() - taken:
        if rows[index].inputs_hash == known[index]:
            placed[index] = rows[index]
            taken.add(index)
    spare: dict[int, deque[Row]] = {}
    for row in rows:
        if row.index not in taken:
            spare.setdefault(row.inputs_hash, deque()).append(row)
    for index in sorted(known.keys() - placed.keys()):
        if not spare.get(known[index]):
            raise InvalidInput(
                f"Row {index} of the run has inputs that are not in `data`. Pass the same data, {_NEW_RUN}"
            )
        placed[index] = spare[known[index]].popleft()
    rest = iter(sorted((row for group in spare.values() for row in group), key=lambda row: row.index))
    rows[:] = [placed.get(index) or next(rest) for index in range(len(rows))]
    return {key.position: key.error for key in finished}


def _place_twins(store: Store, earlier: Evaluation, finished: Sequence[RowKey], rows: Sequence[Row]) -> dict[int, Row]:
    """Rows with equal inputs are told apart by what else they hold. The result is by index in the run."""
    shared = {inputs for inputs, count in Counter(row.inputs_hash for row in rows).items() if count > 1}
    calls = {key.position // earlier.repeats: key.position for key in finished if key.inputs_hash in shared}
    if not calls:
        return {}
    direct = earlier.details.get("app") is not None

    def likeness(row: Row | StoredRow, inputs: Any, outputs: Any) -> int:
        return fingerprint(snapshot([inputs, None if direct else outputs, row.expectations, row.tags, row.record_id]))

    twins: dict[int, deque[Row]] = {}
    for row in rows:
        if row.inputs_hash in shared:
            twins.setdefault(likeness(row, row.inputs, row.outputs), deque()).append(row)
    return {
        old.position // earlier.repeats: alike.popleft()
        for old in evaluations.rows(store, earlier.key, list(calls.values()))
        if (alike := twins.get(likeness(old, old.trace.inputs, old.trace.outputs)))
    }


def keep_edited_expectations(store: Store, run: int, rows: Sequence[Row], redone: set[int], repeats: int) -> None:
    """A row that is tried again gets a new trace, which takes over the expectations that the old one has now."""
    for old in evaluations.rows(store, run, sorted(redone), spans=False) if redone else ():
        row = rows[old.position // repeats]
        given = row.expectations  # the real values, where the store has only their JSON
        row.expectations = {
            name: given[name] if name in given and plain(given[name]) == value else value
            for name, value in old.expectations.items()
        }


def unscored(
    store: Store, earlier: Evaluation, scorings: Sequence[Scoring], finished: Mapping[int, str | None], direct: bool
) -> dict[int, list[Scoring]]:
    """The scorers that each finished row still needs. One that is new or has changed is needed on them all."""
    kept = {position for position, error in finished.items() if error is None or not direct}
    wanted: dict[int, list[Scoring]] = {}
    for scoring in scorings:
        lacking = stored.lacking(store, earlier.key, scoring.name) if is_unchanged(earlier, scoring) else kept
        for position in kept & lacking:
            wanted.setdefault(position, []).append(scoring)
    return wanted


def is_unchanged(earlier: Evaluation, scoring: Scoring) -> bool:
    return scoring.name in earlier.scorers and earlier.scorers[scoring.name].same_test(scoring.definition)
