"""`optimize_prompts`: checks its arguments, and then takes the steps in turn: probe, search, register and check."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal

from genai_nb import late_bound
from genai_nb import store as stores
from genai_nb.entities import PromptVersion
from genai_nb.exceptions import InvalidInput
from genai_nb.genai.evaluation.engine import resume as resuming
from genai_nb.genai.evaluation.engine.job import stop_reason
from genai_nb.genai.evaluation.engine.prediction import App
from genai_nb.genai.evaluation.engine.settings import checked_timeout, run_settings
from genai_nb.genai.evaluation.results.result import EvaluationResult
from genai_nb.genai.optimize import check, examples, templates
from genai_nb.genai.optimize.examples import Examples
from genai_nb.genai.optimize.journal import Journal
from genai_nb.genai.optimize.objective import Objective, maximised
from genai_nb.genai.optimize.optimizers.base import BasePromptOptimizer
from genai_nb.genai.optimize.result import PromptOptimizationResult, load_optimization
from genai_nb.genai.optimize.search import OutOfBudget, Search
from genai_nb.genai.optimize.trials import Trials
from genai_nb.genai.optimize.types import AggregationFn
from genai_nb.genai.prompts.registry import SCHEME, register_prompt
from genai_nb.genai.scoring.runner import Scoring, checked
from genai_nb.genai.scoring.scorer import Scorer
from genai_nb.llm.prices import require_price
from genai_nb.store import Store
from genai_nb.store.prompts import prompts
from genai_nb.store.tracking import metric_history
from genai_nb.store.versions import lineage
from genai_nb.tracking import runs as tracking
from genai_nb.tracking.run_logging import log_params
from genai_nb.values import references
from genai_nb.values.ids import now_ms


def optimize_prompts(
    *,
    predict_fn: Callable[..., Any],
    train_data: Any,
    prompt_uris: Sequence[str],
    optimizer: BasePromptOptimizer,
    scorers: Sequence[Scorer] | None = None,
    aggregation: AggregationFn | None = None,
    enable_tracking: bool = True,
    holdout: float = 0.3,
    group_by: str | Literal[False] | None = None,
    max_cost: float | None = None,
    max_workers: int | None = None,
    timeout: float | None = None,
    cache: bool = True,
    resume: str | PromptOptimizationResult | None = None,
) -> PromptOptimizationResult:
    """Search for better texts of registered prompts, and test the result on rows that the search never saw.

        result = optimize_prompts(
            predict_fn=app,
            train_data=data,
            prompt_uris=["prompts:/qa/1"],
            optimizer=GepaPromptOptimizer(reflection_model="openai:/gpt-5", max_metric_calls=400),
            scorers=[Correctness()],
            max_cost=5,
        )

    The new texts are registered as versions, whatever the verdict. No alias moves.

    Args:
        predict_fn: The app. Each time it runs, it must load the prompts or call their `format`.
        train_data: Rows in any form that `evaluate` takes. The `outputs` of a row with no expectations are its
            `expected_response`. `MetaPromptOptimizer` also works with None.
        prompt_uris: The prompts to improve. A candidate takes the place of every version that has its name.
        optimizer: A `GepaPromptOptimizer`, a `MetaPromptOptimizer` or your own `BasePromptOptimizer`.
        scorers: The mean of their scores is raised. One with `greater_is_better=False` counts against it.
        aggregation: Gives the number to raise instead, from what each scorer returned, by the scorer's name.
        enable_tracking: With False, the runs are hidden when the call ends, as `delete_run` hides them.
        holdout: The share of the rows to hold back, in whole units. With fewer than 20 units, none are.
        group_by: A tag or input field. Rows that share its value are held back together, and count as one unit.
        max_cost: US dollars for the app, the judges and the optimizer together. The search ends in time to leave
            enough for the check.
        max_workers: As in `evaluate`.
        timeout: As in `evaluate`.
        cache: Whether earlier replies of judges and of the reflection model are used again.
        resume: An earlier result, or its id or name. The search starts over, and pays only for what it had not done.
    """
    store = stores.current()
    if not isinstance(optimizer, BasePromptOptimizer):
        raise InvalidInput(f"`optimizer` must be an instance of a BasePromptOptimizer, not {optimizer!r}.")
    if aggregation is not None and not callable(aggregation):
        raise InvalidInput(f"`aggregation` must be a function of a dict of scores, not {aggregation!r}.")
    scorers = checked([] if scorers is None else scorers)
    if aggregation is None:
        scorers = [maximised(scorer) for scorer in scorers]
    originals = _load(store, prompt_uris)
    checked_timeout(timeout, has_app=True)
    data = examples.split(store, train_data, App(predict_fn), scorers, holdout, group_by)
    budget = run_settings(scorers, max_workers, max_cost, cache).budget
    for model in optimizer.prepare(has_scores=bool(scorers)):
        if budget:
            require_price(model)

    earlier = load_optimization(resume) if isinstance(resume, str) else resume
    if not isinstance(earlier, PromptOptimizationResult | None):
        raise InvalidInput(f"`resume` must be the result of optimize_prompts or its run's id, not {resume!r:.200}.")
    if earlier:
        journal = _reopened(earlier, originals, data, scorers)
        originals = {prompt.name: prompt for prompt in earlier.original_prompts}
    else:
        journal = _new_journal(optimizer, originals, data)
    journal.max_cost = budget.max_cost if budget else None
    if budget:
        budget.spent = max(journal.budget_spent, journal.known_cost)

    users_run = tracking.started_here()
    name = None if earlier else f"optimize {', '.join(originals)}"
    parent = tracking.start_run(earlier.run_id if earlier else None, run_name=name, nested=True)
    lineage.link_run(store, parent.run_id, list(journal.originals.items()))  # So that an export has them.
    trials = Trials(
        parent=parent,
        journal=journal,
        predict_fn=predict_fn,
        scorers=scorers,
        budget=budget,
        group_by=group_by,
        options={"max_workers": max_workers, "timeout": timeout, "cache": cache},
    )
    result = PromptOptimizationResult(store, parent.run_id)
    objective = Objective(scorers, aggregation, journal.returned)
    with _watched(result, trials):
        _take_steps(trials, data, originals, objective, optimizer, enable_tracking)
    store.selection.last_run_id = parent.run_id
    if enable_tracking:
        for run in filter(None, (parent, users_run)):
            _log_summary(result, run.run_id, with_params=run is parent and not earlier)
    else:
        for run_id in (parent.run_id, *journal.runs.values()):
            tracking.delete_run(run_id)
    return result


def _take_steps(
    trials: Trials,
    data: Examples,
    originals: dict[str, PromptVersion],
    objective: Objective,
    optimizer: BasePromptOptimizer,
    enable_tracking: bool,
) -> None:
    journal = trials.journal
    search = Search(trials, data, originals, objective)
    if data.train:
        try:
            search.probe()
        except OutOfBudget:
            raise InvalidInput(f"max_cost=${journal.max_cost:g} is too low for the search to begin.") from None
    journal.step = "search"
    trials.save()
    texts = search.run(optimizer, enable_tracking, trials.options["cache"])

    drafts = [templates.with_text(originals[name], text) for name, text in texts.items()]
    new = [_registered(draft, originals[draft.name], journal.optimizer) for draft in drafts]
    journal.registered = {prompt.name: prompt.version for prompt in new}
    lineage.link_run(trials.parent.store, trials.parent.run_id, list(journal.registered.items()))
    journal.chosen = 0 if journal.registered == journal.originals else journal.index_of(texts)
    if journal.chosen and data.held:
        journal.step = "check"
        if trials.budget:
            trials.budget.kept_back = 0.0
        check.run(trials, data.held, list(originals.values()), new, objective)
    journal.step = "done"


@contextlib.contextmanager
def _watched(result: PromptOptimizationResult, trials: Trials) -> Iterator[None]:
    """Show the steps as they go, and end the parent run. If they stop early, keep the reason and say how to go on."""
    with contextlib.ExitStack() as display, trials.parent:  # The display ends last, so that it sees how the run ended.
        try:
            trials.save()
            display.enter_context(late_bound.showing_optimization(result))
            yield
        except BaseException as error:
            trials.journal.stop_reason = stop_reason(error)
            if trials.journal.step != "probe":
                error.add_note(
                    f"genai.load_optimization({result.run_id!r}) shows what was tried, and "
                    f"optimize_prompts(..., resume={result.run_id!r}) goes on without paying for it again."
                )
            raise
        finally:
            trials.save()


def _load(store: Store, uris: Any) -> dict[str, PromptVersion]:
    if not isinstance(uris, list | tuple) or not uris:
        raise InvalidInput(f"`prompt_uris` must be a list such as ['prompts:/qa/1'], not {uris!r}.")
    found: dict[str, PromptVersion] = {}
    for uri in uris:
        prompt = prompts.get(store, references.parse(getattr(uri, "uri", uri), SCHEME, None))
        if prompt.name in found:
            raise InvalidInput(f"`prompt_uris` names {prompt.name!r} twice. Give one version of each prompt.")
        found[prompt.name] = prompt
    return found


def _new_journal(optimizer: BasePromptOptimizer, originals: dict[str, PromptVersion], data: Examples) -> Journal:
    journal = Journal(
        optimizer=type(optimizer).__name__,
        originals={name: prompt.version for name, prompt in originals.items()},
        data_digest=data.digest,
        train_rows=len(data.train),
        held_rows=len(data.held),
        why_unverified=data.why_unverified,
    )
    journal.index_of(templates.completed({}, originals))
    return journal


def _reopened(
    earlier: PromptOptimizationResult, originals: dict[str, PromptVersion], data: Examples, scorers: Sequence[Scorer]
) -> Journal:
    """The journal of the run to resume, once it is clear that this call continues it."""
    journal = earlier.journal
    resuming.require_idle(earlier.store, earlier.run_id)
    if originals.keys() != journal.originals.keys():
        raise InvalidInput(f"That run optimized {list(journal.originals)}. Name the same prompts, {resuming.NEW_RUN}")
    if data.digest != journal.data_digest:
        raise InvalidInput(f"That run had other rows, or held others back. Pass the same, {resuming.NEW_RUN}")
    if first_run := next(iter(journal.runs.values()), None):
        probe = EvaluationResult(earlier.store, first_run).evaluation
        for scorer in scorers:
            if not resuming.is_unchanged(probe, Scoring(scorer, {})):
                raise InvalidInput(f"The scorer {scorer.name!r} is new or changed. Pass the same, {resuming.NEW_RUN}")
    if journal.running:  # Its process was killed.
        journal.note_cost(EvaluationResult(earlier.store, journal.running))
    journal.step = "probe"
    journal.chosen = journal.stop_reason = journal.running = None
    journal.registered, journal.reported, journal.check = {}, {}, []
    return journal


def _registered(draft: PromptVersion, original: PromptVersion, optimizer: str) -> PromptVersion:
    if draft.digest == original.digest:
        return original
    message = f"Written by {optimizer} from version {original.version}"
    return register_prompt(draft.name, draft.template, message, None, draft.response_format, draft.model_config)


def _log_summary(result: PromptOptimizationResult, run_id: str, *, with_params: bool) -> None:
    """The parameters, metrics and links that MLflow logs, under its names."""
    journal = result.journal
    metrics = {"initial_eval_score": result.initial_eval_score, "final_eval_score": result.final_eval_score}
    metrics |= {f"initial_eval_score.{name}": value for name, value in result.initial_eval_score_per_scorer.items()}
    metrics |= {f"final_eval_score.{name}": value for name, value in result.final_eval_score_per_scorer.items()}
    known = {name: value for name, value in metrics.items() if value is not None}
    metric_history.log(result.store, run_id, known, 0, now_ms())
    lineage.link_run(result.store, run_id, list(journal.registered.items()))
    if with_params:
        sizes = {"num_prompts": len(journal.originals), "num_training_samples": journal.train_rows}
        log_params({"optimizer": journal.optimizer, **sizes}, run_id=run_id)
