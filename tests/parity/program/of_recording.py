import asyncio
import json
import threading

import mlflow
import openai
from mlflow.entities import LiveSpan, SpanEvent, SpanStatus, SpanStatusCode, SpanType
from observing import attempt, fields, last_trace, outcome, probe, traces


def shape(trace):
    """Each span with its parent's name."""
    names = {span.span_id: span.name for span in trace.data.spans}
    return [
        {"parent": names.get(span.parent_id), "status": span.status.status_code}
        | fields(span, "name span_type inputs outputs")
        for span in trace.data.spans
    ]


@probe
def decorator():
    @mlflow.trace(name="look up", span_type=SpanType.TOOL, attributes={"k": 3}, description="Finds", log_level="INFO")
    def tool(word, limit=2):
        return {"found": [word] * limit}

    @mlflow.trace
    def app(question, *more, **options):
        return tool(question)

    yield "returns", [app("北京", 1, polite=True), app.__name__]
    yield "spans", shape(trace := last_trace())
    yield "attributes", [trace.data.spans[1].get_attribute("k"), fields(trace.data.spans[1], "description log_level")]
    mlflow.trace(lambda x: x + 1)(1)
    yield "as a call", shape(last_trace())

    class Bot:
        @mlflow.trace
        def answer(self, text):
            return text

    Bot().answer("a")
    yield "method", shape(last_trace())
    mlflow.trace(lambda: 1, sampling_ratio_override=0.0)()
    yield "sampled out", len(traces())


@probe
def destination():
    from mlflow.entities.trace_location import MlflowExperimentLocation

    other = MlflowExperimentLocation(mlflow.create_experiment("destination"))
    mlflow.trace(lambda: 1, trace_destination=other)()
    yield "decorator", last_trace().info.experiment_id == other.experiment_id
    with mlflow.start_span("block", trace_destination=other):
        pass
    yield "block", last_trace().info.experiment_id == other.experiment_id
    mlflow.start_span_no_context("by hand", experiment_id=other.experiment_id).end()
    yield "by hand", last_trace().info.experiment_id == other.experiment_id


@probe
def links():
    from mlflow.entities import Link

    with mlflow.start_span("first") as first:
        pass
    link = Link(trace_id=first.trace_id, span_id=first.span_id, attributes={"why": "retry"})
    mlflow.trace(lambda: 1, links=[link])()
    (span,) = last_trace().data.spans
    yield "kept", [[one.trace_id == first.trace_id, one.span_id == first.span_id, one.attributes] for one in span.links]
    yield "json", span.to_dict()["links"]
    yield "read back", len(type(span).from_dict(span.to_dict()).links)


@probe
def streams():
    @mlflow.trace(output_reducer="".join)
    def words():
        yield from ("你", "好")

    @mlflow.trace
    async def awaited(x):
        return x * 2

    @mlflow.trace
    async def counted():
        yield 1
        yield 2

    async def count():
        return [item async for item in counted()]

    yield "generator", [list(words()), shape(last_trace())]
    yield (
        "events",
        [[e.name, json.loads(e.attributes["mlflow.chunk.value"])] for e in last_trace().data.spans[0].events],
    )
    yield "coroutine", [asyncio.run(awaited(2)), shape(last_trace())]
    yield "async generator", [asyncio.run(count()), shape(last_trace())]


@probe
def errors():
    @mlflow.trace
    def broken():
        raise ValueError("坏了")

    yield "propagates", [attempt(broken) == "raises ValueError", last_trace().info.state]
    (span,) = last_trace().data.spans
    (event,) = span.events
    yield "status", fields(span.status, "status_code description")
    yield "event", [event.name, event.attributes["exception.type"], event.attributes["exception.message"]]
    yield "the library's frames", mlflow.__path__[0] in event.attributes["exception.stacktrace"]
    mlflow.trace(lambda: bool(attempt(broken)), name="careful")()
    yield "caught", [last_trace().info.state, shape(last_trace())]


@probe
def blocks():
    yield "outside", [mlflow.get_current_active_span(), mlflow.get_active_trace_id()]
    with mlflow.start_span(name="outer", span_type="MY_TYPE", attributes={"a": 1}) as span:
        yield "live", [isinstance(span, LiveSpan), mlflow.get_current_active_span().name]
        yield "active id", mlflow.get_active_trace_id() == span.trace_id
        span.set_inputs({"q": 1})
        span.set_outputs("answer")
        span.set_attribute("b", [1])
        span.set_attributes({"c": {"d": None}})
        span.add_event(SpanEvent("step", timestamp=5, attributes={"n": 1}))
        with mlflow.start_span() as inner:
            inner.set_span_type(SpanType.PARSER)
            inner.set_status(SpanStatus(SpanStatusCode.ERROR, "by hand"))
        with mlflow.start_span("recorded") as inner:
            inner.record_exception(RuntimeError("noted"))
    yield "spans", shape(trace := last_trace())
    yield "attributes", {key: trace.data.spans[0].attributes[key] for key in "abc"}
    yield "events", [fields(event, "name timestamp attributes") for event in trace.data.spans[0].events]
    yield "descriptions", [span.status.description for span in trace.data.spans]
    yield "last in this thread", mlflow.get_last_active_trace_id(thread_local=True) == span.trace_id


@probe
def by_hand():
    start = 1_700_000_000_000_000_000
    root = mlflow.start_span_no_context(
        "root", "CHAIN", inputs={"q": 1}, attributes={"a": 1}, tags={"t": "1"}, metadata={"m": "2"}, start_time_ns=start
    )
    yield "not current", mlflow.get_current_active_span()
    mlflow.start_span_no_context("child", "TOOL", parent_span=root).end(status="ERROR")
    root.end(outputs="done", attributes={"b": 2}, status="OK", end_time_ns=start + 250_000_000)
    yield "spans", shape(trace := last_trace())
    yield "info", [trace.info.tags["t"], trace.info.trace_metadata["m"], trace.data.spans[0].get_attribute("b")]
    yield "times", fields(trace.info, "request_time execution_duration")


@probe
def updates():
    with mlflow.start_span():
        mlflow.update_current_trace(tags={"t": "1"}, metadata={"m": "2"}, client_request_id="c", state="ERROR")
        mlflow.update_current_trace(
            request_preview="问", response_preview="答", session_id="s", user="u", model_id="m-1"
        )
    info = last_trace().info
    yield "info", fields(info, "client_request_id state request_preview response_preview")
    keys = ("m", "mlflow.trace.session", "mlflow.trace.user", "mlflow.modelId")
    yield "metadata", [info.trace_metadata[key] for key in keys]
    mlflow.set_trace_tag(info.trace_id, "n", 5)
    mlflow.delete_trace_tag(info.trace_id, "t")
    yield "tags", {key: value for key, value in last_trace().info.tags.items() if not key.startswith("mlflow.")}
    with mlflow.tracing.context(metadata={"m": "3"}, tags={"t": "4"}, session_id="s2", user="u2"):
        mlflow.trace(lambda: 1)()
    info = last_trace().info
    yield "context", [info.tags["t"], *(info.trace_metadata[key] for key in keys[:3])]
    with mlflow.tracing.context(enabled=False):
        mlflow.trace(lambda: 1)()
    yield "disabled", len(traces())
    yield "unknown trace", mlflow.get_trace("tr-" + "0" * 32, silent=True)
    yield "outside a trace", outcome(mlflow.update_current_trace, tags={"a": "b"})
    mlflow.trace(lambda api_key: 1)("sk-proj-" + "4f9Kq2Zr8LmX0pTb7VwN" * 2)
    yield "credentials are stored", "sk-proj" in last_trace().to_json()


@probe
def threads():
    with mlflow.start_span("caller"):
        thread = threading.Thread(target=mlflow.trace(lambda: 1, name="worker"))
        thread.start()
        thread.join()
    yield "spans of the caller", [span.name for span in last_trace().data.spans]


@probe
def autolog():
    mlflow.openai.autolog(disable=False, log_traces=True, silent=True)
    client, request = openai.OpenAI(), {"model": "my-model", "messages": [{"role": "user", "content": "Hi"}]}
    client.chat.completions.create(**request, temperature=0.5)
    (span,) = (trace := last_trace()).data.spans
    yield "span", fields(span, "name span_type inputs model_name llm_cost")
    yield "outputs", [span.outputs["choices"][0]["message"]["content"], span.outputs["usage"]["total_tokens"]]
    names = ("model", "temperature", "mlflow.llm.model", "mlflow.message.format", "mlflow.chat.tokenUsage")
    yield "attributes", {name: span.get_attribute(name) for name in names}
    yield (
        "totals",
        [fields(trace.info, "token_usage cost"), json.loads(trace.info.trace_metadata["mlflow.trace.tokenUsage"])],
    )
    yield "previews", fields(trace.info, "request_preview response_preview")
    with mlflow.start_span("all kinds"):
        list(client.chat.completions.create(**request, stream=True, stream_options={"include_usage": True}))
        asyncio.run(openai.AsyncOpenAI().chat.completions.create(**request))
        client.responses.create(model="my-model", input="Hi")
        client.embeddings.create(model="my-model", input="Hi")
    trace = last_trace()
    yield "kinds", [[span.name, span.span_type] for span in trace.data.spans]
    yield "streamed", trace.data.spans[1].outputs["choices"][0]["message"]["content"]
    mlflow.openai.autolog(disable=True)
    client.chat.completions.create(**request)
    yield "disabled", len(traces())
