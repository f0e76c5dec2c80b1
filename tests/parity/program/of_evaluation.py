import math
import os
from unittest import mock

import mlflow
import pandas as pd
from mlflow.genai import compare_evaluations, evaluate, scorer, to_predict_fn
from mlflow.genai.evaluation.entities import EvaluationResult
from observing import attempt, fields, last_trace, outcome, probe, traces

ROWS = [
    {"inputs": {"q": q}, "outputs": answer, "expectations": {"expected_response": q.upper()}, "tags": {"topic": q}}
    for q, answer in zip("abcd", "ABCx", strict=True)
]
HUMAN = mlflow.entities.AssessmentSource("HUMAN", "reviewer")
ASKED = [{key: row[key] for key in ("inputs", "expectations")} for row in ROWS]


@scorer
def exact(outputs, expectations):
    return outputs == expectations["expected_response"]


@scorer
def size(outputs):
    return len(outputs)


def column(result, name):
    """In the order of the inputs."""
    frame = result.result_df
    return [value for _, value in sorted(zip(map(str, frame["request"]), frame[name], strict=True), key=lambda p: p[0])]


@probe
def answer_sheet():
    result = evaluate(data=ROWS, scorers=[exact])
    yield "result", [isinstance(result, EvaluationResult), fields(result, "run_id metrics passed"), bool(result.reason)]
    yield "columns", [result.result_df.columns[0], set(result.tables["eval_results"].columns)]
    yield "values", [column(result, name) for name in ("exact/value", "expected_response/value", "response")]
    run = mlflow.get_run(result.run_id)
    yield "run", [run.info.status, run.data.metrics, run.data.tags["mlflow.runType"], mlflow.active_run()]
    (trace,) = traces(filter_string="tags.topic = 'a'")
    (span,), (feedback,) = trace.data.spans, trace.search_assessments(type="feedback")
    yield "trace", [fields(span, "name inputs outputs"), trace.info.trace_metadata["mlflow.sourceRun"] == result.run_id]
    yield "feedback", [feedback.span_id == span.span_id, feedback.source.to_dictionary()]
    yield "its run", feedback.metadata["mlflow.assessment.sourceRunId"] == result.run_id
    yield "expectations", [[item.name, item.value] for item in trace.search_assessments(type="expectation")]
    yield "request id tag", "mlflow.eval.requestId" in trace.info.tags
    mlflow.override_feedback(
        trace_id=trace.info.trace_id, assessment_id=feedback.assessment_id, value=False, source=HUMAN
    )
    yield "metrics after an override", mlflow.get_run(result.run_id).data.metrics
    with mlflow.start_run() as own:
        yield "in the active run", evaluate(pd.DataFrame(ROWS), [exact]).run_id == own.info.run_id
    yield "no scorers", evaluate(ROWS[:1], scorers=[]).metrics
    only_inputs = scorer(lambda inputs: len(inputs["q"]), name="n")
    yield "only inputs", attempt(lambda: evaluate([{"inputs": {"q": "ab"}}], [only_inputs]).metrics)
    yield "refuses only outputs", attempt(lambda: evaluate([{"outputs": "ab"}], [size]).metrics)


@probe
def with_an_app():
    calls = []

    def app(q):
        calls.append(q)
        return q.upper()

    async def awaited(q):
        return q.upper()

    def fragile(q):
        return {"a": "A"}[q]

    model = mlflow.set_active_model(name="evaluated")
    mlflow.clear_active_model()
    result = evaluate(ROWS, [exact], predict_fn=app, model_id=model.model_id)
    yield "outputs are ignored", result.metrics
    yield "calls", sorted(calls)
    yield "traces", [[span.name for span in trace.data.spans] for trace in traces(run_id=result.run_id)]
    yield (
        "model",
        [len(traces(model_id=model.model_id)), [m.key for m in mlflow.get_logged_model(model.model_id).metrics]],
    )
    yield "async", evaluate(ASKED, [exact], awaited).metrics
    crashed = evaluate(ASKED, [exact], fragile)
    yield "crashes", [crashed.passed, crashed.metrics["predict_error_count"]]
    yield "mean with crashes", crashed.metrics["exact/mean"]
    yield "an address as model_id", outcome(evaluate, ROWS[:1], [exact], model_id="models:/my-app/1")
    rows = [{"inputs": {"items": []}}]
    evaluate(rows, [], lambda items: items.append(1))
    yield "the caller's data is changed", rows[0]["inputs"]["items"] != []


@probe
def of_traces():
    mlflow.trace(lambda q: q.upper())("a")
    mlflow.log_expectation(trace_id=last_trace().info.trace_id, name="expected_response", value="A")
    (trace,) = traces()
    yield "list", evaluate([trace], [exact]).metrics
    yield "frame", evaluate(mlflow.search_traces(), [size]).metrics
    yield "rows", evaluate([{"trace": trace}], [scorer(lambda trace: len(trace.data.spans), name="spans")]).metrics
    yield "on the same trace", [{item.name for item in one.info.assessments} for one in traces()]


@probe
def data_values():
    seen = []
    record = scorer(lambda outputs: seen.append(repr(outputs)), name="record")
    evaluate([{"inputs": {"q": 1}, "outputs": 1}, {"inputs": {"q": 2}, "outputs": math.nan}], [record])
    yield "an integer beside NaN", sorted(seen)
    result = evaluate([{"inputs": {"q": 1}, "outputs": "a", "topic": "geo"}], [size])
    yield "an extra column", result.result_df["tags"][0].get("topic")


@probe
def refusals():
    yield "refuses no rows", attempt(evaluate, [], [exact])
    yield "refuses two scorers of one name", attempt(evaluate, ROWS, [exact, exact])
    yield "refuses a class", attempt(evaluate, ROWS, [mlflow.genai.scorers.Safety])
    yield "refuses a plain function", attempt(evaluate, ROWS, [lambda outputs: 1])
    yield "refuses inputs that do not fit", attempt(evaluate, ASKED, [exact], lambda other: 1)
    yield "refuses inputs that are no dict", attempt(evaluate, [{"inputs": "a", "outputs": "b"}], [size])
    yield "refuses an unknown criterion", attempt(evaluate, ROWS, [exact], quality_criteria="nobody >= 1")


@probe
def passing():
    def passed(rows, scorers, criteria=None):
        return attempt(lambda: evaluate(rows, scorers, quality_criteria=criteria).passed)

    yield "all pass", fields(evaluate(ROWS[:1], [exact]), "passed reason")
    yield "a number", passed(ROWS[:1], [scorer(lambda outputs: 3, name="three")])
    short = scorer(lambda outputs: len(outputs), name="n", pass_if=lambda value: value < 2)
    yield "criteria", [passed(ROWS[:1], [short], text) for text in ("n >= 1 AND `n/p90` <= 5", "n >= 2")]
    yield "a threshold with a failing row", passed(ROWS, [exact], "exact >= 0.5")
    yield "a strict threshold", passed(ROWS[:1], [short], "n > 0")
    yield "a scorer that skips every row", passed(ROWS[:1], [scorer(lambda outputs: None, name="nothing")])


@probe
def comparison():
    def run(scores, questions=range(8)):
        rows = [{"inputs": {"q": q}, "outputs": {"score": one}} for q, one in zip(questions, scores, strict=True)]
        right = scorer(lambda outputs: outputs["score"] > 0, name="right")
        return evaluate(rows, [right, scorer(lambda outputs: outputs["score"], name="amount")]).run_id

    baseline, candidate = run([0] * 7 + [3], [*range(7), 9]), run([1, 2, 3, 4, 5, 6, 7, 8])
    found = compare_evaluations(candidate, baseline, greater_is_better={"amount": True}, confidence_level=0.95)
    yield "runs", [found.candidate_run_id == candidate, found.baseline_run_id == baseline]
    yield "unpaired", fields(found, "unpaired_baseline_trace_ids unpaired_candidate_trace_ids")
    counts = "scorer status n_paired n_baseline_errors n_candidate_errors greater_is_better value_type ties n_nonzero"
    for name, score in sorted(found.scorers.items()):
        yield name, fields(score, f"{counts} baseline_mean candidate_mean diff p_value t_test_p_value")
        yield f"{name} effect", score.effect_size
        yield f"{name} method", score.method
    yield "interval of 7 gains in 7", found.scorers["right"].ci_low == found.scorers["right"].ci_high
    row = min(found.paired_rows, key=lambda row: row["scores"]["amount"]["candidate"])
    yield "a paired row", {key: row[key] for key in ("baseline_trace_id", "candidate_trace_id", "scores")}
    yield "paired on", row["paired_on"]
    yield "summary", list(found.summary().columns)
    yield "improved", outcome(found.assert_improved, scorers=["right"], alpha=0.05)
    yield "refuses a loss", attempt(compare_evaluations(baseline, candidate, log_results=True).assert_improved)
    few = compare_evaluations(run([1, 1, 1], "aab"), run([0, 0, 0], "aab")).scorers["right"]
    failing = compare_evaluations(run([1] * 7 + ["x"]), run([0] * 8)).scorers["right"]
    yield "scorer errors", fields(failing, "status n_paired n_candidate_errors")
    yield "few rows", few.status
    yield "pairs among equal inputs", few.n_paired


@probe
def environment():
    names = "MAX_WORKERS PREDICT_RATE_LIMIT MAX_SCORER_WORKERS SCORER_RATE_LIMIT MAX_RETRIES LLM_TIMEOUT ASYNC_TIMEOUT"
    settings = dict.fromkeys(names.split(), "20") | {"SKIP_TRACE_VALIDATION": "true"}
    with mock.patch.dict(os.environ, {f"MLFLOW_GENAI_EVAL_{name}": value for name, value in settings.items()}):
        yield "all set", evaluate(ASKED[:1], [exact], mlflow.trace(lambda q: q.upper())).metrics


@probe
def endpoint():
    def ask():
        reply = to_predict_fn("endpoints:/my-model")(messages=[{"role": "user", "content": "Hi"}])
        return reply["choices"][0]["message"]["content"]

    # Databricks' client would otherwise look for credentials.
    host = os.environ["OPENAI_BASE_URL"].removesuffix("/v1")
    with mock.patch.dict(os.environ, DATABRICKS_HOST=host, DATABRICKS_TOKEN="unused"):
        yield "called", attempt(ask)
