"""Saving a run as a file to keep in git, and finding the baseline that a name or a path means."""

from __future__ import annotations

import contextlib
import hashlib
import logging
import os
from pathlib import Path

from genai_nb import store as stores
from genai_nb.exceptions import InvalidInput, NotFound
from genai_nb.genai.comparison.differences import FROM_FILE
from genai_nb.genai.evaluation.results import validity
from genai_nb.genai.evaluation.results.result import EvaluationResult, load_result
from genai_nb.genai.gating import document, loading, saving
from genai_nb.interop.atomic_write import replacing
from genai_nb.runtime import collector
from genai_nb.store.evaluation import evaluations, named_runs
from genai_nb.store.tracking import runs
from genai_nb.tracking.experiments import active_experiment_id
from genai_nb.values.json import clean_text, encode

SUFFIX = ".json"

Reference = EvaluationResult | str | os.PathLike[str]
"""A result, a run's id or name, or the path of a baseline file."""

_log = logging.getLogger("genai_nb")


def save_baseline(result: EvaluationResult | str, path: str | os.PathLike[str]) -> Path:
    """Write a run's inputs, outputs and scores to a .json file, to keep in git for `gate` and `genai-nb eval`.

    The file is masked and has no ids or times, so it changes only where an answer or a score does. A run that is
    partial, a `limit` trial or has scorer errors is refused, and so is a path that holds anything but a baseline.
    """
    result = load_result(result)
    target = checked_target(path)
    if problem := _first_problem(result):
        raise InvalidInput(f"The run {result.name!r} cannot be a baseline. {problem}")
    with collector.paused():
        data = saving.to_document(result).to_bytes()
    if len(data) > document.MAX_BYTES:
        raise InvalidInput(f"The baseline would be over the limit of {document.MAX_BYTES:,} bytes. Use fewer rows.")
    with contextlib.suppress(OSError):  # The write then fails too, and names the cause.
        target.parent.mkdir(parents=True, exist_ok=True)
    with replacing(target) as file:
        file.write(data)
    return target


def checked_target(path: str | os.PathLike[str]) -> Path:
    """The path, if a baseline may be written there."""
    target = Path(path).expanduser()
    if target.suffix.lower() != SUFFIX or target.is_dir():
        raise InvalidInput(f"A baseline is a file whose name ends in {SUFFIX}, which {target} is not.")
    # A damaged baseline may be saved over, so the file is not parsed. Dropping zeros lets UTF-16 match too.
    held = target.read_bytes().replace(b"\0", b"") if target.exists() else b""
    if held.strip() and document.FORMAT.encode() not in held:
        raise InvalidInput(f"{target} holds something other than a baseline. Name another file, or delete it first.")
    return target


def load_baseline(path: str | os.PathLike[str]) -> EvaluationResult:
    """The run in a file from `save_baseline`, to pass to `gate` or `compare`. A missing or damaged file is refused.

    It joins the current store under the file's name. Loading the same file again adds nothing.
    """
    source = Path(path).expanduser()
    store = stores.current()
    experiment_id = active_experiment_id()
    data = document.read_bytes(source)
    name = clean_text(source.name)
    content = hashlib.sha256(os.fsencode(source.resolve()))
    content.update(document.as_saved(data))

    def digest(run: EvaluationResult) -> str:
        """It covers the scores as they are now, so that a copy which was labelled or rescored is not the file."""
        scorers = run.evaluation.scorers
        # The figure of a user's own metric depends on whether this process has its function, so it is left out.
        scores = {
            name: score if score.has_row_values else [scorers[score.scorer].definition, score.stale]
            for name, score in run.scores.items()
        }
        return hashlib.sha256(content.digest() + encode(scores)).hexdigest()

    for run_id in named_runs.evaluations(store, name, experiment_id):
        earlier = EvaluationResult(store, run_id)
        if earlier.evaluation.details.get(FROM_FILE) == digest(earlier):
            return earlier
    with collector.paused():
        result = loading.to_run(document.parse(data, source), store, experiment_id, name)
    if problem := _first_problem(result):
        runs.set_deleted(store, result.run_id, True)
        raise InvalidInput(f"{source} cannot be a baseline. {problem}")
    evaluations.update_details(store, result.evaluation.key, {FROM_FILE: digest(result)})
    return result


def is_file(reference: object) -> bool:
    return isinstance(reference, os.PathLike) or (isinstance(reference, str) and reference.lower().endswith(SUFFIX))


def find(reference: Reference, candidate: EvaluationResult | None = None) -> EvaluationResult:
    """The baseline for a candidate, in the candidate's store."""
    store = candidate.store if candidate else stores.current()
    if isinstance(reference, EvaluationResult):
        found = _first_valid([reference])
    elif isinstance(reference, str) and not is_file(reference):
        found = _first_valid(_named(reference, candidate))
    else:
        with stores.using(store):
            return load_baseline(reference)
    if found.store is store:
        return found
    with collector.paused():
        copy = loading.to_run(
            saving.to_document(found, with_images=True), store, active_experiment_id(store), found.name
        )
    evaluations.update_details(store, copy.evaluation.key, {FROM_FILE: None})
    return copy


def _named(name: str, candidate: EvaluationResult | None) -> list[EvaluationResult]:
    """The runs that a name or an id may mean, in order of preference."""
    store = stores.current()
    if candidate and candidate.store is store:
        experiment_id = runs.info(store, candidate.run_id).experiment_id
    else:
        experiment_id = active_experiment_id()
    try:
        evaluations.resolve(store, name, experiment_id)
    except NotFound as error:
        cure = f"GENAI_NB_DB names another store, and the name of a baseline file ends in {SUFFIX}."
        raise NotFound(f"{error} {cure}") from None
    found = named_runs.evaluations(store, name, experiment_id)
    if candidate and found == [candidate.run_id]:
        raise InvalidInput(f"The run {candidate.name!r} cannot be its own baseline.")
    others = [EvaluationResult(store, run_id) for run_id in found if not candidate or run_id != candidate.run_id]
    # Trials go last, so that passing over one is not reported as a broken run.
    return sorted(others, key=lambda other: validity.trial(other.evaluation) is not None)


def _first_valid(results: list[EvaluationResult]) -> EvaluationResult:
    """The first run that can be a baseline. If only the newest counted, one broken night would block all later ones."""
    for result in results:
        if not _first_problem(result):
            if result is not results[0]:
                _log.warning("The newest run named %r is broken, so the baseline is %s.", result.name, result.run_id)
            return result
    raise InvalidInput(f"The run {results[0].name!r} cannot be a baseline. {_first_problem(results[0])}")


def _first_problem(result: EvaluationResult) -> str | None:
    """Why the run cannot be a baseline, or None if it can."""
    problems = validity.blocking_problems(result.store, result.evaluation, result.scores.values())
    problem = problems[0] if problems else validity.trial(result.evaluation)
    return problem.message if problem else None
