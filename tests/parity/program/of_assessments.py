import mlflow
from mlflow.entities import AssessmentError, AssessmentSource, AssessmentSourceType, Expectation, Feedback
from observing import attempt, fields, kinds, last_trace, probe

HUMAN = AssessmentSource(source_type=AssessmentSourceType.HUMAN, source_id="reviewer")


def described(item):
    return fields(item, "name value rationale span_id valid") | item.source.to_dictionary()


def new_trace():
    mlflow.trace(lambda: 1)()
    return last_trace()


@probe
def objects():
    yield "feedback", [described(Feedback(value=1)), kinds(Feedback(), "create_time_ms last_update_time_ms")]
    yield "inner value", [Feedback(value={"a": [1]}).feedback.value, Expectation("e", [1]).expectation.value]
    yield "expectation", fields(item := Expectation(name="e", value="x"), "name value") | item.source.to_dictionary()
    yield "refuses an expectation of None", attempt(Expectation, "e", None)
    spelt = ("human", "Code", AssessmentSourceType.LLM_JUDGE, AssessmentSourceType.AI_JUDGE)
    yield "sources", [AssessmentSource(kind).source_type for kind in spelt]
    yield "source round trip", AssessmentSource.from_dictionary(HUMAN.to_dictionary()) == HUMAN
    yield "refuses an unknown source", attempt(AssessmentSource, "ROBOT")
    error = AssessmentError(error_code="TIMEOUT", error_message="slow", stack_trace="here")
    yield "error", [fields(Feedback(error=error), "error_code error_message value"), error.to_dictionary()]
    yield "exception", fields(Feedback(error=ValueError("bad")), "error_code error_message")
    given = {"trace_id": "tr-1", "span_id": "2", "overrides": "a-1", "valid": False, "metadata": {"k": "v"}}
    item = Feedback("f", "yes", source=HUMAN, rationale="r", create_time_ms=1500, last_update_time_ms=2500, **given)
    yield "to_dictionary", item.to_dictionary()


@probe
def logging():
    trace = new_trace()
    trace_id, span_id = trace.info.trace_id, trace.data.spans[0].span_id
    values = [True, 4, 0.5, "好", ["a"], {"k": 1}]
    logged = [mlflow.log_feedback(trace_id=trace_id, name=f"f{n}", value=value) for n, value in enumerate(values)]
    yield "id", logged[0].assessment_id
    yield "values", [repr(mlflow.get_assessment(trace_id, item.assessment_id).value) for item in logged]
    given = {"source": HUMAN, "metadata": {"k": "v"}, "span_id": span_id}
    yield "feedback", described(item := mlflow.log_feedback(trace_id=trace_id, value=1, rationale="r", **given))
    yield "metadata", item.metadata
    yield "expectation", mlflow.log_expectation(trace_id=trace_id, name="e", value=[1], **given).value
    yield "error", mlflow.log_feedback(trace_id=trace_id, name="failed", error=KeyError("k")).error_code
    yield "object", described(mlflow.log_assessment(trace_id, Feedback("object", "no")))
    asked = ({"name": "f1"}, {"type": "expectation"}, {"type": "feedback", "span_id": span_id})
    yield "search", [[item.name for item in last_trace().search_assessments(**options)] for options in asked]
    yield "refuses an unknown trace", attempt(mlflow.log_feedback, trace_id="tr-" + "0" * 32, value=1)
    yield "refuses an unknown assessment", attempt(mlflow.get_assessment, trace_id, "a-" + "0" * 32)


@probe
def editing():
    trace_id = new_trace().info.trace_id
    first = mlflow.log_feedback(trace_id=trace_id, name="good", value=False)
    ids = {"trace_id": trace_id, "assessment_id": first.assessment_id}
    second = mlflow.override_feedback(**ids, value=True, rationale="I checked", source=HUMAN, metadata={"k": "v"})
    yield "override", [described(second), second.overrides == first.assessment_id]
    trace = last_trace()
    shown = (trace.search_assessments(), trace.search_assessments(all=True), trace.info.assessments)
    yield "shown", [sorted([item.value, item.valid] for item in items) for items in shown]
    mlflow.delete_assessment(trace_id, second.assessment_id)
    yield "restored", [described(item) for item in last_trace().search_assessments()]
    edited = mlflow.update_assessment(trace_id, first.assessment_id, Feedback("good", "maybe", rationale="edited"))
    yield "updated", [edited.assessment_id == first.assessment_id, described(mlflow.get_assessment(**ids))]
    yield "source of a bare override", mlflow.override_feedback(**ids, value=True).source.source_type
