import json
import re
import time

import mlflow
from mlflow.entities import Document, Span, SpanStatusCode, SpanType, Trace, TraceData, TraceInfo, TraceState
from observing import attempt, fields, kinds, last_trace, probe, traces


@mlflow.trace(span_type=SpanType.RETRIEVER)
def retrieve(query):
    return [Document(page_content="北京是首都", metadata={"doc_uri": "a.txt"}, id="1")]


@mlflow.trace
def app(q, session="s1"):
    mlflow.update_current_trace(tags={"topic": q}, metadata={"env": "dev"}, client_request_id=q, session_id=session)
    retrieve(q)
    if q == "bad":
        raise ValueError(q)
    return {"answer": q}


@probe
def entities():
    app("geo")
    trace = last_trace()
    info, data = trace.info, trace.data
    yield "types", [isinstance(*pair) for pair in ((trace, Trace), (info, TraceInfo), (data, TraceData))]
    yield "info", fields(info, "trace_id request_id state status client_request_id assessments token_usage cost")
    yield "info kinds", kinds(info, "experiment_id request_time timestamp_ms execution_duration execution_time_ms")
    yield "location", info.trace_location.mlflow_experiment.experiment_id == info.experiment_id
    yield "metadata", info.request_metadata == info.trace_metadata
    yield "previews", fields(info, "request_preview response_preview")
    yield "data", [json.loads(data.request), json.loads(data.response), data.intermediate_outputs]
    span = data.spans[1]
    yield "outputs in the metadata", json.loads(info.trace_metadata["mlflow.traceOutputs"])
    yield "span", fields(span, "span_id trace_id parent_id name span_type inputs outputs events model_name llm_cost")
    yield "span kinds", [isinstance(span, Span), kinds(span, "start_time_ns end_time_ns")]
    yield "span round trip", Span.from_dict(span.to_dict()).outputs == span.outputs
    asked = ({"span_type": "RETRIEVER"}, {"name": "app"}, {"name": re.compile("^re")}, {"span_id": span.span_id})
    yield "search_spans", [[one.name for one in trace.search_spans(**options)] for options in asked]
    yield "dict round trip", Trace.from_dict(trace.to_dict()).data.spans[1].outputs == span.outputs
    yield "json round trip", Trace.from_json(trace.to_json(pretty=True)).info.trace_id == trace.info.trace_id
    yield "states", [{state.value for state in TraceState}, {code.value for code in SpanStatusCode}]
    names = "LLM CHAT_MODEL CHAIN AGENT TOOL RETRIEVER RERANKER EMBEDDING PARSER MEMORY WORKFLOW TASK GUARDRAIL"
    yield "span types", fields(SpanType, f"{names} EVALUATOR UNKNOWN")
    yield "document", Document("text").to_dict()


@probe
def json_form():
    attempt(app, "bad")
    trace_id = last_trace().info.trace_id
    mlflow.log_feedback(trace_id=trace_id, name="n", value=4, rationale="r", metadata={"k": "v"})
    mlflow.log_expectation(trace_id=trace_id, name="facts", value=["a"])
    form = json.loads(last_trace().to_json())
    info, (root, child) = form["info"], form["data"]["spans"]
    yield "info keys", set(info) - {"response_preview"}
    yield "location", [info["trace_location"]["type"], list(info["trace_location"]["mlflow_experiment"])]
    yield "time", bool(re.fullmatch(r"\d{4}-\d\d-\d\dT[\d:.]+Z", info["request_time"]))
    metadata = info["trace_metadata"]
    yield "metadata", [metadata["mlflow.trace_schema.version"], json.loads(metadata["mlflow.traceInputs"])]
    yield "name tag", info["tags"]["mlflow.traceName"]
    recorded = ("mlflow.user", "mlflow.source.name", "mlflow.artifactLocation", "mlflow.trace.spansLocation")
    yield "bookkeeping", [key for key in recorded if key in metadata | info["tags"]]
    yield "span keys", set(root)
    yield "span", [len(root["trace_id"]), len(root["span_id"]), root["parent_span_id"], root["status"], root["links"]]
    yield "child", [child["parent_span_id"] == root["span_id"], child["status"], child["kind"]]
    yield "event keys", set(root["events"][0])
    wanted = ("mlflow.spanType", "mlflow.spanInputs", "mlflow.spanOutputs", "mlflow.traceRequestId")
    yield "attributes", {key: json.loads(root["attributes"][key]) for key in wanted if key in root["attributes"]}
    for item in info["assessments"]:
        times = [type(item.pop(key)).__name__ for key in ("create_time", "last_update_time")]
        yield f"assessment {item['assessment_name']}", [times, item]


@probe
def search():
    with mlflow.start_run() as run:
        app("geo")
    mlflow.log_feedback(trace_id=last_trace().info.trace_id, name="good", value=True)
    mlflow.log_feedback(trace_id=last_trace().info.trace_id, name="stars", value=4)
    mlflow.log_expectation(trace_id=last_trace().info.trace_id, name="city", value="Paris")
    for arguments in (("bad",), ("math", "s2")):
        time.sleep(0.005)
        attempt(app, *arguments)

    def found(**options):
        return [trace.info.client_request_id for trace in traces(**options)]

    frame = mlflow.search_traces(flush=True)
    yield "columns", list(frame.columns)
    yield (
        "cells",
        {
            name: "str" if isinstance(value, str) else type(value).__name__
            for name, value in frame.to_dict("records")[2].items()
        },
    )
    yield "values", frame[["client_request_id", "state", "request", "response"]].to_dict("records")
    yield "nested cells", [frame["spans"][2][0]["name"], {one["assessment_name"] for one in frame["assessments"][2]}]
    yield "extract_fields", list(mlflow.search_traces(extract_fields=["app.inputs.q"])["app.inputs.q"])
    yield "order", found(order_by=["timestamp_ms ASC", "execution_time_ms DESC"], max_results=2)
    yield "of a run", [found(run_id=run.info.run_id), found(filter_string=f"trace.run_id = '{run.info.run_id}'")]
    yield "places", [found(locations=[run.info.experiment_id]), found(experiment_ids=[run.info.experiment_id])]
    yield "without spans", traces(include_spans=False)[0].data.spans
    sessions = mlflow.search_sessions(max_results=5)
    yield "sessions", [[trace.info.client_request_id for trace in session] for session in sessions]
    for text in FILTERS.strip().splitlines():
        yield text, attempt(found, filter_string=text)
    yield "refuses an unknown key", attempt(found, filter_string="nonsense.key = 'a'")


FILTERS = """
trace.status = 'ERROR'
attributes.status IN ('OK')
status = 'OK' AND tags.topic = 'geo'
trace.timestamp_ms > 0 AND trace.execution_time_ms >= 0 AND trace.end_time_ms > 0
trace.timestamp < 5
trace.name = 'app' AND trace.name LIKE 'a%' AND trace.name RLIKE '^ap+$'
trace.client_request_id = 'math'
trace.text LIKE '%math%'
tag.topic != 'geo'
tags.`topic` ILIKE 'GE%'
tags.absent IS NULL
metadata.`mlflow.trace.session` = 's2'
request_metadata.env = 'dev'
span.name = 'retrieve' AND span.type = 'RETRIEVER'
span.status = 'ERROR'
span.attributes.`mlflow.spanType` LIKE '%RETRIEVER%'
feedback.good = 'true'
feedback.good IS NOT NULL
feedback.stars > 3
expectation.city = 'Paris'
feedback.good = 'True'
tags.topic = 'geo' OR tags.topic = 'math'
trace.state = 'ERROR'
"""
