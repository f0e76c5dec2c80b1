"""A baseline document as a stored run."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from genai_nb.entities import Span, SpanStatus, SpanStatusCode, SpanType
from genai_nb.entities.scores import (
    A_TURN_CRASHED,
    APP_ERROR,
    NOT_FIRST_TURN,
    SIMULATED_REPEATS,
    SIMULATOR,
    SKIPPED,
    Cell,
    ScorerInfo,
)
from genai_nb.entities.span import OK, masked_span
from genai_nb.genai.evaluation.results.result import EvaluationResult
from genai_nb.genai.gating.document import Answer, Document, Grade, OwnGrade, Row, Scorer, grouping_tag
from genai_nb.genai.gating.grades import cell_of
from genai_nb.store import Store
from genai_nb.store.evaluation import evaluations, given_rows, missing_images
from genai_nb.store.evaluation.given_rows import Call, Outcome
from genai_nb.store.scoring import summaries
from genai_nb.store.tracing.assessment_rows import AssessmentRow, stored_expectation
from genai_nb.store.tracking import runs
from genai_nb.values import image_references, keys
from genai_nb.values.content import answer_preview, question_preview, request_preview, response_preview
from genai_nb.values.ids import new_id, now_ms
from genai_nb.values.json import dumps, fingerprint_of, snapshot
from genai_nb.values.masking import MASK, needs_no_masking
from genai_nb.values.masking.notes import EXPECTATION, by_part

_PAGE = 10_000
"""Rows to a transaction. Each commit writes the same scattered pages of the indexes again."""
_CRASHED, _SKIPPED = Outcome(Cell(APP_ERROR)), Outcome(Cell(SKIPPED))


def to_run(document: Document, store: Store, experiment_id: str, name: str) -> EvaluationResult:
    """A new run with the document's rows. One whose writing is cut short is partial, and so is never a baseline."""
    run_id = runs.create(store, experiment_id, name, {keys.RUN_TYPE: keys.EVALUATION_RUN})
    runs.log_params(store, run_id, document.parameters)
    pairs = [(row, answer) for row in document.rows for answer in row["answers"]]
    run = evaluations.save(store, run_id, len(pairs), document.repeats, {"data_rows": len(document.rows)})
    details = {"models", "group_by", "mixed", SIMULATOR, SIMULATED_REPEATS}
    evaluations.update_details(store, run, document.model_dump(include=details, exclude_none=True))
    evaluations.save_scorers(store, run, [_info(*named) for named in document.scorers.items()])
    answers = [answer for _, answer in pairs]
    given_rows.add_scores(store, run, _given_scores(document, answers))
    outcomes = _outcomes(document, answers, evaluations.score_owners(store, run))
    writer = _Writer(store, run, run_id, grouping_tag(document.group_by))
    for start in range(0, len(pairs), _PAGE):
        part = slice(start, start + _PAGE)
        writer.write(start, pairs[part], {score: column[part] for score, column in outcomes.items()})
    runs.set_status(store, run_id, "FINISHED")
    summaries.save_metrics(store, run)
    return EvaluationResult(store, run_id)


def _given_scores(document: Document, answers: Sequence[Answer]) -> dict[str, str]:
    """The scorer of each score that has a grade on some row, in the order in which the rows first have them."""
    owners = {score: name for name, scorer in document.scorers.items() for score in scorer.scores}
    first = {}
    for score in owners:
        graded = (at for at, answer in enumerate(answers) if answer.get("scores", {}).get(score) is not None)
        if (position := next(graded, None)) is not None:
            first[score] = position
    return {score: owners[score] for score in sorted(first, key=first.__getitem__)}


def _outcomes(document: Document, answers: Sequence[Answer], owners: Mapping[str, str]) -> dict[str, list[Outcome]]:
    """By a score's name, its outcome at each position."""
    ungraded = [_CRASHED if answer.get("error") else _SKIPPED for answer in answers]
    ungraded_turns = list(ungraded)
    for position, cell in _turn_cells(answers, document.repeats).items():
        ungraded_turns[position] = Outcome(cell)
    # Most grades are one of a few. `typed` keeps True, 1 and 1.0 apart.
    of_bare_value: Callable[[Any], Outcome] = functools.lru_cache(maxsize=None, typed=True)(_outcome)
    found = {}
    for score, scorer in owners.items():
        column = found[score] = list(ungraded_turns if document.scorers[scorer].per_session else ungraded)
        for position, answer in enumerate(answers):
            if "scores" in answer and (grade := answer["scores"].get(score)) is not None:
                column[position] = _outcome(grade) if type(grade) is Grade else of_bare_value(grade)
    return found


def _outcome(grade: Any) -> Outcome:
    if not isinstance(grade, Grade):
        return Outcome(cell_of(grade), snapshot(grade))
    return Outcome(cell_of(grade)) if grade.human else Outcome(cell_of(grade), snapshot(grade.value), _passed(grade))


def _turn_cells(answers: Sequence[Answer], repeats: int) -> dict[int, Cell]:
    """By position, a conversation scorer's cell on each turn of the conversations in which the app failed."""
    conversations: dict[tuple[int, int], list[int]] = {}
    for position, answer in enumerate(answers):
        if (session := answer.get("session")) is not None:
            conversations.setdefault((session, position % repeats), []).append(position)
    cells = {}
    for first, *others in conversations.values():
        if any(answers[position].get("error") for position in (first, *others)):
            cells[first] = Cell(APP_ERROR, note=A_TURN_CRASHED)
            cells |= dict.fromkeys(others, Cell(SKIPPED, note=NOT_FIRST_TURN))
    return cells


def _info(name: str, scorer: Scorer) -> ScorerInfo:
    defining = {"settings", "code", "fingerprint", "default_judge"}
    definition = scorer.model_dump(include=defining, exclude_none=True)
    return ScorerInfo(name, {"import_path": None, **definition}, **scorer.model_dump(exclude={"scores", *defining}))


class _Writer:
    """Stores the calls of one run, a page at a time."""

    def __init__(self, store: Store, run: int, run_id: str, tag: str | None) -> None:
        self._store, self._run, self._run_id, self._tag = store, run, run_id, tag

    def write(self, start: int, pairs: Sequence[tuple[Row, Answer]], outcomes: Mapping[str, Sequence[Outcome]]) -> None:
        calls = [self._call(row, answer) for row, answer in pairs]
        # Most pages have nothing that is masked, needs masking or lacks an image. One look at all their JSON tells.
        expected = dumps([row.get("expectations") for row, _ in pairs])
        text = ",".join([expected, *(call.inputs or "" for call in calls), *(call.outputs or "" for call in calls)])
        is_plain = needs_no_masking(text) and MASK not in text and not image_references.has_reference(text)
        expectations: list[tuple[int, str, str, str | None]] = []
        lacks_images = False
        for index, (row, answer) in enumerate(pairs):
            call = calls[index]
            if is_plain and not answer.get("masked") and not call.error:
                for name, value in row.get("expectations", {}).items():
                    expectations.append((index, name, dumps(value), None))
            else:
                masked = _masked_in_file(row, answer)
                root = _masked_root(call, masked)
                lacks_images |= missing_images.mark(root)
                calls[index] = call._replace(
                    inputs=root.inputs_json,
                    outputs=root.outputs_json,
                    request_preview=request_preview(root.inputs_json),
                    response_preview=response_preview(root.outputs_json),
                    status_message=root.status.description,
                    attributes=root.own_attributes,
                )
                for name, value in row.get("expectations", {}).items():
                    stored = stored_expectation(name, value, came_masked=EXPECTATION + name in masked)
                    expectations.append((index, name, *stored))
        labelled = []
        for name, column in outcomes.items():
            for index, outcome in enumerate(column):
                if outcome.cell.human:
                    _, answer = pairs[index]
                    labelled += [(index, *item) for item in _label_and_verdict(name, answer["scores"][name])]
        if lacks_images:
            evaluations.update_details(self._store, self._run, {missing_images.LACKS_IMAGES: True})
        given_rows.add(self._store, self._run, given_rows.Page(start, calls, expectations, outcomes, labelled))

    def _call(self, row: Row, answer: Answer) -> Call:
        """Its values are not masked yet."""
        if (inputs_hash := row.get("inputs_hash")) is None:
            inputs_hash = fingerprint_of(row["inputs"])
        tags = dumps({self._tag: group}) if self._tag and (group := row.get("group")) is not None else None
        session = None if (number := answer.get("session")) is None else f"{self._run_id[:8]}-{number}"
        error = answer.get("error")
        inputs, output = row["inputs"], answer.get("output")
        previews = question_preview(inputs), None if error else answer_preview(output)
        return Call(dumps(inputs), None if error else dumps(output), *previews, inputs_hash, tags, session, error)


def _masked_root(call: Call, masked_in_file: Sequence[str]) -> Span:
    """The call as a masked span, of which only the values and the status are stored."""
    status = SpanStatus(SpanStatusCode.ERROR, call.error) if call.error else OK
    root = Span("", "", None, given_rows.SOURCE, SpanType.UNKNOWN, 0, 0, status, call.inputs, call.outputs)
    root.note_masked(*(part for part in masked_in_file if not part.startswith(EXPECTATION)))
    return masked_span(root)


def _masked_in_file(row: Row, answer: Answer) -> list[str]:
    if (masked := answer.get("masked")) is not None:
        return masked
    parts = by_part(row["inputs"], answer.get("output"), row.get("expectations", {}))
    return [part for part, value in parts.items() if MASK in dumps(value)]


def _label_and_verdict(name: str, grade: Any) -> list[tuple[AssessmentRow, bool]]:
    """The scorer's verdict, if the file has it, and a person's label. Each comes with whether it is the label."""
    label = _feedback(name, grade, "HUMAN")
    if grade.scorer is None:
        return [(label, True)]
    verdict = _feedback(name, grade.scorer, "CODE")._replace(status="overridden")
    return [(verdict, False), (label._replace(overrides=verdict.assessment_id), True)]


def _feedback(name: str, grade: Grade | OwnGrade, source: str) -> AssessmentRow:
    now = now_ms()
    identity = (new_id("a-"), "feedback", name, "valid", source, given_rows.SOURCE)
    return AssessmentRow(*identity, None, None, now, now, snapshot(grade.value), passed=_passed(grade))


def _passed(grade: Grade | OwnGrade) -> int | None:
    return int(grade.passed) if grade.passed in (0, 1) else None
